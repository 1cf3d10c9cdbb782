// The message for a plan that does not fit its capacity.
#ifndef TENSTOW_PLAN_MISFIT_H
#define TENSTOW_PLAN_MISFIT_H

#include "tenstow/plan.h"

// Sets `error` to TSW_ERR_NO_FIT, naming the fullest step and the largest buffers alive there.
void tsw_explain_misfit(const tsw_problem *problem, const tsw_plan *plan, uint64_t capacity,
                        tsw_error *error);

#endif
