/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What gcc and clang call under -fsanitize=thread, and what the linker's --wrap sends the C
 * library's copies to. Fibers switch only inside world_access(), so each operation after it is
 * atomic, and all are sequentially consistent whatever order they name.
 */
#include "world.h"

/* Only compiled code calls these, so no header declares them. */
#define HOOK(type, name, ...)                                                                      \
    type name(__VA_ARGS__);                                                                        \
    type name(__VA_ARGS__)

#define SEE_UPDATE(place) world_access(place, sizeof(*(place)), READS | WRITES | ATOMIC)

#define PLAIN(prefix, size)                                                                        \
    HOOK(void, prefix##read##size, void *place)                                                    \
    {                                                                                              \
        world_access(place, size, READS);                                                          \
    }                                                                                              \
    HOOK(void, prefix##write##size, void *place)                                                   \
    {                                                                                              \
        world_access(place, size, WRITES);                                                         \
    }

#define UPDATE(bits, name, result)                                                                 \
    HOOK(uint##bits##_t, __tsan_atomic##bits##_##name, uint##bits##_t *place,                      \
         uint##bits##_t value, UNUSED int order)                                                   \
    {                                                                                              \
        SEE_UPDATE(place);                                                                         \
        uint##bits##_t was = *place;                                                               \
        *place = (result);                                                                         \
        return was;                                                                                \
    }

#define COMPARE(bits, name)                                                                        \
    HOOK(int, __tsan_atomic##bits##_compare_exchange_##name, uint##bits##_t *place,                \
         uint##bits##_t *expected, uint##bits##_t value, int order, int failure)                   \
    {                                                                                              \
        uint##bits##_t wanted = *expected;                                                         \
        *expected =                                                                                \
            __tsan_atomic##bits##_compare_exchange_val(place, wanted, value, order, failure);      \
        return *expected == wanted;                                                                \
    }

#define ATOMICS(bits)                                                                              \
    HOOK(uint##bits##_t, __tsan_atomic##bits##_load, const uint##bits##_t *place,                  \
         UNUSED int order)                                                                         \
    {                                                                                              \
        world_access(place, sizeof(*place), READS | ATOMIC);                                       \
        return *place;                                                                             \
    }                                                                                              \
    HOOK(void, __tsan_atomic##bits##_store, uint##bits##_t *place, uint##bits##_t value,           \
         UNUSED int order)                                                                         \
    {                                                                                              \
        world_access(place, sizeof(*place), WRITES | ATOMIC);                                      \
        *place = value;                                                                            \
    }                                                                                              \
    HOOK(uint##bits##_t, __tsan_atomic##bits##_compare_exchange_val, uint##bits##_t *place,        \
         uint##bits##_t expected, uint##bits##_t value, UNUSED int order, UNUSED int failure)      \
    {                                                                                              \
        SEE_UPDATE(place);                                                                         \
        uint##bits##_t was = *place;                                                               \
        *place = was == expected ? value : was;                                                    \
        return was;                                                                                \
    }                                                                                              \
    COMPARE(bits, strong)                                                                          \
    COMPARE(bits, weak)                                                                            \
    UPDATE(bits, exchange, value)                                                                  \
    UPDATE(bits, fetch_add, was + value)                                                           \
    UPDATE(bits, fetch_sub, was - value)                                                           \
    UPDATE(bits, fetch_and, (was & value))                                                         \
    UPDATE(bits, fetch_or, was | value)                                                            \
    UPDATE(bits, fetch_xor, was ^ value)

#define NOTHING(name, ...)                                                                         \
    HOOK(void, name, __VA_ARGS__)                                                                  \
    {                                                                                              \
    }

PLAIN(__tsan_, 1)
PLAIN(__tsan_, 2)
PLAIN(__tsan_, 4)
PLAIN(__tsan_, 8)
PLAIN(__tsan_, 16)
PLAIN(__tsan_unaligned_, 2)
PLAIN(__tsan_unaligned_, 4)
PLAIN(__tsan_unaligned_, 8)
PLAIN(__tsan_unaligned_, 16)
ATOMICS(8)
ATOMICS(16)
ATOMICS(32)
ATOMICS(64)
NOTHING(__tsan_init, void)
NOTHING(__tsan_func_entry, UNUSED void *caller)
NOTHING(__tsan_func_exit, void)
NOTHING(__tsan_atomic_signal_fence, UNUSED int order)
NOTHING(__tsan_atomic_thread_fence, UNUSED int order)

HOOK(void, __tsan_read_range, const void *place, size_t bytes)
{
    world_access(place, bytes, READS);
}

HOOK(void, __tsan_write_range, void *place, size_t bytes)
{
    world_access(place, bytes, WRITES);
}

void *__real_memmove(void *to, const void *from, size_t bytes);
void *__real_memset(void *to, int byte, size_t bytes);
int __real_memcmp(const void *a, const void *b, size_t bytes);

/* The read is seen last, so that what the observer finds there is what gets copied. */
HOOK(void *, __wrap_memmove, void *to, const void *from, size_t bytes)
{
    __tsan_write_range(to, bytes);
    __tsan_read_range(from, bytes);
    return __real_memmove(to, from, bytes);
}

HOOK(void *, __wrap_memset, void *to, int byte, size_t bytes)
{
    __tsan_write_range(to, bytes);
    return __real_memset(to, byte, bytes);
}

HOOK(int, __wrap_memcmp, const void *a, const void *b, size_t bytes)
{
    __tsan_read_range(b, bytes);
    __tsan_read_range(a, bytes);
    return __real_memcmp(a, b, bytes);
}

/* Newer compilers call the last three by themselves. */
void *__wrap_memcpy(void *, const void *, size_t) __attribute__((alias("__wrap_memmove")));
void *__tsan_memcpy(void *, const void *, size_t) __attribute__((alias("__wrap_memmove")));
void *__tsan_memmove(void *, const void *, size_t) __attribute__((alias("__wrap_memmove")));
void *__tsan_memset(void *, int, size_t) __attribute__((alias("__wrap_memset")));
