// What the descent knows about boxes that the floor has not reached. A box is fixed if it is
// pinned, or once another of its ring is placed. It is limited if it is fixed or cannot lie at the
// top. Whatever is placed in a section lies under all its unplaced boxes, so their limits are a
// roof.
#ifndef TENSTOW_PLAN_ANCHOR_H
#define TENSTOW_PLAN_ANCHOR_H

#include "plan/search/descent.h"

// Starts a descent whose `limited` lists the fixed boxes. It lowers the `highest` of the others to
// where no fixed box is in the way, lists those that are then limited, and sets the roofs.
void tsw_limit_boxes(tsw_descent *descent);

// Adds to the hash of each linked box the shape of its ring, as seen from that box.
void tsw_hash_rings(tsw_descent *descent);

// Whether the rest of a box's ring has room when the box lies at its `offset`. If not, it widens
// `reason` to what is in the way.
bool tsw_can_anchor(tsw_descent *descent, const tsw_box *box, tsw_section_range *reason);

// Follows placing, or taking back, a box that is limited or anchors its ring. It widens the
// decision's `changed` to the whole ring.
void tsw_anchor(tsw_descent *descent, tsw_decision *decision, bool forward);

#endif
