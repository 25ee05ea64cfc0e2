/* SPDX-License-Identifier: BSD-3-Clause */
#include "timing.h"

#include <link.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include <rte_common.h>
#include <rte_cycles.h>

#define STACK_BYTES (128 << 10)
/* A histogram with 32 steps in each power of two. */
#define STEP_BITS 5
#define STEPS (1U << STEP_BITS)

static uint64_t cycles_run;
static long faults;
static uint64_t bursts;
static uint64_t histogram[64 * STEPS];

static int warm_library(struct dl_phdr_info *library, size_t size __rte_unused,
                        void *context __rte_unused)
{
    uintptr_t page_size = getpagesize();

    for (int i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        uintptr_t start = library->dlpi_addr + segment->p_vaddr;
        uintptr_t end = start + segment->p_memsz;

        if (segment->p_type != PT_LOAD)
            continue;
        start = RTE_ALIGN_FLOOR(start, page_size);
        madvise((void *)start, end - start, MADV_POPULATE_READ);
        /* The start of a writable segment is made read-only after relocation. */
        for (int j = 0; j < library->dlpi_phnum; j++)
            if (library->dlpi_phdr[j].p_type == PT_GNU_RELRO &&
                library->dlpi_phdr[j].p_vaddr == segment->p_vaddr)
                start = RTE_ALIGN_FLOOR(library->dlpi_addr + segment->p_vaddr +
                                            library->dlpi_phdr[j].p_memsz,
                                        page_size);
        if ((segment->p_flags & PF_W) != 0 && start < end)
            madvise((void *)start, end - start, MADV_POPULATE_WRITE);
    }
    return 0;
}

void timing_warm_program(void)
{
    dl_iterate_phdr(warm_library, NULL);
}

/* Not inline: its caller would then reach this far down at every call, and from any depth. */
static __rte_noinline void warm_stack(void)
{
    volatile char stack[STACK_BYTES];

    for (size_t i = 0; i < sizeof(stack); i += 1024)
        stack[i] = 0;
}

long timing_thread_faults(void)
{
    static _Thread_local int warm;
    struct rusage usage;

    if (!warm)
        warm_stack();
    warm = 1;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

void timing_resume(void)
{
    faults -= timing_thread_faults();
    cycles_run -= rte_rdtsc();
}

void timing_pause(void)
{
    cycles_run += rte_rdtsc();
    faults += timing_thread_faults();
}

double timing_seconds(void)
{
    return (double)cycles_run / (double)rte_get_tsc_hz();
}

long timing_faults(void)
{
    return faults;
}

void timing_add_burst(uint64_t cycles)
{
    unsigned shift = 63 - STEP_BITS - __builtin_clzll(cycles | STEPS);

    histogram[shift * STEPS + (cycles >> shift)]++;
    bursts++;
}

uint64_t timing_percentile(double share)
{
    uint64_t seen = 0;

    for (unsigned index = 0; bursts > 0 && index < RTE_DIM(histogram); index++) {
        unsigned shift = index < STEPS ? 0 : index / STEPS - 1;

        seen += histogram[index];
        if ((double)seen >= share * (double)bursts)
            return (uint64_t)((double)((uint64_t)(index - shift * STEPS + 1) << shift) * 1e9 /
                              (double)rte_get_tsc_hz());
    }
    return 0;
}
