// Puts a Gather of the last position in front of a decoder's head: the product that makes each
// position's logits from that position's row alone.
#include "graph/edit/edit.h"
#include "rewrite/passes.h"

// Whether an operand gives every position the same numbers.
static bool is_bias(const tsw_ir *ir, uint32_t value) {
    const tsw_value *operand = &ir->values.items[value];
    return operand->kind == TSW_VALUE_CONSTANT && (uint32_t)operand->spec.rank <= 1;
}

// For a node that works element by element, as casts, biases, scales and soft caps do: its one
// input that differs by position. Otherwise TSW_NO_ID.
static uint32_t varying_input(const tsw_ir *ir, uint32_t node) {
    ir_axis_rule rule = tsw_ir_operator(ir, node)->rule;
    if (rule != AXES_POINTWISE && rule != AXES_BROADCAST) return TSW_NO_ID;
    const tsw_op *op = &ir->ops.items[node];
    // A vector of parameters for a pointwise operator can lie along the positions.
    if (op->outputs.count != 1 || (rule == AXES_POINTWISE && op->inputs.count != 1))
        return TSW_NO_ID;
    uint32_t found = TSW_NO_ID;
    for (uint32_t i = 0; i < op->inputs.count; i++) {
        if (op->inputs.ids[i] == TSW_NO_ID || is_bias(ir, op->inputs.ids[i])) continue;
        if (found != TSW_NO_ID) return TSW_NO_ID;
        found = op->inputs.ids[i];
    }
    return found;
}

static uint32_t find_head(const tsw_ir *ir, uint32_t value) {
    enum { NEGATIVE_INDICES_OPSET = 11 };
    if (value == TSW_NO_ID || ir->opset < NEGATIVE_INDICES_OPSET) return TSW_NO_ID;
    const tsw_spec *logits = &ir->values.items[value].spec;
    if (logits->rank != 3 || (!logits->dims[1].expression && logits->dims[1].extent != TSW_ANY))
        return TSW_NO_ID;
    if (tsw_ir_use_count(ir, value) != 1 ||
        tsw_ir_use(ir, ir->value_details.items[value].first_use)->node != TSW_NO_ID)
        return TSW_NO_ID;
    while (tsw_ir_use_count(ir, value) == 1) {
        uint32_t node = tsw_ir_producer(ir, value);
        if (tsw_ir_operator(ir, node)->rule == AXES_MATMUL)
            return tsw_ir_has(ir, node, TRAIT_ONE_SCALE) ? TSW_NO_ID : node;
        value = varying_input(ir, node);
    }
    return TSW_NO_ID;
}

tsw_status tsw_rewrite_last_logits(tsw_ir *ir, const char *logits, bool *out_changed,
                                   tsw_error *error) {
    uint32_t head = find_head(ir, tsw_ir_find_value(ir, logits));
    uint32_t rows = tsw_ir_input(ir, head, 0);
    if (out_changed) *out_changed = rows != TSW_NO_ID;
    if (rows == TSW_NO_ID) return TSW_OK;
    uint32_t index = tsw_ir_add_ints(ir, 0, "tenstow/last_index", &(int64_t){-1}, 1);
    uint32_t row = tsw_ir_add_value(ir, 0, "tenstow/last_row");
    uint32_t gather = tsw_ir_add_node(ir, 0, head, OP_Gather, TSW_IDS(rows, index), TSW_IDS(row));
    tsw_ir_set_int(ir, gather, "axis", -2);
    tsw_ir_set_input(ir, head, 0, row);
    return tsw_ir_settle(ir, error);
}
