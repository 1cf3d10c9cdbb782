#include "rewrite/tiles/study.h"

#include "base/arith.h"
#include "base/error.h"
#include "graph/edit/axes/axes.h"

bool tsw_study_is_scalar(const tile_study *study, uint32_t value) {
    const ir_shape *shape = tsw_study_shape(study, value);
    for (int32_t axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] != SYM_ONE) return false;
    return shape->rank != TSW_ANY;
}

static tile_order order_of_outputs(const tile_study *study, uint32_t node) {
    const tsw_ir *ir = study->ir;
    const ir_operator *op = tsw_ir_operator(ir, node);
    if (op->code == OP_nchwc_ReorderOutput || op->traits & TRAIT_SHAPE_ONLY) return ORDER_PLAIN;
    if (op->traits & TRAIT_BLOCKED) return ORDER_BLOCKED;
    bool any = false, all = true;
    for (uint32_t i = 0, value; tsw_study_read(study, node, i, &value); i++) {
        if (value == TSW_NO_ID) continue;
        any |= study->orders[value] != ORDER_PLAIN;
        all &= study->orders[value] == ORDER_BLOCKED || tsw_study_is_scalar(study, value);
    }
    bool keeps = op->rule == AXES_POINTWISE || op->rule == AXES_BROADCAST ||
                 (op->code == OP_Concat && tsw_ir_axis(ir, node) == 1);
    return !any ? ORDER_PLAIN : all && keeps ? ORDER_BLOCKED : ORDER_OBSCURE;
}

// Gives a number to each extent that still has none, in the order of the graph.
static bool list_unknown(tile_study *study, int64_t *numbers) {
    enum { MOST_UNKNOWN = 1024, ANY_EXTENT = 4096 };
    const ir_symbols *symbols = &study->forecast.symbols;
    for (size_t i = 0; i < tsw_study_numbers(study); i++) numbers[i] = SYM_NO_VALUE;
    for (uint32_t i = 0; i < study->forecast.input_count; i++)
        for (int32_t axis = 0; axis < study->forecast.inputs[i].rank; axis++)
            if (tsw_sym_marks(symbols, study->forecast.inputs[i].dims[axis]))
                numbers[study->forecast.inputs[i].dims[axis]] = ANY_EXTENT;
    tsw_symbols_evaluate(symbols, numbers);
    for (uint32_t node = 0; node < study->ir->ops.count; node++) {
        tsw_ids outputs = study->ir->ops.items[node].outputs;
        for (uint32_t i = 0; !study->ir->nodes.items[node].subgraph && i < outputs.count; i++) {
            const ir_shape *shape = tsw_study_shape(study, outputs.ids[i]);
            for (int32_t axis = 0; axis < shape->rank; axis++) {
                ir_sym extent = shape->dims[axis];
                if (numbers[extent] != SYM_NO_VALUE || study->unknown.count == MOST_UNKNOWN ||
                    !(tsw_sym_marks(symbols, extent) & MARK_DATA))
                    continue;
                if (!TSW_PUSH(&study->allocator, study->unknown, extent)) return false;
                numbers[extent] = ANY_EXTENT;
                tsw_symbols_evaluate(symbols, numbers);
            }
        }
    }
    return true;
}

// A rule may add expressions, which the forecast must have.
static void ask_rules(tile_study *study) {
    const tsw_ir *ir = study->ir;
    for (uint32_t node = 0; node < ir->ops.count; node++) {
        tsw_ids outputs = ir->ops.items[node].outputs;
        if (ir->nodes.items[node].subgraph || !outputs.count) continue;
        ir_cut cut;
        for (int32_t axis = 0; axis < tsw_study_shape(study, outputs.ids[0])->rank; axis++)
            (void)tsw_axis_rule(&study->shapes, node, 0, axis, &cut);
    }
}

tsw_status tsw_study_init(tile_study *study, const tsw_ir *ir, uint32_t shares, uint32_t block,
                          tsw_error *error) {
    *study =
        (tile_study){.allocator = ir->region.allocator, .ir = ir, .block = block, .shares = shares};
    TSW_TRY(tsw_shapes_init(&study->shapes, ir, &study->allocator, error));
    study->shapes.shares = shares;
    study->shapes.block = block;
    TSW_TRY(tsw_shapes_infer(&study->shapes, error));
    ask_rules(study);
    if (study->shapes.symbols.failed) return tsw_no_memory(error);
    TSW_TRY(tsw_forecast_init(&study->forecast, &study->shapes, error));
    study->orders = TSW_NEW(&study->allocator, uint8_t, ir->values.count);
    if (!study->orders) return tsw_no_memory(error);
    for (uint32_t node = 0; node < ir->ops.count; node++) {
        tsw_ids outputs = ir->ops.items[node].outputs;
        for (uint32_t i = 0; !ir->nodes.items[node].subgraph && i < outputs.count; i++)
            if (outputs.ids[i] != TSW_NO_ID)
                study->orders[outputs.ids[i]] = (uint8_t)order_of_outputs(study, node);
    }
    int64_t *numbers = TSW_NEW(&study->allocator, int64_t, tsw_study_numbers(study));
    bool listed = numbers && list_unknown(study, numbers);
    tsw_free(&study->allocator, numbers);
    return listed ? TSW_OK : tsw_no_memory(error);
}

void tsw_study_release(tile_study *study) {
    if (!study->ir) return;
    tsw_forecast_release(&study->forecast);
    tsw_shapes_release(&study->shapes);
    tsw_free(&study->allocator, study->orders);
    tsw_free(&study->allocator, study->unknown.items);
    *study = (tile_study){0};
}

// The longest axis of an input is the only clue. A wrong guess costs memory or time, and no bit.
void tsw_study_guess(const tile_study *study, const tsw_shape *inputs, int64_t *numbers) {
    if (!study->unknown.count) return;
    int64_t longest = 1;
    for (uint32_t i = 0; i < study->forecast.input_count; i++)
        for (int32_t axis = 0; axis < inputs[i].rank; axis++)
            longest = TSW_MAX(longest, inputs[i].dims[axis]);
    for (size_t i = 0; i < study->unknown.count; i++) numbers[study->unknown.items[i]] = longest;
    tsw_symbols_evaluate(&study->forecast.symbols, numbers);
}

uint64_t tsw_study_bytes(const tile_study *study, uint32_t value, const int64_t *numbers) {
    tsw_shape shape;
    uint64_t bytes;
    if (!tsw_shape_evaluate(tsw_study_shape(study, value), numbers, &shape, &bytes)) return 0;
    return TSW_MIN(bytes, TILE_MOST_BYTES);
}

// ONNX Runtime numbers its blocked values, but names their nodes after the values that they
// replace.
const char *tsw_study_label(const tile_study *study, uint32_t value) {
    const tsw_ir *ir = study->ir;
    uint32_t node = tsw_ir_producer(ir, value);
    if (tsw_ir_is(ir, node, OP_nchwc_ReorderInput) && tsw_ir_input(ir, node, 0) != TSW_NO_ID)
        return ir->values.items[tsw_ir_input(ir, node, 0)].spec.name;
    const char *name = node != TSW_NO_ID && study->orders[value] == ORDER_BLOCKED
                           ? ir->ops.items[node].name
                           : NULL;
    return name && *name ? name : ir->values.items[value].spec.name;
}

const void *tsw_study_constant(const tile_study *study, uint32_t value) {
    const ir_storage *stored = tsw_ir_external(study->ir, value);
    if (stored) return study->weights ? study->weights + stored->offset : NULL;
    return value == TSW_NO_ID || study->ir->value_details.items[value].is_input
               ? NULL
               : study->ir->values.items[value].data;
}

bool tsw_study_is_output(const tile_study *study, uint32_t value) {
    TSW_IR_EACH_USE(study->ir, value, use) {
        if (use->node == TSW_NO_ID && !use->index) return true;
    }
    return false;
}

bool tsw_study_foretells(const tile_study *study, uint32_t node) {
    if (!tsw_ir_is(study->ir, node, OP_Shape) || study->ir->nodes.items[node].subgraph ||
        study->ir->ops.items[node].outputs.count != 1)
        return false;
    const ir_shape *list = tsw_study_shape(study, study->ir->ops.items[node].outputs.ids[0]);
    for (uint32_t i = 0; i < list->content_count; i++)
        if (tsw_sym_marks(&study->forecast.symbols, list->contents[i]) & MARK_DATA) return false;
    return list->contents != NULL;
}

bool tsw_study_read(const tile_study *study, uint32_t node, uint32_t index, uint32_t *out_value) {
    tsw_ids inputs = study->ir->ops.items[node].inputs;
    tsw_ids outer = study->ir->nodes.items[node].shown.outer_reads;
    if (index >= inputs.count + outer.count || tsw_study_foretells(study, node)) return false;
    *out_value = index < inputs.count ? inputs.ids[index] : outer.ids[index - inputs.count];
    return true;
}

uint32_t tsw_study_reader(const tile_study *study, const ir_use *use) {
    const tsw_ir *ir = study->ir;
    uint32_t node =
        use->node != TSW_NO_ID ? use->node : ir->subgraph_details.items[use->index].owner;
    while (node != TSW_NO_ID && ir->nodes.items[node].subgraph)
        node = ir->subgraph_details.items[ir->nodes.items[node].subgraph].owner;
    return node;
}
