// Which rows of its input a layer needs for some rows of its output.
#ifndef TENSTOW_FIT_STRIP_H
#define TENSTOW_FIT_STRIP_H

#include "fit/net.h"

// What one strip of a layer reads and writes.
typedef struct tsw_strip {
    int32_t begin, end; // The rows of the output that it gets right.
    int32_t in_begin, in_end;
    int32_t out_first, out_rows; // Spare rows included.
    int32_t above, below;        // Rows of padding.
    bool pads;                   // A PAD goes before the window.
    bool valid;                  // The window's padding is VALID.
} tsw_strip;

// A strip that gets at least the rows [begin, end) right, in a shape that all kernel libraries do
// if there is one. `channels` is the most that it runs on at once, or 0 for all. For `pad_first`,
// see TSW_PAD_FIRST.
tsw_strip tsw_strip_of(const tsw_layer *layer, int32_t channels, int32_t begin, int32_t end,
                       bool pad_first);

// The strip of exactly the rows [begin, end), as if the image went on at both ends. Not for
// upsampling.
tsw_strip tsw_strip_unbounded(const tsw_layer *layer, int32_t channels, int32_t begin, int32_t end);

// The input rows that each row of the output moves on by.
static inline int32_t tsw_layer_stride(const tsw_layer *layer) {
    return layer->kind == TSW_LAYER_WINDOW ? layer->detail.window.stride[layer->axis - 1] : 1;
}

#endif
