#include "weights/program.h"

#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "graph/edit/edit.h"
#include "system/pages.h"
#include "weights/prepare.h"

// What an engine is handed. It holds nothing of the graph that it was made from.
typedef struct handover {
    tsw_loaded *loaded;
    const tsw_load_options *options;
    tsw_region names;
    TSW_ARRAY(tsw_tensor) weights;
    uint64_t weight_bytes;
    tsw_bytes graph;
    TSW_ARRAY(tsw_source_mapping) files;
    bool cancelled;
} handover;

static handover start_handover(tsw_loaded *loaded, const tsw_load_options *options) {
    return (handover){loaded, options, .names.allocator = loaded->allocator,
                      .graph.allocator = loaded->allocator};
}

static void end_handover(handover *h) {
    const tsw_allocator *allocator = &h->loaded->allocator;
    for (size_t i = 0; i < h->files.count; i++)
        tsw_pages_release(h->files.items[i].data, h->files.items[i].size);
    tsw_free(allocator, h->files.items);
    tsw_free(allocator, h->weights.items);
    tsw_region_release(&h->names);
    tsw_bytes_release(&h->graph);
    tsw_pool_trim(h->loaded->pool, 0);
}

static tsw_status add_weight(handover *h, const onnx_constant *constant, const char *data,
                             tsw_error *error) {
    const char *name = constant->spec.name;
    tsw_tensor weight = {.name = tsw_region_text(&h->names, name, strlen(name)),
                         .memory = tsw_memory_cpu(),
                         .storage = {(void *)data, 0, constant->bytes},
                         .dtype = constant->spec.dtype};
    TSW_TRY(tsw_spec_shape(&constant->spec, &weight.shape, error));
    h->weight_bytes += constant->bytes;
    return weight.name && TSW_PUSH(&h->loaded->allocator, h->weights, weight)
               ? TSW_OK
               : tsw_no_memory(error);
}

// Threads that spin after a run take cores from whatever comes next, such as another program of the
// model or the caller's own threads. Waking them costs little beside a run that is tiled, or that
// reads many weights.
static bool should_rest(const handover *h) {
    enum { MANY_WEIGHTS_BYTES = 64 << 20 };
    return h->loaded->first || h->weight_bytes >= MANY_WEIGHTS_BYTES;
}

static tsw_status hand_over(handover *h, const void *graph, size_t graph_bytes, tsw_error *error) {
    tsw_loaded *loaded = h->loaded;
    tsw_load_request request = {
        .model = graph,
        .model_bytes = graph_bytes,
        .weights = h->weights.items,
        .weight_count = (uint32_t)h->weights.count,
        .optimized = loaded->entry.data || loaded->first,
        .threads = h->options->threads,
        .settings = h->options->settings,
        .allocator = &loaded->allocator,
        .weight_heap = tsw_packed_heap(&loaded->packed),
        .heap = tsw_pool_allocator(loaded->pool),
        .on_step = loaded->pager.steps.count ? tsw_pager_step : h->options->on_step,
        .context = loaded->pager.steps.count ? &loaded->pager : h->options->context,
        .only_watches = h->options->on_step != NULL,
        .rests = should_rest(h),
        .mover = h->options->mover};
    return loaded->loader->ops->load(loaded->loader, &request, &loaded->program, error);
}

void tsw_program_drop(tsw_loaded *loaded) {
    if (loaded->program) loaded->program->ops->destroy(loaded->program);
    loaded->program = NULL;
    tsw_bytes_release(&loaded->small_model);
    tsw_pager_release(&loaded->pager);
    tsw_free(&loaded->allocator, loaded->tables.items);
    loaded->tables = (tsw_tables){0};
    tsw_packed_release(&loaded->packed);
    if (loaded->first) loaded->entry.data = NULL;
    tsw_entry_release(&loaded->entry);
}

// From the source

// The engine copies the weights, so a copy of ours would double the peak. Only for that is a file
// mapped, and only while it loads.
static tsw_status view_weight(handover *h, const tsw_model_source *source,
                              const tsw_source_weight *weight, bool maps, const char **out_data,
                              tsw_error *error) {
    if (weight->file == TSW_NO_ID && source->descriptor < 0) {
        *out_data = source->image + weight->offset;
        return TSW_OK;
    }
    tsw_source_mapping *file =
        &h->files.items[weight->file == TSW_NO_ID ? h->files.count - 1 : weight->file];
    if (maps && !file->data) TSW_TRY(tsw_source_map(source, weight, file, error));
    if (file->data) {
        *out_data = file->data + weight->offset;
        return weight->offset + weight->bytes <= file->size ? TSW_OK
                                                            : tsw_source_fail_changed(error);
    }
    char *copy = tsw_region_alloc(&h->names, weight->bytes, 1);
    *out_data = copy;
    return copy ? tsw_source_read(source, weight, 0, copy, (size_t)weight->bytes, error)
                : tsw_no_memory(error);
}

static tsw_status load_source(handover *h, tsw_model_source *source, tsw_error *error) {
    enum { WORTH_MAPPING_BYTES = 16 << 20 };
    tsw_loaded *loaded = h->loaded;
    loaded->private_bytes = tsw_onnx_get_info(source->onnx)->weight_bytes;
    loaded->shared_bytes = 0;
    bool keeps = h->options->may_tile && loaded->private_bytes < TSW_WORTH_SHARING_BYTES;
    h->files.items = TSW_NEW(&loaded->allocator, tsw_source_mapping, source->files.texts.count + 1);
    if (!h->files.items) return tsw_no_memory(error);
    h->files.count = source->files.texts.count + 1;
    for (size_t i = 0; i < source->weights.count; i++) {
        const tsw_source_weight *weight = &source->weights.items[i];
        onnx_constant constant;
        const char *data = NULL;
        if (!tsw_onnx_get_constant(source->onnx, weight->id, &constant)) continue;
        if (constant.freedom == ONNX_AS_IT_IS)
            return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                            "several initializers are named \"%s\", and one is external data; such "
                            "a model loads only through the cache",
                            constant.spec.name);
        TSW_TRY(view_weight(h, source, weight, loaded->private_bytes >= WORTH_MAPPING_BYTES, &data,
                            error));
        // ONNX Runtime drops an unused initializer, and then refuses to be given its bytes.
        const tsw_ir *ir = &source->onnx->ir;
        bool by_name = !keeps && constant.in_main_graph && constant.spec.rank != TSW_ANY &&
                       tsw_ir_use_count(ir, ir->tensors.items[weight->id].value);
        tsw_ir_relocate(&source->onnx->ir, weight->id,
                        by_name ? (ir_storage){IR_EXTERNAL, .location = TSW_NOWHERE}
                                : (ir_storage){IR_MEMORY, .data = data});
        if (by_name) TSW_TRY(add_weight(h, &constant, data, error));
    }
    TSW_TRY(tsw_onnx_write(source->onnx, &h->graph, error));
    TSW_TRY(tsw_packed_init(&loaded->packed, loaded->pool, NULL, false, &loaded->allocator, error));
    TSW_TRY(hand_over(h, h->graph.data, h->graph.size, error));
    if (keeps) {
        loaded->small_model = h->graph;
        h->graph = (tsw_bytes){0};
    }
    return tsw_source_check_unchanged(source, error);
}

tsw_status tsw_program_from_source(tsw_loaded *loaded, tsw_model_source *source,
                                   const tsw_load_options *options, tsw_error *error) {
    handover h = start_handover(loaded, options);
    tsw_status status = load_source(&h, source, error);
    end_handover(&h);
    return status;
}

tsw_status tsw_program_from_graph(tsw_loaded *loaded, const tsw_load_options *options,
                                  tsw_error *error) {
    handover h = start_handover(loaded, options);
    tsw_status status =
        tsw_packed_init(&loaded->packed, loaded->pool, NULL, false, &loaded->allocator, error);
    if (!status) status = hand_over(&h, options->graph->data, options->graph->size, error);
    end_handover(&h);
    return status;
}

// From an entry

static tsw_status list_entry(handover *h, tsw_onnx *onnx, tsw_error *error) {
    tsw_loaded *loaded = h->loaded;
    const tsw_entry *entry = &loaded->entry;
    uint64_t budget = h->options->budget_bytes, end = entry->header.notes_offset;
    uint64_t total = tsw_onnx_get_info(onnx)->weight_bytes;
    for (uint32_t id = 0; id < tsw_onnx_constant_count(onnx); id++) {
        onnx_constant constant;
        if (!tsw_onnx_get_constant(onnx, id, &constant) || constant.home != ONNX_IN_FILE) continue;
        uint32_t value = onnx->ir.tensors.items[id].value;
        if (value == TSW_NO_ID || constant.offset > end || constant.bytes > end - constant.offset)
            return TSW_FAIL(error, TSW_ERR_FORMAT, "its entry in the cache has a stray weight");
        const char *data = entry->data + constant.offset;
        TSW_TRY(add_weight(h, &constant, data, error));
        if (tsw_ir_is_table(&onnx->ir, value) &&
            !tsw_tables_add(&loaded->tables, &loaded->allocator, data, constant.bytes, budget))
            return tsw_no_memory(error);
    }
    loaded->shared_bytes = h->weight_bytes;
    loaded->private_bytes = total - TSW_MIN(total, h->weight_bytes);
    if (!budget || (budget >= total && !loaded->first)) return TSW_OK;
    TSW_TRY(tsw_pager_init(&loaded->pager, &onnx->ir, entry, &loaded->packed, &loaded->tables,
                           budget, error));
    if (loaded->first) loaded->pager.residency = loaded->first->pager.residency;
    return tsw_onnx_write(onnx, &h->graph, error);
}

// The engine is about to pack another weight, so it has finished with those before.
static bool on_block(void *context, uint64_t bytes_so_far) {
    handover *h = context;
    const tsw_entry *entry = &h->loaded->entry;
    tsw_tables_discard_others(&h->loaded->tables, entry->data,
                              entry->data + entry->header.packed_offset);
    double fraction = 0.6 + 0.4 * (double)bytes_so_far / (double)(h->weight_bytes + 1);
    if (h->loaded->packed.writes &&
        tsw_report_progress(h->options, "packing the weights", fraction, NULL))
        h->cancelled = true;
    return !h->cancelled;
}

static tsw_status load_entry(handover *h, bool writes, tsw_error *error) {
    tsw_loaded *loaded = h->loaded;
    tsw_entry *entry = &loaded->entry;
    tsw_packed_blocks *packed = &loaded->packed;
    const tsw_bytes *other = h->options->graph;
    const char *graph = other ? other->data : tsw_entry_graph(entry);
    size_t graph_bytes = other ? other->size : (size_t)entry->header.graph_bytes;
    tsw_onnx *onnx;
    TSW_TRY(tsw_onnx_read(graph, graph_bytes, &loaded->allocator, &onnx, error));
    tsw_status status = list_entry(h, onnx, error);
    tsw_onnx_destroy(onnx);
    TSW_TRY(status);

    TSW_TRY(tsw_packed_init(packed, loaded->pool, entry, writes, &loaded->allocator, error));
    packed->on_block = on_block;
    packed->context = h;
    status = h->graph.size ? hand_over(h, h->graph.data, h->graph.size, error)
                           : hand_over(h, graph, graph_bytes, error);
    packed->on_block = NULL;
    if (h->cancelled) return TSW_FAIL(error, TSW_ERR_CANCELLED, "opening was cancelled");
    TSW_TRY(status);
    TSW_TRY(tsw_packed_finish(packed, error));
    tsw_pages_discard(entry->data, (size_t)entry->header.packed_offset);
    uint64_t unshared = tsw_packed_bytes(packed, TSW_BLOCK_PRIVATE) + packed->pooled_bytes;
    loaded->private_bytes += unshared;
    loaded->shared_bytes -= TSW_MIN(unshared, loaded->shared_bytes);
    return TSW_OK;
}

tsw_status tsw_program_from_entry(tsw_loaded *loaded, bool writes, const tsw_load_options *options,
                                  tsw_error *error) {
    handover h = start_handover(loaded, options);
    tsw_status status = load_entry(&h, writes, error);
    end_handover(&h);
    return status;
}
