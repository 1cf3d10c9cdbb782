// Planning a table: its offsets as pins, its hints as wishes, and why it does not fit.
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "plan/input.h"
#include "plan/misfit.h"
#include "system/clock.h"
#include "workload/workload.h"

tsw_status tsw_workload_strategy(const char *name, tsw_strategy *out_strategy, tsw_error *error) {
    static const char *const names[] = {
        [TSW_STRATEGY_BEST] = "best",           [TSW_STRATEGY_BUMP] = "bump",
        [TSW_STRATEGY_FIRST_FIT] = "first-fit", [TSW_STRATEGY_WIC] = "wic",
        [TSW_STRATEGY_QUICK] = "quick",
    };
    for (tsw_strategy strategy = 0; strategy < TSW_LENGTH(names); strategy++) {
        if (strcmp(name, names[strategy])) continue;
        *out_strategy = strategy;
        return TSW_OK;
    }
    return TSW_FAIL(error, TSW_ERR_ARGUMENT,
                    "unknown strategy \"%s\"; choose best, quick, wic, first-fit or bump", name);
}

// A buffer inside another is pinned by pinning the outermost of its family.
static tsw_status pin(tsw_buffer *buffers, const tsw_input *input, const uint64_t *offsets,
                      tsw_error *error) {
    for (uint32_t i = 0; offsets && i < input->problem->buffer_count; i++) {
        if (offsets[i] == TSW_NO_OFFSET) continue;
        tsw_root root = tsw_input_root(input, i);
        tsw_buffer *outer = &buffers[root.id];
        uint64_t offset = offsets[i] - root.offset;
        if (offsets[i] < root.offset ||
            (outer->placement == TSW_PLACE_PINNED && outer->offset != offset))
            return TSW_FAIL(error, TSW_ERR_INVALID_PLAN,
                            "buffer %s cannot be at offset %s and also %s bytes into %s",
                            TSW_BUFFER(input->problem, i), TSW_COUNT(offsets[i]),
                            TSW_COUNT(root.offset), TSW_BUFFER(input->problem, root.id));
        outer->placement = TSW_PLACE_PINNED;
        outer->offset = offset;
    }
    return TSW_OK;
}

// Plans with the file's pins, and with `hints` as more of them unless that is NULL.
static tsw_status plan_pinned(const tsw_workload *w, const uint64_t *hints,
                              const tsw_plan_options *options, tsw_plan **out, tsw_error *error) {
    tsw_problem problem = w->table.problem;
    if (!w->pins && !hints) return tsw_plan_create(&problem, options, out, error);
    tsw_input input;
    TSW_TRY(tsw_input_read(&input, &w->table.problem, &w->allocator, error));
    tsw_buffer *buffers = TSW_NEW(&w->allocator, tsw_buffer, problem.buffer_count);
    if (buffers) memcpy(buffers, problem.buffers, problem.buffer_count * sizeof *buffers);
    problem.buffers = buffers;
    tsw_status status = buffers ? pin(buffers, &input, w->pins, error) : tsw_no_memory(error);
    if (status == TSW_OK) status = pin(buffers, &input, hints, error);
    if (status == TSW_OK) status = tsw_plan_create(&problem, options, out, error);
    tsw_free(&w->allocator, buffers);
    tsw_free(&w->allocator, input.roots);
    return status;
}

// Sets `w->plan` to a quick plan around the hints, if they allow one that fits.
static tsw_status try_hints(tsw_workload *w, tsw_plan_options options, tsw_error *error) {
    if (options.strategy == TSW_STRATEGY_BEST) options.strategy = TSW_STRATEGY_QUICK;
    tsw_error fault;
    tsw_status status = plan_pinned(w, w->table.hints, &options, &w->plan, &fault);
    if (status == TSW_OK) return TSW_OK;
    tsw_plan_destroy(w->plan);
    w->plan = NULL;
    bool fatal = status == TSW_ERR_NO_MEMORY || status == TSW_ERR_CANCELLED;
    return fatal ? TSW_FAIL(error, status, "%s", fault.message) : TSW_OK;
}

static tsw_status solve(tsw_workload *w, tsw_plan_options options, tsw_workload_result *result,
                        tsw_error *error) {
    if (w->table.hints) {
        double start = tsw_clock_seconds(CLOCK_MONOTONIC), limit = options.time_limit_seconds;
        TSW_TRY(try_hints(w, options, error));
        if (limit > 0)
            options.time_limit_seconds =
                TSW_MAX(limit - (tsw_clock_seconds(CLOCK_MONOTONIC) - start), 1e-9);
    }
    uint64_t hinted_bytes = w->plan ? tsw_plan_arena_bytes(w->plan) : UINT64_MAX;
    result->hints_kept = w->plan;
    // That plan's own verdict holds only with the hints as pins.
    bool at_bound = w->plan && hinted_bytes == tsw_plan_lower_bound_bytes(w->plan);
    result->verdict = at_bound ? TSW_PLAN_OPTIMAL : TSW_PLAN_FEASIBLE;
    if (at_bound || (w->plan && options.capacity_bytes)) return TSW_OK;

    tsw_plan *plan = NULL;
    tsw_status status = plan_pinned(w, NULL, &options, &plan, error);
    if (plan) result->verdict = tsw_plan_verdict(plan);
    result->hints_kept = plan && hinted_bytes <= tsw_plan_arena_bytes(plan);
    tsw_plan_destroy(result->hints_kept ? plan : w->plan);
    if (!result->hints_kept) w->plan = plan;
    return status;
}

#undef tsw_workload_plan
tsw_status tsw_workload_plan(tsw_workload *workload, const tsw_plan_options *options,
                             tsw_workload_result *out_result, tsw_error *error) {
    tsw_plan_options own;
    TSW_TRY(TSW_OPTIONS_READ(&own, allocator, options, error));
    if (!own.allocator) own.allocator = &workload->allocator;
    tsw_table *table = &workload->table;
    tsw_plan_destroy(workload->plan);
    workload->plan = NULL;
    table->offsets = NULL;
    table->status = NULL;
    table->capacity_bytes = own.capacity_bytes;

    tsw_workload_result result = {0};
    for (uint32_t i = 0; workload->pins && i < table->problem.buffer_count; i++)
        result.pinned += workload->pins[i] != TSW_NO_OFFSET;
    double start = tsw_clock_seconds(CLOCK_MONOTONIC);
    tsw_status status = solve(workload, own, &result, error);
    result.plan_seconds = tsw_clock_seconds(CLOCK_MONOTONIC) - start;
    if (workload->plan) {
        result.arena_bytes = tsw_plan_arena_bytes(workload->plan);
        result.lower_bound_bytes = tsw_plan_lower_bound_bytes(workload->plan);
        result.peak_step = tsw_plan_peak_step(workload->plan);
        table->offsets = tsw_plan_offsets(workload->plan);
        // A file does not record which offsets were pinned, so it claims no optimum that rests on
        // them.
        bool rests_on_pins = result.verdict == TSW_PLAN_OPTIMAL && result.pinned &&
                             result.arena_bytes > result.lower_bound_bytes;
        table->status = tsw_verdict_name(rests_on_pins ? TSW_PLAN_FEASIBLE : result.verdict);
    }
    if (status == TSW_ERR_NO_FIT)
        tsw_explain_misfit(&table->problem, workload->plan, own.capacity_bytes,
                           tsw_table_step_name(table, result.peak_step), error);
    if (status == TSW_ERR_INVALID_PLAN) {
        result.verdict = TSW_PLAN_INFEASIBLE;
        tsw_error_prefix(error, status, "its offsets cannot be kept (--ignore-offsets drops them)");
        TSW_TRY(tsw_problem_lower_bound(&table->problem, own.allocator, &result.lower_bound_bytes,
                                        &result.peak_step, error));
    }
    if (out_result) *out_result = result;
    return status == TSW_OK ? status : TSW_FAIL_IN(error, status, "%s", workload->path);
}
