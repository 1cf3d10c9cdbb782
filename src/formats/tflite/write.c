// A new root, subgraphs and metadata go in front of the original bytes and point into them.
#include <string.h>

#include "base/arith.h"
#include "base/bytes.h"
#include "base/error.h"
#include "formats/tflite/writer.h"

#define MODEL_LAYOUT "4ooooooooo"
#define SUBGRAPH_LAYOUT "ooooo4"

tsw_fb_table tsw_tflite_copy_table(tfl_writer *w, uint32_t table, const char *layout) {
    uint32_t count = tsw_fb_field_count(&w->old, table);
    for (uint32_t i = (uint32_t)strlen(layout); i < count; i++)
        w->too_new |= tsw_fb_field(&w->old, table, i) != 0;
    return tsw_fb_copy_table(&w->old, table, layout);
}

static void use(tfl_writer *w, tsw_ids ids) {
    for (uint32_t i = 0; i < ids.count; i++)
        if (ids.ids[i] != TSW_NO_ID) w->used[ids.ids[i]] = true;
}

static void mark_used(tfl_writer *w, const tsw_subgraph *subgraph) {
    const tsw_graph *graph = &w->edit->graph;
    memset(w->used, 0, graph->value_count);
    use(w, subgraph->inputs);
    use(w, subgraph->outputs);
    for (uint32_t i = 0; i < subgraph->op_count; i++) {
        use(w, graph->ops[subgraph->first_op + i].inputs);
        use(w, graph->ops[subgraph->first_op + i].outputs);
    }
}

static void add_tensor(tfl_writer *w, uint32_t value, uint32_t first) {
    w->numbers[value] = (uint32_t)w->tensors.count - first;
    if (!TSW_PUSH(&w->out.bytes.allocator, w->tensors, value)) w->out.bytes.failed = true;
}

// TFLM keeps a record for every tensor, so new ones first take the numbers that fell out of use.
static void number_main(tfl_writer *w) {
    uint32_t old_count = w->model->first_values[1], spare = 0;
    for (uint32_t id = 0; id < old_count; id++) add_tensor(w, id, 0);
    for (uint32_t id = w->model->graph.value_count; id < w->edit->graph.value_count; id++) {
        if (!w->used[id] || w->out.bytes.failed) continue;
        while (spare < old_count && (w->used[spare] || !tfl_is_replaceable(w->model, spare)))
            spare++;
        if (spare < old_count)
            w->tensors.items[w->numbers[id] = spare++] = id;
        else
            add_tensor(w, id, 0);
    }
}

uint32_t tsw_tflite_put_longer(tfl_writer *w, uint32_t slot, tsw_fb_vector old, uint32_t added) {
    uint32_t at = tsw_fb_put_vector(&w->out, slot, old.count + added, 4);
    for (uint32_t i = 0; i < old.count; i++)
        tsw_fb_link_old(&w->out, at + 4 * i, tsw_fb_table_at(&w->old, old, i));
    return at + 4 * old.count;
}

// Its tensors are those from `first` on.
static void put_subgraph(tfl_writer *w, uint32_t slot, tsw_fb_table *table,
                         const tsw_subgraph *subgraph, uint32_t first) {
    tsw_fb_set(table, TFL_SUBGRAPH_TENSORS, 0);
    tsw_fb_set(table, TFL_SUBGRAPH_OPERATORS, 0);
    tsw_fb_put_table(&w->out, slot, table);
    uint32_t count = (uint32_t)w->tensors.count - first;
    uint32_t at = tsw_fb_put_vector(&w->out, table->slots[TFL_SUBGRAPH_TENSORS], count, 4);
    for (uint32_t i = 0; i < count; i++)
        tsw_tflite_put_tensor(w, at + 4 * i, w->tensors.items[first + i]);
    at = tsw_fb_put_vector(&w->out, table->slots[TFL_SUBGRAPH_OPERATORS], subgraph->op_count, 4);
    for (uint32_t i = 0; i < subgraph->op_count; i++)
        tsw_tflite_put_op(w, at + 4 * i, subgraph->first_op + i);
}

static void put_new_subgraph(tfl_writer *w, uint32_t slot, const tsw_subgraph *subgraph) {
    uint32_t first = (uint32_t)w->tensors.count;
    mark_used(w, subgraph);
    for (uint32_t id = 0; id < w->edit->graph.value_count; id++)
        if (w->used[id]) add_tensor(w, id, first);
    tsw_fb_table table = {.layout = SUBGRAPH_LAYOUT};
    tsw_fb_set(&table, TFL_SUBGRAPH_INPUTS, 0);
    tsw_fb_set(&table, TFL_SUBGRAPH_OUTPUTS, 0);
    put_subgraph(w, slot, &table, subgraph, first);
    tsw_tflite_put_ids(w, table.slots[TFL_SUBGRAPH_INPUTS], subgraph->inputs);
    tsw_tflite_put_ids(w, table.slots[TFL_SUBGRAPH_OUTPUTS], subgraph->outputs);
}

static void put_subgraphs(tfl_writer *w, uint32_t slot) {
    const tsw_graph *graph = &w->edit->graph;
    tsw_fb_vector old = tsw_fb_items(&w->old, w->model->root, TFL_MODEL_SUBGRAPHS, 4);
    uint32_t at = tsw_fb_put_vector(&w->out, slot, graph->subgraph_count, 4);
    mark_used(w, &graph->subgraphs[0]);
    number_main(w);
    tsw_fb_table main = tsw_tflite_copy_table(w, tsw_fb_table_at(&w->old, old, 0), SUBGRAPH_LAYOUT);
    put_subgraph(w, at, &main, &graph->subgraphs[0], 0);
    for (uint32_t i = 1; i < old.count; i++)
        tsw_fb_link_old(&w->out, at + 4 * i, tsw_fb_table_at(&w->old, old, i));
    for (uint32_t id = w->model->first_values[1]; id < w->model->graph.value_count; id++)
        add_tensor(w, id, 0);
    for (uint32_t i = old.count; i < graph->subgraph_count; i++)
        put_new_subgraph(w, at + 4 * i, &graph->subgraphs[i]);
}

// Returns where the buffer's bytes go.
static uint32_t put_buffer(tfl_writer *w, uint32_t slot, uint64_t bytes) {
    tsw_fb_table buffer = {.layout = "o"};
    tsw_fb_set(&buffer, TFL_BUFFER_DATA, 0);
    tsw_fb_put_table(&w->out, slot, &buffer);
    return tsw_fb_put_vector(&w->out, buffer.slots[TFL_BUFFER_DATA], (uint32_t)bytes, 1);
}

static void put_plan(tfl_writer *w, uint32_t slot) {
    uint32_t count = (uint32_t)w->tensors.count, at = put_buffer(w, slot, 12 + 4 * (uint64_t)count);
    tsw_fb_store(&w->out, at + 4, w->edit->graph.subgraph_count, 4);
    tsw_fb_store(&w->out, at + 8, count, 4);
    for (uint32_t i = 0; i < count; i++)
        tsw_fb_store(&w->out, at + 12 + 4 * i, (uint32_t)w->edit->offsets[w->tensors.items[i]], 4);
}

// The new buffers: the constants, then an empty one for the mark of a fitted model, and the plan.
static void put_buffers(tfl_writer *w, uint32_t slot, tsw_fb_vector old, uint32_t added) {
    const tsw_graph *graph = &w->edit->graph;
    uint32_t at = tsw_tflite_put_longer(w, slot, old, added + (w->edit->offsets ? 2 : 0));
    for (uint32_t id = w->model->graph.value_count; id < graph->value_count; id++) {
        if (graph->values[id].kind != TSW_VALUE_CONSTANT) continue;
        tsw_tflite_put_constant(w, put_buffer(w, at, graph->values[id].data_bytes), id);
        at += 4;
    }
    if (!w->edit->offsets) return;
    put_buffer(w, at, 0);
    put_plan(w, at + 4);
}

static void put_metadata(tfl_writer *w, uint32_t slot, uint32_t first_buffer) {
    static const char *const names[] = {TFL_FITTED_METADATA, TFL_PLAN_METADATA};
    tsw_fb_vector old = tsw_fb_items(&w->old, w->model->root, TFL_MODEL_METADATA, 4);
    uint32_t at = tsw_fb_put_vector(&w->out, slot, old.count + 2, 4), count = 0;
    for (uint32_t i = 0; i < old.count; i++) {
        uint32_t entry = tsw_fb_table_at(&w->old, old, i);
        const char *name = tsw_fb_text(&w->old, entry, TFL_METADATA_NAME);
        if (strcmp(name, names[0]) && strcmp(name, names[1]))
            tsw_fb_link_old(&w->out, at + 4 * count++, entry);
    }
    for (uint32_t i = 0; w->edit->offsets && i < 2; i++) {
        tsw_fb_table entry = {.layout = "o4"};
        tsw_fb_set(&entry, TFL_METADATA_NAME, 0);
        tsw_fb_set(&entry, TFL_METADATA_BUFFER, first_buffer + i);
        tsw_fb_put_table(&w->out, at + 4 * count++, &entry);
        tsw_fb_put_text(&w->out, entry.slots[TFL_METADATA_NAME], names[i]);
    }
    tsw_fb_store(&w->out, at - 4, count, 4);
}

// A position in the file, as opposed to an offset within the FlatBuffer. 0 and 1 mean none.
static void move_position(tfl_writer *w, uint32_t table, unsigned field, uint32_t shift) {
    uint64_t position = tsw_fb_scalar(&w->old, table, field, 8, 0);
    if (position > 1)
        tsw_fb_store(&w->out, (uint64_t)tsw_fb_field(&w->old, table, field) + shift,
                     position + shift, 8);
}

static tsw_status put_model(tfl_writer *w, tsw_error *error) {
    const tsw_tflite *model = w->model;
    tsw_fb_vector buffers = tsw_fb_items(&w->old, model->root, TFL_MODEL_BUFFERS, 4);
    uint32_t added = 0;
    for (uint32_t id = model->graph.value_count; id < w->edit->graph.value_count; id++)
        if (w->edit->graph.values[id].kind == TSW_VALUE_CONSTANT)
            w->buffers[id] = buffers.count + added++;
    tsw_bytes_append(&w->out.bytes, model->file.data, 8); // The root's offset and the identifier.
    tsw_fb_table root = tsw_tflite_copy_table(w, model->root, MODEL_LAYOUT);
    tsw_fb_set(&root, TFL_MODEL_CODES, 0);
    tsw_fb_set(&root, TFL_MODEL_SUBGRAPHS, 0);
    tsw_fb_set(&root, TFL_MODEL_BUFFERS, 0);
    tsw_fb_set(&root, TFL_MODEL_METADATA, 0);
    tsw_fb_put_table(&w->out, 0, &root);
    tsw_tflite_put_codes(w, root.slots[TFL_MODEL_CODES]);
    put_subgraphs(w, root.slots[TFL_MODEL_SUBGRAPHS]);
    put_buffers(w, root.slots[TFL_MODEL_BUFFERS], buffers, added);
    put_metadata(w, root.slots[TFL_MODEL_METADATA], buffers.count + added);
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
    tfl_writer w = {
        .model = model, .edit = edit, .old = model->file, .out.bytes.allocator = *allocator};
    w.used = TSW_NEW(allocator, bool, edit->graph.value_count);
    w.numbers = TSW_NEW(allocator, uint32_t, edit->graph.value_count);
    w.buffers = TSW_NEW(allocator, uint32_t, edit->graph.value_count);
    tsw_status status =
        w.used && w.numbers && w.buffers ? put_model(&w, error) : tsw_no_memory(error);
    tsw_free(allocator, w.tensors.items);
    tsw_free(allocator, w.used);
    tsw_free(allocator, w.numbers);
    tsw_free(allocator, w.buffers);
    if (status == TSW_OK)
        *out = w.out.bytes;
    else
        tsw_bytes_release(&w.out.bytes);
    return status;
}
