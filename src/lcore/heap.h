/* SPDX-License-Identifier: BSD-3-Clause */
/* What all lcores share. */
#ifndef HSL_LCORE_HEAP_H
#define HSL_LCORE_HEAP_H

#include <hugeslab/hugeslab.h>

#include "base/util.h"

/* One process's view of a heap. The data path only reads it. */
struct hsl_heap {
    struct shared_heap *shared;
    int pid;
    hsl_misuse_handler *on_misuse;
    void *context;
    /* HSL_MAX_NODES entries, or NULL: why create left a node out, where code is not 0. */
    const struct hsl_error *skipped;
};

#endif
