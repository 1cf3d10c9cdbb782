// Builds a model's graph, resolving names through nested scopes.
//
// The framing has been validated, so no field needs a check here. A graph is read in two sweeps:
// the first defines every value, and the second connects nodes and enters their bodies, since a
// node may read what a later one writes. Each name has one meaning at a time, and leaving a graph
// puts back the meanings that it hid.
#include "base/arith.h"
#include "base/error.h"
#include "formats/onnx/read_tensors.h"
#include "graph/edit/build.h"
#include "tenstow/format.h"

typedef struct hidden_name {
    uint32_t name, value;
} hidden_name;

typedef struct onnx_reader {
    tsw_onnx *onnx;
    tsw_ir *ir;
    tsw_error *error;
    tsw_names functions; // Function N is subgraph N + 1.
    tsw_bytes key;
    TSW_ARRAY(uint32_t) meanings; // The value of each name.
    TSW_ARRAY(hidden_name) hidden;
    TSW_ARRAY(uint32_t) list; // The values of the node or the graph's end at hand.
} onnx_reader;

// What gives a value its name.
typedef enum name_giver { BY_INPUT, BY_INITIALIZER, BY_CONSTANT_NODE, BY_NODE } name_giver;

static tsw_status read_graph(onnx_reader *r, uint32_t id);

static tsw_status check_memory(const onnx_reader *r) {
    return r->ir->failed ? tsw_no_memory(r->error) : TSW_OK;
}

static tsw_status refuse_at(const onnx_reader *r, tsw_pb where, const char *cause) {
    return TSW_FAIL(r->error, TSW_ERR_FORMAT, "byte %s: %s",
                    TSW_COUNT(where.at - r->onnx->message.at), cause);
}

static tsw_status intern(onnx_reader *r, tsw_pb text, uint32_t *out_id) {
    size_t size = tsw_pb_size(text);
    if (size && memchr(text.at, 0, size)) return refuse_at(r, text, "a name holds a NUL");
    *out_id = tsw_ir_intern(r->ir, (const char *)text.at, size);
    return check_memory(r);
}

static tsw_status keep_text(onnx_reader *r, tsw_pb text, const char **out_text) {
    uint32_t id;
    TSW_TRY(intern(r, text, &id));
    *out_text = r->ir->names.texts.items[id];
    return TSW_OK;
}

static uint32_t look_up(const onnx_reader *r, tsw_pb name) {
    uint32_t id = tsw_names_find(&r->ir->names, (const char *)name.at, tsw_pb_size(name));
    return id < r->meanings.count ? r->meanings.items[id] : TSW_NO_ID;
}

// An input may repeat a name. As in ONNX Runtime, so may the constants of the main graph.
static tsw_status define(onnx_reader *r, tsw_pb name, uint32_t subgraph, name_giver giver,
                         uint32_t *out_value) {
    tsw_ir *ir = r->ir;
    uint32_t id;
    TSW_TRY(intern(r, name, &id));
    while (r->meanings.count <= id)
        if (!TSW_IR_PUSH(ir, r->meanings, TSW_NO_ID)) return tsw_no_memory(r->error);
    uint32_t before = *out_value = r->meanings.items[id];
    bool repeats = before != TSW_NO_ID && ir->value_details.items[before].subgraph == subgraph;
    if (repeats && giver == BY_INPUT) return TSW_OK;
    if (repeats) {
        if (subgraph || giver == BY_NODE || ir->values.items[before].kind != TSW_VALUE_CONSTANT)
            return TSW_FAIL(r->error, TSW_ERR_FORMAT, "byte %s: \"%s\" is defined twice",
                            TSW_COUNT(name.at ? name.at - r->onnx->message.at : 0),
                            ir->names.texts.items[id]);
        ir->value_details.items[before].ambiguous = true;
        if (giver == BY_INITIALIZER) return TSW_OK;
    }
    *out_value = r->meanings.items[id] = tsw_ir_define_value(ir, subgraph, id);
    if (!TSW_IR_PUSH(ir, r->hidden, (hidden_name){id, before})) return tsw_no_memory(r->error);
    ir->value_details.items[*out_value].ambiguous = repeats;
    return TSW_OK;
}

static tsw_status use(onnx_reader *r, tsw_pb name, uint32_t *out_value) {
    *out_value = look_up(r, name);
    if (*out_value != TSW_NO_ID) return TSW_OK;
    return TSW_FAIL(r->error, TSW_ERR_FORMAT, "\"%.*s\" is used but never defined",
                    (int)TSW_MIN(tsw_pb_size(name), 200), name.at ? (const char *)name.at : "");
}

static tsw_status add_to_list(onnx_reader *r, uint32_t value) {
    if (r->list.count == TSW_ONNX_MAX_ITEMS)
        return TSW_FAIL(r->error, TSW_ERR_LIMIT, "a list of more than %s values",
                        TSW_COUNT(TSW_ONNX_MAX_ITEMS));
    return TSW_IR_PUSH(r->ir, r->list, value) ? TSW_OK : tsw_no_memory(r->error);
}

// Lasts until the list is added to again.
static tsw_ids take_list(onnx_reader *r) {
    tsw_ids list = {r->list.items, (uint32_t)r->list.count};
    r->list.count = 0;
    return list;
}

static tsw_pb standard_as_empty(tsw_pb domain) {
    return tsw_pb_is(domain, "ai.onnx") ? (tsw_pb){0} : domain;
}

static tsw_status make_function_key(onnx_reader *r, tsw_pb domain, tsw_pb name, tsw_pb overload) {
    r->key.size = 0;
    const tsw_pb parts[] = {standard_as_empty(domain), name, overload};
    for (size_t i = 0; i < TSW_LENGTH(parts); i++) {
        tsw_pb_put_raw(&r->key, parts[i]);
        tsw_bytes_puts(&r->key, "\n");
    }
    return tsw_bytes_status(&r->key, r->error);
}

// All of a node but what it reads.
static tsw_status declare_node(onnx_reader *r, tsw_pb message, uint32_t subgraph) {
    tsw_ir *ir = r->ir;
    tsw_pb type = {0}, name = {0}, domain = {0}, overload = {0};
    tsw_pb_field field;
    for (tsw_pb rest = message; tsw_pb_next(&rest, &field);) {
        if (field.tag == PB_BYTES(NODE_TYPE)) type = field.bytes;
        if (field.tag == PB_BYTES(NODE_NAME)) name = field.bytes;
        if (field.tag == PB_BYTES(NODE_DOMAIN)) domain = standard_as_empty(field.bytes);
        if (field.tag == PB_BYTES(NODE_OVERLOAD)) overload = field.bytes;
    }
    const char *type_text, *domain_text;
    TSW_TRY(keep_text(r, type, &type_text));
    TSW_TRY(keep_text(r, domain, &domain_text));
    const ir_operator *constant = tsw_operator_get(OP_Constant);
    name_giver giver =
        !*domain_text && tsw_pb_is(type, constant->type) ? BY_CONSTANT_NODE : BY_NODE;
    for (tsw_pb rest = message; tsw_pb_next(&rest, &field);) {
        if (field.tag != PB_BYTES(NODE_OUTPUT)) continue;
        uint32_t value = TSW_NO_ID;
        if (tsw_pb_size(field.bytes)) TSW_TRY(define(r, field.bytes, subgraph, giver, &value));
        TSW_TRY(add_to_list(r, value));
    }
    uint32_t id = tsw_ir_define_node(ir, subgraph, TSW_NO_ID, domain_text, type_text, take_list(r));
    TSW_TRY(check_memory(r));
    ir->nodes.items[id].source = message;
    if (tsw_pb_size(name)) {
        ir->ops.items[id].name =
            tsw_region_text(&ir->region, (const char *)name.at, tsw_pb_size(name));
        if (!ir->ops.items[id].name) return tsw_no_memory(r->error);
    }
    if (r->functions.texts.count) {
        TSW_TRY(make_function_key(r, domain, type, overload));
        uint32_t function = tsw_names_find(&r->functions, r->key.data, r->key.size);
        if (function != TSW_NO_ID) tsw_ir_set_call(ir, id, function + 1);
    }
    tsw_onnx_read_attributes(r->onnx, id);
    return check_memory(r);
}

static tsw_status connect_node(onnx_reader *r, uint32_t id) {
    tsw_op op = r->ir->ops.items[id];
    tsw_pb message = r->ir->nodes.items[id].source;
    for (tsw_pb_field field; tsw_pb_next(&message, &field);) {
        if (field.tag != PB_BYTES(NODE_INPUT)) continue;
        uint32_t value = TSW_NO_ID;
        tsw_status status = tsw_pb_size(field.bytes) ? use(r, field.bytes, &value) : TSW_OK;
        if (status)
            return TSW_FAIL_IN(r->error, status, "%s node \"%s\"", op.type, op.name ? op.name : "");
        TSW_TRY(add_to_list(r, value));
    }
    tsw_ir_connect_node(r->ir, id, take_list(r));
    for (uint32_t i = r->ir->nodes.items[id].shown.is_call; i < op.subgraphs.count; i++)
        TSW_TRY(read_graph(r, op.subgraphs.ids[i]));
    return check_memory(r);
}

static tsw_status read_initializer(onnx_reader *r, tsw_pb_field field, uint32_t subgraph) {
    bool sparse = field.tag == PB_BYTES(GRAPH_SPARSE_INITIALIZER);
    tsw_pb tensor = sparse ? tsw_pb_bytes(field.bytes, SPARSE_VALUES) : field.bytes;
    uint32_t value;
    TSW_TRY(define(r, tsw_pb_bytes(tensor, TENSOR_NAME), subgraph, BY_INITIALIZER, &value));
    (sparse ? tsw_onnx_read_sparse_value : tsw_onnx_read_initializer)(r->onnx, value, field.bytes);
    return check_memory(r);
}

// Gives a value the type in a ValueInfoProto, unless it has one.
static tsw_status set_type(onnx_reader *r, uint32_t value, tsw_pb info) {
    tsw_ir *ir = r->ir;
    if (value == TSW_NO_ID || ir->values.items[value].spec.dtype) return TSW_OK;
    return tsw_onnx_parse_type(tsw_pb_bytes(info, VALUE_TYPE), &ir->region,
                               &ir->values.items[value].spec,
                               &ir->value_details.items[value].obstacle)
               ? TSW_OK
               : tsw_no_memory(r->error);
}

// A graph lists ValueInfoProtos, and a function bare names.
static tsw_status read_ends(onnx_reader *r, uint32_t id, tsw_io io) {
    ir_subgraph *graph = &r->ir->subgraph_details.items[id];
    bool typed = !graph->is_function;
    uint32_t tag = PB_BYTES((typed ? GRAPH_INPUT : FUNCTION_INPUT) + (io == TSW_OUTPUT));
    tsw_pb_field field;
    for (tsw_pb rest = graph->source; tsw_pb_next(&rest, &field);) {
        if (field.tag != tag) continue;
        tsw_pb name = typed ? tsw_pb_bytes(field.bytes, VALUE_NAME) : field.bytes;
        uint32_t value;
        TSW_TRY(io == TSW_INPUT ? define(r, name, id, BY_INPUT, &value) : use(r, name, &value));
        tsw_value *found = &r->ir->values.items[value];
        // A body's caller overrides the initializer.
        if (io == TSW_INPUT && id) *found = (tsw_value){.spec = found->spec};
        if (typed) TSW_TRY(set_type(r, value, field.bytes));
        TSW_TRY(add_to_list(r, value));
    }
    tsw_ir_set_ends(r->ir, id, io, take_list(r));
    TSW_TRY(check_memory(r));
    ir_declaration *end = io == TSW_INPUT ? graph->inputs.items : graph->outputs.items;
    for (tsw_pb rest = graph->source; tsw_pb_next(&rest, &field);)
        if (field.tag == tag) end++->source = field.bytes;
    return TSW_OK;
}

static tsw_status read_hint(onnx_reader *r, tsw_pb info, uint32_t subgraph) {
    ir_declaration hint = {look_up(r, tsw_pb_bytes(info, VALUE_NAME)), info};
    if (!TSW_IR_PUSH(r->ir, r->ir->subgraph_details.items[subgraph].hints, hint))
        return tsw_no_memory(r->error);
    return set_type(r, hint.value, info);
}

static tsw_status read_graph(onnx_reader *r, uint32_t id) {
    tsw_ir *ir = r->ir;
    tsw_pb message = ir->subgraph_details.items[id].source;
    onnx_message kind = ir->subgraph_details.items[id].is_function ? ONNX_FUNCTION : ONNX_GRAPH;
    size_t hidden_before = r->hidden.count;
    tsw_pb_field field;
    for (tsw_pb rest = message; tsw_pb_next(&rest, &field);) {
        onnx_message inner = tsw_onnx_child(kind, field.tag);
        if (inner == ONNX_TENSOR || inner == ONNX_SPARSE) TSW_TRY(read_initializer(r, field, id));
    }
    tsw_onnx_read_other_tensors(r->onnx, id);
    TSW_TRY(read_ends(r, id, TSW_INPUT));
    uint32_t first_node = (uint32_t)ir->nodes.count;
    for (tsw_pb rest = message; tsw_pb_next(&rest, &field);)
        if (tsw_onnx_child(kind, field.tag) == ONNX_NODE) TSW_TRY(declare_node(r, field.bytes, id));
    uint32_t end_node = (uint32_t)ir->nodes.count;
    TSW_TRY(read_ends(r, id, TSW_OUTPUT));
    for (tsw_pb rest = message; kind == ONNX_GRAPH && tsw_pb_next(&rest, &field);)
        if (field.tag == PB_BYTES(GRAPH_VALUE_INFO)) TSW_TRY(read_hint(r, field.bytes, id));
    for (uint32_t node = first_node; node < end_node; node++) TSW_TRY(connect_node(r, node));
    while (r->hidden.count > hidden_before) {
        hidden_name last = r->hidden.items[--r->hidden.count];
        r->meanings.items[last.name] = last.value;
    }
    return TSW_OK;
}

static tsw_status declare_graph(onnx_reader *r, tsw_pb message, bool is_function) {
    uint32_t id = tsw_ir_add_subgraph(r->ir);
    TSW_TRY(check_memory(r));
    r->ir->subgraph_details.items[id].source = message;
    r->ir->subgraph_details.items[id].is_function = is_function;
    if (!is_function) return TSW_OK;
    TSW_TRY(make_function_key(r, tsw_pb_bytes(message, FUNCTION_DOMAIN),
                              tsw_pb_bytes(message, FUNCTION_NAME),
                              tsw_pb_bytes(message, FUNCTION_OVERLOAD)));
    uint32_t function = tsw_names_intern(&r->functions, r->key.data, r->key.size);
    if (function == TSW_NO_ID) return tsw_no_memory(r->error);
    return function + 1 == id ? TSW_OK : refuse_at(r, message, "a function is defined twice");
}

static tsw_status read_model(onnx_reader *r) {
    tsw_onnx *onnx = r->onnx;
    TSW_TRY(keep_text(r, tsw_pb_bytes(onnx->message, MODEL_PRODUCER), &onnx->info.producer));
    TSW_TRY(declare_graph(r, tsw_pb_bytes(onnx->message, MODEL_GRAPH), false));
    tsw_pb_field field;
    for (tsw_pb rest = onnx->message; tsw_pb_next(&rest, &field);) {
        if (field.tag == PB_VARINT(MODEL_IR_VERSION)) onnx->info.ir_version = (int64_t)field.number;
        if (field.tag == PB_BYTES(MODEL_FUNCTION)) TSW_TRY(declare_graph(r, field.bytes, true));
        if (field.tag == PB_BYTES(MODEL_OPSET) &&
            !tsw_pb_size(standard_as_empty(tsw_pb_bytes(field.bytes, OPSET_DOMAIN))))
            onnx->info.opset = (int64_t)tsw_pb_last(field.bytes, PB_VARINT(OPSET_VERSION)).number;
    }
    r->ir->opset = onnx->info.opset;
    for (uint32_t id = 0; id <= r->functions.texts.count; id++) TSW_TRY(read_graph(r, id));
    for (size_t i = 0; i < r->ir->values.count; i++)
        if (r->ir->value_details.items[i].ambiguous) r->ir->values.items[i].data = NULL;
    return TSW_OK;
}

tsw_status tsw_onnx_read(const void *data, size_t size, const tsw_allocator *allocator,
                         tsw_onnx **out_onnx, tsw_error *error) {
    *out_onnx = NULL;
    onnx_counts counts;
    tsw_pb message = {data, size ? (const uint8_t *)data + size : data};
    tsw_status status = tsw_onnx_validate(message, &counts, error);
    // A model has no signature, so look for another format's only when this is no model.
    if (status == TSW_ERR_FORMAT) TSW_TRY(tsw_format_expect(data, size, TSW_FORMAT_ONNX, error));
    TSW_TRY(status);

    tsw_onnx *onnx = TSW_NEW(allocator, tsw_onnx, 1);
    if (!onnx) return tsw_no_memory(error);
    onnx->message = message;
    tsw_ir_init(&onnx->ir, allocator);
    tsw_ir_reserve(&onnx->ir, counts.values, counts.nodes, counts.graphs);
    tsw_allocator kept = tsw_allocator_keep(allocator);
    onnx_reader r = {onnx, &onnx->ir, error, .functions.region.allocator = kept,
                     .key.allocator = kept};
    status = read_model(&r);
    void *arrays[] = {r.meanings.items, r.hidden.items, r.list.items};
    for (size_t i = 0; i < TSW_LENGTH(arrays); i++) tsw_free(allocator, arrays[i]);
    tsw_names_release(&r.functions);
    tsw_bytes_release(&r.key);
    if (!status) status = tsw_ir_settle(&onnx->ir, error);
    if (status)
        tsw_onnx_destroy(onnx);
    else
        *out_onnx = onnx;
    return status;
}

void tsw_onnx_destroy(tsw_onnx *onnx) {
    if (!onnx) return;
    tsw_ir_release(&onnx->ir);
    tsw_free(&onnx->ir.region.allocator, onnx);
}
