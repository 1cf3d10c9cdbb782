// The public questions about a model, which its graph answers.
#include <string.h>

#include "base/error.h"
#include "formats/onnx/model.h"
#include "formats/onnx/schema.h"

const tsw_onnx_info *tsw_onnx_get_info(const tsw_onnx *onnx) { return &onnx->info; }
const tsw_graph *tsw_onnx_graph(const tsw_onnx *onnx) { return &onnx->ir.view; }

static tsw_onnx_text text_in(tsw_pb message, uint32_t number) {
    tsw_pb text = tsw_pb_bytes(message, number);
    return (tsw_onnx_text){text.at ? (const char *)text.at : "", tsw_pb_size(text)};
}

tsw_onnx_about tsw_onnx_get_about(const tsw_onnx *onnx) {
    tsw_pb model = onnx->message, graph = tsw_pb_bytes(model, MODEL_GRAPH);
    tsw_pb_field version = tsw_pb_last(model, PB_VARINT(MODEL_VERSION));
    return (tsw_onnx_about){.producer = text_in(model, MODEL_PRODUCER),
                            .domain = text_in(model, MODEL_DOMAIN),
                            .description = text_in(model, MODEL_DOC),
                            .graph_name = text_in(graph, GRAPH_NAME),
                            .graph_description = text_in(graph, GRAPH_DOC),
                            .version = version.tag ? (int64_t)version.number : INT64_MAX};
}

bool tsw_onnx_next_property(const tsw_onnx *onnx, size_t *cursor, tsw_onnx_text *out_key,
                            tsw_onnx_text *out_value) {
    if (*cursor >= tsw_pb_size(onnx->message)) return false;
    tsw_pb rest = {onnx->message.at + *cursor, onnx->message.end};
    for (tsw_pb_field field; tsw_pb_next(&rest, &field);) {
        if (field.tag != PB_BYTES(MODEL_PROPERTY)) continue;
        *out_key = text_in(field.bytes, ENTRY_KEY);
        *out_value = text_in(field.bytes, ENTRY_VALUE);
        *cursor = (size_t)(field.whole.end - onnx->message.at);
        return true;
    }
    return false;
}

bool tsw_onnx_op_is(const tsw_onnx *onnx, uint32_t op, const char *types) {
    if (op == TSW_NO_ID || onnx->ir.nodes.items[op].shown.is_call) return false;
    const char *domain = onnx->ir.nodes.items[op].shown.domain, *type = onnx->ir.view.ops[op].type;
    if (*domain && strcmp(domain, "com.microsoft")) return false;
    size_t length = strlen(type);
    for (const char *at = types; length && (at = strstr(at, type)); at++)
        if ((at == types || at[-1] == ' ') && (!at[length] || at[length] == ' ')) return true;
    return false;
}

// Makes a symbol of each dimension that the registry cannot read as an expression.
static tsw_status add_odd_symbols(const tsw_onnx *onnx, tsw_registry *registry,
                                  const tsw_spec *spec, tsw_error *error) {
    for (int32_t axis = 0; axis < spec->rank; axis++) {
        if (!spec->dims[axis].expression) continue;
        tsw_registry *scratch;
        TSW_TRY(tsw_registry_create(&onnx->ir.region.allocator, &scratch, error));
        tsw_spec probe = {.name = "x", .dtype = TSW_U8, .rank = 1, .dims = {spec->dims[axis]}};
        tsw_status status = tsw_registry_add(scratch, &probe, NULL, NULL);
        tsw_registry_destroy(scratch);
        if (status == TSW_ERR_NO_MEMORY) return tsw_no_memory(error);
        if (status)
            TSW_TRY(tsw_registry_add_symbol(registry, spec->dims[axis].expression, 0, INT64_MAX,
                                            NULL, error));
    }
    return TSW_OK;
}

static tsw_status add_ends(const tsw_onnx *onnx, tsw_ids ends, tsw_io io, tsw_registry *registry,
                           tsw_error *error) {
    for (uint32_t i = 0; i < ends.count; i++) {
        tsw_spec spec = onnx->ir.view.values[ends.ids[i]].spec;
        const char *obstacle = onnx->ir.value_details.items[ends.ids[i]].obstacle;
        if (obstacle)
            return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                            "%s \"%s\" is %s; tenstow handles dense tensors of numbers, with up to "
                            "%d dimensions",
                            tsw_io_name(io), spec.name, obstacle, TSW_MAX_RANK);
        if (tsw_registry_contains(registry, spec.name)) continue;
        spec.io = io;
        tsw_status status = tsw_registry_add(registry, &spec, NULL, error);
        if (status == TSW_OK) continue;
        if (status == TSW_ERR_NO_MEMORY) return status;
        TSW_TRY(add_odd_symbols(onnx, registry, &spec, error));
        TSW_TRY(tsw_registry_add(registry, &spec, NULL, error));
    }
    return TSW_OK;
}

tsw_status tsw_onnx_registry(const tsw_onnx *onnx, tsw_registry **out_registry, tsw_error *error) {
    TSW_TRY(tsw_registry_create(&onnx->ir.region.allocator, out_registry, error));
    tsw_status status =
        add_ends(onnx, onnx->ir.view.subgraphs->inputs, TSW_INPUT, *out_registry, error);
    if (!status)
        status = add_ends(onnx, onnx->ir.view.subgraphs->outputs, TSW_OUTPUT, *out_registry, error);
    if (status) {
        tsw_registry_destroy(*out_registry);
        *out_registry = NULL;
    }
    return status;
}

const char *tsw_onnx_denotation(const tsw_onnx *onnx, uint32_t index, uint32_t axis,
                                size_t *out_length) {
    const ir_declarations *inputs = &onnx->ir.subgraph_details.items[0].inputs;
    tsw_pb message = {0}, found = {0};
    if (index < inputs->count) message = inputs->items[index].source;
    message = tsw_pb_bytes(message, VALUE_TYPE);
    message = tsw_pb_bytes(message, TYPE_TENSOR);
    message = tsw_pb_bytes(message, TENSOR_TYPE_SHAPE);
    uint32_t seen = 0;
    for (tsw_pb_field dim; tsw_pb_next(&message, &dim);)
        if (dim.tag == PB_BYTES(SHAPE_DIM) && seen++ == axis)
            found = tsw_pb_bytes(dim.bytes, DIM_DENOTATION);
    *out_length = tsw_pb_size(found);
    return *out_length ? (const char *)found.at : "";
}
