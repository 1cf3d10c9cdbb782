// Looking for the schedules that give the smallest arena.
#ifndef TENSTOW_FIT_SEARCH_H
#define TENSTOW_FIT_SEARCH_H

#include "fit/problem.h"
#include "tenstow/fit.h"
#include "tenstow/plan.h"

// Leaves `tiled` and `posed` as the best that it found, and gives the plan for that problem, which
// the caller destroys even after a failure. `options` has its defaults filled in.
tsw_status tsw_fit_search(tsw_tiled_net *tiled, tsw_net_problem *posed,
                          const tsw_fit_options *options, tsw_plan **out_plan, tsw_error *error);

// What a random change may look at.
typedef struct tsw_mover {
    const tsw_net *net;
    const uint64_t *peaks;   // By layer: the most bytes alive while it runs.
    const tsw_schedule *ran; // See tsw_tiled_net.
    uint64_t random;
} tsw_mover;

// Changes `schedules` a little, mostly where the peak is. It may leave them as they were.
void tsw_fit_move(tsw_mover *mover, tsw_schedule *schedules);

#endif
