// Improves a plan with rounds of search, until it is final or the effort is spent.
#ifndef TENSTOW_PLAN_ROUNDS_H
#define TENSTOW_PLAN_ROUNDS_H

#include "plan/meter.h"
#include "plan/standing.h"

// `standing` must hold a valid plan. False when out of memory.
bool tsw_run_rounds(const tsw_model *model, const tsw_plan_options *options, tsw_standing *standing,
                    tsw_meter *meter);

#endif
