// A model as the tiler sees it: which operators can run on some of their rows, and how.
#ifndef TENSTOW_FIT_NET_H
#define TENSTOW_FIT_NET_H

#include "fit/kernels.h"

enum { TSW_MAX_CONCAT_INPUTS = 10 }; // TFLM's limit.

typedef enum tsw_layer_kind {
    TSW_LAYER_WHOLE,  // It runs once, as it is.
    TSW_LAYER_ROWS,   // An output row needs the same row of the inputs.
    TSW_LAYER_WINDOW, // Convolution or pooling.
    TSW_LAYER_PAD,
    TSW_LAYER_UPSAMPLE, // A resize or a transposed convolution.
    TSW_LAYER_FOLDED,   // A PAD that became the SAME padding of the convolution after it.
} tsw_layer_kind;

// An operator of the main subgraph. Unless it is WHOLE it has one output, [1, rows, W, C].
typedef struct tsw_layer {
    tsw_layer_kind kind;
    tsw_op op;
    tfl_op detail;
    uint32_t row_inputs; // A bit for each input that is read by rows. The others are read whole.
    int32_t rows;
    int32_t input_rows; // Of a window.
    int32_t padding[8]; // Before and after each axis: a PAD's, or what SAME stands for.
    bool padded;        // Any of it is above zero.
    // Upsampling: output row y needs the input rows (y - behind) / scale to (y + ahead) / scale.
    int32_t scale, behind, ahead;
} tsw_layer;

typedef struct tsw_net_value {
    uint64_t bytes;    // In the plan. Zero for what TFLM does not plan, or does not write first.
    uint32_t producer; // The layer that writes it, or TSW_NO_ID if that is WHOLE.
    uint32_t writers, readers;
    bool apart;  // A kernel that we do not know touches it, so it shares nothing.
    bool online; // Its kernel may correct its shape, so TFLM places it.
} tsw_net_value;

typedef struct tsw_net {
    const tsw_tflite *model;
    tsw_kernels kernels;
    tsw_layer *layers;
    uint32_t layer_count;
    tsw_net_value *values;
    tsw_ledger ledger; // Without the operators.
    uint64_t macs;     // Of the main subgraph.
} tsw_net;

// Unless `rewrite` is set, every layer is WHOLE. All of the net is in `region`.
tsw_status tsw_net_init(tsw_net *net, const tsw_tflite *model, tsw_kernels kernels, bool rewrite,
                        tsw_region *region, tsw_error *error);

static inline bool tsw_layer_tiles(const tsw_layer *layer) {
    return layer->kind != TSW_LAYER_WHOLE && layer->kind != TSW_LAYER_FOLDED;
}

static inline bool tsw_layer_convolves(const tsw_layer *layer) {
    return layer->detail.code == TFL_CONV_2D || layer->detail.code == TFL_DEPTHWISE_CONV_2D;
}

#endif
