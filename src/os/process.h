/* SPDX-License-Identifier: BSD-3-Clause */
/* What set-up needs to know of, and do to, the calling process. No malloc. */
#ifndef HSL_OS_PROCESS_H
#define HSL_OS_PROCESS_H

#include <link.h>

#include "os/text.h"

static inline bool loaded_file_holds(const struct dl_phdr_info *object, uintptr_t address)
{
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];

        if (segment->p_type == PT_LOAD &&
            address - (object->dlpi_addr + segment->p_vaddr) < segment->p_memsz)
            return true;
    }
    return false;
}

int hsl_os_pid(void);

/* A process exists until it has been reaped. */
bool hsl_os_process_exists(int pid);

/* Returns 0 or -errno. */
int hsl_os_random(uint64_t *value, struct hsl_error *error);

/*
 * Makes present the code and constants that the data path may run for the first time: hugeslab's
 * libraries, the program with its inline copies, libc and the vDSO.
 */
void hsl_os_warm_code(void);

#endif
