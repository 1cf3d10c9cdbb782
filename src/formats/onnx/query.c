// Questions about a model that has been read.
#include "base/arith.h"
#include "base/error.h"
#include "formats/onnx/model.h"

const tsw_onnx_info *tsw_onnx_get_info(const tsw_onnx *onnx) { return &onnx->info; }
const tsw_graph *tsw_onnx_graph(const tsw_onnx *onnx) { return &onnx->graph; }

const tsw_onnx_node *tsw_onnx_get_node(const tsw_onnx *onnx, uint32_t op) {
    return &onnx->nodes[op].shown;
}

bool tsw_onnx_op_is(const tsw_onnx *onnx, uint32_t op, const char *types) {
    if (op == TSW_NO_ID || onnx->nodes[op].shown.is_call) return false;
    const char *domain = onnx->nodes[op].shown.domain, *type = onnx->ops[op].type;
    if (*domain && strcmp(domain, "com.microsoft")) return false;
    size_t length = strlen(type);
    for (const char *at = types; length && (at = strstr(at, type)); at++)
        if ((at == types || at[-1] == ' ') && (!at[length] || at[length] == ' ')) return true;
    return false;
}

uint32_t tsw_onnx_producer(const tsw_onnx *onnx, uint32_t value) {
    return value == TSW_NO_ID ? TSW_NO_ID : onnx->details[value].producer;
}

uint32_t tsw_onnx_find_value(const tsw_onnx *onnx, const char *name) {
    uint32_t id = tsw_names_find(&onnx->names, name, strlen(name));
    return id == TSW_NO_ID ? id : onnx->meanings.items[id];
}

int64_t tsw_onnx_attribute_ints(const tsw_onnx *onnx, uint32_t op, const char *name,
                                int64_t *out_ints, size_t capacity) {
    tsw_pb message = onnx->nodes[op].message, found = {0};
    for (tsw_pb_field field; tsw_pb_next(&message, &field);)
        if (field.tag == PB_BYTES(NODE_ATTRIBUTE) &&
            tsw_pb_is(tsw_pb_last(field.bytes, PB_BYTES(ATTRIBUTE_NAME)).bytes, name))
            found = field.bytes;
    if (tsw_pb_size(tsw_pb_last(found, PB_BYTES(ATTRIBUTE_REFERENCE)).bytes)) return -1;
    uint64_t kind = tsw_pb_last(found, PB_VARINT(ATTRIBUTE_TYPE)).number;
    if (kind == ONNX_KIND_INTS)
        return (int64_t)tsw_pb_ints(found, ATTRIBUTE_INTS, out_ints, capacity);
    if (kind != ONNX_KIND_INT) return -1;
    if (capacity) *out_ints = (int64_t)tsw_pb_last(found, PB_VARINT(ATTRIBUTE_INT)).number;
    return 1;
}

int64_t tsw_onnx_attribute_int(const tsw_onnx *onnx, uint32_t op, const char *name,
                               int64_t fallback) {
    int64_t value;
    return tsw_onnx_attribute_ints(onnx, op, name, &value, 1) == 1 ? value : fallback;
}

int64_t tsw_onnx_constant_ints(const tsw_onnx *onnx, uint32_t value, int64_t *out_ints,
                               size_t capacity) {
    if (value == TSW_NO_ID || !onnx->values[value].data) return -1;
    const tsw_value *constant = &onnx->values[value];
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

// Makes a symbol of each dimension that the registry cannot read as an expression.
static tsw_status add_odd_symbols(const tsw_onnx *onnx, tsw_registry *registry,
                                  const tsw_spec *spec, tsw_error *error) {
    for (int32_t axis = 0; axis < spec->rank; axis++) {
        if (!spec->dims[axis].expression) continue;
        tsw_registry *scratch;
        TSW_TRY(tsw_registry_create(&onnx->region.allocator, &scratch, error));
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
        tsw_spec spec = onnx->values[ends.ids[i]].spec;
        const char *obstacle = onnx->details[ends.ids[i]].obstacle;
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
    TSW_TRY(tsw_registry_create(&onnx->region.allocator, out_registry, error));
    tsw_status status = add_ends(onnx, onnx->subgraphs->inputs, TSW_INPUT, *out_registry, error);
    if (!status)
        status = add_ends(onnx, onnx->subgraphs->outputs, TSW_OUTPUT, *out_registry, error);
    if (status) {
        tsw_registry_destroy(*out_registry);
        *out_registry = NULL;
    }
    return status;
}

static uint32_t count_in(tsw_ids list, uint32_t value) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < list.count; i++) count += list.ids[i] == value;
    return count;
}

static uint64_t count_uses(const tsw_onnx *onnx, uint32_t value) {
    uint64_t count = count_in(onnx->subgraphs->outputs, value);
    for (uint32_t op = 0; op < onnx->subgraphs->op_count; op++)
        count += count_in(onnx->ops[op].inputs, value) +
                 count_in(onnx->nodes[op].shown.outer_reads, value);
    return count;
}

// Whether an operand gives every position the same numbers.
static bool is_bias(const tsw_onnx *onnx, uint32_t value) {
    if (value == TSW_NO_ID) return false;
    const tsw_value *operand = &onnx->values[value];
    return operand->kind == TSW_VALUE_CONSTANT && (uint32_t)operand->spec.rank <= 1;
}

uint32_t tsw_onnx_find_head(const tsw_onnx *onnx) {
    enum { LONGEST_TAIL = 8, NEGATIVE_INDICES_OPSET = 11 };
    uint32_t value = tsw_onnx_find_value(onnx, "logits");
    if (value == TSW_NO_ID || onnx->info.opset < NEGATIVE_INDICES_OPSET) return TSW_NO_ID;
    const tsw_spec *logits = &onnx->values[value].spec;
    if (logits->rank != 3 || (!logits->dims[1].expression && logits->dims[1].extent != TSW_ANY))
        return TSW_NO_ID;
    // Back through casts, biases, scales and soft caps.
    for (int i = 0; i < LONGEST_TAIL && value != TSW_NO_ID && count_uses(onnx, value) == 1; i++) {
        uint32_t op = tsw_onnx_producer(onnx, value);
        if (op == TSW_NO_ID || !onnx->ops[op].inputs.count) break;
        tsw_ids inputs = onnx->ops[op].inputs;
        if (tsw_onnx_op_is(onnx, op, "MatMul MatMulNBits"))
            return inputs.ids[0] == TSW_NO_ID ? TSW_NO_ID : op;
        bool binary = inputs.count == 2 && tsw_onnx_op_is(onnx, op, "Add Div Mul");
        if (tsw_onnx_op_is(onnx, op, "Cast Identity Tanh") ||
            (binary && is_bias(onnx, inputs.ids[1])))
            value = inputs.ids[0];
        else
            value = binary && is_bias(onnx, inputs.ids[0]) ? inputs.ids[1] : TSW_NO_ID;
    }
    return TSW_NO_ID;
}
