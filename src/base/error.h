/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef HSL_BASE_ERROR_H
#define HSL_BASE_ERROR_H

#include <hugeslab/hugeslab.h>

/* Fills in `error`, unless it is NULL, and returns -code. Exported for the adapters' use. */
HSL_API int hsl_error_set(struct hsl_error *error, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
