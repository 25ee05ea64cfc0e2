/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/tools.h"
#include "debug/watch.h"

/* The record of a free object is odd. */
#define LIVE 0
#define SEALING 2

UNWATCHED static uint64_t checksum(const struct constructed *constructed)
{
    uint64_t sum = 0;

    hsl_tools_look_away();
    for (size_t i = 0; HSL_CHECKED && !constructed->open && i < constructed->size; i++)
        sum = (sum + (unsigned char)constructed->object[i] + 1) * 0x9e3779b97f4a7c15;
    hsl_tools_look_back();
    return sum << 1 | 1;
}

static void hide(const struct constructed *constructed)
{
    if (!constructed->open)
        hsl_tools_hide(constructed->object, constructed->size);
}

static bool is_overrun(const struct constructed *constructed)
{
    return hsl_tools_find_write(constructed->object + constructed->size,
                                constructed->guard_bytes) != NULL;
}

void hsl_watch_seal(const struct constructed *constructed)
{
    hsl_tools_show(constructed->object, constructed->size);
    uint64_t record = checksum(constructed);

    hsl_tools_vacate(constructed->object + constructed->size, constructed->guard_bytes);
    hide(constructed);
    atomic_store(constructed->record, record);
}

void hsl_watch_unseal(const struct hsl_heap *heap, const struct constructed *constructed)
{
    hsl_tools_show(constructed->object, constructed->size);
    if (atomic_exchange(constructed->record, LIVE) != checksum(constructed))
        hsl_misuse_report(heap, HSL_MISUSE_WRITE_AFTER_FREE, constructed->object,
                          constructed->size);
}

int hsl_watch_reseal(const struct constructed *constructed)
{
    if (!atomic_compare_exchange_strong(constructed->record, &(uint64_t){LIVE}, SEALING))
        return HSL_MISUSE_DOUBLE_FREE;
    if (is_overrun(constructed)) {
        atomic_store(constructed->record, LIVE);
        return HSL_MISUSE_OVERRUN;
    }
    hsl_watch_seal(constructed);
    return NO_MISUSE;
}

bool hsl_watch_lend(const struct constructed *constructed)
{
    if (atomic_load(constructed->record) % 2 == 0)
        return false;
    hsl_tools_show(constructed->object, constructed->size);
    return true;
}

bool hsl_watch_is_damaged(const struct constructed *constructed)
{
    bool written = false;

    if (hsl_watch_lend(constructed)) {
        written = atomic_load(constructed->record) != checksum(constructed);
        hide(constructed);
    }
    return written || is_overrun(constructed);
}
