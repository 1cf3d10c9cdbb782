// Cuts products with a huge constant by columns, so that no one operator sets the loading peak.
//
// A piece keeps the bits if each of its columns is summed as before. In MLAS, ONNX Runtime's kernel
// library, that holds for these reasons:
//
// - With a packed float weight, a column is summed in runs of 256 rows, whatever the width.
// - Threads share out columns in multiples of 16, and kernels take at most 128 at a time, with
//   other code for what is left at the end. Pieces start at multiples of 128 and the last keeps the
//   remainder, so each column meets the same code as before.
// - Without packing, the runs get longer when a thread has at most 64 columns. MatMulNBits takes
//   that path on processors that it has no kernel for, and so does a product two bodies below its
//   weight. There a piece has a whole block of 128 columns for each thread.
//
// Half floats and integer products take other paths, and stay whole.
#include <string.h>

#include "base/arith.h"
#include "graph/edit/axes/axes.h"
#include "graph/edit/edit.h"
#include "rewrite/passes.h"

enum { BLOCK_COLUMNS = 128, MOST_INPUTS = 6, NEGATIVE_AXIS_OPSET = 11 };

// How one input of a product is cut.
typedef enum column_layout {
    COLUMNS_SHARED,  // It is not: every piece takes it whole.
    COLUMNS_LAST,    // They are its last axis.
    COLUMNS_LEADING, // Each has a run of bytes, and its first axis is a multiple of their number.
} column_layout;

typedef struct column_cut {
    uint32_t inputs[MOST_INPUTS], input_count;
    column_layout layouts[MOST_INPUTS];
    int64_t columns;
    uint32_t pieces;
} column_cut;

// What an input was last cut into. The branches of an If often share a weight, and then its pieces.
typedef struct cut_input {
    column_layout layout;
    int64_t columns;
    uint32_t pieces;
    uint32_t first; // The pieces are consecutive values.
} cut_input;

// The shape of a constant whose bytes a view can point into. False for any other value.
static bool is_plain_constant(const tsw_ir *ir, uint32_t value, tsw_shape *out_shape) {
    if (value == TSW_NO_ID) return false;
    const ir_value *details = &ir->value_details.items[value];
    if (details->tensor == TSW_NO_ID || details->is_input || details->ambiguous) return false;
    const ir_tensor *tensor = &ir->tensors.items[details->tensor];
    const ir_storage *storage = &tensor->storage;
    uint64_t end;
    return storage->place != IR_ENCODED && !storage->row_bytes && tensor->bytes &&
           tsw_dtype_bits(tensor->dtype) % 8 == 0 &&
           (!storage->length || storage->length == tensor->bytes) &&
           TSW_ADD(storage->offset, tensor->bytes, &end) && !tsw_ir_root(ir, details->subgraph) &&
           !tsw_spec_shape(&ir->values.items[value].spec, out_shape, NULL) && out_shape->rank;
}

static bool has_dtype(const tsw_ir *ir, uint32_t value, tsw_dtype dtype) {
    return value != TSW_NO_ID && ir->values.items[value].spec.dtype == dtype;
}

static bool describe_float(const tsw_ir *ir, uint32_t node, column_cut *cut) {
    tsw_shape weight, bias;
    if (!is_plain_constant(ir, cut->inputs[1], &weight) || weight.rank != 2 ||
        !has_dtype(ir, cut->inputs[1], TSW_F32) || cut->input_count > 3 ||
        !tsw_has_exact_activation(ir, node))
        return false;
    bool transposed =
        !tsw_ir_is(ir, node, OP_MatMul) && tsw_ir_attribute_int(ir, node, "transB", 0);
    cut->layouts[1] = transposed ? COLUMNS_LEADING : COLUMNS_LAST;
    cut->columns = weight.dims[!transposed];
    uint32_t added = tsw_ir_input(ir, node, 2);
    if (added == TSW_NO_ID) return true;
    // Only a constant's shape is sure.
    const tsw_value *operand = &ir->values.items[added];
    if (operand->kind != TSW_VALUE_CONSTANT || ir->value_details.items[added].is_input ||
        ir->value_details.items[added].ambiguous || tsw_spec_shape(&operand->spec, &bias, NULL))
        return false;
    if (!bias.rank || bias.dims[bias.rank - 1] == 1) return true;
    cut->layouts[2] = COLUMNS_LAST;
    return is_plain_constant(ir, added, &bias) && bias.dims[bias.rank - 1] == cut->columns;
}

static bool describe_quantized(const tsw_ir *ir, uint32_t node, column_cut *cut) {
    enum { WEIGHT = 1, SCALES = 2, GROUP_INDICES = 4 };
    int64_t bits = tsw_ir_attribute_int(ir, node, "bits", 4);
    cut->columns = tsw_ir_attribute_int(ir, node, "N", 0);
    if ((bits != 4 && bits != 8) || cut->columns <= 0 ||
        tsw_ir_attribute_int(ir, node, "weight_prepacked", 0) ||
        !has_dtype(ir, tsw_ir_input(ir, node, WEIGHT), TSW_U8) ||
        !has_dtype(ir, tsw_ir_input(ir, node, SCALES), TSW_F32) ||
        tsw_ir_input(ir, node, GROUP_INDICES) != TSW_NO_ID)
        return false;
    for (uint32_t i = WEIGHT; i < cut->input_count; i++) {
        tsw_shape shape;
        if (cut->inputs[i] == TSW_NO_ID) continue;
        if (!is_plain_constant(ir, cut->inputs[i], &shape) || shape.dims[0] % cut->columns)
            return false;
        cut->layouts[i] = COLUMNS_LEADING;
    }
    return true;
}

static int64_t block_count(const column_cut *cut) {
    return (cut->columns + BLOCK_COLUMNS - 1) / BLOCK_COLUMNS;
}

// False if the node is to stay whole.
static bool plan_cut(const tsw_ir *ir, uint32_t node, column_limits limits, column_cut *cut) {
    const tsw_op *op = &ir->ops.items[node];
    bool quantized = tsw_ir_is(ir, node, OP_ms_MatMulNBits);
    bool is_gemm = tsw_ir_operator(ir, node)->rule == AXES_GEMM;
    if (!quantized && !is_gemm && !tsw_ir_is(ir, node, OP_MatMul) &&
        !tsw_ir_is(ir, node, OP_ms_FusedMatMul))
        return false;
    if (op->inputs.count < 2 || op->inputs.count > MOST_INPUTS || op->outputs.count != 1 ||
        op->outputs.ids[0] == TSW_NO_ID || ir->opset < (is_gemm ? 1 : NEGATIVE_AXIS_OPSET))
        return false;
    const ir_node *details = &ir->nodes.items[node];
    for (uint32_t i = 0; i < details->attribute_count; i++)
        if (details->attributes[i].tensors.count || details->attributes[i].bodies.count)
            return false;
    *cut = (column_cut){.input_count = op->inputs.count};
    memcpy(cut->inputs, op->inputs.ids, op->inputs.count * sizeof *cut->inputs);
    if (!(quantized ? describe_quantized : describe_float)(ir, node, cut)) return false;

    uint64_t bytes = ir->values.items[cut->inputs[1]].data_bytes;
    if (bytes <= limits.whole_bytes) return false;
    uint64_t blocks = (uint64_t)block_count(cut);
    uint64_t widest = limits.piece_bytes / (bytes / (uint64_t)cut->columns) / BLOCK_COLUMNS;
    uint64_t pieces = widest ? (blocks + widest - 1) / widest : blocks;
    uint32_t home = ir->value_details.items[cut->inputs[1]].subgraph;
    bool too_deep = home != details->subgraph && home != tsw_ir_parent(ir, details->subgraph);
    if (quantized || limits.unpacked || too_deep)
        pieces =
            TSW_MIN(pieces, (uint64_t)cut->columns / BLOCK_COLUMNS / TSW_MAX(limits.threads, 1));
    // A model can claim any size for external data.
    enum { MOST_PIECES = 4096 };
    cut->pieces = (uint32_t)TSW_MIN(pieces, MOST_PIECES);
    return cut->pieces > 1;
}

// Blocks are shared out evenly, and the later pieces get those that are left over.
static int64_t first_column(const column_cut *cut, uint32_t piece) {
    int64_t each = block_count(cut) / cut->pieces, extra = block_count(cut) % cut->pieces;
    int64_t block = piece * each + TSW_MAX((int64_t)piece - (cut->pieces - extra), 0);
    return TSW_MIN(block * BLOCK_COLUMNS, cut->columns);
}

static uint32_t add_piece(tsw_ir *ir, const column_cut *cut, uint32_t input, uint32_t piece) {
    uint32_t value = cut->inputs[input];
    ir_value details = ir->value_details.items[value];
    ir_tensor whole = ir->tensors.items[details.tensor];
    tsw_shape shape;
    (void)tsw_spec_shape(&ir->values.items[value].spec, &shape, NULL);
    int64_t first = first_column(cut, piece), width = first_column(cut, piece + 1) - first;
    bool last_axis = cut->layouts[input] == COLUMNS_LAST;
    int64_t *extent = &shape.dims[last_axis ? shape.rank - 1 : 0];
    *extent = *extent / cut->columns * width;

    uint64_t column_bytes =
        last_axis ? tsw_dtype_bits(whole.dtype) / 8 : whole.bytes / (uint64_t)cut->columns;
    ir_storage view = whole.storage;
    view.length = 0;
    if (view.place == IR_MEMORY)
        view.data = (const char *)view.data + (uint64_t)first * column_bytes;
    else
        view.offset += (uint64_t)first * column_bytes;
    if (whole.bytes > (uint64_t)cut->columns * column_bytes) {
        view.row_bytes = (uint64_t)width * column_bytes;
        view.stride_bytes = (uint64_t)cut->columns * column_bytes;
    }
    return tsw_ir_add_constant(ir, details.subgraph, ir->values.items[value].spec.name, whole.dtype,
                               shape, view);
}

static uint32_t first_piece(tsw_ir *ir, const column_cut *cut, uint32_t input, cut_input *known) {
    cut_input wanted = {cut->layouts[input], cut->columns, cut->pieces, (uint32_t)ir->values.count};
    cut_input *last = &known[cut->inputs[input]];
    if (last->layout != wanted.layout || last->columns != wanted.columns ||
        last->pieces != wanted.pieces) {
        for (uint32_t piece = 0; piece < cut->pieces; piece++) add_piece(ir, cut, input, piece);
        *last = wanted;
    }
    return last->first;
}

static void apply_cut(tsw_ir *ir, uint32_t node, const column_cut *cut, cut_input *known) {
    uint32_t subgraph = ir->nodes.items[node].subgraph, after = ir->nodes.items[node].next;
    uint32_t result = ir->ops.items[node].outputs.ids[0], inputs[MOST_INPUTS];
    uint32_t *products = tsw_ir_alloc(ir, cut->pieces, sizeof *products);
    for (uint32_t i = 0; i < cut->input_count; i++)
        inputs[i] = cut->layouts[i] ? first_piece(ir, cut, i, known) : cut->inputs[i];
    for (uint32_t piece = 0; products && piece < cut->pieces; piece++) {
        products[piece] = tsw_ir_add_value(ir, subgraph, ir->values.items[result].spec.name);
        uint32_t added =
            tsw_ir_add_node_like(ir, subgraph, node, node, (tsw_ids){inputs, cut->input_count},
                                 (tsw_ids){&products[piece], 1});
        if (tsw_ir_is(ir, node, OP_ms_MatMulNBits))
            tsw_ir_set_int(ir, added, "N", first_column(cut, piece + 1) - first_column(cut, piece));
        for (uint32_t i = 0; i < cut->input_count; i++) inputs[i] += cut->layouts[i] != 0;
    }
    int64_t axis = tsw_ir_operator(ir, node)->rule == AXES_GEMM ? 1 : -1;
    tsw_ir_remove_node(ir, node);
    uint32_t concat = tsw_ir_add_node(ir, subgraph, after, OP_Concat,
                                      (tsw_ids){products, cut->pieces}, TSW_IDS(result));
    tsw_ir_set_int(ir, concat, "axis", axis);
    for (uint32_t i = 0; i < cut->input_count; i++)
        if (cut->layouts[i]) tsw_ir_remove_if_dead(ir, cut->inputs[i]);
}

tsw_status tsw_rewrite_cut_columns(tsw_ir *ir, column_limits limits, uint32_t *out_count,
                                   tsw_error *error) {
    uint32_t count = 0, node_count = (uint32_t)ir->nodes.count;
    cut_input *known = TSW_NEW(&ir->region.allocator, cut_input, ir->values.count);
    if (!known) ir->failed = true;
    for (uint32_t node = 0; known && !ir->failed && node < node_count; node++) {
        column_cut cut;
        if (!plan_cut(ir, node, limits, &cut)) continue;
        apply_cut(ir, node, &cut, known);
        count++;
    }
    tsw_free(&ir->region.allocator, known);
    if (out_count) *out_count = count;
    return count || ir->failed ? tsw_ir_settle(ir, error) : TSW_OK;
}
