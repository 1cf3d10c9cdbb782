#include "model/model.h"

#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/bytes.h"
#include "base/error.h"
#include "engines/onnxruntime/loader.h"
#include "model/names.h"
#include "system/threads.h"

static tsw_status list_outputs(tsw_model *self, const tsw_graph *graph, tsw_error *error) {
    tsw_ids outputs = graph->subgraphs[0].outputs;
    self->output_ids = TSW_NEW(&self->allocator, uint32_t, outputs.count);
    if (!self->output_ids) return tsw_no_memory(error);
    for (uint32_t i = 0; i < outputs.count; i++) {
        const char *name = graph->values[outputs.ids[i]].spec.name;
        uint32_t id = tsw_registry_find(self->registry, name);
        if (id == TSW_NO_ID)
            return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "output \"%s\" is an input with a default",
                            name);
        self->output_ids[self->output_count++] = id;
    }
    return TSW_OK;
}

// Whatever can be refused from the graph alone is refused before the slow part, loading.
static tsw_status load(tsw_model *self, tsw_model_source *source, const tsw_model_options *options,
                       bool must_share, tsw_error *error) {
    if (options->loader && options->library)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "a library was given as well as a loader");
    TSW_TRY(tsw_onnx_registry(source->onnx, &self->registry, error));
    TSW_TRY(list_outputs(self, tsw_onnx_graph(source->onnx), error));
    if (options->keep_state || (options->state && *options->state))
        TSW_TRY(tsw_pairs_find(self->registry, source->onnx, options->state, options->keep_state,
                               &self->allocator, &self->pairs, error));
    // A decoder needs no cache, and preparing only asks whether there is one.
    if (options->keep_state && !self->pairs.count && !options->last_logits && !must_share)
        return TSW_FAIL(error, TSW_ERR_NOT_FOUND,
                        "there is no state to keep: no output and input have the usual names, such "
                        "as present_0 and past_0; name the pairs instead");
    bool has_logits = tsw_role_find(self->registry, TSW_ROLE_LOGITS) != TSW_NO_ID;
    tsw_load_options how = {
        .loader = options->loader,
        .create_loader = tsw_ort_loader_create,
        .library = options->library,
        .allocator = &self->allocator,
        .threads = options->threads,
        .settings = options->settings,
        .last_row_of = options->last_logits && has_logits ? tsw_role_name(TSW_ROLE_LOGITS) : NULL,
        .cache = options->cache,
        .budget_bytes = options->weight_budget_bytes,
        .progress = options->progress,
        .context = options->context,
        .copy_weights = options->copy_weights,
        .may_tile = !self->pairs.count && tsw_tiler_may_tile(options),
        .must_share = must_share};
    tsw_status status = tsw_loaded_create(source, &how, &self->loaded, error);
    for (uint32_t i = 0; status == TSW_ERR_ENGINE && i < self->pairs.count; i++)
        if (self->pairs.pairs[i].window)
            return TSW_FAIL_IN(error, status,
                               "its sliding_window_cache needs ONNX Runtime 1.29 or later");
    TSW_TRY(status);
    // State is written over its own past, which is safe only in the order of the whole graph.
    if (self->pairs.count || options->loader) return TSW_OK;
    return tsw_tiler_create(self->loaded, options, &self->tiler, error);
}

// Closes `source`.
static tsw_status create(tsw_model_source *source, const tsw_model_options *options,
                         bool must_share, tsw_model **out_model, tsw_error *error) {
    tsw_model *self = TSW_NEW(options->allocator, tsw_model, 1);
    if (self) {
        self->allocator = tsw_allocator_keep(options->allocator);
        self->threads = options->threads ? options->threads : tsw_core_count();
        atomic_init(&self->users, 1);
    }
    tsw_status status =
        self ? load(self, source, options, must_share, error) : tsw_no_memory(error);
    const char *path = source->path;
    tsw_source_close(source);
    if (status == TSW_OK) {
        *out_model = self;
        return TSW_OK;
    }
    tsw_model_destroy(self);
    return path ? TSW_FAIL_IN(error, status, "%s", path) : status;
}

static tsw_status open_file(const char *path, const tsw_model_options *options, bool must_share,
                            tsw_model **out_model, tsw_error *error) {
    *out_model = NULL;
    tsw_model_options given;
    tsw_model_source source;
    TSW_TRY(TSW_OPTIONS_READ(&given, last_logits, options, error));
    TSW_TRY(tsw_source_open(&source, path, given.allocator, error));
    return create(&source, &given, must_share, out_model, error);
}

#undef tsw_model_open
tsw_status tsw_model_open(const char *path, const tsw_model_options *options, tsw_model **out_model,
                          tsw_error *error) {
    return open_file(path, options, false, out_model, error);
}

#undef tsw_model_open_bytes
tsw_status tsw_model_open_bytes(const void *data, size_t size, const tsw_model_options *options,
                                tsw_model **out_model, tsw_error *error) {
    *out_model = NULL;
    tsw_model_options given;
    tsw_model_source source;
    TSW_TRY(TSW_OPTIONS_READ(&given, last_logits, options, error));
    TSW_TRY(tsw_source_borrow(&source, data, size, given.allocator, error));
    return create(&source, &given, false, out_model, error);
}

// `*out_is_decoder` says that a generator would open it with `last_logits`.
static tsw_status prepare(const char *path, const tsw_model_options *options, tsw_bytes *entries,
                          bool *out_is_decoder, tsw_error *error) {
    tsw_model *model;
    TSW_TRY(open_file(path, options, true, &model, error));
    const char *entry = tsw_model_weight_stats(model).entry;
    if (entry && entries &&
        !(entries->size && memmem(entries->data, entries->size, entry, strlen(entry))))
        tsw_bytes_append(entries, entry, strlen(entry) + 1);
    *out_is_decoder =
        model->pairs.count && tsw_role_find(model->registry, TSW_ROLE_IDS) != TSW_NO_ID;
    tsw_model_destroy(model);
    return entries ? tsw_bytes_status(entries, error) : TSW_OK;
}

#undef tsw_model_prepare
tsw_status tsw_model_prepare(const char *path, const tsw_model_options *options,
                             tsw_bytes *out_entries, tsw_error *error) {
    tsw_model_options given;
    bool is_decoder;
    TSW_TRY(TSW_OPTIONS_READ(&given, last_logits, options, error));
    given.struct_size = sizeof given;
    given.keep_state = true;
    if (tsw_is_folder(path)) return tsw_companions_prepare(path, given, out_entries, error);
    TSW_TRY(prepare(path, &given, out_entries, &is_decoder, error));
    if (given.last_logits || !is_decoder) return TSW_OK;
    given.last_logits = true;
    return prepare(path, &given, out_entries, &is_decoder, error);
}

tsw_model *tsw_model_retain(tsw_model *model) {
    atomic_fetch_add_explicit(&model->users, 1, memory_order_relaxed);
    return model;
}

void tsw_model_destroy(tsw_model *model) {
    if (!model || atomic_fetch_sub_explicit(&model->users, 1, memory_order_acq_rel) > 1) return;
    tsw_companions_release(&model->companions, &model->allocator);
    tsw_tiler_destroy(model->tiler);
    tsw_loaded_destroy(model->loaded);
    tsw_registry_destroy(model->registry);
    tsw_free(&model->allocator, model->pairs.pairs);
    tsw_free(&model->allocator, model->output_ids);
    tsw_free(&model->allocator, model);
}

tsw_status tsw_model_read_graph(const tsw_model *model, tsw_onnx **out_onnx, tsw_error *error) {
    const tsw_loaded *loaded = model->loaded;
    return tsw_onnx_read(loaded->outline, loaded->outline_bytes, &model->allocator, out_onnx,
                         error);
}

const tsw_registry *tsw_model_registry(const tsw_model *model) { return model->registry; }

const uint32_t *tsw_model_output_ids(const tsw_model *model, uint32_t *out_count) {
    *out_count = model->output_count;
    return model->output_ids;
}

tsw_weight_stats tsw_model_weight_stats(const tsw_model *model) {
    tsw_weight_stats stats = tsw_loaded_stats(model->loaded);
    if (model->tiler)
        stats.resident_bytes =
            TSW_MAX(stats.resident_bytes, tsw_tiler_resident_bytes(model->tiler));
    return stats;
}
