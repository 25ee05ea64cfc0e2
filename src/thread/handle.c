/* SPDX-License-Identifier: BSD-3-Clause */
/* The chosen heap, and each thread's lcore from first use to exit. */
#include "thread/handle.h"

#include <pthread.h>

#include "base/atomic.h"
#include "base/error.h"

/* A failed attach has searched every handle, so the next attempt waits this many calls. */
#define CALLS_BETWEEN_ATTEMPTS 1024
/*
 * libc frees a few blocks after a thread's last destructor. If that were its first use, nothing
 * would give the lcore back.
 */
#define FREES_BEFORE_ATTACH 64

static void *const empty_stack[1];
/* Every size maps to class 0. Never written, as its stack is empty and its window too. */
static const struct hsl_lcore stand_in = {.top = {(void **)empty_stack + 1}};
#define NO_LCORE                                                                                   \
    {                                                                                              \
        .lcore = (struct hsl_lcore *)&stand_in                                                     \
    }

__thread struct hsl_thread HSL_THREAD = NO_LCORE;

static __thread struct {
    unsigned calls_to_wait;
    unsigned frees;
    bool exiting;
} unattached;

static _Atomic(struct hsl_heap *) chosen;
static void (*inherit_heap)(void);
static _Atomic int threads_attached;
/* Above 0 also in a child, while the fork handlers that were registered before ours run. */
static _Atomic int forks_under_way;
static pthread_key_t exit_key;
static int hook_error;

struct hsl_heap *hsl_thread_heap(void)
{
    return atomic_load(&chosen);
}

static const struct hsl_region *first_region_on(const struct hsl_heap *heap, int node)
{
    unsigned index = 0;

    while (hsl_heap_region(heap, index)->node != node)
        index++;
    return hsl_heap_region(heap, index);
}

struct hsl_lcore *HSL_FOR_LAYOUT(hsl_thread_attach)(void)
{
    struct hsl_heap *heap = hsl_thread_heap();

    if (heap == NULL || unattached.exiting || atomic_load(&forks_under_way) != 0)
        return NULL;
    if (unattached.calls_to_wait > 0) {
        unattached.calls_to_wait--;
        return NULL;
    }
    struct hsl_lcore *lcore = hsl_lcore_attach(heap, HSL_CPU_CURRENT, NULL);

    if (lcore != NULL) {
        atomic_fetch_add(&threads_attached, 1);
        HSL_THREAD.lcore = lcore;
        thread_set_window(first_region_on(heap, hsl_lcore_node(lcore)));
        /* Last, as it may call calloc. */
        if (pthread_setspecific(exit_key, lcore) == 0)
            return lcore;
        hsl_thread_detach();
    }
    unattached.calls_to_wait = CALLS_BETWEEN_ATTEMPTS;
    return NULL;
}

struct hsl_lcore *hsl_thread_lcore_for_free(void)
{
    if (thread_attached() == NULL && unattached.frees < FREES_BEFORE_ATTACH) {
        unattached.frees++;
        return NULL;
    }
    return hsl_thread_lcore();
}

void hsl_thread_detach(void)
{
    struct hsl_lcore *lcore = thread_attached();

    unattached.calls_to_wait = unattached.frees = 0;
    if (lcore != NULL) {
        HSL_THREAD = (struct hsl_thread)NO_LCORE;
        hsl_lcore_detach(lcore);
        atomic_fetch_sub(&threads_attached, 1);
    }
}

/* Destructors that run after this one use the uncached calls. */
static void on_thread_exit(void *lcore)
{
    (void)lcore;
    unattached.exiting = true;
    hsl_thread_detach();
}

static void before_fork(void)
{
    atomic_fetch_add(&forks_under_way, 1);
}

static void in_parent(void)
{
    atomic_fetch_sub(&forks_under_way, 1);
}

static void in_child(void)
{
    if (inherit_heap != NULL) {
        inherit_heap();
    } else {
        atomic_store(&chosen, NULL);
        HSL_THREAD = (struct hsl_thread)NO_LCORE;
    }
    atomic_store(&threads_attached, thread_attached() != NULL);
    atomic_store(&forks_under_way, 0);
}

static void install_hooks(void)
{
    hook_error = pthread_key_create(&exit_key, on_thread_exit);
    if (hook_error == 0)
        hook_error = pthread_atfork(before_fork, in_parent, in_child);
}

int hsl_thread_choose(struct hsl_heap *heap, void (*inherit)(void), struct hsl_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int others = atomic_load(&threads_attached) - (thread_attached() != NULL);

    if (heap == hsl_thread_heap())
        return 0;
    if (others != 0)
        return hsl_error_set(error, EBUSY,
                             "%d other thread%s an lcore of the chosen heap; each must exit or "
                             "call hsl_thread_detach() first",
                             others, others == 1 ? " has" : "s have");
    pthread_once(&once, install_hooks);
    if (hook_error != 0)
        return hsl_error_set(error, hook_error, "cannot register for thread exit and fork: %s",
                             hook_error == EAGAIN ? "the process has used every thread key"
                                                  : "out of memory");
    hsl_thread_detach();
    inherit_heap = inherit;
    atomic_store(&chosen, heap);
    return 0;
}

int hsl_thread_use_heap(struct hsl_heap *heap, struct hsl_error *error)
{
    return hsl_thread_choose(heap, NULL, error);
}
