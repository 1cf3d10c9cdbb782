// Looking for the choices that give the smallest arena.
#ifndef TENSTOW_FIT_SEARCH_H
#define TENSTOW_FIT_SEARCH_H

#include "fit/layout.h"
#include "tenstow/fit.h"
#include "tenstow/plan.h"

// Leaves `draft` and `layout` as the best that it found, and gives the plan for that layout, which
// the caller destroys even after a failure. `options` has its defaults filled in.
tsw_status tsw_fit_search(tsw_draft *draft, tsw_layout *layout, const tsw_fit_options *options,
                          tsw_plan **out_plan, tsw_error *error);

// What a random change may look at.
typedef struct tsw_mover {
    const tsw_net *net;
    const uint64_t *peaks; // By layer: the most bytes alive while it runs.
    const tsw_choice *ran; // See tsw_draft.
    uint64_t random;
} tsw_mover;

// Changes `choices` a little, mostly where the peak is. It may leave them as they were.
void tsw_fit_move(tsw_mover *mover, tsw_choice *choices);

#endif
