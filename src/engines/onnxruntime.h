// What the runner needs of the ONNX Runtime engine beyond its public header.
#ifndef TENSTOW_ENGINES_ONNXRUNTIME_H
#define TENSTOW_ENGINES_ONNXRUNTIME_H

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

// `onnx` was read from `path`; neither is kept. `heap` may be NULL.
tsw_status tsw_ort_create(const tsw_onnx *onnx, const char *path, const tsw_ort_options *options,
                          bool last_logits, const tsw_ort_heap *heap, tsw_engine **out_engine,
                          tsw_error *error);

// Opens the file and reads it, then lends the model to `use`. Failures get the path in front.
tsw_status tsw_ort_with_model(const char *path, const tsw_allocator *allocator,
                              tsw_status (*use)(void *context, const tsw_onnx *, tsw_error *),
                              void *context, tsw_error *error);

// Frees the outputs that the last run allocated, as the next run would.
void tsw_ort_release_outputs(tsw_engine *engine);

#endif
