// For which pieces ONNX Runtime's kernels give the bits that they give for the whole.
//
// Moving an element, integer arithmetic and a single IEEE operation cannot depend on where the
// element lies. What can is the order of a sum, and the choice between vector and scalar code:
//
// - MLAS, the kernel library, has another kernel for a product of one row. It uses that for one
//   column too, where it sums the last few rows in another order. With a weight that is not packed,
//   it sums in runs of 128, and in longer runs once a thread has at most 64 columns. Threads share
//   out the rows, or the columns if those are more.
// - A plain convolution is such a product, whose columns are the pixels. The blocked one sums each
//   output by itself, in one order.
// - Eigen works in vectors of 16 bytes, with scalar code up to the first aligned address and after
//   the last whole vector. Threads cut its ranges anywhere. Even for a maximum the two differ, in
//   which they keep of two zeros, or of a number and a NaN.
// - MLAS's activations mask the last vector on x86-64. Elsewhere they end in scalar code, which a
//   compiler may contract differently.
#include "graph/edit/axes/rules.h"

enum { VECTOR_ITEMS = 4, SUM_RUN = 128, MANY_PIXELS = 64 * SUM_RUN, EXACT_POSITIONS = 1 << 22 };

#if defined(__x86_64__)
static const bool masks_last_vector = true;
#else
static const bool masks_last_vector = false;
#endif

static const ir_bits always = {false, 1, 1, 0, SYM_ZERO, SYM_ZERO};
static const ir_bits never = {true, 1, 1, 0, SYM_ZERO, SYM_ZERO};

static ir_sym out_of_reach(const shaped_node *n) { return tsw_sym_number(n->symbols, INT32_MAX); }

// `least` if a > b, and otherwise zero.
static ir_sym when_above(const shaped_node *n, ir_sym a, ir_sym b, ir_sym least) {
    ir_symbols *s = n->symbols;
    ir_sym above =
        tsw_sym_apply(s, SYM_HOLDS, tsw_sym_affine(s, tsw_sym_sub(s, a, b), 1, -1), SYM_ZERO);
    ir_sym result = tsw_sym_mul(s, above, least);
    return result ? result : out_of_reach(n);
}

static bool fills_vectors(const shaped_node *n, const ir_shape *shape, int32_t first) {
    return tsw_sym_divide(n->symbols, tsw_shapes_product(n->shapes, shape, first, shape->rank),
                          tsw_sym_number(n->symbols, VECTOR_ITEMS));
}

static ir_bits of_vector_code(const shaped_node *n, const ir_shape *y, int32_t axis,
                              bool cut_anywhere) {
    if (!fills_vectors(n, y, axis + 1)) return never;
    ir_bits bits = always;
    if (cut_anywhere) bits.least_threaded = out_of_reach(n);
    return bits;
}

static ir_bits of_pointwise(const shaped_node *n, const ir_shape *y, int32_t axis) {
    bool picks = n->op->code == OP_Max || n->op->code == OP_Min;
    if (n->op->traits & TRAIT_EXACT && !picks) return always;
    switch (n->op->code) {
    case OP_Pow: // A scalar exponent of 2 or 3 has code of its own.
        return tsw_shapes_product(n->shapes, tsw_node_input(n, 1), 0, tsw_node_input(n, 1)->rank) ==
                       SYM_ONE
                   ? always
                   : never;
    case OP_ms_BiasGelu: return masks_last_vector || axis < y->rank - 1 ? always : never;
    case OP_Erf:
    case OP_Gelu:
    case OP_ms_Gelu:
    case OP_ms_FastGelu:
    case OP_ms_QuickGelu: return masks_last_vector ? always : of_vector_code(n, y, axis, false);
    case OP_BatchNormalization:
    case OP_HardSigmoid:
    case OP_HardSwish:
    case OP_Sigmoid:
    case OP_Tanh: return masks_last_vector ? always : of_vector_code(n, y, axis, true);
    default: return of_vector_code(n, y, axis, true);
    }
}

static ir_bits of_product(const shaped_node *n, const ir_shape *y, int32_t axis) {
    ir_symbols *s = n->symbols;
    const ir_shape *a = tsw_node_input(n, 0);
    uint32_t second = tsw_ir_input(n->ir, n->id, tsw_node_second(n));
    product_axes axes;
    if (a->dtype == TSW_U8 || a->dtype == TSW_I8) return always;
    if (a->dtype != TSW_F32 || !tsw_node_product(n, &axes) || axes.rows < 0 || axes.columns < 0 ||
        axis == axes.columns)
        return never;
    bool flat = axes.packed_columns || tsw_shapes_of(n->shapes, second)->rank == 2;
    bool packed = flat && !axes.packed_columns &&
                  n->ir->values.items[second].kind == TSW_VALUE_CONSTANT &&
                  !n->ir->value_details.items[second].is_input;
    ir_sym rows = y->dims[axes.rows], columns = y->dims[axes.columns], two = tsw_sym_number(s, 2);
    ir_bits bits = always;
    if (axis == axes.rows)
        bits.least = 2;
    else if (flat)
        bits.least_by_shape = when_above(n, two, rows, two); // The stack joins the rows.
    if (axis == axes.rows || flat)
        bits.least_by_shape =
            tsw_sym_add(s, bits.least_by_shape, when_above(n, two, columns, out_of_reach(n)));
    if (packed) return bits;
    // Few columns must not be shared out among threads, in the piece or in the whole.
    ir_sym matters = when_above(n, a->dims[axes.inner[0]], tsw_sym_number(s, SUM_RUN), SYM_ONE);
    matters = when_above(n, tsw_sym_number(s, MANY_PIXELS), columns, matters);
    ir_sym least = when_above(n, columns, rows, out_of_reach(n));
    if (axis == axes.rows) least = tsw_sym_add(s, least, columns);
    least = tsw_sym_affine(s, tsw_sym_mul(s, matters, least), 1, axis == axes.rows);
    bits.least_threaded = least ? least : out_of_reach(n);
    return bits;
}

static ir_bits of_convolution(const shaped_node *n, const ir_shape *y, int32_t axis) {
    if (y->dtype != TSW_F32) return tsw_dtype_kind(y->dtype) == TSW_KIND_FLOAT ? never : always;
    if (!masks_last_vector && (tsw_node_says(n, "activation", "Tanh", "") ||
                               tsw_node_says(n, "activation", "Sigmoid", "") ||
                               tsw_node_says(n, "activation", "HardSigmoid", "")))
        return never;
    if (n->op->code == OP_nchwc_Conv) return always;
    ir_bits bits = always;
    if (axis >= 2) {
        bits.least_pixels = SUM_RUN;
        return bits;
    }
    // Threads share out images and groups if there are several, and otherwise pixels.
    const ir_shape *columns = n->op->rule == AXES_CONV ? y : tsw_node_input(n, 0);
    bits.least_threaded =
        when_above(n, tsw_sym_number(n->symbols, MANY_PIXELS),
                   tsw_shapes_product(n->shapes, columns, 2, columns->rank), out_of_reach(n));
    if (axis == 1) {
        bits.least = 2;
        bits.least_threaded = tsw_sym_affine(n->symbols, bits.least_threaded, 1, 1);
    }
    return bits;
}

// Eigen sums each run of consecutive elements from its first aligned address.
static ir_bits of_sums(const shaped_node *n, int32_t axis) {
    ir_bits bits = always;
    const ir_shape *x = tsw_node_input(n, 0);
    if (fills_vectors(n, x, axis + 1)) return bits;
    bits.multiple = VECTOR_ITEMS;
    // With several runs of the axis, each must start aligned in the whole as it does in a piece.
    ir_sym run = tsw_shapes_product(n->shapes, x, axis, x->rank);
    ir_sym vectors =
        tsw_sym_apply(n->symbols, SYM_FLOOR, run, tsw_sym_number(n->symbols, VECTOR_ITEMS));
    ir_sym ragged =
        when_above(n, run, tsw_sym_affine(n->symbols, vectors, VECTOR_ITEMS, 0), out_of_reach(n));
    bits.least_by_shape = when_above(n, tsw_shapes_product(n->shapes, x, 0, axis), SYM_ONE, ragged);
    return bits;
}

static ir_bits of_reduction(const shaped_node *n, int32_t axis) {
    const ir_shape *x = tsw_node_input(n, 0);
    ir_opcode code = n->op->code;
    // The kernel is chosen by the extents, unless the axes that it folds are the last.
    int32_t kept = ~tsw_node_mixed_axes(n) & ((1 << x->rank) - 1);
    bool is_known = code == OP_ReduceSum || code == OP_ReduceMean || code == OP_ReduceMax ||
                    code == OP_ReduceMin;
    return kept & (kept + 1) || !is_known ? never : of_sums(n, axis);
}

// Between two pixels, the weights are exact only for a power of two.
static ir_bits of_resize(const shaped_node *n, const ir_shape *y, int32_t axis) {
    int64_t scale = 0;
    tsw_sym_is_number(n->symbols,
                      tsw_sym_divide(n->symbols, y->dims[axis], tsw_node_input(n, 0)->dims[axis]),
                      &scale);
    // Positions are worked out in floats, which hold their halves only so far.
    ir_bits bits = always;
    bits.least_by_shape =
        when_above(n, y->dims[axis], tsw_sym_number(n->symbols, EXACT_POSITIONS), out_of_reach(n));
    if (tsw_node_says(n, "mode", "nearest", "nearest")) return bits;
    // With fewer axes, or with these scaled, every axis is interpolated and has its edge cases.
    const ir_shape *x = tsw_node_input(n, 0);
    if (y->rank < 4 || y->dims[0] != x->dims[0] || y->dims[1] != x->dims[1]) return never;
    if (axis < 2) return always;
    if (scale < 2 || scale & (scale - 1)) return never;
    bits.least = (uint32_t)scale; // So that it reads two pixels, as the whole does.
    return bits;
}

ir_bits tsw_axis_bits(const shaped_node *n, const ir_shape *y, int32_t axis) {
    ir_opcode code = n->op->code;
    tsw_dtype from = tsw_node_input(n, 0)->dtype;
    if (from && y->dtype && tsw_dtype_kind(from) != TSW_KIND_FLOAT &&
        tsw_dtype_kind(y->dtype) != TSW_KIND_FLOAT && n->op->rule != AXES_RESIZE)
        return always;
    switch (n->op->rule) {
    case AXES_POINTWISE:
    case AXES_BROADCAST: return of_pointwise(n, y, axis);
    case AXES_CHANNELS:
        if (code == OP_BatchNormalization) return of_pointwise(n, y, axis);
        return code == OP_InstanceNormalization ? of_sums(n, axis) : never;
    case AXES_MATMUL:
    case AXES_PRODUCT:
    case AXES_GEMM: return of_product(n, y, axis);
    case AXES_CONV:
    case AXES_CONV_TRANSPOSE: return of_convolution(n, y, axis);
    case AXES_POOL: // MLAS has three ways to sum a plain window, and chooses by the extents.
        return axis < 2 || (code != OP_AveragePool && code != OP_LpPool) ? always : never;
    case AXES_REDUCE: return of_reduction(n, axis);
    case AXES_RESIZE: return of_resize(n, y, axis);
    case AXES_SOFTMAX: return from == TSW_F32 && code != OP_Hardmax ? always : never;
    case AXES_ALONG: return code == OP_TopK ? always : never;
    case AXES_EINSUM:
    case AXES_ATTENTION:
    case AXES_RECURRENT: return never;
    default: return always;
    }
}
