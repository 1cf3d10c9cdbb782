#include "fit/strip.h"

#include "base/arith.h"

static tsw_strip exact_strip(const tsw_layer *layer, int32_t begin, int32_t end) {
    bool window = layer->kind == TSW_LAYER_WINDOW;
    int32_t stride = tsw_layer_stride(layer), above = layer->padding[2 * layer->axis];
    int32_t span = window ? (int32_t)tsw_window_span(&layer->detail.window, layer->axis - 1) : 1;
    return (tsw_strip){.begin = begin,
                       .end = end,
                       .in_begin = begin * stride - above,
                       .in_end = (end - 1) * stride - above + span,
                       .out_first = begin,
                       .out_rows = end - begin,
                       .pads = window && tsw_layer_pads_sides(layer),
                       .valid = window};
}

// Whether every kernel library gets this strip of a window right.
static bool is_safe(const tsw_layer *layer, int32_t channels, const tsw_strip *s) {
    if (layer->call.in.dtype != TSW_I8 || !tsw_layer_convolves(layer)) return true;
    tsw_call call = layer->call;
    uint64_t *rows = layer->axis == 1 ? &call.in.h : &call.in.w;
    uint64_t *side = layer->axis == 1 ? &call.in.w : &call.in.h;
    const int32_t *side_padding = &layer->padding[2 * (3 - layer->axis)];
    *rows = (uint64_t)(s->in_end - s->in_begin) + (s->pads ? (uint64_t)(s->above + s->below) : 0);
    *side += s->pads ? (uint64_t)(side_padding[0] + side_padding[1]) : 0;
    *(layer->axis == 1 ? &call.out.h : &call.out.w) = (uint64_t)s->out_rows;
    if (channels && call.code == TFL_DEPTHWISE_CONV_2D) {
        call.in.c = call.out.c = (uint64_t)channels;
        call.second.count = call.second.h * call.second.w * call.in.c;
    }
    call.in.count = call.in.h * call.in.w * call.in.c;
    if (s->valid) call.pad[0] = call.pad[1] = 0;
    return tsw_call_is_safe(&call);
}

// Whether a VALID strip should take one more row, which no window reads.
static bool wants_another_row(const tsw_layer *layer, int32_t channels, const tsw_strip *s) {
    return layer->axis == 1 && (s->in_end - s->in_begin + s->above + s->below) % 2 &&
           tsw_esp_nn_prefers_even(&layer->call) &&
           (layer->shuns_odd_rows || !is_safe(layer, channels, s));
}

// Whole strides are cut off each end, so SAME pads the strip just as it pads the image. The output
// rows whose windows reach past a cut are the spare ones.
static tsw_strip with_spare_rows(const tsw_layer *layer, tsw_strip s) {
    int32_t stride = tsw_layer_stride(layer);
    s.in_begin -= s.in_begin % stride;
    s.in_end += (layer->input_rows - s.in_end) % stride;
    s.out_first = s.in_begin / stride;
    s.out_rows = (s.in_end - s.in_begin + stride - 1) / stride;
    s.pads = s.valid = false;
    return s;
}

static tsw_strip window_strip(const tsw_layer *layer, int32_t channels, int32_t begin, int32_t end,
                              bool pad_first) {
    tsw_strip s = exact_strip(layer, begin, end);
    int32_t height = layer->input_rows;
    bool whole = s.out_rows == layer->rows;
    s.above = TSW_MAX(-s.in_begin, 0);
    s.below = TSW_MAX(s.in_end - height, 0);
    s.in_begin += s.above;
    s.in_end = whole ? height : s.in_end - s.below;
    s.pads |= s.above || s.below;
    // Padding cannot stand for the rows that a pooling window leaves out.
    if (s.pads && !(pad_first && tsw_layer_convolves(layer))) {
        tsw_strip same = with_spare_rows(layer, s);
        if (whole || is_safe(layer, channels, &same)) return same;
    }
    if (!wants_another_row(layer, channels, &s)) return s;
    if (s.in_end < height)
        s.in_end++;
    else if (s.pads)
        s.below++;
    return s;
}

static tsw_strip pad_strip(const tsw_layer *layer, int32_t begin, int32_t end) {
    // Every strip needs a row of the input, which lies at [top, bottom) in the output.
    int32_t top = layer->padding[2 * layer->axis], bottom = top + layer->input_rows;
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

tsw_strip tsw_strip_of(const tsw_layer *layer, int32_t channels, int32_t begin, int32_t end,
                       bool pad_first) {
    switch (layer->kind) {
    case TSW_LAYER_WINDOW: return window_strip(layer, channels, begin, end, pad_first);
    case TSW_LAYER_PAD: return pad_strip(layer, begin, end);
    case TSW_LAYER_UPSAMPLE: return upsample_strip(layer, begin, end);
    default: return exact_strip(layer, begin, end);
    }
}

tsw_strip tsw_strip_unbounded(const tsw_layer *layer, int32_t channels, int32_t begin,
                              int32_t end) {
    tsw_strip s = exact_strip(layer, begin, end);
    s.in_end += wants_another_row(layer, channels, &s);
    return s;
}
