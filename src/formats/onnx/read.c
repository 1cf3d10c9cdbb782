// Builds a model's graph: resolves names through nested scopes, and puts nodes in running order.
#include "base/arith.h"
#include "base/error.h"
#include "formats/onnx/model.h"
#include "tenstow/format.h"

// A graph being read.
typedef struct scope {
    uint32_t op; // The node being read.
    TSW_ARRAY(uint32_t) outer_reads;
} scope;

typedef struct reader {
    tsw_onnx *onnx;
    tsw_error *error;
    tsw_names functions; // Function N is subgraph N + 1.
    tsw_bytes key;
    uint32_t outermost; // The depth of the outermost graph in sight: a function sees no caller.
    scope scopes[TSW_ONNX_MAX_NESTING + 1];
} reader;

#define ALLOCATOR(r) (&(r)->onnx->region.allocator)

static tsw_status read_graph(reader *r, onnx_message kind, tsw_pb message, uint32_t id,
                             uint32_t depth);

static tsw_pb text_field(tsw_pb message, uint32_t number) {
    return tsw_pb_last(message, PB_BYTES(number)).bytes;
}

static tsw_status intern(reader *r, tsw_pb text, uint32_t *out_id) {
    tsw_onnx *onnx = r->onnx;
    size_t size = tsw_pb_size(text);
    if (size && memchr(text.at, 0, size))
        return TSW_FAIL(r->error, TSW_ERR_FORMAT, "byte %s: a name holds a NUL",
                        TSW_COUNT(text.at - onnx->message.at));
    *out_id = tsw_names_intern(&onnx->names, size ? (const char *)text.at : "", size);
    if (*out_id == TSW_NO_ID ||
        (*out_id == onnx->meanings.count && !TSW_PUSH(ALLOCATOR(r), onnx->meanings, TSW_NO_ID)))
        return tsw_no_memory(r->error);
    return TSW_OK;
}

static tsw_status keep_text(reader *r, tsw_pb text, const char **out_text) {
    uint32_t id;
    TSW_TRY(intern(r, text, &id));
    *out_text = r->onnx->names.texts.items[id];
    return TSW_OK;
}

static uint32_t look_up(const reader *r, tsw_pb name) {
    const tsw_onnx *onnx = r->onnx;
    uint32_t id = tsw_names_find(&onnx->names, (const char *)name.at, tsw_pb_size(name));
    uint32_t value = id == TSW_NO_ID ? id : onnx->meanings.items[id];
    return value != TSW_NO_ID && onnx->details[value].depth >= r->outermost ? value : TSW_NO_ID;
}

// Inputs and initializers may repeat each other's names. A node's output may repeat none.
static tsw_status define(reader *r, tsw_pb name, uint32_t depth, uint32_t producer,
                         uint32_t *out_value) {
    tsw_onnx *onnx = r->onnx;
    uint32_t id;
    TSW_TRY(intern(r, name, &id));
    const char *text = onnx->names.texts.items[id];
    uint32_t before = *out_value = onnx->meanings.items[id];
    if (before != TSW_NO_ID && onnx->details[before].depth == depth)
        return producer == TSW_NO_ID
                   ? TSW_OK
                   : TSW_FAIL(r->error, TSW_ERR_FORMAT, "byte %s: \"%s\" is defined twice",
                              TSW_COUNT(name.at - onnx->message.at), text);
    *out_value = onnx->meanings.items[id] = onnx->graph.value_count++;
    onnx->values[*out_value].spec = (tsw_spec){.name = text, .rank = TSW_ANY};
    onnx->details[*out_value] = (onnx_value){NULL, producer, id, before, TSW_NO_ID, depth};
    return TSW_OK;
}

static tsw_status use(reader *r, tsw_pb name, uint32_t depth, uint32_t *out_value) {
    *out_value = look_up(r, name);
    if (*out_value == TSW_NO_ID)
        return TSW_FAIL(r->error, TSW_ERR_FORMAT, "\"%.*s\" is used but never defined",
                        (int)TSW_MIN(tsw_pb_size(name), 200), name.at ? (const char *)name.at : "");
    onnx_value *value = &r->onnx->details[*out_value];
    scope *owner = &r->scopes[value->depth];
    if (value->depth == depth || value->outer_reader == owner->op) return TSW_OK;
    value->outer_reader = owner->op;
    return TSW_PUSH(ALLOCATOR(r), owner->outer_reads, *out_value) ? TSW_OK
                                                                  : tsw_no_memory(r->error);
}

// Gives `list` room for `count` ids, and none yet.
static tsw_status reserve_ids(reader *r, size_t count, tsw_ids *list) {
    if (count > TSW_ONNX_MAX_ITEMS)
        return TSW_FAIL(r->error, TSW_ERR_LIMIT, "a list of more than %s values",
                        TSW_COUNT(TSW_ONNX_MAX_ITEMS));
    *list = (tsw_ids){tsw_region_alloc(&r->onnx->region, count, sizeof(uint32_t)), 0};
    return list->ids ? TSW_OK : tsw_no_memory(r->error);
}

static void add_id(tsw_ids *list, uint32_t id) { ((uint32_t *)list->ids)[list->count++] = id; }

static tsw_pb standard_as_empty(tsw_pb domain) {
    return tsw_pb_is(domain, "ai.onnx") ? (tsw_pb){0} : domain;
}

static tsw_status make_function_key(reader *r, tsw_pb domain, tsw_pb name, tsw_pb overload) {
    r->key.size = 0;
    const tsw_pb parts[] = {standard_as_empty(domain), name, overload};
    for (size_t i = 0; i < TSW_LENGTH(parts); i++) {
        tsw_pb_put_raw(&r->key, parts[i]);
        tsw_bytes_puts(&r->key, "\n");
    }
    return tsw_bytes_status(&r->key, r->error);
}

static bool is_view(const char *type) {
    static const char *const views[] = {"Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"};
    for (size_t i = 0; i < TSW_LENGTH(views); i++)
        if (!strcmp(type, views[i])) return true;
    return false;
}

// All of a node but what it reads, which a later node may define.
static tsw_status declare_node(reader *r, tsw_pb message, uint32_t id, uint32_t depth) {
    tsw_onnx *onnx = r->onnx;
    tsw_op *op = &onnx->ops[id];
    onnx_node *node = &onnx->nodes[id];
    node->message = message;
    TSW_TRY(reserve_ids(r, tsw_pb_count(message, PB_BYTES(NODE_OUTPUT)), &op->outputs));
    tsw_pb type = {0}, name = {0}, domain = {0}, overload = {0}, attribute = {0};
    for (tsw_pb_field field; tsw_pb_next(&message, &field);) {
        uint32_t value = TSW_NO_ID;
        switch (field.tag) {
        case PB_BYTES(NODE_TYPE): type = field.bytes; break;
        case PB_BYTES(NODE_NAME): name = field.bytes; break;
        case PB_BYTES(NODE_DOMAIN): domain = standard_as_empty(field.bytes); break;
        case PB_BYTES(NODE_OVERLOAD): overload = field.bytes; break;
        case PB_BYTES(NODE_ATTRIBUTE): attribute = field.bytes; break;
        case PB_BYTES(NODE_OUTPUT):
            if (tsw_pb_size(field.bytes)) TSW_TRY(define(r, field.bytes, depth, id, &value));
            add_id(&op->outputs, value);
            break;
        default: break;
        }
    }
    TSW_TRY(keep_text(r, type, &op->type));
    TSW_TRY(keep_text(r, domain, &node->shown.domain));
    if (tsw_pb_size(name)) {
        op->name = tsw_region_text(&onnx->region, (const char *)name.at, tsw_pb_size(name));
        if (!op->name) return tsw_no_memory(r->error);
    }
    if (r->functions.texts.count) {
        TSW_TRY(make_function_key(r, domain, type, overload));
        uint32_t function = tsw_names_find(&r->functions, r->key.data, r->key.size);
        node->shown.is_call = function != TSW_NO_ID;
        if (node->shown.is_call) {
            TSW_TRY(reserve_ids(r, 1, &op->subgraphs));
            add_id(&op->subgraphs, function + 1);
        }
    }
    if (node->shown.is_call || *node->shown.domain) return TSW_OK;
    if (is_view(op->type)) op->kind = TSW_OP_VIEW;
    if (strcmp(op->type, "Constant") || op->outputs.count != 1 || op->outputs.ids[0] == TSW_NO_ID)
        return TSW_OK;
    return tsw_onnx_parse_constant(ONNX_ATTRIBUTE, attribute, &onnx->region,
                                   &onnx->values[op->outputs.ids[0]], &onnx->info)
               ? TSW_OK
               : tsw_no_memory(r->error);
}

static tsw_status read_bodies(reader *r, uint32_t id, size_t count, uint32_t depth) {
    tsw_onnx *onnx = r->onnx;
    onnx_node *node = &onnx->nodes[id];
    tsw_ids *bodies = &onnx->ops[id].subgraphs, called = *bodies;
    TSW_TRY(reserve_ids(r, called.count + count, bodies));
    if (called.count) add_id(bodies, called.ids[0]);
    scope *here = &r->scopes[depth];
    here->op = id;
    here->outer_reads.count = 0;
    tsw_pb message = node->message;
    for (tsw_pb_field attribute, field; tsw_pb_next(&message, &attribute);) {
        if (attribute.tag != PB_BYTES(NODE_ATTRIBUTE)) continue;
        while (tsw_pb_next(&attribute.bytes, &field)) {
            if (tsw_onnx_child(ONNX_ATTRIBUTE, field.tag) != ONNX_GRAPH) continue;
            uint32_t body = onnx->graph.subgraph_count++;
            add_id(bodies, body);
            TSW_TRY(read_graph(r, ONNX_GRAPH, field.bytes, body, depth + 1));
        }
    }
    TSW_TRY(reserve_ids(r, here->outer_reads.count, &node->shown.outer_reads));
    for (size_t i = 0; i < here->outer_reads.count; i++)
        add_id(&node->shown.outer_reads, here->outer_reads.items[i]);
    return TSW_OK;
}

static tsw_status connect_node(reader *r, uint32_t id, uint32_t depth) {
    tsw_op *op = &r->onnx->ops[id];
    tsw_pb message = r->onnx->nodes[id].message;
    TSW_TRY(reserve_ids(r, tsw_pb_count(message, PB_BYTES(NODE_INPUT)), &op->inputs));
    size_t bodies = 0;
    for (tsw_pb_field field, part; tsw_pb_next(&message, &field);) {
        if (field.tag == PB_BYTES(NODE_INPUT)) {
            uint32_t value = TSW_NO_ID;
            tsw_status status =
                tsw_pb_size(field.bytes) ? use(r, field.bytes, depth, &value) : TSW_OK;
            if (status)
                return TSW_FAIL_IN(r->error, status, "%s node \"%s\"", op->type,
                                   op->name ? op->name : "");
            add_id(&op->inputs, value);
        } else if (field.tag == PB_BYTES(NODE_ATTRIBUTE)) {
            while (tsw_pb_next(&field.bytes, &part))
                bodies += tsw_onnx_child(ONNX_ATTRIBUTE, part.tag) == ONNX_GRAPH;
        }
    }
    return bodies ? read_bodies(r, id, bodies, depth) : TSW_OK;
}

// The node of `graph`, counted from its first, that writes the `index`th value that `op` reads.
// False when there are no more values. `*out_writer` is past the last node if none writes it.
static bool find_writer(const tsw_onnx *onnx, const tsw_subgraph *graph, uint32_t op,
                        uint32_t index, uint32_t *out_writer) {
    tsw_ids list = onnx->ops[graph->first_op + op].inputs;
    if (index >= list.count) {
        index -= list.count;
        list = onnx->nodes[graph->first_op + op].shown.outer_reads;
        if (index >= list.count) return false;
    }
    *out_writer = tsw_onnx_producer(onnx, list.ids[index]) - graph->first_op;
    return true;
}

typedef struct visit {
    uint32_t next_read, parent, place;
    bool open, placed;
} visit;

// Depth first, so that nodes which are in order stay as they are.
static tsw_status place_nodes(reader *r, const tsw_subgraph *graph, visit *visits) {
    uint32_t placed = 0;
    for (uint32_t root = 0; root < graph->op_count; root++) {
        if (visits[root].placed) continue;
        visits[root] = (visit){.parent = TSW_NO_ID, .open = true};
        for (uint32_t op = root, writer; op != TSW_NO_ID;) {
            if (!find_writer(r->onnx, graph, op, visits[op].next_read++, &writer)) {
                visits[op].placed = true;
                visits[op].place = placed++;
                op = visits[op].parent;
            } else if (writer < graph->op_count && !visits[writer].placed) {
                const tsw_op *node = &r->onnx->ops[graph->first_op + writer];
                if (visits[writer].open)
                    return TSW_FAIL(r->error, TSW_ERR_FORMAT,
                                    "%s node \"%s\" depends on its own output", node->type,
                                    node->name ? node->name : "");
                visits[writer] = (visit){.parent = op, .open = true};
                op = writer;
            }
        }
    }
    return TSW_OK;
}

// ONNX asks for sorted nodes, but ONNX Runtime does not, and its own tools write them unsorted.
static tsw_status sort_nodes(reader *r, const tsw_subgraph *graph) {
    visit *visits = TSW_NEW(ALLOCATOR(r), visit, graph->op_count);
    if (!visits) return tsw_no_memory(r->error);
    tsw_status status = place_nodes(r, graph, visits);
    tsw_op *ops = r->onnx->ops + graph->first_op;
    onnx_node *nodes = r->onnx->nodes + graph->first_op;
    for (uint32_t i = 0; !status && i < graph->op_count; i++) {
        for (uint32_t to; (to = visits[i].place) != i;) {
            tsw_op op = ops[to];
            onnx_node node = nodes[to];
            ops[to] = ops[i], ops[i] = op;
            nodes[to] = nodes[i], nodes[i] = node;
            visits[i].place = visits[to].place, visits[to].place = to;
        }
        for (uint32_t k = 0; k < ops[i].outputs.count; k++)
            if (ops[i].outputs.ids[k] != TSW_NO_ID)
                r->onnx->details[ops[i].outputs.ids[k]].producer = graph->first_op + i;
    }
    tsw_free(ALLOCATOR(r), visits);
    return status;
}

static tsw_status read_initializer(reader *r, tsw_pb_field field, uint32_t depth) {
    tsw_onnx *onnx = r->onnx;
    bool sparse = field.tag == PB_BYTES(GRAPH_SPARSE_INITIALIZER);
    tsw_pb tensor = sparse ? text_field(field.bytes, SPARSE_VALUES) : field.bytes;
    uint32_t id;
    TSW_TRY(define(r, text_field(tensor, TENSOR_NAME), depth, TSW_NO_ID, &id));
    tsw_value *value = &onnx->values[id];
    if (!tsw_onnx_parse_constant(ONNX_TENSOR, tensor, &onnx->region, value, &onnx->info))
        return tsw_no_memory(r->error);
    if (sparse) {
        value->data = NULL;
        value->spec.rank = TSW_ANY;
    }
    return TSW_OK;
}

// Gives a value the type in a ValueInfoProto, unless it has one.
static tsw_status set_type(reader *r, uint32_t value, tsw_pb info) {
    tsw_onnx *onnx = r->onnx;
    if (value == TSW_NO_ID || onnx->values[value].spec.dtype) return TSW_OK;
    return tsw_onnx_parse_type(text_field(info, VALUE_TYPE), &onnx->region,
                               &onnx->values[value].spec, &onnx->details[value].obstacle)
               ? TSW_OK
               : tsw_no_memory(r->error);
}

// A graph lists ValueInfoProtos, and a function bare names.
static tsw_status read_ends(reader *r, onnx_message kind, tsw_pb message, uint32_t depth, tsw_io io,
                            tsw_ids *list) {
    bool typed = kind == ONNX_GRAPH;
    uint32_t tag = PB_BYTES((typed ? GRAPH_INPUT : FUNCTION_INPUT) + (io == TSW_OUTPUT));
    TSW_TRY(reserve_ids(r, tsw_pb_count(message, tag), list));
    for (tsw_pb_field field; tsw_pb_next(&message, &field);) {
        if (field.tag != tag) continue;
        tsw_pb name = typed ? text_field(field.bytes, VALUE_NAME) : field.bytes;
        uint32_t value;
        TSW_TRY(io == TSW_INPUT ? define(r, name, depth, TSW_NO_ID, &value)
                                : use(r, name, depth, &value));
        tsw_value *found = &r->onnx->values[value];
        bool constant = found->kind == TSW_VALUE_CONSTANT;
        if (io == TSW_INPUT && constant && !depth) continue;
        // A body's caller overrides the initializer.
        if (io == TSW_INPUT && constant) *found = (tsw_value){.spec = found->spec};
        if (typed) TSW_TRY(set_type(r, value, field.bytes));
        add_id(list, value);
    }
    return TSW_OK;
}

static tsw_status read_graph(reader *r, onnx_message kind, tsw_pb message, uint32_t id,
                             uint32_t depth) {
    tsw_onnx *onnx = r->onnx;
    tsw_subgraph *graph = &onnx->subgraphs[id];
    uint32_t first_value = onnx->graph.value_count;
    tsw_pb_field field;
    for (tsw_pb rest = message; tsw_pb_next(&rest, &field);) {
        onnx_message inner = tsw_onnx_child(kind, field.tag);
        if (inner == ONNX_TENSOR || inner == ONNX_SPARSE)
            TSW_TRY(read_initializer(r, field, depth));
    }
    TSW_TRY(read_ends(r, kind, message, depth, TSW_INPUT, &graph->inputs));
    graph->first_op = onnx->graph.op_count;
    for (tsw_pb rest = message; tsw_pb_next(&rest, &field);)
        if (tsw_onnx_child(kind, field.tag) == ONNX_NODE)
            TSW_TRY(declare_node(r, field.bytes, onnx->graph.op_count++, depth));
    graph->op_count = onnx->graph.op_count - graph->first_op;
    uint32_t end_value = onnx->graph.value_count;
    TSW_TRY(read_ends(r, kind, message, depth, TSW_OUTPUT, &graph->outputs));
    for (tsw_pb rest = message; kind == ONNX_GRAPH && tsw_pb_next(&rest, &field);)
        if (field.tag == PB_BYTES(GRAPH_VALUE_INFO))
            TSW_TRY(set_type(r, look_up(r, text_field(field.bytes, VALUE_NAME)), field.bytes));
    for (uint32_t i = 0; i < graph->op_count; i++)
        TSW_TRY(connect_node(r, graph->first_op + i, depth));
    for (uint32_t value = first_value; value < end_value; value++) {
        if (depth) onnx->meanings.items[onnx->details[value].name] = onnx->details[value].shadowed;
        onnx->values[value].spec.io = TSW_INTERNAL;
    }
    return sort_nodes(r, graph);
}

static tsw_status declare_function(reader *r, tsw_pb message) {
    TSW_TRY(make_function_key(r, text_field(message, FUNCTION_DOMAIN),
                              text_field(message, FUNCTION_NAME),
                              text_field(message, FUNCTION_OVERLOAD)));
    uint32_t function = tsw_names_intern(&r->functions, r->key.data, r->key.size);
    if (function == TSW_NO_ID) return tsw_no_memory(r->error);
    if (function + 1 == r->onnx->graph.subgraph_count++) return TSW_OK;
    return TSW_FAIL(r->error, TSW_ERR_FORMAT, "byte %s: a function is defined twice",
                    TSW_COUNT(message.at - r->onnx->message.at));
}

static tsw_status read_model(reader *r, const onnx_counts *counts) {
    tsw_onnx *onnx = r->onnx;
    onnx->values = TSW_NEW(ALLOCATOR(r), tsw_value, counts->values);
    onnx->details = TSW_NEW(ALLOCATOR(r), onnx_value, counts->values);
    onnx->ops = TSW_NEW(ALLOCATOR(r), tsw_op, counts->nodes);
    onnx->nodes = TSW_NEW(ALLOCATOR(r), onnx_node, counts->nodes);
    onnx->subgraphs = TSW_NEW(ALLOCATOR(r), tsw_subgraph, counts->graphs);
    if (!onnx->values || !onnx->details || !onnx->ops || !onnx->nodes || !onnx->subgraphs)
        return tsw_no_memory(r->error);
    onnx->graph = (tsw_graph){onnx->values, onnx->ops, onnx->subgraphs, 0, 0, 1};

    TSW_TRY(keep_text(r, text_field(onnx->message, MODEL_PRODUCER), &onnx->info.producer));
    tsw_pb_field field;
    for (tsw_pb rest = onnx->message; tsw_pb_next(&rest, &field);) {
        if (field.tag == PB_VARINT(MODEL_IR_VERSION)) onnx->info.ir_version = (int64_t)field.number;
        if (field.tag == PB_BYTES(MODEL_FUNCTION)) TSW_TRY(declare_function(r, field.bytes));
        if (field.tag == PB_BYTES(MODEL_OPSET) &&
            !tsw_pb_size(standard_as_empty(text_field(field.bytes, OPSET_DOMAIN))))
            onnx->info.opset = (int64_t)tsw_pb_last(field.bytes, PB_VARINT(OPSET_VERSION)).number;
    }
    TSW_TRY(read_graph(r, ONNX_GRAPH, text_field(onnx->message, MODEL_GRAPH), 0, 0));
    r->outermost = 1;
    uint32_t function = 0;
    for (tsw_pb rest = onnx->message; tsw_pb_next(&rest, &field);)
        if (field.tag == PB_BYTES(MODEL_FUNCTION))
            TSW_TRY(read_graph(r, ONNX_FUNCTION, field.bytes, ++function, 1));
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
    tsw_allocator kept = tsw_allocator_keep(allocator);
    onnx->region.allocator = onnx->names.region.allocator = kept;
    onnx->message = message;
    reader r = {onnx, error, .functions.region.allocator = kept, .key.allocator = kept};
    status = read_model(&r, &counts);
    for (size_t i = 0; i < TSW_LENGTH(r.scopes); i++)
        tsw_free(&kept, r.scopes[i].outer_reads.items);
    tsw_names_release(&r.functions);
    tsw_bytes_release(&r.key);
    if (status)
        tsw_onnx_destroy(onnx);
    else
        *out_onnx = onnx;
    return status;
}

void tsw_onnx_destroy(tsw_onnx *onnx) {
    if (!onnx) return;
    void *arrays[] = {onnx->values, onnx->details,   onnx->ops,
                      onnx->nodes,  onnx->subgraphs, onnx->meanings.items};
    for (size_t i = 0; i < TSW_LENGTH(arrays); i++) tsw_free(&onnx->region.allocator, arrays[i]);
    tsw_names_release(&onnx->names);
    tsw_region_release(&onnx->region);
    tsw_free(&onnx->region.allocator, onnx);
}
