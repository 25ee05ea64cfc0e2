/* SPDX-License-Identifier: BSD-3-Clause */
/* Provided-buffer rings fed from a pool. */
#include "uring/buffers.h"

#include <unistd.h>

#include "base/config.h"
#include "uring/kernel.h"

#define REFILL_BATCH 64

void *hsl_uring_buffers_take(struct hsl_uring_buffers *buffers, const struct io_uring_cqe *cqe)
{
    int id = buffer_named(buffers, cqe);

    return id >= 0 ? buffer_take(buffers, id) : NULL;
}

unsigned hsl_uring_buffers_refill(struct hsl_uring_buffers *buffers)
{
    const struct hsl_uring_buffers_config *config = &buffers->config;
    int mask = io_uring_buf_ring_mask(config->entries), added = 0;
    size_t count = REFILL_BATCH;

    while ((count = min_size(count, buffers->vacancies)) > 0) {
        void *objects[REFILL_BATCH];

        /* A bulk get is all or nothing, and the pool's last objects count too. */
        if (hsl_pool_get_bulk(buffers->lcore, config->pool, objects, count) != 0) {
            count /= 2;
            continue;
        }
        for (size_t i = 0; i < count; i++) {
            uint16_t id = buffers->vacant[--buffers->vacancies];

            buffers->by_id[buffers->newest].next = id;
            buffers->by_id[id] = (struct buffer){
                .object = objects[i], .entry = (uint16_t)((buffers->shared->tail + added) & mask)};
            buffers->newest = id;
            io_uring_buf_ring_add(buffers->shared, (char *)objects[i] + config->headroom,
                                  buffers->length, id, mask, added++);
        }
    }
    io_uring_buf_ring_advance(buffers->shared, added);
    return config->entries - buffers->vacancies;
}

static int check_config(const struct hsl_uring_buffers_config *config, unsigned *length,
                        struct hsl_error *error)
{
    struct hsl_pool_stats stats;

    if (config->pool == NULL)
        return hsl_error_set(error, EINVAL, "a buffer ring needs a pool");
    if (!is_power_of_two(config->entries) || config->entries > HSL_URING_MAX_ENTRIES)
        return hsl_error_set(error, EINVAL,
                             "a buffer ring's entries are a power of two up to %d, not %u",
                             HSL_URING_MAX_ENTRIES, config->entries);
    hsl_pool_read_stats(config->pool, &stats);
    if (config->headroom >= stats.object_size)
        return hsl_error_set(error, EINVAL,
                             "a headroom of %zu bytes leaves nothing of the pool's objects of %zu",
                             config->headroom, (size_t)stats.object_size);
    /* A completion's result is an int. */
    *length = (unsigned)min_size(stats.object_size - config->headroom, INT32_MAX);
    return 0;
}

static int register_ring(struct io_uring *ring, struct io_uring_buf_ring *shared, size_t bytes,
                         const struct hsl_uring_buffers_config *config, struct hsl_error *error)
{
    struct io_uring_buf_reg request = {
        .ring_addr = (uintptr_t)shared, .ring_entries = config->entries, .bgid = config->group};

    io_uring_buf_ring_init(shared);
    int result = io_uring_register_buf_ring(ring, &request, 0);

    if (result == -EINVAL)
        return hsl_uring_lacks(error, "provided-buffer rings", "5.19");
    if (result == -EEXIST)
        return hsl_error_set(error, EEXIST,
                             "this ring has buffer group %u already, or takes calls from another "
                             "thread only",
                             config->group);
    return result < 0 ? hsl_uring_refused(error, -result, "register a buffer ring", bytes) : 0;
}

struct hsl_uring_buffers *
hsl_uring_buffers_create_sized(struct io_uring *ring, struct hsl_lcore *lcore,
                               const struct hsl_uring_buffers_config *given, size_t size,
                               struct hsl_error *error)
{
    struct hsl_uring_buffers_config config;
    struct hsl_uring_buffers *buffers;
    unsigned length = 0;

    if (config_read(&config, sizeof(config), given, size, error) != 0 ||
        check_config(&config, &length, error) != 0)
        return NULL;
    /* One object: the kernel's ring on pages of its own, then this struct and its two arrays. */
    size_t page_size = getpagesize();
    size_t shared_bytes = align_up(config.entries * sizeof(struct io_uring_buf), page_size);
    size_t bytes = shared_bytes + sizeof(*buffers) +
                   config.entries * (sizeof(struct buffer) + sizeof(uint16_t));
    void *shared = hsl_alloc_aligned(lcore, bytes, page_size);

    if (shared == NULL) {
        hsl_error_set(error, ENOMEM, "the heap has no room for a buffer ring of %zu bytes", bytes);
        return NULL;
    }
    memset(shared, 0, bytes);
    if (register_ring(ring, shared, shared_bytes, &config, error) != 0) {
        hsl_free(lcore, shared);
        return NULL;
    }
    buffers = (struct hsl_uring_buffers *)((char *)shared + shared_bytes);
    *buffers = (struct hsl_uring_buffers){.ring = ring,
                                          .lcore = lcore,
                                          .config = config,
                                          .length = length,
                                          .vacancies = config.entries,
                                          .shared = shared,
                                          .vacant = (uint16_t *)&buffers->by_id[config.entries]};
    for (unsigned id = 0; id < config.entries; id++)
        buffers->vacant[id] = (uint16_t)id;
    hsl_uring_buffers_refill(buffers);
    return buffers;
}

int hsl_uring_buffers_destroy(struct hsl_uring_buffers *buffers, struct hsl_error *error)
{
    if (buffers == NULL)
        return 0;
    int result = io_uring_unregister_buf_ring(buffers->ring, buffers->config.group);

    if (result < 0)
        return hsl_uring_refused(error, -result, "unregister a buffer ring", 0);
    for (unsigned id = 0; id < buffers->config.entries; id++) {
        if (buffers->by_id[id].object != NULL)
            hsl_pool_put(buffers->lcore, buffers->config.pool, buffers->by_id[id].object);
    }
    hsl_free(buffers->lcore, buffers->shared);
    return 0;
}
