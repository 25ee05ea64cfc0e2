/* SPDX-License-Identifier: BSD-3-Clause */
/* Which objects a mempool has, and which of them are out: what it takes to catch a bad put. */
#ifndef HSL_MEMPOOL_LEDGER_H
#define HSL_MEMPOOL_LEDGER_H

#include "mempool/driver.h"
#include "pool/table.h"

/*
 * A hash table with linear probing, at most half full, and never removed from. A word is 0, or an
 * object's address with the lowest bit set while it is out. No pointer is followed to judge it.
 */
struct ledger {
    struct table words;
    unsigned index_bits;
    struct driver_checks checks;
    uint64_t creator; /* the process in which the pointers of `checks` hold */
};

/* For up to `capacity` objects. NULL if `carve` fails. */
struct ledger *hsl_ledger_create(size_t capacity, const struct driver_checks *checks, carver *carve,
                                 void *context);

/* Enters a new object as free. One thread at a time, beside any other call. */
void hsl_ledger_add(struct ledger *ledger, const void *object);

void hsl_ledger_get(struct ledger *ledger, const void *object);

/* False after a report of misuse. `size` is that of the pool's objects. */
bool hsl_ledger_put(struct ledger *ledger, const void *object, size_t size);

#endif
