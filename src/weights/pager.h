// Keeps the resident weights within a budget.
//
// The graph has a step operator before each operation that reads large weights. The pager adds up
// the steps' weights. Before one that would pass the budget, it lets go of all their pages, which
// is cheap and always safe: a page that is read again comes back from the page cache, or from the
// disk. That needs no knowledge of the order, so branches, loops and runs on several threads all
// work.
//
// Bringing pages in is left to the system, which reads ahead of the operator in huge pages. Asking
// for them beforehand is no faster from the page cache (MADV_POPULATE_READ), and three times slower
// from the disk (MADV_WILLNEED), since they then come one small page at a time.
#ifndef TENSTOW_WEIGHTS_PAGER_H
#define TENSTOW_WEIGHTS_PAGER_H

#include "system/threads.h"
#include "weights/packed.h"
#include "weights/steps.h"
#include "weights/tables.h"

// What may be resident of a model's weights.
typedef struct tsw_residency {
    tsw_lock lock;  // Over all below, and each pager's `step_rounds`.
    uint64_t round; // Counts the times that it has let go, from one.
    uint64_t bytes;
    uint64_t table_rows;             // Read since the tables were last let go of.
    const tsw_packed_blocks *packed; // Of the program that took the last step, or NULL.
} tsw_residency;

// One for each program of a model. Start from all zero. It must not move.
typedef struct tsw_pager {
    tsw_allocator allocator;
    const tsw_entry *entry;
    const tsw_packed_blocks *packed;
    const tsw_tables *tables;
    tsw_weight_steps steps;
    uint64_t budget_bytes;
    uint64_t *step_rounds;         // For each step, the last round in which it ran.
    tsw_residency own, *residency; // A later program's is the first one's.
} tsw_pager;

// Adds the steps to the entry's graph. Fails with TSW_ERR_NO_FIT if one alone is above the budget.
tsw_status tsw_pager_init(tsw_pager *pager, tsw_ir *ir, const tsw_entry *entry,
                          const tsw_packed_blocks *packed, const tsw_tables *tables,
                          uint64_t budget_bytes, tsw_error *error);
void tsw_pager_release(tsw_pager *pager);
// For tsw_load_request.on_step.
void tsw_pager_step(void *pager, int64_t index, const tsw_tensor *value);

#endif
