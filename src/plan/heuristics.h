// The named strategies, and the quick first plans of the others.
#ifndef TENSTOW_PLAN_HEURISTICS_H
#define TENSTOW_PLAN_HEURISTICS_H

#include "plan/incumbent.h"
#include "plan/meter.h"

// The most steps that minimising takes by default: about a second.
enum { TSW_FULL_EFFORT = 400000000 };

// By default, a huge problem is left alone once it is within 0.4% of its bound.
static inline bool tsw_is_close_enough(const tsw_packing *model, const tsw_incumbent *incumbent) {
    return model->item_count > 65536 &&
           incumbent->arena - incumbent->bound <= incumbent->bound / 256;
}

// For a model with at least one item. False when out of memory. Unless cancelled, it leaves a plan
// in `incumbent` if it can find one below 2^63 bytes.
bool tsw_run_heuristics(const tsw_packing *model, const tsw_plan_options *options,
                        tsw_incumbent *incumbent, tsw_meter *meter);

#endif
