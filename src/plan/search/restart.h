// Exact search for offsets within a capacity. docs/internals-planner.md has the method.
#ifndef TENSTOW_PLAN_RESTART_H
#define TENSTOW_PLAN_RESTART_H

#include "plan/meter.h"
#include "plan/model.h"

typedef struct tsw_search tsw_search;

// Searches the items that `chosen` marks, of which there is at least one. NULL when out of memory.
tsw_search *tsw_search_create(const tsw_packing *model, const bool *chosen, uint64_t seed,
                              const tsw_allocator *allocator);
void tsw_search_destroy(tsw_search *search); // Accepts NULL.

// The sections of all its items together. A restart takes as many steps, and a descent as many
// bytes.
uint64_t tsw_search_spanned(const tsw_search *search);

// Runs from one restart to the next, carrying on from what earlier calls placed, at any capacity.
// On TSW_FOUND it writes the `offsets` of the chosen items.
tsw_outcome tsw_search_run(tsw_search *search, uint64_t capacity, tsw_meter *meter,
                           uint64_t *offsets);

#endif
