/* SPDX-License-Identifier: BSD-3-Clause */
/* Words for the kernel's refusals. Each call fills in `error` and returns -errno. */
#ifndef HSL_URING_KERNEL_H
#define HSL_URING_KERNEL_H

#include <hugeslab/uring.h>

#include "base/error.h"
#include "base/util.h"

/* `action` follows "cannot". `locked` is the bytes that it would lock. */
int hsl_uring_refused(struct hsl_error *error, int code, const char *action, size_t locked);

int hsl_uring_lacks(struct hsl_error *error, const char *feature, const char *since);

#endif
