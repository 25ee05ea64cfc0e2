/* SPDX-License-Identifier: BSD-3-Clause */
/* Creating, joining, growing and destroying a heap in EAL memory. */
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <rte_eal.h>

#include "base/config.h"
#include "dpdk/elastic.h"

#define DEFAULT_BYTES (256 * MIB)
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

struct heap_list hsl_dpdk_heaps = TAILQ_HEAD_INITIALIZER(hsl_dpdk_heaps);
pthread_mutex_t hsl_dpdk_lock = PTHREAD_MUTEX_INITIALIZER;
struct hsl_dpdk *_Atomic hsl_dpdk_oldest;

static _Atomic int
    last_opener; /* any other process is a forked child, where the lock may be stuck */

typedef int opener(struct hsl_dpdk *dpdk, const struct hsl_dpdk_config *config,
                   const char *directory_name, struct hsl_error *error);

static int check_name(const char *name, struct hsl_error *error)
{
    size_t length = strspn(name, NAME_CHARACTERS);
    const struct hsl_dpdk *other;

    if (length == 0 || length > HSL_DPDK_NAME_MAX || name[length] != '\0')
        return hsl_error_set(error, EINVAL,
                             "\"%.64s\" cannot name a heap: use 1 to %d letters, digits, _ and -",
                             name, HSL_DPDK_NAME_MAX);
    TAILQ_FOREACH(other, &hsl_dpdk_heaps, link)
        if (strcmp(other->name, name) == 0)
            return hsl_error_set(error, EEXIST, "this process already has a heap named %s", name);
    return 0;
}

static int check_node(int node, struct hsl_error *error)
{
    for (unsigned i = 0; i < rte_socket_count(); i++)
        if (rte_socket_id_by_idx(i) == node && node < HSL_MAX_NODES)
            return 0;
    return hsl_error_set(error, ENODEV, "EAL knows no NUMA node %d; see `numactl --hardware`",
                         node);
}

static int choose_nodes(const struct hsl_dpdk_config *config, uint64_t *nodes,
                        struct hsl_error *error)
{
    if (config->nodes == NULL && config->node_count != 0)
        return hsl_error_set(error, EINVAL, "node_count is set, but nodes is NULL");
    *nodes = config->node_count == 0 ? hsl_dpdk_lcores_nodes() : 0;
    for (size_t i = 0; i < config->node_count; i++) {
        if (check_node(config->nodes[i], error) != 0)
            return -ENODEV;
        *nodes |= (uint64_t)1 << config->nodes[i];
    }
    return 0;
}

static int create(struct hsl_dpdk *dpdk, const struct hsl_dpdk_config *config,
                  const char *directory_name, struct hsl_error *error)
{
    size_t bytes = config->bytes_per_node != 0 ? config->bytes_per_node : DEFAULT_BYTES;
    uint64_t nodes = 0;
    int result = choose_nodes(config, &nodes, error);

    if (result != 0 || (result = hsl_dpdk_gate_take(dpdk, GATE_TO_CREATE, error)) != 0)
        return result;
    dpdk->directory_zone =
        rte_memzone_reserve(directory_name, sizeof(struct directory), SOCKET_ID_ANY, 0);
    if (dpdk->directory_zone == NULL)
        return hsl_error_set(error, rte_errno, "EAL cannot reserve the memzone %s: %s",
                             directory_name, rte_strerror(rte_errno));

    struct directory *directory = memset(dpdk->directory_zone->addr, 0, sizeof(*directory));

    dpdk->directory = directory;
    directory->creator_pid = dpdk->pid;
    directory->pages = config->pages;
    /* With --no-huge EAL ignores nodes, so every lcore must take what there is. */
    directory->spill = config->spill || !rte_eal_has_hugepages();

    const struct hsl_config core = {
        .spill = directory->spill,
        .on_misuse = config->on_misuse,
        .context = config->context,
    };

    for (; nodes != 0 && result == 0; nodes &= nodes - 1)
        result = hsl_dpdk_zones_add(dpdk, __builtin_ctzll(nodes), bytes, &core, error);
    if (result == 0)
        result = hsl_dpdk_lcores_attach(dpdk, config->node_count == 0, error);
    /* Release: the directory and the heap. Pairs with the acquire in join(). */
    if (result == 0)
        atomic_store_explicit(&directory->format, DIRECTORY_FORMAT, memory_order_release);
    return result;
}

static int join(struct hsl_dpdk *dpdk, const struct hsl_dpdk_config *config,
                const char *directory_name, struct hsl_error *error)
{
    int result = hsl_dpdk_gate_take(dpdk, GATE_TO_JOIN, error);

    if (result != 0)
        return result;

    const struct rte_memzone *memzone = rte_memzone_lookup(directory_name);
    struct directory *directory = memzone != NULL ? memzone->addr : NULL;
    uint64_t format =
        directory != NULL ? atomic_load_explicit(&directory->format, memory_order_acquire) : 0;

    if (format == 0)
        return hsl_error_set(error, ENOENT,
                             "there is no heap named %s: the primary must have created it, and "
                             "this process needs --proc-type=secondary and the same --file-prefix",
                             dpdk->name);
    if (format != DIRECTORY_FORMAT)
        return hsl_error_set(error, EPROTO,
                             "heap %s was made by a hugeslab-dpdk with another layout; build both "
                             "programs against the same one",
                             dpdk->name);
    dpdk->directory = directory;
    result = hsl_dpdk_members_enter(dpdk, error);
    if (result != 0)
        return result;

    const struct hsl_config core = {
        .on_misuse = config->on_misuse,
        .context = config->context,
        .pid = directory->members[dpdk->member].owner,
    };

    dpdk->heap = hsl_heap_join(directory->address, &core, error);
    return dpdk->heap != NULL ? hsl_dpdk_lcores_attach(dpdk, false, error) : -error->code;
}

/* Undoes as much of create() or join() as was done. */
static void release(struct hsl_dpdk *dpdk)
{
    if (dpdk->directory_zone != NULL)
        atomic_store(&dpdk->directory->format, 0);
    hsl_dpdk_lcores_detach(dpdk);
    hsl_heap_destroy(dpdk->heap);
    if (dpdk->directory_zone != NULL) {
        hsl_dpdk_zones_free(dpdk->directory);
        rte_memzone_free(dpdk->directory_zone);
    }
    hsl_dpdk_members_leave(dpdk); /* last, as it opens the gate */
    free(dpdk);
}

static struct hsl_dpdk *open_locked(opener *open, const struct hsl_dpdk_config *config,
                                    struct hsl_error *error)
{
    const char *name = config->name != NULL ? config->name : "default";
    char directory_name[RTE_MEMZONE_NAMESIZE];

    if (rte_lcore_count() == 0) {
        hsl_error_set(error, EINVAL, "EAL is not running: call rte_eal_init() first");
        return NULL;
    }
    if (check_name(name, error) != 0)
        return NULL;

    struct hsl_dpdk *dpdk = calloc(1, sizeof(*dpdk));

    if (dpdk == NULL) {
        hsl_error_set(error, ENOMEM, "out of process memory");
        return NULL;
    }
    last_opener = dpdk->pid = getpid();
    dpdk->lock_file = dpdk->member = -1;
    snprintf(dpdk->name, sizeof(dpdk->name), "%s", name);
    snprintf(directory_name, sizeof(directory_name), ZONE_PREFIX "%s", name);
    if (open(dpdk, config, directory_name, error) != 0) {
        release(dpdk);
        return NULL;
    }
    hsl_dpdk_gate_release(dpdk);
    /* Any process may come by an elastic mempool's objects. Making one reports a failure here. */
    hsl_dpdk_elastic_enter(dpdk, NULL);
    TAILQ_INSERT_TAIL(&hsl_dpdk_heaps, dpdk, link);
    hsl_dpdk_oldest = TAILQ_FIRST(&hsl_dpdk_heaps);
    return dpdk;
}

/*
 * DPDK cannot unregister a telemetry command, so a plug-in that has linked this code statically
 * must stay mapped when it is closed. In a program's own code there is nothing to find or to do.
 */
static void register_for_good(void)
{
    Dl_info self;

    if (dladdr(&last_opener, &self) != 0 &&
        dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE) == NULL)
        dlerror();
    hsl_dpdk_telemetry_register();
}

static struct hsl_dpdk *open_heap(opener *open, const struct hsl_dpdk_config *given, size_t size,
                                  struct hsl_error *error)
{
    static pthread_once_t telemetry_once = PTHREAD_ONCE_INIT;
    struct hsl_dpdk_config config;
    struct hsl_error unwanted;

    if (error == NULL)
        error = &unwanted;
    if (config_read(&config, sizeof(config), given, size, error) != 0)
        return fail_with(error->code);
    pthread_mutex_lock(&hsl_dpdk_lock);
    struct hsl_dpdk *dpdk = open_locked(open, &config, error);
    pthread_mutex_unlock(&hsl_dpdk_lock);

    if (dpdk == NULL)
        return fail_with(error->code);
    pthread_once(&telemetry_once, register_for_good);
    return dpdk;
}

struct hsl_dpdk *hsl_dpdk_create_sized(const struct hsl_dpdk_config *config, size_t size,
                                       struct hsl_error *error)
{
    return open_heap(create, config, size, error);
}

struct hsl_dpdk *hsl_dpdk_join_sized(const struct hsl_dpdk_config *config, size_t size,
                                     struct hsl_error *error)
{
    return open_heap(join, config, size, error);
}

int hsl_dpdk_lock_heap(const struct hsl_dpdk *dpdk, struct hsl_error *error)
{
    const struct hsl_dpdk *listed;

    if (last_opener == getpid()) {
        pthread_mutex_lock(&hsl_dpdk_lock);
        TAILQ_FOREACH(listed, &hsl_dpdk_heaps, link)
            if (listed == dpdk)
                break;
        if (listed != NULL && listed->pid == getpid())
            return 0;
        pthread_mutex_unlock(&hsl_dpdk_lock);
        if (listed == NULL)
            return hsl_error_set(error, ENOENT, "this heap has been destroyed");
    }
    return hsl_error_set(error, EPERM, "this heap belongs to the process that forked this one");
}

int hsl_dpdk_grow(struct hsl_dpdk *dpdk, int node, size_t bytes, struct hsl_error *error)
{
    int result = check_node(node, error);

    if (result != 0 || (result = hsl_dpdk_lock_heap(dpdk, error)) != 0)
        return result;
    result = hsl_dpdk_zones_add(dpdk, node, bytes, NULL, error);
    pthread_mutex_unlock(&hsl_dpdk_lock);
    return result;
}

struct refusal {
    const struct hsl_dpdk *dpdk;
    int result;
    struct hsl_error *error;
};

static void refuse_for_mempool(const struct rte_mempool *pool, void *context)
{
    struct refusal *refusal = context;

    /* A process that joined answers only for the pools that it made. */
    if (refusal->dpdk->directory_zone == NULL &&
        STAILQ_FIRST(&pool->mem_list)->opaque != refusal->dpdk)
        return;
    refusal->result =
        hsl_error_set(refusal->error, EBUSY,
                      "mempool %s is in the heap; rte_mempool_free() it first", pool->name);
}

int hsl_dpdk_destroy(struct hsl_dpdk *dpdk, struct hsl_error *error)
{
    struct refusal refusal = {.dpdk = dpdk, .error = error};

    /* It has gone already, or a forked child's exit handlers would end the parent's heap. */
    if (dpdk == NULL || hsl_dpdk_lock_heap(dpdk, NULL) != 0)
        return 0;
    hsl_dpdk_mempools_walk(dpdk, refuse_for_mempool, &refusal);
    if (refusal.result == 0 && dpdk->directory_zone != NULL)
        refusal.result = hsl_dpdk_members_check_gone(dpdk, error);
    if (refusal.result == 0) {
        TAILQ_REMOVE(&hsl_dpdk_heaps, dpdk, link);
        hsl_dpdk_oldest = TAILQ_FIRST(&hsl_dpdk_heaps);
        release(dpdk);
    }
    pthread_mutex_unlock(&hsl_dpdk_lock);
    return refusal.result;
}

struct hsl_heap *hsl_dpdk_heap(const struct hsl_dpdk *dpdk)
{
    return dpdk->heap;
}
