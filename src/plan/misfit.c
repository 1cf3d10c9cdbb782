#include "plan/misfit.h"

#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "plan/input.h"

enum { MOST_NAMED = 8 };

static uint64_t bytes_held(const tsw_problem *problem, uint32_t index, int64_t step) {
    const tsw_buffer *buffer = &problem->buffers[index];
    if (step < buffer->lower || step >= buffer->upper) return 0;
    for (uint32_t i = 0; i < buffer->gap_count; i++) {
        const tsw_gap *gap = &problem->gaps[buffer->first_gap + i];
        if (gap->lower <= step && step < gap->upper) return gap->end - gap->begin;
    }
    return buffer->size_bytes;
}

uint32_t tsw_problem_alive(const tsw_problem *problem, int64_t step, tsw_holder *out_largest,
                           uint32_t most) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < problem->buffer_count; i++) {
        tsw_holder holder = {bytes_held(problem, i, step), i};
        if (!holder.bytes) continue;
        uint32_t at = TSW_MIN(count, most);
        for (; at > 0 && out_largest[at - 1].bytes < holder.bytes; at--)
            if (at < most) out_largest[at] = out_largest[at - 1];
        if (at < most) out_largest[at] = holder;
        count++;
    }
    return count;
}

void tsw_explain_misfit(const tsw_problem *problem, const tsw_plan *plan, uint64_t capacity,
                        const char *step_name, tsw_error *error) {
    if (!error) return;
    int64_t step = tsw_plan_peak_step(plan);
    tsw_holder largest[MOST_NAMED];
    uint32_t alive = tsw_problem_alive(problem, step, largest, MOST_NAMED), named = 0;
    tsw_error_set(
        error, TSW_ERR_NO_FIT,
        "%s %s bytes; the best plan found needs %s. At step %lld%s%.40s%s, %s bytes are alive",
        tsw_plan_verdict(plan) == TSW_PLAN_INFEASIBLE ? "does not fit in"
                                                      : "gave up looking for a plan within",
        TSW_COUNT(capacity), TSW_COUNT(tsw_plan_arena_bytes(plan)), (long long)step,
        step_name ? " (" : "", step_name ? step_name : "", step_name ? ")" : "",
        TSW_COUNT(tsw_plan_lower_bound_bytes(plan)));

    char *at = error->message + strlen(error->message),
         *end = error->message + sizeof error->message;
    // Leave room for the longest entry, the count of the rest, and a caller's prefix.
    for (; named < alive && named < MOST_NAMED && end - at > 400; named++)
        at += snprintf(at, (size_t)(end - at), "%s %s (%s)", named ? "," : ":",
                       TSW_BUFFER(problem, largest[named].buffer),
                       tsw_size_label(largest[named].bytes).text);
    if (named < alive)
        (void)snprintf(at, (size_t)(end - at), " and %s more", TSW_COUNT(alive - named));
}
