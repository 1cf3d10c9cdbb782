// Whether a context's inputs may be run in slices of rows.
//
// One proof covers the shapes that the model declares. Inputs that break its conditions, or that
// decide a shape by their values, get a proof of their own, and the last of those is kept.
#ifndef TENSTOW_RUN_ROW_CHECK_H
#define TENSTOW_RUN_ROW_CHECK_H

#include "run/context.h"

typedef struct tsw_row_check tsw_row_check;

// `sliced` tells, by registry id, which inputs have the batch. Both calls fail with
// TSW_ERR_UNSUPPORTED and name the operator. Destroy the check even after a failure.
tsw_status tsw_row_check_create(const tsw_context *context, const bool *sliced,
                                tsw_row_check **out_check, tsw_error *error);
void tsw_row_check_destroy(tsw_row_check *check); // Accepts NULL.

// For the inputs that are set, of which those that are `sliced` have `rows` rows.
tsw_status tsw_row_check_inputs(tsw_row_check *check, const bool *sliced, int64_t rows,
                                tsw_error *error);

#endif
