// Writes a graph as an ONNX model.
//
// Each message is made of the fields that the graph models, written from the graph, and all other
// fields of its source, copied. An item that an edit made has no source. Attributes and sparse
// tensors are copied too, but the tensors and bodies within them are the graph's, in the order in
// which the reader met them.
#include <assert.h>
#include <stdio.h>

#include "base/error.h"
#include "formats/onnx/model.h"
#include "formats/onnx/schema.h"

typedef struct onnx_writer {
    const tsw_ir *ir;
    tsw_bytes *out;
    uint64_t limit; // On the size of `out`.
    tsw_error *error;
} onnx_writer;

// The tensors and bodies that a copied message has still to take.
typedef struct held_parts {
    ir_range tensors, bodies;
} held_parts;

static tsw_status write_subgraph(onnx_writer *w, uint32_t id);

static tsw_status check_room(const onnx_writer *w, uint64_t bytes) {
    if (w->out->size + bytes <= w->limit) return TSW_OK;
    return TSW_FAIL(w->error, TSW_ERR_LIMIT,
                    "more than 2 GiB of the model cannot be left in a file");
}

static tsw_status copy_bytes(onnx_writer *w, tsw_pb bytes) {
    TSW_TRY(check_room(w, tsw_pb_size(bytes)));
    tsw_pb_put_raw(w->out, bytes);
    return TSW_OK;
}

static const char *name_of(const onnx_writer *w, uint32_t value) {
    return value == TSW_NO_ID ? "" : w->ir->values.items[value].spec.name;
}

static void put_entry(tsw_bytes *out, const char *key, const char *value) {
    size_t entry = tsw_pb_open(out, TENSOR_EXTERNAL);
    tsw_pb_put_text(out, ENTRY_KEY, key);
    tsw_pb_put_text(out, ENTRY_VALUE, value);
    tsw_pb_close(out, entry);
}

static void put_number_entry(tsw_bytes *out, const char *key, uint64_t value) {
    char number[24];
    (void)snprintf(number, sizeof number, "%" PRIu64, value);
    put_entry(out, key, number);
}

static tsw_status write_storage(onnx_writer *w, const ir_tensor *tensor) {
    const ir_storage *storage = &tensor->storage;
    if (storage->place == IR_EXTERNAL) {
        if (storage->row_bytes)
            return TSW_FAIL(w->error, TSW_ERR_ARGUMENT,
                            "\"%s\" is scattered over its file, and must be copied out first",
                            name_of(w, tensor->value));
        put_entry(w->out, "location", storage->location);
        put_number_entry(w->out, "offset", storage->offset);
        put_number_entry(w->out, "length", tensor->bytes);
        tsw_pb_put_int(w->out, TENSOR_LOCATION, ONNX_EXTERNAL);
        return TSW_OK;
    }
    TSW_TRY(check_room(w, tensor->bytes));
    size_t raw = tsw_pb_open(w->out, TENSOR_RAW);
    size_t run = (size_t)(storage->row_bytes ? storage->row_bytes : tensor->bytes);
    for (uint64_t row = 0; row * run < tensor->bytes; row++)
        tsw_bytes_append(w->out, (const char *)storage->data + row * storage->stride_bytes, run);
    tsw_pb_close(w->out, raw);
    return TSW_OK;
}

static bool keeps_field(const ir_tensor *tensor, const tsw_pb_field *field) {
    switch (field->tag >> 3) {
    case TENSOR_FLOATS:
    case TENSOR_INT32S:
    case TENSOR_INT64S:
    case TENSOR_RAW:
    case TENSOR_DOUBLES:
    case TENSOR_UINT64S: return !tensor->relocated;
    // Parsers differ on odd values of these, and an engine must never follow a location of a
    // tensor that we take to be inline.
    case TENSOR_EXTERNAL: return !tensor->relocated && tensor->storage.place == IR_EXTERNAL;
    case TENSOR_LOCATION:
        return !tensor->relocated && (tensor->storage.place == IR_EXTERNAL || !field->number);
    default: return true;
    }
}

static tsw_status write_tensor(onnx_writer *w, uint32_t number, uint32_t id, bool is_initializer) {
    const ir_tensor *tensor = &w->ir->tensors.items[id];
    size_t opened = tsw_pb_open(w->out, number);
    if (is_initializer) tsw_pb_put_text(w->out, TENSOR_NAME, name_of(w, tensor->value));
    if (!tensor->source.at) {
        const tsw_spec *spec = &w->ir->values.items[tensor->value].spec;
        for (int32_t axis = 0; axis < spec->rank; axis++)
            tsw_pb_put_int(w->out, TENSOR_DIMS, (uint64_t)spec->dims[axis].extent);
        tsw_pb_put_int(w->out, TENSOR_DTYPE, tensor->dtype);
    }
    tsw_pb rest = tensor->source;
    for (tsw_pb_field field; tsw_pb_next(&rest, &field);)
        if (keeps_field(tensor, &field) && !(is_initializer && field.tag == PB_BYTES(TENSOR_NAME)))
            TSW_TRY(copy_bytes(w, field.whole));
    if (tensor->relocated) TSW_TRY(write_storage(w, tensor));
    tsw_pb_close(w->out, opened);
    return TSW_OK;
}

static tsw_status write_nested(onnx_writer *w, uint32_t number, uint32_t subgraph) {
    size_t opened = tsw_pb_open(w->out, number);
    TSW_TRY(write_subgraph(w, subgraph));
    tsw_pb_close(w->out, opened);
    return TSW_OK;
}

static uint32_t take_next(ir_range *range) {
    assert(range->count);
    range->count--;
    return range->first++;
}

// Copies a field that holds a message of `kind`, or no message.
static tsw_status copy_field(onnx_writer *w, onnx_message kind, tsw_pb_field field,
                             held_parts *parts) {
    uint32_t number = field.tag >> 3;
    if (kind > ONNX_TENSOR) return copy_bytes(w, field.whole);
    if (kind == ONNX_TENSOR) return write_tensor(w, number, take_next(&parts->tensors), false);
    if (kind == ONNX_GRAPH && parts->bodies.count)
        return write_nested(w, number, take_next(&parts->bodies));
    size_t opened = tsw_pb_open(w->out, number);
    for (tsw_pb_field inner; tsw_pb_next(&field.bytes, &inner);)
        TSW_TRY(copy_field(w, tsw_onnx_child(kind, inner.tag), inner, parts));
    tsw_pb_close(w->out, opened);
    return TSW_OK;
}

static tsw_status write_attribute(onnx_writer *w, const ir_attribute *attribute) {
    static const uint8_t codes[] = {[IR_INT] = ONNX_KIND_INT,       [IR_INTS] = ONNX_KIND_INTS,
                                    [IR_FLOAT] = ONNX_KIND_FLOAT,   [IR_FLOATS] = ONNX_KIND_FLOATS,
                                    [IR_STRING] = ONNX_KIND_STRING, [IR_GRAPH] = ONNX_KIND_GRAPH};
    if (attribute->source.at) {
        tsw_pb_field field = {PB_BYTES(NODE_ATTRIBUTE), .bytes = attribute->source};
        return copy_field(w, ONNX_ATTRIBUTE, field,
                          &(held_parts){attribute->tensors, attribute->bodies});
    }
    ir_attribute_kind kind = attribute->kind;
    size_t opened = tsw_pb_open(w->out, NODE_ATTRIBUTE);
    tsw_pb_put_text(w->out, ATTRIBUTE_NAME, attribute->name);
    tsw_pb_put_int(w->out, ATTRIBUTE_TYPE, codes[kind]);
    for (uint32_t i = 0; (kind == IR_INT || kind == IR_INTS) && i < attribute->count; i++)
        tsw_pb_put_int(w->out, kind == IR_INT ? ATTRIBUTE_INT : ATTRIBUTE_INTS,
                       (uint64_t)((const int64_t *)attribute->items)[i]);
    for (uint32_t i = 0; (kind == IR_FLOAT || kind == IR_FLOATS) && i < attribute->count; i++)
        tsw_pb_put_float(w->out, kind == IR_FLOAT ? ATTRIBUTE_FLOAT : ATTRIBUTE_FLOATS,
                         ((const float *)attribute->items)[i]);
    if (kind == IR_STRING)
        tsw_pb_put_bytes(w->out, ATTRIBUTE_STRING, attribute->items, attribute->count);
    if (kind == IR_GRAPH) TSW_TRY(write_nested(w, ATTRIBUTE_GRAPH, attribute->bodies.first));
    tsw_pb_close(w->out, opened);
    return TSW_OK;
}

static tsw_status write_node(onnx_writer *w, uint32_t number, uint32_t id) {
    const tsw_op *op = &w->ir->ops.items[id];
    const ir_node *node = &w->ir->nodes.items[id];
    size_t opened = tsw_pb_open(w->out, number);
    for (uint32_t i = 0; i < op->inputs.count; i++)
        tsw_pb_put_text(w->out, NODE_INPUT, name_of(w, op->inputs.ids[i]));
    for (uint32_t i = 0; i < op->outputs.count; i++)
        tsw_pb_put_text(w->out, NODE_OUTPUT, name_of(w, op->outputs.ids[i]));
    if (!node->source.at) {
        tsw_pb_put_text(w->out, NODE_TYPE, op->type);
        if (*node->shown.domain) tsw_pb_put_text(w->out, NODE_DOMAIN, node->shown.domain);
    }
    tsw_pb rest = node->source;
    for (tsw_pb_field field; tsw_pb_next(&rest, &field);)
        if (field.tag != PB_BYTES(NODE_INPUT) && field.tag != PB_BYTES(NODE_OUTPUT) &&
            field.tag != PB_BYTES(NODE_ATTRIBUTE))
            TSW_TRY(copy_bytes(w, field.whole));
    for (uint32_t i = 0; i < node->attribute_count; i++)
        TSW_TRY(write_attribute(w, &node->attributes[i]));
    tsw_pb_close(w->out, opened);
    return check_room(w, 0);
}

static void put_type(tsw_bytes *out, const tsw_spec *spec) {
    size_t type = tsw_pb_open(out, VALUE_TYPE), tensor = tsw_pb_open(out, TYPE_TENSOR);
    tsw_pb_put_int(out, TENSOR_TYPE_DTYPE, spec->dtype);
    size_t shape = spec->rank == TSW_ANY ? 0 : tsw_pb_open(out, TENSOR_TYPE_SHAPE);
    for (int32_t axis = 0; axis < spec->rank; axis++) {
        size_t dim = tsw_pb_open(out, SHAPE_DIM);
        if (spec->dims[axis].expression)
            tsw_pb_put_text(out, DIM_NAME, spec->dims[axis].expression);
        else if (spec->dims[axis].extent != TSW_ANY)
            tsw_pb_put_int(out, DIM_EXTENT, (uint64_t)spec->dims[axis].extent);
        tsw_pb_close(out, dim);
    }
    if (shape) tsw_pb_close(out, shape);
    tsw_pb_close(out, tensor);
    tsw_pb_close(out, type);
}

static tsw_status write_declaration(onnx_writer *w, uint32_t number, ir_declaration declared) {
    uint32_t value = declared.value;
    bool from_spec =
        !declared.source.at || (value != TSW_NO_ID && w->ir->value_details.items[value].retyped);
    size_t opened = tsw_pb_open(w->out, number);
    if (!declared.source.at) tsw_pb_put_text(w->out, VALUE_NAME, name_of(w, value));
    for (tsw_pb_field field; tsw_pb_next(&declared.source, &field);)
        if (!from_spec || field.tag != PB_BYTES(VALUE_TYPE)) TSW_TRY(copy_bytes(w, field.whole));
    if (from_spec && w->ir->values.items[value].spec.dtype)
        put_type(w->out, &w->ir->values.items[value].spec);
    tsw_pb_close(w->out, opened);
    return TSW_OK;
}

// Not once its value has gone, has moved out of sight, or has a newer hint.
static bool hint_holds(const tsw_ir *ir, ir_declaration hint, uint32_t subgraph) {
    if (hint.value == TSW_NO_ID) return true;
    const ir_value *value = &ir->value_details.items[hint.value];
    while (subgraph != TSW_NO_ID && subgraph != value->subgraph)
        subgraph = tsw_ir_parent(ir, subgraph);
    return subgraph != TSW_NO_ID && !value->removed && !(value->retyped && hint.source.at);
}

static tsw_status write_declarations(onnx_writer *w, uint32_t id) {
    const ir_subgraph *graph = &w->ir->subgraph_details.items[id];
    for (uint32_t is_output = 0; is_output < 2; is_output++) {
        const ir_declarations *ends = is_output ? &graph->outputs : &graph->inputs;
        for (size_t i = 0; i < ends->count; i++) {
            if (graph->is_function)
                tsw_pb_put_text(w->out, FUNCTION_INPUT + is_output,
                                name_of(w, ends->items[i].value));
            else
                TSW_TRY(write_declaration(w, GRAPH_INPUT + is_output, ends->items[i]));
        }
    }
    for (size_t i = 0; !graph->is_function && i < graph->hints.count; i++)
        if (hint_holds(w->ir, graph->hints.items[i], id))
            TSW_TRY(write_declaration(w, GRAPH_VALUE_INFO, graph->hints.items[i]));
    return TSW_OK;
}

static bool is_modelled(onnx_message kind, uint32_t tag) {
    onnx_message inner = tsw_onnx_child(kind, tag);
    return inner == ONNX_NODE || inner == ONNX_TENSOR || inner == ONNX_VALUE ||
           (kind == ONNX_FUNCTION &&
            (tag == PB_BYTES(FUNCTION_INPUT) || tag == PB_BYTES(FUNCTION_OUTPUT)));
}

static tsw_status write_subgraph(onnx_writer *w, uint32_t id) {
    const tsw_ir *ir = w->ir;
    const ir_subgraph *graph = &ir->subgraph_details.items[id];
    onnx_message kind = graph->is_function ? ONNX_FUNCTION : ONNX_GRAPH;
    for (uint32_t at = graph->first_node; at != TSW_NO_ID; at = ir->nodes.items[at].next)
        TSW_TRY(write_node(w, graph->is_function ? FUNCTION_NODE : GRAPH_NODE, at));
    for (uint32_t at = graph->first_initializer; at != TSW_NO_ID; at = ir->tensors.items[at].next)
        if (!ir->tensors.items[at].removed) TSW_TRY(write_tensor(w, GRAPH_INITIALIZER, at, true));
    TSW_TRY(write_declarations(w, id));
    if (!graph->source.at) tsw_pb_put_text(w->out, GRAPH_NAME, "body");
    held_parts parts = {.tensors = graph->other_tensors};
    tsw_pb rest = graph->source;
    for (tsw_pb_field field; tsw_pb_next(&rest, &field);)
        if (!is_modelled(kind, field.tag))
            TSW_TRY(copy_field(w, tsw_onnx_child(kind, field.tag), field, &parts));
    return TSW_OK;
}

tsw_status tsw_onnx_write(const tsw_onnx *onnx, tsw_bytes *out, tsw_error *error) {
    if (onnx->ir.failed) return tsw_no_memory(error);
    onnx_writer w = {&onnx->ir, out, (uint64_t)out->size + INT32_MAX, error};
    uint32_t function = 0;
    tsw_pb rest = onnx->message;
    for (tsw_pb_field field; tsw_pb_next(&rest, &field);) {
        if (field.tag == PB_BYTES(MODEL_GRAPH))
            TSW_TRY(write_nested(&w, MODEL_GRAPH, 0));
        else if (field.tag == PB_BYTES(MODEL_FUNCTION))
            TSW_TRY(write_nested(&w, MODEL_FUNCTION, ++function));
        else if (field.tag != PB_BYTES(MODEL_TRAINING))
            TSW_TRY(copy_bytes(&w, field.whole));
    }
    TSW_TRY(check_room(&w, 0));
    return tsw_bytes_status(out, error);
}
