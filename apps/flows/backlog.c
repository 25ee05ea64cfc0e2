/* SPDX-License-Identifier: BSD-3-Clause */
#include "backlog.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "timeline.h"
#include "timing.h"

#define CHUNK_BYTES ((size_t)512 << 10)
#define MAX_WAITING_BYTES ((size_t)32 << 20)
/* 557 years of milliseconds. A damaged timestamp then overflows nothing. */
#define STAMP_MASK ((UINT64_C(1) << 44) - 1)

struct stored_frame {
    uint32_t captured;
    uint32_t on_wire;
    uint32_t delay; /* milliseconds after the frame before */
    uint8_t data[];
};

/* Its first `size` bytes are in use. */
struct buffer {
    void *bytes;
    size_t size;
    size_t capacity;
};

static struct buffer frames; /* those from offset `counted` on are waiting */
static struct buffer stamps; /* an int64_t for each frame that is waiting */
static size_t counted;
static size_t enough = CHUNK_BYTES; /* bytes of waiting frames */
static uint64_t frames_timed;
static struct timeline timeline;
static enum link link_type;
static uint32_t timeout;
static bool keeps_frames;
static uint32_t now;
static uint32_t room_made; /* when */

static void *append(struct buffer *buffer, size_t size)
{
    buffer->size += size;
    if (buffer->size > buffer->capacity) {
        buffer->capacity = buffer->size + buffer->size / 2 + CHUNK_BYTES;
        buffer->bytes = realloc(buffer->bytes, buffer->capacity);
        if (buffer->bytes == NULL)
            err(EXIT_FAILURE, "cannot keep the capture's frames in memory%s",
                keeps_frames ? " for --loops" : "");
    }
    return (char *)buffer->bytes + buffer->size - size;
}

static void drop_first(struct buffer *buffer, size_t size)
{
    buffer->size -= size;
    if (buffer->size > 0)
        memmove(buffer->bytes, (char *)buffer->bytes + size, buffer->size);
}

static size_t stored_size(size_t captured)
{
    return RTE_ALIGN_CEIL(sizeof(struct stored_frame) + captured, _Alignof(struct stored_frame));
}

static struct stored_frame *frame_at(size_t offset)
{
    return (struct stored_frame *)((char *)frames.bytes + offset);
}

void backlog_open(const struct options *options, enum link link)
{
    link_type = link;
    timeout = options->timeout;
    keeps_frames = options->loops > 1;
}

void backlog_close(void)
{
    free(frames.bytes);
    free(stamps.bytes);
}

bool backlog_add(const struct pcap_pkthdr *header, const uint8_t *data)
{
    struct stored_frame *frame = append(&frames, stored_size(header->caplen));
    uint64_t stamp = (uint64_t)header->ts.tv_sec * 1000 + (uint64_t)header->ts.tv_usec / 1000;

    *frame = (struct stored_frame){.captured = header->caplen, .on_wire = header->len};
    memcpy(frame->data, data, header->caplen);
    *(int64_t *)append(&stamps, sizeof(int64_t)) = (int64_t)(stamp & STAMP_MASK);
    return frames.size - counted >= enough;
}

/* Sets the delay of the waiting frames, and returns the offset of the first that must wait on. */
static size_t set_delays(uint64_t overdue)
{
    const int64_t *waiting = stamps.bytes;
    size_t count = stamps.size / sizeof(*waiting);
    size_t offset = counted;
    size_t i;

    for (i = 0; i < count; i++, frames_timed++) {
        struct stored_frame *frame = frame_at(offset);
        uint64_t delay = UINT64_MAX; /* each loop has flows of its own */

        if (frames_timed == 0)
            timeline = timeline_start(timeout, waiting[i]);
        else if (count - i <= TIMELINE_LOOKAHEAD && frames_timed >= overdue &&
                 frames.size - offset < MAX_WAITING_BYTES &&
                 timeline_needs_lookahead(&timeline, waiting[i]))
            break;
        else
            delay = timeline_advance(&timeline, waiting + i, count - i);
        /* Any longer delay ends every flow just the same, and could wrap the meter's clock. */
        frame->delay = RTE_MIN(delay, (uint64_t)timeout + 1);
        offset += stored_size(frame->captured);
    }
    drop_first(&stamps, i * sizeof(*waiting));
    return offset;
}

/* Frames from a file can wait, so none is dropped for want of the room that idle flows take. */
static bool room_is_due(size_t offset)
{
    return now + frame_at(offset)->delay - room_made > timeout / 4;
}

static void count_up_to(size_t end)
{
    struct burst burst = {.link = link_type};

    timing_resume();
    while (counted < end) {
        if (room_is_due(counted)) {
            room_made = now + frame_at(counted)->delay;
            run_make_room(room_made);
        }
        for (burst.count = 0; burst.count < BURST && counted < end && !room_is_due(counted);) {
            const struct stored_frame *frame = frame_at(counted);

            now += frame->delay;
            burst.frames[burst.count++] =
                (struct frame){frame->data, frame->captured, frame->on_wire, now};
            counted += stored_size(frame->captured);
        }
        burst.time = now;
        run_count(&burst);
    }
    timing_pause();
}

uint32_t backlog_count(uint64_t overdue)
{
    count_up_to(set_delays(overdue));
    /* Twice what is left, so that moving it does not take most of the time. */
    enough = 2 * (frames.size - counted) + CHUNK_BYTES;
    if (!keeps_frames) {
        drop_first(&frames, counted);
        counted = 0;
    }
    return now;
}

void backlog_replay(void)
{
    counted = 0;
    count_up_to(frames.size);
}
