// What the TFLite reader knows beyond the graph, and how to write a changed model.
#ifndef TENSTOW_FORMATS_TFLITE_MODEL_H
#define TENSTOW_FORMATS_TFLITE_MODEL_H

#include "formats/tflite/flatbuffer.h"
#include "formats/tflite/schema.h"
#include "tenstow/tflite.h"

#define TFL_PLAN_METADATA "OfflineMemoryAllocation"
#define TFL_FITTED_METADATA "tenstow_fit"

typedef struct tfl_tensor {
    uint64_t bytes; // Zero if it is not known.
    uint32_t table;
    uint32_t scale_count;
    float scale;
    int64_t zero_point;
    bool is_intermediate, is_sparse;
} tfl_tensor;

// Of a convolution or a pooling operator: rows first, then columns.
typedef struct tfl_window {
    bool valid; // Its padding is VALID, not SAME.
    int32_t size[2], stride[2], dilation[2];
} tfl_window;

typedef struct tfl_op {
    int32_t code;
    uint32_t table, options; // Zero for an operator that is not in the file.
    bool edited;             // Its tensors or its padding are not those of `table`.
    // The option of one that is not in the file: an axis, the number of a SPLIT_V's outputs, or a
    // FULLY_CONNECTED's activation.
    int32_t option;
    tfl_window window;
} tfl_op;

struct tsw_tflite {
    tsw_region region;
    tsw_fb file;
    uint32_t root;
    tsw_graph graph;
    tfl_tensor *tensors;    // By value.
    tfl_op *ops;            // By operation.
    uint32_t *first_values; // By subgraph, and then the count.
    const int32_t *plan;    // An offset or -1 for each value, or NULL.
    bool is_circle, is_fitted, is_compressed;
};

const char *tsw_tflite_op_name(int32_t code); // NULL if it is not known.
// Whether each output element depends only on the input elements at its own position.
bool tsw_tflite_is_elementwise(int32_t code);
// Sets the `kind` and `offset_bytes` of an operation whose other fields are set.
void tsw_tflite_classify(const tsw_tflite *model, const tfl_op *detail, tsw_op *op);
// Reads a constant of exactly `count` 32- or 64-bit integers. False if `value` is not one.
bool tsw_tflite_integers(const tsw_tflite *model, uint32_t value, uint32_t count, int64_t *out);
bool tsw_tflite_same_encoding(const tsw_tflite *model, uint32_t a, uint32_t b);

// Item `i` of a list, or TSW_NO_ID.
static inline uint32_t tfl_id(tsw_ids list, uint32_t i) {
    return i < list.count ? list.ids[i] : TSW_NO_ID;
}

// Whether a tensor's number may go to a new tensor once no operator refers to it.
static inline bool tfl_is_replaceable(const tsw_tflite *model, uint32_t value) {
    return value < model->first_values[1] && !model->tensors[value].is_intermediate &&
           model->graph.values[value].kind != TSW_VALUE_VARIABLE;
}

// Where the tensor of a value in an edit comes from.
typedef struct tfl_origin {
    uint32_t source; // The model's value whose type and quantization it has, or TSW_NO_ID.
    bool blank;      // It is a constant that stands for zeros.
    // Any other constant without data is some channels of its source, from this one on, along the
    // one axis on which their shapes differ.
    int32_t first_channel;
    bool redefined; // It is one of the model's values, with a new shape or source.
} tfl_origin;

// A model with other operators in its main subgraph.
typedef struct tfl_edit {
    // The model's values and subgraphs, and then new ones. Each new subgraph gets a tensor of its
    // own for every value that it mentions. For the new kinds of operator, see write_op.c.
    tsw_graph graph;
    const tfl_op *ops;         // By operation.
    const tfl_origin *origins; // By value.
    const int32_t *offsets;    // By value: the offline plan. NULL for a model without one.
} tfl_edit;

// Sets `out`, which must be empty. All that the edit leaves alone keeps its bytes and its number.
tsw_status tsw_tflite_write(const tsw_tflite *model, const tfl_edit *edit, tsw_bytes *out,
                            tsw_error *error);

#endif
