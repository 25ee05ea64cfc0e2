/* SPDX-License-Identifier: BSD-3-Clause */
#include "pool/elastic.h"

#include "lcore/reclaim.h"
#include "pool/callbacks.h"
#include "pool/registry.h"
#include "pool/room.h"
#include "pool/spans.h"

/* On the shelves of all a heap's elastic pools. This bounds the time that giving back takes. */
#define MOST_WAITING 4096
/* Objects that leave a shelf at a time. Others cannot see them then. */
#define BATCH 128
/* A get gives up after this many searches for objects that were put behind its back. */
#define SEARCHES 8
/* Slabs after which giving back pauses, since they may be enough. */
#define ENOUGH_SLABS SUPERSLAB_SLABS

/* Splits up to BATCH objects by where they belong. */
struct sorted {
    void *guaranteed[BATCH], *grown[BATCH];
    uint32_t numbers[BATCH]; /* of the grown ones' spans */
    size_t guaranteed_count, grown_count;
};

/* In two passes, so that the cache misses of scattered objects overlap. */
static void sort(const struct pool *pool, void *const *objects, size_t count, struct sorted *sorted)
{
    const struct descriptor *slabs[BATCH];

    for (size_t i = 0; i < count; i++) {
        slabs[i] = run_descriptor(run_at(&pool->shared->regions, objects[i]));
        prefetch_to_write(slabs[i]);
    }
    sorted->guaranteed_count = sorted->grown_count = 0;
    for (size_t i = 0; i < count; i++) {
        size_t range = PEEK(slabs[i]->range_index);

        if (range < pool->range_count) {
            sorted->guaranteed[sorted->guaranteed_count++] = objects[i];
        } else {
            hsl_pool_spans_prefetch(pool, range - pool->range_count);
            sorted->numbers[sorted->grown_count] = (uint32_t)(range - pool->range_count);
            sorted->grown[sorted->grown_count++] = objects[i];
        }
    }
}

static size_t give_grown(struct pool_user *user, struct pool *pool, const struct sorted *sorted)
{
    for (size_t i = 0; i < sorted->grown_count;)
        i += hsl_pool_spans_give(user, pool, sorted->numbers[i], sorted->grown + i,
                                 sorted->grown_count - i);
    return sorted->grown_count;
}

/* Sends objects to the pile or to their spans. Returns how many went to spans. */
static size_t send_home(struct pool_user *user, struct pool *pool, void *const *objects,
                        size_t count)
{
    struct sorted sorted;
    size_t grown = 0;

    for (size_t done = 0; done < count; done += BATCH) {
        sort(pool, objects + done, min_size(count - done, BATCH), &sorted);
        if (sorted.guaranteed_count != 0)
            hsl_depot_put(&pool->depot, NULL, sorted.guaranteed, sorted.guaranteed_count);
        grown += give_grown(user, pool, &sorted);
    }
    return grown;
}

/* Guaranteed objects move first and stay counted, so that a get which misses them looks again. */
size_t hsl_elastic_trim(struct pool_user *user, struct pool *pool, struct shelf *shelf, size_t keep)
{
    size_t size = shelf_size(shelf), grown = 0;

    /* Counted once, since its owner may be adding more. */
    for (size_t excess = size - min_size(size, keep), moved; excess != 0; excess -= moved) {
        void *batch[BATCH];
        struct sorted sorted;

        if ((moved = shelf_steal(shelf, batch + BATCH, min_size(excess, BATCH))) == 0)
            break;
        sort(pool, batch + BATCH - moved, moved, &sorted);
        hsl_pile_push(&pool->depot.pile, sorted.guaranteed, sorted.guaranteed_count);
        depot_count_leaving(&pool->depot, sorted.grown_count);
        grown += give_grown(user, pool, &sorted);
    }
    return grown;
}

/* Visits the heap's elastic pools until `visit` returns false. */
static void for_each_pool(struct pool_user *user, enum pin_kind kind,
                          bool (*visit)(struct pool_user *, struct pool *, void *), void *context)
{
    struct pool_directory *directory = &user->heap->shared->pool_directory;
    struct registrar registrar = hsl_pool_registrar(user->heap->shared, user->heap->pid);
    bool more = true;

    for (unsigned base = 0; base < registry_ids_used(registrar.registry); base += 64) {
        for (uint64_t bits = atomic_load(&directory->elastic[base / 64]); bits != 0 && more;
             bits &= bits - 1) {
            struct pin pin =
                hsl_registry_pin(&registrar, base + (unsigned)__builtin_ctzll(bits), kind);

            if (pin.item == NULL)
                continue;
            more = !pool_is_elastic(pool_of_item(pin.item)) ||
                   visit(user, pool_of_item(pin.item), context);
            hsl_registry_unpin(&registrar, pin);
        }
    }
}

static bool count_shelves(struct pool_user *user, struct pool *pool, void *total)
{
    (void)user;
    *(size_t *)total += (size_t)atomic_load(&pool->spans.shelves);
    return true;
}

static bool limit_shelves(struct pool_user *user, struct pool *pool, void *total)
{
    size_t limit = min_size(MOST_WAITING / max_size(*(size_t *)total, 1), pool->depot.shelf_slots);

    atomic_store(&pool->spans.shelf_limit, limit);
    FOR_EACH_SHELF(shelf, &pool->depot)
    {
        if (atomic_load(&shelf->limit) > limit) {
            POKE(shelf->limit, (uint32_t)limit);
            hsl_elastic_trim(user, pool, shelf, limit);
        }
    }
    return true;
}

void hsl_elastic_share_shelves(const struct hsl_heap *heap, struct lcore *lcore)
{
    struct pool_user user = {.heap = heap, .lcore = lcore};
    size_t total = 0;

    for_each_pool(&user, PIN_TO_READ, count_shelves, &total);
    for_each_pool(&user, PIN_TO_WORK, limit_shelves, &total);
}

static void note_shed(struct pool *pool, size_t objects)
{
    if (objects != 0 && !pool_is_draining(pool))
        count_add(&pool->spans.shed, (int64_t)objects);
}

/* It looks again after a store, which could have undone that of limit_shelves(). */
static size_t adopt_limit(const struct pool *pool, struct shelf *shelf)
{
    for (;;) {
        size_t limit = pool_is_draining(pool) ? 0 : atomic_load(&pool->spans.shelf_limit);

        if (atomic_load(&shelf->limit) == limit)
            return limit;
        atomic_store(&shelf->limit, (uint32_t)limit);
    }
}

void hsl_elastic_store(struct pool_user *user, struct pool *pool, struct pool_cache *cache,
                       void *const *objects, size_t count)
{
    if (cache == NULL) {
        note_shed(pool, send_home(user, pool, objects, count));
        return;
    }
    if (!cache->shelving) {
        cache->shelving = true;
        atomic_fetch_add(&pool->spans.shelves, 1);
        hsl_elastic_share_shelves(user->heap, user->lcore);
    }
    size_t limit = adopt_limit(pool, cache->shelf), shelved = min_size(count, limit);
    size_t shed = send_home(user, pool, objects, count - shelved);

    /* Room for a batch at least, so that the next puts need not come here. */
    if (shelf_size(cache->shelf) > limit - shelved)
        shed += hsl_elastic_trim(user, pool, cache->shelf,
                                 limit - max_size(shelved, min_size(BATCH, limit / 2)));
    if (shelved != 0) {
        shelf_push(cache->shelf, objects + count - shelved, shelved);
        shelf_count_puts(cache->shelf, shelved);
    }
    note_shed(pool, shed);
}

struct shortage {
    const struct node *node;
    const struct budget *budget; /* if there is no node */
};

static void flush_own_caches(struct pool_user *user, struct pool *pool)
{
    struct pool_cache *cache = pool_cache_of(pool, user->lcore->hot.id);
    const struct pool_callbacks *callbacks = hsl_pool_callbacks(user->heap, pool);

    if (cache == NULL || cache->refilling)
        return;
    if (callbacks != NULL && callbacks->flush != NULL && !pool->checked)
        callbacks->flush(pool->embedder);
    hsl_pool_cache_empty(user, pool, cache);
}

static bool give_back(struct pool_user *user, struct pool *pool, void *context)
{
    const struct shortage *shortage = context;
    int64_t before = PEEK(pool->slabs);

    if ((shortage->node != NULL ? pool->node != shortage->node
                                : pool->budget != shortage->budget) ||
        PEEK(pool->spans.objects.now) == 0)
        return true;
    if (user->lcore != NULL)
        flush_own_caches(user, pool);
    /* An embedder's flush comes back in as another call, with a count of its own. */
    user->released += PEEK(pool->slabs) < before;
    while (user->released < ENOUGH_SLABS && hsl_pool_spans_end_idle(user, pool))
        continue;
    FOR_EACH_SHELF(shelf, &pool->depot)
    {
        for (size_t left = shelf_size(shelf); left != 0 && user->released < ENOUGH_SLABS;)
            hsl_elastic_trim(user, pool, shelf, left -= min_size(left, BATCH));
    }
    return user->released < ENOUGH_SLABS;
}

static bool relieve(const struct hsl_heap *heap, struct lcore *lcore, struct shortage shortage)
{
    struct pool_user user = {.heap = heap, .lcore = lcore};

    for_each_pool(&user, PIN_TO_WORK, give_back, &shortage);
    return user.released != 0;
}

bool hsl_pools_give_back(const struct hsl_heap *heap, struct lcore *lcore, const struct node *node)
{
    return relieve(heap, lcore, (struct shortage){.node = node});
}

bool hsl_pools_charge(const struct hsl_heap *heap, struct lcore *lcore, struct budget *budget,
                      size_t granules)
{
    unsigned number = budget->hot.number;

    while (!hsl_budget_charge(budget, lcore, granules)) {
        if (!(atomic_load(&heap->shared->pool_directory.budgets[number / 64]) >> number % 64 & 1) ||
            !relieve(heap, lcore, (struct shortage){.budget = budget}))
            return false;
        count_add(&budget->refusals, -1);
    }
    return true;
}

bool hsl_pools_make_room(const struct hsl_heap *heap, struct lcore *lcore, struct node *node,
                         unsigned *step)
{
    if ((*step)++ != 0)
        return hsl_pools_give_back(heap, lcore, node);
    hsl_reclaim_all(node, lcore_if_ready(lcore), heap->pid);
    return true;
}

/* Refuses at once a get that would grow the pool by many spans, and then have to undo that. */
static bool could_grow(const struct pool *pool, size_t missing, enum refusal *refusal)
{
    const struct pool_spans *spans = &pool->spans;
    const struct pool_shape shape = {
        .count = missing, .stride = pool->stride, .align = spans->align};

    *refusal = REFUSED_BY_POOL;
    if (missing > pool->max_count - pool->count - (size_t)PEEK(spans->objects.now) &&
        missing > spans->capacity)
        return false;
    *refusal = REFUSED_BY_HEAP;
    return missing * pool->stride <= SUPERSLAB_BYTES ||
           hsl_pool_has_room(&pool->node->arena, &shape, 0);
}

/* Adds to the `got` objects what can be had without asking others to give memory back. */
static size_t gather(struct pool_user *user, struct pool *pool, struct shelf *shelf, void **objects,
                     size_t got, size_t least, size_t most, enum refusal *refusal)
{
    got += hsl_depot_get(&pool->depot, shelf, objects + got, 1, most - got);
    /* The depot looks at every shelf only when it has found nothing nearer. */
    for (size_t more = got; got < least && more != 0; got += more)
        more = hsl_depot_get(&pool->depot, shelf, objects + got, 1, most - got);
    if (got < least)
        got += hsl_pool_spans_take(pool, objects + got, most - got);
    if (got < least && could_grow(pool, least - got, refusal)) {
        for (size_t more = 1; got < least && more != 0; got += more)
            more = hsl_pool_spans_grow(user, pool, objects + got, most - got, refusal);
    }
    return got;
}

size_t hsl_elastic_fetch(struct pool_user *user, struct pool *pool, struct pool_cache *cache,
                         void **objects, size_t least, size_t most)
{
    struct shelf *shelf = cache != NULL ? cache->shelf : NULL;
    enum refusal refusal = REFUSED_BY_POOL;
    unsigned step = 0, searches = 0;
    size_t got = 0;

    if (least > pool->max_count)
        return 0;
    if (PEEK(pool->spans.shed) != 0)
        POKE(pool->spans.shed, 0);
    if (cache != NULL)
        cache->refilling = true;
    do {
        got = gather(user, pool, shelf, objects, got, least, most, &refusal);
    } while (got < least && ((refusal == REFUSED_BY_HEAP &&
                              hsl_pools_make_room(user->heap, user->lcore, pool->node, &step)) ||
                             (searches++ < SEARCHES && pool_available(pool) >= least - got)));
    if (cache != NULL)
        cache->refilling = false;
    if (got >= least)
        return got;
    if (got != 0)
        hsl_elastic_store(user, pool, cache, objects, got);
    return 0;
}

static bool recover(struct pool_user *user, struct pool *pool, void *dead_pid)
{
    hsl_pool_spans_recover(user, pool, *(int *)dead_pid);
    return true;
}

void hsl_pools_recover(const struct hsl_heap *heap, int dead_pid)
{
    struct registrar registrar = hsl_pool_registrar(heap->shared, heap->pid);

    hsl_registry_recover(&registrar, dead_pid);
    for_each_pool(&(struct pool_user){.heap = heap}, PIN_TO_WORK, recover, &dead_pid);
}
