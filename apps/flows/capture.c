/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Frames from a capture. They are loaded a chunk at a time, off the clock, since reading a file is
 * not the data path. To loop, the chunk is the whole file.
 */
#include <err.h>
#include <pcap/pcap.h>
#include <stdlib.h>
#include <string.h>

#include "source.h"
#include "timing.h"

#define CHUNK_BYTES ((size_t)512 << 10)
/* A timestamp that goes back further than this is a clock that was set, not reordering. */
#define REORDER_MILLISECONDS 60000

struct stored_frame {
    uint32_t captured;
    uint32_t on_wire;
    uint32_t delay; /* milliseconds after the frame before */
    uint8_t data[];
};

static const char *path;
static pcap_t *capture;
static enum link link_type;
static uint64_t loops_left;
static uint64_t frames_left; /* to load */
static uint64_t frames_loaded;
static bool ended;
static bool failed;
static uint64_t latest_stamp;
static uint32_t now;

static struct {
    char *bytes;
    size_t capacity;
    size_t size;
    size_t position;
} chunk;

static size_t stored_size(size_t captured)
{
    return RTE_ALIGN_CEIL(sizeof(struct stored_frame) + captured, _Alignof(struct stored_frame));
}

static uint32_t delay_until(const struct timeval *time)
{
    uint64_t stamp = (uint64_t)time->tv_sec * 1000 + (uint64_t)time->tv_usec / 1000;
    uint64_t delay = stamp > latest_stamp ? stamp - latest_stamp : 0;

    if (delay > 0 || latest_stamp - stamp > REORDER_MILLISECONDS)
        latest_stamp = stamp;
    /* Any longer delay ends every flow just the same, and could wrap the meter's clock. */
    return RTE_MIN(delay, (uint64_t)MAX_TIMEOUT_SECONDS * 1000 + 1);
}

static void store(const struct pcap_pkthdr *header, const uint8_t *data)
{
    size_t size = chunk.size + stored_size(header->caplen);

    if (size > chunk.capacity) {
        chunk.capacity = size + size / 2 + CHUNK_BYTES;
        chunk.bytes = realloc(chunk.bytes, chunk.capacity);
        if (chunk.bytes == NULL)
            err(EXIT_FAILURE, "%s: cannot keep it in memory for --loops", path);
    }

    struct stored_frame *frame = (struct stored_frame *)(chunk.bytes + chunk.size);

    *frame = (struct stored_frame){header->caplen, header->len, delay_until(&header->ts)};
    memcpy(frame->data, data, header->caplen);
    chunk.size = size;
}

static void load_chunk(void)
{
    chunk.size = chunk.position = 0;
    while (!ended && (loops_left > 0 || chunk.size < CHUNK_BYTES)) {
        struct pcap_pkthdr *header;
        const uint8_t *data;
        int result = stopping || frames_left == 0 ? 0 : pcap_next_ex(capture, &header, &data);

        ended = result != 1;
        /* Ctrl-C interrupts a read from a pipe, or ends the writer in the middle of a frame. */
        failed = result == PCAP_ERROR && !stopping;
        if (!ended) {
            store(header, data);
            frames_left--;
            frames_loaded++;
        }
    }
}

static bool capture_read(struct burst *burst)
{
    if (chunk.position == chunk.size && !ended) {
        timing_pause();
        load_chunk();
        timing_resume();
    }
    if (stopping)
        loops_left = 0;
    if (chunk.position == chunk.size && loops_left > 0) {
        loops_left--;
        chunk.position = 0;
    }
    for (burst->count = 0; burst->count < BURST && chunk.position < chunk.size; burst->count++) {
        const struct stored_frame *frame = (struct stored_frame *)(chunk.bytes + chunk.position);

        now += frame->delay;
        burst->frames[burst->count] =
            (struct frame){frame->data, frame->captured, frame->captured, frame->on_wire, now};
        chunk.position += stored_size(frame->captured);
    }
    burst->link = link_type;
    burst->time = now;
    return burst->count > 0;
}

static bool capture_close(void)
{
    if (failed)
        warnx("%s: after %" PRIu64 " frames: %s", path, frames_loaded, pcap_geterr(capture));
    pcap_close(capture);
    free(chunk.bytes);
    return !failed;
}

static enum link link_of(int type)
{
    const char *name = pcap_datalink_val_to_name(type);

    switch (type) {
    case DLT_EN10MB:
        return LINK_ETHERNET;
    case DLT_LINUX_SLL:
        return LINK_COOKED;
    case DLT_LINUX_SLL2:
        return LINK_COOKED_V2;
    case DLT_RAW:
    case DLT_IPV4:
    case DLT_IPV6:
        return LINK_RAW;
    default:
        errx(EXIT_FAILURE,
             "%s: its link type is %s (%s), and only Ethernet, Linux cooked and raw IP are read",
             path, name != NULL ? name : "unknown", pcap_datalink_val_to_description_or_dlt(type));
    }
}

struct source capture_open(const struct options *options)
{
    char message[PCAP_ERRBUF_SIZE];
    FILE *file = strcmp(options->pcap, "-") == 0 ? stdin : fopen(options->pcap, "rb");

    path = file == stdin ? "standard input" : options->pcap;
    if (file == NULL)
        err(EXIT_FAILURE, "%s", path);
    capture = pcap_fopen_offline(file, message);
    if (capture == NULL)
        errx(EXIT_FAILURE, "%s: not a pcap or pcapng capture: %s", path, message);
    link_type = link_of(pcap_datalink(capture));
    loops_left = options->loops - 1;
    frames_left = options->packets != 0 ? options->packets : UINT64_MAX;
    load_chunk();
    if (failed && frames_loaded == 0)
        errx(EXIT_FAILURE, "%s: %s", path, pcap_geterr(capture));
    return (struct source){"capture", fileno(file), capture_read, capture_close};
}
