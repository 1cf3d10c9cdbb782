// The inference of one node. Each function leaves unknown what it cannot tell: a rank of TSW_ANY,
// or an extent of SYM_UNKNOWN, for which shapes.c then makes a variable.
#ifndef TENSTOW_GRAPH_EDIT_SHAPES_INFER_H
#define TENSTOW_GRAPH_EDIT_SHAPES_INFER_H

#include "graph/edit/shapes/node.h"

// `y` comes in with its type and no rank.
void tsw_infer_arrangement(const shaped_node *n, uint32_t output, ir_shape *y); // Moves elements.
void tsw_infer_computation(const shaped_node *n, uint32_t output, ir_shape *y); // Any other.

// The extent that two must share for the node to run.
ir_sym tsw_infer_agreed(const shaped_node *n, ir_sym a, ir_sym b);
// Broadcasts `y` with `x`.
void tsw_infer_widen(const shaped_node *n, ir_shape *y, const ir_shape *x);

// Gives `y` the extents of `x`.
static inline void tsw_shape_take(ir_shape *y, const ir_shape *x) {
    *y = (ir_shape){.dtype = y->dtype, .rank = x->rank};
    for (int32_t axis = 0; axis < x->rank; axis++) y->dims[axis] = x->dims[axis];
}

// Appends the axes [first, end) of `dims`. Past the largest rank, `y` has none.
static inline void tsw_shape_append(ir_shape *y, const ir_sym *dims, int32_t first, int32_t end) {
    for (int32_t axis = first; axis < end && y->rank != TSW_ANY; axis++) {
        if (y->rank == TSW_MAX_RANK)
            y->rank = TSW_ANY;
        else
            y->dims[y->rank++] = dims[axis];
    }
}

// Gives `y` these extents.
#define TSW_SHAPE_SET(y, ...)                                                                      \
    ((y)->rank = 0, tsw_shape_append(y, (const ir_sym[]){__VA_ARGS__}, 0,                          \
                                     sizeof((const ir_sym[]){__VA_ARGS__}) / sizeof(ir_sym)))

#endif
