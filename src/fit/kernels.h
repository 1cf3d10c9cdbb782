// What TFLM and its kernels take from the arena, with 64-bit pointers.
#ifndef TENSTOW_FIT_KERNELS_H
#define TENSTOW_FIT_KERNELS_H

#include "formats/tflite/model.h"
#include "tenstow/micro.h"

enum { TFLM_ALIGNMENT = 16, TFLM_MAX_SCRATCH = 4 };

typedef struct tsw_op_cost {
    uint64_t persistent_bytes;
    uint64_t scratch_bytes[TFLM_MAX_SCRATCH]; // Each rounded up to the alignment.
    uint32_t scratch_count;
    bool guessed;
} tsw_op_cost;

// `values` is the model's, or a longer copy.
tsw_op_cost tsw_op_cost_of(const tsw_tflite *model, tsw_kernels kernels, const tsw_value *values,
                           const tsw_op *op, const tfl_op *detail);
uint64_t tsw_op_macs(const tsw_value *values, const tsw_op *op, const tfl_op *detail);

// All that decides the size of the arena, apart from the plan.
typedef struct tsw_ledger {
    uint64_t
        model_bytes;   // Persistent, and not counted below: the interpreter, variables, operators.
    uint64_t io_bytes; // Persistent, and taken after planning.
    uint32_t tensors, planned_tensors, scratch_buffers;
} tsw_ledger;

// Counts the interpreter, the variables and the tensors. The rest is the caller's to add.
tsw_ledger tsw_ledger_open(const tsw_tflite *model);
uint64_t tsw_ledger_persistent_bytes(const tsw_ledger *ledger);
uint64_t tsw_ledger_arena_bytes(const tsw_ledger *ledger, uint64_t planned_bytes);
uint64_t tsw_ledger_estimate_bytes(const tsw_ledger *ledger, uint64_t planned_bytes);

// The rows or columns of padding that SAME puts before and after `extent` of them.
typedef struct tsw_margins {
    int64_t before, after;
} tsw_margins;

tsw_margins tsw_window_margins(const tfl_window *window, int axis, int64_t extent);

static inline int64_t tsw_window_span(const tfl_window *window, int axis) {
    return ((int64_t)window->size[axis] - 1) * window->dilation[axis] + 1;
}

#endif
