/* SPDX-License-Identifier: BSD-3-Clause */
#include "catalogue.h"

#include <fnmatch.h>
#include <stdio.h>

#define IN_FLIGHT (RING_SLOTS / 2 + BURST) /* a full ring and a burst at each end, per thread */
#define POOL_MAX_SIZE (64 * KIB)

/* clang-format off */
#define LOOP(name_, loop_, suites_, live_, min_, max_, order_) \
    {.name = (name_), .loop = (loop_), .suites = (suites_), .live = (live_), .min_size = (min_), \
     .max_size = (max_), .order = (order_)}
#define ORDERED(name, order) \
    LOOP(name "-16",   LOOP_ORDERED, SUITE_ORDER, 1024, 16,   16,   order), \
    LOOP(name "-64",   LOOP_ORDERED, SUITE_ORDER, 1024, 64,   64,   order), \
    LOOP(name "-256",  LOOP_ORDERED, SUITE_ORDER, 1024, 256,  256,  order), \
    LOOP(name "-1024", LOOP_ORDERED, SUITE_ORDER, 1024, 1024, 1024, order)

#define APPLICATION(name_, application_, unit_, allocators_, ...) \
    {.name = name_, .loop = LOOP_APPLICATION, .suites = SUITE_OTHER, .application = application_, \
     .unit = unit_, .allocators = allocators_, __VA_ARGS__}
#define URING(name, application, unit, size) \
    APPLICATION(name, application, unit, "@(hugeslab|glibc)", .live = BURST, .min_size = (size), \
                .max_size = (size), .repeats = 30)
#define FULL_HEAP(name_, ballast_, survivors_) \
    {.name = (name_), .loop = LOOP_REPLACE, .suites = SUITE_OTHER, .live = 8192, .min_size = 16, \
     .max_size = 1024, .heap_bytes = 64 * MIB, .ballast_size = (ballast_), \
     .survivors = (survivors_), .threads = 1}
#define HISTORY(name_, history_, min_, max_, required_, goal_, ...) \
    {.name = name_, .loop = LOOP_APPLICATION, .suites = SUITE_CAPACITY, .application = "capacity", \
     .allocators = "@(hugeslab?(-aligned)|glibc|rte_malloc|mempool-ring)", .repeats = 1, \
     .history = HISTORY_##history_, .min_size = (min_), .max_size = (max_), \
     .required = (required_), .goal = (goal_), __VA_ARGS__}
#define MALLOCS "glibc|mimalloc|jemalloc|tcmalloc"

const struct workload workloads[] = {
    LOOP("mixed-400",     LOOP_REPLACE,       SUITE_MEAN,              400,       16,       1024,     0),
    LOOP("mixed-8k",      LOOP_REPLACE,       SUITE_MEAN,              8192,      16,       1024,     0),
    LOOP("flows-1m",      LOOP_REPLACE,       SUITE_MEAN,              1000000,   48,       400,      0),
    LOOP("mid",           LOOP_REPLACE,       SUITE_MEAN,              1024,      KIB,      32 * KIB, 0),
    LOOP("burst",         LOOP_BURST,         SUITE_MEAN | SUITE_POOL, BURST,     256,      256,      0),
    LOOP("pipeline",      LOOP_PIPELINE,      SUITE_MEAN,              IN_FLIGHT, 48,       1000,     0),
    LOOP("exchange",      LOOP_EXCHANGE,      SUITE_MEAN,              IN_FLIGHT, 48,       1000,     0),
    LOOP("surge",         LOOP_SURGE,         SUITE_MEAN,              1000000,   64,       512,      0),
    LOOP("fixed-400",     LOOP_REPLACE,       SUITE_POOL,              400,       256,      256,      0),
    LOOP("pipeline-bulk", LOOP_BULK_PIPELINE, SUITE_POOL,              IN_FLIGHT, 2304,     2304,     0),
    LOOP("large",         LOOP_REPLACE,       SUITE_OTHER,             64,        32 * KIB, 8 * MIB,  0),
    LOOP("large-256k",    LOOP_REPLACE,       SUITE_OTHER,             64,        32 * KIB, 256 * KIB, 0),
    LOOP("large-8m",      LOOP_REPLACE,       SUITE_OTHER,             64,        256 * KIB, 8 * MIB, 0),
    LOOP("aligned",       LOOP_ALIGNED,       SUITE_OTHER,             400,       16,       1024,     0),
    LOOP("realloc",       LOOP_REALLOC,       SUITE_OTHER,             400,       16,       1024,     0),
    LOOP("larson",        LOOP_LARSON,        SUITE_OTHER,             5000,      16,       1000,     0),
    FULL_HEAP("full-sparse", 200, 1),
    FULL_HEAP("full-dense", 1500, 60),
    {.name = "park", .loop = LOOP_PARK, .suites = SUITE_OTHER, .live = 400, .min_size = 16,
     .max_size = 1024, .unit = "ns/sleep", .most_ns = 50},
    ORDERED("lifo", ORDER_LIFO),
    ORDERED("fifo", ORDER_FIFO),
    ORDERED("random", ORDER_RANDOM),
    ORDERED("interleaved", ORDER_INTERLEAVED),
    LOOP("shift",         LOOP_SHIFT,         SUITE_OTHER,             250000,    64,       512,      ORDER_FIFO),
    LOOP("shift-random",  LOOP_SHIFT,         SUITE_OTHER,             250000,    64,       512,      ORDER_RANDOM),
    APPLICATION("unordered_map", "map", "ns/pair", "@(hugeslab|pmr-pool|" MALLOCS ")", .live = 8192),
    APPLICATION("list", "list", "ns/pair", "@(hugeslab|pmr-pool|" MALLOCS ")", .live = 8192),
    URING("echo-256", "echo", "ns/message", 256),
    URING("echo-32k", "echo", "ns/message", 32 * KIB),
    URING("file-read", "read", "ns/read", 64 * KIB),
    APPLICATION("hugeslab-flows", "flows", "ns/packet",
                "@(hugeslab|mempool-ring|rte_malloc|" MALLOCS ")", .live = 1000000, .repeats = 5),
    HISTORY("peak-busy-9k",     PEAK_BUSY,   64,   1500, 75, 88, .fill_size = 9 * KIB),
    HISTORY("peak-busy-512k",   PEAK_BUSY,   64,   1500, 65, 90, .fill_size = 512 * KIB),
    HISTORY("peak-asleep-9k",   PEAK_ASLEEP, 64,   1500, 75, 88, .fill_size = 9 * KIB),
    HISTORY("peak-asleep-512k", PEAK_ASLEEP, 64,   1500, 65, 90, .fill_size = 512 * KIB),
    HISTORY("sleepers-1536",    SLEEPERS,    64,   1500, 60, 85, .fill_size = 1536),
    HISTORY("sleepers-9k",      SLEEPERS,    64,   1500, 60, 85, .fill_size = 9 * KIB),
    HISTORY("peak-parked-512k", PEAK_ASLEEP, 64,   1500, 65, 90, .fill_size = 512 * KIB, .parks = true),
    HISTORY("parked-9k",        SLEEPERS,    64,   1500, 60, 85, .fill_size = 9 * KIB, .parks = true),
    HISTORY("survivors-small",  SURVIVORS,   100,  200,  70, 85, .fill_size = 1536, .survivors = 1),
    HISTORY("survivors-3k",     SURVIVORS,   3072, 3072, 60, 80, .fill_size = 200, .survivors = 5),
    HISTORY("drift",            DRIFT,       64,   4096, 50, 72, .survivors = 2),
    HISTORY("small-heap",       NEW,         16,   2048, 60, 80, .heap_bytes = 4 * MIB),
    HISTORY("one-size",         ONE_SIZE,    KIB,  256 * KIB, 84, 94),
    HISTORY("packets-2176",     ONE_SIZE,    2176, 2176, 88, 94),
    HISTORY("packets-9216",     ONE_SIZE,    9216, 9216, 88, 94),
    {.name = ""},
};

#define OURS(name_, adapter_, kind_, suites_, pages_, ...) \
    {.name = name_, .adapter = adapter_, .kind = kind_, .ours = true, .suites = suites_, \
     .pages = HSL_PAGES_##pages_, __VA_ARGS__}
#define PEER(name_, adapter_, kind_, suites_, pages_, ...) \
    {.name = name_, .adapter = adapter_, .kind = kind_, .suites = suites_, \
     .pages = HSL_PAGES_##pages_, __VA_ARGS__}

const struct allocator allocators[] = {
    OURS("hugeslab",          "inline",   KIND_HEAP,       SUITE_ALL,  2M),
    OURS("hugeslab-aligned",  "aligned",  KIND_ALIGNED_HEAP, SUITE_ALL, 2M),
    OURS("hugeslab-budget",   "budget",   KIND_HEAP,       SUITE_MEAN, 2M),
    OURS("hugeslab-budget-aligned", "budget-aligned", KIND_ALIGNED_HEAP, SUITE_MEAN, 2M),
    OURS("hugeslab-1g",       "inline",   KIND_HEAP,       SUITE_MEAN, 1G),
    OURS("hugeslab-thp",      "inline",   KIND_HEAP,       SUITE_MEAN, THP),
    OURS("hugeslab-4k",       "inline",   KIND_HEAP,       SUITE_MEAN, 4K),
    OURS("hugeslab-exported", "exported", KIND_HEAP,       SUITE_MEAN, 2M),
    OURS("hugeslab-thread",   "thread",   KIND_MALLOC,     SUITE_ALL,  2M),
    OURS("hugeslab-malloc",   "malloc",   KIND_MALLOC,     SUITE_ALL,  2M,
         .variant = "libhugeslab-malloc.so"),
    OURS("hugeslab-no-lcore", "no-lcore", KIND_RTE_MALLOC, SUITE_ALL,  2M),
    OURS("hugeslab-rte",  "hugeslab-rte", KIND_RTE_MALLOC, SUITE_ALL,  2M),
    OURS("hugeslab-pool",      "pool",    KIND_POOL,          SUITE_ALL,  2M),
    OURS("hugeslab-pool-0",    "pool",    KIND_UNCACHED_POOL, SUITE_POOL, 2M),
    OURS("mempool-hugeslab",   "mempool", KIND_POOL,          SUITE_ALL,  2M, .variant = "hugeslab"),
    OURS("mempool-hugeslab-0", "mempool", KIND_UNCACHED_POOL, SUITE_POOL, 2M, .variant = "hugeslab"),
    OURS("mempool-elastic",    "mempool", KIND_POOL,          SUITE_POOL, 2M, .variant = "hugeslab_elastic"),
    OURS("mempool-elastic-0",  "mempool", KIND_UNCACHED_POOL, SUITE_POOL, 2M, .variant = "hugeslab_elastic"),

    PEER("glibc",    "malloc", KIND_MALLOC, SUITE_ALL, 2M,
         .settings = "GLIBC_TUNABLES=glibc.malloc.hugetlb=2"),
    PEER("mimalloc", "malloc", KIND_MALLOC, SUITE_ALL, 2M, .variant = "libmimalloc.so.2",
         .settings = "MIMALLOC_LARGE_OS_PAGES=1 MIMALLOC_EAGER_COMMIT_DELAY=0"),
    PEER("jemalloc", "malloc", KIND_MALLOC, SUITE_ALL, THP, .variant = "libjemalloc.so.2",
         .settings = "MALLOC_CONF=thp:always,metadata_thp:always"),
    PEER("tcmalloc", "malloc", KIND_MALLOC, SUITE_ALL, 2M, .variant = "libtcmalloc_minimal.so.4",
         .settings = "TCMALLOC_MEMFS_MALLOC_PATH=" HUGETLBFS "/tcmalloc"),
    PEER("pmr-pool", "",       KIND_MALLOC, SUITE_ALL, 2M,
         .settings = "GLIBC_TUNABLES=glibc.malloc.hugetlb=2"),
    PEER("rte_malloc", "rte_malloc", KIND_RTE_MALLOC, SUITE_ALL, 2M),

    PEER("mempool-ring",       "mempool", KIND_POOL,          SUITE_ALL,  2M, .variant = "ring_mp_mc"),
    PEER("mempool-stack",      "mempool", KIND_POOL,          SUITE_ALL,  2M, .variant = "stack"),
    PEER("mempool-lf_stack",   "mempool", KIND_POOL,          SUITE_POOL, 2M, .variant = "lf_stack"),
    PEER("mempool-ring-0",     "mempool", KIND_UNCACHED_POOL, SUITE_POOL, 2M, .variant = "ring_mp_mc"),
    PEER("mempool-stack-0",    "mempool", KIND_UNCACHED_POOL, SUITE_POOL, 2M, .variant = "stack"),
    PEER("mempool-lf_stack-0", "mempool", KIND_UNCACHED_POOL, SUITE_POOL, 2M, .variant = "lf_stack"),

    PEER("nothing", "nothing", KIND_FLOOR, SUITE_ALL, THP),
    {.name = ""},
};
/* clang-format on */

bool catalogue_pairs(const struct workload *workload, const struct allocator *allocator)
{
    if (workload->loop == LOOP_APPLICATION) {
        char pattern[sizeof(workload->allocators) + NAME_BYTES];

        snprintf(pattern, sizeof(pattern), "%s?(" BASELINE_SUFFIX ")", workload->allocators);
        return fnmatch(pattern, allocator->name, FNM_EXTMATCH) == 0;
    }
    if (allocator->adapter[0] == '\0')
        return false;
    if (workload->loop == LOOP_PARK)
        return strcmp(allocator->adapter, "inline") == 0;
    if (workload->ballast_size != 0) /* others would grow */
        return (allocator->kind & (KIND_HEAP | KIND_ALIGNED_HEAP)) ||
               strcmp(allocator->adapter, "rte_malloc") == 0;
    if (allocator->kind & (KIND_POOL | KIND_UNCACHED_POOL))
        return workload->loop != LOOP_REALLOC && workload->max_size <= POOL_MAX_SIZE;
    return allocator->kind != KIND_FLOOR || workload->loop != LOOP_SHIFT;
}
