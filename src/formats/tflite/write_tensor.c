// Tensors: the model's own, strips of them, and constants.
#include <string.h>

#include "formats/tflite/writer.h"

// The axis along which a constant is cut from its source, or -1 if it is no such constant.
static int32_t cut_axis(const tfl_writer *w, uint32_t id) {
    const tsw_value *value = &w->edit->graph.values[id];
    if (value->kind != TSW_VALUE_CONSTANT || value->data || w->edit->origins[id].blank) return -1;
    const tsw_spec *whole = &w->model->graph.values[w->edit->origins[id].source].spec;
    int32_t axis = 0;
    while (axis + 1 < whole->rank && whole->dims[axis].extent == value->spec.dims[axis].extent)
        axis++;
    return axis;
}

void tsw_tflite_put_constant(tfl_writer *w, uint32_t at, uint32_t id) {
    const tsw_value *value = &w->edit->graph.values[id];
    int32_t axis = cut_axis(w, id);
    if (w->out.bytes.failed) return;
    if (w->edit->origins[id].blank) { // The room is zero, and only int8 has other zero points.
        if (value->spec.dtype == TSW_I8)
            memset(w->out.bytes.data + at,
                   (int)w->model->tensors[w->edit->origins[id].source].zero_point,
                   (size_t)value->data_bytes);
        return;
    }
    if (axis < 0) { // Integers in this machine's order.
        for (uint32_t i = 0; i < value->data_bytes / 4; i++)
            tsw_fb_store(&w->out, at + 4 * i, (uint32_t)((const int32_t *)value->data)[i], 4);
        return;
    }
    const tsw_value *whole = &w->model->graph.values[w->edit->origins[id].source];
    size_t runs = 1;
    for (int32_t i = 0; i < axis; i++) runs *= (size_t)whole->spec.dims[i].extent;
    size_t stride = (size_t)whole->data_bytes / runs, run = (size_t)value->data_bytes / runs;
    size_t skipped =
        stride / (size_t)whole->spec.dims[axis].extent * (size_t)w->edit->origins[id].first_channel;
    for (size_t i = 0; i < runs; i++)
        memcpy(w->out.bytes.data + at + i * run, (const char *)whole->data + i * stride + skipped,
               run);
}

// The scales and zero points of `count` channels. The latter can be one for all.
static void put_quantization(tfl_writer *w, uint32_t slot, uint32_t old, int32_t axis,
                             uint32_t first, uint32_t count) {
    tsw_fb_table table = {.layout = "oooo1o4"};
    tsw_fb_set(&table, TFL_QUANTIZATION_SCALE, 0);
    tsw_fb_set(&table, TFL_QUANTIZATION_ZERO_POINT, 0);
    tsw_fb_set(&table, TFL_QUANTIZATION_AXIS, (uint64_t)axis);
    tsw_fb_put_table(&w->out, slot, &table);
    for (unsigned field = TFL_QUANTIZATION_SCALE; field <= TFL_QUANTIZATION_ZERO_POINT; field++) {
        unsigned width = field == TFL_QUANTIZATION_SCALE ? 4 : 8;
        tsw_fb_vector items = tsw_fb_items(&w->old, old, field, width);
        uint32_t at = tsw_fb_put_vector(&w->out, table.slots[field], count, width);
        for (uint32_t i = 0; i < count && items.count; i++) {
            uint64_t from = items.at + (uint64_t)width * ((first + i) % items.count);
            tsw_fb_store(&w->out, at + width * i, tsw_fb_load(&w->old, from, width), width);
        }
    }
}

void tsw_tflite_put_tensor(tfl_writer *w, uint32_t slot, uint32_t id) {
    const tsw_tflite *model = w->model;
    const tsw_value *value = &w->edit->graph.values[id];
    tfl_origin origin = w->edit->origins[id];
    tsw_spec spec = value->spec;
    bool is_old = id < model->graph.value_count, is_constant = value->kind == TSW_VALUE_CONSTANT;
    if (is_old && !origin.redefined) {
        if (w->used[id] || !tfl_is_replaceable(model, id) || is_constant) {
            tsw_fb_link_old(&w->out, slot, model->tensors[id].table);
            return;
        }
        // TFLM would find room even for a tensor that nothing uses.
        spec = tsw_spec_make("unused", TSW_F32, TSW_SHAPE(0));
        origin.source = TSW_NO_ID;
    }
    const tfl_tensor *source = origin.source == TSW_NO_ID ? NULL : &model->tensors[origin.source];
    tsw_fb_table tensor = tsw_fb_copy_table(&w->old, source ? source->table : 0, "o14oo");
    tsw_fb_set(&tensor, TFL_TENSOR_TYPE, (uint64_t)tsw_dtype_code(spec.dtype, TSW_DTYPE_TFLITE));
    if (!is_constant) tsw_fb_unset(&tensor, TFL_TENSOR_BUFFER);
    if (is_constant && !is_old) tsw_fb_set(&tensor, TFL_TENSOR_BUFFER, w->buffers[id]);
    int32_t axis = source && source->scale_count > 1 ? cut_axis(w, id) : -1;
    uint32_t quantization = (uint32_t)tensor.values[TFL_TENSOR_QUANTIZATION];
    if (axis >= 0) tsw_fb_set(&tensor, TFL_TENSOR_QUANTIZATION, 0);
    tsw_fb_set(&tensor, TFL_TENSOR_SHAPE, 0);
    tsw_fb_set(&tensor, TFL_TENSOR_NAME, 0);
    tsw_fb_put_table(&w->out, slot, &tensor);
    uint32_t at =
        tsw_fb_put_vector(&w->out, tensor.slots[TFL_TENSOR_SHAPE], (uint32_t)spec.rank, 4);
    for (int32_t i = 0; i < spec.rank; i++)
        tsw_fb_store(&w->out, at + 4 * i, (uint64_t)spec.dims[i].extent, 4);
    tsw_fb_put_text(&w->out, tensor.slots[TFL_TENSOR_NAME], spec.name);
    if (axis >= 0)
        put_quantization(w, tensor.slots[TFL_TENSOR_QUANTIZATION], quantization, axis,
                         (uint32_t)origin.first_channel, (uint32_t)spec.dims[axis].extent);
}
