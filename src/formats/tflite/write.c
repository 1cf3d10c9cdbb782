// A new root, main subgraph and metadata go in front of the original bytes and point into them.
#include <string.h>

#include "base/arith.h"
#include "base/bytes.h"
#include "base/error.h"
#include "formats/tflite/model.h"

#define MODEL_LAYOUT "4ooooooooo"
#define SUBGRAPH_LAYOUT "ooooo4"
#define OP_LAYOUT "4oo1oo1oo881o4"

static const struct {
    int32_t code;
    uint8_t options_type;
} added_kinds[] = {{TFL_SLICE, TFL_OPTIONS_SLICE},
                   {TFL_CONCATENATION, TFL_OPTIONS_CONCATENATION},
                   {TFL_PAD, TFL_OPTIONS_PAD}};
enum { ADDED_KINDS = TSW_LENGTH(added_kinds) };

typedef struct writer {
    const tsw_tflite *model;
    const tfl_edit *edit;
    tsw_fb old;
    tsw_fb_writer out;
    bool *used;        // By value: the main subgraph refers to it.
    uint32_t *numbers; // By value: its tensor number in the main subgraph.
    uint32_t *values;  // By tensor number.
    uint32_t tensor_count;
    uint32_t constant_count, next_buffer;
    uint32_t code_indices[ADDED_KINDS];
    bool too_new; // A table that is copied has fields that we do not know.
} writer;

static tsw_fb_table copy_table(writer *w, uint32_t table, const char *layout) {
    uint32_t count = tsw_fb_field_count(&w->old, table);
    for (uint32_t i = (uint32_t)strlen(layout); i < count; i++)
        w->too_new |= tsw_fb_field(&w->old, table, i) != 0;
    return tsw_fb_copy_table(&w->old, table, layout);
}

static void use(writer *w, tsw_ids ids) {
    for (uint32_t i = 0; i < ids.count; i++)
        if (ids.ids[i] != TSW_NO_ID) w->used[ids.ids[i]] = true;
}

// TFLM keeps a record for every tensor, so new ones first take the numbers that fell out of use.
static void number_tensors(writer *w) {
    const tsw_graph *graph = w->edit->graph;
    const tsw_subgraph *main = &graph->subgraphs[0];
    use(w, main->inputs);
    use(w, main->outputs);
    for (uint32_t i = 0; i < main->op_count; i++) {
        use(w, graph->ops[main->first_op + i].inputs);
        use(w, graph->ops[main->first_op + i].outputs);
    }
    uint32_t old_count = w->tensor_count = w->model->first_values[1], spare = 0;
    for (uint32_t id = 0; id < old_count; id++) w->numbers[id] = w->values[id] = id;
    for (uint32_t id = w->model->graph.value_count; id < graph->value_count; id++) {
        while (spare < old_count && (w->used[spare] || !tfl_is_replaceable(w->model, spare)))
            spare++;
        w->numbers[id] = spare < old_count ? spare++ : w->tensor_count++;
        w->values[w->numbers[id]] = id;
        w->constant_count += graph->values[id].kind == TSW_VALUE_CONSTANT;
    }
}

// A vector of the old vector's tables and then `added` more. Returns the slot of the first of
// those.
static uint32_t put_longer(writer *w, uint32_t slot, tsw_fb_vector old, uint32_t added) {
    uint32_t at = tsw_fb_put_vector(&w->out, slot, old.count + added, 4);
    for (uint32_t i = 0; i < old.count; i++)
        tsw_fb_link_old(&w->out, at + 4 * i, tsw_fb_table_at(&w->old, old, i));
    return at + 4 * old.count;
}

static void put_codes(writer *w, uint32_t slot) {
    tsw_fb_vector old = tsw_fb_items(&w->old, w->model->root, TFL_MODEL_CODES, 4);
    uint32_t added = 0;
    for (uint32_t kind = 0; kind < ADDED_KINDS; kind++) {
        bool needed = false;
        for (uint32_t i = 0; i < w->edit->graph->op_count; i++)
            needed |= !w->edit->ops[i].table && w->edit->ops[i].code == added_kinds[kind].code;
        w->code_indices[kind] = needed ? old.count + added++ : TSW_NO_ID;
    }
    uint32_t at = put_longer(w, slot, old, added);
    for (uint32_t kind = 0; kind < ADDED_KINDS; kind++) {
        if (w->code_indices[kind] == TSW_NO_ID) continue;
        tsw_fb_table code = {.layout = "1o44"};
        tsw_fb_set(&code, TFL_CODE_SMALL, (uint64_t)added_kinds[kind].code);
        tsw_fb_set(&code, TFL_CODE_VERSION, 2); // The first with int8.
        tsw_fb_set(&code, TFL_CODE_BUILTIN, (uint64_t)added_kinds[kind].code);
        tsw_fb_put_table(&w->out, at + 4 * (w->code_indices[kind] - old.count), &code);
    }
}

static void put_tensor(writer *w, uint32_t slot, uint32_t id) {
    const tsw_value *value = &w->edit->graph->values[id];
    tsw_spec spec = value->spec;
    tsw_fb_table tensor = {.layout = "o14oo"};
    if (id < w->model->graph.value_count) {
        if (w->used[id] || !tfl_is_replaceable(w->model, id) || value->kind == TSW_VALUE_CONSTANT) {
            tsw_fb_link_old(&w->out, slot, w->model->tensors[id].table);
            return;
        }
        // TFLM would find room even for a tensor that nothing uses.
        spec = tsw_spec_make("unused", TSW_F32, TSW_SHAPE(0));
    } else if (value->kind == TSW_VALUE_CONSTANT) {
        tsw_fb_set(&tensor, TFL_TENSOR_TYPE, TFL_TYPE_INT32);
        tsw_fb_set(&tensor, TFL_TENSOR_BUFFER, w->next_buffer++);
    } else {
        uint32_t source = w->model->tensors[w->edit->sources[id]].table;
        tensor = tsw_fb_copy_table(&w->old, source, tensor.layout);
        tsw_fb_unset(&tensor, TFL_TENSOR_BUFFER);
    }
    tsw_fb_set(&tensor, TFL_TENSOR_SHAPE, 0);
    tsw_fb_set(&tensor, TFL_TENSOR_NAME, 0);
    tsw_fb_put_table(&w->out, slot, &tensor);
    uint32_t at =
        tsw_fb_put_vector(&w->out, tensor.slots[TFL_TENSOR_SHAPE], (uint32_t)spec.rank, 4);
    for (int32_t i = 0; i < spec.rank; i++)
        tsw_fb_store(&w->out, at + 4 * i, (uint64_t)spec.dims[i].extent, 4);
    tsw_fb_put_text(&w->out, tensor.slots[TFL_TENSOR_NAME], spec.name);
}

static void put_ids(writer *w, uint32_t slot, tsw_ids ids) {
    uint32_t at = tsw_fb_put_vector(&w->out, slot, ids.count, 4);
    for (uint32_t i = 0; i < ids.count; i++)
        tsw_fb_store(&w->out, at + 4 * i,
                     ids.ids[i] == TSW_NO_ID ? UINT32_MAX : w->numbers[ids.ids[i]], 4);
}

static void put_op(writer *w, uint32_t slot, uint32_t id) {
    const tfl_op *detail = &w->edit->ops[id];
    if (!detail->edited) {
        tsw_fb_link_old(&w->out, slot, detail->table);
        return;
    }
    tsw_fb_table op = copy_table(w, detail->table, OP_LAYOUT), options = {.layout = "4"};
    bool new_options = !detail->table;
    for (uint32_t kind = 0; kind < ADDED_KINDS; kind++) {
        if (detail->table || detail->code != added_kinds[kind].code) continue;
        tsw_fb_set(&op, TFL_OP_CODE, w->code_indices[kind]);
        tsw_fb_set(&op, TFL_OP_OPTIONS_TYPE, added_kinds[kind].options_type);
        if (detail->code == TFL_CONCATENATION) tsw_fb_set(&options, 0, 1); // The axis.
    }
    if (detail->window.stride[0] &&
        detail->window.valid != (tsw_fb_scalar(&w->old, detail->options, 0, 1, 0) != 0)) {
        options = copy_table(w, detail->options,
                             detail->code == TFL_CONV_2D             ? "1441441"
                             : detail->code == TFL_DEPTHWISE_CONV_2D ? "1444144"
                                                                     : "144441");
        tsw_fb_set(&options, 0, detail->window.valid);
        new_options = true;
    }
    if (new_options) tsw_fb_set(&op, TFL_OP_OPTIONS, 0);
    tsw_fb_set(&op, TFL_OP_INPUTS, 0);
    tsw_fb_set(&op, TFL_OP_OUTPUTS, 0);
    tsw_fb_put_table(&w->out, slot, &op);
    put_ids(w, op.slots[TFL_OP_INPUTS], w->edit->graph->ops[id].inputs);
    put_ids(w, op.slots[TFL_OP_OUTPUTS], w->edit->graph->ops[id].outputs);
    if (new_options) tsw_fb_put_table(&w->out, op.slots[TFL_OP_OPTIONS], &options);
}

static void put_subgraphs(writer *w, uint32_t slot) {
    tsw_fb_vector old = tsw_fb_items(&w->old, w->model->root, TFL_MODEL_SUBGRAPHS, 4);
    uint32_t at = tsw_fb_put_vector(&w->out, slot, old.count, 4);
    for (uint32_t i = 1; i < old.count; i++)
        tsw_fb_link_old(&w->out, at + 4 * i, tsw_fb_table_at(&w->old, old, i));
    tsw_fb_table table = copy_table(w, tsw_fb_table_at(&w->old, old, 0), SUBGRAPH_LAYOUT);
    tsw_fb_set(&table, TFL_SUBGRAPH_TENSORS, 0);
    tsw_fb_set(&table, TFL_SUBGRAPH_OPERATORS, 0);
    tsw_fb_put_table(&w->out, at, &table);

    at = tsw_fb_put_vector(&w->out, table.slots[TFL_SUBGRAPH_TENSORS], w->tensor_count, 4);
    for (uint32_t i = 0; i < w->tensor_count; i++) put_tensor(w, at + 4 * i, w->values[i]);
    const tsw_subgraph *main = &w->edit->graph->subgraphs[0];
    at = tsw_fb_put_vector(&w->out, table.slots[TFL_SUBGRAPH_OPERATORS], main->op_count, 4);
    for (uint32_t i = 0; i < main->op_count; i++) put_op(w, at + 4 * i, main->first_op + i);
}

// Returns where the buffer's `count` int32 go.
static uint32_t put_buffer(writer *w, uint32_t slot, uint32_t count) {
    tsw_fb_table buffer = {.layout = "o"};
    tsw_fb_set(&buffer, TFL_BUFFER_DATA, 0);
    tsw_fb_put_table(&w->out, slot, &buffer);
    return tsw_fb_put_vector(&w->out, buffer.slots[TFL_BUFFER_DATA], 4 * count, 1);
}

static void put_plan(writer *w, uint32_t slot) {
    const tsw_graph *graph = &w->model->graph;
    uint32_t others = graph->value_count - w->model->first_values[1];
    uint32_t count = w->tensor_count + others, at = put_buffer(w, slot, 3 + count);
    tsw_fb_store(&w->out, at + 4, graph->subgraph_count, 4);
    tsw_fb_store(&w->out, at + 8, count, 4);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t id = i < w->tensor_count ? w->values[i] : graph->value_count - (count - i);
        tsw_fb_store(&w->out, at + 12 + 4 * i, (uint32_t)w->edit->offsets[id], 4);
    }
}

// The new buffers: an empty one for the mark of a fitted model, the plan, then the constants.
static void put_buffers(writer *w, uint32_t slot, tsw_fb_vector old) {
    uint32_t at = put_longer(w, slot, old, 2 + w->constant_count);
    put_buffer(w, at, 0);
    put_plan(w, at += 4);
    for (uint32_t i = 0; i < w->tensor_count; i++) {
        const tsw_value *value = &w->edit->graph->values[w->values[i]];
        if (w->values[i] < w->model->graph.value_count || value->kind != TSW_VALUE_CONSTANT)
            continue;
        uint32_t count = (uint32_t)value->data_bytes / 4, data = put_buffer(w, at += 4, count);
        for (uint32_t j = 0; j < count; j++)
            tsw_fb_store(&w->out, data + 4 * j, (uint32_t)((const int32_t *)value->data)[j], 4);
    }
}

static void put_metadata(writer *w, uint32_t slot, uint32_t first_buffer) {
    static const char *const names[] = {TFL_FITTED_METADATA, TFL_PLAN_METADATA};
    tsw_fb_vector old = tsw_fb_items(&w->old, w->model->root, TFL_MODEL_METADATA, 4);
    uint32_t at = tsw_fb_put_vector(&w->out, slot, old.count + 2, 4), count = 0;
    for (uint32_t i = 0; i < old.count; i++) {
        uint32_t entry = tsw_fb_table_at(&w->old, old, i);
        const char *name = tsw_fb_text(&w->old, entry, TFL_METADATA_NAME);
        if (strcmp(name, names[0]) && strcmp(name, names[1]))
            tsw_fb_link_old(&w->out, at + 4 * count++, entry);
    }
    for (uint32_t i = 0; i < 2; i++) {
        tsw_fb_table entry = {.layout = "o4"};
        tsw_fb_set(&entry, TFL_METADATA_NAME, 0);
        tsw_fb_set(&entry, TFL_METADATA_BUFFER, first_buffer + i);
        tsw_fb_put_table(&w->out, at + 4 * count++, &entry);
        tsw_fb_put_text(&w->out, entry.slots[TFL_METADATA_NAME], names[i]);
    }
    tsw_fb_store(&w->out, at - 4, count, 4);
}

// A position in the file, as opposed to an offset within the FlatBuffer. 0 and 1 mean none.
static void move_position(writer *w, uint32_t table, unsigned field, uint32_t shift) {
    uint64_t position = tsw_fb_scalar(&w->old, table, field, 8, 0);
    if (position > 1)
        tsw_fb_store(&w->out, (uint64_t)tsw_fb_field(&w->old, table, field) + shift,
                     position + shift, 8);
}

static tsw_status put_model(writer *w, tsw_error *error) {
    const tsw_tflite *model = w->model;
    tsw_fb_vector buffers = tsw_fb_items(&w->old, model->root, TFL_MODEL_BUFFERS, 4);
    number_tensors(w);
    w->next_buffer = buffers.count + 2;
    tsw_bytes_append(&w->out.bytes, model->file.data, 8); // The root's offset and the identifier.
    tsw_fb_table root = copy_table(w, model->root, MODEL_LAYOUT);
    tsw_fb_set(&root, TFL_MODEL_CODES, 0);
    tsw_fb_set(&root, TFL_MODEL_SUBGRAPHS, 0);
    tsw_fb_set(&root, TFL_MODEL_BUFFERS, 0);
    tsw_fb_set(&root, TFL_MODEL_METADATA, 0);
    tsw_fb_put_table(&w->out, 0, &root);
    put_codes(w, root.slots[TFL_MODEL_CODES]);
    put_subgraphs(w, root.slots[TFL_MODEL_SUBGRAPHS]);
    put_buffers(w, root.slots[TFL_MODEL_BUFFERS], buffers);
    put_metadata(w, root.slots[TFL_MODEL_METADATA], buffers.count);
    uint32_t shift = tsw_fb_finish(&w->out, &w->old);
    for (uint32_t i = 0; i < buffers.count; i++)
        move_position(w, tsw_fb_table_at(&w->old, buffers, i), TFL_BUFFER_OFFSET, shift);
    for (uint32_t i = 0; i < model->graph.op_count; i++)
        move_position(w, model->ops[i].table, TFL_OP_LARGE_OPTIONS_OFFSET, shift);

    TSW_TRY(tsw_bytes_status(&w->out.bytes, error));
    if (w->old.bad)
        return TSW_FAIL(error, TSW_ERR_FORMAT, "the model is damaged at byte %s",
                        TSW_COUNT(w->old.bad_at));
    if (w->too_new)
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                        "the model has fields of a newer schema, which rewriting would lose");
    if (w->out.bytes.size > INT32_MAX)
        return TSW_FAIL(error, TSW_ERR_LIMIT, "the rewritten model would be larger than 2 GiB");
    return TSW_OK;
}

tsw_status tsw_tflite_write(const tsw_tflite *model, const tfl_edit *edit, tsw_bytes *out,
                            tsw_error *error) {
    const tsw_allocator *allocator = &out->allocator;
    writer w = {
        .model = model, .edit = edit, .old = model->file, .out.bytes.allocator = *allocator};
    w.used = TSW_NEW(allocator, bool, edit->graph->value_count);
    w.numbers = TSW_NEW(allocator, uint32_t, edit->graph->value_count);
    w.values = TSW_NEW(allocator, uint32_t, edit->graph->value_count);
    tsw_status status =
        w.used && w.numbers && w.values ? put_model(&w, error) : tsw_no_memory(error);
    tsw_free(allocator, w.used);
    tsw_free(allocator, w.numbers);
    tsw_free(allocator, w.values);
    if (status == TSW_OK)
        *out = w.out.bytes;
    else
        tsw_bytes_release(&w.out.bytes);
    return status;
}
