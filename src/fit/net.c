#include "fit/net.h"

#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "fit/work.h"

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
        const tsw_op *op = &graph->ops[id];
        // An operator that shares storage has had its shapes checked.
        count_uses(net, op->inputs, false, unknown);
        count_uses(net, op->outputs, true, unknown || (corrects_shapes(code) && !op->kind));
        for (uint32_t i = 0; i < op->outputs.count; i++)
            if (op->outputs.ids[i] != TSW_NO_ID)
                net->values[op->outputs.ids[i]].is_view |=
                    op->kind != TSW_OP_OTHER && op->kind != TSW_OP_ELEMENTWISE;
        uint32_t input = tfl_id(op->inputs, 0), output = tfl_id(op->outputs, 0);
        if (code == TFL_DEQUANTIZE && input != TSW_NO_ID && output != TSW_NO_ID)
            net->values[output].is_finite = isfinite(model->tensors[input].scale * 0x1p17f);
    }
    for (uint32_t id = 0; id < graph->value_count; id++) {
        tsw_net_value *value = &net->values[id];
        const tsw_value *source = &graph->values[id];
        const tsw_dim *dims = source->spec.dims;
        value->producer = TSW_NO_ID;
        value->axis = source->spec.rank == 4 && dims[1].extent == 1 && dims[2].extent > 1 ? 2 : 1;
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

// Whether TFLM can take the value apart by rows and put it together again.
static bool has_rows(const tsw_net *net, uint32_t id) {
    if (id == TSW_NO_ID) return false;
    const tsw_spec *spec = &net->model->graph.values[id].spec;
    const tfl_tensor *tensor = &net->model->tensors[id];
    bool typed = spec->dtype == TSW_F32 || spec->dtype == TSW_I8 ||
                 (spec->dtype == TSW_I16 && !tensor->zero_point);
    return typed && net->values[id].bytes && net->values[id].writers == 1 &&
           (spec->rank == 3 || spec->rank == 4) && extent(net, id, 0) == 1 &&
           extent(net, id, net->values[id].axis) <= MAX_EXTENT && tensor->scale_count <= 1;
}

static int32_t rank_of(const tsw_net *net, uint32_t id) {
    return net->model->graph.values[id].spec.rank;
}

static int32_t rows_of(const tsw_net *net, uint32_t id) {
    return (int32_t)extent(net, id, net->values[id].axis);
}

// Whether the value has rows where the layer's output has them.
static bool has_rows_like(const tsw_net *net, uint32_t id, const tsw_layer *layer) {
    return has_rows(net, id) && rank_of(net, id) == rank_of(net, layer->op.outputs.ids[0]) &&
           net->values[id].axis == layer->axis;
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
        int32_t missing = (int32_t)layer->call.out.rank - rank_of(net, id);
        if (has_rows_like(net, id, layer) && rows_of(net, id) == layer->rows)
            layer->row_inputs |= 1u << i;
        else if (!tsw_tflite_is_elementwise(layer->detail.code) || missing < 0 ||
                 (missing <= layer->axis && extent(net, id, layer->axis - missing) != 1))
            return false;
    }
    return layer->row_inputs != 0;
}

// Sets the padding from the window, if the shapes are those that it gives.
static bool study_window(const tsw_net *net, tsw_layer *layer, uint32_t input) {
    const tfl_window *window = &layer->detail.window;
    layer->input_rows = rows_of(net, input);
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
    if (layer->axis != 1 || !has_rows_like(net, input, layer) || second == TSW_NO_ID ||
        layer->rows % extent(net, input, 1))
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
    const tfl_window *window = &layer->detail.window;
    if (overlap < 0 || overlap > MAX_EXTENT || (window->valid && overlap)) return false;
    layer->ahead = (int32_t)overlap / 2;
    layer->behind = (int32_t)overlap - layer->ahead;
    // Its strips would be padded as it is, and so be as wrong, but in other rows.
    return window->stride[0] == scale && tsw_call_is_safe(&layer->call);
}

// A reshape that keeps the rows, or a FULLY_CONNECTED that keeps all axes but the last.
static bool keeps_rows(const tsw_net *net, const tsw_layer *layer, uint32_t input) {
    const tsw_call *call = &layer->call;
    if (rows_of(net, input) != layer->rows) return false;
    if (layer->op.kind == TSW_OP_VIEW)
        return tsw_tflite_same_encoding(net->model, input, layer->op.outputs.ids[0]);
    return call->code == TFL_FULLY_CONNECTED && has_rows_like(net, input, layer) &&
           call->second.rank == 2 && call->second.last == call->in.last &&
           call->in.count / call->in.last == call->out.count / call->out.last;
}

// A reduction over axes after the rows.
static bool reduces_within_rows(const tsw_net *net, const tsw_layer *layer, uint32_t input) {
    const tsw_call *call = &layer->call;
    int64_t axes[2];
    if ((call->code != TFL_MEAN && call->code != TFL_SUM && call->code != TFL_REDUCE_MAX) ||
        layer->axis != 1 || net->values[input].axis != 1 || rows_of(net, input) != layer->rows ||
        call->second.count > TSW_LENGTH(axes) ||
        !tsw_tflite_integers(net->model, tfl_id(layer->op.inputs, 1), (uint32_t)call->second.count,
                             axes))
        return false;
    for (uint64_t i = 0; i < call->second.count; i++)
        if (axes[i] + (axes[i] < 0 ? (int64_t)call->in.rank : 0) < 2) return false;
    return true;
}

// Models from PyTorch start by moving the image's channels from first to last.
static bool moves_channels_last(tsw_net *net, const tsw_layer *layer, uint32_t input) {
    const tsw_call *call = &layer->call;
    tsw_net_value *planes = &net->values[input];
    int64_t order[4];
    if (call->code != TFL_TRANSPOSE || layer->axis != 1 || call->in.rank != 4 ||
        call->in.w != call->out.h || planes->readers != 1 || planes->producer != TSW_NO_ID ||
        !tsw_tflite_integers(net->model, tfl_id(layer->op.inputs, 1), 4, order) ||
        memcmp(order, (int64_t[]){0, 2, 3, 1}, sizeof order))
        return false;
    planes->axis = 2;
    return true;
}

// A kernel skips SAME padding but multiplies a PAD's zeros, and tiling trades one for the other.
// The two agree unless a weight is infinite or NaN.
static bool has_finite_filter(const tsw_net *net, const tsw_layer *layer) {
    if (!tsw_layer_convolves(layer) || layer->call.second.dtype != TSW_F32) return true;
    uint32_t id = layer->op.inputs.ids[1];
    const tsw_value *filter = &net->model->graph.values[id];
    for (uint64_t at = 0; at + sizeof(float) <= filter->data_bytes; at += sizeof(float)) {
        float weight;
        memcpy(&weight, (const char *)filter->data + at, sizeof weight);
        if (!isfinite(weight)) return false;
    }
    return filter->data || net->values[id].is_finite;
}

static tsw_layer_kind study_layer(tsw_net *net, tsw_layer *layer) {
    const tsw_op *op = &layer->op;
    uint32_t input = tfl_id(op->inputs, 0), output = tfl_id(op->outputs, 0);
    if (op->outputs.count != 1 || op->inputs.count > TSW_MAX_CONCAT_INPUTS ||
        !has_rows(net, output))
        return TSW_LAYER_WHOLE;
    for (uint32_t i = 0; i < op->inputs.count; i++)
        if (!is_steady(net, op->inputs.ids[i])) return TSW_LAYER_WHOLE;
    layer->axis = net->values[output].axis;
    layer->input_rows = layer->rows = rows_of(net, output);
    int32_t code = layer->detail.code;
    // A concatenation whose inputs all have the output's rows joins columns or channels.
    if (tsw_tflite_is_elementwise(code) || code == TFL_SOFTMAX ||
        (code == TFL_CONCATENATION && op->kind == TSW_OP_OTHER))
        return study_rows(net, layer) ? TSW_LAYER_ROWS : TSW_LAYER_WHOLE;
    bool is_image = rank_of(net, output) == 4;
    if (code == TFL_RESIZE_NEAREST_NEIGHBOR || code == TFL_RESIZE_BILINEAR ||
        code == TFL_TRANSPOSE_CONV)
        return is_image && study_upsample(net, layer) ? TSW_LAYER_UPSAMPLE : TSW_LAYER_WHOLE;
    if (!has_rows(net, input)) return TSW_LAYER_WHOLE;
    layer->row_inputs = 1;
    if (keeps_rows(net, layer, input) || reduces_within_rows(net, layer, input) ||
        moves_channels_last(net, layer, input))
        return TSW_LAYER_ROWS;
    if (!is_image || !has_rows_like(net, input, layer)) return TSW_LAYER_WHOLE;
    layer->input_rows = rows_of(net, input);
    if (code == TFL_PAD) return study_pad(net, layer) ? TSW_LAYER_PAD : TSW_LAYER_WHOLE;
    if (!has_finite_filter(net, layer)) return TSW_LAYER_WHOLE;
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
    same.call = tsw_call_of(net->model->graph.values, &same.op, &same.detail);
    if (!tsw_call_is_safe(&same.call)) return TSW_OK;
    *layer = same;
    layer->call.window = &layer->detail.window;
    pad->kind = TSW_LAYER_FOLDED;
    return TSW_OK;
}

// One more column of padding, which no window reads, keeps ESP-NN from copying a padded strip.
static void study_parity(const tsw_net *net, tsw_layer *layer) {
    if (layer->axis != 1 || !tsw_esp_nn_prefers_even(&layer->call)) return;
    uint64_t columns = layer->call.in.w + (uint64_t)(layer->padding[4] + layer->padding[5]);
    if (layer->padding[5]) layer->padding[5] += (int32_t)(columns % 2);
    layer->shuns_odd_rows =
        net->platform->kernels == TSW_KERNELS_ESP_NN && (layer->padding[5] || columns % 2 == 0);
}

// Whether all but the layer's first input are constants that can be cut by channel, or need not be.
static bool has_separable_constants(const tsw_net *net, const tsw_layer *layer,
                                    bool by_first_axis) {
    for (uint32_t i = 1; i < layer->op.inputs.count; i++) {
        uint32_t id = layer->op.inputs.ids[i];
        if (id == TSW_NO_ID) continue;
        const tsw_value *value = &net->model->graph.values[id];
        const tfl_tensor *tensor = &net->model->tensors[id];
        tsw_call_operand constant = tsw_operand_of(net->model->graph.values, layer->op.inputs, i);
        uint64_t channels = by_first_axis ? constant.n : constant.last;
        if (value->kind != TSW_VALUE_CONSTANT || !value->data || !constant.width ||
            value->data_bytes != tensor->bytes || tensor->is_sparse ||
            (tensor->scale_count > 1 && tensor->scale_count != channels) ||
            (channels != layer->call.out.last && (by_first_axis || channels != 1)))
            return false;
    }
    return true;
}

static uint32_t chain_length_of(const tsw_net *net, uint32_t index) {
    const tsw_layer *layer = &net->layers[index];
    const tsw_call *call = &layer->call;
    if (layer->row_inputs != 1 || call->out.rank != 4 || layer->kind == TSW_LAYER_UPSAMPLE)
        return 0;
    if (call->code == TFL_CONV_2D ||
        (call->code == TFL_FULLY_CONNECTED && call->in.dtype == TSW_F32))
        return call->second.last == call->in.last && has_separable_constants(net, layer, true);
    uint32_t before = tsw_layer_before(net, index);
    if (before == TSW_NO_ID || net->values[layer->op.inputs.ids[0]].readers != 1) return 0;
    uint32_t length = net->layers[before].chain_length;
    bool separable = layer->kind == TSW_LAYER_PAD ||
                     ((layer->kind == TSW_LAYER_WINDOW || tsw_tflite_is_elementwise(call->code)) &&
                      has_separable_constants(net, layer, false));
    return length && length < TSW_MAX_CHAIN && separable && call->in.last == call->out.last
               ? length + 1
               : 0;
}

tsw_op_account tsw_net_account(const tsw_net *net, const tsw_value *values, const tsw_op *op,
                               const tsw_call *call) {
    tsw_op_account account = {.memory = tsw_op_cost_of(net->model, net->platform, values, op, call),
                              .macs = tsw_call_macs(call)};
    account.work = tsw_call_work(net->platform->speeds, op, call, &account.copied_bytes);
    return account;
}

tsw_status tsw_net_init(tsw_net *net, const tsw_tflite *model, const tsw_platform *platform,
                        bool rewrite, tsw_region *region, tsw_error *error) {
    const tsw_graph *graph = &model->graph;
    if (TSW_MAX(graph->value_count, graph->op_count) > TSW_MICRO_MAX_ITEMS)
        return TSW_FAIL(error, TSW_ERR_LIMIT, "the model has more than %s tensors or operators",
                        TSW_COUNT(TSW_MICRO_MAX_ITEMS));
    *net = (tsw_net){.model = model,
                     .platform = platform,
                     .layer_count = graph->subgraphs[0].op_count,
                     .ledger = tsw_ledger_open(model, platform)};
    net->layers = tsw_region_alloc(region, net->layer_count, sizeof *net->layers);
    net->values = tsw_region_alloc(region, graph->value_count, sizeof *net->values);
    if (!net->layers || !net->values) return tsw_no_memory(error);
    TSW_TRY(study_values(net, error));
    for (uint32_t id = 0; id < net->layer_count; id++) {
        tsw_layer *layer = &net->layers[id];
        *layer = (tsw_layer){.op = graph->ops[id], .detail = model->ops[id]};
        layer->call = tsw_call_of(graph->values, &layer->op, &layer->detail);
        if (rewrite) layer->kind = study_layer(net, layer);
        if (layer->kind != TSW_LAYER_WHOLE) {
            if (tsw_layer_convolves(layer)) TSW_TRY(fold_padding(net, layer, region, error));
            study_parity(net, layer);
            layer->chain_length = chain_length_of(net, id);
            net->values[layer->op.outputs.ids[0]].producer = id;
        }
        layer->account = tsw_net_account(net, graph->values, &layer->op, &layer->call);
        net->macs += layer->account.macs;
    }
    return TSW_OK;
}
