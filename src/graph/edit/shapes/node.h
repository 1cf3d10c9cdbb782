// A node with its shapes, and its settings worked out. Inference, elements and axis rules all read
// a node through these, so that they agree on what it does.
#ifndef TENSTOW_GRAPH_EDIT_SHAPES_NODE_H
#define TENSTOW_GRAPH_EDIT_SHAPES_NODE_H

#include "base/arith.h"
#include "graph/edit/axes/window.h"
#include "graph/edit/shapes/shapes.h"

typedef struct shaped_node {
    ir_shapes *shapes;
    ir_symbols *symbols;
    const tsw_ir *ir;
    uint32_t id;
    const ir_operator *op;
    tsw_ids inputs, outputs;
} shaped_node;

// Its operator is OP_UNKNOWN if a function's caller sets one of its attributes.
shaped_node tsw_node_at(ir_shapes *shapes, uint32_t node);

static inline bool tsw_node_has(const shaped_node *n, uint32_t input) {
    return tsw_ir_input(n->ir, n->id, input) != TSW_NO_ID;
}

static inline const ir_shape *tsw_node_input(const shaped_node *n, uint32_t input) {
    return tsw_shapes_of(n->shapes, tsw_ir_input(n->ir, n->id, input));
}

static inline const ir_shape *tsw_node_output(const shaped_node *n, uint32_t output) {
    return tsw_shapes_of(n->shapes, output < n->outputs.count ? n->outputs.ids[output] : TSW_NO_ID);
}

static inline int64_t tsw_node_int(const shaped_node *n, const char *name, int64_t fallback) {
    return tsw_ir_attribute_int(n->ir, n->id, name, fallback);
}

static inline uint32_t tsw_node_second(const shaped_node *n) {
    return n->op->second ? n->op->second : 1;
}

// Whether an attribute is `text`. An absent one counts as `fallback`.
bool tsw_node_says(const shaped_node *n, const char *name, const char *text, const char *fallback);

// An axis of a tensor of `rank`, counted from the front. -1 if there is no such axis.
static inline int32_t tsw_axis_from_front(int64_t axis, int32_t rank) {
    return axis >= rank || axis < -rank ? -1 : (int32_t)(axis < 0 ? axis + rank : axis);
}

static inline int32_t tsw_node_axis(const shaped_node *n, int32_t rank) {
    return tsw_axis_from_front(tsw_ir_axis(n->ir, n->id), rank);
}

typedef struct sym_list {
    int32_t count; // -1 if it is not known, and 0 if it is not given.
    ir_sym items[IR_MOST_CONTENTS];
} sym_list;

// Integers from an input or, if that is left out, from the attribute `name`, which may be NULL.
sym_list tsw_node_list(const shaped_node *n, uint32_t input, const char *name);
// The same for axes of a tensor of `rank`, counted from the front. Returns their count, or -1.
int32_t tsw_node_axes(const shaped_node *n, uint32_t input, int32_t rank, int32_t *out_axes);

// A bit for each axis of input 0 along which a reduction, norm, softmax or the like mixes elements.
// -1 if that is not known.
int32_t tsw_node_mixed_axes(const shaped_node *n);

// The axes [first, end) whose extents a Shape gives.
bool tsw_node_shape_range(const shaped_node *n, int32_t *out_first, int32_t *out_end);

// For each axis of a Transpose's output, that of its input.
bool tsw_node_permutation(const shaped_node *n, int32_t *out_axes);

// What a Slice or Split takes from one axis of its input.
typedef struct axis_slice {
    ir_sym start, count; // Either may be unknown.
    int64_t step;
    bool whole; // It takes all, whatever the extent.
} axis_slice;

// Fills in every axis. False if it is not known which are cut.
bool tsw_node_slices(const shaped_node *n, uint32_t output, axis_slice *out_slices);

// The amounts of a Pad before and after each axis.
bool tsw_node_pad_amounts(const shaped_node *n, ir_sym *out_before, ir_sym *out_after);

// The axis that holds the channels of a convolution or pool. The pixels are the others from 1 on.
int32_t tsw_node_channel_axis(const shaped_node *n, int32_t rank);

typedef struct axis_window {
    tsw_sliding sliding; // Without its `pad`.
    ir_sym before, after, count;
    bool dilated;
} axis_window;

// For `axis` of a convolution or pool whose input has the shape `x`.
bool tsw_node_window(const shaped_node *n, const ir_shape *x, int32_t axis,
                     axis_window *out_window);

// What a Resize does to each axis: it is given a float32 scale or else a size. The other is
// unknown.
bool tsw_node_resizes(const shaped_node *n, ir_sym *out_scales, ir_sym *out_sizes);

// For each axis of a product's output, the axis of each operand that it runs along, or -1. It
// covers Einsum too.
typedef struct product_axes {
    int32_t rank;
    int8_t of[2][TSW_MAX_RANK];
    int8_t inner[2];        // The axis of each that a product of matrices sums over, or -1.
    int8_t rows, columns;   // Of the output, or -1.
    int64_t packed_columns; // How many, if the second operand's shape does not show them.
} product_axes;

bool tsw_node_product(const shaped_node *n, product_axes *out_axes);

#endif
