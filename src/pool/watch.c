/* SPDX-License-Identifier: BSD-3-Clause */
/* A free object keeps its contents, so a write to it is found by a checksum. */
#include "pool/watch.h"

#include "base/tools.h"
#include "debug/misuse.h"

/* A free object's state is odd. */
#define LIVE 0
#define SEALING 2

UNWATCHED static uint64_t checksum(const struct pool *pool, const unsigned char *object)
{
    uint64_t sum = 0;

    hsl_tools_look_away();
    for (size_t i = 0; HSL_CHECKED && i < pool->object_size; i++)
        sum = (sum + object[i] + 1) * 0x9e3779b97f4a7c15;
    hsl_tools_look_back();
    return sum << 1 | 1;
}

static bool is_overrun(const struct pool *pool, const char *object)
{
    return hsl_tools_find_write(object + pool->object_size, pool->stride - pool->object_size) !=
           NULL;
}

void hsl_pool_watch_seal(const struct pool *pool, size_t index)
{
    unsigned char *object = hsl_pool_at(&pool->hot, index);

    hsl_tools_show(object, pool->object_size);
    uint64_t state = checksum(pool, object);

    hsl_tools_vacate(object + pool->object_size, pool->stride - pool->object_size);
    hsl_tools_hide(object, pool->stride);
    atomic_store(table_word(&pool->states, index), state);
}

void hsl_pool_watch_open(const struct hsl_heap *heap, const struct pool *pool, void *object)
{
    _Atomic uint64_t *state = table_word(&pool->states, hsl_pool_index(&pool->hot, object));

    hsl_tools_show(object, pool->object_size);
    if (atomic_exchange(state, LIVE) != checksum(pool, object))
        hsl_misuse_report(heap, HSL_MISUSE_WRITE_AFTER_FREE, object, pool->object_size);
}

static int judge(const struct pool *pool, size_t index, const void *object)
{
    if (index == SIZE_MAX)
        return HSL_MISUSE_FOREIGN_POINTER;
    if (hsl_pool_at(&pool->hot, index) != object)
        return HSL_MISUSE_INNER_POINTER;
    if (!atomic_compare_exchange_strong(table_word(&pool->states, index), &(uint64_t){LIVE},
                                        SEALING))
        return HSL_MISUSE_DOUBLE_FREE;
    if (!is_overrun(pool, object))
        return NO_MISUSE;
    atomic_store(table_word(&pool->states, index), LIVE);
    return HSL_MISUSE_OVERRUN;
}

bool hsl_pool_watch_close(const struct hsl_heap *heap, const struct pool *pool, void *object)
{
    size_t index = hsl_pool_index(&pool->hot, object);
    int misuse = judge(pool, index, object);

    if (misuse == NO_MISUSE)
        hsl_pool_watch_seal(pool, index);
    else
        hsl_misuse_report(heap, misuse, object, index != SIZE_MAX ? pool->object_size : 0);
    return misuse == NO_MISUSE;
}

bool hsl_pool_watch_lend(const struct pool *pool, size_t index)
{
    if (atomic_load(table_word(&pool->states, index)) % 2 == 0)
        return false;
    hsl_tools_show(hsl_pool_at(&pool->hot, index), pool->object_size);
    return true;
}

bool hsl_pool_watch_is_damaged(const struct pool *pool, size_t index)
{
    const void *object = hsl_pool_at(&pool->hot, index);
    uint64_t state = atomic_load(table_word(&pool->states, index));
    bool written = false;

    if (hsl_pool_watch_lend(pool, index)) {
        written = state != checksum(pool, object);
        hsl_tools_hide(object, pool->object_size);
    }
    return written || is_overrun(pool, object);
}
