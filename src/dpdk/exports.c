/* SPDX-License-Identifier: BSD-3-Clause */
/* The inline functions of dpdk.h as real symbols, for other languages. */
#include <hugeslab/hugeslab.h>

#undef HSL_INLINE
#define HSL_INLINE HSL_API
#include <hugeslab/dpdk.h>
