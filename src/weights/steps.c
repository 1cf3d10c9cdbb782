#include "weights/steps.h"

#include <string.h>

#include "base/error.h"
#include "graph/edit/build.h"
#include "tenstow/loader.h"

bool tsw_ir_is_table(const tsw_ir *ir, uint32_t value) {
    TSW_IR_EACH_USE(ir, value, use) {
        if (!tsw_ir_has(ir, use->node, TRAIT_LOOKS_UP)) return false;
    }
    return true;
}

static const ir_tensor *tensor_of(const tsw_ir *ir, uint32_t value) {
    uint32_t tensor = value == TSW_NO_ID ? TSW_NO_ID : ir->value_details.items[value].tensor;
    return tensor == TSW_NO_ID ? NULL : &ir->tensors.items[tensor];
}

static tsw_weight_step measure(const tsw_ir *ir, uint32_t node, uint64_t min_bytes) {
    tsw_weight_step step = {0};
    for (uint32_t i = 0; i < ir->ops.items[node].inputs.count; i++) {
        const ir_tensor *tensor = tensor_of(ir, tsw_ir_input(ir, node, i));
        if (!tensor || tensor->storage.place != IR_EXTERNAL || tensor->bytes < min_bytes) continue;
        *(tsw_ir_has(ir, node, TRAIT_LOOKS_UP) ? &step.table_bytes : &step.bytes) += tensor->bytes;
    }
    return step;
}

// A step takes only tensors.
static bool pass_through_step(tsw_ir *ir, uint32_t node, uint32_t input, int64_t index) {
    uint32_t subgraph = ir->nodes.items[node].subgraph, value = tsw_ir_input(ir, node, input);
    if (ir->value_details.items[value].obstacle) return false;
    uint32_t passed = tsw_ir_add_value(ir, subgraph, "stepped");
    uint32_t step =
        tsw_ir_define_node(ir, subgraph, node, TSW_STEP_DOMAIN, TSW_STEP_TYPE, TSW_IDS(passed));
    tsw_ir_connect_node(ir, step, TSW_IDS(value));
    tsw_ir_set_int(ir, step, TSW_STEP_ATTRIBUTE, index);
    tsw_ir_set_input(ir, node, input, passed);
    return true;
}

// Each computed input gets a step, so that one comes just before the node in whatever order the
// engine runs them. Other inputs get one only for want of those: an operator may rely on the
// address of a graph's input, as one that updates a cache in place does, and packs any constant but
// its first.
static void announce(tsw_ir *ir, uint32_t node, int64_t index) {
    uint32_t count = ir->ops.items[node].inputs.count;
    bool announced = false;
    // These may be given sequences, and pack nothing, so their constants get the steps.
    const tsw_op *op = &ir->ops.items[node];
    if (op->subgraphs.count || strstr(op->type, "Sequence")) {
        for (uint32_t i = count; i-- > 0 && !announced;)
            announced =
                tensor_of(ir, tsw_ir_input(ir, node, i)) && pass_through_step(ir, node, i, index);
        return;
    }
    for (uint32_t i = 0; i < count; i++) {
        uint32_t value = tsw_ir_input(ir, node, i);
        if (tsw_ir_producer(ir, value) != TSW_NO_ID && !tensor_of(ir, value))
            announced |= pass_through_step(ir, node, i, index);
    }
    for (uint32_t i = 0; i < count && !announced; i++) {
        uint32_t value = tsw_ir_input(ir, node, i);
        announced =
            value != TSW_NO_ID && !tensor_of(ir, value) && pass_through_step(ir, node, i, index);
    }
    if (!announced && tsw_ir_input(ir, node, 0) != TSW_NO_ID) pass_through_step(ir, node, 0, index);
}

tsw_status tsw_rewrite_add_steps(tsw_ir *ir, uint64_t min_bytes, tsw_weight_steps *out_steps,
                                 tsw_error *error) {
    for (uint32_t node = 0, count = (uint32_t)ir->ops.count; node < count && !ir->failed; node++) {
        tsw_weight_step step = measure(ir, node, min_bytes);
        if (!step.bytes && !step.table_bytes) continue;
        if (!TSW_PUSH(&ir->region.allocator, *out_steps, step)) return tsw_no_memory(error);
        announce(ir, node, (int64_t)out_steps->count - 1);
    }
    return tsw_ir_settle(ir, error);
}
