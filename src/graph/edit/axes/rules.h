// What the files of axis rules share.
#ifndef TENSTOW_GRAPH_EDIT_AXES_RULES_H
#define TENSTOW_GRAPH_EDIT_AXES_RULES_H

#include "graph/edit/axes/axes.h"
#include "graph/edit/shapes/node.h"

typedef struct axis_query {
    shaped_node n;
    const ir_shape *y; // Of the output.
    uint32_t output;
    int32_t axis;
    ir_cut *cut; // The answer.
} axis_query;

// Notes that `axis` of an input runs along the axis that is cut, unless the input is left out or
// broadcast. False if that is not known.
bool tsw_cut_along(const axis_query *q, uint32_t input, int32_t axis);
// Notes that the same axis of an input is read through a window. False if `pad` is unknown.
bool tsw_cut_window(const axis_query *q, uint32_t input, tsw_sliding window, ir_sym pad,
                    ir_change change);

bool tsw_cut_windows(const axis_query *q);     // Convolutions, pools and resizes.
bool tsw_cut_arrangement(const axis_query *q); // Operators that only move elements.

// For an axis of the output `y` that has a rule.
ir_bits tsw_axis_bits(const shaped_node *n, const ir_shape *y, int32_t axis);

#endif
