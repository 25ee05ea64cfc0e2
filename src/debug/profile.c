/* SPDX-License-Identifier: BSD-3-Clause */
#include "debug/profile.h"

#define WINDOW_SLOTS 16

/* A whole stack gives up early, which leaves entries for the calling sites that come later. */
#define STACK_PROBES 8
#define CALLER_PROBES 128

struct sample {
    uint64_t weight, parts;
    uint32_t site;
};

/*
 * An object's address picks one window, and a search reads all of it, so a removal leaves no
 * tombstone. Whoever put an address into a slot owns the sample beside it.
 */
struct window {
    alignas(CACHE_LINE) _Atomic(const void *) objects[WINDOW_SLOTS];
    struct sample samples[WINDOW_SLOTS];
};

static struct window *windows_of(const struct profile *profile)
{
    return (struct window *)(profile + 1);
}

static struct site *sites_of(const struct profile *profile)
{
    return (struct site *)(windows_of(profile) + profile->window_count);
}

struct profile *hsl_profile_format(void *memory, size_t bytes)
{
    struct profile *profile = memory;

    profile->window_count = 1u << (63 - __builtin_clzll(bytes / 4 / sizeof(struct window)));
    profile->site_count =
        ((char *)memory + bytes - (char *)sites_of(profile)) / sizeof(struct site);
    return profile;
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    __uint128_t product = (__uint128_t)(hash ^ word) * 0x9e3779b97f4a7c15;

    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static struct window *window_for(const struct profile *profile, const void *object)
{
    return &windows_of(profile)[mix(0, (uintptr_t)object) >> 32 & (profile->window_count - 1)];
}

static uint64_t hash_key(const struct site_key *key)
{
    uint64_t hash = mix(0, (uint64_t)key->pid);

    for (size_t i = 0; i < SITE_NAME_SIZE; i += sizeof(uint64_t)) {
        uint64_t type, budget;

        memcpy(&type, key->type + i, sizeof(type));
        memcpy(&budget, key->budget + i, sizeof(budget));
        hash = mix(mix(hash, type), budget);
    }
    for (unsigned i = 0; i < key->depth; i++)
        hash = mix(hash, key->frames[i]);
    return hash | 1;
}

/* Equal hashes count as equal keys, so nobody waits for the thread that is writing one. */
static struct site *find_site(struct profile *profile, const struct site_key *key, unsigned probes)
{
    uint64_t hash = hash_key(key);
    size_t index = (hash >> 32) * profile->site_count >> 32;

    for (; probes > 0; probes--, index = index + 1 < profile->site_count ? index + 1 : 0) {
        struct site *site = &sites_of(profile)[index];
        uint64_t found = atomic_load(&site->hash);

        if (found == 0 && atomic_compare_exchange_strong(&site->hash, &found, hash)) {
            memcpy(&site->key, key,
                   offsetof(struct site_key, frames) + key->depth * sizeof(key->frames[0]));
            atomic_store(&site->ready, true);
            return site;
        }
        if (found == hash)
            return site;
    }
    return NULL;
}

/* Cuts the stack short if only that has room. */
static struct site *site_for(struct profile *profile, struct site_key *key)
{
    bool is_deep = key->depth > 1;
    struct site *site = is_deep ? find_site(profile, key, STACK_PROBES) : NULL;

    if (site != NULL)
        return site;
    key->depth = 1;
    site = find_site(profile, key, CALLER_PROBES);
    if (site != NULL && is_deep)
        count_add(&profile->shortened_stacks, 1);
    return site;
}

bool hsl_profile_add(struct profile *profile, const void *object, size_t size, uint64_t weight,
                     struct site_key *key)
{
    struct window *window = window_for(profile, object);
    struct site *site = site_for(profile, key);

    for (unsigned slot = 0; site != NULL && slot < WINDOW_SLOTS; slot++) {
        if (atomic_load(&window->objects[slot]) != NULL ||
            !atomic_compare_exchange_strong(&window->objects[slot], &(const void *){NULL}, object))
            continue;
        uint64_t parts = weight * OBJECT_PARTS / max_size(size, 1);

        window->samples[slot] = (struct sample){weight, parts, site - sites_of(profile)};
        site->allocated.bytes += weight;
        site->allocated.parts += parts;
        return true;
    }
    count_add(&profile->dropped_samples, 1);
    return false;
}

bool hsl_profile_remove(struct profile *profile, const void *object)
{
    struct window *window = window_for(profile, object);

    for (unsigned slot = 0; slot < WINDOW_SLOTS; slot++) {
        if (atomic_load(&window->objects[slot]) != object)
            continue;
        struct sample sample = window->samples[slot];
        struct site *site = &sites_of(profile)[sample.site];

        /* Release: the sample has been read. Pairs with the exchange in hsl_profile_add(). */
        atomic_store_explicit(&window->objects[slot], NULL, memory_order_release);
        site->freed.bytes += sample.weight;
        site->freed.parts += sample.parts;
        return true;
    }
    return false;
}

/* What came and went while a reader was preempted between its two loads would look live. */
static uint64_t read_live(const _Atomic uint64_t *allocated, const _Atomic uint64_t *freed)
{
    uint64_t gone, total;
    unsigned attempts = 8;

    do {
        gone = atomic_load(freed);
        total = atomic_load(allocated);
    } while (atomic_load(freed) != gone && --attempts > 0);
    return total - gone;
}

bool hsl_profile_next_site(const struct profile *profile, size_t *cursor,
                           struct site_reading *reading)
{
    while (*cursor < profile->site_count) {
        const struct site *site = &sites_of(profile)[(*cursor)++];

        if (!atomic_load(&site->ready))
            continue;
        reading->key = &site->key;
        reading->live.bytes = read_live(&site->allocated.bytes, &site->freed.bytes);
        reading->live.parts = read_live(&site->allocated.parts, &site->freed.parts);
        reading->allocated = (struct estimate){site->allocated.bytes, site->allocated.parts};
        return true;
    }
    return false;
}
