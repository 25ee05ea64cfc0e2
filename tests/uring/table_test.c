/* SPDX-License-Identifier: BSD-3-Clause */
/* Registered heaps and pools. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "common.h"

#define BLOCK 4096

static int temporary_file(int flags)
{
    int file = open(".", O_TMPFILE | O_RDWR | flags, 0600);

    if (file < 0)
        skip_because("this directory cannot hold such a file: %s", strerror(errno));
    return file;
}

static void transfer(const struct hsl_uring_table *table, bool reading, int file, void *address,
                     size_t bytes)
{
    struct io_uring_sqe *sqe = io_uring_get_sqe(&ring);
    int index = hsl_uring_index(table, address, bytes);

    require(index >= 0);
    if (reading)
        io_uring_prep_read_fixed(sqe, file, address, bytes, 0, index);
    else
        io_uring_prep_write_fixed(sqe, file, address, bytes, 0, index);
    assert_int_equal(next_completion()->res, bytes);
}

/* A fixed write that a plain read confirms, then a fixed read. */
static void round_trip(const struct hsl_uring_table *table, int file, void *address, size_t bytes)
{
    uint64_t seed = random_between(1, UINT32_MAX);
    void *copy = aligned_alloc(BLOCK, align_up(bytes, BLOCK));

    paint(address, bytes, seed);
    transfer(table, false, file, address, bytes);
    assert_int_equal(pread(file, copy, bytes, 0), bytes);
    require(is_painted(copy, bytes, seed));
    memset(address, 0, bytes);
    transfer(table, true, file, address, bytes);
    require(is_painted(address, bytes, seed));
    free(copy);
}

TEST(objects_of_every_size_and_region_work)
{
    ring_open();
    fixture_open(8 * MIB);
    for (int i = 0; i < 6; i++)
        require(hsl_heap_grow(the.heap, hsl_lcore_node(the.lcore), 4 * MIB, &error) == 0);
    struct hsl_uring_table *table = registered(NULL);
    struct objects objects = {0};
    int file = temporary_file(0);
    unsigned indices = 0;

    for (size_t size = 1; size < 4 * MIB; size += size / 4 + 1) {
        void *object = hsl_alloc(the.lcore, size);

        require(object != NULL);
        round_trip(table, file, object, size);
        indices |= 1u << hsl_uring_index(table, object, size);
        objects_add(&objects, object);
    }
    require(__builtin_popcount(indices) > 2);
    free_all(the.lcore, &objects);
    close(file);
    assert_int_equal(hsl_uring_unregister(table), 0);
    assert_heap_empty();
}

TEST(other_addresses_have_no_index)
{
    ring_open();
    fixture_open(4 * MIB);
    struct hsl_uring_table *table = registered(NULL);
    const struct hsl_region *region = hsl_heap_region(the.heap, 0);
    char *start = region->address, *end = start + region->bytes;

    assert_int_equal(hsl_uring_index(table, start, region->bytes), 0);
    assert_int_equal(hsl_uring_index(table, end - 1, 2), -E2BIG);
    assert_int_equal(hsl_uring_index(table, end - 1, SIZE_MAX), -E2BIG);
    assert_int_equal(hsl_uring_index(table, end, 1), -EFAULT);
    assert_int_equal(hsl_uring_index(table, start - 1, 1), -EFAULT);
    assert_int_equal(hsl_uring_index(table, NULL, 0), -EFAULT);
    assert_int_equal(hsl_uring_index(table, &table, 1), -EFAULT);

    assert_null(hsl_uring_register_heap(&ring, the.heap, &error));
    assert_int_equal(error.code, EBUSY);
    require(hsl_heap_grow(the.heap, region->node, 2 * MIB, &error) == 0);
    void *grown = hsl_heap_region(the.heap, 1)->address;

    assert_int_equal(hsl_uring_index(table, grown, 1), -EFAULT);
    assert_int_equal(hsl_uring_unregister(table), 0);
    table = registered(NULL);
    assert_int_equal(hsl_uring_index(table, grown, 1), 1);
    assert_int_equal(hsl_uring_unregister(table), 0);
    assert_int_equal(hsl_uring_unregister(NULL), 0);
}

TEST(a_scattered_pool_registers_its_objects_alone)
{
    ring_open();
    fixture_open(16 * MIB);
    struct objects blocks = fill_heap(the.lcore, 512 * KIB);

    for (size_t i = 0; i < blocks.count; i += 2) {
        hsl_free(the.lcore, blocks.at[i]);
        blocks.at[i] = NULL;
    }
    hsl_lcore_flush(the.lcore);
    struct hsl_pool *pool = pool_of(1000, 2300);
    struct hsl_uring_table *table = registered(pool);
    int file = temporary_file(0);
    void *object;

    assert_non_null(hsl_pool_range(pool, 1));
    while ((object = hsl_pool_get(the.lcore, pool)) != NULL)
        round_trip(table, file, object, 2300);
    assert_int_equal(pool_in_use(pool), 1000);
    assert_int_equal(hsl_uring_index(table, blocks.at[1], 1), -EFAULT);
    assert_int_equal(hsl_uring_unregister(table), 0);
    free_all(the.lcore, &blocks);
    close(file);

    struct hsl_config config = {.bytes_per_node = 4 * MIB, .pages = HSL_PAGES_4K};
    struct hsl_heap *other = hsl_heap_create(&config, &error);

    require(other != NULL);
    assert_null(hsl_uring_register_pool(&ring, other, pool, &error));
    assert_int_equal(error.code, EINVAL);
    hsl_heap_destroy(other);
}

/* The object of `objects` nearest to `mark` on one side of it. */
static void *beside(const struct objects *objects, uintptr_t mark, bool above)
{
    uintptr_t best = above ? UINTPTR_MAX : 0;

    for (size_t i = 0; i < objects->count; i++) {
        uintptr_t address = (uintptr_t)objects->at[i];

        if ((address >= mark) == above)
            best = above ? min_size(best, address) : max_size(best, address);
    }
    require(best != 0 && best != UINTPTR_MAX);
    return (void *)best;
}

/* The heap lies across two 1 GiB boundaries, with 64 MiB beyond each. */
TEST(direct_reads_work_on_both_sides_of_1_gib_and_across_it)
{
    size_t bytes = GIB + 128 * MIB, mapped = bytes + GIB;

    ring_open();
    need_hugepages(2 * MIB, bytes / (2 * MIB));
    int file = temporary_file(O_DIRECT);
    char *room = mmap(NULL, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *boundary = (char *)align_up((uintptr_t)room + 64 * MIB, GIB),
         *start = boundary - 64 * MIB;

    require(room != MAP_FAILED);
    require(mmap(start, bytes, PROT_READ | PROT_WRITE,
                 MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | 21 << MAP_HUGE_SHIFT, -1,
                 0) == start);
    struct hsl_config config = {.memory = &(struct hsl_memory){start, bytes, NULL},
                                .memory_count = 1};

    the.heap = hsl_heap_create(&config, &error);
    fail_unless(the.heap != NULL, "%s", error.message);
    the.lcore = attach(HSL_CPU_CURRENT);
    struct hsl_uring_table *table = registered(NULL);
    struct objects objects = fill_heap(the.lcore, MIB);
    char *marks[] = {boundary, start + GIB, boundary + GIB};

    for (size_t i = 0; i < 2 * COUNT_OF(marks); i++)
        round_trip(table, file, beside(&objects, (uintptr_t)marks[i / 2], i % 2), MIB);
    free_all(the.lcore, &objects);
    hsl_lcore_flush(the.lcore);

    /* An object under 1 GiB is kept between the boundaries. A larger one lies across both. */
    char *whole = hsl_alloc(the.lcore, GIB - MIB);

    require(whole != NULL && hsl_uring_index(table, whole, GIB - MIB) >= 0);
    hsl_free(the.lcore, whole);
    char *across = hsl_alloc(the.lcore, GIB + 96 * MIB);

    require(across != NULL && across < boundary - MIB);
    assert_int_equal(hsl_uring_index(table, across, GIB), -E2BIG);
    round_trip(table, file, boundary - MIB, 2 * MIB);
    round_trip(table, file, boundary + GIB - MIB, 2 * MIB);

    /* The kernel checks the whole range against the entry before it finds nothing to read. */
    require(ftruncate(file, 0) == 0);
    for (int i = 0; i < 200; i++) {
        char *from = start + align_down(random_between(0, bytes - HSL_URING_OVERLAP), BLOCK);
        int index = hsl_uring_index(table, from, HSL_URING_OVERLAP);

        require(index >= 0);
        io_uring_prep_read_fixed(io_uring_get_sqe(&ring), file, from, HSL_URING_OVERLAP, 0, index);
        assert_int_equal(next_completion()->res, 0);
    }
    close(file);
    assert_int_equal(hsl_uring_unregister(table), 0);
    hsl_heap_destroy(the.heap);
    the.heap = NULL;
    munmap(room, mapped);
}

static int node;

static void exceed_memlock(void *pages)
{
    struct hsl_config config = {.bytes_per_node = 16 * MIB,
                                .pages = *(enum hsl_pages *)pages,
                                .nodes = &node,
                                .node_count = 1};
    struct rlimit limit;
    char allowed[64];

    getrlimit(RLIMIT_MEMLOCK, &limit);
    limit.rlim_cur = min_size(limit.rlim_max, 8 * MIB);
    require(setrlimit(RLIMIT_MEMLOCK, &limit) == 0);
    drop_privileges();
    require(hsl_uring_queue_init(4, &ring, NULL, &error) == 0);
    the.heap = hsl_heap_create(&config, &error);
    require(the.heap != NULL);
    the.lcore = attach(the.cpu);
    assert_null(hsl_uring_register_heap(&ring, the.heap, &error));
    assert_int_equal(error.code, ENOMEM);
    snprintf(allowed, sizeof(allowed), "RLIMIT_MEMLOCK allows %zu ", (size_t)limit.rlim_cur);
    assert_contains(error.message, "needs 16777216 bytes");
    assert_contains(error.message, allowed);

    /* The heap and the ring still serve, and a small pool fits. */
    struct hsl_pool *pool = pool_of(4, BLOCK);
    struct hsl_uring_table *table = hsl_uring_register_pool(&ring, the.heap, pool, &error);

    fail_unless(table != NULL, "%s", error.message);
    round_trip(table, memfd_create("file", 0), hsl_pool_get(the.lcore, pool), BLOCK);
    assert_int_equal(hsl_uring_unregister(table), 0);
}

TEST(objects_that_a_pool_grows_by_are_registered)
{
    ring_open();
    fixture_open(4 * MIB);
    struct hsl_pool *pool = POOL(.max_count = 4, .object_size = BLOCK);
    struct hsl_uring_table *table = hsl_uring_register_pool(&ring, the.heap, pool, &error);

    fail_unless(table != NULL, "%s", error.message);
    round_trip(table, memfd_create("file", 0), hsl_pool_get(the.lcore, pool), BLOCK);
    assert_int_equal(hsl_uring_unregister(table), 0);
}

TEST(the_memlock_error_names_both_amounts_on_base_pages)
{
    ring_open();
    fixture_open(4 * MIB);
    node = hsl_lcore_node(the.lcore);
    child_run(exceed_memlock, &(enum hsl_pages){HSL_PAGES_4K});
}

TEST(the_memlock_error_names_both_amounts_on_hugepages)
{
    ring_open();
    need_hugepages(2 * MIB, 10);
    fixture_open(4 * MIB);
    node = hsl_lcore_node(the.lcore);
    child_run(exceed_memlock, &(enum hsl_pages){HSL_PAGES_2M});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RING_TEST(objects_of_every_size_and_region_work),
        RING_TEST(other_addresses_have_no_index),
        RING_TEST(a_scattered_pool_registers_its_objects_alone),
        RING_TEST(objects_that_a_pool_grows_by_are_registered),
        RING_TEST(direct_reads_work_on_both_sides_of_1_gib_and_across_it),
        RING_TEST(the_memlock_error_names_both_amounts_on_base_pages),
        RING_TEST(the_memlock_error_names_both_amounts_on_hugepages),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
