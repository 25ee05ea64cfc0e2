/* SPDX-License-Identifier: BSD-3-Clause */
/* Making heaps, and looking at them from outside. */
#ifndef TESTS_OS_HEAPS_H
#define TESTS_OS_HEAPS_H

#include <hugeslab/hugeslab.h>

#include "base/util.h"
#include "support/host.h"
#include "support/unit.h"

#define CONFIG(...) (&(struct hsl_config){__VA_ARGS__})
#define SMALL_HEAP CONFIG(.bytes_per_node = 8 * MIB, .pages = HSL_PAGES_4K)
#define SUPPLIED(address, bytes)                                                                   \
    CONFIG(.memory = &(struct hsl_memory){address, bytes, NULL}, .memory_count = 1)

/* The test's body runs in a child, once `needs` has not skipped it. */
#define CONFINED(name, needs)                                                                      \
    static void name##_body(void *unused);                                                         \
    TEST(name)                                                                                     \
    {                                                                                              \
        need_real_kernel();                                                                        \
        need_no_sanitizer();                                                                       \
        needs;                                                                                     \
        child_run(name##_body, NULL);                                                              \
    }                                                                                              \
    static void name##_body(void *unused __attribute__((unused)))

/* Keeps the process to its CPU, so that a default heap has one node on any host. */
int stay_on_this_cpu(void **state);

struct hsl_heap *create(const struct hsl_config *config);
struct hsl_lcore *attach(struct hsl_heap *heap, int cpu);

/* Create must fail with `code`, say `words`, and leave nothing mapped. */
struct hsl_error assert_refused(const struct hsl_config *config, int code, const char *words);

/* Writes objects until NULL, and returns the newest. Each points to the one before. */
void **fill(struct hsl_lcore *lcore, size_t size);

/* Frees such a chain and returns its length. */
size_t drain(struct hsl_lcore *lcore, void **newest);

/* The bytes that the heap can give in objects of 1000. */
size_t capacity(struct hsl_lcore *lcore);

/* Anonymous, readable and writable. */
char *map(size_t bytes, int flags);

bool is_mapped(const void *address);

/* The bytes after `key` in /proc/self/NAME; in smaps, of the mapping that starts at `address`. */
size_t proc_bytes(const char *name, const void *address, const char *key);

/* The address space of mappings that could be a region or its placeholder. */
size_t large_mappings(void);

void assert_bytes_are(const char *bytes, size_t count, char value);

/* For a child. The first is what Docker's default profile does; the last is Linux before 5.14. */
void deny_numa_calls(void);
void deny_hugetlb(void);
void pretend_old_kernel(void);

#endif
