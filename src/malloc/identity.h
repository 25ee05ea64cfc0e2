/* SPDX-License-Identifier: BSD-3-Clause */
/* What the drop-in needs to know of the program that loaded it. */
#ifndef HSL_MALLOC_IDENTITY_H
#define HSL_MALLOC_IDENTITY_H

#include <stdbool.h>

/* The file that was executed, without directories: for a script, the script. */
const char *hsl_program_file_name(void);

/* The name by which `list`, which may be NULL, names this program; or NULL. */
const char *hsl_program_name_in(const char *list);

/*
 * For a process that was not told the command's pid: its parent's if that was started with the
 * drop-in, otherwise its own.
 */
int hsl_program_find_command(void);

/* Whether the program, or an earlier preload, replaces malloc, calloc, realloc or free. */
bool hsl_program_has_allocator(void);

/* Whether a function is this library's. */
bool hsl_drop_in_holds(const void *function);

#endif
