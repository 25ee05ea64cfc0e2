/* SPDX-License-Identifier: BSD-3-Clause */
/* The state of a provided-buffer ring. */
#ifndef HSL_URING_BUFFERS_H
#define HSL_URING_BUFFERS_H

#include <hugeslab/uring.h>

/*
 * Requests may end out of order, so ids do not follow the ring's order, and the ring's entry for a
 * buffer may be reused before that buffer is taken. Hence the order is recorded here.
 */
struct buffer {
    void *object;   /* NULL while the id is vacant */
    uint16_t next;  /* the id that went into the ring after this one, unless this is the newest */
    uint16_t entry; /* where in the ring it went */
};

/* Each buffer id has an object or is among the first `vacancies` of `vacant`, never both. */
struct hsl_uring_buffers {
    struct io_uring *ring;
    struct hsl_lcore *lcore;
    struct hsl_uring_buffers_config config;
    unsigned length; /* of an object, less the headroom */
    unsigned vacancies;
    uint16_t newest; /* the id that went into the ring last */
    struct io_uring_buf_ring *shared;
    uint16_t *vacant;
    struct buffer by_id[];
};

/* The id that a completion names, or -1 if it has no object. */
static inline int buffer_named(const struct hsl_uring_buffers *buffers,
                               const struct io_uring_cqe *cqe)
{
    unsigned id = cqe->flags >> IORING_CQE_BUFFER_SHIFT;

    if (!(cqe->flags & IORING_CQE_F_BUFFER) || id >= buffers->config.entries ||
        buffers->by_id[id].object == NULL)
        return -1;
    return (int)id;
}

static inline void *buffer_take(struct hsl_uring_buffers *buffers, int id)
{
    void *object = buffers->by_id[id].object;

    buffers->by_id[id].object = NULL;
    buffers->vacant[buffers->vacancies++] = (uint16_t)id;
    return object;
}

#endif
