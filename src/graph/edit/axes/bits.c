// For which pieces ONNX Runtime's kernels give the bits that they give for the whole.
//
// Moving an element, integer arithmetic and a single IEEE operation cannot depend on where the
// element lies. What can is the order of a sum, and the choice between vector and scalar code:
//
// - MLAS, the kernel library, sums each element of a product in one order, whether its vectors are
//   SSE's, AVX's, AVX-512's or NEON's. But it has another kernel for a product of one row. On
//   x86-64 it uses that for one column too, where it sums the last few rows in another order. With
//   a weight that is not packed, it sums in runs of 128, and in longer runs once a thread has at
//   most 64 columns. Threads share out the rows, or the columns if those are more.
// - A plain convolution is such a product, whose columns are the pixels. The blocked one sums each
//   output by itself, in one order, and so does NEON's for a depthwise filter.
// - With 4-bit weights, threads take the rows 128 at a time, and a last row that is left over goes
//   to the kernel for one row. The kernels that quantize the rows take two or four together, and
//   sum the remaining ones in another order.
// - Attention gives each head of each batch row to one thread, as two products and a softmax.
// - Eigen works in vectors of 16 bytes, with scalar code up to the first aligned address and after
//   the last whole vector. Threads cut its ranges anywhere. Even for a maximum the two differ, in
//   which they keep of two zeros, or of a number and a NaN.
// - MLAS's activations mask the last vector with AVX2, AVX-512 and SVE. Otherwise they end in
//   scalar code with the same steps, in which the compiler fuses what the vector code fuses.
// - On aarch64 a vector's maximum of -0 and 0 is 0, and scalar code keeps the first. They also
//   differ on a float that a narrow integer cannot hold.
//
// Which of two NaNs a sum keeps is left out. The runner answers that from the whole graph.
#include <math.h>
#include <string.h>

#include "graph/edit/axes/rules.h"

enum { VECTOR_ITEMS = 4, SUM_RUN = 128, COLUMN_BLOCK = 16, EXACT_POSITIONS = 1 << 22 };

#if defined(__x86_64__)
static const bool is_x86 = true;
#else
static const bool is_x86 = false;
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

// Out of reach unless `step` divides the product of the extents of the axes [first, end).
static ir_sym unless_multiple(const shaped_node *n, const ir_shape *shape, int32_t first,
                              int32_t end, int64_t step) {
    ir_symbols *s = n->symbols;
    ir_sym count = tsw_shapes_product(n->shapes, shape, first, end), by = tsw_sym_number(s, step);
    if (tsw_sym_divide(s, count, by)) return SYM_ZERO;
    ir_sym rounded = tsw_sym_affine(s, tsw_sym_apply(s, SYM_FLOOR, count, by), step, 0);
    return when_above(n, count, rounded, out_of_reach(n));
}

static ir_sym either(const shaped_node *n, ir_sym least, ir_sym other) {
    ir_sym sum = tsw_sym_add(n->symbols, least, other);
    return sum ? sum : out_of_reach(n);
}

// With fewer columns than this, a thread may be left with so few that it sums in longer runs. A
// product's are shared out evenly, in blocks. A convolution rounds each thread's share of its
// pixels up to a block, and leaves the last what remains.
static ir_sym enough_columns(const shaped_node *n, bool are_pixels) {
    enum { MOST_SEGMENTS = 16, LEAST = SUM_RUN / 2 + COLUMN_BLOCK };
    int64_t shares = n->shapes->shares, segments = are_pixels ? TSW_MIN(shares, MOST_SEGMENTS) : 0;
    return tsw_sym_number(
        n->symbols, TSW_MAX(shares * LEAST, segments * (LEAST + COLUMN_BLOCK * (segments - 1))));
}

static ir_bits of_vector_code(const shaped_node *n, const ir_shape *y, int32_t axis,
                              bool cut_anywhere) {
    ir_bits bits = always;
    bits.least_by_shape = unless_multiple(n, y, axis + 1, y->rank, VECTOR_ITEMS);
    bits.never = bits.least_by_shape == out_of_reach(n);
    if (cut_anywhere) bits.least_threaded = out_of_reach(n);
    return bits;
}

// With one filter in a group, the kernel for one row goes on from the tensor that is added.
static bool sums_from_zero(const shaped_node *n) {
    const ir_shape *filter = tsw_node_input(n, 1);
    return !tsw_node_has(n, 3) ||
           (filter->rank > 0 &&
            filter->dims[0] != tsw_sym_number(n->symbols, tsw_node_int(n, "group", 1)));
}

static bool keeps_sign(const tsw_ir *ir, uint32_t node) {
    const ir_attribute *alpha = tsw_ir_attribute(ir, node, "alpha");
    return !alpha || (alpha->kind == IR_FLOAT && *(const float *)alpha->items > 0);
}

// Whether no element is -0. A sum is -0 only if all of its terms are, and kernels start theirs with
// 0. Products that all underflow are not reckoned with.
static bool lacks_negative_zero(ir_shapes *shapes, uint32_t value, int depth) {
    const ir_shape *x = tsw_shapes_of(shapes, value);
    for (uint32_t i = 0; i < x->content_count; i++) {
        float real;
        if (!tsw_sym_is_real(&shapes->symbols, x->contents[i], &real) || (!real && signbit(real)))
            return false;
    }
    if (value == TSW_NO_ID || (x->contents && x->dtype == TSW_F32)) return true;
    uint32_t node = tsw_ir_producer(shapes->ir, value);
    if (node == TSW_NO_ID || !depth) return false;
    shaped_node n = tsw_node_at(shapes, node);
    bool from_first = lacks_negative_zero(shapes, tsw_ir_input(n.ir, node, 0), depth - 1);
    switch (n.op->code) {
    case OP_Conv:
    case OP_ConvTranspose:
    case OP_MatMul: return true;
    case OP_Gemm: return keeps_sign(n.ir, node);
    case OP_ms_FusedConv:
        return (tsw_node_says(&n, "activation", "", "") ||
                tsw_node_says(&n, "activation", "Relu", "")) &&
               sums_from_zero(&n);
    case OP_Add:
    case OP_Sum:
        return from_first ||
               (tsw_node_has(&n, 1) && lacks_negative_zero(shapes, n.inputs.ids[1], depth - 1));
    case OP_Relu:
    case OP_Sub:
    case OP_Transpose: return from_first;
    default: return n.op->traits & TRAIT_VIEW && from_first;
    }
}

static ir_bits of_clamp(const shaped_node *n, const ir_shape *y, int32_t axis) {
    enum { DEEPEST = 5 };
    bool is_safe = true;
    for (uint32_t i = 0; !is_x86 && i < n->inputs.count; i++)
        is_safe &= lacks_negative_zero(n->shapes, n->inputs.ids[i], DEEPEST);
    return is_safe ? always : of_vector_code(n, y, axis, n->op->code == OP_Relu);
}

static ir_bits of_pointwise(const shaped_node *n, const ir_shape *y, int32_t axis) {
    const ir_shape *exponent = tsw_node_input(n, 1);
    switch (n->op->code) {
    case OP_Clip:
    case OP_Relu: return of_clamp(n, y, axis);
    case OP_Cast:
    case OP_CastLike: {
        bool narrows = tsw_dtype_kind(y->dtype) != TSW_KIND_FLOAT && y->dtype != TSW_BOOL &&
                       tsw_dtype_bits(y->dtype) < tsw_dtype_bits(tsw_node_input(n, 0)->dtype);
        return narrows && !is_x86 ? never : always;
    }
    case OP_Pow: // A scalar exponent of 2 or 3 has code of its own.
        return tsw_shapes_product(n->shapes, exponent, 0, exponent->rank) == SYM_ONE ? always
                                                                                     : never;
    default: return n->op->traits & TRAIT_EXACT ? always : of_vector_code(n, y, axis, true);
    }
}

static void limit_narrow_weights(const shaped_node *n, const ir_shape *y, int32_t axis,
                                 int32_t rows, ir_bits *bits) {
    enum { ROWS_TOGETHER = 4, THREAD_ROWS = 128, QUANTIZES_ROWS = 4 };
    ir_sym *least = tsw_node_int(n, "accuracy_level", 0) == QUANTIZES_ROWS ? &bits->least_by_shape
                                                                           : &bits->least_threaded;
    if (axis == rows)
        bits->multiple = n->shapes->shares > 1 ? THREAD_ROWS : ROWS_TOGETHER;
    else
        *least = either(n, *least, unless_multiple(n, y, axis + 1, rows + 1, ROWS_TOGETHER));
}

// A FusedGemm ends with the kernel of the operator that it names.
bool tsw_has_exact_activation(const tsw_ir *ir, uint32_t node) {
    const ir_attribute *activation = tsw_ir_attribute(ir, node, "activation");
    char type[32] = "";
    if (!activation) return true;
    if (activation->kind != IR_STRING || activation->count >= sizeof type) return false;
    if (activation->count) memcpy(type, activation->items, activation->count);
    const ir_operator *op = tsw_operator_find("", type);
    return op->code == OP_Relu ? is_x86 || keeps_sign(ir, node) : op->traits & TRAIT_EXACT;
}

static void limit_activation(const shaped_node *n, const ir_shape *y, ir_bits *bits) {
    if (tsw_has_exact_activation(n->ir, n->id)) return;
    ir_bits own = of_vector_code(n, y, 0, true);
    bits->least_by_shape = either(n, bits->least_by_shape, own.least_by_shape);
    bits->least_threaded = own.least_threaded;
}

static ir_bits of_product(const shaped_node *n, const ir_shape *y, int32_t axis) {
    ir_symbols *s = n->symbols;
    const ir_shape *a = tsw_node_input(n, 0);
    uint32_t second = tsw_ir_input(n->ir, n->id, tsw_node_second(n));
    product_axes axes;
    if (!tsw_node_product(n, &axes) || axis == axes.columns) return never;
    if (a->dtype == TSW_U8 || a->dtype == TSW_I8) return always;
    if (a->dtype != TSW_F32 || axes.rows < 0 || axes.columns < 0) return never;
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
            either(n, bits.least_by_shape, when_above(n, two, columns, out_of_reach(n)));
    if (n->op->code == OP_ms_FusedGemm) limit_activation(n, y, &bits);
    if (packed) return bits;
    // Few columns must not be shared out among threads, in the piece or in the whole.
    ir_sym matters = when_above(n, a->dims[axes.inner[0]], tsw_sym_number(s, SUM_RUN), SYM_ONE);
    matters = when_above(n, enough_columns(n, false), columns, matters);
    ir_sym least = when_above(n, columns, rows, out_of_reach(n));
    if (axis == axes.rows) least = tsw_sym_add(s, least, columns);
    bits.least_threaded =
        either(n, bits.least_threaded,
               tsw_sym_affine(s, tsw_sym_mul(s, matters, least), 1, axis == axes.rows));
    if (n->op->code == OP_ms_MatMulNBits) limit_narrow_weights(n, y, axis, axes.rows, &bits);
    return bits;
}

bool tsw_attends_in_blocks(const tsw_ir *ir, uint32_t node) {
    enum { MASK = 4, BIAS, PAST };
    for (uint32_t input = MASK; input <= PAST; input++)
        if (tsw_ir_input(ir, node, input) != TSW_NO_ID) return false;
    return tsw_ir_is(ir, node, OP_ms_MultiHeadAttention) &&
           !tsw_ir_attribute_int(ir, node, "unidirectional", 0);
}

// A head's scores are a product with a column for each key.
static ir_bits of_attention(const shaped_node *n, const ir_shape *y, int32_t axis) {
    const ir_shape *keys = tsw_node_input(n, 1);
    ir_sym two = tsw_sym_number(n->symbols, 2);
    // In later releases, this one divides a head among threads by the size of the batch.
    if (y->dtype != TSW_F32 || n->op->code == OP_ms_GroupQueryAttention) return never;
    if (axis != y->rank - 2) return always;
    if (keys->rank < 3 || tsw_attends_in_blocks(n->ir, n->id)) return never;
    int64_t heads = tsw_node_int(n, "num_heads", tsw_node_int(n, "q_num_heads", 1));
    ir_sym least_width = tsw_sym_affine(n->symbols, two, y->rank == 3 ? heads : 1, 0);
    ir_bits bits = always;
    bits.least = 2;
    bits.least_by_shape = either(n, when_above(n, two, keys->dims[keys->rank - 2], out_of_reach(n)),
                                 when_above(n, least_width, y->dims[y->rank - 1], out_of_reach(n)));
    return bits;
}

// Whether the activation within a convolution may be given two zeros to choose from.
static bool may_pick_a_zero(const shaped_node *n) {
    const ir_attribute *settings = tsw_ir_attribute(n->ir, n->id, "activation_params");
    for (uint32_t i = 0; settings && settings->kind == IR_FLOATS && i < settings->count; i++) {
        float setting = ((const float *)settings->items)[i];
        if (signbit(setting) && (!setting || tsw_node_says(n, "activation", "LeakyRelu", "")))
            return true;
    }
    return !tsw_node_says(n, "activation", "", "") && !sums_from_zero(n);
}

static ir_bits of_convolution(const shaped_node *n, const ir_shape *y, int32_t axis) {
    if (y->dtype != TSW_F32) return tsw_dtype_kind(y->dtype) == TSW_KIND_FLOAT ? never : always;
    // Builds for aarch64 have no blocked layout unless they ask for it, and its kernels are others.
    if (n->op->code == OP_nchwc_Conv) return is_x86 || !axis ? always : never;
    if (!is_x86 && may_pick_a_zero(n)) return never;
    ir_bits bits = always;
    if (axis >= 2) {
        bits.least_pixels = SUM_RUN;
        return bits;
    }
    // Threads share out images and groups if there are several, and otherwise pixels.
    const ir_shape *columns = n->op->rule == AXES_CONV ? y : tsw_node_input(n, 0);
    bits.least_threaded =
        when_above(n, enough_columns(n, true),
                   tsw_shapes_product(n->shapes, columns, 2, columns->rank), out_of_reach(n));
    if (axis == 1) {
        bits.least = 2;
        bits.least_threaded = either(n, bits.least_threaded, SYM_ONE);
    }
    return bits;
}

// Eigen sums each run of consecutive elements from its first aligned address.
static ir_bits of_sums(const shaped_node *n, int32_t axis) {
    ir_bits bits = always;
    const ir_shape *x = tsw_node_input(n, 0);
    if (unless_multiple(n, x, axis + 1, x->rank, VECTOR_ITEMS) == SYM_ZERO) return bits;
    bits.multiple = VECTOR_ITEMS;
    // With several runs of the axis, each must start aligned in the whole as it does in a piece.
    bits.least_by_shape = when_above(n, tsw_shapes_product(n->shapes, x, 0, axis), SYM_ONE,
                                     unless_multiple(n, x, axis, x->rank, VECTOR_ITEMS));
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
    case AXES_ATTENTION: return of_attention(n, y, axis);
    case AXES_EINSUM:
    case AXES_RECURRENT: return never;
    default: return always;
    }
}
