// A model as the tiler sees it: which operators can run on some of their rows or channels, and how.
//
// The rows of a tensor [1, rows, ...] are its axis 1. Those of [1, 1, time, channels] are its axis
// 2. Either way, a run of rows is a run of bytes. The one exception is an image with its channels
// first, which only a TRANSPOSE reads.
#ifndef TENSTOW_FIT_NET_H
#define TENSTOW_FIT_NET_H

#include "fit/ledger.h"

enum {
    TSW_MAX_CONCAT_INPUTS = 10, // TFLM's limit.
    TSW_MAX_CHAIN = 6,
};

typedef enum tsw_layer_kind {
    TSW_LAYER_WHOLE,  // It runs once, as it is.
    TSW_LAYER_ROWS,   // An output row needs the same row of the inputs.
    TSW_LAYER_WINDOW, // Convolution or pooling.
    TSW_LAYER_PAD,
    TSW_LAYER_UPSAMPLE, // A resize or a transposed convolution.
    TSW_LAYER_FOLDED,   // A PAD that became the SAME padding of the convolution after it.
} tsw_layer_kind;

// What one run of an operator costs.
typedef struct tsw_op_account {
    tsw_op_cost memory;
    uint64_t macs, work, copied_bytes;
} tsw_op_account;

// An operator of the main subgraph. Unless it is WHOLE it has one output, which has rows.
typedef struct tsw_layer {
    tsw_layer_kind kind;
    tsw_op op;
    tfl_op detail;
    tsw_call call;
    tsw_op_account account;
    uint32_t row_inputs; // A bit for each input that is read by rows. The others are read whole.
    int32_t axis, rows;  // Of its output.
    int32_t input_rows;
    int32_t padding[8];  // Before and after each axis: a PAD's, or what SAME stands for.
    bool shuns_odd_rows; // Its kernel needs less scratch for an even number of input rows.
    // Upsampling: output row y needs the input rows (y - behind) / scale to (y + ahead) / scale.
    int32_t scale, behind, ahead;
    // A chain is a convolution and the layers after it that keep channels apart, so all of it can
    // run on one group of channels at a time. This is the length of the one that ends here, or 0.
    uint32_t chain_length;
} tsw_layer;

typedef struct tsw_net_value {
    uint64_t bytes;    // In the plan. Zero for what TFLM does not plan, or does not write first.
    uint32_t producer; // The layer that writes it, or TSW_NO_ID if that is WHOLE.
    uint32_t writers, readers;
    int32_t axis;   // Of its rows.
    bool apart;     // A kernel that we do not know touches it, so it shares nothing.
    bool online;    // Its kernel may correct its shape, so TFLM places it.
    bool is_view;   // Its bytes may be those of other values as well.
    bool is_finite; // It is made from integers, by a scale that cannot overflow.
} tsw_net_value;

typedef struct tsw_net {
    const tsw_tflite *model;
    const tsw_platform *platform;
    tsw_layer *layers;
    uint32_t layer_count;
    tsw_net_value *values;
    tsw_ledger ledger; // Without the operators.
    uint64_t macs;     // Of the main subgraph.
} tsw_net;

// Unless `rewrite` is set, every layer is WHOLE. All of the net is in `region`.
tsw_status tsw_net_init(tsw_net *net, const tsw_tflite *model, const tsw_platform *platform,
                        bool rewrite, tsw_region *region, tsw_error *error);

// `values` is the model's, or a longer copy.
tsw_op_account tsw_net_account(const tsw_net *net, const tsw_value *values, const tsw_op *op,
                               const tsw_call *call);

static inline bool tsw_layer_tiles(const tsw_layer *layer) {
    return layer->kind != TSW_LAYER_WHOLE && layer->kind != TSW_LAYER_FOLDED;
}

static inline bool tsw_layer_convolves(const tsw_layer *layer) {
    return layer->detail.code == TFL_CONV_2D || layer->detail.code == TFL_DEPTHWISE_CONV_2D;
}

// Whether a window pads the axis that is not its rows'. SAME never pads more before than after.
static inline bool tsw_layer_pads_sides(const tsw_layer *layer) {
    return layer->padding[2 * (3 - layer->axis) + 1] > 0;
}

// The layer that writes a layer's first input, or TSW_NO_ID.
static inline uint32_t tsw_layer_before(const tsw_net *net, uint32_t layer) {
    return net->values[net->layers[layer].op.inputs.ids[0]].producer;
}

#endif
