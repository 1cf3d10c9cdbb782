#include "fit/resolver.h"

#include <string.h>

#include "base/arith.h"
#include "base/error.h"

// Sets of types: float, byte, half word, word, long, truth value and unsigned byte.
enum {
    F = 1 << TSW_F32,
    B = 1 << TSW_I8,
    H = 1 << TSW_I16,
    W = 1 << TSW_I32,
    L = 1 << TSW_I64,
    T = 1 << TSW_BOOL,
    U = 1 << TSW_U8,
    ANY = (1 << TSW_DTYPE_COUNT) - 1,
};

static const struct {
    const char *method;
    uint32_t types; // Of its data, which is mostly its first input.
} builtins[TFL_OPERATOR_COUNT] = {
    [TFL_ABS] = {"Abs", F | B | H},
    [TFL_ADD] = {"Add", F | B | H | W},
    [TFL_ADD_N] = {"AddN", F | B},
    [TFL_ARG_MAX] = {"ArgMax", F | B},
    [TFL_ARG_MIN] = {"ArgMin", F | B},
    [TFL_ASSIGN_VARIABLE] = {"AssignVariable", ANY},
    [TFL_AVERAGE_POOL_2D] = {"AveragePool2D", F | B | H},
    [TFL_BATCH_MATMUL] = {"BatchMatMul", F | B | H},
    [TFL_BATCH_TO_SPACE_ND] = {"BatchToSpaceNd", F | B},
    [TFL_BROADCAST_ARGS] = {"BroadcastArgs", ANY},
    [TFL_BROADCAST_TO] = {"BroadcastTo", ANY},
    [TFL_CALL_ONCE] = {"CallOnce", ANY},
    [TFL_CAST] = {"Cast", F | B | H | W | T | 1u << TSW_U32},
    [TFL_CEIL] = {"Ceil", F},
    [TFL_CONCATENATION] = {"Concatenation", F | B | H | W | L | T},
    [TFL_CONV_2D] = {"Conv2D", F | B | H},
    [TFL_COS] = {"Cos", F},
    [TFL_CUMSUM] = {"CumSum", F | B},
    [TFL_DEPTHWISE_CONV_2D] = {"DepthwiseConv2D", F | B | H},
    [TFL_DEPTH_TO_SPACE] = {"DepthToSpace", F | B},
    [TFL_DEQUANTIZE] = {"Dequantize", B | H | U},
    [TFL_DIV] = {"Div", F | B | H | W},
    [TFL_DYNAMIC_UPDATE_SLICE] = {"DynamicUpdateSlice", F | B | H | W},
    [TFL_ELU] = {"Elu", F | B},
    [TFL_EMBEDDING_LOOKUP] = {"EmbeddingLookup", ANY},
    [TFL_EQUAL] = {"Equal", F | B | W | L | T},
    [TFL_EXP] = {"Exp", F},
    [TFL_EXPAND_DIMS] = {"ExpandDims", F | B | H},
    [TFL_FILL] = {"Fill", ANY},
    [TFL_FLOOR] = {"Floor", F},
    [TFL_FLOOR_DIV] = {"FloorDiv", F},
    [TFL_FLOOR_MOD] = {"FloorMod", F},
    [TFL_FULLY_CONNECTED] = {"FullyConnected", F | B | H},
    [TFL_GATHER] = {"Gather", F | B},
    [TFL_GATHER_ND] = {"GatherNd", F | B},
    [TFL_GREATER] = {"Greater", F | B | H | W | L},
    [TFL_GREATER_EQUAL] = {"GreaterEqual", F | B | W | L},
    [TFL_HARD_SWISH] = {"HardSwish", F | B},
    [TFL_IF] = {"If", ANY},
    [TFL_L2_NORMALIZATION] = {"L2Normalization", F | B},
    [TFL_L2_POOL_2D] = {"L2Pool2D", F},
    [TFL_LEAKY_RELU] = {"LeakyRelu", F | B | H},
    [TFL_LESS] = {"Less", F | B | W | L},
    [TFL_LESS_EQUAL] = {"LessEqual", F | B | W | L},
    [TFL_LOG] = {"Log", F},
    [TFL_LOGICAL_AND] = {"LogicalAnd", ANY},
    [TFL_LOGICAL_NOT] = {"LogicalNot", ANY},
    [TFL_LOGICAL_OR] = {"LogicalOr", ANY},
    [TFL_LOGISTIC] = {"Logistic", F | B | H},
    [TFL_LOG_SOFTMAX] = {"LogSoftmax", F | B},
    [TFL_MAXIMUM] = {"Maximum", F | B | H | W | L},
    [TFL_MAX_POOL_2D] = {"MaxPool2D", F | B | H},
    [TFL_MEAN] = {"Mean", F | B | H},
    [TFL_MINIMUM] = {"Minimum", F | B | H | W | L},
    [TFL_MIRROR_PAD] = {"MirrorPad", F | B},
    [TFL_MUL] = {"Mul", F | B | H | W},
    [TFL_NEG] = {"Neg", F},
    [TFL_NOT_EQUAL] = {"NotEqual", F | B | W | L | T},
    [TFL_PACK] = {"Pack", F | B | H | W | L},
    [TFL_PAD] = {"Pad", F | B | H | W},
    [TFL_PADV2] = {"PadV2", F | B | H | W},
    [TFL_PRELU] = {"Prelu", F | B | H},
    [TFL_QUANTIZE] = {"Quantize", F | B | H | W | U},
    [TFL_READ_VARIABLE] = {"ReadVariable", ANY},
    [TFL_REDUCE_ALL] = {"ReduceAll", ANY},
    [TFL_REDUCE_MAX] = {"ReduceMax", F | B},
    [TFL_REDUCE_MIN] = {"ReduceMin", F | B},
    [TFL_RELU] = {"Relu", F | B | H},
    [TFL_RELU6] = {"Relu6", F | B | H},
    [TFL_RESHAPE] = {"Reshape", ANY},
    [TFL_RESIZE_BILINEAR] = {"ResizeBilinear", F | B},
    [TFL_RESIZE_NEAREST_NEIGHBOR] = {"ResizeNearestNeighbor", F | B | H},
    [TFL_REVERSE_V2] = {"ReverseV2", ANY & ~(1 << TSW_F16)},
    [TFL_ROUND] = {"Round", F},
    [TFL_RSQRT] = {"Rsqrt", F | B | H},
    [TFL_SELECT_V2] = {"SelectV2", F | B | H},
    [TFL_SHAPE] = {"Shape", ANY},
    [TFL_SIN] = {"Sin", F},
    [TFL_SLICE] = {"Slice", F | B | H | W | T},
    [TFL_SOFTMAX] = {"Softmax", F | B | H},
    [TFL_SPACE_TO_BATCH_ND] = {"SpaceToBatchNd", F | B},
    [TFL_SPACE_TO_DEPTH] = {"SpaceToDepth", F | B},
    [TFL_SPLIT] = {"Split", F | B | H | W},
    [TFL_SPLIT_V] = {"SplitV", F | B | H | W},
    [TFL_SQRT] = {"Sqrt", F},
    [TFL_SQUARE] = {"Square", F},
    [TFL_SQUARED_DIFFERENCE] = {"SquaredDifference", F | B | H | W},
    [TFL_SQUEEZE] = {"Squeeze", ANY},
    [TFL_STRIDED_SLICE] = {"StridedSlice", F | B | H | W | T},
    [TFL_SUB] = {"Sub", F | B | H | W},
    [TFL_SUM] = {"Sum", F | B | H},
    [TFL_SVDF] = {"Svdf", F | B},
    [TFL_TANH] = {"Tanh", F | B | H},
    [TFL_TRANSPOSE] = {"Transpose", F | B | H},
    [TFL_TRANSPOSE_CONV] = {"TransposeConv", F | B | H},
    [TFL_UNIDIRECTIONAL_SEQUENCE_LSTM] = {"UnidirectionalSequenceLSTM", F | B | H},
    [TFL_UNPACK] = {"Unpack", F | B | H | W},
    [TFL_VAR_HANDLE] = {"VarHandle", ANY},
    [TFL_WHILE] = {"While", ANY},
    [TFL_ZEROS_LIKE] = {"ZerosLike", F | B | W | L},
};

const char *tsw_resolver_method(const tsw_tflite *model, uint32_t id) {
    // Each follows "Signal" in its operator's name.
    static const char *const signals[] = {"Delay",
                                          "Energy",
                                          "FftAutoScale",
                                          "FilterBank",
                                          "FilterBankLog",
                                          "FilterBankSpectralSubtraction",
                                          "FilterBankSquareRoot",
                                          "Framer",
                                          "Irfft",
                                          "OverlapAdd",
                                          "PCAN",
                                          "Rfft",
                                          "Stacker",
                                          "Window"};
    int32_t code = model->ops[id].code;
    const char *type = model->graph.ops[id].type;
    if (code != TFL_CUSTOM) return tsw_tflite_op_name(code) ? builtins[code].method : NULL;
    if (!strcmp(type, "CIRCULAR_BUFFER")) return "CircularBuffer";
    if (!strcmp(type, "TFLite_Detection_PostProcess")) return "DetectionPostprocess";
    if (!strcmp(type, "TFLM_DECODE")) return "Decode";
    if (strncmp(type, "Signal", strlen("Signal"))) return NULL;
    for (size_t i = 0; i < TSW_LENGTH(signals); i++)
        if (!strcmp(type + strlen("Signal"), signals[i])) return signals[i];
    return NULL;
}

static tsw_dtype type_of(const tsw_tflite *model, tsw_ids list, uint32_t index) {
    uint32_t id = tfl_id(list, index);
    return id == TSW_NO_ID ? TSW_DTYPE_NONE : model->graph.values[id].spec.dtype;
}

static bool has_filter(int32_t code) {
    return code == TFL_CONV_2D || code == TFL_DEPTHWISE_CONV_2D || code == TFL_TRANSPOSE_CONV ||
           code == TFL_FULLY_CONNECTED || code == TFL_SVDF || code == TFL_BATCH_MATMUL ||
           code == TFL_UNIDIRECTIONAL_SEQUENCE_LSTM;
}

static tsw_status check_op(const tsw_tflite *model, uint32_t id, tsw_error *error) {
    const tsw_op *op = &model->graph.ops[id];
    int32_t code = model->ops[id].code;
    if (code == TFL_CUSTOM) return TSW_OK;
    if (!tsw_resolver_method(model, id))
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "has no %s", op->type);
    uint32_t place = code == TFL_TRANSPOSE_CONV || code == TFL_SELECT_V2 ? 2 : 0;
    tsw_dtype data = type_of(model, op->inputs, place);
    tsw_dtype filter = type_of(model, op->inputs, 1), result = type_of(model, op->outputs, 0);
    if (!(builtins[code].types >> data & 1))
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "has no %s of %s", op->type,
                        tsw_dtype_name(data));
    if (code == TFL_CAST && !((builtins[code].types & ~(uint32_t)T) >> result & 1))
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "has no CAST to %s", tsw_dtype_name(result));
    uint32_t filters = data == TSW_F32 ? F : B | H | 1u << TSW_I4;
    if (has_filter(code) && !(filters >> filter & 1))
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "has no %s of %s with %s weights", op->type,
                        tsw_dtype_name(data), tsw_dtype_name(filter));
    return TSW_OK;
}

tsw_status tsw_resolver_check(const tsw_tflite *model, tsw_error *error) {
    for (uint32_t id = 0; id < model->graph.op_count; id++) {
        tsw_error reason;
        if (check_op(model, id, &reason) != TSW_OK)
            return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                            "TFLite Micro cannot run operator %" PRIu32 ": it %s", id,
                            reason.message);
    }
    return TSW_OK;
}
