// Which elements of its inputs an element of an output comes from.
#include "graph/edit/shapes/elements.h"

#include <string.h>

typedef struct element_query {
    const shaped_node *n;
    ir_symbols *symbols;
    const ir_shape *y;
    const ir_sym *index;
    element_source source;
} element_query;

static ir_sym read_input(const element_query *q, uint32_t input, const ir_sym *index) {
    int32_t rank = tsw_node_input(q->n, input)->rank;
    if (rank == TSW_ANY) return SYM_UNKNOWN;
    for (int32_t axis = 0; axis < rank; axis++)
        if (!index[axis]) return SYM_UNKNOWN;
    return q->source.read(q->source.context, q->n->inputs.ids[input], index);
}

static ir_sym read_broadcast(const element_query *q, uint32_t input) {
    const ir_shape *x = tsw_node_input(q->n, input);
    ir_sym index[TSW_MAX_RANK] = {0};
    for (int32_t axis = 0; axis < x->rank; axis++) {
        int32_t at = axis + q->y->rank - x->rank;
        if (x->dims[axis] == SYM_ONE)
            index[axis] = SYM_ZERO;
        else if (at >= 0 && tsw_shapes_equal(q->n->shapes, q->n->id, x->dims[axis], q->y->dims[at]))
            index[axis] = q->index[at];
    }
    return read_input(q, input, index);
}

static ir_sym flat_index(ir_symbols *s, const ir_shape *shape, const ir_sym *index) {
    ir_sym flat = SYM_ZERO;
    for (int32_t axis = 0; axis < shape->rank; axis++)
        flat = tsw_sym_add(s, tsw_sym_mul(s, flat, shape->dims[axis]), index[axis]);
    return flat;
}

ir_sym tsw_element_stored(ir_shapes *shapes, uint32_t value, const ir_sym *index) {
    const ir_shape *shape = tsw_shapes_of(shapes, value);
    const tsw_value *constant = &shapes->ir->values.items[value];
    bool has_bytes = constant->data && !shapes->ir->value_details.items[value].is_input;
    int64_t at;
    if ((!shape->contents && !has_bytes) ||
        !tsw_sym_is_number(&shapes->symbols, flat_index(&shapes->symbols, shape, index), &at) ||
        at < 0)
        return SYM_UNKNOWN;
    if (shape->contents) return at < shape->content_count ? shape->contents[at] : SYM_UNKNOWN;
    uint64_t width = tsw_dtype_bits(shape->dtype) / 8;
    if (!width || (uint64_t)at >= constant->data_bytes / width) return SYM_UNKNOWN;
    return tsw_element_of_bytes(&shapes->symbols, shape->dtype, constant->data, (uint64_t)at);
}

static ir_sym remainder_of(ir_symbols *s, ir_sym a, ir_sym b) {
    return tsw_sym_sub(s, a, tsw_sym_mul(s, b, tsw_sym_apply(s, SYM_FLOOR, a, b)));
}

static ir_sym through_view(const element_query *q, const ir_shape *x) {
    ir_sym index[TSW_MAX_RANK] = {0};
    // Most views only add or drop axes of extent 1.
    int32_t at = 0, axis = 0;
    for (; axis < x->rank; axis++) {
        while (at < q->y->rank && q->y->dims[at] == SYM_ONE) at++;
        if (x->dims[axis] == SYM_ONE)
            index[axis] = SYM_ZERO;
        else if (at < q->y->rank && q->y->dims[at] == x->dims[axis])
            index[axis] = q->index[at++];
        else
            break;
    }
    if (axis < x->rank) {
        ir_sym flat = flat_index(q->symbols, q->y, q->index);
        for (axis = x->rank - 1; axis > 0; axis--) {
            index[axis] = remainder_of(q->symbols, flat, x->dims[axis]);
            flat = tsw_sym_apply(q->symbols, SYM_FLOOR, flat, x->dims[axis]);
        }
        index[0] = flat;
    }
    return read_input(q, 0, index);
}

static ir_sym is_below(ir_symbols *s, ir_sym a, ir_sym b) {
    return tsw_sym_apply(s, SYM_HOLDS, tsw_sym_affine(s, tsw_sym_sub(s, b, a), 1, -1), SYM_ZERO);
}

static ir_sym through_concat(const element_query *q, ir_sym *index) {
    ir_symbols *s = q->symbols;
    int32_t axis = tsw_node_axis(q->n, q->y->rank);
    if (q->n->inputs.count > IR_MOST_CONTENTS) return SYM_UNKNOWN;
    for (uint32_t i = 0; i < q->n->inputs.count; i++) {
        ir_sym extent = tsw_node_input(q->n, i)->dims[axis];
        ir_sym inside = i + 1 == q->n->inputs.count ? SYM_ONE : is_below(s, index[axis], extent);
        if (inside == SYM_ONE) return read_input(q, i, index);
        if (inside != SYM_ZERO && extent != SYM_ZERO) break;
        index[axis] = tsw_sym_sub(s, index[axis], extent);
    }
    return SYM_UNKNOWN;
}

static ir_sym through_gather(const element_query *q, const ir_shape *x) {
    ir_symbols *s = q->symbols;
    int32_t along = tsw_node_axis(q->n, x->rank), picked = tsw_node_input(q->n, 1)->rank;
    ir_sym index[TSW_MAX_RANK] = {0}, at = read_input(q, 1, q->index + along);
    for (int32_t axis = 0; axis < x->rank; axis++)
        if (axis != along) index[axis] = q->index[axis < along ? axis : axis + picked - 1];
    index[along] = tsw_sym_add(s, at, tsw_sym_mul(s, is_below(s, at, SYM_ZERO), x->dims[along]));
    return read_input(q, 0, index);
}

// The element that an input has all along some axes. Unknown if it may vary there.
static ir_sym read_level(const element_query *q, const ir_shape *x, int32_t axes, ir_sym *index) {
    for (int32_t axis = 0; axis < x->rank; axis++)
        if (axes >> axis & 1) index[axis] = tsw_sym_variable(q->symbols, MARK_INDEX, 0, INT32_MAX);
    ir_sym element = read_input(q, 0, index);
    return tsw_sym_marks(q->symbols, element) & MARK_INDEX ? SYM_UNKNOWN : element;
}

static ir_sym through_reduction(const element_query *q, const ir_shape *x) {
    const shaped_node *n = q->n;
    ir_opcode code = n->op->code;
    ir_opcode step = code == OP_ReduceSum    ? OP_Add
                     : code == OP_ReduceProd ? OP_Mul
                     : code == OP_ReduceMin  ? OP_Min
                     : code == OP_ReduceMax  ? OP_Max
                                             : OP_UNKNOWN;
    int32_t mixed = tsw_node_mixed_axes(n);
    if (mixed < 0 || step == OP_UNKNOWN || tsw_dtype_is_real(x->dtype)) return SYM_UNKNOWN;
    ir_sym index[TSW_MAX_RANK] = {0}, count = SYM_ONE;
    for (int32_t axis = 0, at = 0; axis < x->rank; axis++) {
        if (mixed >> axis & 1)
            count = tsw_sym_mul(q->symbols, count, x->dims[axis]);
        else
            index[axis] = q->index[q->y->rank == x->rank ? axis : at++];
    }
    if (x->contents && x->content_count && mixed == (1 << x->rank) - 1) {
        ir_sym result = x->contents[0];
        for (uint32_t i = 1; i < x->content_count; i++)
            result = tsw_element_arithmetic(n, step, x->dtype, result, x->contents[i]);
        return result;
    }
    if (step == OP_Mul || !tsw_sym_at_least(q->symbols, count, SYM_ONE)) return SYM_UNKNOWN;
    ir_sym element = read_level(q, x, mixed, index);
    return step == OP_Add ? tsw_element_arithmetic(n, OP_Mul, x->dtype, element, count) : element;
}

static ir_sym through_running_sum(const element_query *q, const ir_shape *x, ir_sym *index) {
    int32_t mixed = tsw_node_mixed_axes(q->n);
    if (mixed <= 0 || tsw_node_int(q->n, "reverse", 0) || tsw_dtype_is_real(x->dtype))
        return SYM_UNKNOWN;
    ir_sym count = tsw_sym_affine(q->symbols, index[__builtin_ctz((unsigned)mixed)], 1,
                                  !tsw_node_int(q->n, "exclusive", 0));
    return tsw_element_arithmetic(q->n, OP_Mul, x->dtype, read_level(q, x, mixed, index), count);
}

static ir_sym through_triangle(const element_query *q) {
    ir_symbols *s = q->symbols;
    int32_t rank = q->y->rank;
    sym_list shift = tsw_node_list(q->n, 1, NULL);
    if (rank < 2 || shift.count < 0) return SYM_UNKNOWN;
    ir_sym diagonal = tsw_sym_add(s, q->index[rank - 2], shift.count ? shift.items[0] : SYM_ZERO);
    ir_sym dropped = tsw_node_int(q->n, "upper", 1) ? is_below(s, q->index[rank - 1], diagonal)
                                                    : is_below(s, diagonal, q->index[rank - 1]);
    return tsw_element_choose(s, dropped, SYM_ZERO, read_input(q, 0, q->index));
}

// PyTorch writes `x[...] = y` as a ScatterND whose indices list every element in its own place.
static ir_sym through_scatter(const element_query *q) {
    const ir_shape *indices = tsw_node_input(q->n, 1);
    int32_t rank = q->y->rank;
    if (indices->rank != rank + 1 || indices->dims[rank] != tsw_sym_number(q->symbols, rank) ||
        tsw_node_input(q->n, 2)->rank != rank || !tsw_node_says(q->n, "reduction", "none", "none"))
        return SYM_UNKNOWN;
    ir_sym any[TSW_MAX_RANK] = {0};
    for (int32_t axis = 0; axis < rank; axis++) {
        if (indices->dims[axis] != q->y->dims[axis]) return SYM_UNKNOWN;
        any[axis] = indices->dims[axis] == SYM_ONE
                        ? SYM_ZERO
                        : tsw_sym_variable(q->symbols, MARK_INDEX, 0, INT32_MAX);
    }
    for (int32_t axis = 0; axis < rank; axis++) {
        any[rank] = tsw_sym_number(q->symbols, axis);
        if (read_input(q, 1, any) != any[axis]) return SYM_UNKNOWN;
    }
    return read_input(q, 2, q->index);
}

static ir_sym filling(const element_query *q) {
    const ir_attribute *value = tsw_ir_attribute(q->n->ir, q->n->id, "value");
    if (!value) return SYM_ZERO;
    if (value->kind != IR_TENSOR || !value->tensors.count) return SYM_UNKNOWN;
    const ir_tensor *tensor = &q->n->ir->tensors.items[value->tensors.first];
    const void *bytes = tensor->storage.place == IR_MEMORY ? tensor->storage.data : tensor->decoded;
    return bytes && tensor->bytes ? tsw_element_of_bytes(q->symbols, tensor->dtype, bytes, 0)
                                  : SYM_UNKNOWN;
}

static ir_sym pointwise(const element_query *q, const ir_shape *x) {
    const shaped_node *n = q->n;
    ir_opcode code = n->op->code;
    ir_sym a = read_broadcast(q, 0);
    if (code == OP_Where)
        return tsw_element_choose(q->symbols, a, a == SYM_ZERO ? SYM_UNKNOWN : read_broadcast(q, 1),
                                  a == SYM_ONE ? SYM_UNKNOWN : read_broadcast(q, 2));
    if (!a || code == OP_Identity) return a;
    if (code == OP_Cast || code == OP_CastLike)
        return tsw_element_cast(n, x->dtype, q->y->dtype, a);
    if (n->op->rule == AXES_POINTWISE)
        return n->inputs.count == 1 ? tsw_element_arithmetic(n, code, x->dtype, a, SYM_ZERO)
                                    : SYM_UNKNOWN;
    for (uint32_t i = 1; a && i < n->inputs.count; i++)
        a = tsw_node_input(n, i)->dtype == x->dtype
                ? tsw_element_arithmetic(n, code, x->dtype, a, read_broadcast(q, i))
                : SYM_UNKNOWN;
    return a;
}

static ir_sym own(const element_query *q, const ir_shape *x, ir_sym *index) {
    const shaped_node *n = q->n;
    ir_symbols *s = q->symbols;
    int32_t first, end;
    int64_t at;
    switch (n->op->code) {
    case OP_Shape:
        return tsw_node_shape_range(n, &first, &end) && tsw_sym_is_number(s, index[0], &at) &&
                       at >= 0 && at < end - first
                   ? x->dims[first + at]
                   : SYM_UNKNOWN;
    case OP_Size:
        return x->rank == TSW_ANY ? SYM_UNKNOWN : tsw_shapes_product(n->shapes, x, 0, x->rank);
    case OP_Range: {
        sym_list start = tsw_node_list(n, 0, NULL), step = tsw_node_list(n, 2, NULL);
        if (x->dtype == TSW_F32) return SYM_UNKNOWN;
        return tsw_sym_add(s, start.items[0], tsw_sym_mul(s, index[0], step.items[0]));
    }
    case OP_ConstantOfShape: return filling(q);
    case OP_Expand: return read_broadcast(q, 0);
    case OP_Tile:
        for (int32_t axis = 0; axis < x->rank; axis++)
            if (x->dims[axis] != q->y->dims[axis])
                index[axis] = remainder_of(s, index[axis], x->dims[axis]);
        return read_input(q, 0, index);
    case OP_Gather: return through_gather(q, x);
    case OP_Trilu:
    case OP_ms_Trilu: return through_triangle(q);
    case OP_ScatterND: return through_scatter(q);
    default: return SYM_UNKNOWN;
    }
}

ir_sym tsw_element_compute(const shaped_node *n, uint32_t output, const ir_sym *place,
                           element_source source) {
    element_query q = {n, n->symbols, tsw_node_output(n, output), place, source};
    const ir_shape *x = tsw_node_input(n, 0);
    if (q.y->rank == TSW_ANY || (output && n->op->code != OP_Split)) return SYM_UNKNOWN;
    ir_sym index[TSW_MAX_RANK] = {0};
    memcpy(index, place, (size_t)q.y->rank * sizeof *index);
    int32_t order[TSW_MAX_RANK];
    axis_slice slices[TSW_MAX_RANK];
    switch (n->op->rule) {
    case AXES_POINTWISE:
    case AXES_BROADCAST: return pointwise(&q, x);
    case AXES_RESHAPE: return through_view(&q, x);
    case AXES_CONCAT: return through_concat(&q, index);
    case AXES_REDUCE: return through_reduction(&q, x);
    case AXES_CUMULATIVE: return through_running_sum(&q, x, index);
    case AXES_TRANSPOSE:
        if (!tsw_node_permutation(n, order)) return SYM_UNKNOWN;
        for (int32_t axis = 0; axis < x->rank; axis++) index[order[axis]] = place[axis];
        return read_input(&q, 0, index);
    case AXES_SLICE:
        if (!tsw_node_slices(n, output, slices)) return SYM_UNKNOWN;
        for (int32_t axis = 0; axis < x->rank; axis++)
            index[axis] = tsw_sym_add(q.symbols, slices[axis].start,
                                      tsw_sym_affine(q.symbols, place[axis], slices[axis].step, 0));
        return read_input(&q, 0, index);
    default: return own(&q, x, index);
    }
}
