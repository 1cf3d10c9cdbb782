// ONNX models, read in place: their tensors and their graph.
#ifndef TENSTOW_ONNX_READER_H
#define TENSTOW_ONNX_READER_H

#include "tenstow/graph.h"
#include "tenstow/registry.h"

#define TSW_ONNX_MAX_ITEMS 500000 // Of nodes, of values and of graphs, each.
#define TSW_ONNX_MAX_NESTING 32   // Graphs within graphs.

TSW_BEGIN_DECLS

// Immutable once read, so threads may share it.
typedef struct tsw_onnx tsw_onnx;

typedef struct tsw_onnx_info {
    const char *producer; // "" if the model names none.
    int64_t ir_version;
    int64_t opset;           // Of the standard domain.
    uint64_t weight_bytes;   // Of every constant, wherever it is stored.
    uint64_t external_bytes; // The part of those that is in other files.
} tsw_onnx_info;

// Part of the model's bytes. It has no NUL after it, and `start` is never NULL.
typedef struct tsw_onnx_text {
    const char *start;
    size_t length;
} tsw_onnx_text;

// What a model says about itself.
typedef struct tsw_onnx_about {
    tsw_onnx_text producer, domain, description, graph_name, graph_description;
    int64_t version; // INT64_MAX if it has none, as in ONNX Runtime.
} tsw_onnx_about;

// Borrows `data`, which may be above 2 GB, until the model is destroyed. Reads no weights.
TSW_API tsw_status tsw_onnx_read(const void *data, size_t size, const tsw_allocator *allocator,
                                 tsw_onnx **out_onnx, tsw_error *error);
TSW_API void tsw_onnx_destroy(tsw_onnx *onnx); // Accepts NULL.

TSW_API const tsw_onnx_info *tsw_onnx_get_info(const tsw_onnx *onnx);
TSW_API tsw_onnx_about tsw_onnx_get_about(const tsw_onnx *onnx);
// Steps through the model's `metadata_props`, from a `*cursor` of zero. False after the last.
TSW_API bool tsw_onnx_next_property(const tsw_onnx *onnx, size_t *cursor, tsw_onnx_text *out_key,
                                    tsw_onnx_text *out_value);

// A new registry of the inputs and then the outputs, on the model's allocator. It outlives the
// model. An input that has an initializer is left out, and so is an output whose name came before.
// A `dim_param` that is no expression becomes a symbol of that name, and an unnamed dimension is
// TSW_ANY. Strings, ranks above 8 and anything but tensors are TSW_ERR_UNSUPPORTED.
TSW_API tsw_status tsw_onnx_registry(const tsw_onnx *onnx, tsw_registry **out_registry,
                                     tsw_error *error);

// What the model says that an axis of the main graph's input number `index` is for, such as
// "DATA_BATCH". The text has no NUL after it, and a `*out_length` of zero if there is none.
TSW_API const char *tsw_onnx_denotation(const tsw_onnx *onnx, uint32_t index, uint32_t axis,
                                        size_t *out_length);

// The graph, with each subgraph's nodes in an order in which they can run. A node's subgraphs are
// its graph attributes in file order, or the body of the local function that it calls; calls may
// be recursive. Initializers and the outputs of Constant nodes are TSW_VALUE_CONSTANT.
TSW_API const tsw_graph *tsw_onnx_graph(const tsw_onnx *onnx);

// Whether `op`, which may be TSW_NO_ID, is a standard or com.microsoft operator whose type is one
// of the words in `types`, such as "Add Mul".
TSW_API bool tsw_onnx_op_is(const tsw_onnx *onnx, uint32_t op, const char *types);

TSW_END_DECLS
#endif
