/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Memory in which every access is seen and every write can be undone, and fibers to run in it.
 *
 * Code compiled with -fsanitize=thread calls a function before each load and store, and in place of
 * each atomic operation. hooks.c supplies those functions instead of the sanitizer, so the engine
 * runs as it is written. Stacks and globals lie outside the world: fibers share nothing there.
 */
#ifndef TESTS_PROOFS_WORLD_H
#define TESTS_PROOFS_WORLD_H

#include "rig.h"

#define WORLD_BYTES (256 * MIB)
#define MAX_FIBERS 3
#define MAIN_FIBER MAX_FIBERS

/* How a place is accessed. */
enum {
    READS = 1,
    WRITES = 2,
    ATOMIC = 4,
};

/* If set, runs before each access to the world. It may switch fibers. */
extern void (*world_observer)(const void *address, size_t bytes, unsigned how);

/* Starts a new, empty world. */
void world_reset(void);

/* Zeroed, on a 2 MiB boundary. */
void *world_map(size_t bytes);
size_t world_offset(const void *address);

/* Rewinding puts back all that was written since the last mark. */
void world_mark(void);
void world_rewind(void);

/* Equal for equal contents, under one mark. */
uint64_t world_hash(void);

/* Of every word, however it was written: it shows a write that no hook saw. Slow. */
uint64_t world_checksum(void);

/* For hooks.c. Any address. */
void world_access(const void *address, size_t bytes, unsigned how);

/* `body` starts at the first switch to the fiber, and ends by switching away for good. */
void fiber_prepare(unsigned fiber, void (*body)(void));
void fiber_switch(unsigned fiber);
unsigned fiber_current(void);

static inline uint64_t hash_add(uint64_t hash, uint64_t value)
{
    uint64_t state = hash * 0xd6e8feb86659fd93 + value;

    return random_below(&state, UINT64_MAX);
}

#endif
