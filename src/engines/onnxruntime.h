// What the runner needs of the ONNX Runtime engine beyond its public header.
#ifndef TENSTOW_ENGINES_ONNXRUNTIME_H
#define TENSTOW_ENGINES_ONNXRUNTIME_H

#include "tenstow/file.h"
#include "tenstow/onnx.h"
#include "tenstow/onnxruntime.h"

// Blocks start at a multiple of this, and as many bytes after their end must be readable: some of
// ONNX Runtime's kernels read past it.
enum { TSW_ORT_ALIGNMENT = 64 };

// Serves all that a session allocates, from loading on, on any of its threads.
typedef struct tsw_ort_heap {
    void *(*allocate)(void *context, size_t bytes);
    void (*free)(void *context, void *block);
    void *context;
} tsw_ort_heap;

// A model's file, open and read.
typedef struct tsw_ort_model {
    const char *path;
    tsw_file file;
    tsw_onnx *onnx;
} tsw_ort_model;

// Lends the model at `path` to `use`. Failures get the path in front.
tsw_status tsw_ort_with_model(const char *path, const tsw_allocator *allocator,
                              tsw_status (*use)(void *context, const tsw_ort_model *, tsw_error *),
                              void *context, tsw_error *error);

typedef struct tsw_ort_settings {
    tsw_ort_options options;
    tsw_ort_heap heap; // All zero for the engine's own.
    bool last_logits;  // See tsw_onnx_stub_options.
    // Do not let the pages of a mapped embedding table add up as runs read other rows of it.
    bool sweep_tables;
} tsw_ort_settings;

tsw_status tsw_ort_create(const tsw_ort_model *model, const tsw_ort_settings *settings,
                          tsw_engine **out_engine, tsw_error *error);

// Frees the outputs that the last run allocated, as the next run would.
void tsw_ort_release_outputs(tsw_engine *engine);

#endif
