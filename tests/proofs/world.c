/* SPDX-License-Identifier: BSD-3-Clause */
#include "world.h"

#include <sys/mman.h>
#include <ucontext.h>

#define WORLD_WORDS (WORLD_BYTES / sizeof(uint64_t))
#define STACK_BYTES (256 * KIB)

struct change {
    size_t word;
    uint64_t was;
};

void (*world_observer)(const void *address, size_t bytes, unsigned how);

static uint64_t *world;
static size_t mapped;
static struct change *changes; /* the first write to each word since the mark */
static size_t change_count;
static bool *changed;

static ucontext_t contexts[MAX_FIBERS + 1];
static unsigned current = MAIN_FIBER;

void world_reset(void)
{
    if (world == NULL) {
        world = (void *)rig_map(WORLD_BYTES);
        changes = (void *)rig_map(WORLD_WORDS * sizeof(*changes));
        changed = (void *)rig_map(WORLD_WORDS * sizeof(*changed));
    }
    world_mark();
    verify(madvise(world, mapped, MADV_DONTNEED) == 0, "cannot clear the world");
    mapped = 0;
}

void *world_map(size_t bytes)
{
    char *memory = (char *)world + mapped;

    mapped += align_up(bytes, 2 * MIB);
    verify(mapped <= WORLD_BYTES, "the world is full");
    return memory;
}

size_t world_offset(const void *address)
{
    return (uintptr_t)address - (uintptr_t)world;
}

void world_mark(void)
{
    while (change_count > 0)
        changed[changes[--change_count].word] = false;
}

void world_rewind(void)
{
    for (size_t i = 0; i < change_count; i++)
        world[changes[i].word] = changes[i].was;
    world_mark();
}

/* A sum, so neither the order of the writes counts nor one that changed nothing. */
uint64_t world_hash(void)
{
    uint64_t hash = 0;

    for (size_t i = 0; i < change_count; i++) {
        size_t word = changes[i].word;

        if (world[word] != changes[i].was)
            hash += hash_add(word, world[word]);
    }
    return hash;
}

uint64_t world_checksum(void)
{
    uint64_t sum = 0;

    for (size_t word = 0; word < mapped / sizeof(*world); word++)
        sum += world[word] != 0 ? hash_add(word, world[word]) : 0;
    return sum;
}

void world_access(const void *address, size_t bytes, unsigned how)
{
    size_t offset = (uintptr_t)address - (uintptr_t)world;

    if (offset >= mapped || bytes == 0)
        return;
    if (world_observer != NULL)
        world_observer(address, bytes, how);
    if (!(how & WRITES))
        return;
    for (size_t word = offset / sizeof(*world); word * sizeof(*world) < offset + bytes; word++) {
        if (!changed[word])
            changes[change_count++] = (struct change){word, world[word]};
        changed[word] = true;
    }
}

void fiber_prepare(unsigned fiber, void (*body)(void))
{
    static char stacks[MAX_FIBERS][STACK_BYTES];
    ucontext_t *context = &contexts[fiber];

    if (context->uc_stack.ss_sp == NULL)
        getcontext(context);
    context->uc_stack = (stack_t){.ss_sp = stacks[fiber], .ss_size = STACK_BYTES};
    makecontext(context, body, 0);
}

void fiber_switch(unsigned fiber)
{
    unsigned from = current;

    current = fiber;
    if (fiber != from)
        swapcontext(&contexts[from], &contexts[fiber]);
}

unsigned fiber_current(void)
{
    return current;
}
