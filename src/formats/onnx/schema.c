#include "formats/onnx/schema.h"

#include "base/arith.h"
#include "base/error.h"

enum { MOST_DECODED = 1024, LAST_FIELD = MODEL_FUNCTION };

typedef struct child {
    uint8_t message; // Never ONNX_MODEL, so zero means none.
    bool single;
} child;

static const child children[ONNX_NO_MESSAGE][LAST_FIELD + 1] = {
    [ONNX_MODEL] = {[MODEL_GRAPH] = {ONNX_GRAPH, true},
                    [MODEL_OPSET] = {ONNX_LEAF, false},
                    [MODEL_FUNCTION] = {ONNX_FUNCTION, false}},
    [ONNX_FUNCTION] =
        {[FUNCTION_NODE] = {ONNX_NODE, false}, [FUNCTION_ATTRIBUTE] = {ONNX_ATTRIBUTE, false}},
    [ONNX_GRAPH] = {[GRAPH_NODE] = {ONNX_NODE, false},
                    [GRAPH_INITIALIZER] = {ONNX_TENSOR, false},
                    [GRAPH_INPUT] = {ONNX_VALUE, false},
                    [GRAPH_OUTPUT] = {ONNX_VALUE, false},
                    [GRAPH_VALUE_INFO] = {ONNX_VALUE, false},
                    [GRAPH_SPARSE_INITIALIZER] = {ONNX_SPARSE, false}},
    [ONNX_NODE] = {[NODE_ATTRIBUTE] = {ONNX_ATTRIBUTE, false}},
    [ONNX_ATTRIBUTE] = {[ATTRIBUTE_TENSOR] = {ONNX_TENSOR, true},
                        [ATTRIBUTE_GRAPH] = {ONNX_GRAPH, true},
                        [ATTRIBUTE_TENSORS] = {ONNX_TENSOR, false},
                        [ATTRIBUTE_GRAPHS] = {ONNX_GRAPH, false},
                        [ATTRIBUTE_SPARSE] = {ONNX_SPARSE, true},
                        [ATTRIBUTE_SPARSES] = {ONNX_SPARSE, false}},
    [ONNX_SPARSE] = {[SPARSE_VALUES] = {ONNX_TENSOR, true}, [SPARSE_INDICES] = {ONNX_TENSOR, true}},
    [ONNX_TENSOR] = {[TENSOR_EXTERNAL] = {ONNX_LEAF, false}},
    [ONNX_VALUE] = {[VALUE_TYPE] = {ONNX_TYPE, true}},
    [ONNX_TYPE] = {[TYPE_TENSOR] = {ONNX_TENSOR_TYPE, true}},
    [ONNX_TENSOR_TYPE] = {[TENSOR_TYPE_SHAPE] = {ONNX_SHAPE, true}},
    [ONNX_SHAPE] = {[SHAPE_DIM] = {ONNX_LEAF, false}},
};

onnx_message tsw_onnx_child(onnx_message parent, uint32_t tag) {
    uint32_t number = tag >> 3;
    if (number > LAST_FIELD || tag != PB_BYTES(number) || !children[parent][number].message)
        return ONNX_NO_MESSAGE;
    return children[parent][number].message;
}

typedef struct validator {
    const uint8_t *start;
    onnx_counts counts;
    tsw_error *error;
} validator;

static bool defines_value(onnx_message kind, uint32_t tag) {
    if (kind == ONNX_NODE) return tag == PB_BYTES(NODE_OUTPUT);
    if (kind == ONNX_FUNCTION) return tag == PB_BYTES(FUNCTION_INPUT);
    return kind == ONNX_GRAPH &&
           (tag == PB_BYTES(GRAPH_INPUT) || tag == PB_BYTES(GRAPH_INITIALIZER) ||
            tag == PB_BYTES(GRAPH_SPARSE_INITIALIZER));
}

static tsw_status validate(validator *v, onnx_message kind, tsw_pb message, int depth) {
    if (kind == ONNX_GRAPH || kind == ONNX_FUNCTION) {
        v->counts.graphs++;
        if (++depth > TSW_ONNX_MAX_NESTING)
            return TSW_FAIL(v->error, TSW_ERR_LIMIT, "byte %s: graphs are nested more than %d deep",
                            TSW_COUNT(message.at - v->start), TSW_ONNX_MAX_NESTING);
    }
    v->counts.nodes += kind == ONNX_NODE;
    uint32_t seen = 0;
    for (tsw_pb_field field; tsw_pb_next(&message, &field);) {
        v->counts.values += defines_value(kind, field.tag);
        onnx_message inner = tsw_onnx_child(kind, field.tag);
        if (inner == ONNX_NO_MESSAGE) continue;
        // Protobuf would merge the two, and an engine would then see another model than we do.
        uint32_t number = field.tag >> 3;
        if (children[kind][number].single && seen >> number & 1)
            return TSW_FAIL(v->error, TSW_ERR_FORMAT,
                            "byte %s: a field that ONNX allows once appears again",
                            TSW_COUNT(field.whole.at - v->start));
        seen |= 1u << number;
        TSW_TRY(validate(v, inner, field.bytes, depth));
    }
    if (TSW_MAX(v->counts.nodes, TSW_MAX(v->counts.values, v->counts.graphs)) > TSW_ONNX_MAX_ITEMS)
        return TSW_FAIL(v->error, TSW_ERR_LIMIT, "more than %s nodes, values or graphs",
                        TSW_COUNT(TSW_ONNX_MAX_ITEMS));
    if (!tsw_pb_size(message)) return TSW_OK;
    return TSW_FAIL(v->error, TSW_ERR_FORMAT,
                    "byte %s: not a whole protobuf field; the file is cut short, damaged or not "
                    "an ONNX model",
                    TSW_COUNT(message.at - v->start));
}

tsw_status tsw_onnx_validate(tsw_pb model, onnx_counts *out_counts, tsw_error *error) {
    validator v = {.start = model.at, .error = error};
    if (tsw_pb_size(model) >= 8 && !memcmp(model.at + 4, "ORTM", 4)) // A FlatBuffer's identifier.
        return TSW_FAIL(error, TSW_ERR_FORMAT,
                        "the model is in ONNX Runtime's own .ort format; use the .onnx file that "
                        "it was made from");
    TSW_TRY(validate(&v, ONNX_MODEL, model, 0));
    *out_counts = v.counts;
    if (tsw_pb_count(model, PB_BYTES(MODEL_GRAPH))) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_FORMAT, "not an ONNX model: it has no graph");
}

static tsw_dtype dtype_of(uint64_t code) {
    return code > INT32_MAX ? TSW_DTYPE_NONE : tsw_dtype_from_code((int32_t)code, TSW_DTYPE_ONNX);
}

static void parse_dims(tsw_pb message, onnx_tensor *tensor) {
    enum { MOST_DIMS = 64 };
    int64_t dims[MOST_DIMS];
    size_t rank = tsw_pb_ints(message, TENSOR_DIMS, dims, MOST_DIMS);
    tensor->spec.rank = TSW_ANY;
    if (rank > MOST_DIMS) return;
    int64_t bits = tsw_dtype_bits(tensor->spec.dtype);
    for (size_t i = 0; i < rank; i++)
        if (dims[i] < 0 || !TSW_MUL(bits, dims[i], &bits)) return;
    tensor->bytes = ((uint64_t)bits + 7) / 8;
    if (rank > TSW_MAX_RANK) return;
    tensor->spec.rank = (int32_t)rank;
    for (size_t i = 0; i < rank; i++) tensor->spec.dims[i].extent = dims[i];
}

onnx_tensor tsw_onnx_parse_tensor(tsw_pb message) {
    onnx_tensor tensor = {0};
    int data_fields = 0;
    tsw_pb rest = message;
    for (tsw_pb_field field; tsw_pb_next(&rest, &field);) {
        switch (field.tag) {
        case PB_VARINT(TENSOR_DTYPE): tensor.spec.dtype = dtype_of(field.number); break;
        case PB_VARINT(TENSOR_LOCATION): tensor.external = field.number == ONNX_EXTERNAL; break;
        case PB_BYTES(TENSOR_RAW):
        case PB_BYTES(TENSOR_FLOATS):
        case PB_BYTES(TENSOR_DOUBLES):
        case PB_FIXED32(TENSOR_FLOATS):
        case PB_FIXED64(TENSOR_DOUBLES):
            data_fields = TSW_MIN(data_fields + 1, 2);
            tensor.data = field;
            break;
        case PB_BYTES(TENSOR_EXTERNAL): {
            tsw_pb key = tsw_pb_bytes(field.bytes, ENTRY_KEY);
            tsw_pb value = tsw_pb_bytes(field.bytes, ENTRY_VALUE);
            if (tsw_pb_is(key, "location")) tensor.location = value;
            if (tsw_pb_is(key, "offset")) tensor.offset = value;
            if (tsw_pb_is(key, "length")) tensor.length = value;
            break;
        }
        default: break;
        }
    }
    parse_dims(message, &tensor);
    tsw_dtype dtype = tensor.spec.dtype;
    uint32_t number = tensor.data.tag >> 3;
    bool right_field =
        number == TENSOR_RAW || (number == TENSOR_FLOATS ? dtype == TSW_F32 : dtype == TSW_F64);
    if (data_fields != 1 || !right_field || !dtype || tensor.external ||
        tsw_pb_size(tensor.data.bytes) != tensor.bytes)
        tensor.data = (tsw_pb_field){0};
    return tensor;
}

bool tsw_onnx_decode_varints(tsw_pb tensor, tsw_region *region, tsw_value *value) {
    tsw_dtype dtype = value->spec.dtype;
    uint32_t number = dtype == TSW_I64                       ? TENSOR_INT64S
                      : dtype == TSW_U32 || dtype == TSW_U64 ? TENSOR_UINT64S
                                                             : TENSOR_INT32S;
    int64_t ints[MOST_DECODED];
    size_t width = (tsw_dtype_bits(dtype) + 7) / 8;
    // Six-bit elements come one to an integer, which is not how they are packed.
    if (tsw_dtype_bits(dtype) == 6) return true;
    if (!width || width > sizeof *ints || value->data_bytes > MOST_DECODED * width) return true;
    size_t count = tsw_pb_ints(tensor, number, ints, MOST_DECODED);
    if (count * width != value->data_bytes) return true;
    uint8_t *bytes = tsw_region_alloc(region, count, width);
    if (!bytes) return false;
    for (size_t i = 0; i < count * width; i++)
        bytes[i] = (uint8_t)((uint64_t)ints[i / width] >> (i % width * 8));
    value->data = bytes;
    return true;
}

static bool parse_dim(tsw_pb message, tsw_region *region, tsw_dim *dim) {
    tsw_pb name = {0};
    *dim = (tsw_dim){.extent = TSW_ANY};
    for (tsw_pb_field field; tsw_pb_next(&message, &field);) {
        if (field.tag == PB_BYTES(DIM_NAME)) {
            name = field.bytes;
            dim->extent = TSW_ANY;
        } else if (field.tag == PB_VARINT(DIM_EXTENT)) {
            name = (tsw_pb){0};
            dim->extent = TSW_MAX((int64_t)field.number, TSW_ANY);
        }
    }
    // Exporters write these for "unknown", not for one extent that all such dimensions share.
    size_t size = tsw_pb_size(name);
    if (!size || !*name.at || tsw_pb_is(name, "?") || tsw_pb_is(name, "-1") ||
        tsw_pb_is(name, "None"))
        return true;
    *dim = (tsw_dim){.expression = tsw_region_text(region, (const char *)name.at, size)};
    return dim->expression != NULL;
}

static const char *describe_non_tensor(tsw_pb type) {
    if (tsw_pb_count(type, PB_BYTES(TYPE_SEQUENCE))) return "a sequence";
    if (tsw_pb_count(type, PB_BYTES(TYPE_MAP))) return "a map";
    if (tsw_pb_count(type, PB_BYTES(TYPE_OPTIONAL))) return "an optional value";
    return tsw_pb_count(type, PB_BYTES(TYPE_SPARSE)) ? "a sparse tensor" : "of no known type";
}

bool tsw_onnx_parse_type(tsw_pb type, tsw_region *region, tsw_spec *spec,
                         const char **out_obstacle) {
    tsw_pb_field tensor = tsw_pb_last(type, PB_BYTES(TYPE_TENSOR));
    *out_obstacle = tensor.tag ? NULL : describe_non_tensor(type);
    if (!tensor.tag) return true;
    uint64_t code = tsw_pb_last(tensor.bytes, PB_VARINT(TENSOR_TYPE_DTYPE)).number;
    spec->dtype = dtype_of(code);
    if (!spec->dtype)
        *out_obstacle =
            code == ONNX_STRING ? "a tensor of strings" : "a tensor of an unknown element type";
    tsw_pb_field shape = tsw_pb_last(tensor.bytes, PB_BYTES(TENSOR_TYPE_SHAPE));
    if (!shape.tag) return true;
    if (tsw_pb_count(shape.bytes, PB_BYTES(SHAPE_DIM)) > TSW_MAX_RANK) {
        *out_obstacle = "a tensor of more than 8 dimensions";
        return true;
    }
    spec->rank = 0;
    for (tsw_pb_field dim; tsw_pb_next(&shape.bytes, &dim);)
        if (dim.tag == PB_BYTES(SHAPE_DIM) &&
            !parse_dim(dim.bytes, region, &spec->dims[spec->rank++]))
            return false;
    return true;
}
