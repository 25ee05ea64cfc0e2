/* SPDX-License-Identifier: BSD-3-Clause */
#include "heaps.h"

#include <errno.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

int stay_on_this_cpu(void **state)
{
    cpu_set_t cpus;

    (void)state;
    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    return sched_setaffinity(0, sizeof(cpus), &cpus);
}

struct hsl_heap *create(const struct hsl_config *config)
{
    struct hsl_error error = {0};
    struct hsl_heap *heap = hsl_heap_create(config, &error);

    fail_unless(heap != NULL, "%s", error.message);
    assert_int_equal(error.code, 0);
    return heap;
}

struct hsl_lcore *attach(struct hsl_heap *heap, int cpu)
{
    struct hsl_error error;
    struct hsl_lcore *lcore = hsl_lcore_attach(heap, cpu, &error);

    fail_unless(lcore != NULL, "%s", error.message);
    return lcore;
}

struct hsl_error assert_refused(const struct hsl_config *config, int code, const char *words)
{
    struct hsl_error error = {0};
    size_t before = large_mappings();

    assert_null(hsl_heap_create(config, &error));
    assert_contains(error.message, words);
    assert_int_equal(error.code, code);
    assert_null(hsl_heap_create(config, NULL));
    assert_int_equal(large_mappings(), before);
    return error;
}

void **fill(struct hsl_lcore *lcore, size_t size)
{
    void **newest = NULL, **object;

    while ((object = hsl_alloc(lcore, size)) != NULL) {
        memset(object, 0xa5, size);
        *object = newest;
        newest = object;
    }
    return newest;
}

size_t drain(struct hsl_lcore *lcore, void **newest)
{
    size_t count = 0;

    for (void **object; (object = newest) != NULL; count++) {
        newest = *object;
        hsl_free(lcore, object);
    }
    hsl_lcore_flush(lcore);
    return count;
}

size_t capacity(struct hsl_lcore *lcore)
{
    return drain(lcore, fill(lcore, 1000)) * 1000;
}

char *map(size_t bytes, int flags)
{
    char *address = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);

    require(address != MAP_FAILED);
    return address;
}

bool is_mapped(const void *address)
{
    return msync((void *)align_down((uintptr_t)address, getpagesize()), 1, MS_ASYNC) == 0;
}

size_t proc_bytes(const char *name, const void *address, const char *key)
{
    bool inside = address == NULL;
    char line[8192];

    snprintf(line, sizeof(line), "/proc/self/%s", name);
    FILE *file = fopen(line, "r");

    require(file != NULL);
    while (!inside || strncmp(line, key, strlen(key)) != 0) {
        require(fgets(line, sizeof(line), file) != NULL);
        inside |= strtoull(line, NULL, 16) == (uintptr_t)address;
    }
    fclose(file);
    return strtoull(line + strlen(key), NULL, 10) * KIB;
}

size_t large_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    size_t total = 0;
    char line[8192];

    require(maps != NULL);
    while (fgets(line, sizeof(line), maps) != NULL) {
        char *rest;
        size_t start = strtoull(line, &rest, 16), bytes = strtoull(rest + 1, &rest, 16) - start;

        if (start % GIB == 0 || (bytes >= GIB && bytes < 1024 * GIB))
            total += bytes;
    }
    fclose(maps);
    return total;
}

void assert_bytes_are(const char *bytes, size_t count, char value)
{
    require(bytes[0] == value && memcmp(bytes, bytes + 1, count - 1) == 0);
}

static void deny_when(int code, int call, struct scmp_arg_cmp condition)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

    assert_int_equal(seccomp_rule_add(filter, SCMP_ACT_ERRNO(code), call, 1, condition), 0);
    assert_int_equal(seccomp_load(filter), 0);
    seccomp_release(filter);
}

void deny_numa_calls(void)
{
    deny_calls(EPERM, "mbind", "get_mempolicy", "set_mempolicy", "move_pages", NULL);
}

void deny_hugetlb(void)
{
    deny_when(ENOMEM, SCMP_SYS(mmap), SCMP_A3(SCMP_CMP_MASKED_EQ, MAP_HUGETLB, MAP_HUGETLB));
}

void pretend_old_kernel(void)
{
    deny_when(EINVAL, SCMP_SYS(madvise), SCMP_A2(SCMP_CMP_GE, MADV_POPULATE_READ, 0));
}
