/* SPDX-License-Identifier: BSD-3-Clause */
#include "malloc/identity.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "malloc/settings.h"
#include "os/text.h"

const char *hsl_program_file_name(void)
{
    const char *path = (const char *)getauxval(AT_EXECFN);

    return path != NULL ? basename(path) : program_invocation_short_name;
}

const char *hsl_program_name_in(const char *list)
{
    char name[NAME_MAX + 1];

    while (list != NULL && hsl_names_next(&list, name, sizeof(name))) {
        if (strcmp(name, hsl_program_file_name()) == 0)
            return hsl_program_file_name();
        if (strcmp(name, program_invocation_short_name) == 0)
            return program_invocation_short_name;
    }
    return NULL;
}

struct search {
    const char *prefix;
    bool found;
};

static bool find_library(char *line, void *context)
{
    struct search *search = context;

    search->found = strncmp(line, search->prefix, strlen(search->prefix)) == 0 &&
                    strstr(line, DROP_IN_LIBRARY) != NULL;
    return !search->found;
}

/* Whether a line of the process's `file` starts with `prefix` and names this library. */
static bool names_library(int pid, const char *file, const char *prefix)
{
    struct search search = {prefix, false};
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/%s", pid, file);
    hsl_file_visit(path, find_library, &search);
    return search.found;
}

/*
 * The command's setenv() does not reach the children of a runtime that keeps the environment it
 * started with, as Go's does, and a static program passes LD_PRELOAD on without loading anything.
 * A static process 1 is a container's init, though, and its child is the command.
 */
int hsl_program_find_command(void)
{
    int parent = getppid();

    if ((parent != 1 && names_library(parent, "environ", "LD_PRELOAD=")) ||
        names_library(parent, "maps", ""))
        return parent;
    return getpid();
}

/* The linker's bounds of this library's code. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char __etext[] __attribute__((visibility("hidden")));

bool hsl_drop_in_holds(const void *function)
{
    return (uintptr_t)function >= (uintptr_t)__ehdr_start &&
           (uintptr_t)function < (uintptr_t)__etext;
}

/* A program at a fixed address that takes a function's address makes its own PLT entry that. */
static bool is_replaced(const void *function)
{
    const ElfW(Sym) *symbol = NULL;
    Dl_info object;

    if (hsl_drop_in_holds(function))
        return false;
    dladdr1(function, &object, (void **)&symbol, RTLD_DL_SYMENT);
    return symbol == NULL || symbol->st_shndx != SHN_UNDEF;
}

bool hsl_program_has_allocator(void)
{
    return is_replaced(malloc) || is_replaced(calloc) || is_replaced(realloc) || is_replaced(free);
}
