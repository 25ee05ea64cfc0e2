/* SPDX-License-Identifier: BSD-3-Clause */
/* The profiler: what it estimates, what it covers, and what it leaves alone. */
#include <hugeslab/budget.h>

#include "debug/sample.h"
#include "debug/trace.h"
#include "readings.h"
#include "support/threads.h"

#define SITE __attribute__((noinline))

enum way {
    PLAIN,
    ALIGNED,
    PAGE_ALIGNED,
    ZEROED,
    BULK,
    BULK_ALIGNED,
    BULK_ZEROED,
    GROWN,
    NO_LCORE,
    NO_LCORE_GROWN,
    BUDGET,
    BUDGET_ALIGNED,
    BUDGET_ZEROED,
    BUDGET_BULK,
    BUDGET_NO_LCORE,
    WAYS
};

static struct hsl_budget *budget;

SITE static void *here(void)
{
    return __builtin_return_address(0);
}

/* In a section of its own, so that the test knows which addresses are its. */
SITE __attribute__((section("taking"))) static void *take(enum way way, size_t size)
{
    void *object = NULL;
    int result = 0;

    if (way == PLAIN)
        object = hsl_alloc(the.lcore, size);
    else if (way == ALIGNED || way == PAGE_ALIGNED)
        object = hsl_alloc_aligned(the.lcore, size, way == ALIGNED ? 64 : 1024);
    else if (way == ZEROED)
        object = hsl_zalloc(the.lcore, size);
    else if (way == BULK)
        result = hsl_alloc_bulk(the.lcore, size, &object, 1);
    else if (way == BULK_ALIGNED)
        result = hsl_alloc_bulk_aligned(the.lcore, size, 64, &object, 1);
    else if (way == BULK_ZEROED)
        result = hsl_zalloc_bulk(the.lcore, size, 64, &object, 1);
    else if (way == GROWN)
        object = hsl_realloc(the.lcore, hsl_alloc(the.lcore, size / 2), size);
    else if (way == BUDGET || way == BUDGET_ALIGNED)
        object = hsl_budget_alloc_aligned(the.lcore, budget, size, way == BUDGET ? 16 : 64);
    else if (way == BUDGET_ZEROED)
        object = hsl_budget_zalloc(the.lcore, budget, size, 16);
    else if (way == BUDGET_BULK)
        result = hsl_budget_alloc_bulk(the.lcore, budget, size, 16, &object, 1);
    else if (way == BUDGET_NO_LCORE)
        object = hsl_heap_budget_alloc(the.heap, budget, size, 64);
    else if (way == NO_LCORE)
        object = hsl_heap_alloc(the.heap, size);
    else
        object = hsl_heap_realloc(the.heap, hsl_heap_alloc(the.heap, size / 2), size, 16, 0);
    require(result == 0 && object != NULL);
    return object;
}

extern const char __start_taking[], __stop_taking[];

static long long bytes_at(const char *begin, const char *end)
{
    long long sum = 0;

    for (const char *site = reading(HSL_DUMP_TEXT); (site = strstr(site + 1, "\nsite in_use="));) {
        uintptr_t address = strtoull(strstr(site, " address=") + strlen(" address="), NULL, 16);

        if (address > (uintptr_t)begin && address <= (uintptr_t)end)
            sum += atoll(strchr(site, '=') + 1);
    }
    return sum;
}

static void assert_near(long long estimate, size_t truth, const char *what, int which)
{
    fail_unless(llabs(estimate - (long long)truth) <= (long long)truth / 4,
                "%s %d: %lld bytes estimated for %zu", what, which, estimate, truth);
}

static void open_profiled(size_t bytes, size_t interval)
{
    fixture_open_fake(1, bytes, false);
    assert_int_equal(hsl_profile_start(the.heap, interval, NULL), 0);
}

/* As if the program were slow, so that the interval is the one asked for. */
static void forget_time_spent(struct sampler *sampler)
{
    sampler->picks_paid_at = 0;
    sampler->samples_paid_at = 0;
}

TEST(every_way_to_allocate_is_charged_to_its_caller_until_the_free)
{
    static const size_t sizes[] = {1000, 40 * KIB, 300 * KIB};

    open_profiled(256 * MIB, 1);
    require((budget = hsl_budget_create(the.heap, "tenant", SIZE_MAX, NULL)) != NULL);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        for (enum way way = 0; way < WAYS; way++) {
            struct objects objects = {0};

            while (objects.count < 40) {
                forget_time_spent(&lcore_of(the.lcore)->sampler);
                forget_time_spent(&the.heap->shared->sampler);
                objects_add(&objects, take(way, sizes[i]));
            }
            assert_near(bytes_at(__start_taking, __stop_taking), 40 * sizes[i], "way", way);
            assert_int_equal(dump_sum("site ", "budget=\"tenant\"", "in_use"),
                             way >= BUDGET ? sampled_bytes() : 0);
            assert_int_equal(hsl_heap_check(the.heap, NULL), 0);
            if (way % 3 == 0) {
                hsl_free_bulk(the.lcore, objects.at, objects.count);
                objects.count = 0;
            }
            free_all(way % 3 == 1 ? the.other : NULL, &objects);
            assert_int_equal(sampled_bytes(), 0);
            assert_int_equal(hsl_budget_used(budget), 0);
        }
    }
    assert_int_equal(dump_sum("profiler ", "", "dropped_samples"), 0);
}

TEST(the_growth_of_a_pool_is_sampled_under_its_name)
{
    enum {
        COUNT = 4000,
        SIZE = 2048
    };
    static void *objects[COUNT];

    open_profiled(64 * MIB, 1);

    struct hsl_pool *pool =
        POOL(.name = "flows", .count = 1, .max_count = COUNT, .object_size = SIZE);

    assert_int_equal(hsl_pool_get_bulk(the.lcore, pool, objects, COUNT), 0);
    assert_near(dump_sum("site ", "type=\"flows\"", "in_use"), (size_t)COUNT * SIZE, "pool", 0);
    hsl_pool_put_bulk(the.lcore, pool, objects, COUNT);
    hsl_pool_destroy(pool);
    assert_int_equal(sampled_bytes(), 0);
}

/* Allocates a burst from three sites: for its first quarter, its middle and its last quarter. */
HSL_PRIVATE void take_burst(void **burst, size_t count, size_t align)
{
    for (size_t i = 0; i < count / 4; i++)
        burst[i] = hsl_alloc_aligned(the.lcore, 61, align);
    for (size_t i = count / 4; i < count - count / 4; i++)
        burst[i] = hsl_alloc_aligned(the.lcore, 62, align);
    for (size_t i = count - count / 4; i < count; i++)
        burst[i] = hsl_alloc_aligned(the.lcore, 63, align);
}

/* Since the profiler first started, at the sites that ask for that size. */
static long long bytes_allocated(size_t size)
{
    struct site_reading site;
    long long sum = 0;

    for (size_t cursor = 0; hsl_profile_next_site(profile_of(the.heap->shared), &cursor, &site);)
        if ((site.allocated.bytes * OBJECT_PARTS * 2 / site.allocated.parts + 1) / 2 == size)
            sum += (long long)site.allocated.bytes;
    return sum;
}

/* The turns of such a loop all begin at one place in it, and it is fast enough to slow the sampler.
 */
TEST(the_place_in_a_fixed_pattern_does_not_matter)
{
    const size_t bursts = 6000000;
    void *burst[HSL_QUEUE_SLOTS];

    need_real_kernel();
    need_no_sanitizer();
    need_unwatched_heap();
    for (int kind = 0; kind < 2; kind++) {
        open_profiled(64 * MIB, 0);
        for (size_t turn = 0; turn < bursts && kind == 0; turn++) {
            take_burst(burst, COUNT_OF(burst), 16);
            for (size_t i = 0; i < COUNT_OF(burst); i++)
                hsl_free(the.lcore, burst[i]);
        }
        for (size_t turn = 0; turn < 2 * bursts && kind == 1; turn++) {
            take_burst(burst, COUNT_OF(burst), 64);
            hsl_free_bulk(the.lcore, burst, COUNT_OF(burst));
        }
        assert_near(bytes_allocated(61), (kind + 1) * bursts * COUNT_OF(burst) / 4 * 61,
                    "first, kind", kind);
        assert_near(bytes_allocated(63), (kind + 1) * bursts * COUNT_OF(burst) / 4 * 63,
                    "last, kind", kind);
        fixture_close(NULL);
    }
}

TEST(samples_outlast_a_stop_and_no_more_are_taken)
{
    fixture_open_fake(1, 64 * MIB, false);
    assert_int_equal(hsl_profile_write(the.heap, stdout), -ENODATA);
    assert_int_equal(hsl_profile_start(the.heap, HSL_PROFILE_MAX_INTERVAL + 1, NULL), -EINVAL);
    assert_int_equal(hsl_profile_start(the.heap, 0, NULL), 0);

    void *early = take(PLAIN, MIB);

    hsl_profile_stop(the.heap);

    struct objects late = allocate_many(the.lcore, 4000, 4000);

    assert_int_equal(sampled_bytes(), MIB);
    assert_contains(reading(PROFILE), "heap profile: 1: 1048576 [1: 1048577] @ heapprofile\n");
    hsl_free(the.lcore, early);
    assert_int_equal(sampled_bytes(), 0);
    free_all(the.lcore, &late);
}

TEST(a_sample_is_still_checked_for_misuse)
{
    open_profiled(64 * MIB, 1);
    for (enum way way = PLAIN; way <= ALIGNED; way++) {
        void *object = take(way, 100);

        assert_int_equal(sampled_bytes(), 100);
        assert_true(hsl_usable_size(the.lcore, object) >= 100);
        hsl_free(the.lcore, object);
        hsl_free(the.lcore, object);
        expect_misuse(HSL_MISUSE_DOUBLE_FREE, object);
    }
}

TEST(a_full_heap_is_named_as_the_reason_for_no_tables)
{
    struct hsl_error error;

    fixture_open_fake(1, 8 * MIB, false);

    struct objects all = fill_heap(the.lcore, 4000);

    assert_int_equal(hsl_profile_start(the.heap, 0, &error), -ENOMEM);
    assert_contains(error.message, "profiler's tables");
    free_all(the.lcore, &all);
    assert_int_equal(hsl_profile_start(the.heap, 0, &error), 0);
}

TEST(full_tables_cut_stacks_short_then_drop_samples_and_say_so)
{
    static alignas(CACHE_LINE) char memory[PROFILE_MIN_BYTES];
    struct profile *profile = hsl_profile_format(memory, sizeof(memory));
    uint64_t added = 0, live = 0;
    struct site_reading site;

    for (uintptr_t i = 1; i <= 2000; i++) {
        struct site_key key = {.depth = 2, .frames = {1, i}};

        added += hsl_profile_add(profile, (void *)(i * 64), 10, 100, &key);
    }
    for (size_t cursor = 0; hsl_profile_next_site(profile, &cursor, &site);)
        live += site.live.bytes;
    assert_in_range(added, 200, 1000);
    assert_int_equal(live, added * 100);
    assert_int_equal(profile->dropped_samples, 2000 - added);
    assert_true(profile->shortened_stacks > 0);
    for (uintptr_t i = 1; i <= 2000; i++)
        added -= hsl_profile_remove(profile, (void *)(i * 64));
    assert_int_equal(added, 0);
}

static unsigned walk_from(const void *frame)
{
    uintptr_t addresses[4];

    return hsl_trace_walk(frame, addresses, COUNT_OF(addresses));
}

static void *walk_made_up_frames(void *result)
{
    uintptr_t code = (uintptr_t)here(), frames[6] = {0, code, 0, code, 0, (uintptr_t)&the};
    uintptr_t strays[] = {(uintptr_t)frames, (uintptr_t)&frames[4], (uintptr_t)&frames[4] + 1,
                          UINTPTR_MAX - 7, 8};

    hsl_trace_record_bounds();
    frames[0] = (uintptr_t)&frames[2];
    for (size_t i = 0; i < COUNT_OF(strays); i++) {
        frames[2] = strays[i];
        assert_int_equal(walk_from(frames), 2);
    }
    /* Every step that is allowed, which passes the end of a thread's stack. */
    for (frames[2] = (uintptr_t)&frames[4]; frames[2] < (uintptr_t)frames + MIB; frames[2] += 512)
        assert_true(walk_from(frames) >= 2);
    return result;
}

TEST(a_walk_stays_inside_the_stack_and_believes_only_code)
{
    need_no_sanitizer();
    walk_made_up_frames(NULL);
    thread_run(walk_made_up_frames, NULL);
}

static void sample_in_silence(__attribute__((unused)) void *context)
{
    struct objects objects = {0};

    fixture_open(64 * MIB);
    assert_int_equal(hsl_profile_start(the.heap, 1, NULL), 0);
    objects.at = memset(malloc(4096 * sizeof(void *)), 1, 4096 * sizeof(void *));

    long faults = page_faults();

    for (; objects.count < 4096; objects.count++)
        objects.at[objects.count] = take(objects.count % NO_LCORE_GROWN, 1 + objects.count);
    hsl_free_bulk(the.lcore, objects.at, objects.count / 2);
    assert_int_equal(page_faults() - faults, 0);
    assert_true(sampled_bytes() > 0);
}

TEST(sampling_takes_no_fault)
{
    need_real_kernel();
    need_no_sanitizer();
    need_unwatched_heap();
    child_run(sample_in_silence, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HEAP_TEST(every_way_to_allocate_is_charged_to_its_caller_until_the_free),
        cmocka_unit_test(the_place_in_a_fixed_pattern_does_not_matter),
        HEAP_TEST(the_growth_of_a_pool_is_sampled_under_its_name),
        HEAP_TEST(samples_outlast_a_stop_and_no_more_are_taken),
        HEAP_TEST(a_sample_is_still_checked_for_misuse),
        HEAP_TEST(a_full_heap_is_named_as_the_reason_for_no_tables),
        cmocka_unit_test(full_tables_cut_stacks_short_then_drop_samples_and_say_so),
        cmocka_unit_test(a_walk_stays_inside_the_stack_and_believes_only_code),
        cmocka_unit_test(sampling_takes_no_fault),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
