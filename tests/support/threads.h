/* SPDX-License-Identifier: BSD-3-Clause */
/* Threads for tests. Their stacks are small, so that there can be thousands. */
#ifndef TESTS_SUPPORT_THREADS_H
#define TESTS_SUPPORT_THREADS_H

#include <pthread.h>

#include "support/unit.h"

static inline pthread_t thread_start(void *(*body)(void *), void *context)
{
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 << 10);
    require(pthread_create(&thread, &attributes, body, context) == 0);
    pthread_attr_destroy(&attributes);
    return thread;
}

static inline void *thread_wait(pthread_t thread)
{
    void *result;

    require(pthread_join(thread, &result) == 0);
    return result;
}

static inline void *thread_run(void *(*body)(void *), void *context)
{
    return thread_wait(thread_start(body, context));
}

#endif
