/* SPDX-License-Identifier: BSD-3-Clause */
/* Zero-copy sends that free their object. */
#include <hugeslab/uring.h>

int hsl_uring_prep_send_zc(struct io_uring_sqe *sqe, const struct hsl_uring_table *table,
                           struct hsl_uring_send *send, int socket, const void *data, size_t bytes,
                           int flags)
{
    /* A completion's result is an int. */
    if (bytes > INT32_MAX)
        return -E2BIG;
    /* After a short send, the rest of the data would be freed unsent. */
    flags |= MSG_WAITALL | MSG_NOSIGNAL;
    if (table == NULL) {
        io_uring_prep_send_zc(sqe, socket, data, bytes, flags, 0);
    } else {
        int index = hsl_uring_index(table, data, bytes);

        if (index < 0)
            return index;
        io_uring_prep_send_zc_fixed(sqe, socket, data, bytes, flags, 0, index);
    }
    io_uring_sqe_set_data(sqe, send);
    send->pending++;
    return 0;
}

bool hsl_uring_send_complete(struct hsl_lcore *lcore, struct hsl_uring_send *send,
                             const struct io_uring_cqe *cqe)
{
    /* A request's last completion lacks F_MORE: the notification, or a result that has none. */
    if (cqe->flags & IORING_CQE_F_MORE || --send->pending > 0)
        return false;
    if (send->pool != NULL)
        hsl_pool_put(lcore, send->pool, send->object);
    else
        hsl_free(lcore, send->object);
    return true;
}
