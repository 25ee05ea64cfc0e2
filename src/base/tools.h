/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Tells AddressSanitizer and Valgrind's memcheck which bytes may be used. Both are found at run
 * time, so the release build works under them. Without either, these calls do nothing.
 */
#ifndef HSL_BASE_TOOLS_H
#define HSL_BASE_TOOLS_H

#include "base/util.h"

/* In the checked build, every byte that belongs to no object holds this. */
#define VACANT_BYTE 0xdf
#define VACANT_WORD (VACANT_BYTE * (UINT64_MAX / 0xff))

bool hsl_tools_present(void);

/* Usable, with its contents as they are. */
void hsl_tools_show(const void *address, size_t bytes);
void hsl_tools_hide(const void *address, size_t bytes);

/* Fills with VACANT_BYTE in the checked build, and hides. */
void hsl_tools_vacate(void *address, size_t bytes);

/* The first byte that was written while free, or NULL. Only the checked build can tell. */
const void *hsl_tools_find_write(const void *address, size_t bytes);

/* Objects belong to a heap, named by any address of its own, and end with it. */
void hsl_tools_heap_begin(const void *heap);
void hsl_tools_heap_end(const void *heap);
void hsl_tools_range_begin(const void *address, size_t bytes);
void hsl_tools_range_end(const void *address, size_t bytes);
void hsl_tools_object_begin(const void *heap, const void *object, size_t bytes);
void hsl_tools_object_end(const void *heap, const void *object);

/* Between the two, a function marked UNWATCHED may touch hidden bytes. */
void hsl_tools_look_away(void);
void hsl_tools_look_back(void);
#define UNWATCHED __attribute__((no_sanitize_address, noinline))

#endif
