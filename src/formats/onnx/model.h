// The inside of a tsw_onnx.
#ifndef TENSTOW_FORMATS_ONNX_MODEL_H
#define TENSTOW_FORMATS_ONNX_MODEL_H

#include "base/names.h"
#include "formats/onnx/schema.h"

typedef struct onnx_node {
    tsw_onnx_node shown;
    tsw_pb message;
} onnx_node;

typedef struct onnx_value {
    const char *obstacle; // Why no spec describes it, or NULL.
    uint32_t producer;
    uint32_t name, shadowed; // Its name's id, and what that name meant before.
    uint32_t outer_reader;   // The last node whose outer reads were given it.
    uint32_t depth;
} onnx_value;

struct tsw_onnx {
    tsw_region region; // Holds the allocator.
    tsw_pb message;
    tsw_onnx_info info;
    tsw_graph graph;
    tsw_value *values;
    onnx_value *details;
    tsw_op *ops;
    onnx_node *nodes;
    tsw_subgraph *subgraphs;
    tsw_names names;
    TSW_ARRAY(uint32_t) meanings; // The value of each name in the graph being read.
};

// The operation that makes the logits of each position from that position's row of its first
// input, if nothing else needs the other rows. Otherwise TSW_NO_ID.
uint32_t tsw_onnx_find_head(const tsw_onnx *onnx);

#endif
