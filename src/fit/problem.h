// A tiled net as a problem for the planner, and as a table for people.
#ifndef TENSTOW_FIT_PROBLEM_H
#define TENSTOW_FIT_PROBLEM_H

#include "fit/tiled.h"
#include "tenstow/liveness.h"

// Set `allocator`; zero the rest. It can be updated again and again.
typedef struct tsw_net_problem {
    const tsw_allocator *allocator;
    tsw_liveness *liveness;
    // The liveness's buffers, then one for each operator with scratch. TFLM puts scratch at the
    // lowest free offset, so it is sure to find the room that a plan of this problem leaves.
    tsw_problem problem;
    TSW_ARRAY(tsw_buffer) buffers;
    TSW_ARRAY(uint64_t) loads; // The bytes alive at each step, after tsw_net_problem_measure.
    TSW_ARRAY(uint32_t) links;
} tsw_net_problem;

tsw_status tsw_net_problem_update(tsw_net_problem *posed, const tsw_tiled_net *tiled,
                                  tsw_error *error);
// Adds to `*effort` what large families cost it.
tsw_status tsw_net_problem_measure(tsw_net_problem *posed, uint64_t *effort, tsw_error *error);
void tsw_net_problem_release(tsw_net_problem *posed);

// Lays the tensors of the model's IF and WHILE operators over those of their subgraphs. `buffers`
// is a copy of the liveness's.
void tsw_share_with_bodies(const tsw_tiled_net *tiled, const tsw_liveness *liveness,
                           tsw_buffer *buffers);

// Copies the problem, with names, shapes and steps, into `region`.
tsw_status tsw_net_problem_table(const tsw_net_problem *posed, const tsw_tiled_net *tiled,
                                 tsw_region *region, tsw_table *out_table, tsw_error *error);

// Gives the buffers of `table` distinct names, and shapes. `values` has the value of each buffer,
// or TSW_NO_ID for scratch.
tsw_status tsw_table_label(tsw_table *table, const tsw_graph *graph, const uint32_t *values,
                           tsw_region *region, tsw_error *error);

#endif
