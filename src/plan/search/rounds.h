// Improves a plan with rounds of search, until it is final or the effort is spent. Once a
// capacity is known to be too small, it minimises instead.
#ifndef TENSTOW_PLAN_ROUNDS_H
#define TENSTOW_PLAN_ROUNDS_H

#include "plan/incumbent.h"
#include "plan/meter.h"

// `incumbent` must hold a valid plan. False when out of memory.
bool tsw_run_rounds(const tsw_packing *model, const tsw_plan_options *options,
                    tsw_incumbent *incumbent, tsw_meter *meter);

#endif
