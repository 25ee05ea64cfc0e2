/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/registry.h"

#include <string.h>

/* In the order of an entry's life. A state has a pid in the phases that one process must finish. */
enum phase {
    FREE,
    RESERVED, /* has a pid; `item` is not yet valid */
    BUILDING, /* has a pid */
    PUBLISHED,
    CLOSED,    /* waits for the pins to work */
    STRIPPING, /* has a pid */
    STRIPPED,  /* waits for the pins to read */
};

#define PHASE_MASK 7u
#define ONE_GENERATION (PHASE_MASK + 1)
#define ANY_PIN (PIN_TO_READ | PIN_TO_WORK)

static enum phase phase_of(uint64_t state)
{
    return state & PHASE_MASK;
}

/* Counts the uses of an id, so that a late compare-and-swap cannot hit a later item. */
static uint32_t generation_of(uint64_t state)
{
    return (uint32_t)state & ~PHASE_MASK;
}

static int pid_of(uint64_t state_or_pin)
{
    return (int)(state_or_pin >> 32);
}

static uint64_t with_pid(int pid, uint32_t low_half)
{
    return (uint64_t)(uint32_t)pid << 32 | low_half;
}

/* Takes an entry from `*state` to `phase`, unless another thread moved it first. */
static bool advance(struct registry_entry *entry, uint64_t *state, enum phase phase, int pid)
{
    uint64_t next = with_pid(pid, generation_of(*state) | phase);

    if (!atomic_compare_exchange_strong(&entry->state, state, next))
        return false;
    *state = next;
    return true;
}

static void note_used(_Atomic uint32_t *used, unsigned index)
{
    uint32_t seen = atomic_load(used);

    while (seen <= index && !atomic_compare_exchange_weak(used, &seen, index + 1))
        continue;
}

static unsigned id_of(uint64_t pin)
{
    return (uint32_t)pin >> 2;
}

static bool is_pinned(const struct registry *registry, unsigned id, unsigned kinds)
{
    for (unsigned slot = 0, used = atomic_load(&registry->pins_used); slot < used; slot++) {
        uint64_t pin = atomic_load(&registry->pins[slot]);

        if (pin & kinds && id_of(pin) == id)
            return true;
    }
    return false;
}

/*
 * Disposes of a closed item as far as its pins allow. A thread changes a phase and then reads the
 * pins, or changes a pin and then reads the phase, so of two such threads one sees the other.
 */
static void settle(const struct registrar *registrar, unsigned id)
{
    struct registry_entry *entry = &registrar->registry->entries[id];
    uint64_t state = atomic_load(&entry->state);

    if (phase_of(state) == CLOSED && !is_pinned(registrar->registry, id, PIN_TO_WORK) &&
        advance(entry, &state, STRIPPING, registrar->pid)) {
        if (registrar->strip != NULL)
            registrar->strip(atomic_load(&entry->item));
        advance(entry, &state, STRIPPED, 0);
    }
    if (phase_of(state) == STRIPPED && !is_pinned(registrar->registry, id, ANY_PIN)) {
        struct registry_item *item = atomic_load(&entry->item);

        if (advance(entry, &state, FREE, 0))
            registrar->end(item);
    }
}

struct pin hsl_registry_pin(const struct registrar *registrar, unsigned id, enum pin_kind kind)
{
    struct registry *registry = registrar->registry;
    struct registry_entry *entry = &registry->entries[id];
    struct pin pin = {.id = id};

    if (phase_of(atomic_load(&entry->state)) != PUBLISHED)
        return pin;
    for (;; pin.slot++) {
        if (pin.slot == REGISTRY_PINS)
            return pin;
        note_used(&registry->pins_used, pin.slot);
        if (atomic_compare_exchange_strong(&registry->pins[pin.slot], &(uint64_t){0},
                                           with_pid(registrar->pid, id << 2 | kind)))
            break;
    }
    if (phase_of(atomic_load(&entry->state)) == PUBLISHED)
        pin.item = atomic_load(&entry->item);
    else
        hsl_registry_unpin(registrar, pin);
    return pin;
}

void hsl_registry_unpin(const struct registrar *registrar, struct pin pin)
{
    atomic_store(&registrar->registry->pins[pin.slot], 0);
    settle(registrar, pin.id);
}

struct registry_item *hsl_registry_find(const struct registrar *registrar, const char *name)
{
    unsigned ids = name != NULL && name[0] != '\0' ? registry_ids_used(registrar->registry) : 0;

    for (unsigned id = 0; id < ids; id++) {
        struct pin pin = hsl_registry_pin(registrar, id, PIN_TO_READ);

        if (pin.item == NULL)
            continue;
        bool found = strcmp(pin.item->name, name) == 0;

        hsl_registry_unpin(registrar, pin);
        if (found)
            return pin.item;
    }
    return NULL;
}

unsigned hsl_registry_reserve(const struct registrar *registrar)
{
    unsigned id;

    for (id = 0; id < REGISTRY_IDS; id++) {
        _Atomic uint64_t *place = &registrar->registry->entries[id].state;
        uint64_t state = atomic_load(place);
        uint64_t next = with_pid(registrar->pid, generation_of(state) + ONE_GENERATION + RESERVED);

        if (phase_of(state) != FREE)
            continue;
        note_used(&registrar->registry->ids_used, id);
        if (atomic_compare_exchange_strong(place, &state, next))
            break;
    }
    return id;
}

void hsl_registry_fill(const struct registrar *registrar, unsigned id, struct registry_item *item)
{
    struct registry_entry *entry = &registrar->registry->entries[id];

    atomic_store(&entry->item, item);
    advance(entry, &(uint64_t){atomic_load(&entry->state)}, BUILDING, registrar->pid);
}

/* Publishes the item that won its name last, in case its creator has stopped just after winning. */
static uint64_t publish_latest(struct registry *registry)
{
    uint64_t latest = atomic_load(&registry->latest);
    struct registry_entry *entry = &registry->entries[(uint32_t)latest];
    uint64_t state = atomic_load(&entry->state);

    if (phase_of(state) == BUILDING && generation_of(state) == latest >> 32)
        advance(entry, &state, PUBLISHED, 0);
    return latest;
}

/* The swap of `latest` succeeds only if no item has won a name since the search began. */
bool hsl_registry_publish(const struct registrar *registrar, unsigned id)
{
    struct registry *registry = registrar->registry;
    struct registry_entry *entry = &registry->entries[id];
    uint64_t state = atomic_load(&entry->state), latest;

    do {
        latest = publish_latest(registry);
        if (hsl_registry_find(registrar, atomic_load(&entry->item)->name) != NULL)
            return false;
    } while (!atomic_compare_exchange_strong(&registry->latest, &latest,
                                             (uint64_t)generation_of(state) << 32 | id));
    advance(entry, &state, PUBLISHED, 0);
    return true;
}

static void close_from(const struct registrar *registrar, unsigned id, uint64_t state)
{
    advance(&registrar->registry->entries[id], &state, phase_of(state) == RESERVED ? FREE : CLOSED,
            0);
}

void hsl_registry_close(const struct registrar *registrar, unsigned id)
{
    close_from(registrar, id, atomic_load(&registrar->registry->entries[id].state));
    settle(registrar, id);
}

bool hsl_registry_is_worked_on(const struct registrar *registrar, unsigned id)
{
    const struct registry *registry = registrar->registry;

    for (unsigned slot = 0, used = atomic_load(&registry->pins_used); slot < used; slot++) {
        if (atomic_load(&registry->pins[slot]) == with_pid(registrar->pid, id << 2 | PIN_TO_WORK))
            return true;
    }
    return false;
}

bool hsl_registry_is_closing(const struct registry *registry)
{
    for (unsigned id = 0, ids = registry_ids_used(registry); id < ids; id++) {
        if (phase_of(atomic_load(&registry->entries[id].state)) >= CLOSED)
            return true;
    }
    return false;
}

void hsl_registry_recover(const struct registrar *registrar, int dead_pid)
{
    struct registry *registry = registrar->registry;

    for (unsigned slot = 0, used = atomic_load(&registry->pins_used); slot < used; slot++) {
        uint64_t pin = atomic_load(&registry->pins[slot]);

        if (pid_of(pin) == dead_pid)
            atomic_compare_exchange_strong(&registry->pins[slot], &pin, 0);
    }
    publish_latest(registry);
    for (unsigned id = 0, ids = registry_ids_used(registry); id < ids; id++) {
        uint64_t state = atomic_load(&registry->entries[id].state);

        if (pid_of(state) == dead_pid)
            close_from(registrar, id, state);
        if (phase_of(state) != FREE && phase_of(state) != PUBLISHED)
            settle(registrar, id);
    }
}
