/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A parked lcore's cache is on offer. A thread that takes it acts for that lcore until it is empty.
 * If the owner wakes meanwhile it does not wait: it works as a thread without an lcore does, until
 * the loan has ended. Nor does it wait to detach: the handle is then free, but nobody attaches it
 * before the borrower has done.
 */
#include "lcore/cache.h"
#include "lcore/reclaim.h"

/* lcore->loan while nobody has borrowed the cache. */
#define AWAKE 0
#define PARKED 1
#define EMPTIED 2 /* and still parked */
/* During a loan it is the borrower's pid << PID_SHIFT | TAKEN, with what the owner has done since.
 */
#define TAKEN 4
#define WOKEN 8
#define ABANDONED 16 /* it has detached */
#define PID_SHIFT 8

static uint64_t taken_by(int pid)
{
    return (uint64_t)(uint32_t)pid << PID_SHIFT | TAKEN;
}

static void set_lent(struct lcore *lcore, bool lent)
{
    if (lent != lcore->lent) {
        lcore->lent = lent;
        hsl_handle_route(lcore);
    }
}

void hsl_lcore_park(struct hsl_lcore *hot)
{
    struct lcore *lcore = lcore_of(hot);
    uint64_t loan = atomic_load(&lcore->loan);

    while (HSL_UNLIKELY(loan != AWAKE)) {
        if (atomic_compare_exchange_weak(&lcore->loan, &loan, loan & ~(uint64_t)WOKEN))
            return;
    }
    /* Release: the cache. Pairs with the swap in hsl_park_empty(). */
    atomic_store_explicit(&lcore->loan, PARKED, memory_order_release);
}

/* True if the cache is out on loan, which `news` then tells the borrower. */
static bool wake(struct lcore *lcore, uint64_t news)
{
    uint64_t loan = atomic_load(&lcore->loan);

    while (loan != AWAKE &&
           !atomic_compare_exchange_weak(&lcore->loan, &loan, loan & TAKEN ? loan | news : AWAKE))
        continue;
    return loan & TAKEN;
}

void hsl_lcore_unpark(struct hsl_lcore *hot)
{
    set_lent(lcore_of(hot), wake(lcore_of(hot), WOKEN));
}

void hsl_park_abandon(struct lcore *lcore)
{
    if (!wake(lcore, ABANDONED))
        hsl_stacks_release_block(lcore);
}

bool hsl_park_is_awake(const struct lcore *lcore)
{
    return atomic_load(&lcore->loan) == AWAKE;
}

void hsl_park_review(struct lcore *lcore)
{
    set_lent(lcore, !hsl_park_is_awake(lcore));
}

static void empty_and_return(struct lcore *lcore)
{
    uint64_t loan = atomic_load(&lcore->loan);

    hsl_cache_flush(lcore);
    do {
        if (loan & ABANDONED)
            hsl_stacks_release_block(lcore);
    } while (!atomic_compare_exchange_weak(&lcore->loan, &loan,
                                           loan & (WOKEN | ABANDONED) ? AWAKE : EMPTIED));
}

bool hsl_park_empty(struct lcore *lcore, int pid)
{
    if (atomic_load(&lcore->loan) != PARKED ||
        !atomic_compare_exchange_strong(&lcore->loan, &(uint64_t){PARKED}, taken_by(pid)))
        return false;
    empty_and_return(lcore);
    return true;
}

void hsl_park_take_over(struct lcore *lcore, int dead, int pid)
{
    uint64_t loan = atomic_load(&lcore->loan), news = WOKEN | ABANDONED;

    while ((loan & ~news) == taken_by(dead)) {
        if (atomic_compare_exchange_weak(&lcore->loan, &loan, taken_by(pid) | (loan & news))) {
            empty_and_return(lcore);
            return;
        }
    }
}
