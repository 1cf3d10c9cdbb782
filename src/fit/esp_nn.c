// esp-nn 1.2.3 on the ESP32-S3, as esp-tflite-micro calls it. That asks for scratch even for a
// dilated convolution, which it then gives to the reference kernel.
#include "fit/kernels.h"

enum { MOST_WIDENED_BYTES = 48 * 1024 };

// The padding that it adds after the rows (0) or the columns (1) when there is none before them.
// It is more than the windows read, and negative for some dilated ones.
static int64_t end_padding(const tsw_call *call, int axis) {
    uint64_t reach = (axis ? call->out.w : call->out.h) * (uint64_t)call->window->stride[axis] +
                     (axis ? call->second.w : call->second.h) - 1;
    return (int64_t)(reach - (axis ? call->in.w : call->in.h));
}

static uint64_t at_least_zero(int64_t value) { return (uint64_t)TSW_MAX(value, 0); }

static bool is_pointwise(const tsw_call *call) {
    return call->second.h * call->second.w == 1 && call->window->stride[0] == 1 &&
           call->window->stride[1] == 1;
}

// Whether it gathers each window into a vector, because the filter's rows are short.
static bool gathers_windows(const tsw_call *call) {
    uint64_t row = call->second.w * call->in.c;
    return row < 16 && row * call->second.h >= 16;
}

static uint64_t convolution_bytes(const tsw_call *call) {
    uint64_t pixels = call->in.h * call->in.w, taps = call->second.h * call->second.w, bytes = 64;
    if (is_pointwise(call))
        return bytes + tsw_round_up(call->in.c, 8) *
                           (call->out.c + (pixels < 8 ? 0 : 16) + (call->in.c % 8 ? pixels : 0));
    bytes += 4 * call->out.c;
    if (gathers_windows(call))
        return bytes + 32 + (call->out.c + 1) * tsw_round_up(taps * call->in.c, 16);
    if (call->pad[0] || call->pad[1])
        bytes += (call->in.h + 2 * call->pad[0]) * (call->in.w + 2 * call->pad[1]) * call->in.c;
    uint64_t below = at_least_zero(end_padding(call, 0)),
             right = at_least_zero(end_padding(call, 1));
    if (below || right) bytes += (call->in.h + below) * (call->in.w + right) * call->in.c;
    return bytes + call->out.c * (taps * tsw_round_up(call->in.c, 16) +
                                  call->second.h * tsw_round_up(call->second.w * call->in.c, 16));
}

static bool is_3x3(const tsw_call *call) { return call->second.h == 3 && call->second.w == 3; }

static uint64_t widened_bytes(const tsw_call *call) {
    return 2 * (call->second.count + call->in.count);
}

// The padded copy that a 3x3 depthwise convolution of a multiple of 16 channels makes, if any.
static uint64_t padded_bytes(const tsw_call *call, uint64_t *out_row_bytes) {
    bool all_round = call->pad[0] || call->pad[1];
    uint64_t rows = all_round ? 2 * call->pad[0] : (uint64_t)end_padding(call, 0);
    uint64_t columns = all_round ? 2 * call->pad[1] : (uint64_t)end_padding(call, 1);
    *out_row_bytes = (call->in.w + columns) * call->in.c;
    return rows || columns ? *out_row_bytes * (call->in.h + rows) : 0;
}

static uint64_t depthwise_3x3_bytes(const tsw_call *call) {
    uint64_t c = call->in.c, row_bytes;
    if (c < 12) return widened_bytes(call) + 32;
    if (c % 16) {
        uint64_t padded = (call->in.h + 2 * call->pad[0] + at_least_zero(end_padding(call, 0))) *
                          (call->in.w + 2 * call->pad[1] + at_least_zero(end_padding(call, 1)));
        return tsw_round_up(c, 16) * (9 + padded + call->out.h * call->out.w) + 64;
    }
    uint64_t whole = padded_bytes(call, &row_bytes);
    return call->second.count + (whole <= ESP_NN_MOST_PADDED_BYTES ? whole : 3 * row_bytes) + 16;
}

static uint64_t depthwise_bytes(const tsw_call *call) {
    uint64_t c = call->in.c, widened = widened_bytes(call);
    if (c != call->out.c) return c && call->out.c / c % 4 == 0 ? widened + 32 : 32;
    if (c % 8 == 0 && is_3x3(call)) return depthwise_3x3_bytes(call);
    if (c % 8 == 0 && widened <= MOST_WIDENED_BYTES) return widened + 32;
    if (c % 8 == 0) return 2 * (call->second.count + call->second.h * call->in.w * c) + 32;
    if (c <= 3) return 32;
    c = tsw_round_up(c, 8);
    return 2 * c * (call->second.h * call->second.w + call->in.h * call->in.w) +
           tflm_aligned(c * call->out.h * call->out.w) + 12 * c + 16;
}

void tsw_esp_nn_add_cost(tsw_op_cost *cost, const tsw_call *call) {
    if (call->in.dtype != TSW_I8) return;
    tsw_call image = *call; // It is given one of a batch at a time.
    image.in.count = call->in.h * call->in.w * call->in.c;
    if (call->code == TFL_CONV_2D) tsw_op_cost_add_scratch(cost, convolution_bytes(&image));
    if (call->code == TFL_DEPTHWISE_CONV_2D) tsw_op_cost_add_scratch(cost, depthwise_bytes(&image));
    if (call->code == TFL_SOFTMAX && call->out.dtype == TSW_I8)
        tsw_op_cost_add_scratch(cost, 4 * call->in.h);
}

static bool has_fast_3x3(const tsw_call *call) {
    return call->code == TFL_DEPTHWISE_CONV_2D && call->in.dtype == TSW_I8 && !call->dilated &&
           is_3x3(call) && call->in.c == call->out.c && call->in.c % 16 == 0;
}

bool tsw_esp_nn_prefers_even(const tsw_call *call) {
    return has_fast_3x3(call) && call->window->stride[0] == 2 && call->window->stride[1] == 2;
}

static const char *depthwise_fault(const tsw_call *call) {
    uint64_t row_bytes;
    if (has_fast_3x3(call) && call->pad[0] != call->pad[1])
        return "esp-nn 1.2.3 overruns its scratch on a 3x3 depthwise convolution that pads before "
               "only its rows or only its columns";
    if (has_fast_3x3(call) && !call->pad[0] &&
        padded_bytes(call, &row_bytes) > ESP_NN_MOST_PADDED_BYTES)
        return "esp-nn 1.2.3 overruns its scratch on a strided 3x3 depthwise convolution of more "
               "than 40 KiB";
    if (call->in.c == call->out.c && call->in.c % 8 == 0 && !is_3x3(call) &&
        widened_bytes(call) > MOST_WIDENED_BYTES &&
        (call->pad[0] || tsw_call_overhang(call, 0) > 0))
        return "esp-nn 1.2.3 pads the rows of a large depthwise convolution with the wrong value";
    return NULL;
}

static const char *convolution_fault(const tsw_call *call) {
    if (is_pointwise(call) || call->in.c != call->second.c) return NULL;
    for (int axis = 0; axis < 2; axis++) {
        int64_t after = tsw_call_overhang(call, axis);
        if (!gathers_windows(call) && (call->pad[0] || call->pad[1]) &&
            after > (int64_t)call->pad[axis])
            return "esp-nn 1.2.3 reads past the padding of a convolution that has more of it "
                   "after the image than before";
        if (gathers_windows(call) && !call->pad[axis] && after > 0 &&
            (axis ? call->out.w : call->out.h) == 1 && after < call->window->stride[axis])
            return "esp-nn 1.2.3 reads past an image that is smaller than a strided filter";
    }
    return NULL;
}

const char *tsw_esp_nn_fault(const tsw_call *call) {
    if (call->in.dtype != TSW_I8 || call->dilated) return NULL;
    if (call->code == TFL_CONV_2D) return convolution_fault(call);
    if (call->code == TFL_DEPTHWISE_CONV_2D) return depthwise_fault(call);
    if (call->code == TFL_SOFTMAX && call->out.dtype == TSW_I8 && call->in.rank > 2 &&
        tflm_aligned(4 * call->in.h) < 4 * call->in.last)
        return "esp-tflite-micro gives a softmax scratch for its rows instead of its classes";
    return NULL;
}
