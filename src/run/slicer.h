// The inside of a slicer. slicing.c decides how a run goes and runs it whole; slices.c runs it in
// slices.
#ifndef TENSTOW_RUN_SLICER_H
#define TENSTOW_RUN_SLICER_H

#include "run/row_check.h"
#include "run/slice_size.h"
#include "run/slicing.h"

// What is known of one of the registry's tensors.
typedef struct slicer_column {
    tsw_shape shape; // An input's when it was measured, or an output's for one row.
    bool in_place;   // The engine writes this output straight into the whole.
} slicer_column;

struct tsw_slicer {
    tsw_allocator allocator;
    tsw_context *context;
    const char *name;     // Of the dimension. NULL if there is none.
    tsw_row_check *check; // NULL unless the dimension is split.
    uint64_t budget_bytes;
    uint32_t count;
    bool *has; // For each tensor, whether it is an input with the dimension.
    slicer_column *columns;
    bool measured;
    uint64_t measured_bytes; // For one row when splitting, and otherwise for the whole run.
    tsw_slice_search search;

    // Of the run in progress.
    int64_t total_rows;
    bool *sliced; // An input of one row beside inputs of more is not: it is broadcast.
};

static inline uint64_t tsw_slicer_planned_bytes(const tsw_slicer *self) {
    return self->context->stats.arena_bytes + self->context->stats.outside_bytes;
}

// Fails with the smallest budget that would do, unless `needed` bytes fit.
tsw_status tsw_slicer_check_budget(const tsw_slicer *self, uint64_t needed, tsw_error *error);
// Runs the first rows, and leaves the outputs in the context's `tensors`.
tsw_status tsw_slicer_try_rows(const tsw_slicer *self, int64_t rows, tsw_error *error);
tsw_status tsw_slicer_run_slices(tsw_slicer *self, tsw_error *error);

#endif
