/* SPDX-License-Identifier: BSD-3-Clause */
/* O_DIRECT reads of a temporary file, BURST at a time, each into a buffer allocated for it. */
#include <stdlib.h>
#include <unistd.h>

#include "program.h"

#define FILE_BLOCKS (4 * BURST)
#define BLOCK_ALIGN 4096
#define MAX_BLOCK (4 * MIB)

static struct hsl_pool_config config = {.count = BURST, .align = BLOCK_ALIGN, .cache_size = BURST};
static struct hsl_lcore *lcore;
static struct hsl_pool *pool;
static struct hsl_uring_table *table;
static struct io_uring ring;
static int file;
static void *buffers[BURST];

/* A block starts and ends with its number. */
static uint64_t *last_word(uint64_t *block)
{
    return block + config.object_size / sizeof(*block) - 1;
}

static void file_create(void)
{
    /* /tmp is often in memory. */
    const char *folder = getenv("TMPDIR");
    uint64_t *block = harness_alloc(config.object_size);

    if (folder == NULL)
        folder = "/var/tmp";
    file = open(folder, O_TMPFILE | O_RDWR | O_DIRECT | O_CLOEXEC, 0600);
    if (file < 0)
        worker_fail("no O_DIRECT file in %s: %s; set TMPDIR", folder, strerror(errno));
    for (uint64_t i = 0; i < FILE_BLOCKS; i++) {
        *block = *last_word(block) = i;
        if (program_check(write(file, block, config.object_size), folder) !=
            (long)config.object_size)
            worker_fail("%s is full", folder);
    }
}

static void read_open(const struct plan *plan)
{
    struct io_uring_params params = {.flags =
                                         IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN};
    struct hsl_error error = {0};

    config.object_size = align_up(plan->workload.max_size, BLOCK_ALIGN);
    if (config.object_size > MAX_BLOCK)
        worker_fail("takes blocks of up to %zu MiB", MAX_BLOCK / MIB);
    pool = program_pool(plan, &config, &lcore);
    if (hsl_uring_queue_init(BURST, &ring, &params, &error) == 0)
        table = hsl_uring_register_pool(&ring, bench_heap, pool, &error);
    if (error.code != 0)
        worker_fail("%s", error.message);
    file_create();
}

static uint64_t read_round(void)
{
    static size_t first;
    size_t bytes = config.object_size;
    uint64_t start = clock_ns();

    first = (first + BURST) % FILE_BLOCKS;
    if (hsl_pool_get_bulk(lcore, pool, buffers, BURST) != 0)
        worker_out_of_memory();
    for (size_t i = 0; i < BURST; i++) {
        struct io_uring_sqe *sqe = io_uring_get_sqe(&ring);

        if (table != NULL)
            io_uring_prep_read_fixed(sqe, file, buffers[i], bytes, (first + i) * bytes,
                                     hsl_uring_index(table, buffers[i], bytes));
        else
            io_uring_prep_read(sqe, file, buffers[i], bytes, (first + i) * bytes);
        io_uring_sqe_set_data64(sqe, i);
    }
    io_uring_submit_and_wait(&ring, BURST);
    for (size_t done = 0; done < BURST; done++) {
        struct io_uring_cqe *cqe;
        int result = io_uring_wait_cqe(&ring, &cqe);

        if (result < 0 || (result = cqe->res) != (int)bytes)
            worker_fail("read: %s", result < 0 ? strerror(-result) : "short");
        uint64_t *block = buffers[cqe->user_data];

        if (*block != first + cqe->user_data || *last_word(block) != *block)
            worker_corrupted();
        hsl_pool_put(lcore, pool, block);
        io_uring_cqe_seen(&ring, cqe);
    }
    return clock_ns() - start;
}

const struct program read_program = {read_open, read_round, buffers};
