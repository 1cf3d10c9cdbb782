// One form for the graphs of every model format. Plain data that its maker owns.
#ifndef TENSTOW_GRAPH_H
#define TENSTOW_GRAPH_H

#include "tenstow/spec.h"

TSW_BEGIN_DECLS

typedef struct tsw_ids {
    const uint32_t *ids;
    uint32_t count;
} tsw_ids;

typedef uint32_t tsw_value_kind;
enum {
    TSW_VALUE_ACTIVATION = 0, // Lives from the operation that writes it to the last that reads it.
    TSW_VALUE_CONSTANT = 1,   // Its bytes are outside the arena.
    TSW_VALUE_VARIABLE = 2,   // Keeps its contents from run to run.
    TSW_VALUE_EXTERNAL = 3,   // Someone else provides its memory.
};

typedef struct tsw_value {
    tsw_spec spec; // The dtype is TSW_DTYPE_NONE, and the rank TSW_ANY, where they are not known.
    tsw_value_kind kind;
    const void *data; // A constant's bytes, which may be unaligned. NULL if they are elsewhere.
    uint64_t data_bytes;
} tsw_value;

// What an operation allows its tensors to share.
typedef uint32_t tsw_op_kind;
enum {
    TSW_OP_OTHER = 0,
    TSW_OP_VIEW = 1,        // Output 0 has the bytes of input 0, as in a reshape.
    TSW_OP_ELEMENTWISE = 2, // Output 0 may overwrite an input of the same shape and element size.
    TSW_OP_CONCAT = 3,      // Output 0 has the bytes of the inputs, one after another.
    TSW_OP_SLICE = 4,       // Output 0 has the bytes of input 0 from `offset_bytes` on.
    TSW_OP_SPLIT = 5,       // The outputs have the bytes of input 0, one after another.
};

typedef struct tsw_op {
    const char *type; // In its format's words: "Conv", "CONV_2D".
    const char *name; // May be NULL.
    tsw_op_kind kind;
    tsw_ids inputs, outputs; // Of values. TSW_NO_ID marks one that is left out.
    tsw_ids subgraphs;       // The bodies that it runs.
    uint64_t offset_bytes;
} tsw_op;

typedef struct tsw_subgraph {
    uint32_t first_op, op_count; // In an order in which they can run.
    tsw_ids inputs, outputs;
} tsw_subgraph;

// Values and operations are numbered across all subgraphs, so a body may read its callers' values.
// Subgraph 0 is the main one.
typedef struct tsw_graph {
    const tsw_value *values;
    const tsw_op *ops;
    const tsw_subgraph *subgraphs;
    uint32_t value_count, op_count, subgraph_count;
} tsw_graph;

TSW_END_DECLS
#endif
