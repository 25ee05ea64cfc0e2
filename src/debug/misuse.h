/* SPDX-License-Identifier: BSD-3-Clause */
/* Reporting misuse. */
#ifndef HSL_DEBUG_MISUSE_H
#define HSL_DEBUG_MISUSE_H

#include "lcore/lcore.h"
#include "slab/mixed.h"

const char *hsl_misuse_cause(int kind);

/* Returns only if the heap's handler does. */
__attribute__((cold)) void hsl_misuse_report(const struct hsl_heap *heap, int kind,
                                             const void *pointer, size_t size);

/* The same, for a use after free of the byte at `used`, which may be another object's. */
__attribute__((cold)) void hsl_misuse_report_at(const struct hsl_heap *heap, int kind,
                                                const void *pointer, size_t size, const void *used);

/*
 * Brackets a call in the checked build. False, after a report, if another thread is inside the
 * handle; the call must then do nothing. `lcore` may be NULL.
 */
static inline bool lcore_enter(struct lcore *lcore)
{
    if (!HSL_CHECKED || lcore == NULL || atomic_exchange(&lcore->callers, 1) == 0)
        return true;
    hsl_misuse_report(lcore->heap, HSL_MISUSE_SHARED_LCORE, lcore, 0);
    return false;
}

static inline void lcore_leave(struct lcore *lcore)
{
    if (HSL_CHECKED && lcore != NULL)
        atomic_store(&lcore->callers, 0);
}

#endif
