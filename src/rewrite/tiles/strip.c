// Takes from a tiled graph all that only a person would read. Its errors are never shown, and ONNX
// Runtime keeps several copies of each name.
//
// The shapes go too. Where it knows two tensors to be of one size, ONNX Runtime keeps the buffer of
// the first until the second needs it, however much later that is.
#include "graph/edit/edit.h"
#include "rewrite/tiles/tiling.h"

static bool is_inner(const tsw_ir *ir, uint32_t value) {
    const ir_value *details = &ir->value_details.items[value];
    if (details->subgraph || details->is_input || details->ambiguous || details->removed)
        return false;
    TSW_IR_EACH_USE(ir, value, use) {
        if (use->node == TSW_NO_ID) return false;
    }
    return details->producer != TSW_NO_ID || details->tensor != TSW_NO_ID;
}

// The kernels of control flow, and of operators that we do not know, may look at inferred shapes.
static bool may_need_shapes(const tile_study *study) {
    for (uint32_t node = 0; node < study->ir->ops.count; node++)
        if (study->ir->ops.items[node].subgraphs.count || tsw_ir_is(study->ir, node, OP_UNKNOWN))
            return true;
    return false;
}

static void drop_shapes_and_names(const tile_study *study, tsw_ir *ir) {
    ir_declarations *hints = &ir->subgraph_details.items[0].hints;
    size_t kept = 0;
    for (size_t i = 0; i < hints->count; i++)
        if (!hints->items[i].source.at) hints->items[kept++] = hints->items[i];
    hints->count = kept;
    for (uint32_t value = 0; value < study->ir->values.count; value++) {
        const ir_value *details = &ir->value_details.items[value];
        tsw_dtype dtype = ir->values.items[value].spec.dtype;
        if (is_inner(ir, value))
            tsw_ir_rename_value(ir, value, "v");
        else if (details->is_input && details->tensor == TSW_NO_ID)
            tsw_ir_set_type(ir, value, &(tsw_spec){.dtype = dtype, .rank = TSW_ANY});
    }
    for (uint32_t node = 0; node < ir->nodes.count; node++)
        ir->nodes.items[node].source = (ir_bytes){0};
}

void tsw_strip_graph(const tile_study *study, bool reverses, tsw_ir *ir) {
    if (ir->failed) return;
    if (!may_need_shapes(study)) drop_shapes_and_names(study, ir);
    const ir_subgraph *graph = &ir->subgraph_details.items[0];
    for (uint32_t first = graph->first_node; reverses && !ir->failed && graph->last_node != first;)
        tsw_ir_move_node(ir, graph->last_node, 0, first);
}
