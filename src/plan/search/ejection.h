// Local search for offsets within a target, for items of any shape, alignment or pin. It proves
// nothing, but it is at its best where the exact search is weakest: with room to spare.
#ifndef TENSTOW_PLAN_EJECTION_H
#define TENSTOW_PLAN_EJECTION_H

#include "plan/meter.h"
#include "plan/model.h"

typedef struct tsw_ejection tsw_ejection;

// Starts from the valid plan in `offsets`, which it borrows and works in. NULL when out of memory.
tsw_ejection *tsw_ejection_create(const tsw_packing *model, uint64_t *offsets, uint64_t seed,
                                  const tsw_allocator *allocator);
void tsw_ejection_destroy(tsw_ejection *ejection); // Accepts NULL.

// Makes one move. After TSW_FOUND the offsets are a plan within `target`, which is at least the
// model's bound and may change from call to call.
tsw_outcome tsw_ejection_step(tsw_ejection *ejection, uint64_t target, tsw_meter *meter);

#endif
