/* SPDX-License-Identifier: BSD-3-Clause */
/* The inline functions as real symbols, for other languages. */
#define HSL_INLINE HSL_API

#include <hugeslab/budget.h>
#include <hugeslab/hugeslab.h>
#include <hugeslab/pool.h>
