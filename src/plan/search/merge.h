// Merges boxes that fit together into larger ones, which leaves a descent much less to decide.
#ifndef TENSTOW_PLAN_MERGE_H
#define TENSTOW_PLAN_MERGE_H

#include "plan/search/descent.h"
#include "plan/sort.h"

// Merges the unplaced boxes: all that it can, or if `vary` is set a random share. A box that takes
// in another grows in its slot, and the other no longer counts as unplaced.
void tsw_merge_boxes(tsw_descent *descent, bool vary, uint64_t *random);

// The hash of a box that will not grow any more. Until then, `hash` covers only its parts.
uint64_t tsw_box_hash(const tsw_descent *descent, const tsw_box *box);

// Whether every piece in a box can have its alignment, or its pin, when the box lies at `offset`.
bool tsw_box_fits(tsw_descent *descent, const tsw_box *box, uint64_t offset);

// The lowest offset from `floor` upwards at which a box fits. For a merged box it looks no further
// than `room`, and returns UINT64_MAX if it finds none.
uint64_t tsw_box_lift(tsw_descent *descent, const tsw_box *box, uint64_t floor, uint64_t room);

// Lists the slots of the pieces in a placed box, keyed by their offsets. Returns how many.
uint32_t tsw_box_split(tsw_descent *descent, uint32_t index, tsw_keyed *out);

#endif
