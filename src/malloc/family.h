/* SPDX-License-Identifier: BSD-3-Clause */
/* What the files that define exported functions share. */
#ifndef HSL_MALLOC_FAMILY_H
#define HSL_MALLOC_FAMILY_H

#include "thread/handle.h"

#define EXPORT __attribute__((visibility("default")))
#define UNUSED __attribute__((unused))

#endif
