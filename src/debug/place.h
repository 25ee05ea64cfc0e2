/* SPDX-License-Identifier: BSD-3-Clause */
/* From a return address to what addr2line needs. */
#ifndef HSL_DEBUG_PLACE_H
#define HSL_DEBUG_PLACE_H

#include "base/util.h"

struct place {
    char file[512];   /* empty if no loaded file holds the address */
    uintptr_t offset; /* inside the call instruction */
};

/* Takes the dynamic linker's lock, and allocates nothing. */
struct place hsl_place_of(uintptr_t return_address);

#endif
