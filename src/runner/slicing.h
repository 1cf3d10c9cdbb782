// Runs in slices of the outer dimension, and runs within a budget.
#ifndef TENSTOW_RUNNER_SLICING_H
#define TENSTOW_RUNNER_SLICING_H

#include "tenstow/onnx.h"
#include "tenstow/runner.h"

typedef struct tsw_slicer tsw_slicer;

// Refuses a `split` that the inputs do not have, or that the graph shows to be unsafe. Destroy
// the slicer even then.
tsw_status tsw_slicer_create(const tsw_registry *registry, const tsw_onnx *onnx,
                             const tsw_runner_options *options, tsw_slicer **out_slicer,
                             tsw_error *error);
void tsw_slicer_destroy(tsw_slicer *slicer); // Accepts NULL.

// In place of tsw_runner_run_whole.
tsw_status tsw_slicer_run(tsw_slicer *slicer, tsw_runner *runner, tsw_error *error);

#endif
