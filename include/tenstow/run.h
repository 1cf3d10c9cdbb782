// What describes a run. The calls that take these are in runner.h.
#ifndef TENSTOW_RUN_H
#define TENSTOW_RUN_H

#include "tenstow/status.h"

TSW_BEGIN_DECLS

typedef struct tsw_runner_stats {
    uint64_t arena_bytes;           // Of the latest plan.
    uint64_t lower_bound_bytes;     // The most bytes alive at once in that plan.
    uint64_t unplanned_allocations; // In the last run.
    uint64_t outside_bytes;         // Of the last run's outputs that lie outside the arena.
    uint64_t plans;                 // Made so far.
    uint64_t slice_rows;            // In the last run's slices. Zero without `split`.
    uint64_t needed_bytes;          // With `split` or a budget: the least budget for the last run.
    uint64_t tiled_regions;         // The parts of the graph that the last run made in pieces.
    // The largest tensor that was whole at its peak, and the type of the operator that needs it so.
    // They last as long as the model, and are NULL where that was not foreseen.
    const char *peak_tensor, *peak_operator;
} tsw_runner_stats;

// A dimension's name and extent. "INPUT:AXIS" names a dimension that has no name.
typedef struct tsw_extent {
    const char *name;
    int64_t value;
} tsw_extent;

TSW_END_DECLS
#endif
