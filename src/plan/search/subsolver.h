// A subsolver is one line of attack on a problem, with its own state and its own count of steps.
// Subsolvers hear of each other only between rounds, so threads cannot change what they find.
#ifndef TENSTOW_PLAN_SUBSOLVER_H
#define TENSTOW_PLAN_SUBSOLVER_H

#include "plan/incumbent.h"
#include "plan/packer.h"
#include "plan/search/disjunctive.h"
#include "plan/search/restart.h"

typedef enum tsw_method {
    TSW_AT_GOAL,     // The exact search, asked for the goal.
    TSW_FROM_ABOVE,  // The exact search, asked for a little less than the best so far.
    TSW_REORDER,     // Local search over the order of first fit.
    TSW_BOOST,       // The skyline heuristic again and again, learning from each result.
    TSW_DISJUNCTIVE, // The exact search for shaped items.
} tsw_method;

// Set the fields up to `random`, and zero the rest.
typedef struct tsw_subsolver {
    const tsw_model *model;
    const tsw_allocator *allocator;
    tsw_method method;
    tsw_meter meter;
    tsw_incumbent incumbent; // The subsolver allocates its offsets.
    uint64_t pause_at;       // On its meter: the end of this round.
    uint64_t random;

    bool waiting; // It sits this round out.
    bool finished, out_of_memory;
    tsw_packer packer;
    tsw_search *search;
    tsw_disjunctive disjunctive;
    bool *core; // The items that the exact search places. First fit places the rest.
    uint32_t core_count, growths;
    uint64_t target, stride, retarget_at, tenure;
    uint64_t out_of_reach; // The subsolver can find no plan below this.
    uint32_t *boosts;      // Of each item, then a count for each section, for TSW_BOOST.
    uint64_t excess;       // Of the current order, for TSW_REORDER.
} tsw_subsolver;

void tsw_subsolver_run(tsw_subsolver *subsolver); // For one round.
void tsw_subsolver_release(tsw_subsolver *subsolver);

#endif
