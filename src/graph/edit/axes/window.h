// Which positions of its input a sliding window reads, for a range of its output.
#ifndef TENSTOW_GRAPH_EDIT_AXES_WINDOW_H
#define TENSTOW_GRAPH_EDIT_AXES_WINDOW_H

#include "base/arith.h"

// Output j reads the `span` inputs from j * stride - pad on. In a transposed window, input i
// reaches the `span` outputs from i * stride - pad on. A negative `pad` skips positions.
typedef struct tsw_sliding {
    int64_t stride, span, pad; // With dilation, the span is (kernel - 1) * dilation + 1.
    bool transposed;
} tsw_sliding;

typedef struct tsw_reach {
    int64_t begin, end; // Of the input, and within it. They are equal if only padding is read.
    // For a plain window, the padding that the piece needs on each side. For a transposed one, the
    // outputs to drop on each side of all that the piece reaches, (end - begin - 1) * stride +
    // span. There a negative number counts outputs that no input reaches.
    int64_t before, after;
} tsw_reach;

static inline int64_t tsw_floor_divide(int64_t a, int64_t b) {
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

// For the outputs [begin, end), which are not empty, of an input of `extent` positions.
static inline tsw_reach tsw_sliding_reach(tsw_sliding window, int64_t begin, int64_t end,
                                          int64_t extent) {
    int64_t stride = window.stride, first, last;
    if (window.transposed) {
        first = tsw_floor_divide(begin + window.pad - window.span, stride) + 1;
        last = tsw_floor_divide(end - 1 + window.pad, stride) + 1;
    } else {
        first = begin * stride - window.pad;
        last = (end - 1) * stride - window.pad + window.span;
    }
    tsw_reach reach = {.begin = TSW_MIN(TSW_MAX(first, 0), extent)};
    reach.end = TSW_MAX(TSW_MIN(last, extent), reach.begin);
    if (window.transposed) {
        reach.before = begin - (reach.begin * stride - window.pad);
        reach.after = (reach.end - 1) * stride - window.pad + window.span - end;
    } else {
        reach.before = TSW_MIN(TSW_MAX(-first, 0), last - first);
        reach.after = last - first - reach.before - (reach.end - reach.begin);
    }
    return reach;
}

#endif
