/* SPDX-License-Identifier: BSD-3-Clause */
#include "malloc/profiling.h"

#include <errno.h>
#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/shm.h>
#include <unistd.h>

#include <hugeslab/profile.h>

#include "debug/sample.h"
#include "debug/trace.h"
#include "malloc/overflow.h"
#include "os/process.h"
#include "os/text.h"

#define OWN_FRAMES 16 /* at most, between the program and backtrace() */

static struct shared_profile *segment;
static struct dl_phdr_info drop_in, unwinder;

static int find_libraries(struct dl_phdr_info *object, __attribute__((unused)) size_t size,
                          __attribute__((unused)) void *context)
{
    if (loaded_file_holds(object, (uintptr_t)find_libraries))
        drop_in = *object;
    else if (strstr(object->dlpi_name, "/libgcc_s.") != NULL)
        unwinder = *object;
    return 0;
}

static bool add_new_code(char *line, __attribute__((unused)) void *context)
{
    if (!mapping_is_code(line) || hsl_trace_knows(strtoull(line, NULL, 16)))
        return true;
    size_t length = strlen(line), start = atomic_fetch_add(&segment->maps_used, length + 1);

    for (size_t i = 0; i <= length && start + length < MAPS_BYTES; i++)
        POKE(segment->maps[start + i], i < length ? line[i] : '\n');
    return true;
}

/* It reads a file, and malloc must not be a cancellation point. */
static void publish_mappings(void)
{
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    hsl_file_visit("/proc/self/maps", add_new_code, NULL);
    hsl_trace_record_bounds();
    pthread_setcancelstate(cancel_state, NULL);
}

/* By the unwind tables, since distributions build without frame pointers. */
static void unwind(struct site_key *key)
{
    static __thread bool is_unwinding;
    void *frames[OWN_FRAMES + SITE_FRAMES];
    int saved_errno = errno, first = 0;
    bool is_known = true;

    /* The unwinder calls malloc while it holds its lock on frames that a JIT has registered. */
    if (is_unwinding || loaded_file_holds(&unwinder, key->frames[0]))
        return;
    is_unwinding = true;

    int count = backtrace(frames, COUNT_OF(frames));

    while (first < count - 1 && loaded_file_holds(&drop_in, (uintptr_t)frames[first]))
        first++;
    for (int i = 0; i < SITE_FRAMES && first + i < count; i++) {
        key->frames[i] = (uintptr_t)frames[first + i];
        key->depth = i + 1;
        is_known = is_known && hsl_trace_knows(key->frames[i]);
    }
    if (!is_known)
        publish_mappings();
    is_unwinding = false;
    errno = saved_errno;
}

void hsl_profiling_begin(int id)
{
    struct shared_profile *shared = shmat(id, NULL, 0);
    int owner = 0;
    void *frame;

    if (shared == (void *)-1)
        return;
    if (!atomic_compare_exchange_strong(&shared->owner, &owner, getpid()) && owner != getpid()) {
        shmdt(shared);
        return;
    }
    /* After an exec the last program counts, not a wrapper such as taskset that came before. */
    for (size_t i = min_size(atomic_exchange(&shared->maps_used, 0), MAPS_BYTES); i > 0; i--)
        POKE(shared->maps[i - 1], 0);
    /* This also takes the page faults now. */
    memset(shared->tables, 0, sizeof(shared->tables));
    segment = shared;
    backtrace(&frame, 1); /* its first call loads libgcc_s */
    dl_iterate_phdr(find_libraries, NULL);
    publish_mappings();
    hsl_process.heap.unwind = unwind;
    hsl_sampler_install(hsl_process.heap.shared,
                        hsl_profile_format(shared->tables, sizeof(shared->tables)));
    hsl_sampler_start(hsl_process.heap.shared, HSL_PROFILE_INTERVAL);
}

void hsl_profiling_leave(void)
{
    if (segment == NULL)
        return;
    hsl_process.heap.shared->profile = NULL;
    hsl_process.heap.unwind = NULL;
    shmdt(segment);
    segment = NULL;
}
