/* SPDX-License-Identifier: BSD-3-Clause */
/* A bundle fills buffers that follow each other in the ring, and its completion names the first. */
#include "base/util.h"
#include "uring/buffers.h"

/*
 * Some kernels shorten a ring entry to the length of a request, and leave it so if that request
 * finds no data (io_ring_buffers_peek). The next bundle then puts less into it.
 */
static unsigned room_in(const struct hsl_uring_buffers *buffers, int id)
{
    const struct io_uring_buf *entry = &buffers->shared->bufs[buffers->by_id[id].entry];

    return entry->bid == id ? entry->len : buffers->length;
}

int hsl_uring_buffers_take_bundle(struct hsl_uring_buffers *buffers, const struct io_uring_cqe *cqe,
                                  void **objects, size_t *bytes, size_t capacity)
{
    int first = buffer_named(buffers, cqe), count = 0;
    size_t left = cqe->res > 0 ? (size_t)cqe->res : 0;

    if (first < 0)
        return 0;
    for (int id = first; buffers->by_id[id].object != NULL; id = buffers->by_id[id].next) {
        if ((size_t)count == capacity)
            return -E2BIG;
        bytes[count] = min_size(left, room_in(buffers, id));
        left -= bytes[count++];
        if (left == 0 || id == buffers->newest)
            break;
    }
    for (int i = 0, id = first; i < count; i++, id = buffers->by_id[id].next)
        objects[i] = buffer_take(buffers, id);
    return count;
}
