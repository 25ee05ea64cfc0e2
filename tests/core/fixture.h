/* SPDX-License-Identifier: BSD-3-Clause */
/* One heap with two lcores for each test, and ways to fill it and read it. */
#ifndef TESTS_CORE_FIXTURE_H
#define TESTS_CORE_FIXTURE_H

#include <errno.h>

#include <hugeslab/hugeslab.h>

#include "base/util.h"
#include "support/host.h"
#include "support/unit.h"

/* On a fake heap. Every real CPU is on node 0. */
#define CPU_OF_NODE(node) (HSL_MAX_CPUS - 1 - (node))

struct fixture {
    struct hsl_heap *heap;
    struct hsl_lcore *lcore, *other; /* both on `cpu` */
    int cpu;
    /* Set before opening, to get the library's own handler. Otherwise misuse is recorded. */
    bool default_handler;
};

extern struct fixture the;

/* On one node, of any kind of pages. */
void fixture_open(size_t bytes);

/* In memory that the caller has mapped, and releases after fixture_close(). */
void fixture_open_supplied(void *address, size_t bytes);

/* Nodes 0 to `nodes` - 1 exist in name only. Their memory is touched only as it is used. */
void fixture_open_fake(int nodes, size_t bytes_per_node, bool spill);
const struct hsl_region *fixture_add_fake(int node, size_t bytes);

/* Fails on misuse that no expect_misuse() took. Then destroys the heap, if there is one. */
int fixture_close(void **state);
#define HEAP_TEST(name) cmocka_unit_test_teardown(name, fixture_close)

struct hsl_lcore *attach(int cpu);

/* Exactly one report since the last call, of this kind and pointer. */
struct hsl_misuse expect_misuse(enum hsl_misuse_kind kind, const void *pointer);

/* The reports since the last call, which are then forgotten. `first` may be NULL. */
size_t take_misuses(struct hsl_misuse *first);

/* The checked build, and any under AddressSanitizer or Valgrind: objects have guard zones. */
bool heap_is_watched(void);
void need_unwatched_heap(void);

struct hsl_node_stats node_stats(int node);
struct hsl_lcore_stats lcore_stats(const struct hsl_lcore *lcore);
size_t capacity(void);

/* Flushes the two lcores; then nothing may be in use or cached. */
void assert_heap_empty(void);

struct objects {
    void **at;
    size_t count, room;
};

void objects_add(struct objects *objects, void *object);

/* Allocates `count` objects, or, to fill, until NULL. A NULL lcore stands for none. */
struct objects allocate_many(struct hsl_lcore *lcore, size_t size, size_t count);
struct objects fill_heap(struct hsl_lcore *lcore, size_t size);
void free_all(struct hsl_lcore *lcore, struct objects *objects);

void *allocate(struct hsl_lcore *lcore, size_t size, size_t align);
void release(struct hsl_lcore *lcore, void *object);

/* No two of the objects share one of their `size` bytes. Sorts them. */
void assert_apart(void **objects, size_t count, size_t size);

/* A pattern that differs by seed and by offset. */
void paint(void *object, size_t size, uint64_t seed);
bool is_painted(const void *object, size_t size, uint64_t seed);

/* From `low` to `high`, both included. Every test starts from the same seed. */
size_t random_between(size_t low, size_t high);
void shuffle(struct objects *objects);

#endif
