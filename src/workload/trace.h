// Tells which tensor each block of a recorded run is for, and which operator was running.
#ifndef TENSTOW_WORKLOAD_TRACE_H
#define TENSTOW_WORKLOAD_TRACE_H

#include "model/tiler.h"
#include "tenstow/runner.h"
#include "tenstow/table.h"

// A value that a step operator shows.
typedef struct traced_value {
    const char *name, *maker;
    const char *running; // The operator before the step. For a copy, that is not the maker.
    bool is_piece;
} traced_value;

typedef struct traced_block {
    traced_value value; // With no name if it is the scratch of `running`.
    const char *shape;
} traced_block;

// Set `region.allocator`, and zero the rest. It must not move, and outlives the model.
typedef struct tsw_trace {
    tsw_tracer tracer;
    tsw_region region;              // Holds the texts of its tables.
    TSW_ARRAY(traced_value) values; // By the step's attribute.
    bool failed;                    // Memory ran out during a run.
    // Of the run at hand.
    const struct tsw_arena *arena;
    TSW_ARRAY(traced_block) blocks; // By record.
    TSW_ARRAY(const char *) steps;
} tsw_trace;

// Before the model's first run. If this fails, the model can still run, and its blocks get no
// names.
tsw_status tsw_trace_attach(tsw_trace *trace, tsw_model *model, tsw_error *error);
void tsw_trace_release(tsw_trace *trace);

// Makes the first run of a runner that has one thread. The table borrows from both.
tsw_status tsw_trace_run(tsw_trace *trace, tsw_runner *runner, tsw_table *out_table,
                         tsw_error *error);

#endif
