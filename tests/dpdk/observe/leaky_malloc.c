/* SPDX-License-Identifier: BSD-3-Clause */
/* A leak in a program that knows nothing of hugeslab, and has no frame pointers. */
#include <pthread.h>

#define ALLOCATE(type, size) malloc(size)
#define RELEASE(object) free(object)
#include "handlers.h"

static void *forward(void *result)
{
    for (unsigned number = 0; !ending; number++)
        handle_packet(number);
    return result;
}

int main(void)
{
    pthread_t worker;

    if (pthread_create(&worker, NULL, forward, NULL) != 0)
        return EXIT_FAILURE;
    take_orders();
    return pthread_join(worker, NULL);
}
