/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The profiler's two hash tables: the sampled objects that are live, and the sites that allocated
 * them. They are bounded and lock-free, hold no pointer to themselves, and may be shared between
 * processes. A site is never removed.
 */
#ifndef HSL_DEBUG_PROFILE_H
#define HSL_DEBUG_PROFILE_H

#include <stdio.h>

#include "base/atomic.h"
#include "base/util.h"

#define SITE_FRAMES 32
#define SITE_NAME_SIZE 32
#define PROFILE_MIN_BYTES (64 * KIB)

/* A sample stands for a fractional number of objects, so they are counted in these parts. */
#define OBJECT_PARTS 256

/* What tells one site from another. Unused bytes of the names are zero. */
struct site_key {
    int pid; /* whose addresses these are */
    uint16_t depth;
    char type[SITE_NAME_SIZE];
    char budget[SITE_NAME_SIZE];
    uintptr_t frames[SITE_FRAMES]; /* return addresses, innermost first */
};

struct estimate {
    uint64_t bytes, parts;
};

struct site {
    alignas(CACHE_LINE) _Atomic uint64_t hash; /* of the key; 0 while the entry is free */
    _Atomic bool ready;                        /* the key is written, and stays as it is */
    struct {
        _Atomic uint64_t bytes, parts;
    } allocated, freed;
    struct site_key key;
};

struct profile {
    uint32_t window_count; /* a power of two */
    uint32_t site_count;
    uint64_t ticks_per_millisecond;
    _Atomic size_t interval; /* 0 while stopped */
    _Atomic uint16_t starts;
    alignas(CACHE_LINE) _Atomic int64_t dropped_samples; /* no room for the object or its site */
    _Atomic int64_t shortened_stacks;                    /* room only for the calling site */
    /* The windows of samples follow, and then the sites. */
};

/* Lays empty tables out in `bytes` of zeroed, line-aligned memory: PROFILE_MIN_BYTES or more. */
struct profile *hsl_profile_format(void *memory, size_t bytes);

/*
 * Records that `object`, of `size` bytes, stands for `weight` bytes. False if there is no room. The
 * object's owner calls this and the next, so they never meet on one object.
 */
bool hsl_profile_add(struct profile *profile, const void *object, size_t size, uint64_t weight,
                     struct site_key *key);

/* False if `object` is not a sample. */
bool hsl_profile_remove(struct profile *profile, const void *object);

struct site_reading {
    const struct site_key *key;
    struct estimate live, allocated;
};

/* Reads the next site from `*cursor`, which starts at 0. False past the last. */
bool hsl_profile_next_site(const struct profile *profile, size_t *cursor,
                           struct site_reading *reading);

static inline uint64_t estimate_objects(struct estimate estimate)
{
    return (estimate.parts + OBJECT_PARTS / 2) / OBJECT_PARTS;
}

/* profile_format.c: all of a gperftools profile up to the text of /proc/PID/maps. */
void hsl_profile_print(const struct profile *profile, int pid, bool is_own_process, FILE *stream);

#endif
