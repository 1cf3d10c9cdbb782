// A subsolver is one line of attack on a problem, with its own state and its own count of steps.
// Subsolvers hear of each other only between rounds, so threads cannot change what they find.
#ifndef TENSTOW_PLAN_SUBSOLVER_H
#define TENSTOW_PLAN_SUBSOLVER_H

#include "plan/incumbent.h"
#include "plan/packer.h"
#include "plan/search/disjunctive.h"
#include "plan/search/ejection.h"
#include "plan/search/restart.h"

typedef enum tsw_method {
    TSW_AT_GOAL,     // The exact search, asked for the goal.
    TSW_FROM_ABOVE,  // The exact search, asked for a little less than the best so far.
    TSW_EJECTION,    // Local search, asked for a little less than the best so far.
    TSW_BOOST,       // The skyline heuristic again and again, learning from each result.
    TSW_DISJUNCTIVE, // The exact search for a few shaped items, by the order of their pieces.
} tsw_method;

// Set the fields up to `random`, and zero the rest.
typedef struct tsw_subsolver {
    const tsw_packing *model;
    const tsw_allocator *allocator;
    tsw_method method;
    tsw_meter meter;
    tsw_incumbent incumbent;     // The subsolver allocates its offsets.
    const tsw_incumbent *shared; // Does not change during a round.
    uint64_t pause_at;           // On its meter: the end of this round.
    uint64_t random;

    bool waiting; // It sits this round out.
    bool finished, out_of_memory;
    tsw_packer packer;
    tsw_search *search;
    tsw_ejection *ejection;
    tsw_disjunctive disjunctive;
    bool *core; // The items that the exact search places. First fit places the rest.
    uint32_t core_count, growths;
    uint64_t own_arena; // Of the plan that the ejection search last had.
    uint64_t target, stride, retarget_at, tenure;
    uint32_t *boosts; // Of each item, then a count for each section, for TSW_BOOST.
} tsw_subsolver;

void tsw_subsolver_run(tsw_subsolver *subsolver); // For one round.
void tsw_subsolver_release(tsw_subsolver *subsolver);

#endif
