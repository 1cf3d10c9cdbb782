// Edits of values, nodes and subgraphs.
//
// Two kinds of doubly linked list keep them cheap: each subgraph's nodes in file order, and each
// value's uses. Links are ids. What is removed is only unlinked and marked, so no id changes here.
#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "graph/edit/build.h"

void *tsw_ir_alloc(tsw_ir *ir, uint64_t count, size_t item_bytes) {
    void *block = ir->failed ? NULL : tsw_region_alloc(&ir->region, count, item_bytes);
    ir->failed = !block;
    return block;
}

static void *copy_items(tsw_ir *ir, const void *items, uint32_t count, size_t item_bytes) {
    void *copy = tsw_ir_alloc(ir, count, item_bytes);
    if (copy && count) memcpy(copy, items, count * item_bytes);
    return copy;
}

static tsw_ids copy_ids(tsw_ir *ir, tsw_ids list) {
    const uint32_t *ids = copy_items(ir, list.ids, list.count, sizeof *ids);
    return (tsw_ids){ids, ids ? list.count : 0};
}

void tsw_ir_reserve(tsw_ir *ir, size_t values, size_t nodes, size_t subgraphs) {
    const tsw_allocator *allocator = &ir->region.allocator;
    ir->failed = ir->failed || !TSW_RESERVE(allocator, ir->values, values) ||
                 !TSW_RESERVE(allocator, ir->value_details, values) ||
                 !TSW_RESERVE(allocator, ir->ops, nodes) ||
                 !TSW_RESERVE(allocator, ir->nodes, nodes) ||
                 !TSW_RESERVE(allocator, ir->subgraphs, subgraphs) ||
                 !TSW_RESERVE(allocator, ir->subgraph_details, subgraphs);
}

uint32_t tsw_ir_intern(tsw_ir *ir, const char *text, size_t length) {
    uint32_t id = ir->failed ? TSW_NO_ID : tsw_names_intern(&ir->names, length ? text : "", length);
    ir->failed = id == TSW_NO_ID;
    if (id == ir->main_values.count && !TSW_IR_PUSH(ir, ir->main_values, TSW_NO_ID))
        return TSW_NO_ID;
    return id;
}

const char *tsw_ir_keep_text(tsw_ir *ir, const char *text, size_t length) {
    uint32_t id = tsw_ir_intern(ir, text, length);
    return id == TSW_NO_ID ? "" : ir->names.texts.items[id];
}

uint32_t tsw_ir_define_value(tsw_ir *ir, uint32_t subgraph, uint32_t name) {
    if (ir->failed) return TSW_NO_ID;
    tsw_spec spec = {.name = ir->names.texts.items[name], .io = TSW_INTERNAL, .rank = TSW_ANY};
    ir_value details = {
        .subgraph = subgraph, .producer = TSW_NO_ID, .tensor = TSW_NO_ID, .first_use = TSW_NO_ID};
    if (!TSW_IR_PUSH(ir, ir->values, (tsw_value){.spec = spec}) ||
        !TSW_IR_PUSH(ir, ir->value_details, details))
        return TSW_NO_ID;
    uint32_t value = (uint32_t)ir->values.count - 1;
    if (!subgraph) ir->main_values.items[name] = value;
    return value;
}

static uint32_t fresh_name(tsw_ir *ir, const char *stem) {
    char name[256];
    int length = snprintf(name, sizeof name, "%.240s", stem);
    while (!length || tsw_names_find(&ir->names, name, (size_t)length) != TSW_NO_ID)
        length = snprintf(name, sizeof name, "%.240s/%lu", stem, (unsigned long)++ir->fresh_names);
    return tsw_ir_intern(ir, name, (size_t)length);
}

uint32_t tsw_ir_add_value(tsw_ir *ir, uint32_t subgraph, const char *stem) {
    return tsw_ir_define_value(ir, subgraph, fresh_name(ir, stem));
}

void tsw_ir_rename_value(tsw_ir *ir, uint32_t value, const char *stem) {
    uint32_t name = fresh_name(ir, stem);
    if (ir->failed) return;
    const char **text = &ir->values.items[value].spec.name;
    assert(!ir->value_details.items[value].subgraph);
    ir->main_values.items[tsw_names_find(&ir->names, *text, strlen(*text))] = TSW_NO_ID;
    ir->main_values.items[name] = value;
    *text = ir->names.texts.items[name];
}

void tsw_ir_set_type(tsw_ir *ir, uint32_t value, const tsw_spec *spec) {
    if (ir->failed) return;
    tsw_spec *ours = &ir->values.items[value].spec;
    ours->dtype = spec->dtype;
    ours->rank = spec->rank;
    for (int32_t axis = 0; axis < spec->rank; axis++) {
        const char *text = spec->dims[axis].expression;
        ours->dims[axis].extent = spec->dims[axis].extent;
        ours->dims[axis].expression = text ? tsw_ir_keep_text(ir, text, strlen(text)) : NULL;
    }
    ir_value *details = &ir->value_details.items[value];
    if (!details->retyped)
        (void)TSW_IR_PUSH(ir, ir->subgraph_details.items[details->subgraph].hints,
                          (ir_declaration){.value = value});
    details->retyped = true;
    details->obstacle = NULL;
}

void tsw_ir_remove_value(tsw_ir *ir, uint32_t value) {
    if (ir->failed) return;
    ir_value *details = &ir->value_details.items[value];
    assert(!details->use_count && details->producer == TSW_NO_ID && !details->is_input);
    details->removed = true;
    if (details->tensor != TSW_NO_ID) ir->tensors.items[details->tensor].removed = true;
}

static void link_use(tsw_ir *ir, uint32_t id, uint32_t value) {
    if (value == TSW_NO_ID) return;
    ir_value *details = &ir->value_details.items[value];
    ir->uses.items[id].previous = TSW_NO_ID;
    ir->uses.items[id].next = details->first_use;
    if (details->first_use != TSW_NO_ID) ir->uses.items[details->first_use].previous = id;
    details->first_use = id;
    details->use_count++;
}

static void unlink_use(tsw_ir *ir, uint32_t id, uint32_t value) {
    if (value == TSW_NO_ID) return;
    ir_value *details = &ir->value_details.items[value];
    ir_use *uses = ir->uses.items, use = uses[id];
    assert(details->use_count);
    *(use.previous == TSW_NO_ID ? &details->first_use : &uses[use.previous].next) = use.next;
    if (use.next != TSW_NO_ID) uses[use.next].previous = use.previous;
    details->use_count--;
}

static void add_use(tsw_ir *ir, uint32_t node, uint32_t index, uint32_t value) {
    if (TSW_IR_PUSH(ir, ir->uses, (ir_use){.node = node, .index = index}))
        link_use(ir, (uint32_t)ir->uses.count - 1, value);
}

static void link_node(tsw_ir *ir, uint32_t id, uint32_t subgraph, uint32_t before) {
    ir_node *nodes = ir->nodes.items, *node = &nodes[id];
    ir_subgraph *graph = &ir->subgraph_details.items[subgraph];
    assert(before == TSW_NO_ID || nodes[before].subgraph == subgraph);
    uint32_t *back = before == TSW_NO_ID ? &graph->last_node : &nodes[before].previous;
    node->subgraph = subgraph;
    node->previous = *back;
    node->next = before;
    *(*back == TSW_NO_ID ? &graph->first_node : &nodes[*back].next) = id;
    *back = id;
}

static void unlink_node(tsw_ir *ir, uint32_t id) {
    ir_node *nodes = ir->nodes.items, *node = &nodes[id];
    ir_subgraph *graph = &ir->subgraph_details.items[node->subgraph];
    *(node->previous == TSW_NO_ID ? &graph->first_node : &nodes[node->previous].next) = node->next;
    *(node->next == TSW_NO_ID ? &graph->last_node : &nodes[node->next].previous) = node->previous;
    node->subgraph = TSW_NO_ID;
}

uint32_t tsw_ir_define_node(tsw_ir *ir, uint32_t subgraph, uint32_t before, const char *domain,
                            const char *type, tsw_ids outputs) {
    const ir_operator *known = tsw_operator_find(domain, type);
    tsw_op op = {.type = type, .outputs = copy_ids(ir, outputs)};
    op.kind = known->traits & TRAIT_VIEW ? TSW_OP_VIEW : TSW_OP_OTHER;
    if (!TSW_IR_PUSH(ir, ir->ops, op) ||
        !TSW_IR_PUSH(ir, ir->nodes, (ir_node){.shown.domain = domain, .op = known}))
        return TSW_NO_ID;
    uint32_t node = (uint32_t)ir->nodes.count - 1;
    link_node(ir, node, subgraph, before);
    for (uint32_t i = 0; i < outputs.count; i++) {
        if (outputs.ids[i] == TSW_NO_ID) continue;
        ir_value *output = &ir->value_details.items[outputs.ids[i]];
        assert(output->producer == TSW_NO_ID && output->subgraph == subgraph);
        output->producer = node;
    }
    return node;
}

void tsw_ir_connect_node(tsw_ir *ir, uint32_t node, tsw_ids inputs) {
    inputs = copy_ids(ir, inputs);
    if (ir->failed) return;
    ir->ops.items[node].inputs = inputs;
    ir->nodes.items[node].first_use = (uint32_t)ir->uses.count;
    for (uint32_t i = 0; i < inputs.count; i++) add_use(ir, node, i, inputs.ids[i]);
}

uint32_t tsw_ir_add_node(tsw_ir *ir, uint32_t subgraph, uint32_t before, ir_opcode code,
                         tsw_ids inputs, tsw_ids outputs) {
    assert(ir->failed || code != OP_UNKNOWN);
    const ir_operator *known = tsw_operator_get(code);
    uint32_t node = tsw_ir_define_node(ir, subgraph, before, known->domain, known->type, outputs);
    tsw_ir_connect_node(ir, node, inputs);
    return ir->failed ? TSW_NO_ID : node;
}

uint32_t tsw_ir_add_node_like(tsw_ir *ir, uint32_t subgraph, uint32_t before, uint32_t model,
                              tsw_ids inputs, tsw_ids outputs) {
    if (ir->failed) return TSW_NO_ID;
    ir_node like = ir->nodes.items[model];
    assert(!ir->ops.items[model].subgraphs.count);
    ir_attribute *attributes =
        copy_items(ir, like.attributes, like.attribute_count, sizeof *attributes);
    uint32_t node = tsw_ir_define_node(ir, subgraph, before, like.shown.domain,
                                       ir->ops.items[model].type, outputs);
    tsw_ir_connect_node(ir, node, inputs);
    if (ir->failed) return TSW_NO_ID;
    ir->nodes.items[node].attributes = attributes;
    ir->nodes.items[node].attribute_count = like.attribute_count;
    return node;
}

void tsw_ir_move_node(tsw_ir *ir, uint32_t node, uint32_t subgraph, uint32_t before) {
    if (ir->failed) return;
    unlink_node(ir, node);
    link_node(ir, node, subgraph, before);
    tsw_ids outputs = ir->ops.items[node].outputs;
    for (uint32_t i = 0; i < outputs.count; i++)
        if (outputs.ids[i] != TSW_NO_ID)
            ir->value_details.items[outputs.ids[i]].subgraph = subgraph;
}

static void remove_tensors(tsw_ir *ir, ir_range tensors) {
    for (uint32_t i = 0; i < tensors.count; i++)
        ir->tensors.items[tensors.first + i].removed = true;
}

static void empty_body(tsw_ir *ir, uint32_t id) {
    ir_subgraph *body = &ir->subgraph_details.items[id];
    tsw_ir_set_ends(ir, id, TSW_OUTPUT, (tsw_ids){0});
    while (body->first_node != TSW_NO_ID) tsw_ir_remove_node(ir, body->first_node);
    for (uint32_t at = body->first_initializer; at != TSW_NO_ID; at = ir->tensors.items[at].next)
        ir->tensors.items[at].removed = true;
    remove_tensors(ir, body->other_tensors);
    body->owner = TSW_NO_ID;
}

void tsw_ir_remove_node(tsw_ir *ir, uint32_t node) {
    if (ir->failed) return;
    const tsw_op *op = &ir->ops.items[node];
    const ir_node *details = &ir->nodes.items[node];
    for (uint32_t i = 0; i < op->inputs.count; i++)
        unlink_use(ir, details->first_use + i, op->inputs.ids[i]);
    for (uint32_t i = 0; i < op->outputs.count; i++) {
        uint32_t value = op->outputs.ids[i];
        if (value == TSW_NO_ID) continue;
        ir->value_details.items[value].producer = ir->value_details.items[value].tensor = TSW_NO_ID;
        ir->values.items[value] = (tsw_value){.spec = ir->values.items[value].spec};
    }
    for (uint32_t i = 0; i < details->attribute_count; i++)
        remove_tensors(ir, details->attributes[i].tensors);
    for (uint32_t i = details->shown.is_call; i < op->subgraphs.count; i++)
        empty_body(ir, op->subgraphs.ids[i]);
    unlink_node(ir, node);
}

void tsw_ir_set_input(tsw_ir *ir, uint32_t node, uint32_t index, uint32_t value) {
    if (ir->failed) return;
    assert(index < ir->ops.items[node].inputs.count);
    uint32_t *input = (uint32_t *)&ir->ops.items[node].inputs.ids[index];
    uint32_t use = ir->nodes.items[node].first_use + index;
    unlink_use(ir, use, *input);
    link_use(ir, use, *input = value);
}

void tsw_ir_replace_reads(tsw_ir *ir, uint32_t from, uint32_t to) {
    if (ir->failed) return;
    for (uint32_t id = ir->value_details.items[from].first_use; id != TSW_NO_ID;) {
        ir_use use = ir->uses.items[id];
        if (use.node != TSW_NO_ID) tsw_ir_set_input(ir, use.node, use.index, to);
        id = use.next;
    }
}

static void append_subgraphs(tsw_ir *ir, uint32_t node, ir_range more) {
    tsw_ids *list = &ir->ops.items[node].subgraphs;
    uint32_t *ids = tsw_ir_alloc(ir, (uint64_t)list->count + more.count, sizeof *ids);
    if (!ids) return;
    for (uint32_t i = 0; i < list->count; i++) ids[i] = list->ids[i];
    for (uint32_t i = 0; i < more.count; i++) ids[list->count + i] = more.first + i;
    *list = (tsw_ids){ids, list->count + more.count};
}

void tsw_ir_set_call(tsw_ir *ir, uint32_t node, uint32_t function) {
    if (ir->failed) return;
    assert(!ir->ops.items[node].subgraphs.count);
    ir->nodes.items[node].shown.is_call = true;
    ir->nodes.items[node].op = tsw_operator_get(OP_UNKNOWN);
    ir->ops.items[node].kind = TSW_OP_OTHER;
    append_subgraphs(ir, node, (ir_range){function, 1});
}

void tsw_ir_adopt_bodies(tsw_ir *ir, uint32_t node, ir_range bodies) {
    if (ir->failed || !bodies.count) return;
    for (uint32_t i = 0; i < bodies.count; i++) {
        ir_subgraph *body = &ir->subgraph_details.items[bodies.first + i];
        assert(bodies.first && body->owner == TSW_NO_ID && !body->is_function);
        body->owner = node;
    }
    append_subgraphs(ir, node, bodies);
}

void tsw_ir_set_attribute(tsw_ir *ir, uint32_t node, ir_attribute attribute) {
    bool is_float = attribute.kind == IR_FLOAT || attribute.kind == IR_FLOATS;
    size_t width = attribute.kind == IR_STRING ? 1 : is_float ? sizeof(float) : sizeof(int64_t);
    assert(attribute.kind != IR_OPAQUE && !attribute.source.at);
    attribute.name = tsw_ir_keep_text(ir, attribute.name, strlen(attribute.name));
    attribute.items = copy_items(ir, attribute.items, attribute.count, width);
    if (ir->failed) return;
    ir_attribute *slot = (ir_attribute *)tsw_ir_attribute(ir, node, attribute.name);
    if (!slot) {
        ir_node *holder = &ir->nodes.items[node];
        ir_attribute *grown = tsw_ir_alloc(ir, holder->attribute_count + 1, sizeof *grown);
        if (!grown) return;
        for (uint32_t i = 0; i < holder->attribute_count; i++) grown[i] = holder->attributes[i];
        holder->attributes = grown;
        slot = &grown[holder->attribute_count++];
    }
    assert(!slot->tensors.count && !slot->bodies.count);
    *slot = attribute;
    tsw_ir_adopt_bodies(ir, node, attribute.bodies);
}

void tsw_ir_set_int(tsw_ir *ir, uint32_t node, const char *name, int64_t number) {
    tsw_ir_set_attribute(ir, node, (ir_attribute){name, IR_INT, 1, .items = &number});
}

uint32_t tsw_ir_add_subgraph(tsw_ir *ir) {
    ir_subgraph empty = {.owner = TSW_NO_ID,
                         .first_node = TSW_NO_ID,
                         .last_node = TSW_NO_ID,
                         .first_initializer = TSW_NO_ID,
                         .last_initializer = TSW_NO_ID};
    if (!TSW_IR_PUSH(ir, ir->subgraphs, (tsw_subgraph){0}) ||
        !TSW_IR_PUSH(ir, ir->subgraph_details, empty))
        return TSW_NO_ID;
    return (uint32_t)ir->subgraphs.count - 1;
}

void tsw_ir_set_ends(tsw_ir *ir, uint32_t subgraph, tsw_io io, tsw_ids values) {
    if (ir->failed) return;
    ir_subgraph *graph = &ir->subgraph_details.items[subgraph];
    ir_declarations *ends = io == TSW_INPUT ? &graph->inputs : &graph->outputs;
    for (uint32_t i = 0; i < ends->count; i++) {
        if (io == TSW_INPUT)
            ir->value_details.items[ends->items[i].value].is_input = false;
        else
            unlink_use(ir, graph->first_use + i, ends->items[i].value);
    }
    ends->count = 0;
    if (io == TSW_OUTPUT) graph->first_use = (uint32_t)ir->uses.count;
    for (uint32_t i = 0; i < values.count; i++) {
        if (!TSW_IR_PUSH(ir, *ends, (ir_declaration){.value = values.ids[i]})) return;
        if (io == TSW_INPUT)
            ir->value_details.items[values.ids[i]].is_input = true;
        else
            add_use(ir, TSW_NO_ID, subgraph, values.ids[i]);
    }
}
