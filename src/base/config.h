/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading a configuration whose struct may be older or newer than the library's. */
#ifndef HSL_BASE_CONFIG_H
#define HSL_BASE_CONFIG_H

#include <errno.h>

#include "base/error.h"
#include "base/util.h"

/*
 * `given` may be NULL. Fields that it lacks become zero, and a newer caller's fields are fine while
 * they are zero too. Returns 0 or -E2BIG.
 */
static inline int config_read(void *config, size_t size, const void *given, size_t given_size,
                              struct hsl_error *error)
{
    copy_sized(config, size, given, given_size);
    for (size_t i = size; given != NULL && i < given_size; i++) {
        if (((const char *)given)[i] != 0)
            return hsl_error_set(error, E2BIG,
                                 "the configuration sets a field that this libhugeslab lacks; "
                                 "install the version that the program was built with");
    }
    return 0;
}

#endif
