// What the kernels' Init and Prepare functions ask for.
#include "fit/kernels.h"

#include <string.h>

typedef struct fixed_cost {
    uint16_t options, data;
} fixed_cost;

// An operator's parsed options, and the data that its reference kernel keeps whatever its tensors
// are, with 64-bit pointers.
// clang-format off
static const fixed_cost fixed_costs[TFL_OPERATOR_COUNT] = {
    [TFL_ABS] = {0, 28},               [TFL_ADD] = {8, 60},
    [TFL_ADD_N] = {0, 64},             [TFL_ARG_MAX] = {4, 0},
    [TFL_ARG_MIN] = {4, 0},
    [TFL_AVERAGE_POOL_2D] = {40, 32},  [TFL_BATCH_MATMUL] = {4, 288},
    [TFL_CALL_ONCE] = {4, 8},          [TFL_CAST] = {8, 0},
    [TFL_CONCATENATION] = {8, 80},     [TFL_CONV_2D] = {28, 80},
    [TFL_CUMSUM] = {4, 48},            [TFL_DEPTH_TO_SPACE] = {4, 32},
    [TFL_DEPTHWISE_CONV_2D] = {28, 80}, [TFL_DEQUANTIZE] = {0, 32},
    [TFL_DIV] = {4, 28},               [TFL_ELU] = {0, 256},
    [TFL_EMBEDDING_LOOKUP] = {0, 48},  [TFL_EQUAL] = {0, 32},
    [TFL_FULLY_CONNECTED] = {32, 72},  [TFL_GATHER] = {8, 32},
    [TFL_GATHER_ND] = {0, 16},         [TFL_GREATER] = {0, 32},
    [TFL_GREATER_EQUAL] = {0, 32},     [TFL_HARD_SWISH] = {0, 20},
    [TFL_IF] = {8, 8},                 [TFL_L2_NORMALIZATION] = {4, 4},
    [TFL_L2_POOL_2D] = {40, 32},       [TFL_LEAKY_RELU] = {4, 24},
    [TFL_LESS] = {0, 32},              [TFL_LESS_EQUAL] = {0, 32},
    [TFL_LOG_SOFTMAX] = {0, 48},       [TFL_LOGISTIC] = {0, 16},
    [TFL_MAX_POOL_2D] = {40, 32},      [TFL_MEAN] = {1, 44},
    [TFL_MIRROR_PAD] = {4, 20},        [TFL_MUL] = {4, 36},
    [TFL_NOT_EQUAL] = {0, 32},         [TFL_PACK] = {8, 0},
    [TFL_PAD] = {0, 56},               [TFL_PADV2] = {0, 56},
    [TFL_PRELU] = {0, 28},             [TFL_QUANTIZE] = {0, 32},
    [TFL_REDUCE_ALL] = {1, 44},        [TFL_REDUCE_MAX] = {1, 44},
    [TFL_REDUCE_MIN] = {1, 44},        [TFL_RELU] = {0, 28},
    [TFL_RELU6] = {0, 8},              [TFL_RESHAPE] = {36, 0},
    [TFL_RESIZE_BILINEAR] = {2, 0},    [TFL_RESIZE_NEAREST_NEIGHBOR] = {2, 0},
    [TFL_RSQRT] = {0, 28},             [TFL_SELECT_V2] = {0, 1},
    [TFL_SHAPE] = {4, 0},              [TFL_SOFTMAX] = {4, 80},
    [TFL_SPACE_TO_BATCH_ND] = {0, 4},  [TFL_SPACE_TO_DEPTH] = {4, 32},
    [TFL_SPLIT] = {4, 0},              [TFL_SPLIT_V] = {4, 0},
    [TFL_SQUARED_DIFFERENCE] = {0, 112}, [TFL_SQUEEZE] = {36, 0},
    [TFL_STRIDED_SLICE] = {24, 84},    [TFL_SUB] = {8, 52},
    [TFL_SUM] = {1, 44},               [TFL_SVDF] = {12, 36},
    [TFL_TANH] = {0, 16},              [TFL_TRANSPOSE_CONV] = {20, 88},
    [TFL_UNIDIRECTIONAL_SEQUENCE_LSTM] = {16, 688}, [TFL_UNPACK] = {8, 0},
    [TFL_VAR_HANDLE] = {16, 4},        [TFL_WHILE] = {8, 8},
};
// clang-format on

// The same where CMSIS-NN and ESP-NN, or 32-bit pointers, make a difference.
static fixed_cost fixed_cost_of(const tsw_platform *platform, int32_t code) {
    bool narrow = platform->sizes->pointer == 4, cmsis = platform->kernels == TSW_KERNELS_CMSIS_NN;
    fixed_cost cost = fixed_costs[code];
    if (platform->kernels == TSW_KERNELS_REFERENCE) return cost;
    switch (code) {
    case TFL_CONCATENATION: cost.data = narrow ? 24 : cost.data; break;
    case TFL_CONV_2D:
    case TFL_DEPTHWISE_CONV_2D: cost.data = narrow ? 60 : 88; break;
    case TFL_SOFTMAX: cost.data = narrow ? 64 : 88; break;
    case TFL_TRANSPOSE_CONV: cost.data = narrow ? 76 : 96; break;
    case TFL_AVERAGE_POOL_2D:
    case TFL_MAX_POOL_2D: cost.data = cmsis ? 36 : cost.data; break;
    case TFL_FULLY_CONNECTED:
        cost = narrow ? (fixed_cost){cmsis ? 8 : 20, cmsis ? 72 : 48}
                      : (fixed_cost){cost.options, cmsis ? 104 : cost.data};
        break;
    case TFL_UNIDIRECTIONAL_SEQUENCE_LSTM:
        cost.data = !cmsis ? cost.data : narrow ? 912 : 1056;
        break;
    default: break;
    }
    return cost;
}

// Of the custom operators that come with TFLM, the Fourier transforms keep tables, and the others
// little or about one output.
static uint64_t guess_state(const char *type, uint64_t output_bytes) {
    bool transforms = !strcmp(type, "SignalRfft") || !strcmp(type, "SignalIrfft");
    return tflm_aligned(transforms ? 352 + output_bytes * 5 / 2 : 64 + TSW_MIN(output_bytes, 512));
}

// Eleven buffers, taken as one. Its inputs are [1, boxes, 4] and [1, boxes, classes].
static uint64_t detection_bytes(const tsw_call *call) {
    uint64_t most = call->out.h ? call->out.h : 10, classes = call->second.w;
    uint64_t words = 7 + classes + 3 * most + TSW_MAX(classes, most) + TSW_MIN(call->in.h, most);
    return call->in.h * (1 + 4 * words) + 11 * (uint64_t)TFLM_ALIGNMENT;
}

// A multiplier and a shift for each channel.
static uint64_t table_bytes(uint64_t channels) { return 2 * tflm_aligned(4 * channels); }

// What the reference kernel takes, less what CMSIS-NN's does without if `cmsis` is set.
static void add_cost(tsw_op_cost *cost, const tsw_value *values, const tsw_op *op,
                     const tsw_call *call, bool cmsis) {
    bool quantized = call->in.dtype == TSW_I8 || call->in.dtype == TSW_I16;
    uint64_t unpacked = call->second.dtype == TSW_I4 && !cmsis ? call->second.count : 0;
    switch (call->code) {
    case TFL_CONV_2D:
    case TFL_DEPTHWISE_CONV_2D:
        if (quantized || !cmsis) cost->persistent_bytes += table_bytes(call->out.c);
        // fall through
    case TFL_FULLY_CONNECTED: tsw_op_cost_add_scratch(cost, unpacked); break;
    case TFL_TRANSPOSE_CONV:
        cost->persistent_bytes += table_bytes(call->out.c);
        if (quantized && !(cmsis && call->in.dtype == TSW_I8))
            tsw_op_cost_add_scratch(cost, 4 * call->out.width * call->out.count);
        if (tsw_operand_of(values, op->inputs, 3).dtype == TSW_I16) // It widens the bias.
            tsw_op_cost_add_scratch(cost, 8 * call->out.c);
        break;
    case TFL_BATCH_MATMUL: // It keeps transposed copies.
        cost->persistent_bytes += tflm_aligned(call->second.count * call->second.width) +
                                  tflm_aligned(call->in.count * call->in.width);
        cost->guessed = true;
        break;
    case TFL_SOFTMAX:
        if (call->in.dtype == TSW_I16)
            cost->persistent_bytes += 2 * tflm_aligned(513 * sizeof(int16_t));
        break;
    case TFL_MEAN:
    case TFL_SUM:
        tsw_op_cost_add_scratch(cost, quantized ? 4 * call->out.count : 0); // fall through
    case TFL_REDUCE_ALL:
    case TFL_REDUCE_MAX:
    case TFL_REDUCE_MIN:
    case TFL_MIRROR_PAD:
        tsw_op_cost_add_scratch(cost, 4 * call->in.rank);
        tsw_op_cost_add_scratch(
            cost, 4 * (call->code == TFL_MIRROR_PAD ? call->in.rank : call->second.count));
        break;
    case TFL_CUSTOM:
        if (!strcmp(op->type, "TFLite_Detection_PostProcess"))
            tsw_op_cost_add_scratch(cost, detection_bytes(call));
        break;
    case TFL_ADD_N: tsw_op_cost_add_scratch(cost, 8 * (uint64_t)op->inputs.count); break;
    case TFL_SVDF:
        tsw_op_cost_add_scratch(cost, 4 * call->in.n * call->second.n);
        tsw_op_cost_add_scratch(cost, quantized ? 4 * call->out.count : 0);
        break;
    case TFL_UNIDIRECTIONAL_SEQUENCE_LSTM: {
        tsw_call_operand cell = tsw_operand_of(values, op->inputs, 19);
        for (int i = cmsis && quantized && cell.dtype == TSW_I16; i < 4; i++)
            tsw_op_cost_add_scratch(cost, cell.count * cell.width);
        break;
    }
    default: break;
    }
}

// Adds what the build of CMSIS-NN for DSP cores or for Helium takes, whichever is more.
static void add_either_cmsis_nn(tsw_op_cost *cost, const tsw_call *call, bool per_channel) {
    tsw_op_cost helium = *cost;
    tsw_cmsis_nn_add_cost(cost, call, false, per_channel);
    tsw_cmsis_nn_add_cost(&helium, call, true, per_channel);
    cost->persistent_bytes = TSW_MAX(cost->persistent_bytes, helium.persistent_bytes);
    cost->scratch_count = TSW_MAX(cost->scratch_count, helium.scratch_count);
    for (uint32_t i = 0; i < cost->scratch_count; i++)
        cost->scratch_bytes[i] = TSW_MAX(cost->scratch_bytes[i], helium.scratch_bytes[i]);
}

tsw_op_cost tsw_op_cost_of(const tsw_tflite *model, const tsw_platform *platform,
                           const tsw_value *values, const tsw_op *op, const tsw_call *call) {
    tsw_op_cost cost = {.persistent_bytes = platform->sizes->op};
    cost.guessed = !tsw_tflite_op_name(call->code) || call->code == TFL_CUSTOM;
    if (cost.guessed) {
        cost.persistent_bytes += guess_state(op->type, call->out.count * call->out.width);
    } else {
        fixed_cost fixed = fixed_cost_of(platform, call->code);
        cost.persistent_bytes += tsw_round_up(fixed.options, 4) + tflm_aligned(fixed.data);
    }
    if (op->kind != TSW_OP_OTHER) return cost;

    uint32_t filter = tfl_id(op->inputs, 1);
    bool per_channel = call->code == TFL_FULLY_CONNECTED && filter < model->graph.value_count &&
                       model->tensors[filter].scale_count > 1;
    if (per_channel) cost.persistent_bytes += table_bytes(call->second.n);
    add_cost(&cost, values, op, call, platform->kernels == TSW_KERNELS_CMSIS_NN);
    if (platform->kernels == TSW_KERNELS_ESP_NN)
        tsw_esp_nn_add_cost(&cost, call);
    else if (platform->dsp && platform->helium)
        add_either_cmsis_nn(&cost, call, per_channel);
    else if (platform->kernels == TSW_KERNELS_CMSIS_NN)
        tsw_cmsis_nn_add_cost(&cost, call, platform->helium, per_channel);
    return cost;
}
