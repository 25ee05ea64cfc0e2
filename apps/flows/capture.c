/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Frames from a capture. A pipe can fall silent anywhere, even within a frame, and libpcap cannot
 * be left in the middle of one. So it reads through read_input(), which keeps the meter going.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <rte_cycles.h>

#include "backlog.h"
#include "formats.h"
#include "timing.h"

/* A tick searches the whole flow table, so a larger table has fewer of them. */
#define TICK_MILLISECONDS 200
#define SLOTS_PER_TICK_MILLISECOND 20000
/* A pipe that is quiet for less has a slow writer, which is no sign of a quiet network. */
#define QUIET_MILLISECONDS 1000

static const struct options *settings;
static struct capture_file file;
static int input;
static size_t magic_read;
static uint64_t frames_read;
static bool failed;
static bool ticking;
static uint64_t last_input; /* by milliseconds() */
static uint64_t next_tick;
static uint64_t frames_at_tick;

static uint64_t milliseconds(void)
{
    return rte_get_timer_cycles() / (rte_get_timer_hz() / 1000);
}

/* Counts what has come down the pipe, and writes out the flows that have ended. */
static void tick(void)
{
    uint64_t quiet = milliseconds() - last_input;
    uint32_t time = backlog_count(frames_at_tick);

    /* With no frames to tell the time, the host's clock does. */
    if (quiet >= QUIET_MILLISECONDS && frames_at_tick == frames_read)
        time += RTE_MIN(quiet, (uint64_t)settings->timeout + 1);
    timing_resume();
    run_export_idle(time);
    timing_pause();
    frames_at_tick = frames_read;
    next_tick =
        milliseconds() + TICK_MILLISECONDS + settings->table_slots / SLOTS_PER_TICK_MILLISECOND;
}

static ssize_t read_input(void *cookie __rte_unused, char *bytes, size_t size)
{
    while (!stopping) {
        bool ready = poll(&(struct pollfd){input, POLLIN, 0}, 1, TICK_MILLISECONDS / 4) > 0;

        if (ready)
            last_input = milliseconds();
        if (ticking && milliseconds() >= next_tick)
            tick();
        if (!ready)
            continue;

        ssize_t result = read(input, bytes, size);

        for (ssize_t i = 0; i < result && magic_read < MAGIC_BYTES; i++)
            file.magic[magic_read++] = bytes[i];
        if (result >= 0 || (errno != EINTR && errno != EAGAIN))
            return result;
    }
    errno = EINTR;
    return -1;
}

static bool read_frame(struct pcap_pkthdr **header, const uint8_t **data)
{
    if (stopping || (frames_read == settings->packets && settings->packets != 0))
        return false;

    int result = pcap_next_ex(file.pcap, header, data);

    /* Ctrl-C ends a read from a pipe, or ends the writer in the middle of a frame. */
    failed = result == PCAP_ERROR && !stopping;
    frames_read += result == 1;
    return result == 1;
}

static void capture_feed(void)
{
    struct pcap_pkthdr *header;
    const uint8_t *data;
    struct stat status;

    timing_pause();
    ticking = fstat(input, &status) == 0 && !S_ISREG(status.st_mode);
    while (frames_read > 0 && read_frame(&header, &data))
        if (backlog_add(header, data))
            backlog_count(0);
    backlog_count(frames_read);
    for (uint64_t loop = 1; loop < settings->loops && frames_read > 0 && !stopping; loop++)
        backlog_replay();
    timing_resume();
}

static bool capture_close(void)
{
    if (failed)
        formats_explain_read(&file, frames_read);
    pcap_close(file.pcap);
    close(input);
    backlog_close();
    return !failed;
}

struct source capture_open(const struct options *options)
{
    static char buffer[64 << 10];
    char message[PCAP_ERRBUF_SIZE];
    struct pcap_pkthdr *header;
    const uint8_t *data;

    settings = options;
    file.path = strcmp(options->pcap, "-") != 0 ? options->pcap : NULL;
    file.name = file.path != NULL ? file.path : "standard input";
    input = file.path != NULL ? open(file.path, O_RDONLY) : STDIN_FILENO;

    FILE *stream =
        input >= 0 ? fopencookie(NULL, "r", (cookie_io_functions_t){.read = read_input}) : NULL;

    if (stream == NULL)
        err(EXIT_FAILURE, "%s", file.name);
    setvbuf(stream, buffer, _IOFBF, sizeof(buffer));
    file.pcap = pcap_fopen_offline(stream, message);
    if (file.pcap == NULL) {
        formats_explain_open(&file, message);
        exit(EXIT_FAILURE);
    }

    /* libpcap meets the other interfaces on its way to the first frame. */
    bool has_frame = read_frame(&header, &data);

    if (failed) {
        formats_explain_read(&file, 0);
        exit(EXIT_FAILURE);
    }
    backlog_open(options, formats_link(&file));
    if (has_frame)
        backlog_add(header, data);
    return (struct source){"capture", input, capture_feed, capture_close};
}
