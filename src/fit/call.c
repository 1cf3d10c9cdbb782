#include "fit/call.h"

#include "base/arith.h"

tsw_call_operand tsw_operand_of(const tsw_value *values, tsw_ids list, uint32_t index) {
    if (tfl_id(list, index) == TSW_NO_ID) return (tsw_call_operand){0};
    const tsw_spec *spec = &values[list.ids[index]].spec;
    uint64_t dims[TSW_MAX_RANK] = {0}, count = 1;
    for (int32_t i = 0; i < spec->rank; i++)
        count *= dims[i] = (uint64_t)TSW_MAX(spec->dims[i].extent, 0);
    return (tsw_call_operand){.dtype = spec->dtype,
                              .rank = (uint64_t)spec->rank,
                              .width = tsw_dtype_bits(spec->dtype) / 8,
                              .count = count,
                              .n = dims[0],
                              .h = dims[1],
                              .w = dims[2],
                              .c = dims[3],
                              .last = spec->rank ? dims[spec->rank - 1] : 1};
}

tsw_margins tsw_window_margins(const tfl_window *window, int axis, int64_t extent) {
    int64_t stride = window->stride[axis];
    if (window->valid || stride < 1) return (tsw_margins){0};
    int64_t total = (extent - 1) / stride * stride + tsw_window_span(window, axis) - extent;
    return total > 0 ? (tsw_margins){total / 2, total - total / 2} : (tsw_margins){0};
}

tsw_call tsw_call_of(const tsw_value *values, const tsw_op *op, const tfl_op *detail) {
    // A transposed convolution's inputs are the output's shape, the filter and the data.
    bool transposed = detail->code == TFL_TRANSPOSE_CONV;
    tsw_call call = {.code = detail->code,
                     .in = tsw_operand_of(values, op->inputs, transposed ? 2 : 0),
                     .second = tsw_operand_of(values, op->inputs, 1),
                     .out = tsw_operand_of(values, op->outputs, 0),
                     .window = &detail->window};
    if (!call.window->stride[0]) return call;
    const tsw_call_operand *padded = transposed ? &call.out : &call.in;
    call.pad[0] = (uint64_t)tsw_window_margins(call.window, 0, (int64_t)padded->h).before;
    call.pad[1] = (uint64_t)tsw_window_margins(call.window, 1, (int64_t)padded->w).before;
    call.dilated = call.window->dilation[0] != 1 || call.window->dilation[1] != 1;
    return call;
}

uint64_t tsw_call_macs(const tsw_call *call) {
    bool transposed = call->code == TFL_TRANSPOSE_CONV;
    bool depthwise = call->code == TFL_DEPTHWISE_CONV_2D;
    if (!transposed && !depthwise && call->code != TFL_CONV_2D && call->code != TFL_FULLY_CONNECTED)
        return 0;
    uint64_t channels = transposed || depthwise ? call->second.c : call->second.n;
    uint64_t elements = transposed ? call->in.count : call->out.count;
    return channels ? TSW_MIN(elements * (call->second.count / channels), 1ull << 36) : 0;
}

int64_t tsw_call_overhang(const tsw_call *call, int axis) {
    uint64_t last = ((axis ? call->out.w : call->out.h) - 1) * (uint64_t)call->window->stride[axis];
    return (int64_t)(last + (uint64_t)tsw_window_span(call->window, axis) - call->pad[axis] -
                     (axis ? call->in.w : call->in.h));
}
