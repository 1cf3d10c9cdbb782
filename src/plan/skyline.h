// A heuristic that fills the arena from the bottom, in O(n log n) time on any input.
#ifndef TENSTOW_PLAN_SKYLINE_H
#define TENSTOW_PLAN_SKYLINE_H

#include "plan/meter.h"
#include "plan/model.h"

// Writes an offset for each item, or gives TSW_EXHAUSTED if one would end above TSW_MOST_BYTES.
// Takes each item as its bounding rectangle, and stays above all pins.
// `boosts` adds to the urgency of each item. It and `meter` may be NULL.
tsw_outcome tsw_skyline_pack(const tsw_packing *model, const uint32_t *boosts,
                             const tsw_allocator *allocator, tsw_meter *meter, uint64_t *offsets);

#endif
