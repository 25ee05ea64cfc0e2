/* SPDX-License-Identifier: BSD-3-Clause */
/* The inline functions of uring.h as real symbols, for other languages. */
#include <hugeslab/pool.h>

#undef HSL_INLINE
#define HSL_INLINE HSL_API
#include <hugeslab/uring.h>
