/* SPDX-License-Identifier: BSD-3-Clause */
/* hugeslab as another language has it: the shared library's copies of the inline functions. */
#define hsl_alloc unused_inline_alloc
#define hsl_free unused_inline_free
#include "heap.h"
#undef hsl_alloc
#undef hsl_free

HSL_API void *hsl_alloc(struct hsl_lcore *lcore, size_t size);
HSL_API void hsl_free(struct hsl_lcore *lcore, void *object);

#define ADAPTER_NAME "exported"
#include "lcore.h"
