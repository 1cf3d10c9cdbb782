#include "plan/meter.h"

#include <time.h>

#include "base/arith.h"
#include "plan/input.h"

enum { STEPS_BETWEEN_POLLS = 1 << 18 };

uint64_t tsw_meter_clock(void) {
#if defined(TSW_HOSTED) || defined(__wasi__)
    struct timespec now;
#ifdef TSW_HOSTED
    if (clock_gettime(CLOCK_MONOTONIC, &now)) return 0;
#else
    if (!timespec_get(&now, TIME_UTC)) return 0; // WASI has no clock().
#endif
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000 + 1;
#else
    clock_t now = clock();
    return now == (clock_t)-1 ? 0 : (uint64_t)now * 1000000 / CLOCKS_PER_SEC + 1;
#endif
}

bool tsw_meter_poll(tsw_meter *meter) {
    const tsw_report *report = meter->report;
    if (meter->deadline && tsw_meter_clock() >= meter->deadline) meter->expired = true;
    if (report && report->options->progress && !meter->cancelled) {
        uint64_t arena = *report->arena_bytes > TSW_MOST_BYTES ? 0 : *report->arena_bytes;
        tsw_plan_progress progress = {arena, report->lower_bound_bytes, *report->steps};
        meter->cancelled = !report->options->progress(report->options->progress_context, &progress);
    }
    bool going = !meter->expired && !meter->cancelled && meter->steps < meter->limit;
    meter->next_poll = going ? TSW_MIN(meter->steps + STEPS_BETWEEN_POLLS, meter->limit) : 0;
    return going;
}
