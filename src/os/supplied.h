/* SPDX-License-Identifier: BSD-3-Clause */
/* Memory that the caller mapped. Each int is 0 or -errno. */
#ifndef HSL_OS_SUPPLIED_H
#define HSL_OS_SUPPLIED_H

#include "os/inspect.h"

/* Checks that a range is writable and makes it present in this process. Changes no byte. */
int hsl_os_make_present(void *address, size_t bytes, struct backing *backing,
                        struct hsl_error *error);

/* The same, and fills in `region` with what the kernel says of it. */
int hsl_os_describe(const struct hsl_memory *memory, struct hsl_region *region, bool *shared,
                    struct hsl_error *error);

#endif
