// A draft as a problem for the planner, and as a table for people.
#ifndef TENSTOW_FIT_LAYOUT_H
#define TENSTOW_FIT_LAYOUT_H

#include "fit/draft.h"
#include "tenstow/liveness.h"

// Set `allocator`; zero the rest. It can be updated again and again.
typedef struct tsw_layout {
    const tsw_allocator *allocator;
    tsw_liveness *liveness;
    // The liveness's buffers, then one for each operator with scratch. TFLM puts scratch at the
    // lowest free offset, so it is sure to find the room that a plan of this problem leaves.
    tsw_problem problem;
    tsw_ledger ledger;
    TSW_ARRAY(tsw_buffer) buffers;
    TSW_ARRAY(uint64_t) loads; // The bytes alive at each step, after tsw_layout_measure.
    TSW_ARRAY(uint32_t) links;
} tsw_layout;

tsw_status tsw_layout_update(tsw_layout *layout, const tsw_draft *draft, tsw_error *error);
// Adds to `*effort` what large families cost it.
tsw_status tsw_layout_measure(tsw_layout *layout, uint64_t *effort, tsw_error *error);
void tsw_layout_release(tsw_layout *layout);

// Gives the draft's new values their names: "t7[8:12]" is rows 8 to 11 of tensor 7.
tsw_status tsw_draft_name(tsw_draft *draft, tsw_region *region, tsw_error *error);

// Copies the problem, with names, shapes and steps, into `region`.
tsw_status tsw_layout_table(const tsw_layout *layout, const tsw_draft *draft, tsw_region *region,
                            tsw_table *out_table, tsw_error *error);

// Gives the buffers of `table` distinct names, and shapes. `values` has the value of each buffer,
// or TSW_NO_ID for scratch.
tsw_status tsw_table_label(tsw_table *table, const tsw_graph *graph, const uint32_t *values,
                           tsw_region *region, tsw_error *error);

#endif
