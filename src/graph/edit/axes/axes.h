// Which part of each input a part of a node's output needs.
//
// A piece is a range [a, b) of one axis of an output, with all of every other axis. A rule says how
// to compute it: give the node the named part of each input, after the named change to the node.
// Rules for different axes of one node can be applied together. They hold under the conditions of
// the shapes. Where there is no rule, the piece needs all of every input.
#ifndef TENSTOW_GRAPH_EDIT_AXES_AXES_H
#define TENSTOW_GRAPH_EDIT_AXES_AXES_H

#include "graph/edit/axes/window.h"
#include "graph/edit/shapes/shapes.h"

typedef enum ir_need_kind {
    // The input as it is, for every piece: a weight, a setting, one that is broadcast along the
    // axis, or one that is left out.
    NEED_WHOLE,
    // [a, b) of its `axis`. If no input needs a window or blocks, then any choice of positions, in
    // any order, may stand for the range.
    NEED_SAME,
    NEED_BLOCKS, // [a / per * take, b / per * take) of its `axis`. `per` must divide a and b.
    NEED_WINDOW, // What tsw_sliding_reach gives, of its `axis`.
    // It lists extents, as a Reshape's target or an Expand's shape does. A piece needs a list of
    // its own extents in its place. The list's values reach the output in no other way.
    NEED_EXTENTS,
    NEED_REPEATS, // The same for a Tile's counts, where only that of this axis changes, to b - a.
} ir_need_kind;

typedef struct ir_need {
    ir_need_kind kind;
    int32_t axis;     // Of the input, from the front.
    ir_sym per, take; // For blocks.
    // For a window. Its `pad` is the value of the expression here, and is set only if that is a
    // number.
    tsw_sliding window;
    ir_sym pad;
} ir_need;

// What a piece's node needs beyond its inputs. `before` and `after` are those of the tsw_reach.
typedef enum ir_change {
    CHANGE_NONE,
    // A convolution or pool: "pads" of this axis become `before` and `after`, and "auto_pad" goes.
    // tsw_axis_pads gives the pads of the other axes. Padding is not always zeros: a quantized
    // convolution pads with its zero point, and a pool may leave it out.
    CHANGE_PADS,
    // A ConvTranspose: the same, with no "output_padding" on this axis. A negative `after` goes
    // there instead. The span is at least the stride, so `before` is never negative.
    CHANGE_TRANSPOSED_PADS,
    // A Resize by the whole number `window.stride`. Run it with that scale on this axis, never with
    // sizes. It gives the outputs from reach.begin * stride on; keep [a, b) of them.
    CHANGE_CROP,
    // A Slice or Split along this axis. The piece is the reach, in steps of `window.stride`. A
    // Slice still cuts its other axes.
    CHANGE_SLICE,
    CHANGE_PAD_AMOUNTS, // A Pad with a constant: the amounts of this axis are `before` and `after`.
    CHANGE_JOIN,        // A Concat along this axis. An input whose reach is empty may be left out.
    CHANGE_GROUPS,      // A convolution cut by groups: "group" is the number in the piece.
} ir_change;

// For which pieces ONNX Runtime gives the same bits as for the whole. bits.c has the reasons.
typedef struct ir_bits {
    bool never;
    uint32_t least;    // Positions in a piece. At least 1.
    uint32_t multiple; // Every piece starts at a multiple of this. At least 1.
    // The product of the extents from axis 2 on is at least this, in the piece of input 0 and of
    // the output, for each thread.
    uint32_t least_pixels;
    // Two more lower limits on the positions, which depend on other extents. Neither is unknown.
    // The second holds with several threads. Unless its value is zero, a piece then also needs two
    // positions for each thread.
    ir_sym least_by_shape, least_threaded;
} ir_bits;

enum { IR_MOST_NEEDS = 32 };

typedef struct ir_cut {
    ir_need needs[IR_MOST_NEEDS]; // By input. A node with more has no rule.
    ir_change change;
    ir_bits bits;
} ir_cut;

// The rule for `axis`, from the front, of output number `output` of `node`. False if there is none.
// The node's other outputs are right for a piece only if their own rules have the same needs. It
// may add expressions to `shapes`, but no conditions.
bool tsw_axis_rule(ir_shapes *shapes, uint32_t node, uint32_t output, int32_t axis,
                   ir_cut *out_cut);

// The padding of a convolution or pool on `axis`, which is 2 or more, with "auto_pad" worked out.
// False if it is not known.
bool tsw_axis_pads(ir_shapes *shapes, uint32_t node, int32_t axis, ir_sym *out_before,
                   ir_sym *out_after);

// Whether a product's fused activation, if any, gives an element the same bits wherever it lies.
bool tsw_has_exact_activation(const tsw_ir *ir, uint32_t node);

// Whether a fused attention makes its scores in blocks, whose size follows the processor's cache,
// and so never holds them all.
bool tsw_attends_in_blocks(const tsw_ir *ir, uint32_t node);

#endif
