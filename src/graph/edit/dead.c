// Removes what nothing reads. Operators have no effect but their outputs.
#include "graph/edit/build.h"

typedef TSW_ARRAY(uint32_t) value_stack;

static bool is_unread(const tsw_ir *ir, uint32_t value) {
    const ir_value *details = &ir->value_details.items[value];
    return !details->use_count && !details->is_input && !details->ambiguous;
}

// Pushes what a node reads, in its bodies too.
static void push_reads(tsw_ir *ir, uint32_t node, value_stack *stack) {
    const tsw_op *op = &ir->ops.items[node];
    for (uint32_t i = 0; i < op->inputs.count; i++)
        (void)TSW_IR_PUSH(ir, *stack, op->inputs.ids[i]);
    for (uint32_t i = ir->nodes.items[node].shown.is_call; i < op->subgraphs.count; i++) {
        const ir_subgraph *body = &ir->subgraph_details.items[op->subgraphs.ids[i]];
        for (size_t k = 0; k < body->outputs.count; k++)
            (void)TSW_IR_PUSH(ir, *stack, body->outputs.items[k].value);
        for (uint32_t at = body->first_node; at != TSW_NO_ID; at = ir->nodes.items[at].next)
            push_reads(ir, at, stack);
    }
}

static void remove_one(tsw_ir *ir, uint32_t value, value_stack *stack) {
    if (value == TSW_NO_ID || ir->value_details.items[value].removed || !is_unread(ir, value))
        return;
    uint32_t node = tsw_ir_producer(ir, value);
    if (node == TSW_NO_ID) {
        tsw_ir_remove_value(ir, value);
        return;
    }
    tsw_ids outputs = ir->ops.items[node].outputs;
    for (uint32_t i = 0; i < outputs.count; i++)
        if (outputs.ids[i] != TSW_NO_ID && !is_unread(ir, outputs.ids[i])) return;
    push_reads(ir, node, stack);
    tsw_ir_remove_node(ir, node);
    for (uint32_t i = 0; i < outputs.count; i++)
        if (outputs.ids[i] != TSW_NO_ID) tsw_ir_remove_value(ir, outputs.ids[i]);
}

void tsw_ir_remove_if_dead(tsw_ir *ir, uint32_t value) {
    value_stack stack = {0};
    while (!ir->failed) {
        remove_one(ir, value, &stack);
        if (!stack.count) break;
        value = stack.items[--stack.count];
    }
    tsw_free(&ir->region.allocator, stack.items);
}
