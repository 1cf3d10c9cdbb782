#include "rewrite/steps.h"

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

static void pass_through_step(tsw_ir *ir, uint32_t node, uint32_t input, int64_t index) {
    uint32_t subgraph = ir->nodes.items[node].subgraph, value = tsw_ir_input(ir, node, input);
    uint32_t passed = tsw_ir_add_value(ir, subgraph, "stepped");
    uint32_t step =
        tsw_ir_define_node(ir, subgraph, node, TSW_STEP_DOMAIN, TSW_STEP_TYPE, TSW_IDS(passed));
    tsw_ir_connect_node(ir, step, TSW_IDS(value));
    tsw_ir_set_int(ir, step, TSW_STEP_ATTRIBUTE, index);
    tsw_ir_set_input(ir, node, input, passed);
}

// Each computed input gets a step, so that one comes just before the node in whatever order the
// engine runs them. An input of the graph gets one only for want of any other, since an operator
// may rely on its address, as one that updates a cache in place does.
static void announce(tsw_ir *ir, uint32_t node, int64_t index) {
    uint32_t given = TSW_NO_ID;
    bool announced = false;
    for (uint32_t i = ir->ops.items[node].inputs.count; i-- > 0;) {
        uint32_t value = tsw_ir_input(ir, node, i);
        if (value == TSW_NO_ID || tensor_of(ir, value)) continue;
        if (tsw_ir_producer(ir, value) == TSW_NO_ID) {
            given = i;
            continue;
        }
        pass_through_step(ir, node, i, index);
        announced = true;
    }
    if (!announced && given != TSW_NO_ID) pass_through_step(ir, node, given, index);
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
