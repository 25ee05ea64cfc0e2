/* SPDX-License-Identifier: BSD-3-Clause */
/* Frees through an lcore, which are the same however the object was allocated. */
#ifndef BENCH_ADAPTERS_LCORE_FREE_H
#define BENCH_ADAPTERS_LCORE_FREE_H

INLINE void adapter_free(void *lcore, void *object, size_t size)
{
    (void)size;
    hsl_free(lcore, object);
}

INLINE void adapter_free_bulk(void *lcore, size_t size, void **objects)
{
    (void)size;
    hsl_free_bulk(lcore, objects, BURST);
}

#endif
