/* SPDX-License-Identifier: BSD-3-Clause */
/* Objects of other nodes. They gather in the lcore that frees them, and go home in groups. */
#ifndef HSL_LCORE_OUTBOUND_H
#define HSL_LCORE_OUTBOUND_H

#include "lcore/lcore.h"

void hsl_outbound_put(struct lcore *lcore, const struct node *home, unsigned size_class,
                      void *object);
void hsl_outbound_flush(struct lcore *lcore);

static inline int outbound_node(unsigned key)
{
    return (int)(key >> 8);
}

static inline unsigned outbound_class(unsigned key)
{
    return key & 0xff;
}

#endif
