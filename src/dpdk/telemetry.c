/* SPDX-License-Identifier: BSD-3-Clause */
/* The commands under /hugeslab/. A plural lists keys, and its singular describes one of them. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>

#include <rte_telemetry.h>
#include <rte_version.h>

#include <hugeslab/profile.h>

#include "debug/dump_fields.h"
#include "dpdk/documents.h"

#if RTE_VERSION < RTE_VERSION_NUM(23, 3, 0, 0)
#define rte_tel_data_add_dict_uint rte_tel_data_add_dict_u64
#endif

#define ADD(reply, from, field) rte_tel_data_add_dict_uint(reply, #field, (from).field)

/* `key` is what follows the heap's name. Returns 0 or -errno. */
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

static void add_fields(struct rte_tel_data *reply, const struct field *field, const void *stats)
{
    for (; field->name != NULL; field++)
        rte_tel_data_add_dict_uint(reply, field->name, field_value(field, stats));
}

struct name_text {
    char text[RTE_TEL_MAX_STRING_LEN];
};

/* A name that the user chose, as DPDK can carry it. Lasts to the end of the caller's expression. */
static struct name_text encode(const char *name)
{
    struct name_text encoded;

    hsl_dpdk_percent_encode(encoded.text, sizeof(encoded.text), name, strlen(name), "%");
    return encoded;
}

static int add_node(const struct hsl_dpdk *dpdk, int node, struct rte_tel_data *reply)
{
    struct hsl_node_stats stats;

    if (hsl_stats_node(dpdk->heap, node, &stats) != 0)
        return -ENODEV;
    rte_tel_data_start_dict(reply);
    rte_tel_data_add_dict_uint(reply, "page_size", node_page_size(dpdk->heap, node));
    add_fields(reply, node_fields, &stats);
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
        if (class_has_been_used(&stats))
            rte_tel_data_add_array_int(reply, index);
    return 0;
}

static int show_class(const struct hsl_dpdk *dpdk, const char *key, struct rte_tel_data *reply)
{
    struct hsl_class_stats stats;

    if (hsl_stats_class(dpdk->heap, HSL_NODE_ANY, number(key), &stats) != 0)
        return -ENOENT;
    rte_tel_data_start_dict(reply);
    add_fields(reply, class_fields, &stats);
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
    rte_tel_data_add_dict_uint(reply, "pid", process_id_of(stats.pid));
    if (stats.dpdk_id >= 0)
        ADD(reply, stats, dpdk_id);
    add_net(reply, "net_allocated", "net_freed", stats.in_use);
    add_fields(reply, lcore_fields, &stats);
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
    rte_tel_data_add_dict_string(reply, "name", encode(stats.name).text);
    ADD(reply, stats, node);
    add_fields(reply, pool_fields, &stats);
    return 0;
}

/* An array has room for 512, so a client asks again from the id after the last. */
static int list_budgets(const struct hsl_dpdk *dpdk, const char *key, struct rte_tel_data *reply)
{
    struct hsl_budget_stats stats;

    rte_tel_data_start_array(reply, RTE_TEL_INT_VAL);
    for (int id = key[0] != '\0' ? number(key) : 0, result;
         (result = hsl_stats_budget(dpdk->heap, id, &stats)) != -ERANGE; id++)
        if (result == 0)
            rte_tel_data_add_array_int(reply, id);
    return 0;
}

static int show_budget(const struct hsl_dpdk *dpdk, const char *key, struct rte_tel_data *reply)
{
    struct hsl_budget_stats stats;

    if (hsl_stats_budget(dpdk->heap, number(key), &stats) != 0)
        return -ENOENT;
    rte_tel_data_start_dict(reply);
    rte_tel_data_add_dict_string(reply, "name", encode(stats.name).text);
    add_fields(reply, budget_fields, &stats);
    return 0;
}

static void add_mempool_name(const struct rte_mempool *pool, void *reply)
{
    rte_tel_data_add_array_string(reply, encode(pool->name).text);
}

/* DPDK's own /mempool/info describes each. */
static int list_mempools(const struct hsl_dpdk *dpdk, const char *key __rte_unused,
                         struct rte_tel_data *reply)
{
    rte_tel_data_start_array(reply, RTE_TEL_STRING_VAL);
    hsl_dpdk_mempools_walk(dpdk, add_mempool_name, reply);
    return 0;
}

/* A command that fails can only answer null, so these answer with their reason instead. */
static int add_outcome(struct rte_tel_data *reply, const char *name, ssize_t result,
                       const char *reason)
{
    rte_tel_data_start_dict(reply);
    if (result >= 0)
        rte_tel_data_add_dict_uint(reply, name, result);
    else
        rte_tel_data_add_dict_string(reply, "error", encode(reason).text);
    return 0;
}

static int make_dump(const struct hsl_dpdk *dpdk, const char *key __rte_unused,
                     struct rte_tel_data *reply)
{
    return add_outcome(reply, "bytes", hsl_dpdk_document_make(dpdk, hsl_dpdk_write_dump),
                       "the program is out of memory");
}

static int make_profile(const struct hsl_dpdk *dpdk, const char *key __rte_unused,
                        struct rte_tel_data *reply)
{
    ssize_t size = hsl_dpdk_document_make(dpdk, hsl_dpdk_write_profile);

    return add_outcome(reply, "bytes", size,
                       size == -ENODATA ? "the profiler has not been started" : strerror(-size));
}

static int read_document(const char *name __rte_unused, const char *parameters __rte_unused,
                         struct rte_tel_data *reply)
{
    char piece[RTE_TEL_MAX_SINGLE_STRING_LEN];
    int result = hsl_dpdk_document_read(piece, sizeof(piece));

    return result != 0 ? result : rte_tel_data_string(reply, piece);
}

static int set_profiler(const struct hsl_dpdk *dpdk, const char *key, struct rte_tel_data *reply)
{
    struct hsl_error error = {0};
    size_t interval = 0;
    int result = 0;

    if (strcmp(key, "off") == 0) {
        hsl_profile_stop(dpdk->heap);
        return add_outcome(reply, "interval", 0, "");
    }
    if (strcmp(key, "on") != 0)
        result = hsl_size_parse(key, &interval, &error);
    if (interval == 0)
        interval = HSL_PROFILE_INTERVAL;
    if (result == 0)
        result = hsl_profile_start(dpdk->heap, interval, &error);
    return add_outcome(reply, "interval", result != 0 ? result : (ssize_t)interval, error.message);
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
    {"/hugeslab/budgets", list_budgets, false,
     "Lists up to 512 budgets. Parameters: [heap[,first]]"},
    {"/hugeslab/budget", show_budget, true, "Returns a budget. Parameters: [heap,]id"},
    {"/hugeslab/pools", list_pools, false, "Lists a heap's pools. Parameters: [heap]"},
    {"/hugeslab/pool", show_pool, true, "Returns a pool's counts. Parameters: [heap,]id"},
    {"/hugeslab/mempools", list_mempools, false,
     "Lists the mempools in a heap. Parameters: [heap]"},
    {"/hugeslab/profiler", set_profiler, true, "Sets sampling. Parameters: [heap,]on|off|interval"},
    {"/hugeslab/profile", make_profile, false, "Makes a profile to read. Parameters: [heap]"},
    {"/hugeslab/dump", make_dump, false, "Makes a JSON dump to read. Parameters: [heap]"},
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
    const char *comma = strchr(text, ','), *key = "";
    size_t heap_length = strlen(text);

    while (strcmp(command->name, name) != 0)
        command++;
    if (command->has_key || (comma != NULL && command->answer == list_budgets)) {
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
    rte_telemetry_register_cmd("/hugeslab/read", read_document,
                               "Returns more of the dump or profile. Takes no parameters");
}
