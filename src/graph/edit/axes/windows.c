// The axis rules of convolutions, pools and resizes.
#include "graph/edit/axes/rules.h"

bool tsw_cut_window(const axis_query *q, uint32_t input, tsw_sliding window, ir_sym pad,
                    ir_change change) {
    tsw_sym_is_number(q->n.symbols, pad, &window.pad);
    q->cut->needs[input] = (ir_need){NEED_WINDOW, q->axis, .window = window, .pad = pad};
    q->cut->change = change;
    return pad != SYM_UNKNOWN;
}

bool tsw_axis_pads(ir_shapes *shapes, uint32_t node, int32_t axis, ir_sym *out_before,
                   ir_sym *out_after) {
    shaped_node n = tsw_node_at(shapes, node);
    const ir_shape *x = tsw_node_input(&n, 0);
    axis_window window;
    if (axis < 1 || axis >= x->rank || axis == tsw_node_channel_axis(&n, x->rank) ||
        !tsw_node_window(&n, x, axis, &window))
        return false;
    *out_before = window.before;
    *out_after = window.after;
    return true;
}

// Each output channel has its own weights and bias, and in a depthwise one its own input too.
static bool by_filters(const axis_query *q) {
    const shaped_node *n = &q->n;
    if (n->op->code != OP_Conv && n->op->code != OP_ms_FusedConv) return false;
    ir_sym groups = tsw_sym_number(n->symbols, tsw_node_int(n, "group", 1));
    if (groups != SYM_ONE) {
        if (groups != q->y->dims[1] || groups != tsw_node_input(n, 0)->dims[1] ||
            !tsw_cut_along(q, 0, 1))
            return false;
        q->cut->change = CHANGE_GROUPS;
    }
    return tsw_cut_along(q, 1, 0) && tsw_cut_along(q, 2, 0) && tsw_cut_along(q, 3, 1);
}

static bool slide(const axis_query *q) {
    const shaped_node *n = &q->n;
    const ir_shape *x = tsw_node_input(n, 0);
    ir_opcode code = n->op->code;
    bool pools = n->op->rule == AXES_POOL || n->op->rule == AXES_GLOBAL_POOL;
    if (q->output || x->rank != q->y->rank || x->rank < 3) return false;
    if (q->axis == tsw_node_channel_axis(n, x->rank))
        return pools ? !tsw_ir_has(n->ir, n->id, TRAIT_BLOCKED) && tsw_cut_along(q, 0, q->axis)
                     : by_filters(q);
    // These two add input 3 to their result.
    if ((code == OP_ms_FusedConv || code == OP_nchwc_Conv) && !tsw_cut_along(q, 3, q->axis))
        return false;
    if (!q->axis) return tsw_cut_along(q, 0, 0);
    axis_window w;
    if (n->op->rule == AXES_GLOBAL_POOL) return false;
    bool padded = false;
    for (int32_t axis = 1; axis < x->rank; axis++) {
        if (axis == tsw_node_channel_axis(n, x->rank)) continue;
        if (!tsw_node_window(n, x, axis, &w)) return false;
        padded |= w.before != SYM_ZERO || w.after != SYM_ZERO;
    }
    // When this operator counts padding, ONNX Runtime mistakes one axis's for another's.
    if (padded && code == OP_AveragePool && tsw_node_int(n, "count_include_pad", 0)) return false;
    tsw_node_window(n, x, q->axis, &w);
    // A window that hangs over the end becomes padding in a piece, which may then be counted, or be
    // more than a pool allows.
    if (tsw_node_int(n, "ceil_mode", 0) &&
        (tsw_node_int(n, "count_include_pad", 0) || code == OP_ms_QLinearAveragePool || w.dilated))
        return false;
    if (w.sliding.transposed && w.sliding.span < w.sliding.stride) return false;
    return tsw_cut_window(q, 0, w.sliding, w.before,
                          w.sliding.transposed ? CHANGE_TRANSPOSED_PADS : CHANGE_PADS);
}

// A resize by a whole number is a transposed window, if its pixels are placed without regard to the
// extent.
static bool stretch(const axis_query *q, int64_t scale) {
    const shaped_node *n = &q->n;
    const char *const placing = "coordinate_transformation_mode";
    bool old = n->inputs.count <= 2;
    bool corner = tsw_node_says(n, placing, "asymmetric", old ? "asymmetric" : "");
    bool centre = tsw_node_says(n, placing, "half_pixel", old ? "" : "half_pixel") ||
                  tsw_node_says(n, placing, "pytorch_half_pixel", "");
    tsw_sliding window = {scale, scale, 0, true};
    if (tsw_node_says(n, "mode", "nearest", "nearest")) {
        bool down = old || tsw_node_says(n, "nearest_mode", "floor", "");
        bool rounds = !down && !tsw_node_says(n, "nearest_mode", "ceil", "");
        if (!(corner && down) && !(centre && rounds)) return false;
    } else if (tsw_node_says(n, "mode", "linear", "") && (corner || centre) &&
               !tsw_node_int(n, "antialias", 0)) {
        window.span = 2 * scale;
        window.pad = corner ? scale : scale / 2;
    } else {
        return false;
    }
    return tsw_cut_window(q, 0, window, tsw_sym_number(n->symbols, window.pad), CHANGE_CROP);
}

static bool resize(const axis_query *q) {
    const shaped_node *n = &q->n;
    ir_sym scales[TSW_MAX_RANK], sizes[TSW_MAX_RANK];
    int64_t scale;
    if (!tsw_node_resizes(n, scales, sizes) ||
        (q->axis == 1 && tsw_ir_has(n->ir, n->id, TRAIT_BLOCKED)) ||
        tsw_node_says(n, "coordinate_transformation_mode", "tf_half_pixel_for_nn", ""))
        return false;
    ir_sym ratio =
        tsw_sym_divide(n->symbols, q->y->dims[q->axis], tsw_node_input(n, 0)->dims[q->axis]);
    if (!tsw_sym_is_number(n->symbols, ratio, &scale) || scale < 1 || scale > INT16_MAX)
        return false;
    if (sizes[q->axis]) {
        if (tsw_ir_attribute(n->ir, n->id, "axes")) return false;
        q->cut->needs[3].kind = NEED_EXTENTS;
    } else if (scales[q->axis] != tsw_sym_real(n->symbols, (float)scale)) {
        return false;
    }
    return scale == 1 ? tsw_cut_along(q, 0, q->axis) : stretch(q, scale);
}

// It reads a norm's input and output, and its two settings for each channel.
static bool norm_factors(const axis_query *q) {
    return q->axis <= 1 && tsw_cut_along(q, 0, q->axis) && tsw_cut_along(q, 1, q->axis) &&
           (!q->axis || (tsw_cut_along(q, 2, 0) && tsw_cut_along(q, 3, 0)));
}

bool tsw_cut_windows(const axis_query *q) {
    if (q->n.op->code == OP_tenstow_NormFactors) return norm_factors(q);
    return q->n.op->rule == AXES_RESIZE ? resize(q) : slide(q);
}
