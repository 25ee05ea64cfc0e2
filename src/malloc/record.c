/* SPDX-License-Identifier: BSD-3-Clause */
#include "malloc/record.h"

#include <stdio.h>
#include <sys/prctl.h>
#include <sys/shm.h>

#include "debug/watch.h"
#include "lcore/lcore.h"
#include "malloc/profiling.h"
#include "malloc/start.h"
#include "thread/handle.h"

struct program *hsl_record;

static struct report *report;
static bool in_command;
static int64_t ns_at_start, faults_at_start;
/* What this process's blocks in glibc would take of a heap. */
static _Atomic int64_t outside_bytes;
/* From the start of the heap to the end of the highest object that it has held. */
static _Atomic int64_t extent;

/* A descendant may outlive the report, and its id may then be anyone's. */
static struct report *attach(int id)
{
    struct shmid_ds segment;

    if (id < 0 || shmctl(id, IPC_STAT, &segment) != 0 || segment.shm_segsz != sizeof(*report))
        return NULL;
    struct report *attached = shmat(id, NULL, 0);

    if (attached == (void *)-1)
        return NULL;
    if (attached->magic == REPORT_MAGIC)
        return attached;
    shmdt(attached);
    return NULL;
}

static struct program *program_named(const char *name)
{
    struct program *program = report->programs;
    uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */

    for (const char *byte = name; *byte != '\0'; byte++)
        hash = (hash ^ (unsigned char)*byte) * 0x100000001b3;
    for (; program < &report->programs[REPORT_PROGRAMS - 1]; program++) {
        uint64_t found = 0;

        if (atomic_compare_exchange_strong(&program->name_hash, &found, hash))
            snprintf(program->name, sizeof(program->name), "%s", name);
        if (found == 0 || found == hash)
            break;
    }
    return program;
}

void hsl_record_open(int id, const char *name, bool is_command)
{
    report = attach(id);
    if (report == NULL)
        return;
    ns_at_start = monotonic_ns();
    faults_at_start = faults_of(RUSAGE_SELF);
    in_command = is_command;
    hsl_record = program_named(name);
}

void hsl_record_refusal(void)
{
    if (report != NULL && in_command)
        POKE(report->refused, true);
}

void hsl_record_no_heap(void)
{
    if (report != NULL)
        count_add(&hsl_record->heapless, 1);
}

void hsl_record_ready(void)
{
    if (report == NULL)
        return;
    if (report->wants_profile && hsl_process.prefaulted)
        hsl_profiling_begin(report->profile_id);
    int64_t ns = monotonic_ns() - ns_at_start;

    count_add(&hsl_record->processes, 1);
    count_add(&hsl_record->setup_ns, ns);
    if (hsl_process.prefaulted) {
        count_add(&hsl_record->prefaulted, 1);
        count_add(&report->prefault_ns, ns);
        /* The command's last program counts, not a wrapper such as taskset that came before. */
        if (!atomic_exchange(&report->has_heap, true) || in_command)
            report->heap = hsl_process.region;
    }
    if (in_command) {
        prctl(PR_GET_NAME, report->command_task);
        POKE(report->setup_faults, faults_of(RUSAGE_SELF) + faults_of(RUSAGE_CHILDREN));
    } else {
        count_add(&report->setup_faults, faults_of(RUSAGE_SELF) - faults_at_start);
    }
}

static void raise_to(_Atomic int64_t *most, int64_t value)
{
    int64_t seen = PEEK(*most);

    while (value > seen && !atomic_compare_exchange_weak(most, &seen, value))
        continue;
}

/*
 * The heap fills from its low end, so the highest address used is what it needed, holes and tables
 * included. What overflowed would have come above all of it, with holes of its own.
 */
static void record_level(void)
{
    const struct hsl_lcore *lcore = thread_attached();
    int64_t outside = PEEK(outside_bytes), used = 0;

    if (lcore != NULL)
        used = (int64_t)hsl_lcore_fill(lcore).used;
    else if (hsl_process.region.bytes != 0)
        used = PEEK(node_by_id(hsl_process.heap.shared, hsl_process.region.node)->used.now);
    raise_to(&hsl_record->peak_bytes, used + outside);
    raise_to(&hsl_record->needed_bytes, PEEK(extent) + outside + outside / 4);
}

void hsl_record_use(const void *object, size_t size)
{
    raise_to(&extent, (int64_t)(align_up((uintptr_t)object + size, SUPERSLAB_BYTES) -
                                (uintptr_t)hsl_process.region.address));
    record_level();
}

/* A run of up to a superslab lies within one, and so may waste the rest of it. */
static int64_t charge_for(size_t room)
{
    room += HSL_CHECKED ? WATCH_GUARD_BYTES : 0;
    unsigned size_class = hsl_class_for(room, MALLOC_ALIGN);
    size_t run = align_up(room, SLAB_BYTES);

    if (size_class != CLASS_LARGE)
        return hsl_classes[size_class].charge;
    return (int64_t)(run > SUPERSLAB_BYTES ? run : SUPERSLAB_BYTES / (SUPERSLAB_BYTES / run));
}

void hsl_record_overflow(size_t size)
{
    count_add(&hsl_record->overflows, 1);
    count_add(&hsl_record->overflow_bytes, (int64_t)size);
    raise_to(&extent, (int64_t)hsl_process.region.bytes);
}

void hsl_record_outside(size_t room)
{
    count_add(&outside_bytes, charge_for(room));
    record_level();
}

/* A block from before start-up was never added. */
void hsl_record_outside_end(size_t room)
{
    int64_t left = count_add(&outside_bytes, -charge_for(room));

    if (left < 0)
        count_add(&outside_bytes, (int64_t)min_size(-left, charge_for(room)));
}
