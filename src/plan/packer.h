// First fit: takes the items in some order, and gives each the lowest offset that is free.
#ifndef TENSTOW_PLAN_PACKER_H
#define TENSTOW_PLAN_PACKER_H

#include "plan/meter.h"
#include "plan/sort.h"
#include "plan/space.h"

// Ties go to the earlier first step, or backwards to the later.
typedef enum tsw_order {
    TSW_BY_SIZE,
    TSW_BY_AREA,
    TSW_BY_LENGTH,
    TSW_BY_STEP,
    TSW_BY_SIZE_BACKWARDS,
    TSW_BY_STEP_BACKWARDS,
} tsw_order;

typedef struct tsw_packer {
    tsw_space space;
    tsw_keyed *order;  // The items. Pinned ones are placed first wherever they stand.
    uint64_t *offsets; // Of each item.
    uint64_t arena;    // After TSW_FOUND.
} tsw_packer;

// False when out of memory. Release the packer even then.
bool tsw_packer_init(tsw_packer *packer, const tsw_packing *model, const tsw_allocator *allocator);
void tsw_packer_release(tsw_packer *packer);

void tsw_packer_sort(tsw_packer *packer, tsw_order order);

// Leaves the items that `fixed` marks, if not NULL, at their offsets, and places the others. Gives
// up with TSW_EXHAUSTED when one ends above `target`.
tsw_outcome tsw_packer_run(tsw_packer *packer, const bool *fixed, uint64_t target,
                           tsw_meter *meter);

#endif
