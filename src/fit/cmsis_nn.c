// CMSIS-NN as TFLM calls it when built for speed, after the commit that TFLM pins (4ab83cc3). Where
// Arm Compiler 6 asks for more scratch than GCC and Clang do, this follows those two.
#include "fit/kernels.h"

// A filter of one row on an image of one row, for which Helium has a kernel of its own. It
// computes the outputs whose windows reach into the padding from two small buffers.
typedef struct one_row {
    bool applies;
    int64_t before, after; // Columns of padding. `after` is as that kernel reckons it.
    int64_t left, right;   // Outputs that read them.
} one_row;

static bool is_pointwise(const tsw_call *call, uint64_t depth) {
    return call->second.h == 1 && call->second.w == 1 && !call->dilated && call->in.c == depth;
}

// `depth` is the filter's input channels.
static one_row one_row_of(const tsw_call *call, uint64_t depth) {
    int64_t stride = call->window->stride[1];
    if (is_pointwise(call, depth) || call->in.h != 1 || call->second.h != 1 ||
        call->in.c != depth || call->window->dilation[1] != 1 || stride < 1 ||
        (uint64_t)stride * depth % 4 || call->second.w > INT32_MAX || call->out.w > INT32_MAX)
        return (one_row){0};
    one_row row = {.before = (int64_t)call->pad[1]};
    row.after = row.before + (row.before + tsw_call_overhang(call, 1)) % 2;
    row.left = (row.before + stride - 1) / stride;
    row.right = row.after ? TSW_MAX((row.after + stride - 1) / stride, 1) : 0;
    row.applies = row.left + row.right <= (int64_t)call->out.w;
    return row;
}

static uint64_t columns_bytes(const tsw_call *call, bool helium) {
    return 4 * tsw_round_up(call->second.h * call->second.w * call->in.c, helium ? 16 : 4);
}

static uint64_t convolution_bytes(const tsw_call *call, uint64_t depth, bool helium) {
    uint64_t column = call->second.h * call->second.w * call->in.c;
    if (call->in.dtype == TSW_I16) return helium ? 8 * tsw_round_up(column, 8) : 4 * column;
    if (is_pointwise(call, depth)) return 0;
    one_row row = helium ? one_row_of(call, depth) : (one_row){0};
    if (!row.applies) return columns_bytes(call, helium);
    int64_t right = row.after == row.before ? row.before : row.right;
    return column + depth * (uint64_t)TSW_MAX(row.before, right - 1);
}

// Helium turns a depthwise convolution of one input channel into a plain one.
static bool becomes_convolution(const tsw_call *call) { return call->in.c == 1 && call->out.c > 1; }

static uint64_t depthwise_bytes(const tsw_call *call, bool helium) {
    enum { HELIUM_CHANNEL_BLOCK = 124 };
    uint64_t taps = call->second.h * call->second.w;
    bool bytes = call->second.dtype == TSW_I8;
    if (call->in.dtype != TSW_I8) return 0; // TFLM calls the 16-bit kernel that needs none.
    if (helium && bytes && becomes_convolution(call)) {
        // TFLM asks without setting the stride, which decides whether the one-row kernel runs.
        return TSW_MAX(convolution_bytes(call, 1, true), taps > 1 ? columns_bytes(call, true) : 0) +
               call->second.count;
    }
    if (call->in.c != call->out.c || call->in.n != 1 || call->dilated) return 0;
    if (helium) return 4 * HELIUM_CHANNEL_BLOCK * taps;
    return bytes && call->second.h == 3 && call->second.w == 3 ? 0 : 2 * taps * call->in.c;
}

// Whether a transposed convolution runs as a plain one with its filter reversed.
static bool is_reversed(const tsw_call *call) {
    return call->window->stride[0] <= 2 && call->window->stride[1] <= 2 && call->in.c > 16;
}

static void add_transposed(tsw_op_cost *cost, const tsw_call *call, bool helium) {
    uint64_t down = (uint64_t)call->window->stride[0], across = (uint64_t)call->window->stride[1];
    uint64_t row = ((call->in.w - 1) * across + TSW_MAX(call->second.w, down)) * call->out.c;
    if (is_reversed(call)) {
        tsw_op_cost_add_scratch(cost, columns_bytes(call, helium));
        tsw_op_cost_add_scratch(cost, call->second.count);
    } else {
        tsw_op_cost_add_scratch(cost, 4 * row * TSW_MAX(call->second.h, down));
    }
}

static void add_fully_connected(tsw_op_cost *cost, const tsw_call *call, bool helium,
                                bool per_channel) {
    if (call->out.rank > 2 && call->second.last % 4 == 0) // It runs as a pointwise convolution.
        tsw_op_cost_add_scratch(cost, per_channel ? 0 : 8 * call->out.last);
    else if (helium) // The sums of the filter's rows.
        cost->persistent_bytes += tflm_aligned(4 * call->out.last);
}

void tsw_cmsis_nn_add_cost(tsw_op_cost *cost, const tsw_call *call, bool helium, bool per_channel) {
    bool bytes = call->in.dtype == TSW_I8;
    if (!bytes && call->in.dtype != TSW_I16) return;
    switch (call->code) {
    case TFL_CONV_2D:
        // TFLM sizes the scratch of 4-bit filters as for 8-bit ones.
        tsw_op_cost_add_scratch(cost, convolution_bytes(call, call->second.c, helium));
        break;
    case TFL_DEPTHWISE_CONV_2D: tsw_op_cost_add_scratch(cost, depthwise_bytes(call, helium)); break;
    case TFL_TRANSPOSE_CONV:
        if (bytes) add_transposed(cost, call, helium);
        break;
    case TFL_FULLY_CONNECTED:
        if (bytes && call->second.dtype == TSW_I8)
            add_fully_connected(cost, call, helium, per_channel);
        break;
    case TFL_BATCH_MATMUL:
        tsw_op_cost_add_scratch(cost, bytes && helium ? 4 * call->out.last : 0);
        break;
    case TFL_AVERAGE_POOL_2D: tsw_op_cost_add_scratch(cost, helium ? 0 : 4 * call->in.c); break;
    case TFL_SVDF: cost->persistent_bytes += helium ? tflm_aligned(4 * call->second.n) : 0; break;
    case TFL_UNIDIRECTIONAL_SEQUENCE_LSTM: // The sums of the rows of eight filters.
        cost->persistent_bytes += 8 * tflm_aligned(4 * call->in.width * call->out.last);
        break;
    default: break;
    }
}

// The one-row kernel takes the first output on the right to read exactly one column of padding,
// and its buffer can hold fewer columns of it than the last output reads.
static bool misreads_one_row(const tsw_call *call, uint64_t depth) {
    one_row row = one_row_of(call, depth);
    int64_t after = tsw_call_overhang(call, 1);
    if (after < 0) return row.applies || row.right;
    return row.applies && row.right &&
           (after - (row.right - 1) * call->window->stride[1] != 1 ||
            (after != row.before && row.right < after));
}

const char *tsw_cmsis_nn_fault(const tsw_call *call, bool helium) {
    if (call->in.dtype != TSW_I8) return NULL;
    bool depthwise = call->code == TFL_DEPTHWISE_CONV_2D && becomes_convolution(call);
    if (helium && (call->code == TFL_CONV_2D || depthwise) &&
        misreads_one_row(call, depthwise ? 1 : call->second.c))
        return "CMSIS-NN on Helium misplaces the last windows of a strided one-row convolution";
    if (call->code != TFL_TRANSPOSE_CONV || is_reversed(call) || call->window->stride[0] < 1)
        return NULL;
    uint64_t down = (uint64_t)call->window->stride[0], across = (uint64_t)call->window->stride[1];
    if (call->pad[0] % down || call->pad[0] > call->in.h * down)
        return "CMSIS-NN before July 2026 shifts the rows of a transposed convolution whose "
               "padding is not a multiple of its stride, or exceeds its input";
    if (across > TSW_MAX(call->second.w, down))
        return "CMSIS-NN overruns its scratch on a transposed convolution whose column stride "
               "exceeds its filter";
    return NULL;
}
