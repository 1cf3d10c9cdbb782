#include "fit/net.h"

#include <string.h>

#include "base/arith.h"
#include "base/error.h"

enum { MAX_EXTENT = UINT16_MAX };

static int64_t extent(const tsw_net *net, uint32_t value, int axis) {
    return net->model->graph.values[value].spec.dims[axis].extent;
}

static bool corrects_shapes(int32_t code) {
    return code == TFL_BATCH_MATMUL || code == TFL_DEPTH_TO_SPACE || code == TFL_SPACE_TO_DEPTH ||
           code == TFL_EMBEDDING_LOOKUP || code == TFL_GATHER || code == TFL_GATHER_ND ||
           code == TFL_L2_POOL_2D;
}

static void count_uses(tsw_net *net, tsw_ids ids, bool writes, bool apart) {
    for (uint32_t i = 0; i < ids.count; i++) {
        if (ids.ids[i] == TSW_NO_ID) continue;
        tsw_net_value *value = &net->values[ids.ids[i]];
        *(writes ? &value->writers : &value->readers) += 1;
        value->apart |= apart;
        value->online |= apart && writes;
    }
}

static tsw_status study_values(tsw_net *net, tsw_error *error) {
    const tsw_tflite *model = net->model;
    const tsw_graph *graph = &model->graph;
    for (uint32_t id = 0; id < graph->subgraph_count; id++) {
        count_uses(net, graph->subgraphs[id].inputs, true, false);
        count_uses(net, graph->subgraphs[id].outputs, false, false);
    }
    for (uint32_t id = 0; id < graph->op_count; id++) {
        int32_t code = model->ops[id].code;
        bool unknown = code == TFL_CUSTOM || !tsw_tflite_op_name(code);
        count_uses(net, graph->ops[id].inputs, false, unknown);
        count_uses(net, graph->ops[id].outputs, true, unknown || corrects_shapes(code));
    }
    for (uint32_t id = 0; id < graph->value_count; id++) {
        tsw_net_value *value = &net->values[id];
        const tsw_value *source = &graph->values[id];
        value->producer = TSW_NO_ID;
        if (source->kind != TSW_VALUE_ACTIVATION) continue;
        if (model->tensors[id].bytes > INT32_MAX - TFLM_ALIGNMENT)
            return TSW_FAIL(error, TSW_ERR_LIMIT,
                            "tensor \"%s\" has %s bytes, and TFLite Micro counts up to 2 GiB",
                            source->spec.name, TSW_COUNT(model->tensors[id].bytes));
        uint64_t bytes;
        if (value->writers && tsw_spec_bytes(&source->spec, &bytes, NULL) != TSW_OK)
            return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                            "tensor \"%s\" (%s %s) has no fixed size, which TFLite Micro needs",
                            source->spec.name, tsw_dtype_name(source->spec.dtype),
                            tsw_spec_format_shape(&source->spec).text);
        if (value->writers) value->bytes = model->tensors[id].bytes;
        // Converters also give rank 0 to a tensor whose shape they do not know.
        if (!source->spec.rank) value->apart = value->online = true;
    }
    return TSW_OK;
}

// Whether SLICE and CONCATENATION can take the value apart by rows and put it together again.
static bool has_rows(const tsw_net *net, uint32_t id) {
    if (id == TSW_NO_ID) return false;
    const tsw_spec *spec = &net->model->graph.values[id].spec;
    const tfl_tensor *tensor = &net->model->tensors[id];
    bool typed = spec->dtype == TSW_F32 || spec->dtype == TSW_I8 ||
                 (spec->dtype == TSW_I16 && !tensor->zero_point);
    return typed && net->values[id].bytes && net->values[id].writers == 1 && spec->rank == 4 &&
           extent(net, id, 0) == 1 && extent(net, id, 1) <= MAX_EXTENT && tensor->scale_count <= 1;
}

// Whether reading the value later than the model does gives the same.
static bool is_steady(const tsw_net *net, uint32_t id) {
    if (id == TSW_NO_ID) return true;
    tsw_value_kind kind = net->model->graph.values[id].kind;
    return kind == TSW_VALUE_CONSTANT ||
           (kind == TSW_VALUE_ACTIVATION && net->values[id].writers == 1);
}

static bool study_rows(const tsw_net *net, tsw_layer *layer) {
    for (uint32_t i = 0; i < layer->op.inputs.count; i++) {
        uint32_t id = layer->op.inputs.ids[i];
        if (id == TSW_NO_ID) return false;
        int32_t rank = net->model->graph.values[id].spec.rank;
        if (has_rows(net, id) && extent(net, id, 1) == layer->rows)
            layer->row_inputs |= 1u << i;
        else if (!tsw_tflite_is_elementwise(layer->detail.code) || rank > 4 ||
                 (rank >= 3 && extent(net, id, rank - 3) != 1))
            return false;
    }
    return layer->row_inputs != 0;
}

// Sets the padding from the window, if the shapes are those that it gives.
static bool study_window(const tsw_net *net, tsw_layer *layer, uint32_t input) {
    const tfl_window *window = &layer->detail.window;
    layer->input_rows = (int32_t)extent(net, input, 1);
    for (int axis = 0; axis < 2; axis++) {
        int64_t stride = window->stride[axis], span = tsw_window_span(window, axis);
        if (stride < 1 || window->size[axis] < 1 || window->dilation[axis] < 1 ||
            TSW_MAX(stride, span) > MAX_EXTENT)
            return false;
        int64_t size = extent(net, input, 1 + axis);
        tsw_margins margins = tsw_window_margins(window, axis, size);
        size += margins.before + margins.after;
        if (size < span || size > INT32_MAX ||
            (size - span) / stride + 1 != extent(net, layer->op.outputs.ids[0], 1 + axis))
            return false;
        layer->padding[2 + 2 * axis] = (int32_t)margins.before;
        layer->padding[3 + 2 * axis] = (int32_t)margins.after;
        layer->padded |= margins.after > 0;
    }
    return true;
}

static bool study_pad(const tsw_net *net, tsw_layer *layer) {
    int64_t padding[8];
    if (layer->op.inputs.count != 2 ||
        !tsw_tflite_integers(net->model, layer->op.inputs.ids[1], 8, padding))
        return false;
    for (int i = 0; i < 8; i++) {
        if (padding[i] < 0 || padding[i] > MAX_EXTENT) return false;
        layer->padding[i] = (int32_t)padding[i];
    }
    for (int axis = 0; axis < 4; axis++)
        if (extent(net, layer->op.inputs.ids[0], axis) + padding[2 * axis] +
                padding[2 * axis + 1] !=
            extent(net, layer->op.outputs.ids[0], axis))
            return false;
    return true;
}

static bool study_upsample(const tsw_net *net, tsw_layer *layer) {
    tsw_fb file = net->model->file;
    int32_t code = layer->detail.code;
    uint32_t data = code == TFL_TRANSPOSE_CONV ? 2 : 0, input = tfl_id(layer->op.inputs, data);
    uint32_t second = tfl_id(layer->op.inputs, 1), options = layer->detail.options;
    if (!has_rows(net, input) || second == TSW_NO_ID || layer->rows % extent(net, input, 1))
        return false;
    int32_t scale = layer->scale = (int32_t)(layer->rows / extent(net, input, 1));
    layer->row_inputs = 1u << data;
    if (code != TFL_TRANSPOSE_CONV) {
        bool bilinear = code == TFL_RESIZE_BILINEAR;
        bool aligns_corners = tsw_fb_scalar(&file, options, bilinear ? 2 : 0, 1, 0);
        int64_t size[2];
        layer->behind = layer->ahead = bilinear ? scale : 0;
        // Other scales round differently from one row to another.
        return !aligns_corners && scale <= 256 && !(scale & (scale - 1)) &&
               tsw_tflite_integers(net->model, second, 2, size) && size[0] == layer->rows &&
               size[1] == extent(net, layer->op.outputs.ids[0], 2);
    }
    int64_t overlap = extent(net, second, 1) - scale;
    bool valid = tsw_fb_scalar(&file, options, 0, 1, 0);
    if (overlap < 0 || overlap > MAX_EXTENT || (valid && overlap)) return false;
    layer->ahead = (int32_t)overlap / 2;
    layer->behind = (int32_t)overlap - layer->ahead;
    return tsw_fb_int(&file, options, 2) == scale; // The row stride.
}

static tsw_layer_kind study_layer(const tsw_net *net, tsw_layer *layer) {
    const tsw_op *op = &layer->op;
    uint32_t input = tfl_id(op->inputs, 0), output = tfl_id(op->outputs, 0);
    if (op->outputs.count != 1 || op->inputs.count > TSW_MAX_CONCAT_INPUTS ||
        !has_rows(net, output))
        return TSW_LAYER_WHOLE;
    for (uint32_t i = 0; i < op->inputs.count; i++)
        if (!is_steady(net, op->inputs.ids[i])) return TSW_LAYER_WHOLE;
    layer->rows = (int32_t)extent(net, output, 1);
    int32_t code = layer->detail.code;
    // A concatenation whose inputs all have the output's rows joins columns or channels.
    if (tsw_tflite_is_elementwise(code) || code == TFL_SOFTMAX ||
        (code == TFL_CONCATENATION && op->kind == TSW_OP_OTHER))
        return study_rows(net, layer) ? TSW_LAYER_ROWS : TSW_LAYER_WHOLE;
    if (code == TFL_RESIZE_NEAREST_NEIGHBOR || code == TFL_RESIZE_BILINEAR ||
        code == TFL_TRANSPOSE_CONV)
        return study_upsample(net, layer) ? TSW_LAYER_UPSAMPLE : TSW_LAYER_WHOLE;
    if (!has_rows(net, input)) return TSW_LAYER_WHOLE;
    layer->row_inputs = 1;
    if (code == TFL_PAD) return study_pad(net, layer) ? TSW_LAYER_PAD : TSW_LAYER_WHOLE;
    return study_window(net, layer, input) ? TSW_LAYER_WINDOW : TSW_LAYER_WHOLE;
}

// Converters from PyTorch spell SAME as a PAD and a VALID convolution, which costs a whole copy.
static tsw_status fold_padding(tsw_net *net, tsw_layer *layer, tsw_region *region,
                               tsw_error *error) {
    uint32_t padded = layer->op.inputs.ids[0], producer = net->values[padded].producer;
    if (!layer->detail.window.valid || producer == TSW_NO_ID || net->values[padded].readers != 1)
        return TSW_OK;
    tsw_layer *pad = &net->layers[producer], same = *layer;
    if (pad->kind != TSW_LAYER_PAD) return TSW_OK;
    uint32_t input = pad->op.inputs.ids[0];
    same.detail.window.valid = false;
    if (!tsw_tflite_same_encoding(net->model, input, padded) || pad->padding[6] ||
        pad->padding[7] || !study_window(net, &same, input) || same.padding[2] != pad->padding[2] ||
        same.padding[4] != pad->padding[4])
        return TSW_OK;
    uint32_t *inputs = tsw_region_alloc(region, same.op.inputs.count, sizeof *inputs);
    if (!inputs) return tsw_no_memory(error);
    memcpy(inputs, same.op.inputs.ids, same.op.inputs.count * sizeof *inputs);
    inputs[0] = input;
    same.op.inputs.ids = inputs;
    same.detail.edited = true;
    *layer = same;
    pad->kind = TSW_LAYER_FOLDED;
    return TSW_OK;
}

tsw_status tsw_net_init(tsw_net *net, const tsw_tflite *model, tsw_kernels kernels, bool rewrite,
                        tsw_region *region, tsw_error *error) {
    const tsw_graph *graph = &model->graph;
    if (kernels > TSW_KERNELS_ESP_NN)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "there are no kernels number %" PRIu32, kernels);
    if (TSW_MAX(graph->value_count, graph->op_count) > TSW_MICRO_MAX_ITEMS)
        return TSW_FAIL(error, TSW_ERR_LIMIT, "the model has more than %s tensors or operators",
                        TSW_COUNT(TSW_MICRO_MAX_ITEMS));
    *net = (tsw_net){.model = model,
                     .kernels = kernels,
                     .layer_count = graph->subgraphs[0].op_count,
                     .ledger = tsw_ledger_open(model)};
    net->layers = tsw_region_alloc(region, net->layer_count, sizeof *net->layers);
    net->values = tsw_region_alloc(region, graph->value_count, sizeof *net->values);
    if (!net->layers || !net->values) return tsw_no_memory(error);
    TSW_TRY(study_values(net, error));
    for (uint32_t id = 0; id < net->layer_count; id++) {
        tsw_layer *layer = &net->layers[id];
        *layer = (tsw_layer){.op = graph->ops[id], .detail = model->ops[id]};
        net->macs += tsw_op_macs(graph->values, &layer->op, &layer->detail);
        if (rewrite) layer->kind = study_layer(net, layer);
        if (layer->kind == TSW_LAYER_WHOLE) continue;
        if (tsw_layer_convolves(layer)) TSW_TRY(fold_padding(net, layer, region, error));
        net->values[layer->op.outputs.ids[0]].producer = id;
    }
    return TSW_OK;
}
