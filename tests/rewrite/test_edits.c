#include "formats/onnx/model.h"
#include "formats/onnx/schema.h"
#include "formats/onnx/skim.h"
#include "graph/edit/edit.h"
#include "rewrite/passes.h"
#include "support/check.h"

static uint32_t start(tsw_ir *ir, const tsw_allocator *allocator) {
    tsw_ir_init(ir, allocator);
    tsw_ir_add_subgraph(ir);
    uint32_t x = tsw_ir_add_value(ir, 0, "x");
    tsw_ir_set_ends(ir, 0, TSW_INPUT, TSW_IDS(x));
    return x;
}

static uint32_t apply(tsw_ir *ir, uint32_t subgraph, ir_opcode code, tsw_ids inputs) {
    uint32_t output = tsw_ir_add_value(ir, subgraph, "v");
    tsw_ir_add_node(ir, subgraph, TSW_NO_ID, code, inputs, TSW_IDS(output));
    return output;
}

// Gives the result of an If whose one body gives `result`.
static uint32_t branch(tsw_ir *ir, uint32_t condition, uint32_t body, uint32_t result) {
    uint32_t output = tsw_ir_add_value(ir, 0, "chosen");
    uint32_t node = tsw_ir_add_node(ir, 0, TSW_NO_ID, OP_If, TSW_IDS(condition), TSW_IDS(output));
    tsw_ir_set_ends(ir, body, TSW_OUTPUT, TSW_IDS(result));
    tsw_ir_set_attribute(ir, node, (ir_attribute){"then_branch", IR_GRAPH, .bodies = {body, 1}});
    return output;
}

TEST(every_row_of_the_table_is_found) {
    for (ir_opcode code = 0; code < OP_UNKNOWN; code++) {
        const ir_operator *row = tsw_operator_get(code);
        assert_int_equal(tsw_operator_find(row->domain, row->type)->code, code);
    }
    assert_int_equal(tsw_operator_find("mine", "Add")->code, OP_UNKNOWN);
}

TEST(a_read_from_a_body_orders_its_owner_and_keeps_the_value) {
    tsw_error error;
    tsw_ir ir;
    uint32_t x = start(&ir, NULL), body = tsw_ir_add_subgraph(&ir);
    uint32_t late = tsw_ir_add_value(&ir, 0, "late");
    uint32_t y = branch(&ir, x, body, apply(&ir, body, OP_Add, TSW_IDS(late, late)));
    tsw_ir_add_node(&ir, 0, TSW_NO_ID, OP_Abs, TSW_IDS(x), TSW_IDS(late));
    apply(&ir, 0, OP_Neg, TSW_IDS(apply(&ir, 0, OP_Neg, TSW_IDS(late))));
    tsw_ir_set_ends(&ir, 0, TSW_OUTPUT, TSW_IDS(y));
    for (uint32_t id = 0; id < ir.values.count; id++) tsw_ir_remove_if_dead(&ir, id);
    assert_ok(tsw_ir_settle(&ir, &error));
    assert_int_equal(ir.view.op_count, 3);
    assert_int_equal(tsw_ir_producer(&ir, late), 0);
    assert_int_equal(tsw_ir_producer(&ir, y), 1);
    assert_int_equal(ir.subgraph_details.items[0].first_node, 1);
    assert_int_equal(ir.nodes.items[1].shown.outer_reads.count, 1);
    assert_int_equal(tsw_ir_use_count(&ir, late), 2);
    TSW_IR_EACH_USE(&ir, late, use) { assert_true(tsw_ir_is(&ir, use->node, OP_Add)); }

    tsw_ir_set_ends(&ir, 0, TSW_OUTPUT, TSW_IDS(x));
    tsw_ir_remove_if_dead(&ir, y);
    assert_ok(tsw_ir_settle(&ir, &error));
    assert_int_equal(ir.view.op_count, 0);
    assert_int_equal(tsw_ir_find_value(&ir, "late"), TSW_NO_ID);
    tsw_ir_release(&ir);
}

TEST(settling_refuses_a_cycle_and_a_value_out_of_sight) {
    tsw_error error;
    tsw_ir ir;
    uint32_t x = start(&ir, NULL), y = apply(&ir, 0, OP_Abs, TSW_IDS(x));
    tsw_ir_replace_reads(&ir, x, y);
    assert_fails(tsw_ir_settle(&ir, &error), TSW_ERR_FORMAT, "depends on its own output");
    tsw_ir_release(&ir);

    x = start(&ir, NULL);
    uint32_t body = tsw_ir_add_subgraph(&ir), inner = apply(&ir, body, OP_Abs, TSW_IDS(x));
    branch(&ir, inner, body, inner);
    assert_fails(tsw_ir_settle(&ir, &error), TSW_ERR_ARGUMENT, "where it is not defined");
    tsw_ir_release(&ir);
}

// Each node reads one shared value, so a step that searched a list would take minutes.
TEST(a_long_chain_is_built_rewired_and_removed) {
    enum { NODES = 200000 };
    tsw_error error;
    tsw_ir ir;
    uint32_t x = start(&ir, NULL), y = x, other = apply(&ir, 0, OP_Abs, TSW_IDS(x));
    for (int i = 0; i < NODES; i++) y = apply(&ir, 0, OP_Add, TSW_IDS(y, other));
    tsw_ir_replace_reads(&ir, other, x);
    assert_ok(tsw_ir_settle(&ir, &error));
    assert_int_equal(tsw_ir_use_count(&ir, x), NODES + 2);
    tsw_ir_remove_if_dead(&ir, y);
    assert_ok(tsw_ir_settle(&ir, &error));
    assert_int_equal(ir.view.op_count, 1);
    tsw_ir_release(&ir);
}

static tsw_status read_at(void *context, uint64_t offset, void *out, size_t size,
                          tsw_error *error) {
    (void)error;
    memcpy(out, (const char *)context + offset, size);
    return TSW_OK;
}

static tsw_status edit_and_write(tsw_onnx *onnx, tsw_bytes *out, tsw_error *error) {
    static const float weights[256];
    tsw_ir *ir = &onnx->ir;
    ir_storage stored = {IR_MEMORY, .data = weights};
    uint32_t x = tsw_ir_add_value(ir, 0, "x"), body = tsw_ir_add_subgraph(ir);
    uint32_t inner = tsw_ir_add_constant(ir, body, "w", TSW_F32, TSW_SHAPE(256), stored);
    uint32_t weight = tsw_ir_add_constant(ir, 0, "w", TSW_F32, TSW_SHAPE(1, 256), stored);
    uint32_t y = apply(ir, 0, OP_MatMul, TSW_IDS(branch(ir, x, body, inner), weight));
    tsw_ir_set_type(ir, y, &(tsw_spec){.dtype = TSW_F32, .rank = 3, .dims[1].expression = "n"});
    tsw_ir_set_ends(ir, 0, TSW_INPUT, TSW_IDS(x));
    tsw_ir_set_ends(ir, 0, TSW_OUTPUT, TSW_IDS(y));
    tsw_ir_hoist(ir, 0);
    for (uint32_t id = 0; id < ir->values.count; id++) tsw_ir_remove_if_dead(ir, id);
    bool changed = false;
    uint32_t cut = 0;
    tsw_status status = tsw_ir_settle(ir, error);
    if (!status) status = tsw_rewrite_last_logits(ir, "v", &changed, error);
    if (!status) status = tsw_rewrite_cut_columns(ir, (column_limits){0}, &cut, error);
    if (!status) status = tsw_onnx_write(onnx, out, error);
    assert_true(status || (changed && cut == 1));
    return status;
}

static tsw_status rewrite_a_model(const tsw_allocator *allocator, void *context) {
    const tsw_bytes *model = context;
    tsw_error error;
    char image[64] = {0};
    tsw_onnx *onnx = NULL;
    tsw_bytes out = {.allocator = *allocator};
    tsw_status status = tsw_onnx_skim((onnx_source){read_at, model->data}, image, model->size, 0,
                                      allocator, &error);
    if (!status) status = tsw_onnx_read(image, model->size, allocator, &onnx, &error);
    if (!status) status = edit_and_write(onnx, &out, &error);
    tsw_onnx_destroy(onnx);
    tsw_bytes_release(&out);
    return status;
}

TEST(any_allocation_of_a_rewrite_may_fail) {
    tsw_bytes model = {0};
    size_t opset = tsw_pb_open(&model, MODEL_OPSET);
    tsw_pb_put_int(&model, OPSET_VERSION, 18);
    tsw_pb_close(&model, opset);
    tsw_pb_close(&model, tsw_pb_open(&model, MODEL_GRAPH));
    fail_each_allocation(rewrite_a_model, &model);
    tsw_bytes_release(&model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_row_of_the_table_is_found),
        cmocka_unit_test(a_read_from_a_body_orders_its_owner_and_keeps_the_value),
        cmocka_unit_test(settling_refuses_a_cycle_and_a_value_out_of_sight),
        cmocka_unit_test(a_long_chain_is_built_rewired_and_removed),
        cmocka_unit_test(any_allocation_of_a_rewrite_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
