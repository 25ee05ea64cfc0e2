/* SPDX-License-Identifier: BSD-3-Clause */
/* driver_test EAL_OPTION... -d DRIVER: the mempool driver, through rte_mempool's calls alone. */
#include <pthread.h>
#include <stdatomic.h>

#include <rte_malloc.h>
#include <rte_random.h>

#include "fixture.h"
#include "pages.h"

#define MOST 262143
#define MAX_BURST 100

static struct rte_mempool *pool;
static void *objects[MOST + 1];

static void create(unsigned count, unsigned size)
{
    pool = rte_mempool_create_empty("pool", count, size, 0, 0, SOCKET_ID_ANY, 0);
    require(pool != NULL && rte_mempool_set_ops_byname(pool, "hugeslab", NULL) == 0);
}

static void clear(struct rte_mempool *from, void *context __rte_unused, void *object,
                  unsigned index __rte_unused)
{
    memset(object, 0, from->elt_size);
}

static void create_full(unsigned count, unsigned size)
{
    create(count, size);
    assert_int_equal(rte_mempool_populate_default(pool), count);
    rte_mempool_obj_iter(pool, clear, NULL);
}

static int free_pool(void **state __rte_unused)
{
    rte_mempool_free(pool);
    return 0;
}

/* An object's first word is 1 while it is out, so one that is handed out twice shows. */
static bool take(void **burst, unsigned count)
{
    if (rte_mempool_get_bulk(pool, burst, count) != 0)
        return false;
    for (unsigned i = 0; i < count; i++)
        RTE_VERIFY(rte_mempool_from_obj(burst[i]) == pool &&
                   atomic_exchange((atomic_int *)burst[i], 1) == 0);
    return true;
}

static void give(void **burst, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        atomic_store_explicit((atomic_int *)burst[i], 0, memory_order_relaxed);
    rte_mempool_put_bulk(pool, burst, count);
}

static int take_all(void *largest_burst)
{
    unsigned count = pool->populated_size;

    RTE_VERIFY(rte_mempool_avail_count(pool) == count);
    RTE_VERIFY(!take(objects, count + 1));
    for (unsigned taken = 0, burst; taken < count; taken += burst) {
        burst = min_size((uintptr_t)largest_burst, count - taken);
        RTE_VERIFY(take(objects + taken, burst));
    }
    RTE_VERIFY(rte_mempool_empty(pool) && !take(objects + count, 1));
    return 0;
}

/* A share for each kind of thread, in bursts of any size. */
static int give_share(void *kind)
{
    size_t at = pool->populated_size * (uintptr_t)kind / THREAD_KINDS;
    size_t end = pool->populated_size * ((uintptr_t)kind + 1) / THREAD_KINDS;

    for (unsigned burst; at < end; at += burst) {
        burst = min_size(1 + rte_rand_max(MAX_BURST), end - at);
        give(objects + at, burst);
    }
    return 0;
}

static void pass_round(void)
{
    const uintptr_t bursts[THREAD_KINDS] = {1, MOST, 32, 7};

    for (enum thread_kind taker = 0; taker < THREAD_KINDS; taker++) {
        run_on(taker, take_all, (void *)bursts[(taker + pool->size) % THREAD_KINDS]);
        for (uintptr_t giver = 0; giver < THREAD_KINDS; giver++)
            run_on(giver, give_share, (void *)giver);
    }
    assert_int_equal(rte_mempool_avail_count(pool), pool->populated_size);
}

TEST(any_thread_gets_every_object_after_others_freed_them)
{
    const unsigned counts[] = {1, 64, 8191, MOST};

    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        rte_mempool_free(pool);
        create_full(counts[i], 8);
        pass_round();
    }
}

TEST(objects_may_come_in_many_chunks_and_later)
{
    const size_t chunk = 8 * KIB;
    char *memory = rte_zmalloc(NULL, 200 * chunk, 0);

    create(3000, 100);
    /* In no order, with gaps, and of many sizes. */
    for (size_t i = 0; pool->populated_size < pool->size; i++) {
        require(i < 200);
        assert_true(rte_mempool_populate_iova(pool, memory + i * 77 % 200 * chunk, RTE_BAD_IOVA,
                                              512 + i * 640 % (chunk - 512), NULL, NULL) > 0);
        if (i % 50 == 0)
            pass_round();
    }
    assert_true(pool->nb_mem_chunks > 100);
    pass_round();
    rte_mempool_free(pool);
    pool = NULL;
    rte_free(memory);
}

TEST(no_mbuf_crosses_a_page_end)
{
    create_full(4095, 2304);
    assert_objects_keep_to_their_pages(pool);
    assert_true(pool->nb_mem_chunks == 1 || rte_eal_iova_mode() == RTE_IOVA_PA);
}

static void list_object(struct rte_mempool *from __rte_unused, void *list, void *object,
                        unsigned index)
{
    ((void **)list)[index] = object;
}

/* Lists where `driver` puts objects of `size` in `memory`, and returns how many fit. */
static int lay_out(const char *driver, unsigned size, unsigned flags, char *memory, size_t bytes,
                   void **list)
{
    struct rte_mempool *laid =
        rte_mempool_create_empty("laid", 3000, size, 0, 0, SOCKET_ID_ANY, flags);

    require(laid != NULL && rte_mempool_set_ops_byname(laid, driver, NULL) == 0);

    int count = rte_mempool_populate_iova(laid, memory, RTE_BAD_IOVA, bytes, NULL, NULL);

    assert_int_equal(rte_mempool_obj_iter(laid, list_object, list), count);
    assert_int_equal(rte_mempool_avail_count(laid), count);
    rte_mempool_free(laid);
    return count;
}

TEST(objects_lie_where_the_ring_puts_them)
{
    const unsigned sizes[] = {8, 960, 2304, 4032, 4033, 9216, MIB, 2 * MIB - 64, 2 * MIB};
    const unsigned flags[] = {0, RTE_MEMPOOL_F_NO_SPREAD, RTE_MEMPOOL_F_NO_CACHE_ALIGN,
                              RTE_MEMPOOL_F_NO_IOVA_CONTIG};
    const size_t starts[] = {0, 64, 2 * MIB - 1000};
    char *memory = rte_malloc(NULL, 8 * MIB, 2 * MIB);
    void **ours = objects, **rings = objects + MOST / 2;

    require(memory != NULL);
    create(1, 8); /* or EAL would map and clear a page, of 1 GiB if it can, for each pool below */
    for (size_t i = 0; i < COUNT_OF(sizes) * COUNT_OF(flags) * COUNT_OF(starts); i++) {
        unsigned size = sizes[i % COUNT_OF(sizes)];
        unsigned flag = flags[i / COUNT_OF(sizes) % COUNT_OF(flags)];
        char *start = memory + starts[i / COUNT_OF(sizes) / COUNT_OF(flags)];
        int count = lay_out("ring_mp_mc", size, flag, start, 6 * MIB, rings);

        assert_true(count > 0);
        assert_int_equal(lay_out("hugeslab", size, flag, start, 6 * MIB, ours), count);
        assert_memory_equal(ours, rings, count * sizeof(*ours));
    }
    rte_free(memory);
}

static int take_in_rising_order(void *context __rte_unused)
{
    take_all((void *)1);
    for (unsigned i = 1; i < pool->size; i++)
        RTE_VERIFY((uintptr_t)objects[i - 1] < (uintptr_t)objects[i]);
    return 0;
}

TEST(a_new_pool_hands_out_its_lowest_addresses_first)
{
    const size_t chunk = 64 * KIB;
    char *memory = rte_zmalloc(NULL, 20 * chunk, 0);

    for (enum thread_kind taker = 0; taker < THREAD_KINDS; taker++) {
        create_full(4095, 2304);
        run_on(taker, take_in_rising_order, NULL);
        rte_mempool_free(pool);
    }
    create(4000, 100);
    for (size_t i = 0; pool->populated_size < pool->size; i++)
        require(i < 20 && rte_mempool_populate_iova(pool, memory + i * 7 % 20 * chunk, RTE_BAD_IOVA,
                                                    chunk, NULL, NULL) > 0);
    take_in_rising_order(NULL);
    rte_mempool_free(pool);
    pool = NULL;
    rte_free(memory);
}

TEST(a_pool_that_was_never_populated_is_empty)
{
    create(64, 64);
    assert_int_equal(rte_mempool_avail_count(pool), 0);
}

static atomic_bool stopping;
static atomic_ulong rounds;

static int race(void *context __rte_unused)
{
    void *burst[MAX_BURST];

    for (unsigned size = 0; !stopping; rounds++) {
        size = (size + 37) % min_size(MAX_BURST, pool->size / 4);
        if (take(burst, size + 1))
            give(burst, size + 1);
    }
    return 0;
}

/* One-way traffic, which is what moves objects from under a count. */
static void *_Atomic slots[32];

static int produce(void *context __rte_unused)
{
    void *object;

    for (size_t i = 0; !stopping; i = (i + 1) % COUNT_OF(slots))
        if (slots[i] == NULL && take(&object, 1))
            slots[i] = object;
    return 0;
}

static void consume(void)
{
    for (size_t i = 0; i < COUNT_OF(slots); i++) {
        void *object = atomic_exchange(&slots[i], NULL);

        if (object != NULL)
            give(&object, 1);
    }
}

static void *race_on_thread(void *registered)
{
    RTE_VERIFY(registered == NULL || rte_thread_register() == 0);
    race(NULL);
    rte_thread_unregister();
    return NULL;
}

/* One object stays out, so the pool must never read as full. */
TEST(the_count_is_never_too_high_while_others_work)
{
    const unsigned counts[] = {64, 8191};
    pthread_t threads[2];
    void *held;

    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        unsigned highest = 0;

        rte_mempool_free(pool);
        create_full(counts[i], 8);
        require(take(&held, 1));
        stopping = false;
        rounds = 0;
        for (uintptr_t j = 0; j < COUNT_OF(threads); j++)
            require(pthread_create(&threads[j], NULL, race_on_thread, (void *)j) == 0);
        rte_eal_remote_launch(i == 0 ? race : produce, NULL, WORKER);
        rte_eal_remote_launch(i == 0 ? produce : race, NULL, SPARE_LCORE);
        for (int reads = 0; reads < 200000 || rounds < 100000; reads++) {
            highest = RTE_MAX(highest, rte_mempool_avail_count(pool));
            consume();
        }
        stopping = true;
        rte_eal_mp_wait_lcore();
        for (size_t j = 0; j < COUNT_OF(threads); j++)
            pthread_join(threads[j], NULL);
        assert_in_range(highest, 1, counts[i] - 1);
        consume();
        give(&held, 1);
        pass_round();
    }
}

static int forget_pool(void **state __rte_unused)
{
    pool = NULL;
    return 0;
}

int main(int argc, char **argv)
{
#define POOL_TEST(name) cmocka_unit_test_setup_teardown(name, forget_pool, free_pool)
    const struct CMUnitTest driver[] = {
        POOL_TEST(any_thread_gets_every_object_after_others_freed_them),
        POOL_TEST(objects_may_come_in_many_chunks_and_later),
        POOL_TEST(no_mbuf_crosses_a_page_end),
        POOL_TEST(objects_lie_where_the_ring_puts_them),
        POOL_TEST(a_new_pool_hands_out_its_lowest_addresses_first),
        POOL_TEST(a_pool_that_was_never_populated_is_empty),
        POOL_TEST(the_count_is_never_too_high_while_others_work),
    };

    if (rte_eal_init(argc, argv) < 0)
        return EXIT_FAILURE;
    rte_srand(1);

    int failures = cmocka_run_group_tests(driver, NULL, NULL);

    rte_eal_cleanup();
    return failures != 0;
}
