// The figures are for TFLM's default build on Arm. No kernel library replaces the operators that
// only move data, apart from CMSIS-NN's PAD, nor any float kernel.
#include "fit/work.h"

#include "base/arith.h"

enum {
    OPERATOR_WORK = 600 * 16,
    INPUT_WORK = 400 * 16, // Of a CONCATENATION.
    PIXEL_WORK = 30 * 16,  // What the kernels that copy a pixel at a time spend on finding it.
    LOOP_WORK = 5 * 16,    // An element of a plain loop.
    REDUCE_WORK = 160 * 16,
};

static const tsw_kernel_speeds floats = {{290, 1800, 0}, {540, 60, 1400}, 500, 500, 570};

static uint64_t pixels_of(const tsw_call_operand *operand) {
    return operand->count / TSW_MAX(operand->last, 1);
}

// Sets `*out_bytes` only for an operator that moves data.
static uint64_t copy_work(const tsw_kernel_speeds *speeds, const tsw_op *op, const tsw_call *call,
                          uint64_t *out_bytes) {
    const tsw_call_operand *moved = &call->out;
    uint64_t work = 0;
    switch (call->code) {
    case TFL_SLICE: work = call->out.count * TSW_SLICE_WORK; break;
    case TFL_FILL: work = call->out.count * LOOP_WORK; break;
    case TFL_SPLIT:
    case TFL_SPLIT_V:
    case TFL_UNPACK:
        moved = &call->in;
        work = call->in.count * LOOP_WORK + op->outputs.count * (uint64_t)INPUT_WORK / 4;
        break;
    case TFL_PAD:
        work = call->out.count * speeds->padded + call->out.h * 3 * TSW_MEMCPY_WORK;
        break;
    case TFL_GATHER:
        work = call->second.count * (call->in.w != call->out.w ? call->out.h : 1) * TSW_MEMCPY_WORK;
        break;
    case TFL_DYNAMIC_UPDATE_SLICE: moved = &call->second; // fall through
    case TFL_STRIDED_SLICE: work = pixels_of(moved) * (PIXEL_WORK + TSW_MEMCPY_WORK); break;
    case TFL_CONCATENATION: {
        uint64_t runs = call->in.last != call->out.last ? pixels_of(moved)
                        : call->in.w != call->out.w     ? call->out.h
                                                        : 1;
        work = op->inputs.count * (INPUT_WORK + runs * 2 * TSW_MEMCPY_WORK);
        break;
    }
    default: return 0;
    }
    *out_bytes = moved->count * moved->width;
    return work + *out_bytes * TSW_BYTE_WORK;
}

static uint64_t compute_work(const tsw_kernel_speeds *speeds, const tsw_call *call) {
    uint64_t macs = tsw_call_macs(call);
    uint64_t taps = (uint64_t)call->window->size[0] * (uint64_t)call->window->size[1];
    const struct tsw_window_speeds *own =
        call->code == TFL_DEPTHWISE_CONV_2D ? &speeds->depthwise : &speeds->convolution;
    switch (call->code) {
    case TFL_CONV_2D:
    case TFL_DEPTHWISE_CONV_2D:
    case TFL_TRANSPOSE_CONV:
        return macs * own->mac + call->out.count * own->result +
               (taps > 1 && call->in.h > 1) * pixels_of(&call->out) * taps * own->tap;
    case TFL_FULLY_CONNECTED:
        return macs * TSW_MIN(own->mac, LOOP_WORK) + call->out.count * speeds->element;
    case TFL_AVERAGE_POOL_2D:
    case TFL_MAX_POOL_2D: return call->out.count * taps * speeds->pooled;
    case TFL_MEAN:
    case TFL_SUM:
    case TFL_REDUCE_MAX: return call->in.count * REDUCE_WORK;
    case TFL_TRANSPOSE: return call->out.count * LOOP_WORK;
    case TFL_RESHAPE:
    case TFL_WHILE: return 0;
    default: return call->out.count * speeds->element;
    }
}

uint64_t tsw_call_work(const tsw_kernel_speeds *speeds, const tsw_op *op, const tsw_call *call,
                       uint64_t *copied_bytes) {
    uint64_t bytes = 0;
    if (call->in.dtype == TSW_F32 && call->out.dtype == TSW_F32) speeds = &floats;
    uint64_t work = copy_work(speeds, op, call, &bytes);
    if (!bytes) work = compute_work(speeds, call);
    *copied_bytes += TSW_MIN(bytes, UINT32_MAX);
    return OPERATOR_WORK + TSW_MIN(work, 1ull << 40);
}
