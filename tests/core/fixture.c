/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/fixture.h"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <hugeslab/debug.h>

#include "heap/format.h"

struct fixture the;

static struct hsl_heap fake_heap;
static uint64_t fakes_made; /* so that each has another cookie */
static _Atomic size_t misuses;
static struct hsl_misuse first_misuse;
static uint64_t random_state;

static void record_misuse(const struct hsl_misuse *misuse, void *context)
{
    require(context == &the);
    if (misuses++ == 0)
        first_misuse = *misuse;
}

static struct hsl_heap *create(struct hsl_config config)
{
    struct hsl_error error;

    config.pages = HSL_PAGES_ANY;
    config.on_misuse = the.default_handler ? NULL : record_misuse;
    config.context = &the;

    struct hsl_heap *heap = hsl_heap_create(&config, &error);

    fail_unless(heap != NULL, "%s", error.message);
    return heap;
}

static void attach_both(int cpu)
{
    the.cpu = cpu;
    the.lcore = attach(cpu);
    the.other = attach(cpu);
}

void fixture_open(size_t bytes)
{
    static int cpu = -1, node;

    /* Only a heap can say which node serves a CPU whose own has no memory. */
    if (cpu < 0) {
        cpu = sched_getcpu();
        the.heap = create((struct hsl_config){.bytes_per_node = 2 * MIB});
        node = hsl_lcore_node(attach(cpu));
        hsl_heap_destroy(the.heap);
    }
    the.heap =
        create((struct hsl_config){.bytes_per_node = bytes, .nodes = &node, .node_count = 1});
    attach_both(cpu);
}

void fixture_open_supplied(void *address, size_t bytes)
{
    struct hsl_memory memory = {.address = address, .bytes = bytes};

    the.heap = create((struct hsl_config){.memory = &memory, .memory_count = 1, .spill = true});
    attach_both(sched_getcpu());
}

static struct hsl_region map_fake(int node, size_t bytes)
{
    char *mapping = mmap(NULL, bytes + 2 * MIB, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (mapping == MAP_FAILED)
        skip_because("this needs %zu MiB of address space", bytes / MIB);
    return (struct hsl_region){
        .address = (void *)align_up((uintptr_t)mapping, 2 * MIB),
        .bytes = bytes,
        .page_size = 2 * MIB,
        .pages = HSL_PAGES_2M,
        .node = node,
        .user = mapping,
    };
}

const struct hsl_region *fixture_add_fake(int node, size_t bytes)
{
    struct hsl_region region = map_fake(node, bytes);

    assert_int_equal(hsl_heap_add_region(the.heap, &region, NULL), 0);
    return hsl_heap_region_of(the.heap, region.address);
}

void fixture_open_fake(int nodes, size_t bytes_per_node, bool spill)
{
    struct hsl_region first = map_fake(0, bytes_per_node);

    fake_heap = (struct hsl_heap){
        .pid = getpid(),
        .on_misuse = the.default_handler ? NULL : record_misuse,
        .context = &the,
    };
    the.heap = &fake_heap;
    hsl_heap_format(the.heap, &first, fakes_made++, spill);
    for (int node = 0; node < HSL_MAX_NODES; node++)
        hsl_heap_map_cpu(the.heap, CPU_OF_NODE(node), node);
    for (int node = 1; node < nodes; node++)
        fixture_add_fake(node, bytes_per_node);
    attach_both(CPU_OF_NODE(0));
}

static void destroy_fake(void)
{
    unsigned count = 0;

    while (hsl_heap_region(the.heap, count) != NULL)
        count++;
    hsl_heap_close(the.heap, true);
    /* The first region holds the list. */
    while (count-- > 0) {
        const struct hsl_region *region = hsl_heap_region(the.heap, count);

        munmap(region->user, region->bytes + 2 * MIB);
    }
}

int fixture_close(__attribute__((unused)) void **state)
{
    struct hsl_misuse misuse;
    struct hsl_error error;
    int result = 0;

    if (take_misuses(&misuse) != 0) {
        print_error("unexpected report on %p: %s\n", misuse.pointer, misuse.cause);
        result = -1;
    }
    if (the.heap != NULL && !the.unchecked && hsl_heap_check(the.heap, &error) != 0) {
        print_error("%s\n", error.message);
        result = -1;
    }
    if (the.heap == &fake_heap)
        destroy_fake();
    else
        hsl_heap_destroy(the.heap);
    the = (struct fixture){0};
    random_state = 0;
    return result;
}

struct hsl_lcore *attach(int cpu)
{
    struct hsl_error error;
    struct hsl_lcore *lcore = hsl_lcore_attach(the.heap, cpu, &error);

    fail_unless(lcore != NULL, "%s", error.message);
    return lcore;
}

size_t take_misuses(struct hsl_misuse *first)
{
    if (first != NULL)
        *first = first_misuse;
    return atomic_exchange(&misuses, 0);
}

struct hsl_misuse expect_misuse(enum hsl_misuse_kind kind, const void *pointer)
{
    struct hsl_misuse misuse;
    size_t count = take_misuses(&misuse);

    fail_unless(count == 1, "%zu reports on %p, where one of kind %d was due", count, pointer,
                kind);
    fail_unless(misuse.kind == kind, "\"%s\", where kind %d was due", misuse.cause, kind);
    assert_ptr_equal(misuse.pointer, pointer);
    return misuse;
}

bool heap_is_watched(void)
{
    static int watched = -1;

    if (watched < 0) {
        struct hsl_heap *heap = create((struct hsl_config){.bytes_per_node = 2 * MIB});

        watched = heap->shared->checked;
        hsl_heap_destroy(heap);
    }
    return watched;
}

void need_unwatched_heap(void)
{
    if (heap_is_watched())
        skip_because("guard zones change the size and place of objects in this build");
}

struct hsl_node_stats node_stats(int node)
{
    struct hsl_node_stats stats;

    assert_int_equal(hsl_stats_node(the.heap, node, &stats), 0);
    return stats;
}

struct hsl_lcore_stats lcore_stats(const struct hsl_lcore *lcore)
{
    struct hsl_lcore_stats stats;

    assert_int_equal(hsl_stats_lcore(the.heap, hsl_lcore_id(lcore), &stats), 0);
    return stats;
}

struct hsl_pool *create_pool(const struct hsl_pool_config *config)
{
    struct hsl_error error;
    struct hsl_pool *pool = hsl_pool_create(the.heap, HSL_NODE_ANY, config, &error);

    fail_unless(pool != NULL, "%s", error.message);
    return pool;
}

struct hsl_pool_stats pool_stats(const struct hsl_pool *pool)
{
    struct hsl_pool_stats stats;

    hsl_pool_read_stats(pool, &stats);
    return stats;
}

size_t capacity(void)
{
    return hsl_lcore_fill(the.lcore).capacity;
}

void assert_heap_empty(void)
{
    hsl_lcore_flush(the.lcore);
    hsl_lcore_flush(the.other);

    struct hsl_node_stats stats = node_stats(HSL_NODE_ANY);
    struct hsl_fill fill = hsl_lcore_fill(the.lcore);

    assert_int_equal(stats.in_use, 0);
    assert_int_equal(stats.cached, 0);
    assert_int_equal(fill.used, 0);
    assert_int_equal(fill.unassigned, fill.capacity);
}

size_t random_between(size_t low, size_t high)
{
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return low + (random_state >> 24) % (high - low + 1);
}
