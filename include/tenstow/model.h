// A loaded ONNX model: its graph, its weights and its engine's program. Runners run it.
#ifndef TENSTOW_MODEL_H
#define TENSTOW_MODEL_H

#include "tenstow/cache.h"
#include "tenstow/loader.h"
#include "tenstow/onnx_reader.h"

TSW_BEGIN_DECLS

// Immutable once open, so threads may share it, each with a runner of its own.
typedef struct tsw_model tsw_model;

// Zero means the default in every field. Nothing is borrowed past the call but `loader`.
typedef struct tsw_model_options {
    uint32_t struct_size;
    uint32_t threads;    // Within an operator. Default: one for each core.
    const char *library; // The path of ONNX Runtime's shared library: see tsw_ort_options.
    // By default large blocks are whole pages from the system, and the rest comes from malloc.
    const tsw_allocator *allocator;
    const tsw_loader *loader;    // Of another engine than ONNX Runtime. It outlives the model.
    const char *const *settings; // For the engine, as "KEY=VALUE", ending in NULL.

    // Outputs that each runner keeps as its next inputs, as "OUTPUT=INPUT", ending in NULL.
    const char *const *state;

    const char *cache; // The folder of prepared models. Default: see tsw_cache_folder.
    // The most bytes of weights that are resident at once. The rest wait in the cache's file.
    uint64_t weight_budget_bytes;
    tsw_progress *progress;
    void *context;

    bool keep_state;   // Keep the pairs with the usual names too, such as a KV cache.
    bool copy_weights; // Leave the cache alone, and hold the weights in private memory.
    bool last_logits;  // See tsw_onnx_stub_options.

    // Large runs are made in pieces, with the same bits: see docs/tiling.md.
    uint64_t tile_bytes; // The size of a piece. By default it is chosen for speed.
    bool no_tiling;      // Always run the whole graph.
} tsw_model_options;

// The first open of a model on a machine prepares it into the cache, and later ones map that. The
// model's own files do not matter once this returns. `options` may be NULL.
TSW_API tsw_status tsw_model_open(const char *path, const tsw_model_options *options,
                                  tsw_model **out_model, tsw_error *error);
// The same for a model in memory, which is borrowed for this call and never reaches the disk. Its
// weights are copied, and it can have no external data.
TSW_API tsw_status tsw_model_open_bytes(const void *data, size_t size,
                                        const tsw_model_options *options, tsw_model **out_model,
                                        tsw_error *error);
// Opens a model for a generator, with `keep_state` and `last_logits`. `path` may be its folder,
// from which the configuration and any encoder are read too. Those files share the weight budget
// evenly.
TSW_API tsw_status tsw_model_open_decoder(const char *path, const tsw_model_options *options,
                                          tsw_model **out_model, tsw_error *error);
// Its runners keep it alive, so it may be destroyed before them. Accepts NULL.
TSW_API void tsw_model_destroy(tsw_model *model);

// The inputs and outputs, and the pairs that are kept. Borrowed.
TSW_API const tsw_registry *tsw_model_registry(const tsw_model *model);
// The ids of the outputs, in the model's order. One that is also an input has the input's id.
TSW_API const uint32_t *tsw_model_output_ids(const tsw_model *model, uint32_t *out_count);
TSW_API tsw_weight_stats tsw_model_weight_stats(const tsw_model *model);
// The model as its author wrote it, but without the bytes of its large constants. It is read anew
// for each call, since few need it. Destroy it before the model.
TSW_API tsw_status tsw_model_read_graph(const tsw_model *model, tsw_onnx **out_onnx,
                                        tsw_error *error);

// Fills the cache ahead of time, for later opens with the same settings. A decoder is prepared with
// and without `last_logits`, unless that is set. A folder is prepared for a generator. It is
// an error if the cache cannot be written.
// Appends to `out_entries`, which may be NULL, each entry's path and a NUL. A model with less than
// 1 MiB of weights needs none.
TSW_API tsw_status tsw_model_prepare(const char *path, const tsw_model_options *options,
                                     tsw_bytes *out_entries, tsw_error *error);

TSW_SIZED(tsw_model_open, tsw_model_options,
          (const char *path, const tsw_model_options *options, tsw_model **out_model,
           tsw_error *error),
          (path, options, out_model, error))
#define tsw_model_open tsw_model_open_sized
TSW_SIZED(tsw_model_open_decoder, tsw_model_options,
          (const char *path, const tsw_model_options *options, tsw_model **out_model,
           tsw_error *error),
          (path, options, out_model, error))
#define tsw_model_open_decoder tsw_model_open_decoder_sized
TSW_SIZED(tsw_model_open_bytes, tsw_model_options,
          (const void *data, size_t size, const tsw_model_options *options, tsw_model **out_model,
           tsw_error *error),
          (data, size, options, out_model, error))
#define tsw_model_open_bytes tsw_model_open_bytes_sized
TSW_SIZED(tsw_model_prepare, tsw_model_options,
          (const char *path, const tsw_model_options *options, tsw_bytes *out_entries,
           tsw_error *error),
          (path, options, out_entries, error))
#define tsw_model_prepare tsw_model_prepare_sized

TSW_END_DECLS
#endif
