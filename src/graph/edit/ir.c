// The life of an editable graph, and questions about it.
#include "graph/edit/ir.h"

#include <string.h>

#include "base/arith.h"

void tsw_ir_init(tsw_ir *ir, const tsw_allocator *allocator) {
    tsw_allocator kept = tsw_allocator_keep(allocator);
    *ir = (tsw_ir){.region.allocator = kept, .names.region.allocator = kept};
}

void tsw_ir_release(tsw_ir *ir) {
    const tsw_allocator *allocator = &ir->region.allocator;
    for (size_t i = 0; i < ir->subgraph_details.count; i++) {
        tsw_free(allocator, ir->subgraph_details.items[i].inputs.items);
        tsw_free(allocator, ir->subgraph_details.items[i].outputs.items);
        tsw_free(allocator, ir->subgraph_details.items[i].hints.items);
    }
    void *arrays[] = {ir->values.items,  ir->value_details.items, ir->ops.items,
                      ir->nodes.items,   ir->subgraphs.items,     ir->subgraph_details.items,
                      ir->tensors.items, ir->uses.items,          ir->main_values.items,
                      ir->settled_ids};
    for (size_t i = 0; i < TSW_LENGTH(arrays); i++) tsw_free(allocator, arrays[i]);
    tsw_names_release(&ir->names);
    tsw_region_release(&ir->region);
}

uint32_t tsw_ir_find_value(const tsw_ir *ir, const char *name) {
    uint32_t id = tsw_names_find(&ir->names, name, strlen(name));
    uint32_t value = id < ir->main_values.count ? ir->main_values.items[id] : TSW_NO_ID;
    if (value == TSW_NO_ID) return value;
    const ir_value *found = &ir->value_details.items[value];
    return found->removed || found->subgraph ? TSW_NO_ID : value;
}

const ir_storage *tsw_ir_external(const tsw_ir *ir, uint32_t value) {
    const ir_value *details = value == TSW_NO_ID ? NULL : &ir->value_details.items[value];
    if (!details || details->tensor == TSW_NO_ID || details->is_input || details->ambiguous)
        return NULL;
    const ir_storage *storage = &ir->tensors.items[details->tensor].storage;
    return storage->place == IR_EXTERNAL && !storage->row_bytes ? storage : NULL;
}

uint32_t tsw_ir_parent(const tsw_ir *ir, uint32_t subgraph) {
    uint32_t owner = ir->subgraph_details.items[subgraph].owner;
    return owner == TSW_NO_ID ? owner : ir->nodes.items[owner].subgraph;
}

uint32_t tsw_ir_root(const tsw_ir *ir, uint32_t subgraph) {
    for (uint32_t parent; (parent = tsw_ir_parent(ir, subgraph)) != TSW_NO_ID;) subgraph = parent;
    return subgraph;
}

const ir_attribute *tsw_ir_attribute(const tsw_ir *ir, uint32_t node, const char *name) {
    if (node == TSW_NO_ID) return NULL;
    const ir_node *holder = &ir->nodes.items[node];
    for (uint32_t i = holder->attribute_count; i-- > 0;)
        if (!strcmp(holder->attributes[i].name, name)) return &holder->attributes[i];
    return NULL;
}

int64_t tsw_ir_attribute_ints(const tsw_ir *ir, uint32_t node, const char *name, int64_t *out_ints,
                              size_t capacity) {
    const ir_attribute *found = tsw_ir_attribute(ir, node, name);
    if (!found || (found->kind != IR_INT && found->kind != IR_INTS)) return -1;
    size_t stored = TSW_MIN(found->count, capacity);
    if (stored) memcpy(out_ints, found->items, stored * sizeof *out_ints);
    return found->count;
}

int64_t tsw_ir_attribute_int(const tsw_ir *ir, uint32_t node, const char *name, int64_t fallback) {
    int64_t value;
    return tsw_ir_attribute_ints(ir, node, name, &value, 1) == 1 ? value : fallback;
}

int64_t tsw_ir_constant_ints(const tsw_ir *ir, uint32_t value, int64_t *out_ints, size_t capacity) {
    if (value == TSW_NO_ID || !ir->values.items[value].data) return -1;
    const tsw_value *constant = &ir->values.items[value];
    char kind = tsw_dtype_kind(constant->spec.dtype);
    size_t width = tsw_dtype_bits(constant->spec.dtype) / 8;
    if (!width || kind == TSW_KIND_FLOAT || kind == TSW_KIND_COMPLEX) return -1;
    uint64_t count = constant->data_bytes / width;
    for (size_t i = 0; i < count && i < capacity; i++) {
        const uint8_t *bytes = (const uint8_t *)constant->data + i * width;
        uint64_t bits = kind == TSW_KIND_SIGNED && bytes[width - 1] >> 7 ? UINT64_MAX : 0;
        for (size_t k = width; k-- > 0;) bits = bits << 8 | bytes[k];
        out_ints[i] = (int64_t)bits;
    }
    return (int64_t)count;
}

int64_t tsw_ir_axis(const tsw_ir *ir, uint32_t node) {
    return tsw_ir_attribute_int(ir, node, "axis", tsw_ir_operator(ir, node)->axis);
}
