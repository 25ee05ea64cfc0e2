/* SPDX-License-Identifier: BSD-3-Clause */
/* The commands under /hugeslab/. A plural lists keys, and its singular describes one of them. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>

#include <rte_telemetry.h>
#include <rte_version.h>

#include <hugeslab/pool.h>

#include "dpdk/adapter.h"

#if RTE_VERSION < RTE_VERSION_NUM(23, 3, 0, 0)
#define rte_tel_data_add_dict_uint rte_tel_data_add_dict_u64
#endif

#define ADD(reply, from, field) rte_tel_data_add_dict_uint(reply, #field, (from).field)

/* `key` is NULL unless the command takes one. Returns 0 or -errno. */
typedef int answer(const struct hsl_dpdk *dpdk, const char *key, struct rte_tel_data *reply);

/* Anything but a small natural number reads as one that names nothing. */
static int number(const char *key)
{
    size_t digits = strspn(key, "0123456789");

    return digits > 0 && digits < 10 && key[digits] == '\0' ? atoi(key) : INT_MAX;
}

/* Before 23.03, telemetry's signed numbers have 32 bits, and a string would change the type. */
static void add_net(struct rte_tel_data *reply, const char *gain, const char *loss, int64_t bytes)
{
    rte_tel_data_add_dict_uint(reply, gain, bytes > 0 ? bytes : 0);
    rte_tel_data_add_dict_uint(reply, loss, bytes < 0 ? -bytes : 0);
}

static void add_events(struct rte_tel_data *reply, struct hsl_events events)
{
    ADD(reply, events, remote_frees);
    ADD(reply, events, ring_overflows);
    ADD(reply, events, failed_allocations);
}

static int add_node(const struct hsl_dpdk *dpdk, int node, struct rte_tel_data *reply)
{
    struct hsl_node_stats stats;
    const struct hsl_region *region;
    size_t page_size = SIZE_MAX;

    if (hsl_stats_node(dpdk->heap, node, &stats) != 0)
        return -ENODEV;
    for (unsigned i = 0; (region = hsl_heap_region(dpdk->heap, i)) != NULL; i++)
        if (node == HSL_NODE_ANY || region->node == node)
            page_size = min_size(page_size, region->page_size);
    rte_tel_data_start_dict(reply);
    rte_tel_data_add_dict_uint(reply, "page_size", page_size);
    ADD(reply, stats, reserved);
    ADD(reply, stats, metadata);
    ADD(reply, stats, in_use);
    ADD(reply, stats, cached);
    ADD(reply, stats, free);
    ADD(reply, stats, pinned);
    ADD(reply, stats, high_water);
    ADD(reply, stats, largest_free_run);
    ADD(reply, stats, lcores);
    add_events(reply, stats.events);
    return 0;
}

static int list_heaps(const struct hsl_dpdk *dpdk, const char *key __rte_unused,
                      struct rte_tel_data *reply)
{
    rte_tel_data_start_array(reply, RTE_TEL_STRING_VAL);
    TAILQ_FOREACH(dpdk, &hsl_dpdk_heaps, link)
        rte_tel_data_add_array_string(reply, dpdk->name);
    return 0;
}

static int show_heap(const struct hsl_dpdk *dpdk, const char *key __rte_unused,
                     struct rte_tel_data *reply)
{
    const struct directory *directory = dpdk->directory;
    unsigned secondaries = 0;
    int result = add_node(dpdk, HSL_NODE_ANY, reply);

    for (size_t slot = 0; slot < COUNT_OF(directory->members); slot++)
        secondaries += directory->members[slot].owner != 0;
    rte_tel_data_add_dict_string(reply, "name", dpdk->name);
    rte_tel_data_add_dict_uint(reply, "secondaries", secondaries);
    ADD(reply, *directory, deaths);
    add_net(reply, "deaths_net_allocated", "deaths_net_freed", directory->deaths_in_use);
    return result;
}

static int list_nodes(const struct hsl_dpdk *dpdk, const char *key __rte_unused,
                      struct rte_tel_data *reply)
{
    rte_tel_data_start_array(reply, RTE_TEL_INT_VAL);
    for (uint64_t nodes = dpdk->directory->nodes; nodes != 0; nodes &= nodes - 1)
        rte_tel_data_add_array_int(reply, __builtin_ctzll(nodes));
    return 0;
}

static int show_node(const struct hsl_dpdk *dpdk, const char *key, struct rte_tel_data *reply)
{
    return add_node(dpdk, number(key), reply);
}

static int list_classes(const struct hsl_dpdk *dpdk, const char *key __rte_unused,
                        struct rte_tel_data *reply)
{
    struct hsl_class_stats stats;

    rte_tel_data_start_array(reply, RTE_TEL_INT_VAL);
    for (int index = 0; hsl_stats_class(dpdk->heap, HSL_NODE_ANY, index, &stats) == 0; index++)
        if (stats.high_water != 0 || stats.events.failed_allocations != 0)
            rte_tel_data_add_array_int(reply, index);
    return 0;
}

static int show_class(const struct hsl_dpdk *dpdk, const char *key, struct rte_tel_data *reply)
{
    struct hsl_class_stats stats;

    if (hsl_stats_class(dpdk->heap, HSL_NODE_ANY, number(key), &stats) != 0)
        return -ENOENT;
    rte_tel_data_start_dict(reply);
    ADD(reply, stats, object_size);
    ADD(reply, stats, tagged);
    ADD(reply, stats, objects);
    ADD(reply, stats, reserved);
    ADD(reply, stats, in_use);
    ADD(reply, stats, cached);
    ADD(reply, stats, free);
    ADD(reply, stats, pinned);
    ADD(reply, stats, high_water);
    add_events(reply, stats.events);
    return 0;
}

static int list_lcores(const struct hsl_dpdk *dpdk, const char *key __rte_unused,
                       struct rte_tel_data *reply)
{
    struct hsl_lcore_stats stats;

    rte_tel_data_start_array(reply, RTE_TEL_INT_VAL);
    for (int id = 0, result; (result = hsl_stats_lcore(dpdk->heap, id, &stats)) != -ERANGE; id++)
        if (result == 0)
            rte_tel_data_add_array_int(reply, id);
    return 0;
}

static int show_lcore(const struct hsl_dpdk *dpdk, const char *key, struct rte_tel_data *reply)
{
    struct hsl_lcore_stats stats;

    if (hsl_stats_lcore(dpdk->heap, number(key), &stats) != 0)
        return -ENOENT;
    rte_tel_data_start_dict(reply);
    ADD(reply, stats, cpu);
    ADD(reply, stats, node);
    rte_tel_data_add_dict_uint(reply, "pid", stats.pid & ((1 << PID_BITS) - 1));
    add_net(reply, "net_allocated", "net_freed", stats.in_use);
    ADD(reply, stats, cached);
    ADD(reply, stats, cache_limit);
    ADD(reply, stats, high_water);
    add_events(reply, stats.events);
    return 0;
}

static int list_pools(const struct hsl_dpdk *dpdk, const char *key __rte_unused,
                      struct rte_tel_data *reply)
{
    struct hsl_pool_stats stats;

    rte_tel_data_start_array(reply, RTE_TEL_INT_VAL);
    for (int id = 0, result; (result = hsl_stats_pool(dpdk->heap, id, &stats)) != -ERANGE; id++)
        if (result == 0)
            rte_tel_data_add_array_int(reply, id);
    return 0;
}

static int show_pool(const struct hsl_dpdk *dpdk, const char *key, struct rte_tel_data *reply)
{
    struct hsl_pool_stats stats;

    if (hsl_stats_pool(dpdk->heap, number(key), &stats) != 0)
        return -ENOENT;
    rte_tel_data_start_dict(reply);
    rte_tel_data_add_dict_string(reply, "name", stats.name);
    ADD(reply, stats, node);
    ADD(reply, stats, count);
    ADD(reply, stats, object_size);
    ADD(reply, stats, stride);
    ADD(reply, stats, cache_size);
    ADD(reply, stats, ranges);
    ADD(reply, stats, reserved);
    ADD(reply, stats, available);
    ADD(reply, stats, cached);
    ADD(reply, stats, in_use);
    ADD(reply, stats, failed_gets);
    ADD(reply, stats, min_count);
    ADD(reply, stats, max_count);
    ADD(reply, stats, peak_count);
    return 0;
}

static void add_mempool_name(const struct rte_mempool *pool, void *reply)
{
    rte_tel_data_add_array_string(reply, pool->name);
}

/* DPDK's own /mempool/info describes each. */
static int list_mempools(const struct hsl_dpdk *dpdk, const char *key __rte_unused,
                         struct rte_tel_data *reply)
{
    rte_tel_data_start_array(reply, RTE_TEL_STRING_VAL);
    hsl_dpdk_mempools_walk(dpdk, add_mempool_name, reply);
    return 0;
}

static const struct command {
    const char *name;
    answer *answer;
    bool has_key;
    const char *help;
} commands[] = {
    {"/hugeslab/heaps", list_heaps, false, "Lists the heaps. Takes no parameters"},
    {"/hugeslab/heap", show_heap, false, "Returns a heap's totals. Parameters: [heap]"},
    {"/hugeslab/nodes", list_nodes, false, "Lists a heap's NUMA nodes. Parameters: [heap]"},
    {"/hugeslab/node", show_node, true, "Returns a node's totals. Parameters: [heap,]node"},
    {"/hugeslab/classes", list_classes, false, "Lists the size classes used. Parameters: [heap]"},
    {"/hugeslab/class", show_class, true, "Returns a size class. Parameters: [heap,]class"},
    {"/hugeslab/lcores", list_lcores, false, "Lists the attached handles. Parameters: [heap]"},
    {"/hugeslab/lcore", show_lcore, true, "Returns a handle's counts. Parameters: [heap,]id"},
    {"/hugeslab/pools", list_pools, false, "Lists a heap's pools. Parameters: [heap]"},
    {"/hugeslab/pool", show_pool, true, "Returns a pool's counts. Parameters: [heap,]id"},
    {"/hugeslab/mempools", list_mempools, false,
     "Lists the mempools in a heap. Parameters: [heap]"},
};

/* No name means the oldest. */
static const struct hsl_dpdk *find_heap(const char *name, size_t length)
{
    const struct hsl_dpdk *dpdk;

    TAILQ_FOREACH(dpdk, &hsl_dpdk_heaps, link)
        if (length == 0 || (strlen(dpdk->name) == length && memcmp(dpdk->name, name, length) == 0))
            break;
    return dpdk;
}

static int dispatch(const char *name, const char *parameters, struct rte_tel_data *reply)
{
    const struct command *command = commands;
    const char *text = parameters != NULL ? parameters : "";
    const char *key = NULL;
    size_t heap_length = strlen(text);

    while (strcmp(command->name, name) != 0)
        command++;
    if (command->has_key) {
        const char *comma = strchr(text, ',');

        heap_length = comma != NULL ? (size_t)(comma - text) : 0;
        key = comma != NULL ? comma + 1 : text;
    }
    pthread_mutex_lock(&hsl_dpdk_lock);
    const struct hsl_dpdk *dpdk = find_heap(text, heap_length);
    int result =
        dpdk != NULL || command->answer == list_heaps ? command->answer(dpdk, key, reply) : -ENOENT;
    pthread_mutex_unlock(&hsl_dpdk_lock);
    return result;
}

/* DPDK cannot unregister a command, so the library is linked never to be unloaded. */
void hsl_dpdk_telemetry_register(void)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        rte_telemetry_register_cmd(commands[i].name, dispatch, commands[i].help);
}
