/* SPDX-License-Identifier: BSD-3-Clause */
/* routing_test EAL_OPTION...: where hsl_rte_* sends each kind of pointer, and what it counts. */
#include <rte_malloc.h>

#include "dpdk/fixture.h"

static unsigned eal_objects(void)
{
    struct rte_malloc_socket_stats stats;

    RTE_VERIFY(rte_malloc_get_socket_stats(rte_socket_id_by_idx(0), &stats) == 0);
    return stats.alloc_count;
}

static uint64_t in_use(const struct hsl_heap *heap)
{
    struct hsl_node_stats stats;

    RTE_VERIFY(hsl_stats_node(heap, HSL_NODE_ANY, &stats) == 0);
    return stats.in_use;
}

static int pass_on_to_dpdk(void *context __rte_unused)
{
    const unsigned before = eal_objects();
    const int socket = rte_socket_id_by_idx(0);
    char *object = memset(rte_malloc_socket(NULL, 100, 0, socket), 7, 100);

    object = hsl_rte_realloc_socket(object, 100000, 0, socket);
    RTE_VERIFY(object != NULL && object[99] == 7 && eal_objects() == before + 1);
    hsl_rte_free(object);
    RTE_VERIFY(eal_objects() == before);
    return 0;
}

TEST(an_object_of_rte_malloc_stays_dpdks)
{
    for (enum thread_kind kind = 0; kind < THREAD_KINDS; kind++)
        run_on(kind, pass_on_to_dpdk, NULL);
}

static int return_to_heap(void *heap)
{
    for (size_t align = 16; align <= 64; align *= 4) {
        char *object = memset(hsl_heap_alloc_on(heap, 100, align, HSL_NODE_ANY), 7, 100);

        object = hsl_rte_realloc(object, 5000, 0);
        RTE_VERIFY(hsl_heap_owns(heap, object) && object[99] == 7);
        hsl_rte_free(object);
        hsl_rte_free(hsl_heap_alloc_on(heap, 100, align, HSL_NODE_ANY));
        RTE_VERIFY(in_use(heap) == 0);
    }
    return 0;
}

TEST(an_object_of_any_heap_goes_back_to_it)
{
    struct hsl_dpdk *second =
        hsl_dpdk_create(&(struct hsl_dpdk_config){.bytes_per_node = 4 * MIB}, NULL);
    struct hsl_heap *plain = hsl_heap_create(
        &(struct hsl_config){.bytes_per_node = 4 * MIB, .pages = HSL_PAGES_4K}, NULL);

    require(second != NULL && plain != NULL);
    for (enum thread_kind kind = 0; kind < THREAD_KINDS; kind++) {
        run_on(kind, return_to_heap, hsl_dpdk_heap(dpdk));
        run_on(kind, return_to_heap, hsl_dpdk_heap(second));
        run_on(kind, return_to_heap, plain);
    }
    hsl_heap_destroy(plain);
    assert_int_equal(hsl_dpdk_destroy(second, NULL), 0);
}

static int allocate_from(void *heap)
{
    void *object = hsl_rte_malloc(NULL, 100, 0);

    RTE_VERIFY(hsl_heap_owns(heap, object));
    hsl_rte_free(object);
    return 0;
}

TEST(the_next_oldest_heap_takes_over)
{
    heap_setup(NULL);

    struct hsl_dpdk *second =
        hsl_dpdk_create(&(struct hsl_dpdk_config){.bytes_per_node = 4 * MIB}, NULL);

    require(second != NULL);
    run_on(THREAD_WORKER, allocate_from, hsl_dpdk_heap(dpdk));
    heap_teardown(NULL);
    run_on(THREAD_WORKER, allocate_from, hsl_dpdk_heap(second));
    assert_int_equal(hsl_dpdk_destroy(second, NULL), 0);
}

TEST(a_pointer_that_is_nobodys_is_reported_once)
{
    const struct rte_memseg_list *list =
        rte_mem_virt2memseg_list(rte_memzone_lookup("hsl.test")->addr);
    char *of_libc = aligned_alloc(64, 64), *of_eal = rte_malloc(NULL, 128, 0);
    void *pointers[] = {
        of_libc,
        of_eal + 32,
        rte_memzone_lookup("hsl.test")->addr,
        /* With hugepages, the end of the addresses that EAL has reserved is not mapped. */
        rte_eal_has_hugepages() ? (char *)list->base_va + list->len - 64 : of_libc,
    };

    for (size_t i = 0; i < COUNT_OF(pointers); i++) {
        hsl_rte_free(pointers[i]);
        assert_int_equal(claim_misuse(), HSL_MISUSE_FOREIGN_POINTER);
        assert_null(hsl_rte_realloc(pointers[i], 100, 0));
        assert_int_equal(claim_misuse(), HSL_MISUSE_FOREIGN_POINTER);
    }
    rte_free(of_eal);
    free(of_libc);
}

/* The fixture ends the test at a second report. */
static int realloc_freed_object(void *context __rte_unused)
{
    for (size_t size = 0; size < HEAP_BYTES * 100; size = size * 100 + 100) {
        void *object = hsl_rte_malloc(NULL, 256, 0);

        hsl_rte_free(object);
        RTE_VERIFY(hsl_rte_realloc(object, size, 64) == NULL);
        RTE_VERIFY(claim_misuse() == HSL_MISUSE_DOUBLE_FREE);
    }
    return 0;
}

TEST(a_bad_realloc_is_reported_once)
{
    for (enum thread_kind kind = 0; kind < THREAD_KINDS; kind++)
        run_on(kind, realloc_freed_object, NULL);
    assert_int_equal(heap_stats().events.failed_allocations, 0);
}

TEST(a_realloc_to_size_0_does_what_dpdks_does)
{
    const unsigned aligns[] = {0, 1, 16, 64, 4096};
    const int sockets[] = {SOCKET_ID_ANY, (int)rte_socket_id(), RTE_MAX_NUMA_NODES - 1};

    for (size_t i = 0; i < COUNT_OF(aligns) * COUNT_OF(sockets); i++) {
        unsigned align = aligns[i % COUNT_OF(aligns)];
        int socket = sockets[i / COUNT_OF(aligns)];
        char *theirs = rte_malloc(NULL, 5000, 4096), *ours = hsl_rte_malloc(NULL, 5000, 4096);
        void *their_result = rte_realloc_socket(theirs, 0, align, socket);

        require(their_result == NULL || their_result == theirs);
        assert_ptr_equal(hsl_rte_realloc_socket(ours, 0, align, socket),
                         their_result != NULL ? ours : NULL);
        require(hsl_heap_usable_size(hsl_dpdk_heap(dpdk), ours) >= 5000);
        rte_free(theirs);
        hsl_rte_free(ours);
    }
}

TEST(size_0_gives_null_from_a_warm_cache_too)
{
    hsl_rte_free(hsl_rte_malloc(NULL, 1, 0));
    assert_fails_with(hsl_rte_malloc(NULL, 0, 0), EINVAL);
    assert_fails_with(hsl_rte_calloc(NULL, 0, 8, 16), EINVAL);
}

static int fail_in_each_way(void *context __rte_unused)
{
    const int socket = rte_socket_id_by_idx(0);
    uint64_t failures = heap_stats().events.failed_allocations;
    void *object = hsl_rte_malloc(NULL, 100, 0);

#define COUNTS_ONE(call)                                                                           \
    RTE_VERIFY((call) == NULL && heap_stats().events.failed_allocations == ++failures)
    COUNTS_ONE(hsl_rte_malloc(NULL, HEAP_BYTES, 0));
    COUNTS_ONE(hsl_rte_zmalloc_socket(NULL, HEAP_BYTES, 0, socket));
    COUNTS_ONE(hsl_rte_realloc(object, HEAP_BYTES, 0));
    COUNTS_ONE(hsl_rte_realloc_socket(object, HEAP_BYTES, 0, socket));
    COUNTS_ONE(hsl_dpdk_alloc(dpdk, HEAP_BYTES, 16, SOCKET_ID_ANY));
    COUNTS_ONE(hsl_dpdk_alloc_dma(dpdk, HEAP_BYTES, 0, socket, NULL));
    hsl_rte_free(object);
    return 0;
}

TEST(a_failed_call_counts_one_failure)
{
    for (enum thread_kind kind = 0; kind < THREAD_KINDS; kind++)
        run_on(kind, fail_in_each_way, NULL);
}

/* The last of them need what the lcore had cached. */
TEST(a_success_counts_no_failure)
{
    const int socket = (int)rte_socket_id();
    void **newest = NULL;

    for (size_t size = 64; size <= 64 * KIB; size *= 2)
        hsl_rte_free(hsl_rte_malloc(NULL, size, 0));
    for (void **object; (object = hsl_rte_malloc_socket(NULL, 3000, 0, socket)); newest = object)
        *object = newest;
    assert_int_equal(heap_stats().events.failed_allocations, 1);
    for (void **older; newest != NULL; newest = older) {
        older = *newest;
        hsl_rte_free(newest);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_object_of_rte_malloc_stays_dpdks),
        HEAP_TEST(an_object_of_rte_malloc_stays_dpdks),
        HEAP_TEST(an_object_of_any_heap_goes_back_to_it),
        cmocka_unit_test(the_next_oldest_heap_takes_over),
        HEAP_TEST(a_pointer_that_is_nobodys_is_reported_once),
        HEAP_TEST(a_bad_realloc_is_reported_once),
        HEAP_TEST(a_realloc_to_size_0_does_what_dpdks_does),
        HEAP_TEST(size_0_gives_null_from_a_warm_cache_too),
        HEAP_TEST(a_failed_call_counts_one_failure),
        HEAP_TEST(a_success_counts_no_failure),
    };

    if (rte_eal_init(argc, argv) < 0)
        return EXIT_FAILURE;

    int failures = cmocka_run_group_tests(tests, NULL, NULL);

    return rte_eal_cleanup() != 0 || failures != 0;
}
