/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the proofs share. They run on many threads, in coroutines and under libFuzzer, where cmocka
 * cannot unwind, so a failure prints its cause and aborts.
 */
#ifndef TESTS_PROOFS_RIG_H
#define TESTS_PROOFS_RIG_H

#include <hugeslab/budget.h>

#include "base/util.h"

#define UNUSED __attribute__((unused))

#define verify(condition, ...)                                                                     \
    ((condition) ? (void)0 : refute(__FILE__, __LINE__, #condition, __VA_ARGS__))

__attribute__((noreturn, format(printf, 4, 5))) void
refute(const char *file, int line, const char *condition, const char *format, ...);

/* If set, runs after the message of a failure, to say how to get there. */
extern void (*on_refute)(void);

/* A command-line argument, in any spelling of hsl_size_parse(). */
size_t argument(const char *text);

/* SplitMix64: below `bound`, and the same on every host. */
static inline uint64_t random_below(uint64_t *state, uint64_t bound)
{
    uint64_t value = *state += 0x9e3779b97f4a7c15;

    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return (uint64_t)((__uint128_t)(value ^ value >> 31) * bound >> 64);
}

/* Zeroed, on a 2 MiB boundary, and touched only as it is used. Never unmapped. */
char *rig_map(size_t bytes);

/* A heap in zeroed memory. Its nodes exist in name only, and CPU n is on node n. */
struct hsl_heap *rig_heap(void *memory, size_t bytes, bool spill);
void rig_grow(struct hsl_heap *heap, int node, void *memory, size_t bytes);

/* The heap as process `pid` would have it. */
struct hsl_heap *rig_join(struct hsl_heap *heap, int pid);
void rig_close(struct hsl_heap *heap);

struct hsl_lcore *rig_attach(struct hsl_heap *heap, int cpu);
struct hsl_budget *rig_budget(struct hsl_heap *heap, size_t limit);
struct hsl_node_stats rig_stats(const struct hsl_heap *heap, int node);

/* The rounded size of a live object, at which a budget is charged for it. */
size_t rig_charge(const struct hsl_heap *heap, const void *object);

/* The bytes of slabs that are not free, on all nodes. */
size_t rig_footprint(const struct hsl_heap *heap);

/* No thread is inside the heap. */
void verify_consistent(const struct hsl_heap *heap);

/* All was freed and detached: every slab is free again, or holds metadata. */
void verify_empty(const struct hsl_heap *heap);

/* A live object. Its stamp lies at its start, at its end and on each of its pages. */
struct item {
    char *at;
    size_t size;
    uint64_t stamp;
};

static inline struct item item_of(void *object, size_t size, uint64_t serial)
{
    return (struct item){object, size, serial * 0x9e3779b97f4a7c15};
}

/* item_of(), and writes the stamps. */
struct item item_stamp(void *object, size_t size, uint64_t serial);

/* The stamps within the first `bytes` are intact. */
void item_verify(struct item item, size_t bytes);

#endif
