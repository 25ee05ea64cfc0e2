/* SPDX-License-Identifier: BSD-3-Clause */
/* One heap with two lcores for each test, and ways to fill it and read it. */
#ifndef TESTS_CORE_FIXTURE_H
#define TESTS_CORE_FIXTURE_H

#include <errno.h>

#include <hugeslab/hugeslab.h>
#include <hugeslab/pool.h>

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
    bool unchecked; /* spares fixture_close() a heap that is damaged or vast */
};

extern struct fixture the;

/* On one node, of any kind of pages. */
void fixture_open(size_t bytes);

/* In memory that the caller has mapped, and releases after fixture_close(). */
void fixture_open_supplied(void *address, size_t bytes);

/* Nodes 0 to `nodes` - 1 exist in name only. Their memory is touched only as it is used. */
void fixture_open_fake(int nodes, size_t bytes_per_node, bool spill);
const struct hsl_region *fixture_add_fake(int node, size_t bytes);

/* Fails on misuse that no expect_misuse() took, or if hsl_heap_check() does. Destroys the heap. */
int fixture_close(void **state);
#define HEAP_TEST(name) cmocka_unit_test_teardown(name, fixture_close)

struct hsl_lcore *attach(int cpu);

/* Exactly one report since the last call, of this kind and pointer. */
struct hsl_misuse expect_misuse(enum hsl_misuse_kind kind, const void *pointer);

/* The reports since the last call, which are then forgotten. `first` may be NULL. */
size_t take_misuses(struct hsl_misuse *first);

/* A program's stray access, made where no sanitizer stops it first. */
void flip_bits(void *byte, unsigned char bits);

/*
 * In a child, `commit` gets a pointer to `kind`, opens a heap with the default handler, announces a
 * pointer and misuses it. The child must abort, with that pointer and `words` in its report.
 */
void assert_dies(void (*commit)(void *kind), enum hsl_misuse_kind kind, const char *words);
void announce(const void *pointer);

/*
 * For a child. Calls `step` over and over, and from a timer's signal, each with an lcore of its own
 * or none. The call that was interrupted cannot go on meanwhile, so any lock is a deadlock.
 */
void interrupt_often(void (*step)(struct hsl_lcore *lcore, size_t turn));

struct hsl_pool *create_pool(const struct hsl_pool_config *config);
#define POOL(...) create_pool(&(struct hsl_pool_config){__VA_ARGS__})
struct hsl_pool_stats pool_stats(const struct hsl_pool *pool);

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

/* Leaves every other slab free, and returns what fills the rest. */
struct objects fragment_heap(void);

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
