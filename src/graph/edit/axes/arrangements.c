// The axis rules of operators that only move, repeat or pick elements.
#include "graph/edit/axes/rules.h"

static bool by_blocks(const axis_query *q, int32_t axis, ir_sym per, ir_sym take) {
    q->cut->needs[0] = (ir_need){NEED_BLOCKS, axis, .per = per, .take = take};
    return per && take;
}

// A range of an axis is one run of elements for each index of the axes before it. So it is a range
// of the input's axis that has as many indices before it.
static bool view(const axis_query *q, const ir_shape *x) {
    const shaped_node *n = &q->n;
    ir_shapes *shapes = n->shapes;
    // With no axes named, a piece of one position would lose its axis.
    if (n->op->code == OP_Squeeze && !tsw_node_list(n, 1, "axes").count) return false;
    if (n->op->code == OP_Reshape) {
        if (!tsw_node_has(n, 1)) return false;
        q->cut->needs[1].kind = NEED_EXTENTS;
    }
    ir_sym extent = q->y->dims[q->axis];
    if (extent == SYM_ONE) return true;
    ir_sym outer = tsw_shapes_product(shapes, q->y, 0, q->axis);
    ir_sym inner = tsw_shapes_product(shapes, q->y, q->axis + 1, q->y->rank);
    for (int32_t axis = 0; axis < x->rank; axis++) {
        if (x->dims[axis] == SYM_ONE) continue;
        ir_sym own_inner = tsw_shapes_product(shapes, x, axis + 1, x->rank);
        bool same_outer =
            tsw_shapes_equal(shapes, n->id, outer, tsw_shapes_product(shapes, x, 0, axis));
        bool same_inner = tsw_shapes_equal(shapes, n->id, inner, own_inner);
        if (same_outer + same_inner + tsw_shapes_equal(shapes, n->id, extent, x->dims[axis]) >= 2) {
            q->cut->needs[0] = (ir_need){NEED_SAME, .axis = axis};
            return true;
        }
        if (same_outer)
            return by_blocks(q, axis, SYM_ONE, tsw_sym_divide(n->symbols, inner, own_inner)) ||
                   by_blocks(q, axis, tsw_sym_divide(n->symbols, own_inner, inner), SYM_ONE);
    }
    return false;
}

static bool expand(const axis_query *q, const ir_shape *x) {
    const shaped_node *n = &q->n;
    uint32_t list = n->op->code != OP_ConstantOfShape;
    if (n->op->code != OP_Tile) {
        q->cut->needs[list].kind = NEED_EXTENTS;
        return true;
    }
    if (x->dims[q->axis] != SYM_ONE)
        return tsw_node_list(n, list, NULL).items[q->axis] == SYM_ONE &&
               tsw_cut_along(q, 0, q->axis);
    q->cut->needs[list].kind = NEED_REPEATS;
    return true;
}

static bool concat(const axis_query *q) {
    const shaped_node *n = &q->n;
    bool joins = q->axis == tsw_node_axis(n, q->y->rank);
    ir_sym offset = SYM_ZERO;
    for (uint32_t i = 0; i < n->inputs.count; i++) {
        if (joins ? !tsw_cut_window(q, i, (tsw_sliding){1, 1, 0, false}, offset, CHANGE_JOIN)
                  : !tsw_cut_along(q, i, q->axis) || q->cut->needs[i].kind != NEED_SAME)
            return false;
        offset = tsw_sym_add(n->symbols, offset, tsw_node_input(n, i)->dims[q->axis]);
    }
    return true;
}

static bool slice(const axis_query *q) {
    axis_slice slices[TSW_MAX_RANK];
    if (!tsw_node_slices(&q->n, q->output, slices)) return false;
    axis_slice own = slices[q->axis];
    if (own.whole) return tsw_cut_along(q, 0, q->axis);
    return own.step > 0 &&
           tsw_cut_window(q, 0, (tsw_sliding){own.step, 1, 0, false},
                          tsw_sym_affine(q->n.symbols, own.start, -1, 0), CHANGE_SLICE);
}

static bool pad(const axis_query *q) {
    ir_sym before[TSW_MAX_RANK], after[TSW_MAX_RANK];
    if (!tsw_node_pad_amounts(&q->n, before, after)) return false;
    if (before[q->axis] == SYM_ZERO && after[q->axis] == SYM_ZERO)
        return tsw_cut_along(q, 0, q->axis);
    return tsw_node_says(&q->n, "mode", "constant", "constant") &&
           tsw_cut_window(q, 0, (tsw_sliding){1, 1, 0, false}, before[q->axis], CHANGE_PAD_AMOUNTS);
}

static bool gather(const axis_query *q, const ir_shape *x) {
    bool plain = q->n.op->code == OP_Gather;
    int32_t along =
        tsw_axis_from_front(tsw_node_int(&q->n, plain ? "axis" : "gather_axis", 0), x->rank);
    int32_t picked = tsw_node_input(&q->n, 1)->rank;
    if (q->axis >= along && q->axis < along + picked) return tsw_cut_along(q, 1, q->axis - along);
    return plain && tsw_cut_along(q, 0, q->axis < along ? q->axis : q->axis - picked + 1);
}

static bool shuffle(const axis_query *q) {
    ir_sym block = tsw_sym_number(q->n.symbols, tsw_node_int(&q->n, "blocksize", 1));
    if (q->axis < 2) return !q->axis && tsw_cut_along(q, 0, 0);
    return q->n.op->code == OP_DepthToSpace ? by_blocks(q, q->axis, block, SYM_ONE)
                                            : by_blocks(q, q->axis, SYM_ONE, block);
}

static bool reorder(const axis_query *q) {
    bool last = tsw_node_int(&q->n, "channels_last", 0),
         enters = q->n.op->code == OP_nchwc_ReorderInput;
    if (q->axis == (last && !enters ? 3 : 1)) return false;
    return tsw_cut_along(q, 0, q->axis && last ? q->axis + (enters ? -1 : 1) : q->axis);
}

bool tsw_cut_arrangement(const axis_query *q) {
    const ir_shape *x = tsw_node_input(&q->n, 0);
    int32_t order[TSW_MAX_RANK];
    switch (q->n.op->rule) {
    case AXES_RESHAPE: return view(q, x);
    case AXES_TRANSPOSE:
        return tsw_node_permutation(&q->n, order) && tsw_cut_along(q, 0, order[q->axis]);
    case AXES_EXPAND: return expand(q, x);
    case AXES_CONCAT: return concat(q);
    case AXES_SLICE: return slice(q);
    case AXES_PAD: return pad(q);
    case AXES_GATHER: return gather(q, x);
    case AXES_SHUFFLE: return shuffle(q);
    case AXES_REORDER: return reorder(q);
    default: return false;
    }
}
