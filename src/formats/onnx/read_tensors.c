#include "formats/onnx/read_tensors.h"

#include "base/arith.h"
#include "graph/edit/build.h"

// Leaves `*value` as it is if `text` is empty.
static bool parse_count(tsw_pb text, uint64_t *value) {
    if (tsw_pb_size(text)) *value = 0;
    for (; text.at != text.end; text.at++)
        if (*text.at < '0' || *text.at > '9' || !TSW_MUL(*value, 10, value) ||
            !TSW_ADD(*value, *text.at - '0', value))
            return false;
    return true;
}

// No name that we look for holds a NUL, so one that does is as good as none.
static const char *keep_name(tsw_ir *ir, tsw_pb text) {
    size_t size = tsw_pb_size(text);
    if (!size || memchr(text.at, 0, size)) return "";
    return tsw_ir_keep_text(ir, (const char *)text.at, size);
}

static ir_storage storage_of(tsw_ir *ir, const onnx_tensor *tensor) {
    if (!tensor->external)
        return (ir_storage){tensor->data.tag ? IR_MEMORY : IR_ENCODED,
                            .data = tensor->data.bytes.at};
    ir_storage storage = {IR_EXTERNAL, .location = keep_name(ir, tensor->location)};
    if (!parse_count(tensor->offset, &storage.offset) ||
        !parse_count(tensor->length, &storage.length))
        storage.offset = IR_NOT_A_NUMBER;
    return storage;
}

static void add_tensor(tsw_ir *ir, uint32_t subgraph, uint32_t initialized, tsw_pb message) {
    onnx_tensor parsed = tsw_onnx_parse_tensor(message);
    ir_tensor tensor = {parsed.spec.dtype, parsed.bytes, storage_of(ir, &parsed),
                        initialized,       subgraph,     .source = message};
    tsw_value single = {.spec = parsed.spec, .data_bytes = parsed.bytes};
    if (tensor.storage.place == IR_ENCODED && parsed.bytes <= sizeof(int64_t) &&
        !tsw_onnx_decode_varints(message, &ir->region, &single))
        ir->failed = true;
    tensor.decoded = single.data;
    tsw_ir_define_tensor(ir, tensor, initialized != TSW_NO_ID);
}

// Adds the tensors within a message, in the order in which the writer meets them again. With
// `adds_bodies` a graph becomes a subgraph; without, it is only one more message to look into.
static void add_parts(tsw_ir *ir, uint32_t subgraph, onnx_message kind, tsw_pb message,
                      bool adds_bodies) {
    if (kind == ONNX_TENSOR) {
        add_tensor(ir, subgraph, TSW_NO_ID, message);
    } else if (kind == ONNX_GRAPH && adds_bodies) {
        uint32_t body = tsw_ir_add_subgraph(ir);
        if (!ir->failed) ir->subgraph_details.items[body].source = message;
    } else if (kind < ONNX_TENSOR) {
        for (tsw_pb_field field; tsw_pb_next(&message, &field);)
            add_parts(ir, subgraph, tsw_onnx_child(kind, field.tag), field.bytes, adds_bodies);
    }
}

static void make_constant(tsw_onnx *onnx, uint32_t id, tsw_pb message) {
    tsw_value *value = &onnx->ir.values.items[id];
    onnx_tensor tensor = tsw_onnx_parse_tensor(message);
    tensor.spec.name = value->spec.name;
    tensor.spec.io = TSW_INTERNAL;
    *value = (tsw_value){tensor.spec, TSW_VALUE_CONSTANT, tensor.data.bytes.at, tensor.bytes};
    if (!TSW_ADD(onnx->info.weight_bytes, tensor.bytes, &onnx->info.weight_bytes))
        onnx->info.weight_bytes = UINT64_MAX;
    if (tensor.external) onnx->info.external_bytes += tensor.bytes;
    if (!value->data && !tensor.external &&
        !tsw_onnx_decode_varints(message, &onnx->ir.region, value))
        onnx->ir.failed = true;
}

void tsw_onnx_read_initializer(tsw_onnx *onnx, uint32_t value, tsw_pb message) {
    make_constant(onnx, value, message);
    add_tensor(&onnx->ir, onnx->ir.value_details.items[value].subgraph, value, message);
}

void tsw_onnx_read_sparse_value(tsw_onnx *onnx, uint32_t value, tsw_pb message) {
    make_constant(onnx, value, tsw_pb_bytes(message, SPARSE_VALUES));
    onnx->ir.values.items[value].data = NULL;
    onnx->ir.values.items[value].spec.rank = TSW_ANY;
}

void tsw_onnx_read_other_tensors(tsw_onnx *onnx, uint32_t subgraph) {
    tsw_ir *ir = &onnx->ir;
    ir_subgraph *graph = &ir->subgraph_details.items[subgraph];
    onnx_message kind = graph->is_function ? ONNX_FUNCTION : ONNX_GRAPH;
    uint32_t first = (uint32_t)ir->tensors.count;
    tsw_pb rest = graph->source;
    for (tsw_pb_field field; tsw_pb_next(&rest, &field);) {
        onnx_message inner = tsw_onnx_child(kind, field.tag);
        if (inner == ONNX_SPARSE || inner == ONNX_ATTRIBUTE)
            add_parts(ir, subgraph, inner, field.bytes, false);
    }
    graph->other_tensors = (ir_range){first, (uint32_t)ir->tensors.count - first};
}

// A single number that is absent is zero, and the last of several counts.
static void read_numbers(tsw_ir *ir, ir_attribute *attribute) {
    tsw_pb message = attribute->source;
    size_t count = attribute->kind == IR_INTS ? tsw_pb_ints(message, ATTRIBUTE_INTS, NULL, 0)
                   : attribute->kind == IR_FLOATS
                       ? tsw_pb_floats(message, ATTRIBUTE_FLOATS, NULL, 0)
                       : 1;
    bool is_float = attribute->kind == IR_FLOAT || attribute->kind == IR_FLOATS;
    void *items = tsw_ir_alloc(ir, count, is_float ? sizeof(float) : sizeof(int64_t));
    if (!items) return;
    if (attribute->kind == IR_INTS) tsw_pb_ints(message, ATTRIBUTE_INTS, items, count);
    if (attribute->kind == IR_FLOATS) tsw_pb_floats(message, ATTRIBUTE_FLOATS, items, count);
    if (attribute->kind == IR_INT)
        *(int64_t *)items = (int64_t)tsw_pb_last(message, PB_VARINT(ATTRIBUTE_INT)).number;
    if (attribute->kind == IR_FLOAT)
        tsw_pb_floats(tsw_pb_last(message, PB_FIXED32(ATTRIBUTE_FLOAT)).whole, ATTRIBUTE_FLOAT,
                      items, 1);
    attribute->items = items;
    attribute->count = (uint32_t)count;
}

static ir_attribute_kind kind_of(tsw_pb message) {
    if (tsw_pb_size(tsw_pb_bytes(message, ATTRIBUTE_REFERENCE))) return IR_OPAQUE;
    if (tsw_pb_count(message, PB_BYTES(ATTRIBUTE_TENSOR))) return IR_TENSOR;
    if (tsw_pb_count(message, PB_BYTES(ATTRIBUTE_GRAPH))) return IR_GRAPH;
    if (tsw_pb_size(message) > UINT32_MAX) return IR_OPAQUE;
    switch (tsw_pb_last(message, PB_VARINT(ATTRIBUTE_TYPE)).number) {
    case ONNX_KIND_INT: return IR_INT;
    case ONNX_KIND_INTS: return IR_INTS;
    case ONNX_KIND_FLOAT: return IR_FLOAT;
    case ONNX_KIND_FLOATS: return IR_FLOATS;
    case ONNX_KIND_STRING: return IR_STRING;
    default: return IR_OPAQUE;
    }
}

static ir_attribute read_attribute(tsw_ir *ir, uint32_t subgraph, tsw_pb message) {
    ir_attribute attribute = {keep_name(ir, tsw_pb_bytes(message, ATTRIBUTE_NAME)),
                              kind_of(message), .tensors.first = (uint32_t)ir->tensors.count,
                              .bodies.first = (uint32_t)ir->subgraphs.count, .source = message};
    add_parts(ir, subgraph, ONNX_ATTRIBUTE, message, true);
    attribute.tensors.count = (uint32_t)ir->tensors.count - attribute.tensors.first;
    attribute.bodies.count = (uint32_t)ir->subgraphs.count - attribute.bodies.first;
    if (attribute.kind == IR_STRING) {
        tsw_pb text = tsw_pb_bytes(message, ATTRIBUTE_STRING);
        attribute.items = text.at;
        attribute.count = (uint32_t)tsw_pb_size(text);
    } else if (attribute.kind >= IR_INT && attribute.kind <= IR_FLOATS) {
        read_numbers(ir, &attribute);
    }
    return attribute;
}

static void read_constant_node(tsw_onnx *onnx, uint32_t id, const ir_attribute *attribute) {
    tsw_ir *ir = &onnx->ir;
    tsw_value *value = &ir->values.items[id];
    value->kind = TSW_VALUE_CONSTANT;
    if (!attribute) return;
    if (attribute->kind == IR_TENSOR && attribute->tensors.count == 1) {
        ir_tensor *tensor = &ir->tensors.items[attribute->tensors.first];
        tensor->value = id;
        ir->value_details.items[id].tensor = attribute->tensors.first;
        make_constant(onnx, id, tensor->source);
    } else if (attribute->kind >= IR_INT && attribute->kind <= IR_FLOATS) {
        bool is_list = attribute->kind == IR_INTS || attribute->kind == IR_FLOATS;
        value->spec.dtype = attribute->kind <= IR_INTS ? TSW_I64 : TSW_F32;
        tsw_spec_set_shape(&value->spec, (tsw_shape){is_list, {attribute->count}});
        value->data = attribute->items;
        value->data_bytes = (uint64_t)attribute->count * (tsw_dtype_bits(value->spec.dtype) / 8);
    }
}

void tsw_onnx_read_attributes(tsw_onnx *onnx, uint32_t id) {
    tsw_ir *ir = &onnx->ir;
    ir_node *node = &ir->nodes.items[id];
    tsw_pb rest = node->source;
    size_t count = tsw_pb_count(rest, PB_BYTES(NODE_ATTRIBUTE));
    if (count) node->attributes = tsw_ir_alloc(ir, count, sizeof *node->attributes);
    uint32_t first_body = (uint32_t)ir->subgraphs.count;
    for (tsw_pb_field field; !ir->failed && tsw_pb_next(&rest, &field);)
        if (field.tag == PB_BYTES(NODE_ATTRIBUTE))
            node->attributes[node->attribute_count++] =
                read_attribute(ir, node->subgraph, field.bytes);
    tsw_ir_adopt_bodies(ir, id, (ir_range){first_body, (uint32_t)ir->subgraphs.count - first_body});
    tsw_ids outputs = ir->ops.items[id].outputs;
    if (!ir->failed && tsw_ir_is(ir, id, OP_Constant) && outputs.count == 1 &&
        outputs.ids[0] != TSW_NO_ID)
        read_constant_node(onnx, outputs.ids[0], count ? &node->attributes[count - 1] : NULL);
}
