// The axis rules. Each starts from a cut in which every input is needed whole, and names the inputs
// that run along the axis. It returns false for any form of its operator that it does not know.
#include "graph/edit/axes/axes.h"

#include "graph/edit/axes/rules.h"

bool tsw_cut_along(const axis_query *q, uint32_t input, int32_t axis) {
    const ir_shape *x = tsw_node_input(&q->n, input);
    if (!tsw_node_has(&q->n, input)) return true;
    if (axis < 0 || axis >= x->rank) return false;
    if (!tsw_shapes_equal(q->n.shapes, q->n.id, x->dims[axis], q->y->dims[q->axis]))
        return x->dims[axis] == SYM_ONE;
    q->cut->needs[input] = (ir_need){NEED_SAME, .axis = axis};
    return true;
}

// For an input whose last axis lines up with the last of `rank`, among which the cut one is `axis`.
static bool broadcast_as(const axis_query *q, uint32_t input, int32_t axis, int32_t rank) {
    int32_t own = tsw_node_input(&q->n, input)->rank;
    if (own == TSW_ANY) return !tsw_node_has(&q->n, input);
    return axis + own < rank || tsw_cut_along(q, input, axis + own - rank);
}

static bool broadcast(const axis_query *q, uint32_t input) {
    return broadcast_as(q, input, q->axis, q->y->rank);
}

static bool broadcast_from(const axis_query *q, uint32_t first) {
    for (uint32_t i = first; i < q->n.inputs.count; i++)
        if (!broadcast(q, i)) return false;
    return true;
}

// The inputs in `mask`, by their bits, run along `axis`.
static bool all_along(const axis_query *q, uint32_t mask, int32_t axis) {
    for (uint32_t i = 0; i < q->n.inputs.count; i++)
        if (mask >> i & 1 && !tsw_cut_along(q, i, axis)) return false;
    return true;
}

static bool quantization(const axis_query *q) {
    const shaped_node *n = &q->n;
    int32_t rank = tsw_node_input(n, 1)->rank;
    bool on_axis = q->axis == tsw_axis_from_front(tsw_node_int(n, "axis", 1), q->y->rank);
    if (tsw_node_int(n, "block_size", 0)) return !on_axis && all_along(q, 7, q->axis);
    return rank != TSW_ANY && tsw_cut_along(q, 0, q->axis) &&
           (!rank || !on_axis || all_along(q, 6, 0));
}

static bool pointwise(const axis_query *q) {
    switch (q->n.op->code) {
    case OP_CastLike: return broadcast(q, 0);
    case OP_Dropout: return !tsw_node_has(&q->n, 2) && broadcast(q, 0);
    case OP_QuantizeLinear:
    case OP_DequantizeLinear:
    case OP_ms_QuantizeLinear:
    case OP_ms_DequantizeLinear: return quantization(q);
    default: return broadcast_from(q, 0);
    }
}

// For an operator that mixes some axes, and keeps or drops them.
static bool unmixed(const axis_query *q) {
    const shaped_node *n = &q->n;
    int32_t mixed = tsw_node_mixed_axes(n), rank = tsw_node_input(n, 0)->rank, axis = q->axis;
    if (mixed < 0) return false;
    for (int32_t at = 0; rank != q->y->rank && at <= axis; at++) axis += mixed >> at & 1;
    if (mixed >> axis & 1 || !tsw_cut_along(q, 0, axis)) return false;
    if (n->op->rule != AXES_ONWARD) return true;
    // A skip of fewer elements is repeated over the batch, which is broadcasting too.
    return broadcast_from(q, 1);
}

static bool channels(const axis_query *q) {
    const shaped_node *n = &q->n;
    bool allowed = q->axis == 0;
    switch (n->op->code) {
    case OP_BatchNormalization:
        allowed = n->outputs.count == 1 && !tsw_node_int(n, "training_mode", 0) &&
                  tsw_node_int(n, "spatial", 1);
        break;
    case OP_InstanceNormalization: allowed = q->axis <= 1; break;
    case OP_LRN: allowed = q->axis != 1; break;
    default: break;
    }
    return allowed && tsw_cut_along(q, 0, q->axis) && (q->axis != 1 || all_along(q, ~1U, 0));
}

static bool product(const axis_query *q) {
    const shaped_node *n = &q->n;
    product_axes axes;
    if (!tsw_node_product(n, &axes)) return false;
    int32_t of_a = (int32_t)axes.of[0][q->axis], of_b = (int32_t)axes.of[1][q->axis];
    if (of_a >= 0 && (n->op->traits & TRAIT_ONE_SCALE || !tsw_cut_along(q, 0, of_a))) return false;
    if (axes.packed_columns) return q->axis != axes.columns;
    if (of_b >= 0 && !tsw_cut_along(q, tsw_node_second(n), of_b)) return false;
    // The rest are biases, scales and zero points. A list of the first operand's would be by rows.
    for (uint32_t i = 1; i < n->inputs.count; i++) {
        if (i == tsw_node_second(n)) continue;
        bool lined_up = axes.rows >= 0 && axes.columns >= 0;
        const ir_shape *x = tsw_node_input(n, i);
        bool single =
            !tsw_node_has(n, i) ||
            (x->rank != TSW_ANY && tsw_shapes_product(n->shapes, x, 0, x->rank) == SYM_ONE);
        if (!single && (!lined_up || !broadcast(q, i))) return false;
    }
    return true;
}

static bool attention(const axis_query *q) {
    const shaped_node *n = &q->n;
    bool first = q->y == tsw_node_output(n, 0), has_past = tsw_node_has(n, n->op->cache_input);
    bool rows = first && !has_past && q->axis == q->y->rank - 2;
    switch (n->op->code) {
    case OP_Attention:
        if (!q->axis) return all_along(q, ~(1U << 3), 0) && broadcast_as(q, 3, 0, 4);
        if (first && !has_past && q->y->rank == 4 && q->axis == 1)
            return all_along(q, 7, 1) && broadcast_as(q, 3, 1, 4);
        return rows && !tsw_node_int(n, "is_causal", 0) && tsw_cut_along(q, 0, q->axis) &&
               broadcast_as(q, 3, 2, 4);
    case OP_ms_QAttention: return first && !q->axis && !has_past && all_along(q, 1 | 1 << 5, 0);
    case OP_ms_Attention:
        return first && !q->axis && !has_past && all_along(q, 1 | 1 << 3 | 1 << 5, 0);
    case OP_ms_GroupQueryAttention: return !q->axis && all_along(q, 0x3F | 1 << 9 | 1 << 10, 0);
    default:
        if (!q->axis) return n->inputs.count <= 8 && all_along(q, ~(1U << 3), 0);
        return rows && !tsw_node_int(n, "unidirectional", 0) && tsw_node_has(n, 1) &&
               (!tsw_node_has(n, 4) || tsw_node_input(n, 4)->rank == 2) && tsw_cut_along(q, 0, 1) &&
               tsw_cut_along(q, 5, 2);
    }
}

static bool recurrent(const axis_query *q) {
    return q->axis == q->y->rank - 2 && !(q->n.op->traits & TRAIT_ONE_SCALE) &&
           all_along(q, 1 | 1 << 5 | 1 << 6, 1) && tsw_cut_along(q, 4, 0);
}

// The positions are input 1, or input 3 in the standard operator, where the tables may stand in.
static bool rotary(const axis_query *q) {
    const shaped_node *n = &q->n;
    uint32_t positions = n->op->code != OP_RotaryEmbedding ? 1 << 1
                         : tsw_node_has(n, 3)              ? 1 << 3
                                                           : 6;
    bool listed = tsw_node_input(n, (uint32_t)__builtin_ctz(positions))->rank >= 2;
    if (q->axis == q->y->rank - 1 || !tsw_cut_along(q, 0, q->axis)) return false;
    if (q->axis == q->y->rank - 2) return listed && all_along(q, positions, 1);
    return !q->axis &&
           (listed ? all_along(q, positions, 0) : tsw_node_input(n, 1)->rank != TSW_ANY);
}

static bool own(const axis_query *q) {
    const shaped_node *n = &q->n;
    int32_t axis = q->axis, rank = q->y->rank, along = tsw_node_axis(n, rank);
    switch (n->op->code) {
    case OP_Trilu:
    case OP_ms_Trilu: return axis < rank - 2 && tsw_cut_along(q, 0, axis);
    case OP_GatherElements:
        return tsw_cut_along(q, 1, axis) && (axis == along || tsw_cut_along(q, 0, axis));
    case OP_GatherND:
        return axis < tsw_node_input(n, 1)->rank - 1 && tsw_cut_along(q, 1, axis) &&
               (axis >= tsw_node_int(n, "batch_dims", 0) || tsw_cut_along(q, 0, axis));
    case OP_ScatterElements:
        if (axis == along || !all_along(q, 7, axis)) return false;
        return q->cut->needs[1].kind == NEED_SAME; // Indices are not broadcast.
    case OP_OneHot: return axis != along && tsw_cut_along(q, 0, axis - (axis > along));
    case OP_GridSample:
    case OP_ms_GridSample: return !axis && all_along(q, 3, 0);
    case OP_RotaryEmbedding:
    case OP_ms_RotaryEmbedding: return rotary(q);
    case OP_ms_EmbedLayerNormalization: return !axis && all_along(q, 3 | 1 << 7 | 1 << 8, 0);
    case OP_ms_QEmbedLayerNormalization: return !axis && all_along(q, 3 | 1 << 7, 0);
    case OP_ms_QLinearWhere: return broadcast_from(q, 0);
    case OP_RoiAlign: return !axis && all_along(q, 6, 0);
    case OP_STFT: return !axis && tsw_cut_along(q, 0, 0);
    case OP_ms_QLinearConcat: return axis != along && all_along(q, 0x24924924, axis);
    default: return false;
    }
}

static bool find_rule(const axis_query *q) {
    switch (q->n.op->rule) {
    case AXES_POINTWISE: return pointwise(q);
    case AXES_BROADCAST:
    case AXES_QUANTIZED: return broadcast_from(q, 0);
    case AXES_ALONG:
    case AXES_ONWARD:
    case AXES_SOFTMAX:
    case AXES_CUMULATIVE:
    case AXES_REDUCE:
    case AXES_ARG_REDUCE: return unmixed(q);
    case AXES_CHANNELS: return channels(q);
    case AXES_MATMUL:
    case AXES_PRODUCT:
    case AXES_GEMM:
    case AXES_EINSUM: return product(q);
    case AXES_ATTENTION: return attention(q);
    case AXES_RECURRENT: return recurrent(q);
    case AXES_OWN: return own(q);
    case AXES_EXPAND:
        if (q->n.op->code == OP_Expand && !broadcast(q, 0)) return false;
        return tsw_cut_arrangement(q);
    case AXES_CONV:
    case AXES_CONV_TRANSPOSE:
    case AXES_POOL:
    case AXES_GLOBAL_POOL:
    case AXES_RESIZE: return tsw_cut_windows(q);
    default: return tsw_cut_arrangement(q);
    }
}

bool tsw_axis_rule(ir_shapes *shapes, uint32_t node, uint32_t output, int32_t axis,
                   ir_cut *out_cut) {
    axis_query q = {tsw_node_at(shapes, node), .output = output, .axis = axis, .cut = out_cut};
    q.y = tsw_node_output(&q.n, output);
    *out_cut = (ir_cut){0};
    if (axis < 0 || axis >= q.y->rank || q.n.inputs.count > IR_MOST_NEEDS || !find_rule(&q))
        return false;
    out_cut->bits = tsw_axis_bits(&q.n, q.y, axis);
    return !shapes->symbols.failed;
}
