/* SPDX-License-Identifier: BSD-3-Clause */
/* The fixture's lists of objects, and their contents. */
#include "core/fixture.h"

void *allocate(struct hsl_lcore *lcore, size_t size, size_t align)
{
    if (lcore == NULL)
        return hsl_heap_alloc_on(the.heap, size, align, HSL_NODE_ANY);
    return align == 16 ? hsl_alloc(lcore, size) : hsl_alloc_aligned(lcore, size, align);
}

void release(struct hsl_lcore *lcore, void *object)
{
    if (lcore == NULL)
        hsl_heap_free(the.heap, object);
    else
        hsl_free(lcore, object);
}

void objects_add(struct objects *objects, void *object)
{
    require(object != NULL);
    if (objects->count == objects->room) {
        objects->room = max_size(2 * objects->room, 64);
        objects->at = reallocarray(objects->at, objects->room, sizeof(void *));
        require(objects->at != NULL);
    }
    objects->at[objects->count++] = object;
}

struct objects allocate_many(struct hsl_lcore *lcore, size_t size, size_t count)
{
    struct objects objects = {0};

    while (objects.count < count)
        objects_add(&objects, allocate(lcore, size, 16));
    return objects;
}

struct objects fill_heap(struct hsl_lcore *lcore, size_t size)
{
    struct objects objects = {0};

    for (void *object; (object = allocate(lcore, size, 16)) != NULL;)
        objects_add(&objects, object);
    return objects;
}

void free_all(struct hsl_lcore *lcore, struct objects *objects)
{
    for (size_t i = 0; i < objects->count; i++)
        release(lcore, objects->at[i]);
    free(objects->at);
    *objects = (struct objects){0};
}

struct objects fragment_heap(void)
{
    struct objects all = fill_heap(the.lcore, 1000), kept = {0};

    for (size_t i = 0; i < all.count; i++) {
        if ((uintptr_t)all.at[i] / (64 * KIB) % 2 == 0)
            objects_add(&kept, all.at[i]);
        else
            hsl_free(the.lcore, all.at[i]);
    }
    free(all.at);
    hsl_lcore_flush(the.lcore);
    return kept;
}

static int by_address(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((void *const *)left)[0], b = (uintptr_t)((void *const *)right)[0];

    return (a > b) - (a < b);
}

void assert_apart(void **objects, size_t count, size_t size)
{
    if (count > 0)
        qsort(objects, count, sizeof(*objects), by_address);
    for (size_t i = 1; i < count; i++)
        fail_unless((uintptr_t)objects[i] - (uintptr_t)objects[i - 1] >= max_size(size, 1),
                    "%p and %p, of %zu bytes, overlap", objects[i - 1], objects[i], size);
}

static unsigned char paint_at(uint64_t seed, size_t offset)
{
    return (unsigned char)(((uint32_t)seed * 0x01000193u + (uint32_t)offset) * 0x9e3779b1u >> 24);
}

void paint(void *object, size_t size, uint64_t seed)
{
    for (size_t i = 0; i < size; i++)
        ((unsigned char *)object)[i] = paint_at(seed, i);
}

bool is_painted(const void *object, size_t size, uint64_t seed)
{
    unsigned char differences = 0;

    for (size_t i = 0; i < size; i++)
        differences |= ((const unsigned char *)object)[i] ^ paint_at(seed, i);
    return differences == 0;
}

void shuffle(struct objects *objects)
{
    for (size_t i = objects->count; i > 1; i--) {
        size_t j = random_between(0, i - 1);
        void *object = objects->at[j];

        objects->at[j] = objects->at[i - 1];
        objects->at[i - 1] = object;
    }
}
