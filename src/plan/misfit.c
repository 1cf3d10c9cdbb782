#include "plan/misfit.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "plan/input.h"

enum { MOST_NAMED = 12 };

static uint64_t bytes_held(const tsw_problem *problem, uint32_t index, int64_t step) {
    const tsw_buffer *buffer = &problem->buffers[index];
    if (step < buffer->lower || step >= buffer->upper) return 0;
    for (uint32_t i = 0; i < buffer->gap_count; i++) {
        const tsw_gap *gap = &problem->gaps[buffer->first_gap + i];
        if (gap->lower <= step && step < gap->upper) return gap->end - gap->begin;
    }
    return buffer->size_bytes;
}

void tsw_explain_misfit(const tsw_problem *problem, const tsw_plan *plan, uint64_t capacity,
                        tsw_error *error) {
    int64_t step = tsw_plan_peak_step(plan);
    uint64_t sizes[MOST_NAMED + 1], peak = tsw_plan_lower_bound_bytes(plan);
    uint32_t largest[MOST_NAMED + 1], alive = 0, named = 0;
    for (uint32_t i = 0; i < problem->buffer_count; i++) {
        uint64_t size = bytes_held(problem, i, step);
        if (!size) continue;
        uint32_t at = alive < MOST_NAMED ? alive : MOST_NAMED;
        for (alive++; at && sizes[at - 1] < size; at--) {
            sizes[at] = sizes[at - 1];
            largest[at] = largest[at - 1];
        }
        sizes[at] = size;
        largest[at] = i;
    }
    const char *verdict = tsw_plan_verdict(plan) == TSW_PLAN_UNKNOWN
                              ? "gave up looking for a plan in"
                          : peak > capacity ? "does not fit in"
                                            : "no arrangement fits in";
    tsw_error_set(error, TSW_ERR_NO_FIT,
                  "%s %s bytes (the best plan found takes %s): at step %lld, %s bytes are alive",
                  verdict, TSW_COUNT(capacity), TSW_COUNT(tsw_plan_arena_bytes(plan)),
                  (long long)step, TSW_COUNT(peak));
    char *at = error->message + strlen(error->message),
         *end = error->message + sizeof error->message;
    // Leave room for the longest entry, the count of the rest, and a caller's prefix.
    for (; named < alive && named < MOST_NAMED && end - at > 400; named++)
        at += snprintf(at, (size_t)(end - at), "%s %s (%s)", named ? "," : " in",
                       TSW_BUFFER(problem, largest[named]), TSW_COUNT(sizes[named]));
    if (named < alive)
        (void)snprintf(at, (size_t)(end - at), " and %s more", TSW_COUNT(alive - named));
}
