// The named strategies, and the quick first plans of the others.
#ifndef TENSTOW_PLAN_HEURISTICS_H
#define TENSTOW_PLAN_HEURISTICS_H

#include "plan/meter.h"
#include "plan/standing.h"

// The most steps that minimising takes by default: about a second.
enum { TSW_FULL_EFFORT = 400000000 };

// By default, a huge problem is left alone once it is within 0.4% of its bound.
static inline bool tsw_is_close_enough(const tsw_model *model, const tsw_standing *standing) {
    return model->item_count > 65536 && standing->arena - standing->bound <= standing->bound / 256;
}

// For a model with at least one item. False when out of memory. Unless cancelled, it leaves a plan
// in `standing` if it can find one below 2^63 bytes.
bool tsw_run_heuristics(const tsw_model *model, const tsw_plan_options *options,
                        tsw_standing *standing, tsw_meter *meter);

#endif
