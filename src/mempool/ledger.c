/* SPDX-License-Identifier: BSD-3-Clause */
#include "mempool/ledger.h"

#include <stdio.h>
#include <stdlib.h>

#include <rte_cycles.h>

#define OUT ((uint64_t)1)

/* Not the pid, which processes in two containers can share. */
static uint64_t this_process;

RTE_INIT(name_this_process)
{
    this_process = rte_rdtsc();
}

struct ledger *hsl_ledger_create(size_t capacity, const struct driver_checks *checks, carver *carve,
                                 void *context)
{
    size_t words = rte_align64pow2(2 * capacity);
    struct ledger *ledger = carve(context, sizeof(*ledger));

    if (ledger == NULL || !table_format(&ledger->words, words, carve, context))
        return NULL;
    for (size_t index = 0; index < words; index++)
        POKE(*table_word(&ledger->words, index), 0);
    ledger->index_bits = __builtin_ctzll(words);
    ledger->checks = *checks;
    ledger->creator = this_process;
    return ledger;
}

/* The object's word, or else the empty one where it would go. Fibonacci hashing. */
static _Atomic uint64_t *find(const struct ledger *ledger, const void *object)
{
    size_t index = (uintptr_t)object * 0x9e3779b97f4a7c15 >> (64 - ledger->index_bits);

    for (;; index = (index + 1) % ((size_t)1 << ledger->index_bits)) {
        _Atomic uint64_t *word = table_word(&ledger->words, index);
        uint64_t address = atomic_load(word) & ~OUT;

        if (address == 0 || address == (uintptr_t)object)
            return word;
    }
}

void hsl_ledger_add(struct ledger *ledger, const void *object)
{
    atomic_store(find(ledger, object), (uintptr_t)object);
}

void hsl_ledger_get(struct ledger *ledger, const void *object)
{
    atomic_fetch_or(find(ledger, object), OUT);
}

static void report(const struct ledger *ledger, enum hsl_misuse_kind kind, const void *object,
                   size_t size)
{
    if (ledger->creator == this_process) {
        ledger->checks.report(ledger->checks.heap, kind, object, size);
        return;
    }
    fprintf(stderr, "hugeslab: %p: %s put into a mempool of another process\n", object,
            kind == HSL_MISUSE_DOUBLE_FREE ? "double" : "foreign");
    abort();
}

bool hsl_ledger_put(struct ledger *ledger, const void *object, size_t size)
{
    _Atomic uint64_t *word = find(ledger, object);

    if (object == NULL || (atomic_load(word) & ~OUT) != (uintptr_t)object) {
        report(ledger, HSL_MISUSE_FOREIGN_POINTER, object, 0);
        return false;
    }
    /* Of two racing puts, one finds the bit gone. */
    if ((atomic_fetch_and(word, ~OUT) & OUT) == 0) {
        report(ledger, HSL_MISUSE_DOUBLE_FREE, object, size);
        return false;
    }
    return true;
}
