/* SPDX-License-Identifier: BSD-3-Clause */
/* hugeslab as a C or C++ program has it. */
#include "heap.h"

#define ADAPTER_NAME "inline"
#include "lcore.h"
