/* SPDX-License-Identifier: BSD-3-Clause */
/* Leaves a heap with room in it, but with no large part of it free. */
#include "random.h"

struct ballast {
    struct ballast *older;
    size_t size;
};

void ballast_load(const struct adapter *adapter, struct lane *lane)
{
    const struct workload *workload = lane->workload;
    struct sizes sizes = sizes_between(workload->ballast_size / 2, workload->ballast_size);
    struct ballast *newest = NULL;

    for (;;) {
        lane->random = random_next(lane->random);
        size_t size = random_size(lane->random, sizes);
        struct ballast *object = adapter->alloc(lane->handle, size);

        if (object == NULL)
            break;
        *object = (struct ballast){newest, size};
        newest = object;
    }
    for (size_t i = 0; newest != NULL; i++) {
        struct ballast *object = newest;

        newest = object->older;
        if (i * workload->survivors % 100 >= workload->survivors)
            adapter->free(lane->handle, object, object->size);
    }
}
