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

// The flags that only help a plan to pack.
enum { TSW_QUIRKS = TSW_COPY_SLICES | TSW_SLICE_LATE | TSW_COPY_PARTS | TSW_COPY_RESULT };

// What a random change may look at.
typedef struct tsw_move_scope {
    const tsw_net *net;
    const uint64_t *peaks;         // By layer: the most bytes alive while it runs.
    const tsw_layer_schedule *ran; // See tsw_tiled_net.
    bool loops;                    // Whether a stage may become one.
    uint64_t random;
} tsw_move_scope;

// Changes `schedules` a little, mostly where the peak is. It may leave them as they were.
void tsw_fit_move(tsw_move_scope *mover, tsw_layer_schedule *schedules);

// Makes a schedule plainer in one of several ways. False if that way changes nothing.
enum { TSW_UNDO_KINDS = 4 };
bool tsw_fit_undo(tsw_layer_schedule *schedule, uint32_t kind);

#endif
