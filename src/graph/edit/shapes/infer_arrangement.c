// The shapes of operators that only move, repeat or pick elements.
#include "graph/edit/shapes/infer.h"

// The extent that -1 stands for. Common factors go first, since a whole product can be too large.
static ir_sym remaining_extent(const shaped_node *n, const ir_shape *x, ir_shape y, int32_t open) {
    if (x->rank == TSW_ANY) return SYM_UNKNOWN;
    ir_sym total = SYM_ONE;
    y.dims[open] = SYM_ONE;
    for (int32_t axis = 0; axis < x->rank; axis++) {
        int32_t same = 0;
        while (same < y.rank && y.dims[same] != x->dims[axis]) same++;
        if (same < y.rank && tsw_sym_at_least(n->symbols, x->dims[axis], SYM_ONE))
            y.dims[same] = SYM_ONE;
        else
            total = tsw_sym_mul(n->symbols, total, x->dims[axis]);
    }
    ir_sym known = tsw_shapes_product(n->shapes, &y, 0, y.rank);
    if (!tsw_shapes_at_least(n->shapes, n->id, known, SYM_ONE)) return SYM_UNKNOWN;
    return tsw_sym_apply(n->symbols, SYM_FLOOR, total, known);
}

static void reshape(const shaped_node *n, const ir_shape *x, ir_shape *y) {
    sym_list target = tsw_node_list(n, 1, "shape");
    if (target.count < 0 || target.count > TSW_MAX_RANK) return;
    bool zero_copies = !tsw_node_int(n, "allowzero", 0);
    int32_t open = -1;
    y->rank = target.count;
    for (int32_t axis = 0; axis < y->rank; axis++) {
        ir_sym given = target.items[axis], own = axis < x->rank ? x->dims[axis] : SYM_UNKNOWN;
        if (given == tsw_sym_number(n->symbols, -1))
            open = axis;
        else if (given == own || (given == SYM_ZERO && zero_copies))
            y->dims[axis] = own;
        else if (tsw_shapes_at_least(n->shapes, n->id, given, zero_copies ? SYM_ONE : SYM_ZERO))
            y->dims[axis] = given;
    }
    if (open >= 0) y->dims[open] = remaining_extent(n, x, *y, open);
}

static void squeeze(const shaped_node *n, const ir_shape *x, ir_shape *y) {
    int32_t axes[TSW_MAX_RANK], count = tsw_node_axes(n, 1, x->rank, axes);
    if (count < 0) return;
    y->rank = 0;
    for (int32_t axis = 0; axis < x->rank; axis++) {
        bool goes = !count && x->dims[axis] == SYM_ONE;
        for (int32_t i = 0; i < count; i++) goes |= axes[i] == axis;
        if (goes) continue;
        tsw_shape_append(y, x->dims, axis, axis + 1);
        if (!count && x->dims[axis] != SYM_ZERO &&
            !tsw_shapes_at_least(n->shapes, n->id, x->dims[axis], tsw_sym_number(n->symbols, 2)))
            y->rank = TSW_ANY;
    }
}

static void unsqueeze(const shaped_node *n, const ir_shape *x, ir_shape *y) {
    int32_t count = tsw_node_list(n, 1, "axes").count, rank = x->rank + count, axes[TSW_MAX_RANK];
    if (count < 0 || rank > TSW_MAX_RANK || tsw_node_axes(n, 1, rank, axes) != count) return;
    y->rank = rank;
    for (int32_t i = 0; i < count; i++) y->dims[axes[i]] = SYM_ONE;
    for (int32_t axis = 0, from = 0; axis < rank; axis++)
        if (!y->dims[axis]) y->dims[axis] = x->dims[from++];
}

static void view(const shaped_node *n, const ir_shape *x, ir_shape *y) {
    int64_t axis = tsw_ir_axis(n->ir, n->id);
    if (n->op->code == OP_Reshape) {
        reshape(n, x, y);
    } else if (x->rank == TSW_ANY) {
        if (n->op->code == OP_Flatten) y->rank = 2;
    } else if (n->op->code == OP_Squeeze) {
        squeeze(n, x, y);
    } else if (n->op->code != OP_Flatten) {
        unsqueeze(n, x, y);
    } else if (axis >= -x->rank && axis <= x->rank) {
        int32_t at = (int32_t)(axis < 0 ? axis + x->rank : axis);
        TSW_SHAPE_SET(y, tsw_shapes_product(n->shapes, x, 0, at),
                      tsw_shapes_product(n->shapes, x, at, x->rank));
    }
}

static void expand(const shaped_node *n, const ir_shape *x, ir_shape *y) {
    bool fills = n->op->code == OP_ConstantOfShape;
    sym_list list = tsw_node_list(n, !fills, NULL);
    if (list.count < 0) return;
    y->rank = 0;
    tsw_shape_append(y, list.items, 0, list.count);
    if (n->op->code == OP_Expand) tsw_infer_widen(n, y, x);
    if (n->op->code != OP_Tile) return;
    if (x->rank != y->rank) y->rank = TSW_ANY;
    for (int32_t axis = 0; axis < y->rank; axis++)
        y->dims[axis] = tsw_sym_mul(n->symbols, y->dims[axis], x->dims[axis]);
}

// Joins every `step`th input from `first` on.
static void concat(const shaped_node *n, uint32_t first, uint32_t step, ir_shape *y) {
    tsw_shape_take(y, tsw_node_input(n, first));
    int32_t along = tsw_node_axis(n, y->rank);
    if (along < 0) y->rank = TSW_ANY;
    for (uint32_t i = first + step; i < n->inputs.count; i += step) {
        const ir_shape *x = tsw_node_input(n, i);
        if (x->rank != y->rank) y->rank = TSW_ANY;
        for (int32_t axis = 0; axis < y->rank; axis++)
            y->dims[axis] = axis == along ? tsw_sym_add(n->symbols, y->dims[axis], x->dims[axis])
                                          : tsw_infer_agreed(n, y->dims[axis], x->dims[axis]);
    }
    // Conditions are not chained, so each input needs its own with the extent that was kept.
    for (uint32_t i = first; i < n->inputs.count; i += step)
        for (int32_t axis = 0; axis < y->rank; axis++)
            if (axis != along && y->dims[axis] != SYM_UNKNOWN)
                tsw_infer_agreed(n, y->dims[axis], tsw_node_input(n, i)->dims[axis]);
}

static void gather(const shaped_node *n, const ir_shape *x, ir_shape *y) {
    const ir_shape *indices = tsw_node_input(n, 1);
    bool quantized = n->op->code == OP_ms_GatherBlockQuantized;
    int32_t axis =
        tsw_axis_from_front(tsw_node_int(n, quantized ? "gather_axis" : "axis", 0), x->rank);
    if (axis < 0 || indices->rank == TSW_ANY) return;
    y->rank = 0;
    tsw_shape_append(y, x->dims, 0, axis);
    tsw_shape_append(y, indices->dims, 0, indices->rank);
    tsw_shape_append(y, x->dims, axis + 1, x->rank);
    int64_t bits = tsw_node_int(n, "bits", 4);
    if (quantized && x->dtype == TSW_U8 && y->rank > 0) // Several lie in each byte.
        y->dims[y->rank - 1] =
            bits < 1 ? SYM_UNKNOWN : tsw_sym_affine(n->symbols, y->dims[y->rank - 1], 8 / bits, 0);
}

static void shuffle(const shaped_node *n, const ir_shape *x, ir_shape *y) {
    ir_symbols *s = n->symbols;
    if (x->rank != 4) return;
    ir_sym block = tsw_sym_number(s, tsw_node_int(n, "blocksize", 1));
    tsw_shape_take(y, x);
    for (int32_t axis = 1; axis < 4; axis++) {
        ir_sym by = axis == 1 ? tsw_sym_mul(s, block, block) : block;
        y->dims[axis] = (axis == 1) == (n->op->code == OP_SpaceToDepth)
                            ? tsw_sym_mul(s, x->dims[axis], by)
                            : tsw_sym_apply(s, SYM_FLOOR, x->dims[axis], by);
    }
}

// A blocked tensor has whole blocks of channels, and the largest block is 16.
static void reorder(const shaped_node *n, const ir_shape *x, ir_shape *y) {
    bool last = tsw_node_int(n, "channels_last", 0);
    y->rank = 4;
    if (x->rank != 4) return;
    if (n->op->code == OP_nchwc_ReorderOutput) {
        ir_sym channels = tsw_sym_number(n->symbols, tsw_node_int(n, "channels", 0));
        if (last)
            TSW_SHAPE_SET(y, x->dims[0], x->dims[2], x->dims[3], channels);
        else
            TSW_SHAPE_SET(y, x->dims[0], channels, x->dims[2], x->dims[3]);
        return;
    }
    ir_sym channels = x->dims[last ? 3 : 1];
    int64_t count;
    uint32_t block = n->shapes->block;
    if (!tsw_sym_is_number(n->symbols, channels, &count) || count > INT32_MAX ||
        (!block && count % 16))
        channels = SYM_UNKNOWN;
    else if (block)
        channels = tsw_sym_number(n->symbols, (int64_t)tsw_round_up((uint64_t)count, block));
    TSW_SHAPE_SET(y, x->dims[0], channels, x->dims[2 - last], x->dims[3 - last]);
}

static ir_sym range_length(const shaped_node *n) {
    ir_symbols *s = n->symbols;
    sym_list start = tsw_node_list(n, 0, NULL), end = tsw_node_list(n, 1, NULL),
             by = tsw_node_list(n, 2, NULL);
    int64_t step;
    if (start.count != 1 || end.count != 1 || by.count != 1 ||
        tsw_node_input(n, 0)->dtype == TSW_F32 || !tsw_sym_is_number(s, by.items[0], &step) ||
        !step || step == INT64_MIN)
        return SYM_UNKNOWN;
    int64_t stride = step < 0 ? -step : step;
    ir_sym length =
        tsw_sym_affine(s, tsw_sym_sub(s, end.items[0], start.items[0]), step / stride, stride - 1);
    return tsw_sym_max(s, tsw_sym_apply(s, SYM_FLOOR, length, tsw_sym_number(s, stride)), SYM_ZERO);
}

static void gather_nd(const shaped_node *n, const ir_shape *x, ir_shape *y) {
    const ir_shape *indices = tsw_node_input(n, 1);
    int64_t depth, batch = tsw_node_int(n, "batch_dims", 0);
    if (indices->rank < 1 ||
        !tsw_sym_is_number(n->symbols, indices->dims[indices->rank - 1], &depth) || batch < 0 ||
        batch > x->rank || depth < 0 || depth > x->rank - batch)
        return;
    y->rank = 0;
    tsw_shape_append(y, indices->dims, 0, indices->rank - 1);
    tsw_shape_append(y, x->dims, (int32_t)(batch + depth), x->rank);
}

static void one_hot(const shaped_node *n, const ir_shape *x, ir_shape *y) {
    sym_list depth = tsw_node_list(n, 1, NULL);
    int32_t axis = tsw_node_axis(n, x->rank + 1);
    if (x->rank == TSW_ANY || axis < 0) return;
    if (depth.count != 1 || tsw_node_input(n, 1)->dtype == TSW_F32) depth.items[0] = SYM_UNKNOWN;
    y->rank = 0;
    tsw_shape_append(y, x->dims, 0, axis);
    tsw_shape_append(y, depth.items, 0, 1);
    tsw_shape_append(y, x->dims, axis, x->rank);
}

static void own(const shaped_node *n, const ir_shape *x, ir_shape *y) {
    int32_t first, end;
    switch (n->op->code) {
    case OP_Shape:
        y->rank = 1;
        if (tsw_node_shape_range(n, &first, &end))
            y->dims[0] = tsw_sym_number(n->symbols, end - first);
        break;
    case OP_Size: y->rank = 0; break;
    case OP_Range: TSW_SHAPE_SET(y, range_length(n)); break;
    case OP_NonZero:
        TSW_SHAPE_SET(y, x->rank > 0 ? tsw_sym_number(n->symbols, x->rank) : SYM_UNKNOWN,
                      SYM_UNKNOWN);
        break;
    case OP_GatherElements: tsw_shape_take(y, tsw_node_input(n, 1)); break;
    case OP_GatherND: gather_nd(n, x, y); break;
    case OP_OneHot: one_hot(n, x, y); break;
    case OP_ms_QLinearConcat: concat(n, 2, 3, y); break;
    default: tsw_infer_computation(n, 0, y);
    }
}

void tsw_infer_arrangement(const shaped_node *n, uint32_t output, ir_shape *y) {
    const ir_shape *x = tsw_node_input(n, 0);
    int32_t order[TSW_MAX_RANK];
    axis_slice slices[TSW_MAX_RANK];
    ir_sym before[TSW_MAX_RANK], after[TSW_MAX_RANK];
    if (output && n->op->code != OP_Split) {
        tsw_infer_computation(n, output, y);
        return;
    }
    switch (n->op->rule) {
    case AXES_RESHAPE: view(n, x, y); break;
    case AXES_EXPAND: expand(n, x, y); break;
    case AXES_CONCAT: concat(n, 0, 1, y); break;
    case AXES_GATHER: gather(n, x, y); break;
    case AXES_SHUFFLE: shuffle(n, x, y); break;
    case AXES_REORDER: reorder(n, x, y); break;
    case AXES_OWN: own(n, x, y); break;
    case AXES_TRANSPOSE:
        y->rank = x->rank;
        if (!tsw_node_permutation(n, order)) break;
        for (int32_t axis = 0; axis < x->rank; axis++) y->dims[axis] = x->dims[order[axis]];
        break;
    case AXES_SLICE:
        y->rank = x->rank;
        if (!tsw_node_slices(n, output, slices)) break;
        for (int32_t axis = 0; axis < x->rank; axis++) y->dims[axis] = slices[axis].count;
        break;
    case AXES_PAD:
        y->rank = x->rank;
        if (!tsw_node_pad_amounts(n, before, after)) break;
        for (int32_t axis = 0; axis < x->rank; axis++)
            y->dims[axis] = tsw_sym_add(n->symbols, x->dims[axis],
                                        tsw_sym_add(n->symbols, before[axis], after[axis]));
        break;
    default: tsw_infer_computation(n, output, y);
    }
}
