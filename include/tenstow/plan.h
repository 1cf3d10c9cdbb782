// Static memory plans: buffers alive at the same step never share a byte.
#ifndef TENSTOW_PLAN_H
#define TENSTOW_PLAN_H

#include "tenstow/problem.h"

TSW_BEGIN_DECLS

typedef uint32_t tsw_strategy;
enum {
    TSW_STRATEGY_BEST = 0,      // Heuristics, then search until the bound or the effort is reached.
    TSW_STRATEGY_BUMP = 1,      // No reuse.
    TSW_STRATEGY_FIRST_FIT = 2, // By first step, ties in index order; lowest free offset.
    TSW_STRATEGY_WIC = 3,       // Largest first, ties by first step; lowest free offset.
    TSW_STRATEGY_QUICK = 4,     // The heuristics of TSW_STRATEGY_BEST, and no search.
};

typedef uint32_t tsw_verdict;
enum {
    TSW_PLAN_OPTIMAL = 0,    // Proved: no smaller arena exists.
    TSW_PLAN_FEASIBLE = 1,   // Valid, and within the capacity if there is one.
    TSW_PLAN_INFEASIBLE = 2, // Proved: nothing fits the capacity.
    TSW_PLAN_UNKNOWN = 3,    // Gave up before finding a plan within the capacity.
};

typedef struct tsw_plan_progress {
    uint64_t arena_bytes; // The best so far, or zero before the first plan.
    uint64_t lower_bound_bytes;
    uint64_t steps;
} tsw_plan_progress;

// Zero means the default in every field.
typedef struct tsw_plan_options {
    uint32_t struct_size;
    tsw_strategy strategy;
    uint64_t capacity_bytes;   // Stop at the first plan this small. Default: minimise.
    uint64_t effort_steps;     // Work for the search, the same on every machine: about 2 ns each.
    double time_limit_seconds; // Replaces the default effort, and gives up reproducibility.
    uint32_t threads;          // They take turns to call `allocator`, and do not change the plan.
    // Called now and then on the calling thread. Return false to stop with TSW_ERR_CANCELLED.
    bool (*progress)(void *context, const tsw_plan_progress *progress);
    void *progress_context;
    const tsw_allocator *allocator;
} tsw_plan_options;

// Immutable once created, so threads may share it. It has passed tsw_problem_verify.
typedef struct tsw_plan tsw_plan;

// Borrows `problem` for this call only. `options` may be NULL.
// Returns TSW_ERR_INVALID_PLAN when pins overlap or break their alignment.
// Returns TSW_ERR_NO_FIT when a capacity is set and no plan within it was found. Only that failure
// still sets `*out_plan`, to the best plan found, which the caller destroys.
TSW_API tsw_status tsw_plan_create(const tsw_problem *problem, const tsw_plan_options *options,
                                   tsw_plan **out_plan, tsw_error *error);
TSW_API void tsw_plan_destroy(tsw_plan *plan); // Accepts NULL.

TSW_API const uint64_t *tsw_plan_offsets(const tsw_plan *plan); // One for each buffer. Borrowed.
TSW_API uint64_t tsw_plan_arena_bytes(const tsw_plan *plan);
TSW_API uint64_t tsw_plan_lower_bound_bytes(const tsw_plan *plan); // The most bytes alive at once.
TSW_API int64_t tsw_plan_peak_step(const tsw_plan *plan);          // The first step that has them.
TSW_API tsw_verdict tsw_plan_verdict(const tsw_plan *plan);
TSW_API const char *tsw_verdict_name(tsw_verdict verdict); // "optimal", "feasible", ...

TSW_SIZED(tsw_plan_create, tsw_plan_options,
          (const tsw_problem *problem, const tsw_plan_options *options, tsw_plan **out_plan,
           tsw_error *error),
          (problem, options, out_plan, error))
#define tsw_plan_create tsw_plan_create_sized

TSW_END_DECLS
#endif
