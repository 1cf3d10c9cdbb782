// Counts work, and says when to stop: the effort is spent, time is up or the caller cancelled.
#ifndef TENSTOW_PLAN_METER_H
#define TENSTOW_PLAN_METER_H

#include "tenstow/plan.h"

// The progress callback, and where to read what it is told.
typedef struct tsw_report {
    const tsw_plan_options *options;
    const uint64_t *arena_bytes, *steps;
    uint64_t lower_bound_bytes;
} tsw_report;

// A step is about one section or list entry visited.
typedef struct tsw_meter {
    uint64_t steps, limit;
    uint64_t next_poll;
    uint64_t deadline;        // On tsw_meter_clock, or zero.
    const tsw_report *report; // NULL on threads other than the caller's.
    bool expired, cancelled;
} tsw_meter;

// Microseconds since some fixed time, never zero unless there is no clock.
uint64_t tsw_meter_clock(void);

// Reads the clock and calls back. False once it is time to stop.
bool tsw_meter_poll(tsw_meter *meter);

static inline bool tsw_meter_spend(tsw_meter *meter, uint64_t steps) {
    return (meter->steps += steps) < meter->next_poll || tsw_meter_poll(meter);
}

static inline void tsw_meter_set_limit(tsw_meter *meter, uint64_t limit) {
    meter->limit = limit;
    if (meter->next_poll > limit) meter->next_poll = limit;
}

// How a search for a plan within some target ended.
typedef enum tsw_outcome {
    TSW_FOUND,
    TSW_EXHAUSTED, // There is no such plan.
    TSW_PAUSED,
    TSW_OUT_OF_MEMORY,
} tsw_outcome;

#endif
