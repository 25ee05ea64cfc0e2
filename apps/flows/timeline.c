/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Nothing says which clock a timestamp is from. It is taken to continue the clock by which it is
 * nearest to the present. A leap forward is a silence, unless later timestamps go on from where
 * that clock was: then it is from a new clock, which is ahead. In doubt, less time has passed,
 * since a late row does less harm than a flow cut in two.
 */
#include "timeline.h"

#include <inttypes.h>
#include <sys/param.h>

/* Steps of up to this are too small to end a flow that is in use: reordering, or just time. */
static int64_t slack(const struct timeline *timeline)
{
    return timeline->timeout / 16;
}

static uint64_t time_by(const struct reading *clock, int64_t stamp)
{
    return clock->time + (uint64_t)(stamp - clock->stamp);
}

static int64_t lead_of(const struct timeline *timeline, uint64_t time)
{
    return (int64_t)(time - timeline->now);
}

static int64_t distance(const struct timeline *timeline, const struct reading *clock, int64_t stamp)
{
    return imaxabs(lead_of(timeline, time_by(clock, stamp)));
}

/* NULL for a step back to a clock that has not been seen. */
static struct reading *continued_clock(struct timeline *timeline, int64_t stamp)
{
    struct reading *followed = &timeline->followed;
    int64_t highest = stamp + slack(timeline);
    struct reading *nearest = followed->stamp <= highest ? followed : NULL;

    if (nearest != NULL && stamp - followed->stamp <= slack(timeline))
        return followed;
    for (size_t i = 0; i < MIN(timeline->others_seen, TIMELINE_CLOCKS); i++) {
        struct reading *other = &timeline->others[i];

        if (other->stamp <= highest && (nearest == NULL || distance(timeline, other, stamp) <
                                                               distance(timeline, nearest, stamp)))
            nearest = other;
    }
    /* After a step back, the clock that was left may be nearer than any that fits. */
    if (nearest != NULL && followed->stamp > highest &&
        distance(timeline, nearest, stamp) > followed->stamp - stamp)
        return NULL;
    return nearest;
}

static bool leaps(const struct timeline *timeline, const struct reading *clock, int64_t stamp)
{
    return stamp - clock->stamp > slack(timeline);
}

/* Where timestamps are scattered, the small steps forward among them would add up. */
static bool is_in_doubt(const struct timeline *timeline, const struct reading *clock, int64_t stamp)
{
    return clock != NULL &&
           (leaps(timeline, clock, stamp) ||
            (timeline->unsettled > 0 && lead_of(timeline, time_by(clock, stamp)) > 0));
}

/* Whether a later timestamp finds `clock` still well short of `time`. */
static bool lags_later(const struct timeline *timeline, const struct reading *clock, uint64_t time,
                       const int64_t *stamps, size_t count)
{
    int64_t highest = clock->stamp + (int64_t)(time - clock->time) - slack(timeline);
    int64_t lowest = MIN(clock->stamp, highest) - slack(timeline);

    for (size_t i = 1; i < MIN(count, TIMELINE_LOOKAHEAD + 1); i++)
        if (stamps[i] >= lowest && stamps[i] < highest)
            return true;
    return false;
}

/* A silence that would end every flow must show on the clock that was followed too. */
static bool is_refuted(const struct timeline *timeline, const struct reading *clock,
                       const int64_t *stamps, size_t count)
{
    uint64_t time = time_by(clock, stamps[0]);

    return lags_later(timeline, clock, time, stamps, count) ||
           (clock != &timeline->followed && lead_of(timeline, time) > timeline->timeout &&
            lags_later(timeline, &timeline->followed, time, stamps, count));
}

static void remember(struct timeline *timeline, struct reading reading)
{
    timeline->others[timeline->others_seen++ % TIMELINE_CLOCKS] = reading;
}

struct timeline timeline_start(uint32_t timeout, int64_t first_stamp)
{
    return (struct timeline){.timeout = timeout, .followed.stamp = first_stamp};
}

bool timeline_needs_lookahead(struct timeline *timeline, int64_t stamp)
{
    return is_in_doubt(timeline, continued_clock(timeline, stamp), stamp);
}

uint64_t timeline_advance(struct timeline *timeline, const int64_t *stamps, size_t count)
{
    struct reading *clock = continued_clock(timeline, stamps[0]);
    struct reading reading = {stamps[0], timeline->now};
    bool refuted =
        is_in_doubt(timeline, clock, reading.stamp) && is_refuted(timeline, clock, stamps, count);

    if (refuted || clock != &timeline->followed)
        timeline->unsettled = TIMELINE_LOOKAHEAD;
    else if (timeline->unsettled > 0)
        timeline->unsettled--;
    if (refuted) {
        if (leaps(timeline, clock, reading.stamp))
            remember(timeline, reading);
        return 0;
    }
    if (clock != NULL) {
        reading.stamp = MAX(reading.stamp, clock->stamp);
        reading.time = time_by(clock, reading.stamp);
    }
    /* A long leap may yet prove to have been another clock, so the one that was left is kept. */
    if (clock == NULL || reading.stamp - clock->stamp > timeline->timeout)
        remember(timeline, timeline->followed);
    else
        *clock = timeline->followed;

    int64_t lead = lead_of(timeline, reading.time);

    /* Time stands still while a clock catches up, and one that was set back would take too long. */
    if (lead < -timeline->timeout)
        reading.time = timeline->now;
    timeline->followed = reading;
    timeline->now += (uint64_t)MAX(lead, 0);
    return (uint64_t)MAX(lead, 0);
}
