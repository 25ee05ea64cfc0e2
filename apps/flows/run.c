/* SPDX-License-Identifier: BSD-3-Clause */
#include "run.h"

#include <sched.h>
#include <sys/random.h>

#include <rte_cycles.h>
#include <rte_launch.h>
#include <rte_malloc.h>
#include <rte_pause.h>

#include "timing.h"

#define SPINS_BEFORE_YIELD 2048
/* With fewer flows than one for so many slots, no allocator's heap is full. */
#define CROWDED_SLOTS_PER_FLOW 16

static const struct engine *running;
static struct {
    struct meter *meter;
    struct measures measures;
    size_t used_at_start;
    size_t flows_at_sample;
    void *any_flow;
} main_lcore;
static atomic_uint exporters_ready;
static atomic_bool input_ended;

/* Zeroed by hand: with --no-huge, that is what brings the pages in. */
static void *allocate(size_t bytes)
{
    void *memory = rte_malloc(NULL, bytes, 0);

    return memory != NULL ? memset(memory, 0, bytes) : NULL;
}

void meter_destroy(struct meter *meter)
{
    for (unsigned i = 0; meter->exporters != NULL && i < meter->exporter_count; i++)
        rte_free(meter->exporters[i].inbox);
    rte_free(meter->exporters);
    rte_free(meter->table.slots);
    rte_free(meter);
}

struct meter *meter_create(const struct options *options)
{
    unsigned workers = rte_lcore_count() - 1;
    struct meter *meter = allocate(sizeof(*meter));

    if (meter == NULL)
        return NULL;
    meter->timeout = options->timeout;
    meter->exporter_count = RTE_MAX(workers, 1U);
    meter->exporters = allocate(meter->exporter_count * sizeof(*meter->exporters));
    meter->table.slots = allocate(options->table_slots * sizeof(struct slot));
    meter->table.mask = options->table_slots - 1;

    bool ready = meter->exporters != NULL && meter->table.slots != NULL &&
                 getentropy(meter->table.secret, sizeof(meter->table.secret)) == 0;

    for (unsigned i = 0; ready && i < workers; i++) {
        struct rte_ring *inbox =
            allocate(rte_ring_get_memsize_elem(sizeof(struct record), INBOX_RECORDS));

        meter->exporters[i].inbox = inbox;
        ready = inbox != NULL &&
                rte_ring_init(inbox, "inbox", INBOX_RECORDS, RING_F_SP_ENQ | RING_F_SC_DEQ) == 0;
    }
    if (ready)
        return meter;
    meter_destroy(meter);
    return NULL;
}

/* Lcores may share a CPU, and then the one awaited needs it. */
static void wait_a_moment(unsigned attempt)
{
    if (attempt % SPINS_BEFORE_YIELD == 0)
        sched_yield();
    else
        rte_pause();
}

void meter_send(struct meter *meter)
{
    struct rte_ring *inbox = meter->exporters[meter->next_exporter].inbox;

    for (unsigned attempt = 1;
         rte_ring_sp_enqueue_bulk_elem(inbox, meter->outbox, sizeof(struct record),
                                       meter->outbox_count, NULL) != meter->outbox_count;
         attempt++)
        wait_a_moment(attempt);
    if (++meter->next_exporter == meter->exporter_count)
        meter->next_exporter = 0;
}

static void *own_handle(void)
{
    return running->allocator->handle != NULL ? running->allocator->handle() : NULL;
}

static int exporter_loop(void *context)
{
    struct exporter *exporter = context;
    struct record records[2 * BURST];

    exporter->handle = own_handle();
    exporter->page_faults = -timing_thread_faults();
    exporters_ready++;
    for (unsigned idle = 0, count = 0, last = false; count > 0 || !last;) {
        last = input_ended;
        count = rte_ring_sc_dequeue_burst_elem(exporter->inbox, records, sizeof(*records),
                                               RTE_DIM(records), NULL);
        for (unsigned i = 0; i < count; i++)
            prefetch_ends(records[i].object, records[i].size);
        running->export_records(exporter, records, count);
        if (count == 0)
            wait_a_moment(++idle);
        csv_flush_if_due(&exporter->csv);
    }
    csv_flush(&exporter->csv);
    exporter->page_faults += timing_thread_faults();
    return 0;
}

static void start_exporters(struct meter *meter)
{
    unsigned started = 0;
    unsigned lcore;

    RTE_LCORE_FOREACH_WORKER(lcore)
        rte_eal_remote_launch(exporter_loop, &meter->exporters[started++], lcore);
    if (started == 0)
        meter->exporters->handle = meter->handle;
    for (unsigned attempt = 1; exporters_ready < started; attempt++)
        wait_a_moment(attempt);
}

/* Off the clock: an allocator may walk its whole heap to answer. */
static void sample_memory(void)
{
    size_t used = running->allocator->used();

    if (used > main_lcore.used_at_start + main_lcore.measures.peak_memory)
        main_lcore.measures.peak_memory = used - main_lcore.used_at_start;
}

void run_count(const struct burst *burst)
{
    struct meter *meter = main_lcore.meter;
    struct measures *measures = &main_lcore.measures;
    uint64_t start = rte_rdtsc();

    running->count(meter, burst);
    if (burst->count > 0)
        timing_add_burst(rte_rdtsc() - start);
    if (meter->exporters->inbox == NULL)
        csv_flush_if_due(&meter->exporters->csv);
    measures->packets += burst->count;
    measures->peak_flows = RTE_MAX(measures->peak_flows, meter->table.count);
    if (meter->table.count > main_lcore.flows_at_sample + main_lcore.flows_at_sample / 16) {
        main_lcore.flows_at_sample = meter->table.count;
        timing_pause();
        sample_memory();
        if (main_lcore.any_flow == NULL)
            main_lcore.any_flow = table_any_flow(&meter->table);
        timing_resume();
    }
}

void run_make_room(uint32_t time)
{
    struct meter *meter = main_lcore.meter;

    if (meter->table.count > meter->table.mask / CROWDED_SLOTS_PER_FLOW)
        running->end_idle(meter, time);
}

void run_export_idle(uint32_t time)
{
    struct meter *meter = main_lcore.meter;

    running->end_idle(meter, time);
    if (meter->exporters->inbox == NULL)
        csv_flush(&meter->exporters->csv);
}

struct measures run(const struct engine *engine, struct meter *meter, const struct source *source)
{
    struct measures *measures = &main_lcore.measures;

    running = engine;
    main_lcore.meter = meter;
    measures->node = -1;
    meter->handle = own_handle();
    timing_warm_program();
    start_exporters(meter);
    main_lcore.used_at_start = engine->allocator->used();

    timing_resume();
    source->feed();
    timing_pause();
    measures->seconds = timing_seconds();
    sample_memory();
    if (main_lcore.any_flow != NULL)
        summary_locate(measures, main_lcore.any_flow);

    /* Ending the flows that are left counts for faults, but not for the rate. */
    timing_resume();
    engine->finish(meter);
    input_ended = true;
    rte_eal_mp_wait_lcore();
    csv_flush(&meter->exporters->csv);
    timing_pause();
    measures->page_faults = timing_faults();
    return *measures;
}
