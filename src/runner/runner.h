// The inside of a runner: one context and one sequence, on a model that others may share.
#ifndef TENSTOW_RUNNER_RUNNER_H
#define TENSTOW_RUNNER_RUNNER_H

#include "run/slicing.h"
#include "state/state.h"
#include "tenstow/state.h"

struct tsw_runner {
    tsw_allocator allocator;
    tsw_context *context;  // Holds the model.
    tsw_state *state;      // NULL if the model keeps none.
    uint64_t budget_bytes; // Zero with `split`, where the size of the slices keeps the budget.
    tsw_slicer *slicer;    // With `split` or `budget_bytes`.
    atomic_bool busy;
};

// As tsw_runner_run, but with another sequence of the same model, or with none.
tsw_status tsw_runner_run_sequence(tsw_runner *runner, tsw_state *state, tsw_error *error);

// Returns what `options` say of a model, and leaves in them only what concerns a runner.
tsw_model_options tsw_runner_take_model_options(tsw_runner_options *options);

#endif
