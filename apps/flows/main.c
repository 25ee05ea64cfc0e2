/* SPDX-License-Identifier: BSD-3-Clause */
/* hugeslab-flows: a DPDK flow meter. The part to copy is meter.c with allocators/hugeslab.h. */
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include <rte_devargs.h>
#include <rte_ethdev.h>

#include "eal.h"
#include "run.h"

atomic_bool stopping;

/* Another signal ends a run whose output is stuck. Not at once, as timeout(1) sends two. */
static void request_stop(int number)
{
    static _Atomic time_t first;

    stopping = true;
    if (first == 0) {
        first = time(NULL);
    } else if (time(NULL) > first + 1) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

/* Otherwise one of EAL's files would get the number. Using these fails, as it should. */
static void fill_closed_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0 && open("/", O_PATH) < 0)
            err(EXIT_FAILURE, "/");
}

static void handle_signals(void)
{
    /* No SA_RESTART: opening a FIFO that has no writer must return. */
    const struct sigaction stop = {.sa_handler = request_stop};

    sigaction(SIGINT, &stop, NULL);
    sigaction(SIGTERM, &stop, NULL);
    /* These become write errors, which name the file. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

/* A device that was named but gave no port is an error, and no reason to make traffic up. */
static struct source open_source(const struct options *options)
{
    if (options->pcap != NULL)
        return capture_open(options);
    if (options->flows == 0 &&
        (rte_eth_dev_count_avail() > 0 || rte_devargs_next(NULL, NULL) != NULL))
        return ports_open(options, options->engine->allocator);
    return generator_open(options, options->engine->allocator);
}

int main(int argc, char **argv)
{
    const struct options options = options_parse(argc, argv);
    const struct allocator *allocator = options.engine->allocator;
    struct hsl_error error;

    fill_closed_streams();
    handle_signals();
    eal_start(&options);

    struct meter *meter = meter_create(&options);

    if (meter == NULL)
        eal_out_of_memory(&options, "EAL has no memory for the flow table; lower --heap");
    if (allocator->open != NULL && !allocator->open(options.heap, &error)) {
        meter_destroy(meter);
        eal_out_of_memory(&options, error.message);
    }

    /* The CSV comes last, so that a run that cannot start leaves an older one alone. */
    const struct source source = open_source(&options);
    FILE *out = options.csv != NULL && csv_open(options.csv, source.file) ? stderr : stdout;
    const struct measures measures = run(options.engine, meter, &source);
    bool succeeded = csv_close();

    if (succeeded)
        succeeded = summary_print(out, &options, &source, meter, &measures);
    if (meter->dropped != 0)
        warnx("the heap was full, and %" PRIu64 " packets of new flows are in no row; raise --heap "
              "or lower --timeout",
              meter->dropped);
    succeeded &= source.close();
    meter_destroy(meter);
    if (allocator->close != NULL)
        allocator->close();
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
