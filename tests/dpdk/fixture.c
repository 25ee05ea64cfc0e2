/* SPDX-License-Identifier: BSD-3-Clause */
#include "fixture.h"

#include <pthread.h>

struct hsl_dpdk *dpdk;
static int misuse_kind = -1;

struct job {
    enum thread_kind kind;
    lcore_function_t *body;
    void *context;
};

static void *thread_main(void *context)
{
    const struct job *job = context;

    RTE_VERIFY(job->kind != THREAD_REGISTERED || rte_thread_register() == 0);
    job->body(job->context);
    if (job->kind == THREAD_REGISTERED)
        rte_thread_unregister();
    return NULL;
}

void run_on(enum thread_kind kind, lcore_function_t *body, void *context)
{
    struct job job = {kind, body, context};
    pthread_t thread;

    if (kind == THREAD_MAIN) {
        body(context);
    } else if (kind == THREAD_WORKER) {
        require(rte_eal_remote_launch(body, context, WORKER) == 0);
        rte_eal_wait_lcore(WORKER);
    } else {
        require(pthread_create(&thread, NULL, thread_main, &job) == 0);
        pthread_join(thread, NULL);
    }
}

static void note_misuse(const struct hsl_misuse *misuse, void *context __rte_unused)
{
    RTE_VERIFY(misuse_kind == -1);
    misuse_kind = (int)misuse->kind;
}

int claim_misuse(void)
{
    int kind = misuse_kind;

    misuse_kind = -1;
    return kind;
}

struct hsl_node_stats heap_stats(void)
{
    struct hsl_node_stats stats;

    require(hsl_stats_node(hsl_dpdk_heap(dpdk), HSL_NODE_ANY, &stats) == 0);
    return stats;
}

int heap_setup(void **state __rte_unused)
{
    const struct hsl_dpdk_config config = {
        .name = "test", .bytes_per_node = HEAP_BYTES, .on_misuse = note_misuse};
    struct hsl_error error;

    dpdk = hsl_dpdk_create(&config, &error);
    fail_unless(dpdk != NULL, "%s", error.message);
    return 0;
}

int heap_teardown(void **state __rte_unused)
{
    uint64_t in_use = heap_stats().in_use;
    struct hsl_error error;

    fail_unless(hsl_dpdk_destroy(dpdk, &error) == 0, "%s", error.message);
    assert_int_equal(in_use, 0);
    assert_int_equal(claim_misuse(), -1);
    return 0;
}

void assert_contiguous(const char *address, rte_iova_t iova, size_t size)
{
    for (size_t offset = 0; offset < size; offset += MIB)
        assert_int_equal(rte_mem_virt2iova(address + offset), iova + offset);
    assert_int_equal(rte_mem_virt2iova(address + size - 1), iova + size - 1);
}
