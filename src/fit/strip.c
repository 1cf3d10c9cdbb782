#include "fit/strip.h"

#include "base/arith.h"

static tsw_strip window_strip(const tsw_layer *layer, int32_t begin, int32_t end, bool pad_first) {
    const tfl_window *window = &layer->detail.window;
    int32_t height = layer->input_rows, stride = window->stride[0];
    int32_t top = begin * stride - layer->padding[2];
    int32_t bottom = (end - 1) * stride - layer->padding[2] + (int32_t)tsw_window_span(window, 0);
    tsw_strip s = {.begin = begin,
                   .end = end,
                   .in_begin = TSW_MAX(top, 0),
                   .in_end = TSW_MIN(bottom, height),
                   .out_first = begin,
                   .out_rows = end - begin,
                   .valid = true};
    if (s.out_rows == layer->rows) s.in_end = height;
    s.above = s.in_begin - top;
    s.below = TSW_MAX(bottom - height, 0);
    s.pads = s.above || s.below || layer->padding[5];
    // Padding cannot stand for the rows that a pooling window leaves out.
    if (!s.pads || (pad_first && tsw_layer_convolves(layer))) return s;
    // Whole strides are cut off each end, so SAME pads the strip just as it pads the image. The
    // output rows whose windows reach past a cut are the spare ones.
    s.in_begin -= s.in_begin % stride;
    s.in_end += (height - s.in_end) % stride;
    s.out_first = s.in_begin / stride;
    s.out_rows = (s.in_end - s.in_begin + stride - 1) / stride;
    s.pads = s.valid = false;
    return s;
}

static tsw_strip pad_strip(const tsw_layer *layer, int32_t begin, int32_t end) {
    // Every strip needs a row of the input, which lies at [top, bottom) in the output.
    int32_t top = layer->padding[2], bottom = layer->rows - layer->padding[3];
    begin = TSW_MIN(begin, bottom - 1);
    end = TSW_MAX(end, top + 1);
    if (begin <= top) begin = 0;
    if (end >= bottom) end = layer->rows;
    return (tsw_strip){.begin = begin,
                       .end = end,
                       .in_begin = TSW_MAX(begin, top) - top,
                       .in_end = TSW_MIN(end, bottom) - top,
                       .out_first = begin,
                       .out_rows = end - begin,
                       .above = TSW_MAX(top - begin, 0),
                       .below = TSW_MAX(end - bottom, 0)};
}

static tsw_strip upsample_strip(const tsw_layer *layer, int32_t begin, int32_t end) {
    int32_t scale = layer->scale, first = TSW_MAX(begin - layer->behind, 0) / scale * scale;
    int32_t last = TSW_MIN((end - 1 + layer->ahead) / scale * scale + scale, layer->rows);
    return (tsw_strip){.begin = first ? first + layer->behind : 0,
                       .end = last < layer->rows ? last - layer->ahead : last,
                       .in_begin = first / scale,
                       .in_end = last / scale,
                       .out_first = first,
                       .out_rows = last - first};
}

tsw_strip tsw_strip_of(const tsw_layer *layer, int32_t begin, int32_t end, bool pad_first) {
    switch (layer->kind) {
    case TSW_LAYER_WINDOW: return window_strip(layer, begin, end, pad_first);
    case TSW_LAYER_PAD: return pad_strip(layer, begin, end);
    case TSW_LAYER_UPSAMPLE: return upsample_strip(layer, begin, end);
    default:
        return (tsw_strip){.begin = begin,
                           .end = end,
                           .in_begin = begin,
                           .in_end = end,
                           .out_first = begin,
                           .out_rows = end - begin};
    }
}
