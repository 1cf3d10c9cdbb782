#include "tenstow/plan.h"

#include "base/alloc.h"
#include "base/error.h"
#include "plan/heuristics.h"
#include "plan/misfit.h"
#include "plan/search/rounds.h"
#include "plan/verify.h"

struct tsw_plan {
    tsw_allocator allocator;
    uint64_t arena_bytes, lower_bound_bytes;
    int64_t peak_step;
    tsw_verdict verdict;
    uint64_t offsets[];
};

// One call of tsw_plan_create.
typedef struct job {
    tsw_plan_options options;
    tsw_input input;
    tsw_packing model;
    tsw_incumbent incumbent;
    tsw_plan *plan;
    uint64_t started; // On tsw_meter_clock, if there is a time limit.
} job;

// Leaves time for verifying, which takes up to twice as long as setting up did.
static uint64_t choose_deadline(const job *j) {
    if (!j->started) return 0;
    uint64_t limit = (uint64_t)(TSW_MIN(j->options.time_limit_seconds, 1e9) * 1e6);
    uint64_t reserve = 2 * (tsw_meter_clock() - j->started);
    return j->started + limit - TSW_MIN(reserve, limit);
}

static tsw_status adopt_and_verify(job *j, tsw_error *error) {
    const tsw_root *roots = j->input.roots;
    uint64_t *offsets = j->plan->offsets;
    if (j->incumbent.arena > TSW_MOST_BYTES)
        return TSW_FAIL(error, TSW_ERR_LIMIT, "found no arena below 2^63 bytes");
    for (uint32_t i = 0; i < j->model.item_count; i++)
        offsets[j->model.items[i].buffer] = j->incumbent.offsets[i];
    for (uint32_t i = 0; roots && i < j->input.problem->buffer_count; i++)
        offsets[i] = offsets[roots[i].id] + roots[i].offset;
    return tsw_verify(&j->input, offsets, j->options.allocator, &j->plan->arena_bytes, error);
}

static tsw_status solve(job *j, tsw_error *error) {
    j->incumbent =
        (tsw_incumbent){TSW_NEW(j->options.allocator, uint64_t, j->model.item_count),
                        j->model.item_count ? TSW_MOST_BYTES + 1 : j->model.bound, j->model.bound,
                        TSW_MIN(j->options.capacity_bytes, TSW_MOST_BYTES)};
    if (!j->incumbent.offsets) return tsw_no_memory(error);
    tsw_meter meter = {.limit = UINT64_MAX, .deadline = choose_deadline(j)};
    tsw_report report = {&j->options, &j->incumbent.arena, &meter.steps, j->model.peak_bytes};
    meter.report = &report;
    bool ok =
        !j->model.item_count || tsw_run_heuristics(&j->model, &j->options, &j->incumbent, &meter);
#ifndef TSW_NO_SEARCH
    if (ok && !meter.cancelled && j->options.strategy == TSW_STRATEGY_BEST &&
        j->incumbent.arena <= TSW_MOST_BYTES &&
        j->incumbent.arena > tsw_incumbent_goal(&j->incumbent)) {
        // Pins that contradict each other show in any plan, so find out before the search.
        if (j->model.pinned) TSW_TRY(adopt_and_verify(j, error));
        ok = tsw_run_rounds(&j->model, &j->options, &j->incumbent, &meter);
    }
#endif
    if (!ok) return tsw_no_memory(error);
    if (meter.cancelled) return TSW_FAIL(error, TSW_ERR_CANCELLED, "planning was cancelled");
    return adopt_and_verify(j, error);
}

static tsw_status judge(const job *j, tsw_error *error) {
    tsw_plan *plan = j->plan;
    uint64_t capacity = j->options.capacity_bytes, bound = j->incumbent.bound;
    plan->allocator = tsw_allocator_keep(j->options.allocator);
    plan->lower_bound_bytes = j->model.peak_bytes;
    plan->peak_step = j->model.peak_step;
    plan->verdict = plan->arena_bytes == bound ? TSW_PLAN_OPTIMAL : TSW_PLAN_FEASIBLE;
    if (!capacity || plan->arena_bytes <= capacity) return TSW_OK;
    plan->verdict = bound > capacity ? TSW_PLAN_INFEASIBLE : TSW_PLAN_UNKNOWN;
    tsw_explain_misfit(j->input.problem, plan, capacity, NULL, error);
    return TSW_ERR_NO_FIT;
}

static tsw_status read_options(job *j, const tsw_plan_options *options, tsw_error *error) {
    TSW_TRY(TSW_OPTIONS_READ(&j->options, allocator, options, error));
    double seconds = j->options.time_limit_seconds;
    if (j->options.strategy > TSW_STRATEGY_QUICK)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "unknown strategy %" PRIu32, j->options.strategy);
    if (!(seconds >= 0))
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "the time limit is negative or not a number");
    j->started = seconds > 0 ? tsw_meter_clock() : 0;
    if (seconds > 0 && !j->started)
        return TSW_FAIL(error, TSW_ERR_UNAVAILABLE, "a time limit needs a clock");
    return TSW_OK;
}

#undef tsw_plan_create
tsw_status tsw_plan_create(const tsw_problem *problem, const tsw_plan_options *options,
                           tsw_plan **out_plan, tsw_error *error) {
    if (!out_plan) return TSW_FAIL(error, TSW_ERR_ARGUMENT, "out_plan is NULL");
    *out_plan = NULL;
    job j = {0};
    TSW_TRY(read_options(&j, options, error));
    const tsw_allocator *allocator = j.options.allocator;
    TSW_TRY(tsw_input_read(&j.input, problem, allocator, error));
    j.plan = tsw_alloc(allocator, sizeof *j.plan + problem->buffer_count * UINT64_C(8), 1);
    tsw_status status =
        j.plan ? tsw_packing_build(&j.model, &j.input, j.plan->offsets, allocator, error)
               : tsw_no_memory(error);
    if (status == TSW_OK) status = solve(&j, error);
    if (status == TSW_OK) {
        status = judge(&j, error);
        *out_plan = j.plan;
    } else {
        tsw_free(allocator, j.plan);
    }
    tsw_packing_release(&j.model, allocator);
    tsw_free(allocator, j.incumbent.offsets);
    tsw_free(allocator, j.input.roots);
    return status;
}

void tsw_plan_destroy(tsw_plan *plan) {
    if (plan) tsw_free(&plan->allocator, plan);
}

const uint64_t *tsw_plan_offsets(const tsw_plan *plan) { return plan->offsets; }
uint64_t tsw_plan_arena_bytes(const tsw_plan *plan) { return plan->arena_bytes; }
uint64_t tsw_plan_lower_bound_bytes(const tsw_plan *plan) { return plan->lower_bound_bytes; }
int64_t tsw_plan_peak_step(const tsw_plan *plan) { return plan->peak_step; }
tsw_verdict tsw_plan_verdict(const tsw_plan *plan) { return plan->verdict; }

const char *tsw_verdict_name(tsw_verdict verdict) {
    static const char *const names[] = {"optimal", "feasible", "infeasible", "unknown"};
    return names[TSW_MIN(verdict, TSW_PLAN_UNKNOWN)];
}
