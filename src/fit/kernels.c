// The sizes of TFLM's structures are those of its x86-64 build. Scratch follows the kernels'
// Prepare functions: for CMSIS-NN the larger of its DSP and Helium needs, for ESP-NN the
// ESP32-S3's.
#include "fit/kernels.h"

#include <string.h>

#include "base/arith.h"
#include "base/error.h"

enum {
    INTERPRETER_BYTES = 480, // The allocators, recording ones included, and the planner.
    SUBGRAPH_BYTES = 24,
    TENSOR_BYTES = 24,
    OPERATOR_BYTES = 64,
    SCRATCH_HANDLE_BYTES = 8,
    IO_TENSOR_BYTES = 64,
    IO_QUANTIZATION_BYTES = 32,
    RESOURCE_BYTES = 40,
    // Held only while TFLM plans.
    SCRATCH_REQUEST_BYTES = 16,
    SPARE_SCRATCH_REQUESTS = 12,
    ALLOCATION_INFO_BYTES = 32,
    PLANNER_ENTRY_BYTES = 40,
};

// An operator's parsed options, and the data that its kernel keeps whatever its tensors are.
// clang-format off
static const struct {
    uint16_t options, data;
} fixed_bytes[TFL_OPERATOR_COUNT] = {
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

static const char *const kernel_names[] = {"reference", "cmsis-nn", "esp-nn"};

const char *tsw_kernels_name(tsw_kernels kernels) {
    return kernels < TSW_LENGTH(kernel_names) ? kernel_names[kernels] : "unknown";
}

tsw_status tsw_kernels_parse(const char *name, tsw_kernels *out_kernels, tsw_error *error) {
    for (tsw_kernels i = 0; i < TSW_LENGTH(kernel_names); i++) {
        if (strcmp(name, kernel_names[i])) continue;
        *out_kernels = i;
        return TSW_OK;
    }
    return TSW_FAIL(error, TSW_ERR_ARGUMENT,
                    "the kernels are reference, cmsis-nn or esp-nn, not \"%s\"", name);
}

tsw_margins tsw_window_margins(const tfl_window *window, int axis, int64_t extent) {
    int64_t stride = window->stride[axis];
    if (window->valid || stride < 1) return (tsw_margins){0};
    int64_t total = (extent - 1) / stride * stride + tsw_window_span(window, axis) - extent;
    return total > 0 ? (tsw_margins){total / 2, total - total / 2} : (tsw_margins){0};
}

// A tensor as the formulas see it: all zero if it is left out. They are unsigned, so a nonsensical
// model gets a nonsensical cost and nothing worse.
typedef struct view {
    tsw_dtype dtype;
    uint64_t rank, width, count;
    uint64_t n, h, w, c;
} view;

static view view_of(const tsw_value *values, tsw_ids list, uint32_t index) {
    if (tfl_id(list, index) == TSW_NO_ID) return (view){0};
    const tsw_spec *spec = &values[list.ids[index]].spec;
    uint64_t dims[TSW_MAX_RANK] = {0}, count = 1;
    for (int32_t i = 0; i < spec->rank; i++)
        count *= dims[i] = (uint64_t)TSW_MAX(spec->dims[i].extent, 0);
    return (view){spec->dtype,
                  (uint64_t)spec->rank,
                  tsw_dtype_bits(spec->dtype) / 8,
                  count,
                  dims[0],
                  dims[1],
                  dims[2],
                  dims[3]};
}

static uint64_t aligned(uint64_t bytes) {
    return tsw_round_up(TSW_MIN(bytes, UINT32_MAX), TFLM_ALIGNMENT);
}

static void add_scratch(tsw_op_cost *cost, uint64_t bytes) {
    if (bytes) cost->scratch_bytes[cost->scratch_count++] = aligned(bytes);
}

typedef struct convolution {
    view in, filter, out;
    const tfl_window *window;
    uint64_t pad_h, pad_w; // Before the first row and column.
    bool dilated;
} convolution;

static uint64_t cmsis_conv(const convolution *k) {
    uint64_t column = k->filter.h * k->filter.w * k->in.c;
    if (k->in.dtype == TSW_I16) return 8 * tsw_round_up(column, 8);
    return column == k->in.c && !k->dilated ? 0 : 4 * tsw_round_up(column, 16);
}

static uint64_t cmsis_depthwise(const convolution *k) {
    uint64_t taps = k->filter.h * k->filter.w;
    if (k->in.dtype != TSW_I8) return 0; // TFLM calls the 16-bit kernel that needs none.
    if (k->in.c == 1 && k->out.c > 1) return cmsis_conv(k) + k->filter.count;
    if (k->in.c != k->out.c || k->dilated) return 0;
    bool own_kernel = k->filter.h == 3 && k->filter.w == 3;
    return taps * TSW_MAX(496, own_kernel ? 0 : 2 * k->in.c);
}

static void add_cmsis_transposed(tsw_op_cost *cost, const convolution *k) {
    if (!k->in.h || !k->in.w) return;
    uint64_t down = k->out.h / k->in.h, across = k->out.w / k->in.w; // The strides, near enough.
    if (down <= 2 && across <= 2 && k->in.c > 16) { // It convolves with the filter reversed.
        add_scratch(cost, 4 * tsw_round_up(k->filter.h * k->filter.w * k->in.c, 16));
        add_scratch(cost, k->filter.count);
        return;
    }
    uint64_t row = ((k->in.w - 1) * across + TSW_MAX(k->filter.w, down)) * k->out.c;
    add_scratch(cost, 4 * row * TSW_MAX(k->filter.h, down));
}

// How far the windows reach past the input, as ESP-NN reckons it.
static uint64_t esp_overhang(const convolution *k, int axis) {
    uint64_t reach = (axis ? k->out.w : k->out.h) * (uint64_t)k->window->stride[axis] +
                     (axis ? k->filter.w : k->filter.h) - 1;
    uint64_t extent = axis ? k->in.w : k->in.h;
    return reach > extent ? reach - extent : 0;
}

static uint64_t esp_conv(const convolution *k) {
    uint64_t pixels = k->in.h * k->in.w, taps = k->filter.h * k->filter.w;
    uint64_t row = k->filter.w * k->in.c, bytes = 64;
    if (taps == 1 && k->window->stride[0] == 1 && k->window->stride[1] == 1)
        return bytes + tsw_round_up(k->in.c, 8) *
                           (k->out.c + (pixels < 8 ? 0 : 16) + (k->in.c % 8 ? pixels : 0));
    bytes += 4 * k->out.c;
    if (row < 16 && taps * k->in.c >= 16)
        return bytes + 32 + (k->out.c + 1) * tsw_round_up(taps * k->in.c, 16);
    if (k->pad_h || k->pad_w)
        bytes += (k->in.h + 2 * k->pad_h) * (k->in.w + 2 * k->pad_w) * k->in.c;
    uint64_t below = esp_overhang(k, 0), right = esp_overhang(k, 1);
    if (below || right) bytes += (k->in.h + below) * (k->in.w + right) * k->in.c;
    return bytes +
           k->out.c * (taps * tsw_round_up(k->in.c, 16) + k->filter.h * tsw_round_up(row, 16));
}

static uint64_t esp_depthwise_3x3(const convolution *k) {
    uint64_t below = esp_overhang(k, 0), right = esp_overhang(k, 1), c = k->in.c;
    if (c < 12) return 2 * (k->filter.count + k->in.count) + 32;
    if (c % 16) {
        uint64_t padded = (k->in.h + 2 * k->pad_h + below) * (k->in.w + 2 * k->pad_w + right);
        return tsw_round_up(c, 16) * (9 + padded + k->out.h * k->out.w) + 64;
    }
    if (k->pad_h || k->pad_w) below = 2 * k->pad_h, right = 2 * k->pad_w;
    uint64_t row = below || right ? (k->in.w + right) * c : 0, whole = row * (k->in.h + below);
    return k->filter.count + (whole <= 40 * 1024 ? whole : 3 * row) + 16;
}

static uint64_t esp_depthwise(const convolution *k) {
    uint64_t c = k->in.c, widened = 2 * (k->filter.count + k->in.count);
    if (c != k->out.c) return c && k->out.c / c % 4 == 0 ? widened + 32 : 32;
    if (c % 8 == 0 && k->filter.h == 3 && k->filter.w == 3) return esp_depthwise_3x3(k);
    if (c % 8 == 0)
        return 32 +
               (widened <= 48 * 1024 ? widened : 2 * (k->filter.count + k->filter.h * k->in.w * c));
    if (c <= 3) return 32;
    c = tsw_round_up(c, 8);
    return 2 * c * (k->filter.h * k->filter.w + k->in.h * k->in.w) +
           aligned(c * k->out.h * k->out.w) + 12 * c + 16;
}

static void add_convolution(tsw_op_cost *cost, tsw_kernels kernels, const tfl_op *detail,
                            convolution *k) {
    bool depthwise = detail->code == TFL_DEPTHWISE_CONV_2D, is_float = k->in.dtype == TSW_F32;
    // A multiplier and a shift for each channel. The reference kernels take them even for floats.
    if (!is_float || kernels != TSW_KERNELS_CMSIS_NN)
        cost->persistent_bytes += 2 * aligned(4 * k->out.c);
    if (k->filter.dtype == TSW_I4) add_scratch(cost, k->filter.count);
    if (kernels == TSW_KERNELS_REFERENCE) return;
    cost->persistent_bytes += TFLM_ALIGNMENT; // The index of the scratch buffer.
    k->window = &detail->window;
    k->pad_h = (uint64_t)tsw_window_margins(k->window, 0, (int64_t)k->in.h).before;
    k->pad_w = (uint64_t)tsw_window_margins(k->window, 1, (int64_t)k->in.w).before;
    k->dilated = k->window->dilation[0] != 1 || k->window->dilation[1] != 1;
    if (kernels == TSW_KERNELS_CMSIS_NN && !is_float)
        add_scratch(cost, depthwise ? cmsis_depthwise(k) : cmsis_conv(k));
    if (kernels == TSW_KERNELS_ESP_NN && k->in.dtype == TSW_I8)
        add_scratch(cost, depthwise ? esp_depthwise(k) : esp_conv(k));
}

// Of the custom operators that come with TFLM, the Fourier transforms keep tables, and the others
// little or about one output.
static uint64_t guess_state(const char *type, uint64_t output_bytes) {
    bool transforms = !strcmp(type, "SignalRfft") || !strcmp(type, "SignalIrfft");
    return aligned(transforms ? 352 + output_bytes * 5 / 2 : 64 + TSW_MIN(output_bytes, 512));
}

tsw_op_cost tsw_op_cost_of(const tsw_tflite *model, tsw_kernels kernels, const tsw_value *values,
                           const tsw_op *op, const tfl_op *detail) {
    tsw_op_cost cost = {.persistent_bytes = OPERATOR_BYTES};
    cost.guessed = !tsw_tflite_op_name(detail->code) || detail->code == TFL_CUSTOM;
    if (!cost.guessed)
        cost.persistent_bytes += tsw_round_up(fixed_bytes[detail->code].options, 4) +
                                 aligned(fixed_bytes[detail->code].data);
    if (!detail->table || op->kind != TSW_OP_OTHER) return cost;

    view in = view_of(values, op->inputs, 0), second = view_of(values, op->inputs, 1);
    view out = view_of(values, op->outputs, 0);
    bool quantized = in.dtype == TSW_I8 || in.dtype == TSW_I16;
    bool cmsis = kernels == TSW_KERNELS_CMSIS_NN && quantized;
    if (cost.guessed) cost.persistent_bytes += guess_state(op->type, out.count * out.width);
    switch (detail->code) {
    case TFL_CONV_2D:
    case TFL_DEPTHWISE_CONV_2D:
        add_convolution(&cost, kernels, detail,
                        &(convolution){.in = in, .filter = second, .out = out});
        break;
    case TFL_FULLY_CONNECTED: {
        bool per_channel = second.rank && model->tensors[op->inputs.ids[1]].scale_count > 1;
        if (per_channel) cost.persistent_bytes += 2 * aligned(4 * second.n);
        if (cmsis) cost.persistent_bytes += 32 + aligned(4 * second.n); // Helium's kernel sums.
        if (second.dtype == TSW_I4) add_scratch(&cost, second.count);
        if (cmsis && !per_channel && out.rank > 2) add_scratch(&cost, 8 * second.n);
        break;
    }
    case TFL_TRANSPOSE_CONV: // Its inputs are the shape, the filter and the data.
        cost.persistent_bytes += 2 * aligned(4 * out.c);
        if (kernels == TSW_KERNELS_CMSIS_NN && out.dtype == TSW_I8)
            add_cmsis_transposed(
                &cost,
                &(convolution){.in = view_of(values, op->inputs, 2), .filter = second, .out = out});
        else if (out.dtype != TSW_F32)
            add_scratch(&cost, 4 * out.width * out.count);
        break;
    case TFL_BATCH_MATMUL: // It keeps transposed copies.
        cost.persistent_bytes +=
            aligned(second.count * second.width) + aligned(in.count * in.width);
        cost.guessed = true;
        break;
    case TFL_AVERAGE_POOL_2D: add_scratch(&cost, cmsis ? 4 * in.c : 0); break;
    case TFL_SOFTMAX:
        if (in.dtype == TSW_I16) cost.persistent_bytes += 2 * aligned(513 * sizeof(int16_t));
        if (in.dtype == TSW_I8 && kernels == TSW_KERNELS_ESP_NN) add_scratch(&cost, 4 * in.h);
        break;
    case TFL_MEAN:
    case TFL_SUM: add_scratch(&cost, quantized ? 4 * out.count : 0); // fall through
    case TFL_REDUCE_ALL:
    case TFL_REDUCE_MAX:
    case TFL_REDUCE_MIN:
    case TFL_MIRROR_PAD:
        add_scratch(&cost, 4 * in.rank);
        add_scratch(&cost, 4 * (detail->code == TFL_MIRROR_PAD ? in.rank : second.count));
        break;
    case TFL_CUSTOM:
        if (!strcmp(op->type, "TFLite_Detection_PostProcess")) {
            // Eleven buffers, taken as one. Its inputs are [1, boxes, 4] and [1, boxes, classes].
            uint64_t most = out.h ? out.h : 10, classes = second.w;
            uint64_t words = 7 + classes + 3 * most + TSW_MAX(classes, most) + TSW_MIN(in.h, most);
            add_scratch(&cost, in.h * (1 + 4 * words) + 11 * (uint64_t)TFLM_ALIGNMENT);
        }
        break;
    case TFL_ADD_N: add_scratch(&cost, 8 * (uint64_t)op->inputs.count); break;
    case TFL_SVDF:
        add_scratch(&cost, 4 * in.n * second.n);
        add_scratch(&cost, quantized ? 4 * out.count : 0);
        if (cmsis) cost.persistent_bytes += aligned(4 * second.n);
        break;
    case TFL_UNIDIRECTIONAL_SEQUENCE_LSTM: {
        view cell = view_of(values, op->inputs, 19);
        for (int i = 0; i < 4; i++) add_scratch(&cost, cell.count * cell.width);
        break;
    }
    default: break;
    }
    return cost;
}

uint64_t tsw_op_macs(const tsw_value *values, const tsw_op *op, const tfl_op *detail) {
    bool transposed = detail->code == TFL_TRANSPOSE_CONV,
         depthwise = detail->code == TFL_DEPTHWISE_CONV_2D;
    if (!transposed && !depthwise && detail->code != TFL_CONV_2D &&
        detail->code != TFL_FULLY_CONNECTED)
        return 0;
    view filter = view_of(values, op->inputs, 1);
    view driver = transposed ? view_of(values, op->inputs, 2) : view_of(values, op->outputs, 0);
    uint64_t channels = transposed || depthwise ? filter.c : filter.n;
    return channels ? TSW_MIN(driver.count * (filter.count / channels), 1ull << 44) : 0;
}

static uint64_t io_bytes(const tsw_tflite *model, tsw_ids ids) {
    uint64_t bytes = aligned(8 * (uint64_t)ids.count);
    for (uint32_t i = 0; i < ids.count; i++)
        if (ids.ids[i] != TSW_NO_ID)
            bytes += IO_TENSOR_BYTES +
                     (model->tensors[ids.ids[i]].scale_count ? IO_QUANTIZATION_BYTES : 0);
    return bytes;
}

tsw_ledger tsw_ledger_open(const tsw_tflite *model) {
    const tsw_graph *graph = &model->graph;
    tsw_ledger ledger = {
        .model_bytes = INTERPRETER_BYTES + SUBGRAPH_BYTES * (uint64_t)graph->subgraph_count,
        .io_bytes = io_bytes(model, graph->subgraphs[0].inputs) +
                    io_bytes(model, graph->subgraphs[0].outputs),
        .tensors = graph->value_count,
    };
    for (uint32_t id = 0; id < graph->value_count; id++)
        if (graph->values[id].kind == TSW_VALUE_VARIABLE)
            ledger.model_bytes += aligned(model->tensors[id].bytes);
    // A resource variable is counted once for each handle that reads it.
    for (uint32_t id = 0; id < graph->op_count; id++) {
        uint32_t read = tfl_id(graph->ops[id].outputs, 0);
        if (model->ops[id].code == TFL_READ_VARIABLE && read != TSW_NO_ID)
            ledger.model_bytes += RESOURCE_BYTES + aligned(model->tensors[read].bytes);
    }
    return ledger;
}

uint64_t tsw_ledger_persistent_bytes(const tsw_ledger *ledger) {
    return aligned(ledger->model_bytes + ledger->io_bytes +
                   TENSOR_BYTES * (uint64_t)ledger->tensors +
                   SCRATCH_HANDLE_BYTES * (uint64_t)ledger->scratch_buffers);
}

uint64_t tsw_ledger_arena_bytes(const tsw_ledger *ledger, uint64_t planned_bytes) {
    uint64_t scratch = ledger->scratch_buffers;
    uint64_t planning = SCRATCH_REQUEST_BYTES * (scratch + SPARE_SCRATCH_REQUESTS) +
                        TFLM_ALIGNMENT + ALLOCATION_INFO_BYTES * (scratch + ledger->tensors) +
                        aligned(PLANNER_ENTRY_BYTES * (scratch + ledger->planned_tensors));
    return tsw_ledger_persistent_bytes(ledger) - ledger->io_bytes +
           TSW_MAX(planned_bytes + ledger->io_bytes, planning);
}

// The margin is for what Prepare borrows, an unaligned arena, and structures that grow between
// versions.
uint64_t tsw_ledger_estimate_bytes(const tsw_ledger *ledger, uint64_t planned_bytes) {
    return tsw_ledger_arena_bytes(ledger, planned_bytes) +
           aligned(1024 + tsw_ledger_persistent_bytes(ledger) / 64);
}
