/* SPDX-License-Identifier: BSD-3-Clause */
/* The model's calls on pools. */
#include "pool/registry.h"
#include "shadow.h"

#define POOLS 2

static struct pool_model {
    struct hsl_pool *pool;
    struct hsl_pool_config config;
    struct lives objects;
    size_t existing; /* by the callbacks */
} pools[POOLS];

/* A free object keeps its contents, so each carries its index whenever it is free. */
static void number(void *object, size_t index)
{
    memcpy(object, &index, sizeof(index));
}

static void construct(void *object, size_t index, void *context)
{
    struct pool_model *self = context;

    verify(shadow_find(object) == NULL, "%p is made while it is live", object);
    verify(index < self->config.max_count, "index %zu is past the greatest count", index);
    number(object, index);
    self->existing++;
}

static void destruct(void *object, size_t index, void *context)
{
    verify(shadow_find(object) == NULL, "%p is ended while it is live", object);
    verify(memcmp(object, &index, sizeof(index)) == 0, "%p is not object %zu", object, index);
    ((struct pool_model *)context)->existing--;
}

static void create(struct pool_model *self)
{
    struct hsl_pool_config *config = &self->config;
    struct hsl_error error;

    *config =
        (struct hsl_pool_config){.construct = construct, .destruct = destruct, .context = self};
    config->name = self == pools ? "first" : "second";
    config->max_count = 1 + draw(draw(2) == 0 ? 16 : MAX_LIVE);
    config->count = config->max_count - (draw(2) == 0 ? 0 : draw(config->max_count + 1));
    config->object_size = sizeof(size_t) + draw(draw(8) != 0 ? 256 : 100 * KIB);
    config->align = (size_t)1 << draw(14);
    config->cache_size = draw(2) == 0 ? 0 : draw(MAX_BULK);
    config->dense = draw(4) == 0 && config->count == config->max_count;
    config->within_page = !config->dense && draw(4) == 0;

    size_t footprint = rig_footprint(model.heap);

    self->pool = hsl_pool_create(model.heap, (int)draw(MODEL_NODES), config, &error);
    if (self->pool == NULL) {
        verify(error.code == ENOMEM || error.code == EINVAL, "%s", error.message);
        verify(rig_footprint(model.heap) <= footprint, "a failed creation kept memory");
    }
    verify(hsl_pool_find(model.heap, config->name) == self->pool, "the name finds another pool");
}

static void destroy(struct pool_model *self)
{
    while (self->objects.count > 0) {
        void *object = shadow_remove(&self->objects, 0).item.at;

        number(object, hsl_pool_index(self->pool, object));
    }
    if (self->pool != NULL)
        hsl_pool_close(model.heap, self->pool);
    verify(self->existing == 0, "%zu objects were never ended", self->existing);
    self->pool = NULL;
}

static void accept(struct pool_model *self, char *object)
{
    size_t size = self->config.object_size, index;

    memcpy(&index, object, sizeof(index));
    verify(hsl_pool_at(self->pool, index) == object &&
               hsl_pool_index(self->pool, object + size - 1) == index &&
               hsl_pool_object_of(self->pool, object + size / 2) == object,
           "%p is not object %zu", (void *)object, index);
    verify(!self->config.within_page || (uintptr_t)object % (2 * MIB) + size <= 2 * MIB,
           "%p crosses a hugepage", (void *)object);
    shadow_add(&self->objects, object, size, self->config.align);
}

static void get(struct pool_model *self, struct hsl_lcore *lcore, size_t count)
{
    void *objects[MAX_BULK];
    struct hsl_pool_stats before;

    hsl_pool_read_stats(self->pool, &before);

    bool got = lcore == NULL ? hsl_heap_pool_get(model.heap, self->pool, objects, count) == 0
               : count == 1  ? (objects[0] = hsl_pool_get(lcore, self->pool)) != NULL
                             : hsl_pool_get_bulk(lcore, self->pool, objects, count) == 0;

    verify(got || before.available < count, "%zu objects were refused, and %zu are available",
           count, (size_t)before.available);
    verify(!got || self->objects.count + count <= self->config.max_count, "the pool gave too many");
    for (size_t i = 0; got && i < count; i++)
        accept(self, objects[i]);
}

static void put(struct pool_model *self, struct hsl_lcore *lcore, size_t count)
{
    void *objects[MAX_BULK];

    count = min_size(count, self->objects.count);
    for (size_t i = 0; i < count; i++) {
        objects[i] = shadow_remove(&self->objects, i * count % self->objects.count).item.at;
        number(objects[i], hsl_pool_index(self->pool, objects[i]));
    }
    if (lcore == NULL)
        hsl_heap_pool_put(model.heap, self->pool, objects, count);
    else if (count == 1)
        hsl_pool_put(lcore, self->pool, objects[0]);
    else
        hsl_pool_put_bulk(lcore, self->pool, objects, count);
}

void model_pool_step(void)
{
    struct pool_model *self = &pools[draw(POOLS)];
    size_t choice = draw(64), count = draw(2) == 0 ? 1 : draw(MAX_BULK);
    struct hsl_pool_stats stats;

    if (self->pool == NULL)
        create(self);
    else if (choice == 63)
        destroy(self);
    else
        (choice % 2 == 0 ? get : put)(self, draw_lcore(), count);
    if (self->pool == NULL)
        return;
    hsl_pool_read_stats(self->pool, &stats);
    verify(stats.in_use == self->objects.count &&
               stats.available + stats.cached + stats.in_use == self->existing &&
               self->existing >= self->config.count,
           "the pool counts %zu objects in use, not %zu", (size_t)stats.in_use,
           self->objects.count);
}

void model_pools_end(void)
{
    for (size_t i = 0; i < POOLS; i++)
        destroy(&pools[i]);
}
