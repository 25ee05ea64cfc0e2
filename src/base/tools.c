/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/tools.h"

#include <hugeslab/hugeslab.h>

#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#define MEMCHECK(request) request
#else
#define MEMCHECK(request)
#endif

/* Weak: present only in a process that has the sanitizer's run time. */
#define SANITIZER_CALL __attribute__((weak, visibility("default")))
SANITIZER_CALL void __asan_poison_memory_region(const volatile void *address, size_t bytes);
SANITIZER_CALL void __asan_unpoison_memory_region(const volatile void *address, size_t bytes);
SANITIZER_CALL void __lsan_register_root_region(const void *address, size_t bytes);
SANITIZER_CALL void __lsan_unregister_root_region(const void *address, size_t bytes);

bool hsl_tools_present(void)
{
    bool present = __asan_poison_memory_region != NULL;

    /* Of Valgrind's tools only memcheck answers this, so callgrind sees the real fast path. */
    MEMCHECK(present |= VALGRIND_MAKE_MEM_DEFINED(&present, sizeof(present)) != 0);
    return present;
}

void hsl_tools_show(const void *address, size_t bytes)
{
    if (__asan_unpoison_memory_region != NULL)
        __asan_unpoison_memory_region(address, bytes);
    MEMCHECK(VALGRIND_MAKE_MEM_DEFINED(address, bytes));
}

void hsl_tools_hide(const void *address, size_t bytes)
{
    if (__asan_poison_memory_region != NULL)
        __asan_poison_memory_region(address, bytes);
    MEMCHECK(VALGRIND_MAKE_MEM_NOACCESS(address, bytes));
}

void hsl_tools_vacate(void *address, size_t bytes)
{
    if (HSL_CHECKED) {
        hsl_tools_show(address, bytes);
        memset(address, VACANT_BYTE, bytes);
    }
    hsl_tools_hide(address, bytes);
}

UNWATCHED const void *hsl_tools_find_write(const void *address, size_t bytes)
{
    if (!HSL_CHECKED)
        return NULL;
    const unsigned char *byte = address, *end = byte + bytes;

    hsl_tools_look_away();
    while (byte < end) {
        if ((uintptr_t)byte % 8 == 0 && end - byte >= 8 && *(const hsl_word *)byte == VACANT_WORD)
            byte += 8;
        else if (*byte == VACANT_BYTE)
            byte++;
        else
            break;
    }
    hsl_tools_look_back();
    return byte < end ? byte : NULL;
}

void hsl_tools_heap_begin(__attribute__((unused)) const void *heap)
{
    MEMCHECK(VALGRIND_CREATE_MEMPOOL(heap, 0, 0));
}

void hsl_tools_heap_end(__attribute__((unused)) const void *heap)
{
    MEMCHECK(VALGRIND_DESTROY_MEMPOOL(heap));
}

/* LeakSanitizer scans the range, or malloc's objects that only ours point to would seem leaked. */
void hsl_tools_range_begin(const void *address, size_t bytes)
{
    if (__lsan_register_root_region != NULL)
        __lsan_register_root_region(address, bytes);
}

void hsl_tools_range_end(const void *address, size_t bytes)
{
    if (__lsan_unregister_root_region != NULL)
        __lsan_unregister_root_region(address, bytes);
    hsl_tools_show(address, bytes);
}

void hsl_tools_object_begin(__attribute__((unused)) const void *heap, const void *object,
                            size_t bytes)
{
    hsl_tools_show(object, bytes);
    MEMCHECK(VALGRIND_MEMPOOL_ALLOC(heap, object, bytes));
}

void hsl_tools_object_end(__attribute__((unused)) const void *heap,
                          __attribute__((unused)) const void *object)
{
    MEMCHECK(VALGRIND_MEMPOOL_FREE(heap, object));
}

void hsl_tools_look_away(void)
{
    MEMCHECK(VALGRIND_DISABLE_ERROR_REPORTING);
}

void hsl_tools_look_back(void)
{
    MEMCHECK(VALGRIND_ENABLE_ERROR_REPORTING);
}
