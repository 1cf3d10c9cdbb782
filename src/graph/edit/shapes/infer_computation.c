// The shapes of operators that compute.
#include "graph/edit/shapes/infer.h"

static bool is_number(const shaped_node *n, ir_sym a) {
    int64_t number;
    return tsw_sym_is_number(n->symbols, a, &number);
}

// Of two equal extents a number is the simpler, and otherwise the older.
ir_sym tsw_infer_agreed(const shaped_node *n, ir_sym a, ir_sym b) {
    if (!tsw_shapes_equal(n->shapes, n->id, a, b)) return SYM_UNKNOWN;
    return is_number(n, a) ? a : is_number(n, b) ? b : TSW_MIN(a, b);
}

static ir_sym broadcast(const shaped_node *n, ir_sym a, ir_sym b) {
    if (a == SYM_ONE || b == SYM_ONE) return a == SYM_ONE ? b : a;
    ir_sym agreed = tsw_infer_agreed(n, a, b);
    if (agreed) return agreed;
    return is_number(n, a)   ? a
           : is_number(n, b) ? b
                             : tsw_sym_apply(n->symbols, SYM_BROADCAST, a, b);
}

void tsw_infer_widen(const shaped_node *n, ir_shape *y, const ir_shape *x) {
    ir_shape old = *y;
    y->rank = x->rank == TSW_ANY || y->rank == TSW_ANY ? TSW_ANY : TSW_MAX(x->rank, y->rank);
    for (int32_t back = 1; back <= y->rank; back++)
        y->dims[y->rank - back] =
            broadcast(n, back <= old.rank ? old.dims[old.rank - back] : SYM_ONE,
                      back <= x->rank ? x->dims[x->rank - back] : SYM_ONE);
}

// Gives the mixed axes an extent of one, or drops them.
static void fold(const shaped_node *n, const ir_shape *x, bool keep, ir_shape *y) {
    int32_t mixed = tsw_node_mixed_axes(n);
    y->rank = mixed >= 0 ? 0 : keep ? x->rank : TSW_ANY;
    for (int32_t axis = 0; mixed >= 0 && axis < x->rank; axis++) {
        if (!(mixed >> axis & 1)) y->dims[y->rank++] = x->dims[axis];
        // ONNX Runtime keeps some empty axes empty.
        else if (keep)
            y->dims[y->rank++] = x->dims[axis] == SYM_ZERO ? SYM_UNKNOWN : SYM_ONE;
    }
}

// Given an empty tensor, ONNX Runtime 1.24 ignores the axes that count from the end.
static void reduce(const shaped_node *n, const ir_shape *x, ir_shape *y) {
    sym_list axes = tsw_node_list(n, 1, "axes");
    bool from_end = tsw_node_int(n, "axis", 0) < 0;
    for (int32_t i = 0; i < axes.count; i++)
        from_end |= !tsw_sym_at_least(n->symbols, axes.items[i], SYM_ZERO);
    uint32_t maybe_empty = 0;
    for (int32_t axis = 0; from_end && axis < x->rank; axis++)
        if (!tsw_shapes_at_least(n->shapes, n->id, x->dims[axis], SYM_ONE))
            maybe_empty |= 1U << axis;
    fold(n, x, tsw_node_int(n, "keepdims", 1), y);
    // The extent depends on the data then, and the result would no longer show that.
    if (maybe_empty & (uint32_t)tsw_node_mixed_axes(n)) y->rank = TSW_ANY;
}

static void slide(const shaped_node *n, const ir_shape *x, ir_shape *y) {
    const ir_shape *weights = tsw_node_input(n, tsw_node_second(n));
    bool convolves = n->op->rule == AXES_CONV || n->op->rule == AXES_CONV_TRANSPOSE;
    y->rank = x->rank == TSW_ANY && convolves ? weights->rank : x->rank;
    if (y->rank < 3) return;
    int32_t channel = tsw_node_channel_axis(n, y->rank);
    for (int32_t axis = 0; axis < x->rank; axis++) {
        axis_window window;
        if (!axis || axis == channel)
            y->dims[axis] = x->dims[axis];
        else if (n->op->rule == AXES_GLOBAL_POOL)
            y->dims[axis] = SYM_ONE;
        else if (tsw_node_window(n, x, axis, &window))
            y->dims[axis] = window.count;
    }
    if (convolves)
        y->dims[channel] =
            n->op->rule == AXES_CONV
                ? weights->dims[0]
                : tsw_sym_affine(n->symbols, weights->dims[1], tsw_node_int(n, "group", 1), 0);
}

// ONNX Runtime multiplies in float32, which is exact for whole numbers up to 2^24.
static ir_sym scaled_extent(const shaped_node *n, ir_sym extent, ir_sym scale) {
    ir_symbols *s = n->symbols;
    float real;
    if (tsw_sym_is_real(s, scale, &real) && real >= 1 && real < 0x1p24F &&
        real == (float)(int)real) {
        ir_sym exact = tsw_sym_affine(s, extent, (int)real, 0);
        if (tsw_shapes_at_least(n->shapes, n->id, tsw_sym_number(s, 1 << 24), exact)) return exact;
    }
    ir_sym product =
        tsw_sym_apply(s, SYM_REAL_MUL, tsw_sym_apply(s, SYM_TO_REAL, extent, SYM_ZERO), scale);
    return tsw_sym_apply(s, SYM_TO_INTEGER, product, SYM_ZERO);
}

static void resize(const shaped_node *n, const ir_shape *x, ir_shape *y) {
    ir_sym scales[TSW_MAX_RANK], sizes[TSW_MAX_RANK];
    y->rank = x->rank;
    if (!tsw_node_resizes(n, scales, sizes)) return;
    for (int32_t axis = 0; axis < x->rank; axis++)
        y->dims[axis] = sizes[axis] ? sizes[axis] : scaled_extent(n, x->dims[axis], scales[axis]);
}

static void product(const shaped_node *n, const ir_shape *a, ir_shape *y) {
    const ir_shape *b = tsw_node_input(n, tsw_node_second(n));
    product_axes axes;
    if (!tsw_node_product(n, &axes)) return;
    y->rank = axes.rank;
    for (int32_t axis = 0; axis < y->rank; axis++)
        y->dims[axis] = broadcast(n, axes.of[0][axis] < 0 ? SYM_ONE : a->dims[axes.of[0][axis]],
                                  axes.of[1][axis] < 0 ? SYM_ONE : b->dims[axes.of[1][axis]]);
    if (axes.packed_columns)
        y->dims[axes.columns] = tsw_sym_number(n->symbols, axes.packed_columns);
}

static void recur(const shaped_node *n, const ir_shape *x, uint32_t output, ir_shape *y) {
    if (x->rank != 3 || tsw_node_int(n, "layout", 0) || tsw_node_int(n, "hidden_size", 0) < 1)
        return;
    ir_sym hidden = tsw_sym_number(n->symbols, tsw_node_int(n, "hidden_size", 0));
    ir_sym ways =
        tsw_sym_number(n->symbols, 1 + tsw_node_says(n, "direction", "bidirectional", ""));
    if (output)
        TSW_SHAPE_SET(y, ways, x->dims[1], hidden);
    else
        TSW_SHAPE_SET(y, x->dims[0], ways, x->dims[1], hidden);
}

static ir_sym share(const shaped_node *n, ir_sym extent, int64_t times, int64_t parts) {
    return tsw_sym_apply(n->symbols, SYM_FLOOR, tsw_sym_affine(n->symbols, extent, times, 0),
                         tsw_sym_number(n->symbols, parts));
}

// Outputs 1 and 2 are the past keys and values with the new positions after them.
static void present(const shaped_node *n, const ir_shape *query, uint32_t output, ir_shape *y) {
    const ir_shape *past = tsw_node_input(n, n->op->cache_input + output - 1);
    const ir_shape *fresh = tsw_node_has(n, output) ? tsw_node_input(n, output) : query;
    if (output > 2 || n->op->traits & TRAIT_PROJECTS || past->rank != 4 || fresh->rank < 3) return;
    tsw_shape_take(y, past);
    if (n->op->code == OP_ms_GroupQueryAttention) {
        sym_list total = tsw_node_list(n, 6, NULL);
        y->dims[2] =
            total.count == 1 ? tsw_sym_max(n->symbols, past->dims[2], total.items[0]) : SYM_UNKNOWN;
    } else {
        bool appends = n->op->code == OP_Attention || (fresh->rank == 3 && !tsw_node_has(n, 8));
        y->dims[2] = appends ? tsw_sym_add(n->symbols, past->dims[2], fresh->dims[fresh->rank - 2])
                             : SYM_UNKNOWN;
    }
}

static void attend(const shaped_node *n, const ir_shape *query, ir_shape *y) {
    const ir_shape *values = tsw_node_input(n, 2);
    int64_t heads = tsw_node_int(n, "num_heads", tsw_node_int(n, "q_num_heads", 0));
    int64_t shared = tsw_node_int(n, "kv_num_heads", heads), sizes[3];
    if (query->rank == 4 && n->op->code == OP_Attention) {
        tsw_shape_take(y, query);
        y->dims[3] = values->dims[3];
    }
    if (query->rank != 3 || heads < 1 || heads > INT32_MAX || shared < 1 || shared > INT32_MAX)
        return;
    ir_sym width = SYM_UNKNOWN;
    if (n->op->traits & TRAIT_PROJECTS)
        width = tsw_ir_attribute_ints(n->ir, n->id, "qkv_hidden_sizes", sizes, 3) == 3
                    ? tsw_sym_number(n->symbols, sizes[2])
                    : share(n, tsw_node_input(n, 1)->dims[1], 1, 3);
    else if (n->op->code == OP_ms_GroupQueryAttention)
        width = tsw_node_has(n, 1) ? query->dims[2]
                                   : share(n, query->dims[2], heads, heads + 2 * shared);
    else if (values->rank >= 3)
        width = share(n, values->dims[values->rank - 1], heads, values->rank == 3 ? shared : 1);
    TSW_SHAPE_SET(y, query->dims[0], query->dims[1], width);
}

static void compress(const shaped_node *n, const ir_shape *x, ir_shape *y) {
    int32_t axis = tsw_node_axis(n, x->rank);
    if (!tsw_ir_attribute(n->ir, n->id, "axis")) {
        TSW_SHAPE_SET(y, SYM_UNKNOWN);
    } else if (axis >= 0) {
        tsw_shape_take(y, x);
        y->dims[axis] = SYM_UNKNOWN;
    }
}

// A frame is as long as the window or, without one, as input 3 says.
static void spectrogram(const shaped_node *n, const ir_shape *x, ir_shape *y) {
    ir_symbols *s = n->symbols;
    sym_list step = tsw_node_list(n, 1, NULL), given = tsw_node_list(n, 3, NULL);
    const ir_shape *window = tsw_node_input(n, 2);
    ir_sym length = window->rank == 1  ? window->dims[0]
                    : given.count == 1 ? given.items[0]
                                       : SYM_UNKNOWN;
    ir_sym two = tsw_sym_number(s, 2), frames = SYM_UNKNOWN;
    if (x->rank < 2) return;
    // ONNX Runtime divides in float32.
    if (step.count == 1 && tsw_shapes_at_least(n->shapes, n->id, x->dims[1], length) &&
        tsw_shapes_at_least(n->shapes, n->id, tsw_sym_number(s, 1 << 24), x->dims[1]))
        frames = tsw_sym_apply(s, SYM_FLOOR, tsw_sym_sub(s, x->dims[1], length), step.items[0]);
    if (tsw_node_int(n, "onesided", 1))
        length = tsw_sym_affine(s, tsw_sym_apply(s, SYM_FLOOR, length, two), 1, 1);
    TSW_SHAPE_SET(y, x->dims[0], tsw_sym_affine(s, frames, 1, 1), length, two);
}

static void own(const shaped_node *n, const ir_shape *x, uint32_t output, ir_shape *y) {
    const ir_shape *grid = tsw_node_input(n, 1);
    switch (n->op->code) {
    case OP_DynamicQuantizeLinear:
        if (output)
            *y = (ir_shape){.dtype = output == 1 ? TSW_F32 : TSW_U8};
        else
            tsw_shape_take(y, x);
        break;
    case OP_ms_EmbedLayerNormalization:
    case OP_ms_QEmbedLayerNormalization:
        if (x->rank != 2) break;
        if (output == 1)
            *y = (ir_shape){.dtype = TSW_I32, .rank = 1, .dims = {x->dims[0]}};
        else
            TSW_SHAPE_SET(y, x->dims[0], x->dims[1], tsw_node_input(n, 2)->dims[1]);
        break;
    case OP_GridSample:
    case OP_ms_GridSample:
        if (x->rank < 3 || grid->rank != x->rank) break;
        TSW_SHAPE_SET(y, tsw_infer_agreed(n, x->dims[0], grid->dims[0]), x->dims[1]);
        tsw_shape_append(y, grid->dims, 1, grid->rank - 1);
        break;
    case OP_ms_QLinearWhere:
        tsw_shape_take(y, x);
        tsw_infer_widen(n, y, tsw_node_input(n, 1));
        tsw_infer_widen(n, y, tsw_node_input(n, 4));
        break;
    case OP_RoiAlign:
        if (x->rank != 4 || grid->rank != 2) break;
        TSW_SHAPE_SET(y, grid->dims[0], x->dims[1],
                      tsw_sym_number(n->symbols, tsw_node_int(n, "output_height", 1)),
                      tsw_sym_number(n->symbols, tsw_node_int(n, "output_width", 1)));
        break;
    case OP_NonMaxSuppression: TSW_SHAPE_SET(y, SYM_UNKNOWN, tsw_sym_number(n->symbols, 3)); break;
    case OP_Compress: compress(n, x, y); break;
    case OP_STFT: spectrogram(n, x, y); break;
    default: tsw_shape_take(y, x);
    }
}

void tsw_infer_computation(const shaped_node *n, uint32_t output, ir_shape *y) {
    const ir_shape *x = tsw_node_input(n, 0);
    ir_opcode code = n->op->code;
    switch (n->op->rule) {
    case AXES_POINTWISE:
    case AXES_SOFTMAX:
    case AXES_CUMULATIVE: tsw_shape_take(y, x); break;
    case AXES_CHANNELS:
        if (!output) tsw_shape_take(y, x);
        break;
    case AXES_BROADCAST:
    case AXES_QUANTIZED:
        tsw_shape_take(y, x);
        for (uint32_t i = 1; i < n->inputs.count; i++)
            if (n->op->rule == AXES_BROADCAST || i == n->op->second)
                tsw_infer_widen(n, y, tsw_node_input(n, i));
        break;
    case AXES_ALONG:
        tsw_shape_take(y, x);
        if (code == OP_TopK) {
            sym_list k = tsw_node_list(n, 1, "k");
            int32_t axis = tsw_node_axis(n, x->rank);
            if (axis >= 0) y->dims[axis] = k.count == 1 ? k.items[0] : SYM_UNKNOWN;
        }
        break;
    case AXES_ONWARD: // Outputs 1 and 2 are statistics.
        if (output != 1 && output != 2)
            tsw_shape_take(y, x);
        else if (code == OP_LayerNormalization)
            fold(n, x, true, y);
        break;
    case AXES_REDUCE:
    case AXES_ARG_REDUCE: reduce(n, x, y); break;
    case AXES_CONV:
    case AXES_CONV_TRANSPOSE:
    case AXES_POOL:
    case AXES_GLOBAL_POOL: slide(n, x, y); break;
    case AXES_RESIZE: resize(n, x, y); break;
    case AXES_MATMUL:
    case AXES_PRODUCT:
    case AXES_GEMM:
    case AXES_EINSUM: product(n, x, y); break;
    case AXES_RECURRENT: recur(n, x, output, y); break;
    case AXES_ATTENTION:
        if (output)
            present(n, x, output, y);
        else
            attend(n, x, y);
        break;
    case AXES_OWN: own(n, x, output, y); break;
    default: break;
    }
}
