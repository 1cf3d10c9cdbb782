// Edits of stored tensors. None reads or copies a tensor's bytes.
#include <string.h>

#include "graph/edit/build.h"

uint32_t tsw_ir_define_tensor(tsw_ir *ir, ir_tensor tensor, bool is_initializer) {
    tensor.next = TSW_NO_ID;
    if (!TSW_IR_PUSH(ir, ir->tensors, tensor)) return TSW_NO_ID;
    uint32_t id = (uint32_t)ir->tensors.count - 1;
    if (tensor.value != TSW_NO_ID) ir->value_details.items[tensor.value].tensor = id;
    if (!is_initializer) return id;
    ir_subgraph *graph = &ir->subgraph_details.items[tensor.subgraph];
    assert(!graph->is_function);
    uint32_t last = graph->last_initializer;
    *(last == TSW_NO_ID ? &graph->first_initializer : &ir->tensors.items[last].next) = id;
    return graph->last_initializer = id;
}

void tsw_ir_relocate(tsw_ir *ir, uint32_t tensor, ir_storage storage) {
    assert(storage.place != IR_ENCODED);
    if (storage.place == IR_EXTERNAL)
        storage.location = tsw_ir_keep_text(ir, storage.location, strlen(storage.location));
    if (ir->failed) return;
    ir_tensor *moved = &ir->tensors.items[tensor];
    moved->storage = storage;
    moved->relocated = true;
    if (moved->value == TSW_NO_ID || ir->value_details.items[moved->value].ambiguous) return;
    tsw_value *value = &ir->values.items[moved->value];
    if (value->kind == TSW_VALUE_CONSTANT)
        value->data = storage.place == IR_MEMORY && !storage.row_bytes ? storage.data : NULL;
}

// A new tensor takes its type and shape from its value.
uint32_t tsw_ir_add_constant(tsw_ir *ir, uint32_t subgraph, const char *stem, tsw_dtype dtype,
                             tsw_shape shape, ir_storage storage) {
    uint32_t id = tsw_ir_add_value(ir, subgraph, stem);
    if (ir->failed) return TSW_NO_ID;
    tsw_value *value = &ir->values.items[id];
    value->kind = TSW_VALUE_CONSTANT;
    value->spec.dtype = dtype;
    tsw_spec_set_shape(&value->spec, shape);
    tsw_status status = tsw_shape_bytes(&shape, dtype, &value->data_bytes, NULL);
    assert(status == TSW_OK);
    (void)status;
    ir_tensor tensor = {dtype, value->data_bytes, .value = id, .subgraph = subgraph};
    tsw_ir_relocate(ir, tsw_ir_define_tensor(ir, tensor, true), storage);
    return ir->failed ? TSW_NO_ID : id;
}

uint32_t tsw_ir_add_ints(tsw_ir *ir, uint32_t subgraph, const char *stem, const int64_t *ints,
                         uint32_t count) {
    uint8_t *bytes = tsw_ir_alloc(ir, count, sizeof *ints);
    for (size_t i = 0; bytes && i < count * sizeof *ints; i++)
        bytes[i] = (uint8_t)((uint64_t)ints[i / sizeof *ints] >> (i % sizeof *ints * 8));
    return tsw_ir_add_constant(ir, subgraph, stem, TSW_I64, TSW_SHAPE(count),
                               (ir_storage){IR_MEMORY, .data = bytes});
}

bool tsw_ir_can_hoist(const tsw_ir *ir, uint32_t tensor) {
    const ir_tensor *held = &ir->tensors.items[tensor];
    if (held->removed || !held->subgraph || held->value == TSW_NO_ID) return false;
    const ir_value *value = &ir->value_details.items[held->value];
    if (value->is_input || value->removed || tsw_ir_parent(ir, held->subgraph) != 0) return false;
    TSW_IR_EACH_USE(ir, held->value, use) {
        if (use->node != TSW_NO_ID && (ir->nodes.items[use->node].subgraph != held->subgraph ||
                                       tsw_ir_wants_local(ir, use->node, use->index)))
            return false;
    }
    return true;
}

uint32_t tsw_ir_copy_constant(tsw_ir *ir, uint32_t subgraph, uint32_t value) {
    if (ir->failed) return TSW_NO_ID;
    ir_tensor copy = ir->tensors.items[ir->value_details.items[value].tensor];
    copy.value = tsw_ir_add_value(ir, subgraph, ir->values.items[value].spec.name);
    copy.subgraph = subgraph;
    tsw_ir_define_tensor(ir, copy, true);
    if (ir->failed) return TSW_NO_ID;
    tsw_value *values = ir->values.items;
    const char *name = values[copy.value].spec.name;
    values[copy.value] = values[value];
    values[copy.value].spec.name = name;
    ir->value_details.items[copy.value].read_at_load = ir->value_details.items[value].read_at_load;
    return copy.value;
}

uint32_t tsw_ir_hoist(tsw_ir *ir, uint32_t tensor) {
    if (ir->failed) return TSW_NO_ID;
    assert(tsw_ir_can_hoist(ir, tensor));
    uint32_t inner = ir->tensors.items[tensor].value, body = ir->tensors.items[tensor].subgraph;
    uint32_t outer = tsw_ir_copy_constant(ir, 0, inner);
    if (ir->failed) return TSW_NO_ID;

    ir->values.items[inner] = (tsw_value){.spec = ir->values.items[inner].spec};
    ir_value *old = &ir->value_details.items[inner];
    ir->tensors.items[tensor].removed = true;
    old->tensor = TSW_NO_ID;
    if (old->producer != TSW_NO_ID) tsw_ir_remove_node(ir, old->producer);
    tsw_ir_replace_reads(ir, inner, outer);
    // ONNX Runtime lets no body give an outer value as its output.
    if (old->use_count)
        tsw_ir_add_node(ir, body, ir->subgraph_details.items[body].first_node, OP_Identity,
                        TSW_IDS(outer), TSW_IDS(inner));
    else
        tsw_ir_remove_value(ir, inner);
    return ir->failed ? TSW_NO_ID : ir->value_details.items[outer].tensor;
}
