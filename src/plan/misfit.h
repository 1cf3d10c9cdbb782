// The message for a plan that does not fit its capacity.
#ifndef TENSTOW_PLAN_MISFIT_H
#define TENSTOW_PLAN_MISFIT_H

#include "tenstow/plan.h"

// As tsw_table_alive.
uint32_t tsw_problem_alive(const tsw_problem *problem, int64_t step, tsw_holder *out_largest,
                           uint32_t most);

// Sets `error` to TSW_ERR_NO_FIT, naming the fullest step and the largest buffers alive there.
// `step_name` may be NULL.
void tsw_explain_misfit(const tsw_problem *problem, const tsw_plan *plan, uint64_t capacity,
                        const char *step_name, tsw_error *error);

#endif
