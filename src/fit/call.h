// An operator as its kernel sees it.
#ifndef TENSTOW_FIT_CALL_H
#define TENSTOW_FIT_CALL_H

#include "formats/tflite/model.h"

// All zero for a tensor that is left out. The formulas that use these are unsigned, so a
// nonsensical model gets a nonsensical cost and nothing worse.
typedef struct tsw_call_operand {
    tsw_dtype dtype;
    uint64_t rank, width, count; // `width` is an element's bytes.
    uint64_t n, h, w, c;         // The first four extents,
    uint64_t last;               // and the last one.
} tsw_call_operand;

// `values` is a model's, or a longer copy.
tsw_call_operand tsw_operand_of(const tsw_value *values, tsw_ids list, uint32_t index);

typedef struct tsw_call {
    int32_t code;
    tsw_call_operand in, second, out; // A convolution's second is its filter.
    const tfl_window *window;
    uint64_t pad[2]; // The rows, and the columns, that a convolution pads with before the first.
    bool dilated;
} tsw_call;

tsw_call tsw_call_of(const tsw_value *values, const tsw_op *op, const tfl_op *detail);
uint64_t tsw_call_macs(const tsw_call *call);
// The padding that a convolution's last window reads, after the rows (0) or the columns (1). It is
// negative if some are left unread.
int64_t tsw_call_overhang(const tsw_call *call, int axis);

// The rows or columns of padding that SAME puts before and after `extent` of them.
typedef struct tsw_margins {
    int64_t before, after;
} tsw_margins;

tsw_margins tsw_window_margins(const tfl_window *window, int axis, int64_t extent);

static inline int64_t tsw_window_span(const tfl_window *window, int axis) {
    return ((int64_t)window->size[axis] - 1) * window->dilation[axis] + 1;
}

#endif
