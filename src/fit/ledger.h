// All that decides the size of TFLM's arena, apart from the plan.
#ifndef TENSTOW_FIT_LEDGER_H
#define TENSTOW_FIT_LEDGER_H

#include "fit/kernels.h"

typedef struct tsw_ledger {
    const tsw_record_sizes *sizes;
    uint64_t model_bytes;    // Persistent, and not counted below: variables and operators.
    uint64_t io_bytes;       // Persistent, and taken after planning.
    uint64_t borrowed_bytes; // The most that one operator's Prepare borrows.
    uint32_t subgraphs, tensors, planned_tensors, scratch_buffers;
    bool guessed; // Some operator's memory is a guess.
} tsw_ledger;

// Counts all but the operators and the planned tensors, which are the caller's to add.
tsw_ledger tsw_ledger_open(const tsw_tflite *model, const tsw_platform *platform);
void tsw_ledger_add(tsw_ledger *ledger, const tsw_op_cost *cost);

// These are the fields of tsw_micro_needs and tsw_micro_arenas.
uint64_t tsw_ledger_persistent_bytes(const tsw_ledger *ledger);
uint64_t tsw_ledger_arena_bytes(const tsw_ledger *ledger, uint64_t planned_bytes);
uint64_t tsw_ledger_estimate_bytes(const tsw_ledger *ledger, uint64_t planned_bytes);
tsw_micro_arenas tsw_ledger_arenas(const tsw_ledger *ledger, uint64_t planned_bytes);

#endif
