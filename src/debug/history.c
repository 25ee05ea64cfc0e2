/* SPDX-License-Identifier: BSD-3-Clause */
#include "debug/history.h"

#include <stdio.h>

#include "base/atomic.h"
#include "debug/place.h"

/* An entry goes by its object's address, so busy addresses do not push out the quiet ones. */
#define ENTRY_BITS (HSL_CHECKED ? 16 : 1)
#define BEING_WRITTEN UINT64_MAX

/* A sequence lock that nobody waits for: a writer or reader that finds it taken does without. */
static struct entry {
    _Atomic uint64_t serial;
    _Atomic(const void *) object, allocated_at, freed_at;
    _Atomic size_t size;
} entries[1 << ENTRY_BITS];

static _Atomic uint64_t serials;

void hsl_history_prepare(void)
{
    for (size_t i = 0; i < COUNT_OF(entries); i += 64)
        atomic_fetch_add(&entries[i].size, 0);
}

void hsl_history_add(const struct life *life)
{
    struct entry *entry =
        &entries[(uintptr_t)life->object * 0x9e3779b97f4a7c15 >> (64 - ENTRY_BITS)];

    if (atomic_exchange(&entry->serial, BEING_WRITTEN) == BEING_WRITTEN)
        return;
    entry->object = life->object;
    entry->size = life->size;
    entry->allocated_at = life->allocated_at;
    entry->freed_at = life->freed_at;
    entry->serial = ++serials;
}

struct life hsl_history_find(const void *address)
{
    struct life latest = {0};
    uint64_t latest_serial = 0;

    for (const struct entry *entry = entries; entry < entries + COUNT_OF(entries); entry++) {
        uint64_t serial = entry->serial;
        struct life life = {entry->object, entry->size, entry->allocated_at, entry->freed_at};

        if (serial > latest_serial && serial != BEING_WRITTEN && serial == entry->serial &&
            (uintptr_t)address - (uintptr_t)life.object < max_size(life.size, 1)) {
            latest = life;
            latest_serial = serial;
        }
    }
    return latest;
}

void hsl_history_describe(const struct life *life, char text[LIFE_TEXT_SIZE])
{
    struct place allocated = hsl_place_of((uintptr_t)life->allocated_at);
    struct place freed = hsl_place_of((uintptr_t)life->freed_at);

    snprintf(text, LIFE_TEXT_SIZE,
             "; the %zu bytes at %p were allocated at %s+%#zx and freed at %s+%#zx", life->size,
             life->object, allocated.file, allocated.offset, freed.file, freed.offset);
}
