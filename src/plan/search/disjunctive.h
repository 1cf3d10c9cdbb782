// Exact search for a few items of any shape, which may hook into each other.
#ifndef TENSTOW_PLAN_DISJUNCTIVE_H
#define TENSTOW_PLAN_DISJUNCTIVE_H

#include "base/alloc.h"
#include "plan/meter.h"
#include "plan/model.h"

// One piece lies wholly below another.
typedef struct tsw_precedence {
    uint32_t items[2], pieces[2]; // The lower one first.
    bool reversed;                // The other way round has failed.
} tsw_precedence;

// All zero at first. Free `precedences.items` when done.
typedef struct tsw_disjunctive {
    TSW_ARRAY(tsw_precedence) precedences;
} tsw_disjunctive;

// Visits one node. `target` may only fall from call to call. `offsets` is scratch, and holds the
// plan after TSW_FOUND.
tsw_outcome tsw_disjunctive_step(tsw_disjunctive *disjunctive, const tsw_packing *model,
                                 uint64_t target, const tsw_allocator *allocator, tsw_meter *meter,
                                 uint64_t *offsets);

#endif
