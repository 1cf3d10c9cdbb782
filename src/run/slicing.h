// Drives a context in slices of the outer dimension, or within a budget.
#ifndef TENSTOW_RUN_SLICING_H
#define TENSTOW_RUN_SLICING_H

#include "run/context.h"

typedef struct tsw_slicer tsw_slicer;

// `split` may be NULL. Refuses one that the inputs do not have, or that is not proved
// right. Destroy the slicer even then. It borrows `context`.
tsw_status tsw_slicer_create(tsw_context *context, const char *split, uint64_t budget_bytes,
                             tsw_slicer **out_slicer, tsw_error *error);
void tsw_slicer_destroy(tsw_slicer *slicer); // Accepts NULL.

// In place of tsw_context_run.
tsw_status tsw_slicer_run(tsw_slicer *slicer, tsw_error *error);

#endif
