/* SPDX-License-Identifier: BSD-3-Clause */
/* What set-up needs to know of, and do to, the calling process. No malloc. */
#ifndef HSL_OS_PROCESS_H
#define HSL_OS_PROCESS_H

#include "os/text.h"

int hsl_os_pid(void);

/* Returns 0 or -errno. */
int hsl_os_random(uint64_t *value, struct hsl_error *error);

/*
 * Makes present the code and constants that the data path may run for the first time: hugeslab's
 * libraries, the program with its inline copies, libc and the vDSO.
 */
void hsl_os_warm_code(void);

#endif
