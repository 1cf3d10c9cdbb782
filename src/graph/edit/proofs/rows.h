// A proof that a graph treats each row of a batch by itself, so that it can run on a few at a time.
#ifndef TENSTOW_GRAPH_EDIT_PROOFS_ROWS_H
#define TENSTOW_GRAPH_EDIT_PROOFS_ROWS_H

#include "graph/edit/proofs/flow.h"
#include "tenstow/tensor.h"

// One for each input of the main graph.
typedef struct rows_input {
    bool sliced; // Its first axis is the batch.
    // A proof for this shape alone, apart from the batch, and for these elements if
    // tsw_rows_reads_elements says so. NULL for one that covers what the model declares.
    const tsw_tensor *given;
} rows_input;

bool tsw_rows_reads_elements(rows_input input);

typedef struct rows_proof {
    ir_objection objection;
    bool may_yield;       // The objection could go once the inputs are given.
    ir_forecast forecast; // The proof holds if this does, for the whole and for every slice.
} rows_proof;

// Fails only for lack of memory. Release the forecast even then.
tsw_status tsw_rows_prove(const tsw_ir *ir, const rows_input *inputs,
                          const tsw_allocator *allocator, rows_proof *out_proof, tsw_error *error);

#endif
