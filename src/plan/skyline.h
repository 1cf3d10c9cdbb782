// A heuristic that fills the arena from the bottom, in O(n log n) time on any input.
#ifndef TENSTOW_PLAN_SKYLINE_H
#define TENSTOW_PLAN_SKYLINE_H

#include "plan/model.h"

// Writes an offset for each item, and the arena's size, which is above TSW_MOST_BYTES on overflow.
// Takes each item as its bounding rectangle, and stays above all pins. False when out of memory.
bool tsw_skyline_pack(const tsw_model *model, const tsw_allocator *allocator, uint64_t *offsets,
                      uint64_t *out_arena);

#endif
