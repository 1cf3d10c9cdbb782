#include "fit/simplify.h"

#include <string.h>

#include "base/error.h"
#include "fit/call.h"

// A copy of a model's graph that can be changed.
typedef struct editor {
    const tsw_tflite *model;
    tsw_region region;
    tsw_value *values;
    tfl_origin *origins;
    tsw_op *ops;
    tfl_op *details;
    tsw_subgraph *subgraphs;
    uint32_t *readers, *writers; // By value. A subgraph writes its inputs and reads its outputs.
    uint32_t *stand_ins;         // By value: the one that operators now use instead.
    bool changed;
} editor;

static void count(uint32_t *counts, tsw_ids ids) {
    for (uint32_t i = 0; i < ids.count; i++)
        if (ids.ids[i] != TSW_NO_ID) counts[ids.ids[i]]++;
}

static void *duplicate(editor *e, const void *items, uint32_t count, size_t item_bytes) {
    void *copy = tsw_region_alloc(&e->region, count, item_bytes);
    return copy && items ? memcpy(copy, items, count * item_bytes) : copy;
}

#define DUPLICATE(field, items, count) ((field) = duplicate(e, items, count, sizeof *(field)))

static bool open_editor(editor *e) {
    const tsw_graph *graph = &e->model->graph;
    uint32_t values = graph->value_count;
    if (!DUPLICATE(e->values, graph->values, values) || !DUPLICATE(e->origins, NULL, values) ||
        !DUPLICATE(e->ops, graph->ops, graph->op_count) ||
        !DUPLICATE(e->details, e->model->ops, graph->op_count) ||
        !DUPLICATE(e->subgraphs, graph->subgraphs, graph->subgraph_count) ||
        !DUPLICATE(e->readers, NULL, values) || !DUPLICATE(e->writers, NULL, values) ||
        !DUPLICATE(e->stand_ins, NULL, values))
        return false;
    for (uint32_t id = 0; id < values; id++) e->origins[id].source = e->stand_ins[id] = id;
    count(e->writers, graph->subgraphs[0].inputs);
    count(e->readers, graph->subgraphs[0].outputs);
    for (uint32_t id = 0; id < graph->subgraphs[0].op_count; id++) {
        count(e->readers, graph->ops[id].inputs);
        count(e->writers, graph->ops[id].outputs);
    }
    return true;
}

// Puts the stand-ins into a list of operation `id`.
static bool substitute(editor *e, uint32_t id, tsw_ids *list) {
    uint32_t *ids = duplicate(e, list->ids, list->count, sizeof *ids);
    for (uint32_t i = 0; ids && i < list->count; i++) {
        if (ids[i] == TSW_NO_ID || e->stand_ins[ids[i]] == ids[i]) continue;
        ids[i] = e->stand_ins[ids[i]];
        e->details[id].edited = true;
    }
    list->ids = ids;
    return ids != NULL;
}

// `change` is called for each operation of the main subgraph, and returns whether it stays.
static tsw_status edit(editor *e, bool (*change)(editor *e, uint32_t id), tsw_bytes *out,
                       tsw_error *error) {
    if (!open_editor(e)) return tsw_no_memory(error);
    uint32_t kept = 0;
    for (uint32_t id = 0; id < e->subgraphs[0].op_count; id++) {
        if (!change(e, id)) continue;
        e->ops[kept] = e->ops[id];
        e->details[kept++] = e->details[id];
    }
    if (!e->changed) return TSW_OK;
    e->subgraphs[0].op_count = kept;
    for (uint32_t id = 0; id < kept; id++)
        if (!substitute(e, id, &e->ops[id].inputs) || !substitute(e, id, &e->ops[id].outputs))
            return tsw_no_memory(error);
    tfl_edit result = {.graph = e->model->graph, .ops = e->details, .origins = e->origins};
    result.graph.values = e->values;
    result.graph.ops = e->ops;
    result.graph.subgraphs = e->subgraphs;
    return tsw_tflite_write(e->model, &result, out, error);
}

static tsw_status rewrite(const tsw_tflite *model, bool (*change)(editor *e, uint32_t id),
                          tsw_bytes *out, tsw_error *error) {
    editor e = {.model = model, .region.allocator = out->allocator};
    tsw_status status = edit(&e, change, out, error);
    tsw_region_release(&e.region);
    return status;
}

static bool drop_conversion(editor *e, uint32_t id) {
    const tsw_op *op = &e->ops[id];
    bool leads = e->details[id].code == TFL_QUANTIZE;
    if (!leads && e->details[id].code != TFL_DEQUANTIZE) return true;
    uint32_t outer = tfl_id(leads ? op->inputs : op->outputs, 0);
    uint32_t inner = tfl_id(leads ? op->outputs : op->inputs, 0);
    if (outer == TSW_NO_ID || inner == TSW_NO_ID) return true;
    tsw_value *port = &e->values[outer];
    const tsw_value *integers = &e->values[inner];
    if (port->spec.io != (leads ? TSW_INPUT : TSW_OUTPUT) || port->kind != TSW_VALUE_ACTIVATION ||
        e->readers[outer] != 1 || e->writers[outer] != 1 || integers->spec.io != TSW_INTERNAL ||
        integers->kind != TSW_VALUE_ACTIVATION || e->writers[inner] != 1 ||
        e->stand_ins[inner] != inner || e->model->tensors[inner].scale_count != 1)
        return true;
    // The port becomes the quantized tensor, so that the signatures stay as they are.
    const char *name = port->spec.name;
    port->spec = integers->spec;
    port->spec.name = name;
    e->origins[outer] = (tfl_origin){.source = inner, .redefined = true};
    e->stand_ins[inner] = outer;
    e->changed = true;
    return false;
}

tsw_status tsw_drop_conversions(const tsw_tflite *model, tsw_bytes *out, tsw_error *error) {
    return rewrite(model, drop_conversion, out, error);
}

static bool drop_table(editor *e, uint32_t id) {
    enum { CONV_ACTIVATION = 3 };
    tfl_op *detail = &e->details[id];
    tsw_call call = tsw_call_of(e->values, &e->ops[id], detail);
    if (call.code != TFL_CONV_2D || call.in.dtype != TSW_F32 || call.second.dtype != TSW_F32 ||
        call.in.rank != 4 || call.second.rank != 4 || call.out.rank != 4 ||
        call.second.c != call.in.c || call.second.h * call.second.w != 1 ||
        call.window->stride[0] != 1 || call.window->stride[1] != 1)
        return true;
    uint32_t filter = e->ops[id].inputs.ids[1];
    tsw_value *matrix = &e->values[filter];
    if (matrix->kind != TSW_VALUE_CONSTANT || !matrix->data || e->readers[filter] != 1 ||
        e->model->tensors[filter].is_sparse)
        return true;
    matrix->spec.rank = 2;
    matrix->spec.dims[1] = matrix->spec.dims[3];
    e->origins[filter].redefined = e->changed = true;
    tsw_fb file = e->model->file;
    int32_t activation = (int32_t)tsw_fb_scalar(&file, detail->options, CONV_ACTIVATION, 1, 0);
    *detail = (tfl_op){.code = TFL_FULLY_CONNECTED, .edited = true, .option = activation};
    return true;
}

tsw_status tsw_drop_float_tables(const tsw_tflite *model, tsw_bytes *out, tsw_error *error) {
    return rewrite(model, drop_table, out, error);
}
