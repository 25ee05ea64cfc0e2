/* SPDX-License-Identifier: BSD-3-Clause */
/* The counterparts of rte_malloc.h. */
#include <rte_malloc.h>

#include "fixture.h"

static const size_t sizes[] = {1, 64, 65, 1000, 9000, 70000, 300 * KIB, 3 * MIB};

static bool is_filled(const char *bytes, char value, size_t size)
{
    return bytes[0] == value && memcmp(bytes, bytes + 1, size - 1) == 0;
}

TEST(they_need_a_heap)
{
    assert_fails_with(hsl_rte_malloc(NULL, 1, 0), ENODEV);
    hsl_rte_free(NULL);
}

TEST(they_accept_and_refuse_what_rte_malloc_does)
{
    const size_t few_sizes[] = {0, 1, 5000};
    const unsigned aligns[] = {0, 1, 3, 16, 48, 64, 96, 4096, MIB};
    const int sockets[] = {SOCKET_ID_ANY, (int)rte_socket_id(), RTE_MAX_NUMA_NODES - 1};

    for (size_t i = 0; i < COUNT_OF(few_sizes) * COUNT_OF(aligns) * COUNT_OF(sockets); i++) {
        size_t size = few_sizes[i % COUNT_OF(few_sizes)];
        unsigned align = aligns[i / COUNT_OF(few_sizes) % COUNT_OF(aligns)];
        int socket = sockets[i / COUNT_OF(few_sizes) / COUNT_OF(aligns)];
        void *theirs = rte_malloc_socket("type", size, align, socket);
        void *ours = hsl_rte_malloc_socket("type", size, align, socket);

        fail_unless((ours == NULL) == (theirs == NULL), "%zu bytes, aligned to %u, on socket %d",
                    size, align, socket);
        assert_int_equal((uintptr_t)ours % max_size(align, RTE_CACHE_LINE_SIZE), 0);
        assert_true(ours == NULL || hsl_heap_owns(hsl_dpdk_heap(dpdk), ours));
        rte_free(theirs);
        hsl_rte_free(ours);
    }
    assert_fails_with(hsl_rte_malloc(NULL, SIZE_MAX, 0), ENOMEM);
    assert_fails_with(hsl_rte_malloc(NULL, 1, 2 * HSL_MAX_ALIGN), EINVAL);
    assert_fails_with(hsl_rte_calloc(NULL, SIZE_MAX / 2 + 2, 2, 0), ENOMEM);
}

static int zero_used_memory(void *context __rte_unused)
{
    for (size_t i = 0; i < 4 * COUNT_OF(sizes); i++) {
        size_t size = sizes[i / 4];
        int socket = hsl_heap_region(hsl_dpdk_heap(dpdk), 0)->node;
        char *object = i % 4 == 0   ? hsl_rte_zmalloc(NULL, size, 0)
                       : i % 4 == 1 ? hsl_rte_calloc(NULL, size, 1, 0)
                       : i % 4 == 2 ? hsl_rte_zmalloc_socket(NULL, size, 0, socket)
                                    : hsl_rte_calloc_socket(NULL, 1, size, 0, socket);

        RTE_VERIFY(object != NULL && is_filled(object, 0, size));
        hsl_rte_free(memset(object, 1, size));
    }
    return 0;
}

TEST(zmalloc_and_calloc_clear_on_any_thread)
{
    for (enum thread_kind kind = 0; kind < THREAD_KINDS; kind++)
        run_on(kind, zero_used_memory, NULL);
}

static int grow_and_shrink(void *context __rte_unused)
{
    char *object = NULL;
    size_t size = 0;

    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        size_t next = sizes[min_size(i, 2 * COUNT_OF(sizes) - 1 - i)];
        unsigned align = i % 3 == 2 ? 8192 : 0;

        object = hsl_rte_realloc(object, next, align);
        RTE_VERIFY(object != NULL && (uintptr_t)object % max_size(align, RTE_CACHE_LINE_SIZE) == 0);
        RTE_VERIFY(size == 0 || is_filled(object, (char)i, min_size(size, next)));
        memset(object, (int)i + 1, size = next);
        RTE_VERIFY(hsl_rte_realloc(object, 2 * HEAP_BYTES, 0) == NULL && rte_errno == ENOMEM);
        RTE_VERIFY(hsl_rte_realloc(object, size, 3) == NULL && rte_errno == EINVAL);
        RTE_VERIFY(!rte_eal_has_hugepages() ||
                   hsl_rte_realloc_socket(object, size, 0, RTE_MAX_NUMA_NODES - 1) == NULL);
    }
    hsl_rte_free(object);
    return 0;
}

TEST(realloc_keeps_the_contents_on_any_thread)
{
    for (enum thread_kind kind = 0; kind < THREAD_KINDS; kind++)
        run_on(kind, grow_and_shrink, NULL);
}

static int free_object(void *object)
{
    hsl_rte_free(object);
    return 0;
}

TEST(a_second_free_is_noticed_whichever_threads_free)
{
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        for (unsigned pair = 0; pair < THREAD_KINDS * THREAD_KINDS; pair++) {
            void *object = hsl_rte_malloc(NULL, sizes[i], 0);

            run_on(pair / THREAD_KINDS, free_object, object);
            assert_int_equal(claim_misuse(), -1);
            run_on(pair % THREAD_KINDS, free_object, object);

            int kind = claim_misuse();

            /* A new handle may keep its cache in the very memory that was just freed. */
            if (pair % THREAD_KINDS != THREAD_REGISTERED || kind != HSL_MISUSE_FOREIGN_POINTER)
                assert_int_equal(kind, HSL_MISUSE_DOUBLE_FREE);
        }
    }
}

int test_counterparts(void)
{
    const struct CMUnitTest counterparts[] = {
        cmocka_unit_test(they_need_a_heap),
        HEAP_TEST(they_accept_and_refuse_what_rte_malloc_does),
        HEAP_TEST(zmalloc_and_calloc_clear_on_any_thread),
        HEAP_TEST(realloc_keeps_the_contents_on_any_thread),
        HEAP_TEST(a_second_free_is_noticed_whichever_threads_free),
    };

    return cmocka_run_group_tests(counterparts, NULL, NULL);
}
