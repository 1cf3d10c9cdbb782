#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "formats/tflite/model.h"
#include "tenstow/format.h"

typedef struct reader {
    tsw_tflite *model;
    tsw_fb *fb;
    tsw_fb_vector codes, buffers;
    tsw_value *values;
    tsw_op *ops;
    uint32_t first_value, value_count; // Of the subgraph being read.
    uint64_t id_count;
    tsw_error *error;
} reader;

#define NEW(r, type, count) ((type *)tsw_region_alloc(&(r)->model->region, count, sizeof(type)))
#define MALFORMED(r, ...) TSW_FAIL((r)->error, TSW_ERR_FORMAT, __VA_ARGS__)

// The bytes of a buffer: in the FlatBuffer, or after it in the file.
static tsw_status read_buffer(reader *r, uint32_t index, tsw_value *value) {
    if (index && index >= r->buffers.count)
        return MALFORMED(r, "buffer %" PRIu32 " does not exist", index);
    uint32_t table = tsw_fb_table_at(r->fb, r->buffers, index);
    tsw_fb_vector inside = tsw_fb_items(r->fb, table, TFL_BUFFER_DATA, 1);
    uint64_t at = tsw_fb_scalar(r->fb, table, TFL_BUFFER_OFFSET, 8, 0);
    uint64_t size = at > 1 ? tsw_fb_scalar(r->fb, table, TFL_BUFFER_SIZE, 8, 0) : 0;
    if (inside.count) at = inside.at, size = inside.count;
    if (!size) return TSW_OK;
    if (at > r->fb->size || size > r->fb->size - at)
        return MALFORMED(r, "buffer %" PRIu32 " ends past the end of the file", index);
    value->data = r->fb->data + at;
    value->data_bytes = size;
    return TSW_OK;
}

static tsw_status read_tensor(reader *r, uint32_t table, uint32_t id) {
    tsw_fb *fb = r->fb;
    tsw_value *value = &r->values[id];
    tfl_tensor *tensor = &r->model->tensors[id];
    int32_t type = (int32_t)tsw_fb_scalar(fb, table, TFL_TENSOR_TYPE, 1, 0);
    tsw_fb_vector shape = tsw_fb_items(fb, table, TFL_TENSOR_SHAPE, 4);
    if (shape.count > TSW_MAX_RANK)
        return TSW_FAIL(r->error, TSW_ERR_LIMIT, "its rank is %" PRIu32 ", and the limit is %d",
                        shape.count, TSW_MAX_RANK);
    value->spec = (tsw_spec){.name = tsw_fb_text(fb, table, TFL_TENSOR_NAME),
                             .dtype = tsw_dtype_from_code(type, TSW_DTYPE_TFLITE),
                             .io = TSW_INTERNAL,
                             .rank = (int32_t)shape.count};
    for (uint32_t i = 0; i < shape.count; i++)
        value->spec.dims[i].extent = TSW_MAX(tsw_fb_int_at(fb, shape, i), TSW_ANY);
    tensor->table = table;
    tensor->is_sparse = tsw_fb_field(fb, table, TFL_TENSOR_SPARSITY);
    if (tsw_spec_bytes(&value->spec, &tensor->bytes, NULL) != TSW_OK) tensor->bytes = 0;

    TSW_TRY(read_buffer(r, (uint32_t)tsw_fb_int(fb, table, TFL_TENSOR_BUFFER), value));
    if (tsw_fb_scalar(fb, table, TFL_TENSOR_IS_VARIABLE, 1, 0))
        value->kind = TSW_VALUE_VARIABLE;
    else if (value->data ||
             (!r->model->is_circle && tsw_fb_int(fb, table, TFL_TENSOR_EXTERNAL_BUFFER)))
        value->kind = TSW_VALUE_CONSTANT;
    else if (type == TFL_TYPE_RESOURCE)
        value->kind = TSW_VALUE_EXTERNAL;

    uint32_t quantization = tsw_fb_object(fb, table, TFL_TENSOR_QUANTIZATION);
    tsw_fb_vector scales = tsw_fb_items(fb, quantization, TFL_QUANTIZATION_SCALE, 4);
    tsw_fb_vector zeros = tsw_fb_items(fb, quantization, TFL_QUANTIZATION_ZERO_POINT, 8);
    int32_t scale_bits = tsw_fb_int_at(fb, scales, 0);
    memcpy(&tensor->scale, &scale_bits, sizeof tensor->scale);
    tensor->scale_count = scales.count;
    tensor->zero_point = zeros.count ? (int64_t)tsw_fb_load(fb, zeros.at, 8) : 0;
    return TSW_OK;
}

static tsw_status read_ids(reader *r, uint32_t table, unsigned field, tsw_ids *out) {
    tsw_fb_vector list = tsw_fb_items(r->fb, table, field, 4);
    // Tables can share one list, so a small file could otherwise expand without end.
    if ((r->id_count += list.count) > 16 * TSW_TFLITE_MAX_ITEMS)
        return TSW_FAIL(r->error, TSW_ERR_LIMIT, "the model refers to tensors more than %s times",
                        TSW_COUNT(16 * TSW_TFLITE_MAX_ITEMS));
    uint32_t *ids = NEW(r, uint32_t, list.count);
    if (!ids) return tsw_no_memory(r->error);
    for (uint32_t i = 0; i < list.count; i++) {
        int32_t index = tsw_fb_int_at(r->fb, list, i);
        if (index != -1 && (uint32_t)index >= r->value_count)
            return MALFORMED(r, "tensor %" PRId32 " does not exist", index);
        ids[i] = index == -1 ? TSW_NO_ID : r->first_value + (uint32_t)index;
    }
    *out = (tsw_ids){ids, list.count};
    return TSW_OK;
}

static tsw_status read_code(reader *r, uint32_t index, tfl_op *detail, tsw_op *op) {
    if (index >= r->codes.count)
        return MALFORMED(r, "operator code %" PRIu32 " does not exist", index);
    uint32_t table = tsw_fb_table_at(r->fb, r->codes, index);
    int32_t small = (int32_t)(tsw_fb_scalar(r->fb, table, TFL_CODE_SMALL, 1, 0) ^ 128) - 128;
    int32_t large = tsw_fb_int(r->fb, table, TFL_CODE_BUILTIN);
    // Circle's own operators have negative codes.
    detail->code = small < 0 || large < 0 ? TSW_MIN(small, large) : TSW_MAX(small, large);
    op->type = detail->code == TFL_CUSTOM ? tsw_fb_text(r->fb, table, TFL_CODE_CUSTOM)
                                          : tsw_tflite_op_name(detail->code);
    if (op->type) return TSW_OK;
    char text[32];
    int length = snprintf(text, sizeof text, "OPERATOR_%" PRId32, detail->code);
    op->type = tsw_region_text(&r->model->region, text, (size_t)length);
    return op->type ? TSW_OK : tsw_no_memory(r->error);
}

// The options of all five start with the padding, the column stride and the row stride.
static void read_window(reader *r, tfl_op *detail, const tsw_op *op) {
    tfl_window *window = &detail->window;
    uint32_t options = detail->options, filter = tfl_id(op->inputs, 1);
    bool pools = detail->code == TFL_MAX_POOL_2D || detail->code == TFL_AVERAGE_POOL_2D;
    bool dilates = detail->code == TFL_CONV_2D || detail->code == TFL_DEPTHWISE_CONV_2D;
    if (!pools && !dilates && detail->code != TFL_TRANSPOSE_CONV) return;
    window->valid = tsw_fb_scalar(r->fb, options, 0, 1, 0);
    for (unsigned axis = 0; axis < 2; axis++) {
        unsigned dilation = (detail->code == TFL_CONV_2D ? 5 : 6) - axis;
        window->stride[axis] = tsw_fb_int(r->fb, options, 2 - axis);
        window->dilation[axis] =
            dilates ? (int32_t)tsw_fb_scalar(r->fb, options, dilation, 4, 1) : 1;
        if (pools)
            window->size[axis] = tsw_fb_int(r->fb, options, 4 - axis);
        else if (filter != TSW_NO_ID)
            window->size[axis] = (int32_t)r->values[filter].spec.dims[1 + axis].extent;
    }
}

static tsw_status read_bodies(reader *r, const tfl_op *detail, tsw_op *op) {
    uint32_t options = detail->options, first = 0, count = 2;
    switch (detail->code) {
    case TFL_IF:
    case TFL_WHILE: break;
    case TFL_CALL:
    case TFL_CALL_ONCE: count = 1; break;
    case TFL_STABLEHLO_COMPOSITE: first = count = 1; // fall through
    case TFL_STABLEHLO_WHILE:
        options = tsw_fb_object(r->fb, detail->table, TFL_OP_OPTIONS_2);
        break;
    default: return TSW_OK;
    }
    uint32_t *ids = NEW(r, uint32_t, count);
    if (!ids) return tsw_no_memory(r->error);
    for (uint32_t i = 0; i < count; i++) {
        ids[i] = (uint32_t)tsw_fb_int(r->fb, options, first + i);
        if (ids[i] >= r->model->graph.subgraph_count)
            return MALFORMED(r, "subgraph %" PRIu32 " does not exist", ids[i]);
    }
    op->subgraphs = (tsw_ids){ids, count};
    return TSW_OK;
}

static tsw_status read_op(reader *r, uint32_t table, uint32_t id) {
    tsw_op *op = &r->ops[id];
    tfl_op *detail = &r->model->ops[id];
    tsw_ids inner;
    detail->table = table;
    detail->options = tsw_fb_object(r->fb, table, TFL_OP_OPTIONS);
    TSW_TRY(read_code(r, (uint32_t)tsw_fb_int(r->fb, table, TFL_OP_CODE), detail, op));
    TSW_TRY(read_ids(r, table, TFL_OP_INPUTS, &op->inputs));
    TSW_TRY(read_ids(r, table, TFL_OP_OUTPUTS, &op->outputs));
    TSW_TRY(read_ids(r, table, TFL_OP_INTERMEDIATES, &inner));
    for (uint32_t i = 0; i < inner.count; i++)
        if (inner.ids[i] != TSW_NO_ID) r->model->tensors[inner.ids[i]].is_intermediate = true;
    if (detail->code == TFL_SPLIT && op->inputs.count == 2) {
        uint32_t *ids = (uint32_t *)op->inputs.ids, axis = ids[0];
        ids[0] = ids[1];
        ids[1] = axis;
    }
    read_window(r, detail, op);
    tsw_tflite_classify(r->model, detail, op);
    return read_bodies(r, detail, op);
}

static tsw_status read_subgraph(reader *r, uint32_t table, tsw_subgraph *subgraph) {
    tsw_fb_vector tensors = tsw_fb_items(r->fb, table, TFL_SUBGRAPH_TENSORS, 4);
    tsw_fb_vector ops = tsw_fb_items(r->fb, table, TFL_SUBGRAPH_OPERATORS, 4);
    r->value_count = tensors.count;
    for (uint32_t i = 0; i < tensors.count; i++) {
        tsw_status status = read_tensor(r, tsw_fb_table_at(r->fb, tensors, i), r->first_value + i);
        if (status != TSW_OK) return TSW_FAIL_IN(r->error, status, "tensor %" PRIu32, i);
    }
    TSW_TRY(read_ids(r, table, TFL_SUBGRAPH_INPUTS, &subgraph->inputs));
    TSW_TRY(read_ids(r, table, TFL_SUBGRAPH_OUTPUTS, &subgraph->outputs));
    for (uint32_t i = 0; i < ops.count; i++) {
        tsw_status status = read_op(r, tsw_fb_table_at(r->fb, ops, i), subgraph->first_op + i);
        if (status != TSW_OK) return TSW_FAIL_IN(r->error, status, "operator %" PRIu32, i);
    }
    return TSW_OK;
}

// The plan is int32 [version, subgraphs, tensors, an offset for each tensor].
static tsw_status read_plan(reader *r, uint32_t buffer) {
    tsw_value bytes = {0};
    TSW_TRY(read_buffer(r, buffer, &bytes));
    uint32_t count = r->model->graph.value_count;
    tsw_fb plan = {.data = bytes.data, .size = (size_t)bytes.data_bytes};
    int32_t *offsets = NEW(r, int32_t, count);
    if (!offsets) return tsw_no_memory(r->error);
    for (uint32_t i = 0; i < count; i++) offsets[i] = (int32_t)tsw_fb_load(&plan, 12 + 4 * i, 4);
    if (tsw_fb_load(&plan, 8, 4) != count || plan.bad)
        return MALFORMED(r, "its " TFL_PLAN_METADATA " is not for its %s tensors",
                         TSW_COUNT(count));
    r->model->plan = offsets;
    return TSW_OK;
}

static tsw_status read_metadata(reader *r) {
    tsw_fb_vector entries = tsw_fb_items(r->fb, r->model->root, TFL_MODEL_METADATA, 4);
    uint32_t plan = 0;
    for (uint32_t i = 0; i < entries.count; i++) {
        uint32_t entry = tsw_fb_table_at(r->fb, entries, i);
        const char *name = tsw_fb_text(r->fb, entry, TFL_METADATA_NAME);
        if (!strcmp(name, TFL_PLAN_METADATA)) plan = entry; // TFLM takes the last.
        r->model->is_fitted |= !strcmp(name, TFL_FITTED_METADATA);
        r->model->is_compressed |= !strcmp(name, "COMPRESSION_METADATA");
    }
    return plan ? read_plan(r, (uint32_t)tsw_fb_int(r->fb, plan, TFL_METADATA_BUFFER)) : TSW_OK;
}

static void mark(reader *r, tsw_ids ids, tsw_io io) {
    for (uint32_t i = 0; i < ids.count; i++)
        if (ids.ids[i] != TSW_NO_ID) r->values[ids.ids[i]].spec.io = io;
}

static tsw_status read_model(reader *r) {
    tsw_tflite *model = r->model;
    tsw_fb *fb = r->fb;
    model->root = tsw_fb_follow(fb, 0);
    r->codes = tsw_fb_items(fb, model->root, TFL_MODEL_CODES, 4);
    r->buffers = tsw_fb_items(fb, model->root, TFL_MODEL_BUFFERS, 4);
    tsw_fb_vector tables = tsw_fb_items(fb, model->root, TFL_MODEL_SUBGRAPHS, 4);
    if (!tables.count) return MALFORMED(r, "the model has no subgraph");
    uint32_t count = TSW_MIN(tables.count, TSW_TFLITE_MAX_ITEMS), value_count = 0, op_count = 0;
    tsw_subgraph *subgraphs = NEW(r, tsw_subgraph, count);
    model->first_values = NEW(r, uint32_t, count + 1);
    if (!subgraphs || !model->first_values) return tsw_no_memory(r->error);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t table = tsw_fb_table_at(fb, tables, i);
        subgraphs[i].first_op = op_count;
        op_count += subgraphs[i].op_count =
            tsw_fb_items(fb, table, TFL_SUBGRAPH_OPERATORS, 4).count;
        value_count += tsw_fb_items(fb, table, TFL_SUBGRAPH_TENSORS, 4).count;
        model->first_values[i + 1] = value_count;
        if (TSW_MAX(value_count, op_count) > TSW_TFLITE_MAX_ITEMS || count < tables.count)
            return TSW_FAIL(r->error, TSW_ERR_LIMIT,
                            "the model has more than %s tensors, operators or subgraphs",
                            TSW_COUNT(TSW_TFLITE_MAX_ITEMS));
    }
    r->values = NEW(r, tsw_value, value_count);
    r->ops = NEW(r, tsw_op, op_count);
    model->tensors = NEW(r, tfl_tensor, value_count);
    model->ops = NEW(r, tfl_op, op_count);
    if (!r->values || !r->ops || !model->tensors || !model->ops) return tsw_no_memory(r->error);
    model->graph = (tsw_graph){r->values, r->ops, subgraphs, value_count, op_count, count};
    for (uint32_t i = 0; i < count; i++) {
        r->first_value = model->first_values[i];
        tsw_status status = read_subgraph(r, tsw_fb_table_at(fb, tables, i), &subgraphs[i]);
        if (status != TSW_OK) return TSW_FAIL_IN(r->error, status, "subgraph %" PRIu32, i);
    }
    mark(r, subgraphs[0].outputs, TSW_OUTPUT);
    mark(r, subgraphs[0].inputs, TSW_INPUT);
    return read_metadata(r);
}

tsw_status tsw_tflite_read(const void *data, size_t size, const tsw_allocator *allocator,
                           tsw_tflite **out_model, tsw_error *error) {
    *out_model = NULL;
    TSW_TRY(tsw_format_expect(data, size, TSW_FORMAT_TFLITE, error));
    tsw_tflite *model = TSW_NEW(allocator, tsw_tflite, 1);
    if (!model) return tsw_no_memory(error);
    model->region.allocator = tsw_allocator_keep(allocator);
    model->file = (tsw_fb){.data = data, .size = size};
    model->is_circle = model->file.data[4] == 'C';
    reader r = {.model = model, .fb = &model->file, .error = error};
    tsw_status status = read_model(&r);
    // Any other complaint may only be a consequence of this one.
    if (model->file.bad && status != TSW_ERR_NO_MEMORY)
        status = MALFORMED(&r,
                           "the model is cut short or damaged: it has %s bytes, and what it "
                           "points to at byte %s does not fit",
                           TSW_COUNT(size), TSW_COUNT(model->file.bad_at));
    if (status == TSW_OK)
        *out_model = model;
    else
        tsw_tflite_destroy(model);
    return status;
}

void tsw_tflite_destroy(tsw_tflite *model) {
    if (!model) return;
    tsw_region_release(&model->region);
    tsw_free(&model->region.allocator, model);
}

const tsw_graph *tsw_tflite_graph(const tsw_tflite *model) { return &model->graph; }

bool tsw_tflite_is_circle(const tsw_tflite *model) { return model->is_circle; }

bool tsw_tflite_quantization(const tsw_tflite *model, uint32_t value, float *out_scale,
                             int64_t *out_zero_point) {
    if (value >= model->graph.value_count || !model->tensors[value].scale_count) return false;
    *out_scale = model->tensors[value].scale;
    *out_zero_point = model->tensors[value].zero_point;
    return true;
}
