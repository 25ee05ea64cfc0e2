/* SPDX-License-Identifier: BSD-3-Clause */
/* The heaps that this process has created or joined. */
#ifndef HSL_HEAP_ROSTER_H
#define HSL_HEAP_ROSTER_H

#include <hugeslab/hugeslab.h>

struct roster_entry;

/* False if the process is out of memory. */
bool hsl_roster_add(struct hsl_heap *heap);

/* Waits until nobody has the heap pinned, then tells the subscribers that it ends. */
void hsl_roster_remove(struct hsl_heap *heap);

/* Holds back the destruction of `heap` until the unpin. NULL if that has begun already. */
struct roster_entry *hsl_roster_pin(const struct hsl_heap *heap);
void hsl_roster_unpin(struct roster_entry *entry);

#endif
