// Counts work, and says when to stop: the effort is spent, time is up or the caller cancelled.
#ifndef TENSTOW_PLAN_METER_H
#define TENSTOW_PLAN_METER_H

#include "tenstow/plan.h"

// The most steps that a call takes by default: a second or two.
enum { TSW_FULL_EFFORT = 800000000 };

// A step is about one section or list entry visited.
typedef struct tsw_meter {
    uint64_t steps, limit;
    uint64_t next_poll;
    uint64_t deadline; // On tsw_meter_clock, or zero.
    // The progress callback and what to tell it. NULL on threads other than the caller's.
    const tsw_plan_options *options;
    tsw_plan_progress progress;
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
