// The named strategies, and the quick first plans of the others.
#ifndef TENSTOW_PLAN_HEURISTICS_H
#define TENSTOW_PLAN_HEURISTICS_H

#include "plan/meter.h"
#include "plan/standing.h"

// Up to this many pieces, first fit is quick even when all are alive together.
enum { TSW_FEW_PIECES = 2048 };

// For a model with at least one item. False when out of memory. Unless cancelled, it leaves a plan
// in `standing` if it can find one below 2^63 bytes.
bool tsw_run_heuristics(const tsw_model *model, const tsw_plan_options *options,
                        tsw_standing *standing, tsw_meter *meter);

#endif
