// Passes from graph to graph. Each takes a settled graph and leaves it settled, changed or not.
// After a failure the graph can only be released.
#ifndef TENSTOW_REWRITE_PASSES_H
#define TENSTOW_REWRITE_PASSES_H

#include "graph/edit/ir.h"

// Has a decoder compute the output named `logits` for the last position alone, if the graph shows
// that nothing needs the others. `out_changed` may be NULL.
tsw_status tsw_rewrite_last_logits(tsw_ir *ir, const char *logits, bool *out_changed,
                                   tsw_error *error);

typedef struct column_limits {
    uint64_t whole_bytes; // A weight of at most this size stays whole.
    // The most that a piece holds, unless its narrowest allowed width needs more: 128 columns, or
    // 128 for each thread where the threads matter. A weight has at most 4,096 pieces.
    uint64_t piece_bytes;
    // The most threads that one operator will run on; zero counts as one. They matter for
    // MatMulNBits, for a product two bodies below its weight, and with `unpacked` for all.
    uint32_t threads;
    bool unpacked; // The engine will run with "session.disable_prepacking".
} column_limits;

// Cuts each product with a large constant into runs of columns, which a Concat joins, with the same
// bits on ONNX Runtime's CPU kernels. Run it on a graph that ONNX Runtime has optimised, since its
// fusions would not know the pieces.
//
// No weight is read or copied. Each piece is a new initializer beside the original, and its storage
// is a strided view of the original's. The original goes unless something else reads it.
// `out_count`, which may be NULL, is how many nodes were cut.
tsw_status tsw_rewrite_cut_columns(tsw_ir *ir, column_limits limits, uint32_t *out_count,
                                   tsw_error *error);

#endif
