/* SPDX-License-Identifier: BSD-3-Clause */
/* Judging a pool's configuration. */
#ifndef HSL_POOL_CONFIG_H
#define HSL_POOL_CONFIG_H

#include "pool/room.h"

/*
 * Fills in the defaults, and the shape of the guaranteed objects, each of which has `header` bytes
 * before it. Returns 0, -EINVAL or -ENOMEM.
 */
int hsl_pool_config_complete(struct hsl_pool_config *config, size_t header,
                             struct pool_shape *shape, struct hsl_error *error);

#endif
