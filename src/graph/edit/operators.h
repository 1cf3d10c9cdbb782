// What is known of each ONNX operator. A node looks its row up once, when it is made.
//
// The rows are in operator_table.h. Nothing else in the library compares an operator's name.
#ifndef TENSTOW_GRAPH_EDIT_OPERATORS_H
#define TENSTOW_GRAPH_EDIT_OPERATORS_H

#include "tenstow/dtype.h"

// OP_Add, and OP_ms_FusedMatMul and OP_nchwc_Conv for ONNX Runtime's domains "com.microsoft" and
// "com.microsoft.nchwc". The last keeps channels in blocks, though its shapes do not show it.
typedef enum ir_opcode {
#define STANDARD(type, ...) OP_##type,
#define MICROSOFT(type, ...) OP_ms_##type,
#define NCHWC(type, ...) OP_nchwc_##type,
#define TENSTOW(type, ...) OP_tenstow_##type,
#include "graph/edit/operator_table.h"
    OP_UNKNOWN, // Any other operator, and every call of a local function.
} ir_opcode;

// How the axes of the first output follow from those of the inputs. The operators of one rule
// differ only in their row's `axis` and their attributes, so one function can serve each rule.
typedef enum ir_axis_rule {
    AXES_UNKNOWN,
    AXES_POINTWISE,  // Each element comes from that element of input 0. Other inputs tune it.
    AXES_BROADCAST,  // Each element comes from that element of every input, broadcast.
    AXES_ALONG,      // Keeps the rank, and mixes the elements along `axis`.
    AXES_ONWARD,     // Keeps the shape, and mixes along `axis` and every later axis.
    AXES_SOFTMAX,    // AXES_ALONG from opset 13. Before that, AXES_ONWARD from axis 1.
    AXES_CUMULATIVE, // Keeps the shape, and mixes along the axis that input 1 holds.
    AXES_REDUCE,     // Folds the "axes", which are an attribute or input 1.
    AXES_ARG_REDUCE, // Folds `axis`.
    AXES_QUANTIZED,  // AXES_BROADCAST for input 0 and input `second`. The rest are scales.
    AXES_CHANNELS,   // Keeps the shape, and normalizes with settings for each channel.
    AXES_CONV,       // Slides the weights in input `second` over the pixels.
    AXES_CONV_TRANSPOSE,
    AXES_POOL,
    AXES_GLOBAL_POOL,
    AXES_REORDER, // To or from the blocked layout.
    AXES_SHUFFLE, // Between channels and blocks of pixels.
    AXES_RESIZE,
    AXES_RESHAPE, // Keeps the elements in their order, under another shape.
    AXES_TRANSPOSE,
    AXES_EXPAND, // Repeats input 0, or a number, to a shape that an input gives.
    AXES_CONCAT,
    AXES_SLICE, // Slice and Split.
    AXES_PAD,
    AXES_GATHER,  // Picks from input 0 along `axis`, by the indices in input 1.
    AXES_MATMUL,  // Replaces the last axis of input 0 with the columns of input 1.
    AXES_PRODUCT, // The same with input `second`, and transposes or settings for each row.
    AXES_GEMM,    // The same for two matrices, under "transA" and "transB".
    AXES_EINSUM,
    AXES_ATTENTION,
    AXES_RECURRENT, // Steps along the axis that "layout" names.
    AXES_OWN,       // Like no other operator.
} ir_axis_rule;

typedef uint32_t ir_traits;
enum {
    TRAIT_VIEW = 1 << 0,       // Output 0 has the bytes of input 0.
    TRAIT_FORWARDS = 1 << 1,   // An engine may find that it does nothing, and remove it.
    TRAIT_SHAPE_ONLY = 1 << 2, // It reads no element of any input.
    TRAIT_LIKE = 1 << 3,       // It needs only the type or the shape of some input.
    TRAIT_LOOKS_UP = 1 << 4,   // It picks rows of a table by ids.
    TRAIT_ONE_SCALE = 1 << 5,  // It quantizes with one scale, found from the whole of an input.
    TRAIT_RANDOM = 1 << 6,     // Two runs on the same inputs can differ.
    TRAIT_BLOCKED = 1 << 7,    // It reads or writes channels in blocks.
    // ONNX Runtime computes each element with the same bits wherever in the tensor it lies.
    TRAIT_EXACT = 1 << 8,
    TRAIT_PROJECTS = 1 << 9, // An attention that makes its own queries, keys and values of input 0.
    TRAIT_SCRATCH = 1 << 10, // Its kernel may take as much memory for itself as a tensor does.
};

typedef struct ir_operator {
    const char *domain, *type; // The standard domain is "".
    ir_opcode code;
    ir_axis_rule rule;
    ir_traits traits;
    // Bit N is set if ONNX Runtime reads input N while it loads a model, which it cannot do from
    // external data.
    uint16_t load_inputs;
    // The same for an input that it looks for among the constants of the node's own graph as it
    // packs a weight. Given one from an outer graph, it packs otherwise, or wrongly.
    uint16_t local_inputs;
    int8_t axis; // What the attribute "axis" is when it is absent.
    // For attention: the first of the inputs that hold the past, or zero. Outputs 1 and 2 are those
    // inputs with the new positions appended.
    uint8_t cache_input;
    uint8_t second;  // The input that is its second operand, if that is not input 1.
    uint8_t like;    // The input whose type output 0 has,
    tsw_dtype dtype; // unless it always has this one.
} ir_operator;

// Neither returns NULL: there is a row for OP_UNKNOWN, which claims nothing.
const ir_operator *tsw_operator_find(const char *domain, const char *type);
const ir_operator *tsw_operator_get(ir_opcode code);

#endif
