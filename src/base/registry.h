/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Items in shared memory, by id and by unique name. No call waits for another thread, and whatever
 * a process holds here bears its pid, so that it can be taken back after a kill.
 *
 * An item's life is reserve, fill, publish, close. Threads that come by an item through the
 * registry pin it (a hazard pointer), and whoever lets go of a closed item last disposes of it.
 */
#ifndef HSL_BASE_REGISTRY_H
#define HSL_BASE_REGISTRY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define REGISTRY_IDS 1024
#define REGISTRY_PINS 1024 /* held at one time, over all threads */
#define REGISTRY_NAME_SIZE 32

/* A member of every item. Constant once published. An empty name is no name. */
struct registry_item {
    char name[REGISTRY_NAME_SIZE];
};

/* All zeros is an empty registry. */
struct registry {
    _Atomic uint64_t latest; /* the last item to win its name: its generation << 32 | its id */
    _Atomic uint32_t ids_used, pins_used; /* the most at one time: searches end there */
    struct registry_entry {
        _Atomic uint64_t state; /* pid << 32 | generation << 3 | phase */
        _Atomic(struct registry_item *) item;
    } entries[REGISTRY_IDS];
    _Atomic uint64_t pins[REGISTRY_PINS]; /* 0, or pid << 32 | id << 2 | kind */
};

/* A registry as one process uses it. */
struct registrar {
    struct registry *registry;
    int pid;
    /*
     * Optional. Releases what readers never look at, once nobody works on the closed item. It is
     * called again if its caller is killed, and also for an item that was never completed.
     */
    void (*strip)(struct registry_item *item);
    /* Releases the rest, once no pin is left. */
    void (*end)(struct registry_item *item);
};

enum pin_kind {
    PIN_TO_READ = 1, /* holds back `end` */
    PIN_TO_WORK = 2, /* holds back `strip` too */
};

struct pin {
    struct registry_item *item; /* NULL: there is none, and nothing to unpin */
    unsigned id, slot;
};

/* No item has ever had this id or a higher one. */
static inline unsigned registry_ids_used(const struct registry *registry)
{
    return atomic_load(&registry->ids_used);
}

/* Returns a free id, now the caller's, or REGISTRY_IDS. */
unsigned hsl_registry_reserve(const struct registrar *registrar);

/* Gives a reserved id its item, which `strip` and `end` can handle from here on. */
void hsl_registry_fill(const struct registrar *registrar, unsigned id, struct registry_item *item);

/*
 * Makes a complete item visible. False if its name is taken, and the caller then closes it. Of any
 * number that publish one name exactly one succeeds, and the others can find its item at once.
 */
bool hsl_registry_publish(const struct registrar *registrar, unsigned id);

/* Frees the name at once, and the item and its id when their pins have gone. Published or not. */
void hsl_registry_close(const struct registrar *registrar, unsigned id);

/* The published item with that name, or NULL. */
struct registry_item *hsl_registry_find(const struct registrar *registrar, const char *name);

/* Keeps the published item with that id from being disposed of until the unpin. */
struct pin hsl_registry_pin(const struct registrar *registrar, unsigned id, enum pin_kind kind);
void hsl_registry_unpin(const struct registrar *registrar, struct pin pin);

/* Whether a thread of this process has a pin to work on that id. */
bool hsl_registry_is_worked_on(const struct registrar *registrar, unsigned id);

/* Whether some item is closed, but not yet disposed of. */
bool hsl_registry_is_closing(const struct registry *registry);

/* Drops the pins of a dead process, and disposes of what it was making or ending. */
void hsl_registry_recover(const struct registrar *registrar, int dead_pid);

#endif
