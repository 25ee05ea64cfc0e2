/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Each lazy handle has a record in a static table, since the malloc drop-in can allocate none. A
 * view is a thread-local copy of the handle that an inline path reads. The record knows its views,
 * so that whoever destroys the heap can empty them, and no call has to test for that.
 *
 * A record's lock is contended only by the destruction or unchoosing of its own heap. Those exclude
 * other calls on that heap, so only a thread that exits or unregisters can wait for it.
 */
#include "thread/lazy.h"

#include <pthread.h>
#include <time.h>
#include <unistd.h>

#include "base/atomic.h"
#include "base/error.h"

#define MAX_RECORDS (2 * HSL_MAX_LCORES)
#define NAP_MICROSECONDS 50
#define BIT(holder) (1u << (holder))
#define ALL_HOLDERS (~0u)

enum record_state {
    RECORD_FREE,
    RECORD_OWNED,    /* in its thread's list, and reused by it if `heap` is NULL */
    RECORD_RESERVED, /* waits for the thread that has `thread_id` */
};

struct record {
    pthread_mutex_t lock; /* for all below but `next`; the atomic ones may be read without it */
    _Atomic(struct hsl_heap *) heap;
    _Atomic enum record_state state;
    atomic_uint holders; /* a bit for each */
    atomic_uint thread_id;
    clockid_t owner_clock;
    struct hsl_lcore *lcore;
    struct hsl_thread *chosen_view;
    struct hsl_lcore **id_view;
    struct record *next;
};

static struct record records[MAX_RECORDS];
static atomic_uint records_used; /* the rest have never been touched */
static __thread struct record *owned;
static __thread bool exiting;

static _Atomic(unsigned (*)(void)) thread_id_source;
static pthread_key_t exit_key;
static atomic_bool watching_exits;
static atomic_int exits_under_way;

static unsigned own_thread_id(void)
{
    unsigned (*source)(void) = thread_id_source;

    return source != NULL ? source() : NO_THREAD_ID;
}

/* Returns it RECORD_OWNED, but in no list yet. */
static struct record *take_free_record(void)
{
    for (unsigned index = 0; index < MAX_RECORDS; index++) {
        struct record *record = &records[index];
        unsigned used = records_used;

        if (record->state != RECORD_FREE ||
            !atomic_compare_exchange_strong(&record->state, &(enum record_state){RECORD_FREE},
                                            RECORD_OWNED))
            continue;
        while (used <= index && !atomic_compare_exchange_weak(&records_used, &used, index + 1))
            continue;
        return record;
    }
    return NULL;
}

/* The record is locked. Unlocks it before it can be taken again, so that the taker never waits. */
static void free_record(struct record *record)
{
    record->heap = NULL;
    pthread_mutex_unlock(&record->lock);
    record->state = RECORD_FREE;
}

static void own(struct record *record)
{
    record->state = RECORD_OWNED;
    pthread_getcpuclockid(pthread_self(), &record->owner_clock);
    record->next = owned;
    owned = record;
}

/* Locks the record if it is for `heap`, which another thread may be destroying. */
static bool lock_if_for(struct record *record, const struct hsl_heap *heap)
{
    if (record->heap != heap)
        return false;
    pthread_mutex_lock(&record->lock);
    if (record->heap == heap)
        return true;
    pthread_mutex_unlock(&record->lock);
    return false;
}

static struct record *find_owned(const struct hsl_heap *heap)
{
    struct record *record = owned;

    while (record != NULL && record->heap != heap)
        record = record->next;
    return record;
}

/* The caller's record for `heap`, locked: one that it owns, or that was reserved for its id. */
static struct record *lock_record(const struct hsl_heap *heap)
{
    struct record *found = find_owned(heap);

    if (found != NULL)
        return lock_if_for(found, heap) ? found : NULL;

    unsigned id = own_thread_id();

    if (id == NO_THREAD_ID)
        return NULL;
    for (struct record *record = records; record < records + records_used; record++) {
        if (record->state != RECORD_RESERVED || record->thread_id != id ||
            !lock_if_for(record, heap))
            continue;
        if (record->state == RECORD_RESERVED && record->thread_id == id) {
            own(record);
            return record;
        }
        pthread_mutex_unlock(&record->lock);
    }
    return NULL;
}

/* Unlocks the caller's record, and sees to it that on_thread_exit() will run. */
static bool unlock_and_arm(struct record *record)
{
    pthread_mutex_unlock(&record->lock);
    /* Last, as it may call calloc. */
    return !watching_exits || pthread_setspecific(exit_key, record) == 0;
}

static void empty_views(struct record *record, unsigned holders)
{
    if ((holders & BIT(HOLDER_CHOSEN)) != 0 && record->chosen_view != NULL) {
        *record->chosen_view = (struct hsl_thread){.lcore = STAND_IN};
        record->chosen_view = NULL;
    }
    if ((holders & BIT(HOLDER_LCORE_ID)) != 0 && record->id_view != NULL) {
        *record->id_view = STAND_IN;
        record->id_view = NULL;
    }
}

/* The record is locked. Returns whether the handle is still there. */
static bool let_go(struct record *record, unsigned holders)
{
    empty_views(record, holders);
    record->holders &= ~holders;
    if (record->holders != 0)
        return true;
    hsl_lcore_detach(record->lcore);
    record->heap = NULL;
    return false;
}

/* A new handle in a locked record: `spare`, or if that is NULL a free one. NULL on failure. */
static struct record *attach(struct record *spare, struct hsl_heap *heap, int cpu,
                             struct hsl_error *error)
{
    struct hsl_lcore *lcore = hsl_lcore_attach(heap, cpu, error);

    if (lcore == NULL)
        return NULL;

    struct record *record = spare != NULL ? spare : take_free_record();

    if (record == NULL) {
        hsl_lcore_detach(lcore);
        hsl_error_set(error, EMFILE, "the adapters keep at most %d lcores in one process",
                      MAX_RECORDS);
        return NULL;
    }
    pthread_mutex_lock(&record->lock);
    record->lcore = lcore;
    record->holders = 0;
    record->heap = heap;
    return record;
}

struct hsl_lcore *HSL_FOR_LAYOUT(hsl_lazy_reserve)(struct hsl_heap *heap, int cpu,
                                                   unsigned thread_id, struct hsl_error *error)
{
    struct record *record = attach(NULL, heap, cpu, error);

    if (record == NULL)
        return NULL;

    struct hsl_lcore *lcore = record->lcore;

    record->holders = BIT(HOLDER_LCORE_ID);
    record->thread_id = thread_id;
    record->state = RECORD_RESERVED;
    pthread_mutex_unlock(&record->lock);
    return lcore;
}

struct hsl_lcore *HSL_FOR_LAYOUT(hsl_lazy_hold)(struct hsl_heap *heap, int holder,
                                                struct hsl_lcore **view, struct hsl_error *error)
{
    /* There might be no further round of destructors, to empty the view before its storage goes. */
    if (exiting && view != NULL) {
        hsl_error_set(error, ESRCH, "the thread is exiting");
        return NULL;
    }

    struct record *record = find_owned(heap);

    if (record != NULL && view == NULL && (record->holders & BIT(holder)) != 0)
        return record->lcore;
    record = lock_record(heap);
    if (record == NULL) {
        struct record *spare = find_owned(NULL);

        if ((record = attach(spare, heap, HSL_CPU_CURRENT, error)) == NULL)
            return NULL;
        if (spare == NULL)
            own(record);
    }

    struct hsl_lcore *lcore = record->lcore;

    record->holders |= BIT(holder);
    if (holder == HOLDER_LCORE_ID)
        record->thread_id = own_thread_id();
    if (view != NULL) {
        *view = lcore;
        if (holder == HOLDER_CHOSEN)
            record->chosen_view = (struct hsl_thread *)view;
        else
            record->id_view = view;
    }
    if (unlock_and_arm(record))
        return lcore;
    HSL_FOR_LAYOUT(hsl_lazy_release)(heap, holder);
    hsl_error_set(error, ENOMEM, "out of process memory");
    return NULL;
}

struct hsl_lcore *HSL_FOR_LAYOUT(hsl_lazy_find)(const struct hsl_heap *heap)
{
    struct record *record = find_owned(heap);

    if (record == NULL && (record = lock_record(heap)) != NULL)
        unlock_and_arm(record);
    return record != NULL ? record->lcore : NULL;
}

void HSL_FOR_LAYOUT(hsl_lazy_release)(const struct hsl_heap *heap, int holder)
{
    struct record *record = lock_record(heap);

    if (record == NULL)
        return;
    if (let_go(record, BIT(holder)))
        hsl_lcore_flush(record->lcore);
    unlock_and_arm(record);
}

static void on_thread_exit(void *unused)
{
    (void)unused;
    exits_under_way++;
    exiting = true;
    while (owned != NULL) {
        struct record *record = owned;

        owned = record->next;
        pthread_mutex_lock(&record->lock);
        empty_views(record, ALL_HOLDERS);
        if (record->heap != NULL && let_go(record, ~BIT(HOLDER_LCORE_ID))) {
            record->state = RECORD_RESERVED;
            pthread_mutex_unlock(&record->lock);
        } else {
            free_record(record);
        }
    }
    exits_under_way--;
}

int hsl_lazy_watch_exits(void)
{
    int code = pthread_key_create(&exit_key, on_thread_exit);

    watching_exits = code == 0;
    return code;
}

void hsl_lazy_ignore_exits(void)
{
    if (atomic_exchange(&watching_exits, false))
        pthread_key_delete(exit_key);
    while (exits_under_way != 0)
        usleep(NAP_MICROSECONDS);
}

void hsl_lazy_identify_by(unsigned (*thread_id)(void))
{
    thread_id_source = thread_id;
}

/* The record is locked. If its thread has gone, so has the storage of its views. */
static bool is_abandoned(struct record *record)
{
    struct timespec unused;

    /* Only a thread that first came in its last round of destructors ends as an owner. */
    if (record->state != RECORD_OWNED || clock_getres(record->owner_clock, &unused) == 0 ||
        errno != EINVAL)
        return false;
    record->chosen_view = NULL;
    record->id_view = NULL;
    return true;
}

void hsl_lazy_forget(const struct hsl_heap *heap)
{
    for (struct record *record = records; record < records + records_used; record++) {
        if (!lock_if_for(record, heap))
            continue;
        if (record->state == RECORD_RESERVED || is_abandoned(record)) {
            free_record(record);
        } else {
            empty_views(record, ALL_HOLDERS);
            record->heap = NULL;
            pthread_mutex_unlock(&record->lock);
        }
    }
}

int hsl_lazy_unchoose(const struct hsl_heap *heap)
{
    const struct record *own_record = find_owned(heap);
    int others = 0;

    for (struct record *record = records; record < records + records_used; record++) {
        if (record != own_record && lock_if_for(record, heap)) {
            others += (record->holders & (BIT(HOLDER_CHOSEN) | BIT(HOLDER_LCORE_ID))) ==
                          BIT(HOLDER_CHOSEN) &&
                      !is_abandoned(record);
            pthread_mutex_unlock(&record->lock);
        }
    }
    if (others != 0)
        return others;
    for (struct record *record = records; record < records + records_used; record++) {
        if (!lock_if_for(record, heap))
            continue;

        bool abandoned = is_abandoned(record);

        if (!let_go(record, BIT(HOLDER_CHOSEN)) && abandoned)
            free_record(record);
        else
            pthread_mutex_unlock(&record->lock);
    }
    return 0;
}

void hsl_lazy_after_fork(bool keep_own)
{
    /* One heap is all that the drop-in has, and so all that a thread can keep. */
    struct record *kept = keep_own ? owned : NULL;

    for (struct record *record = owned; kept == NULL && record != NULL; record = record->next)
        empty_views(record, ALL_HOLDERS);
    for (struct record *record = records; record < records + records_used; record++) {
        if (record != kept)
            *record = (struct record){.lock = PTHREAD_MUTEX_INITIALIZER};
    }
    owned = kept;
    exits_under_way = 0;
}
