/* SPDX-License-Identifier: BSD-3-Clause */
/* Readers take no lock and never wait. Only destroy waits, for them. */
#include "heap/roster.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#define NAP_MICROSECONDS 50

/* Reused and never freed, so a reader may be at any entry at any time. */
struct roster_entry {
    _Atomic(struct hsl_heap *) heap; /* NULL from the start of its destruction */
    atomic_uint pins;
    atomic_bool taken;     /* until the last pin of a destroyed heap has gone */
    atomic_bool inherited; /* through a fork, so its memory need not be mapped here */
    struct roster_entry *older;
};

static _Atomic(struct roster_entry *) newest;
static pthread_mutex_t subscribers_lock = PTHREAD_MUTEX_INITIALIZER;
static struct hsl_subscriber *subscribers;
static int fork_hook_error;

/* The threads that held pins or the lock do not exist here. */
static void in_child(void)
{
    for (struct roster_entry *entry = newest; entry != NULL; entry = entry->older) {
        entry->inherited = true;
        entry->pins = 0;
    }
    pthread_mutex_init(&subscribers_lock, NULL);
}

static void install_fork_hook(void)
{
    fork_hook_error = pthread_atfork(NULL, NULL, in_child);
}

static struct roster_entry *take_entry(void)
{
    struct roster_entry *entry;

    for (entry = newest; entry != NULL; entry = entry->older)
        if (!atomic_exchange(&entry->taken, true))
            return entry;
    entry = calloc(1, sizeof(*entry));
    if (entry != NULL) {
        entry->taken = true;
        while (!atomic_compare_exchange_weak(&newest, &entry->older, entry))
            continue;
    }
    return entry;
}

bool hsl_roster_add(struct hsl_heap *heap)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, install_fork_hook);

    struct roster_entry *entry = fork_hook_error == 0 ? take_entry() : NULL;

    if (entry != NULL) {
        entry->inherited = false;
        entry->heap = heap;
    }
    return entry != NULL;
}

void hsl_roster_remove(struct hsl_heap *heap)
{
    for (struct roster_entry *entry = newest; entry != NULL; entry = entry->older) {
        if (entry->heap != heap)
            continue;
        entry->heap = NULL;
        while (entry->pins != 0)
            usleep(NAP_MICROSECONDS);
        entry->taken = false;
    }
    pthread_mutex_lock(&subscribers_lock);
    for (const struct hsl_subscriber *each = subscribers; each != NULL; each = each->next)
        each->heap_ends(heap);
    pthread_mutex_unlock(&subscribers_lock);
}

/* This stores and then loads, and so does the remover, so one of the two sees the other. */
static bool pin(struct roster_entry *entry, const struct hsl_heap *heap)
{
    entry->pins++;
    if (entry->heap == heap)
        return true;
    hsl_roster_unpin(entry);
    return false;
}

struct roster_entry *hsl_roster_pin(const struct hsl_heap *heap)
{
    for (struct roster_entry *entry = newest; entry != NULL; entry = entry->older)
        if (entry->heap == heap && pin(entry, heap))
            return entry;
    return NULL;
}

void hsl_roster_unpin(struct roster_entry *entry)
{
    entry->pins--;
}

struct hsl_heap *HSL_FOR_LAYOUT(hsl_heap_of)(const void *address, const struct hsl_heap *except)
{
    for (struct roster_entry *entry = newest; entry != NULL; entry = entry->older) {
        struct hsl_heap *heap = entry->heap;

        if (heap == NULL || heap == except || entry->inherited || !pin(entry, heap))
            continue;

        bool owns = hsl_heap_owns(heap, address);

        hsl_roster_unpin(entry);
        if (owns)
            return heap;
    }
    return NULL;
}

void HSL_FOR_LAYOUT(hsl_subscribe)(struct hsl_subscriber *subscriber, bool wanted)
{
    struct hsl_subscriber **link = &subscribers;

    pthread_mutex_lock(&subscribers_lock);
    while (*link != NULL && *link != subscriber)
        link = &(*link)->next;
    if (wanted && *link == NULL) {
        subscriber->next = NULL;
        *link = subscriber;
    } else if (!wanted && *link != NULL) {
        *link = subscriber->next;
    }
    pthread_mutex_unlock(&subscribers_lock);
}
