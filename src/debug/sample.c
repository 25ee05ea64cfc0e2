/* SPDX-License-Identifier: BSD-3-Clause */
#include "debug/sample.h"

#include <time.h>

#include "debug/trace.h"
#include "lcore/budget.h"
#include "node/owners.h"
#include "node/supply.h"

/* Picks and samples may each take this fraction of an lcore's time. The costs include the misses of
 * caches and branch predictors that they leave behind. */
#define DILUTION 80
#define TURN_NS 400
#define PICK_NS 60
#define SAMPLE_NS 300
/* A guest may need a span of its own, so it is timed. Its free and the refill that it causes cost
 * more. */
#define GUEST_FACTOR 3
#define MAX_GUEST_NS(size) (2000 + (size) / 4) /* or it was preempted */

/* A burst may run this far ahead of its share. Beyond it, each step halves the rate. */
#define GRACE_MILLISECONDS 16
#define STEP_MILLISECONDS 1
#define MAX_STEPS 20
#define MAX_PERIOD_STEPS 14 /* two periods fit in a countdown */

/* While the profiler is off. It matters only if the store of a start was overwritten. */
#define EVENTS_PER_LOOK 4096

static uint64_t read_ticks(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    uint64_t ticks;

    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#endif
}

static uint64_t read_nanoseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

bool hsl_sampler_install(struct shared_heap *shared, struct profile *profile)
{
    uint64_t begun = read_nanoseconds(), ticks = read_ticks(), passed;

    while ((passed = read_nanoseconds() - begun) < 1000000)
        continue;
    profile->ticks_per_millisecond = max_size((read_ticks() - ticks) * 1000000 / passed, 1000);
    return atomic_compare_exchange_strong(&shared->profile, &(struct profile *){NULL}, profile);
}

void hsl_sampler_start(struct shared_heap *shared, size_t interval)
{
    struct profile *profile = profile_of(shared);

    /* A pick that was not drawn at random would be given a false weight, so all begin afresh. */
    profile->starts++;
    profile->interval = interval;
    FOR_EACH_LCORE(lcore, shared) {
        POKE(lcore->sampler.turns.countdown, 0);
        POKE(lcore->sampler.calls.countdown, 0);
    }
    POKE(shared->sampler.calls.countdown, 0);
}

/* Below `bound`, by the wyrand generator. */
static uint64_t draw(struct sampler *sampler, uint64_t bound)
{
    uint64_t state = PEEK(sampler->random) + 0xa0761d6478bd642f;
    __uint128_t product = (__uint128_t)state * (state ^ 0xe7037ed1a0b428db);

    POKE(sampler->random, state);
    return (__uint128_t)((uint64_t)product ^ (uint64_t)(product >> 64)) * bound >> 64;
}

/* How many times to halve a rate: a leaky bucket, whose level is `paid_at` less the time. */
static unsigned slowdown(const struct profile *profile, uint64_t paid_at, uint64_t now)
{
    int64_t debt = (int64_t)(paid_at - now - GRACE_MILLISECONDS * profile->ticks_per_millisecond);

    return debt <= 0
               ? 0
               : min_size(debt / (STEP_MILLISECONDS * profile->ticks_per_millisecond), MAX_STEPS);
}

/* The bound also forgets what another CPU's counter left behind. */
static void charge(const struct profile *profile, _Atomic uint64_t *paid_at, uint64_t now,
                   uint64_t nanoseconds)
{
    uint64_t most =
        (GRACE_MILLISECONDS + (MAX_STEPS + 1) * STEP_MILLISECONDS) * profile->ticks_per_millisecond;
    uint64_t cost = nanoseconds * DILUTION * profile->ticks_per_millisecond / 1000000;

    POKE(*paid_at, min_size(max_size(PEEK(*paid_at), now) + cost, now + most));
}

/* At a pick. Returns its period, and sets `*skip` to the events before the next. */
static uint32_t pick(const struct profile *profile, struct sampler *sampler, struct picker *picker,
                     uint64_t now, uint32_t *skip)
{
    if (PEEK(picker->start) != PEEK(profile->starts)) {
        POKE(picker->start, PEEK(profile->starts));
        POKE(picker->period, 1);
        POKE(picker->rest, 0);
        POKE(sampler->random, PEEK(sampler->random) ^ now);
    }
    uint32_t period = PEEK(picker->period);
    uint32_t next =
        1u << min_size(slowdown(profile, PEEK(sampler->picks_paid_at), now), MAX_PERIOD_STEPS);
    uint32_t offset = draw(sampler, next);

    *skip = PEEK(picker->rest) + offset;
    POKE(picker->period, next);
    POKE(picker->rest, next - 1 - offset);
    return max_size(period, 1);
}

static void watch(struct lcore *lcore, uint32_t period)
{
    bool changes = (PEEK(lcore->sampler.watched_period) != 0) != (period != 0);

    POKE(lcore->sampler.watched_period, period);
    if (changes)
        hsl_handle_route_allocations(lcore);
}

void hsl_sampler_turn(struct lcore *lcore)
{
    struct sampler *sampler = &lcore->sampler;
    const struct shared_heap *shared = lcore->node->shared;
    uint32_t skip = profiler_runs(shared) ? PEEK(sampler->turns_to_skip) : EVENTS_PER_LOOK;

    if (skip != 0) {
        watch(lcore, 0);
        POKE(sampler->turns_to_skip, 0);
        POKE(sampler->turns.countdown, skip - 1);
        return;
    }
    const struct profile *profile = profile_of(shared);
    uint64_t now = read_ticks();

    charge(profile, &sampler->picks_paid_at, now,
           TURN_NS + (uint64_t)PICK_NS * PEEK(sampler->allocations));
    POKE(sampler->allocations, 0);
    watch(lcore, pick(profile, sampler, &sampler->turns, now, &skip));
    POKE(sampler->turns_to_skip, skip);
}

static struct sampler *sampler_of(const struct hsl_heap *heap, struct lcore *lcore)
{
    return lcore != NULL ? &lcore->sampler : &heap->shared->sampler;
}

/* The period of a call that is due, or 0 if the profiler is off. */
static uint32_t pick_call(const struct shared_heap *shared, struct sampler *sampler)
{
    uint32_t skip = EVENTS_PER_LOOK, period = 0;

    if (profiler_runs(shared)) {
        uint64_t now = read_ticks();

        charge(profile_of(shared), &sampler->picks_paid_at, now, PICK_NS);
        period = pick(profile_of(shared), sampler, &sampler->calls, now, &skip);
    }
    POKE(sampler->calls.countdown, skip);
    return period;
}

/* The bytes that a picked allocation stands for, or 0 if it is not to be a sample. */
static uint64_t weigh(const struct hsl_heap *heap, struct sampler *sampler, size_t size,
                      uint32_t period)
{
    const struct profile *profile = profile_of(heap->shared);
    /* A child of the drop-in's fork has no tables, and may be in a turn that was picked. */
    uint64_t interval = period != 0 && profile != NULL ? PEEK(profile->interval) : 0;
    uint64_t bytes = size * period;

    /* In two draws, so that most allocations need no look at the clock. */
    if (interval == 0 || draw(sampler, interval) >= bytes)
        return 0;
    uint64_t now = read_ticks();
    uint64_t weight = max_size(bytes, interval);
    uint64_t wide = interval << slowdown(profile, PEEK(sampler->samples_paid_at), now);

    if (draw(sampler, wide) >= weight)
        return 0;
    charge(profile, &sampler->samples_paid_at, now, SAMPLE_NS);
    return max_size(weight, wide);
}

static void copy_name(char *to, const char *name)
{
    size_t length = name != NULL ? strnlen(name, SITE_NAME_SIZE - 1) : 0;

    memset(to, 0, SITE_NAME_SIZE);
    if (length != 0)
        memcpy(to, name, length);
}

static bool record(const struct hsl_heap *heap, const struct allocation *made, const void *object,
                   uint64_t weight)
{
    struct site_key key;

    key.pid = heap->pid;
    copy_name(key.type, made->caller->type);
    copy_name(key.budget, made->budget != NULL ? made->budget->item.name : NULL);
    key.frames[0] = (uintptr_t)made->caller->site;
    key.depth = 1;
    if (heap->unwind != NULL)
        heap->unwind(&key);
    else
        key.depth += hsl_trace_walk(made->caller->frame, key.frames + 1, SITE_FRAMES - 1);
    return hsl_profile_add(profile_of(heap->shared), object, made->size, weight, &key);
}

/*
 * Trades an untagged slot for a guest. The slot goes to its span, not back to the cache, so that
 * the turn ends where it would have.
 */
static void *sample_guest(struct hsl_heap *heap, struct lcore *lcore, const struct allocation *made,
                          const struct object *slot, uint64_t weight)
{
    struct node *node = node_of(slot->run.region);
    void *guest = hsl_supply_take_guest(node, lcore_account(lcore), slot->size_class, made->align,
                                        &sampler_of(heap, lcore)->span);
    void *object = made->object, *spare = guest;

    if (guest == NULL) {
        count_add(&profile_of(heap->shared)->dropped_samples, 1);
        return object;
    }
    struct run span = span_of(&heap->shared->regions, guest);

    /* Another thread may have begun to mix the new span first, and not yet have relabelled it. */
    if (span_phase(span_state(span)) == SPAN_MIXED &&
        (made->budget == NULL || hsl_owners_provide(span.region, guest)) &&
        record(heap, made, guest, weight)) {
        if (made->budget != NULL) {
            *owner_entry(span.region, guest) = (uint16_t)made->budget->hot.number;
            *owner_entry(slot->run.region, object) = 0;
        }
        spare = object;
        object = guest;
        *(hsl_word *)object = 0;
        *(hsl_word *)spare = free_mark(heap->shared, spare);
    }
    hsl_supply_give(node, lcore_account(lcore), slot->size_class, &spare, 1);
    return object;
}

/* No free of a checked heap is inline. */
static bool must_be_guest(const struct shared_heap *shared, const struct object *object)
{
    return !shared->checked && object->size_class != CLASS_LARGE &&
           !class_is_tagged(object->size_class);
}

void *hsl_sample_object(struct hsl_heap *heap, struct lcore *lcore, const struct allocation *made,
                        bool is_inline)
{
    struct sampler *sampler = sampler_of(heap, lcore);
    uint32_t period = is_inline ? PEEK(sampler->watched_period) : pick_call(heap->shared, sampler);
    uint64_t weight = weigh(heap, sampler, made->size, period);
    struct object object;

    POKE(sampler->allocations, PEEK(sampler->allocations) + is_inline);
    if (weight == 0 || object_locate(heap->shared, made->object, &object) != NO_MISUSE)
        return made->object;
    if (must_be_guest(heap->shared, &object) && span_phase(span_state(object.run)) != SPAN_MIXED) {
        const struct profile *profile = profile_of(heap->shared);
        uint64_t begun = read_ticks();
        void *guest = sample_guest(heap, lcore, made, &object, weight);
        uint64_t spent = (read_ticks() - begun) * 1000000 / profile->ticks_per_millisecond;

        charge(profile, &sampler->samples_paid_at, begun,
               min_size(GUEST_FACTOR * spent, MAX_GUEST_NS(made->size)));
        return guest;
    }
    if (record(heap, made, made->object, weight) && !heap->shared->checked &&
        class_is_tagged(object.size_class))
        *hsl_tag_of(made->object) += TAG_SAMPLED * HSL_TAG_FACTOR;
    return made->object;
}

bool hsl_sample_end(const struct hsl_heap *heap, struct lcore *lcore, const void *pointer,
                    const struct object *object)
{
    if (!sample_forget(heap->shared, pointer) || !must_be_guest(heap->shared, object))
        return true;
    POKE(sampler_of(heap, lcore)->span, run_address(object->run));
    return false;
}

void hsl_sample_memory(const struct hsl_heap *heap, struct lcore *lcore,
                       const struct allocation *made)
{
    struct sampler *sampler = sampler_of(heap, lcore);

    if (!profiler_runs(heap->shared) || !picker_is_due(&sampler->calls))
        return;
    uint64_t weight = weigh(heap, sampler, made->size, pick_call(heap->shared, sampler));

    if (weight != 0)
        record(heap, made, made->object, weight);
}
