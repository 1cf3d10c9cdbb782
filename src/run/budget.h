// Keeps a large run within a budget, from its foreseen peak. A small one is simply measured, by
// slicing.c.
#ifndef TENSTOW_RUN_BUDGET_H
#define TENSTOW_RUN_BUDGET_H

#include "run/context.h"

// Whether there is a budget, and a run on the caller's inputs is foreseen to be large.
bool tsw_budget_applies(tsw_context *context, uint64_t budget_bytes);

// As tsw_context_run, once tsw_budget_applies.
tsw_status tsw_budget_run(tsw_context *context, uint64_t budget_bytes, tsw_error *error);

#endif
