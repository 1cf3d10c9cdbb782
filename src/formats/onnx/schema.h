// The parts of onnx.proto that we read and write: its field numbers, and its leaf messages as
// structs.
#ifndef TENSTOW_FORMATS_ONNX_SCHEMA_H
#define TENSTOW_FORMATS_ONNX_SCHEMA_H

#include "base/alloc.h"
#include "formats/onnx/protobuf.h"
#include "tenstow/onnx_reader.h"

// clang-format off
enum {
    MODEL_IR_VERSION = 1, MODEL_PRODUCER = 2, MODEL_DOMAIN = 4, MODEL_VERSION = 5, MODEL_DOC = 6,
    MODEL_GRAPH = 7, MODEL_OPSET = 8, MODEL_PROPERTY = 14, MODEL_TRAINING = 20, MODEL_FUNCTION = 25,
    OPSET_DOMAIN = 1, OPSET_VERSION = 2,
    GRAPH_NODE = 1, GRAPH_NAME = 2, GRAPH_INITIALIZER = 5, GRAPH_DOC = 10, GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12, GRAPH_VALUE_INFO = 13, GRAPH_SPARSE_INITIALIZER = 15,
    FUNCTION_NAME = 1, FUNCTION_INPUT = 4, FUNCTION_OUTPUT = 5, FUNCTION_NODE = 7,
    FUNCTION_DOMAIN = 10, FUNCTION_ATTRIBUTE = 11, FUNCTION_OVERLOAD = 13,
    NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_NAME = 3, NODE_TYPE = 4, NODE_ATTRIBUTE = 5,
    NODE_DOMAIN = 7, NODE_OVERLOAD = 8,
    ATTRIBUTE_NAME = 1, ATTRIBUTE_FLOAT = 2, ATTRIBUTE_INT = 3, ATTRIBUTE_STRING = 4,
    ATTRIBUTE_TENSOR = 5, ATTRIBUTE_GRAPH = 6, ATTRIBUTE_FLOATS = 7, ATTRIBUTE_INTS = 8,
    ATTRIBUTE_TENSORS = 10, ATTRIBUTE_GRAPHS = 11,
    ATTRIBUTE_TYPE = 20, ATTRIBUTE_REFERENCE = 21, ATTRIBUTE_SPARSE = 22, ATTRIBUTE_SPARSES = 23,
    TENSOR_DIMS = 1, TENSOR_DTYPE = 2, TENSOR_FLOATS = 4, TENSOR_INT32S = 5, TENSOR_INT64S = 7,
    TENSOR_NAME = 8, TENSOR_RAW = 9, TENSOR_DOUBLES = 10, TENSOR_UINT64S = 11,
    TENSOR_EXTERNAL = 13, TENSOR_LOCATION = 14,
    ENTRY_KEY = 1, ENTRY_VALUE = 2,
    SPARSE_VALUES = 1, SPARSE_INDICES = 2,
    VALUE_NAME = 1, VALUE_TYPE = 2,
    TYPE_TENSOR = 1, TYPE_SEQUENCE = 4, TYPE_MAP = 5, TYPE_SPARSE = 8, TYPE_OPTIONAL = 9,
    TENSOR_TYPE_DTYPE = 1, TENSOR_TYPE_SHAPE = 2, SHAPE_DIM = 1, DIM_EXTENT = 1, DIM_NAME = 2,
    DIM_DENOTATION = 3,
};

// Values of enums.
enum {
    ONNX_KIND_FLOAT = 1, ONNX_KIND_INT = 2, ONNX_KIND_STRING = 3,
    ONNX_KIND_GRAPH = 5, ONNX_KIND_FLOATS = 6, ONNX_KIND_INTS = 7,
};
enum { ONNX_STRING = 8, ONNX_EXTERNAL = 1 };
// clang-format on

// The messages up to ONNX_TENSOR can hold a tensor.
typedef enum onnx_message {
    ONNX_MODEL,
    ONNX_FUNCTION,
    ONNX_GRAPH,
    ONNX_NODE,
    ONNX_ATTRIBUTE,
    ONNX_SPARSE,
    ONNX_TENSOR,
    ONNX_VALUE,
    ONNX_TYPE,
    ONNX_TENSOR_TYPE,
    ONNX_SHAPE,
    ONNX_LEAF,
    ONNX_NO_MESSAGE,
} onnx_message;

// What a field of `parent` holds.
onnx_message tsw_onnx_child(onnx_message parent, uint32_t tag);

typedef struct onnx_counts {
    size_t nodes, graphs, values; // Upper bounds. Functions count as graphs.
} onnx_counts;

// Checks the framing and the limits of every message that we read, so that no other code must.
tsw_status tsw_onnx_validate(tsw_pb model, onnx_counts *out_counts, tsw_error *error);

typedef struct onnx_tensor {
    tsw_spec spec;  // Without the name.
    uint64_t bytes; // What its type and shape call for. Zero if that is unknown.
    // The field that holds just those bytes, little-endian, or all zero if none does.
    tsw_pb_field data;
    bool external;
    tsw_pb location, offset, length;
} onnx_tensor;

onnx_tensor tsw_onnx_parse_tensor(tsw_pb message);

// The two below keep what they make in `region`, and are false when it is out of memory.

// Gives `value` the bytes of a TensorProto that holds them as varints, if they are few.
bool tsw_onnx_decode_varints(tsw_pb tensor, tsw_region *region, tsw_value *value);
// Fills `spec` from a TypeProto. If no spec can say it, `*out_obstacle` is what the value is.
bool tsw_onnx_parse_type(tsw_pb type, tsw_region *region, tsw_spec *spec,
                         const char **out_obstacle);

#endif
