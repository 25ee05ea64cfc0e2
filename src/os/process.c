/* SPDX-License-Identifier: BSD-3-Clause */
#include "os/process.h"

#include <errno.h>
#include <gnu/libc-version.h>
#include <sched.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/random.h>
#include <unistd.h>

int hsl_os_pid(void)
{
    return getpid();
}

bool hsl_os_process_exists(int pid)
{
    return kill(pid, 0) == 0 || errno != ESRCH;
}

int hsl_os_random(uint64_t *value, struct hsl_error *error)
{
    if (TEMP_FAILURE_RETRY(getrandom(value, sizeof(*value), 0)) < 0)
        return hsl_error_system(error, errno, "get a random cookie from getrandom()");
    return 0;
}

static bool is_on_data_path(const struct dl_phdr_info *object)
{
    /* The program has no name. An address of a libc function might be the program's PLT. */
    return object->dlpi_name[0] == '\0' || strstr(basename(object->dlpi_name), "hugeslab") ||
           loaded_file_holds(object, (uintptr_t)hsl_os_warm_code) ||
           loaded_file_holds(object, (uintptr_t)gnu_get_libc_version()) ||
           loaded_file_holds(object, getauxval(AT_SYSINFO_EHDR));
}

/* The bytes read belong to no one object, and their values are not used. */
__attribute__((no_sanitize("address", "thread", "undefined"))) static int
warm_object(struct dl_phdr_info *object, size_t size, void *context)
{
    size_t page_size = getpagesize();

    (void)size;
    (void)context;
    if (!is_on_data_path(object))
        return 0;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;

        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_R))
            continue;
        for (uintptr_t page = start; page < start + segment->p_filesz;
             page = align_up(page + 1, page_size))
            (void)*(const volatile char *)page;
    }
    return 0;
}

void hsl_os_warm_code(void)
{
    char from[8] = {0}, to[8];
    volatile size_t size = sizeof(to);

    dl_iterate_phdr(warm_object, NULL);
    /* A program that links the static library may bind these lazily, at their first call. */
    memset(from, sched_getcpu(), size);
    memcpy(to, from, size);
    memmove(to, to + 1, size - 1);
    __asm__ volatile("" : : "r"(to) : "memory");
}
