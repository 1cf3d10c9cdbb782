// What TFLM's kernels take from the arena, and which shapes they get wrong.
#ifndef TENSTOW_FIT_KERNELS_H
#define TENSTOW_FIT_KERNELS_H

#include "base/arith.h"
#include "fit/call.h"
#include "fit/platform.h"

enum { TFLM_MAX_SCRATCH = 4 };

typedef struct tsw_op_cost {
    uint64_t persistent_bytes;
    uint64_t scratch_bytes[TFLM_MAX_SCRATCH]; // Each rounded up to the alignment.
    uint32_t scratch_count;
    bool guessed;
} tsw_op_cost;

// `values` is the model's, or a longer copy.
tsw_op_cost tsw_op_cost_of(const tsw_tflite *model, const tsw_platform *platform,
                           const tsw_value *values, const tsw_op *op, const tsw_call *call);

// What a released version of the kernels does wrong with this call, as a phrase, or NULL.
const char *tsw_cmsis_nn_fault(const tsw_call *call, bool helium);
const char *tsw_esp_nn_fault(const tsw_call *call);

static inline const char *tsw_platform_fault(const tsw_platform *platform, const tsw_call *call) {
    return platform->kernels == TSW_KERNELS_CMSIS_NN ? tsw_cmsis_nn_fault(call, platform->helium)
           : platform->kernels == TSW_KERNELS_ESP_NN ? tsw_esp_nn_fault(call)
                                                     : NULL;
}

// With every library.
static inline bool tsw_call_is_safe(const tsw_call *call) {
    return !tsw_cmsis_nn_fault(call, true) && !tsw_esp_nn_fault(call);
}

// ESP-NN runs a 3x3 depthwise convolution of stride 2 without padding straight from its input if
// the rows and columns are even in number. Otherwise it copies the input to scratch, which is too
// small above this many bytes.
enum { ESP_NN_MOST_PADDED_BYTES = 40 * 1024 };
bool tsw_esp_nn_prefers_even(const tsw_call *call);

// For kernels.c: each adds what its library takes beyond the reference kernels' tables.
void tsw_cmsis_nn_add_cost(tsw_op_cost *cost, const tsw_call *call, bool helium, bool per_channel);
void tsw_esp_nn_add_cost(tsw_op_cost *cost, const tsw_call *call);

static inline uint64_t tflm_aligned(uint64_t bytes) {
    return tsw_round_up(TSW_MIN(bytes, UINT32_MAX), TFLM_ALIGNMENT);
}

static inline void tsw_op_cost_add_scratch(tsw_op_cost *cost, uint64_t bytes) {
    if (bytes) cost->scratch_bytes[cost->scratch_count++] = tflm_aligned(bytes);
}

#endif
