/* SPDX-License-Identifier: BSD-3-Clause */
/* The chosen heap, when a thread gets an lcore on it, and what a fork leaves of both. */
#include "thread/handle.h"

#include <pthread.h>

#include "base/atomic.h"
#include "base/error.h"
#include "thread/lazy.h"

/* A failed attach has searched every handle, so the next attempt waits this many calls. */
#define CALLS_BETWEEN_ATTEMPTS 1024
/*
 * libc frees a few blocks after a thread's last destructor. If that were its first use, nothing
 * would give the lcore back.
 */
#define FREES_BEFORE_ATTACH 64

__thread struct hsl_thread HSL_THREAD = {.lcore = STAND_IN};

static __thread struct {
    unsigned calls_to_wait;
    unsigned frees;
} unattached;

static _Atomic(struct hsl_heap *) chosen;
static void (*inherit_heap)(void);
/* Above 0 also in a child, while the fork handlers that were registered before ours run. */
static _Atomic int forks_under_way;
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

    if (heap == NULL || atomic_load(&forks_under_way) != 0)
        return NULL;
    if (unattached.calls_to_wait > 0) {
        unattached.calls_to_wait--;
        return NULL;
    }
    /* First, since the hold may call calloc, which in the drop-in comes here again. */
    unattached.calls_to_wait = CALLS_BETWEEN_ATTEMPTS;

    struct hsl_lcore *lcore =
        HSL_FOR_LAYOUT(hsl_lazy_hold)(heap, HOLDER_CHOSEN, &HSL_THREAD.lcore, NULL);

    if (lcore != NULL) {
        unattached.calls_to_wait = 0;
        thread_set_window(first_region_on(heap, hsl_lcore_node(lcore)));
    }
    return lcore;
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
    unattached.calls_to_wait = unattached.frees = 0;
    if (thread_attached() != NULL)
        HSL_FOR_LAYOUT(hsl_lazy_release)(hsl_thread_heap(), HOLDER_CHOSEN);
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
    hsl_lazy_after_fork(inherit_heap != NULL);
    if (inherit_heap != NULL)
        inherit_heap();
    else
        atomic_store(&chosen, NULL);
    atomic_store(&forks_under_way, 0);
}

static void install_hooks(void)
{
    hook_error = hsl_lazy_watch_exits();
    if (hook_error == 0)
        hook_error = pthread_atfork(before_fork, in_parent, in_child);
}

int hsl_thread_install_hooks(struct hsl_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, install_hooks);
    if (hook_error == 0)
        return 0;
    return hsl_error_set(error, hook_error, "cannot register for thread exit and fork: %s",
                         hook_error == EAGAIN ? "the process has used every thread key"
                                              : "out of memory");
}

int hsl_thread_choose(struct hsl_heap *heap, void (*inherit)(void), struct hsl_error *error)
{
    struct hsl_heap *former = hsl_thread_heap();

    if (heap == former)
        return 0;

    int result = hsl_thread_install_hooks(error);

    if (result != 0)
        return result;

    int others = former != NULL ? hsl_lazy_unchoose(former) : 0;

    if (others != 0)
        return hsl_error_set(error, EBUSY,
                             "%d other thread%s an lcore of the chosen heap; each must exit or "
                             "call hsl_thread_detach() first",
                             others, others == 1 ? " has" : "s have");
    hsl_thread_detach();
    inherit_heap = inherit;
    atomic_store(&chosen, heap);
    return 0;
}

void hsl_thread_heap_ends(struct hsl_heap *heap)
{
    atomic_compare_exchange_strong(&chosen, &(struct hsl_heap *){heap}, NULL);
    hsl_lazy_forget(heap);
}
