// A pass that lets a run be followed from one large weight to the next.
#ifndef TENSTOW_WEIGHTS_STEPS_H
#define TENSTOW_WEIGHTS_STEPS_H

#include "graph/edit/ir.h"

// An operation that reads large weights.
typedef struct tsw_weight_step {
    uint64_t bytes;       // Of those that it reads whole.
    uint64_t table_bytes; // Of those in which it looks rows up.
} tsw_weight_step;

typedef TSW_ARRAY(tsw_weight_step) tsw_weight_steps;

// Whether nothing reads `value` but to look rows up in it.
bool tsw_ir_is_table(const tsw_ir *ir, uint32_t value);

// Finds each operation that reads an external constant of at least `min_bytes`, and has its other
// inputs pass through step operators (see loader.h) that carry its index in `out_steps`. The caller
// frees those with the graph's allocator. Takes a settled graph and leaves it settled.
tsw_status tsw_rewrite_add_steps(tsw_ir *ir, uint64_t min_bytes, tsw_weight_steps *out_steps,
                                 tsw_error *error);

#endif
