/* SPDX-License-Identifier: BSD-3-Clause */
/* Arithmetic that every layer needs. */
#ifndef HSL_BASE_UTIL_H
#define HSL_BASE_UTIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define CACHE_LINE 64
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline size_t min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t clamp_size(size_t value, size_t low, size_t high)
{
    return min_size(max_size(value, low), high);
}

static inline size_t divide_up(size_t value, size_t unit)
{
    return (value + unit - 1) / unit;
}

static inline bool is_power_of_two(size_t value)
{
    return value != 0 && (value & (value - 1)) == 0;
}

/* `align` is a power of two. */
static inline size_t align_down(size_t value, size_t align)
{
    return value & ~(align - 1);
}

static inline size_t align_up(size_t value, size_t align)
{
    return align_down(value + align - 1, align);
}

/* Unless told of the CPU, x86 compilers emit a prefetch for reading. */
static inline void prefetch_to_write(const void *address)
{
#ifdef __x86_64__
    __asm__("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}

static inline void pause_briefly(void)
{
#ifdef __x86_64__
    __asm__ volatile("pause");
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#else
    __asm__ volatile("");
#endif
}

/* Copies between two versions of a public struct. Fields that the source lacks become zero. */
static inline void copy_sized(void *to, size_t to_size, const void *from, size_t from_size)
{
    memset(to, 0, to_size);
    if (from != NULL)
        memcpy(to, from, min_size(to_size, from_size));
}

#endif
