// What each TFLite operator allows its tensors to share.
#include "formats/tflite/model.h"

const char *tsw_tflite_op_name(int32_t code) {
#define NAME(name) #name,
    static const char *const names[] = {TFL_OPERATORS(NAME)};
    return code >= 0 && code < TFL_OPERATOR_COUNT ? names[code] : NULL;
}

bool tsw_tflite_is_elementwise(int32_t code) {
    // clang-format off
    switch (code) {
    case TFL_ABS: case TFL_ADD: case TFL_CAST: case TFL_CEIL: case TFL_COS: case TFL_DEQUANTIZE:
    case TFL_DIV: case TFL_ELU: case TFL_EXP: case TFL_FLOOR: case TFL_FLOOR_DIV:
    case TFL_FLOOR_MOD: case TFL_HARD_SWISH: case TFL_LEAKY_RELU: case TFL_LOG: case TFL_LOGISTIC:
    case TFL_MAXIMUM: case TFL_MINIMUM: case TFL_MUL: case TFL_NEG: case TFL_PRELU:
    case TFL_QUANTIZE: case TFL_RELU: case TFL_RELU6: case TFL_ROUND: case TFL_RSQRT: case TFL_SIN:
    case TFL_SQRT: case TFL_SQUARE: case TFL_SQUARED_DIFFERENCE: case TFL_SUB: case TFL_TANH:
        return true;
    default: return false;
    }
    // clang-format on
}

bool tsw_tflite_integers(const tsw_tflite *model, uint32_t value, uint32_t count, int64_t *out) {
    if (value == TSW_NO_ID) return false;
    const tsw_value *constant = &model->graph.values[value];
    unsigned width = constant->spec.dtype == TSW_I32 ? 4 : constant->spec.dtype == TSW_I64 ? 8 : 0;
    if (!width || !constant->data || constant->data_bytes != (uint64_t)count * width) return false;
    tsw_fb bytes = {.data = constant->data, .size = (size_t)constant->data_bytes};
    for (uint32_t i = 0; i < count; i++) {
        uint64_t bits = tsw_fb_load(&bytes, (uint64_t)i * width, width);
        out[i] = width == 4 ? (int32_t)bits : (int64_t)bits;
    }
    return true;
}

bool tsw_tflite_same_encoding(const tsw_tflite *model, uint32_t a, uint32_t b) {
    if (a == TSW_NO_ID || b == TSW_NO_ID) return false;
    const tfl_tensor *x = &model->tensors[a], *y = &model->tensors[b];
    return model->graph.values[a].spec.dtype == model->graph.values[b].spec.dtype &&
           x->scale_count <= 1 && y->scale_count <= 1 && x->scale == y->scale &&
           x->zero_point == y->zero_point;
}

// Whether cutting `whole` along `axis` gives parts that follow each other in memory, unconverted.
static bool is_contiguous_cut(const tsw_tflite *model, uint32_t whole, int64_t axis,
                              tsw_ids parts) {
    const tsw_spec *spec = &model->graph.values[whole].spec;
    if (axis < 0) axis += spec->rank;
    if (axis < 0 || axis >= spec->rank) return false;
    for (int64_t i = 0; i < axis; i++)
        if (spec->dims[i].extent != 1) return false;
    for (uint32_t i = 0; i < parts.count; i++)
        if (!tsw_tflite_same_encoding(model, whole, parts.ids[i])) return false;
    return true;
}

// Makes `op` a slice if the box [begin, end) of its input is one run of bytes.
static void classify_box(const tsw_tflite *model, tsw_op *op, const int64_t *begin,
                         const int64_t *end) {
    const tsw_spec *spec = &model->graph.values[op->inputs.ids[0]].spec;
    uint64_t first = 0, last = 0, count = 1, width = tsw_dtype_bits(spec->dtype) / 8;
    if (!model->tensors[op->inputs.ids[0]].bytes || !width) return;
    for (int32_t i = 0; i < spec->rank; i++) {
        int64_t extent = spec->dims[i].extent;
        if (begin[i] < 0 || begin[i] >= end[i] || end[i] > extent) return;
        first = first * (uint64_t)extent + (uint64_t)begin[i];
        last = last * (uint64_t)extent + (uint64_t)end[i] - 1;
        count *= (uint64_t)(end[i] - begin[i]);
    }
    if (last - first + 1 != count || count * width != model->tensors[op->outputs.ids[0]].bytes)
        return;
    op->kind = TSW_OP_SLICE;
    op->offset_bytes = first * width;
}

static void classify_slice(const tsw_tflite *model, const tfl_op *detail, tsw_op *op) {
    enum { BEGIN_MASK, END_MASK, ELLIPSIS_MASK, NEW_AXIS_MASK, SHRINK_MASK, END_IS_OFFSET };
    tsw_fb file = model->file;
    const tsw_spec *spec = &model->graph.values[op->inputs.ids[0]].spec;
    int64_t begin[TSW_MAX_RANK], end[TSW_MAX_RANK], strides[TSW_MAX_RANK];
    uint32_t rank = (uint32_t)spec->rank, options = detail->options;
    bool strided = detail->code == TFL_STRIDED_SLICE;
    if (!tsw_tflite_integers(model, tfl_id(op->inputs, 1), rank, begin) ||
        !tsw_tflite_integers(model, tfl_id(op->inputs, 2), rank, end))
        return;
    if (strided &&
        (!tsw_tflite_integers(model, tfl_id(op->inputs, 3), rank, strides) ||
         tsw_fb_int(&file, options, ELLIPSIS_MASK) || tsw_fb_int(&file, options, NEW_AXIS_MASK) ||
         tsw_fb_scalar(&file, options, END_IS_OFFSET, 1, 0)))
        return;
    for (uint32_t i = 0; i < rank; i++) {
        int64_t extent = spec->dims[i].extent;
        if (begin[i] != (int32_t)begin[i] || end[i] != (int32_t)end[i]) return;
        if (!strided) {
            end[i] = end[i] == -1 ? extent : begin[i] + end[i];
            continue;
        }
        if (strides[i] != 1) return;
        if (begin[i] < 0) begin[i] += extent;
        if (end[i] < 0) end[i] += extent;
        if (tsw_fb_int(&file, options, BEGIN_MASK) & 1 << i) begin[i] = 0;
        if (tsw_fb_int(&file, options, END_MASK) & 1 << i || end[i] > extent) end[i] = extent;
        if (tsw_fb_int(&file, options, SHRINK_MASK) & 1 << i) end[i] = begin[i] + 1;
    }
    if (!file.bad) classify_box(model, op, begin, end);
}

// A GATHER of consecutive items along an axis is a slice.
static void classify_gather(const tsw_tflite *model, const tfl_op *detail, tsw_op *op) {
    enum { AXIS, BATCH_AXES, MOST_INDICES = 512 };
    tsw_fb file = model->file;
    const tsw_spec *spec = &model->graph.values[op->inputs.ids[0]].spec;
    const tsw_spec *result = &model->graph.values[op->outputs.ids[0]].spec;
    int64_t begin[TSW_MAX_RANK] = {0}, end[TSW_MAX_RANK], indices[MOST_INDICES];
    int32_t axis = tsw_fb_int(&file, detail->options, AXIS);
    if (axis < 0 || axis >= spec->rank || result->rank != spec->rank ||
        tsw_fb_int(&file, detail->options, BATCH_AXES))
        return;
    int64_t count = result->dims[axis].extent;
    if (count < 1 || count > MOST_INDICES ||
        !tsw_tflite_integers(model, tfl_id(op->inputs, 1), (uint32_t)count, indices))
        return;
    for (int64_t i = 0; i < count; i++)
        if (indices[i] != (int32_t)indices[i] || indices[i] != indices[0] + i) return;
    for (int32_t i = 0; i < spec->rank; i++) end[i] = spec->dims[i].extent;
    begin[axis] = indices[0];
    end[axis] = indices[0] + count;
    if (!file.bad) classify_box(model, op, begin, end);
}

void tsw_tflite_classify(const tsw_tflite *model, const tfl_op *detail, tsw_op *op) {
    tsw_fb file = model->file;
    uint32_t input = tfl_id(op->inputs, 0), output = tfl_id(op->outputs, 0);
    int64_t axis;
    if (input == TSW_NO_ID || output == TSW_NO_ID) return;
    switch (detail->code) {
    case TFL_RESHAPE:
    case TFL_SQUEEZE:
    case TFL_EXPAND_DIMS:
        if (model->tensors[input].bytes == model->tensors[output].bytes) op->kind = TSW_OP_VIEW;
        break;
    case TFL_SLICE:
    case TFL_STRIDED_SLICE: classify_slice(model, detail, op); break;
    case TFL_GATHER: classify_gather(model, detail, op); break;
    case TFL_CONCATENATION: // Its options are the axis and a fused activation.
        if (!tsw_fb_scalar(&file, detail->options, 1, 1, 0) &&
            is_contiguous_cut(model, output, tsw_fb_int(&file, detail->options, 0), op->inputs))
            op->kind = TSW_OP_CONCAT;
        break;
    case TFL_PACK: // The options of these two are a count and the axis.
        if (is_contiguous_cut(model, output, tsw_fb_int(&file, detail->options, 1), op->inputs))
            op->kind = TSW_OP_CONCAT;
        break;
    case TFL_UNPACK:
        if (is_contiguous_cut(model, input, tsw_fb_int(&file, detail->options, 1), op->outputs))
            op->kind = TSW_OP_SPLIT;
        break;
    case TFL_SPLIT:
    case TFL_SPLIT_V:
        if (tsw_tflite_integers(model, op->inputs.ids[op->inputs.count - 1], 1, &axis) &&
            is_contiguous_cut(model, input, axis, op->outputs))
            op->kind = TSW_OP_SPLIT;
        break;
    default:
        if (tsw_tflite_is_elementwise(detail->code)) op->kind = TSW_OP_ELEMENTWISE;
    }
    if (file.bad) op->kind = TSW_OP_OTHER;
}
