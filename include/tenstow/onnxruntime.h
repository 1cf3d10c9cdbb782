// ONNX Runtime's CPU provider as an engine, for use with a binding of your own. Most programs
// want a runner instead.
#ifndef TENSTOW_ONNXRUNTIME_H
#define TENSTOW_ONNXRUNTIME_H

#include "tenstow/engine.h"

TSW_BEGIN_DECLS

// Zero means the default in every field.
typedef struct tsw_ort_options {
    uint32_t struct_size;
    uint32_t threads; // Within an operator. Default: one for each core.
    // The shared library, of version 1.24 or later. Default: $TENSTOW_ONNXRUNTIME, and without
    // that the system's library search.
    const char *library;
    const tsw_allocator *allocator;
    bool copy_weights; // See tsw_model_options.
} tsw_ort_options;

// The engine's tensors are the model's inputs, then its inputs with defaults, then its outputs.
// An output may be left unbound, and is then found with `ops->output`. A bound one needs exactly
// the shape that the run gives it. With several threads, an allocator given to `use_allocator`
// may be called from any of them. Use an engine from one thread at a time.
TSW_API tsw_status tsw_ort_open(const char *path, const tsw_ort_options *options,
                                tsw_engine **out_engine, tsw_error *error);
TSW_API void tsw_ort_destroy(tsw_engine *engine); // Accepts NULL.

// From any thread: makes the run in progress, if there is one, return TSW_ERR_CANCELLED before its
// next operator.
TSW_API void tsw_ort_cancel(tsw_engine *engine);

TSW_API const char *tsw_ort_version(const tsw_engine *engine); // "1.24.2"

// Shares the program's own instance of ONNX Runtime, which saves the memory of a second. `library`
// is the path of a shared object that is loaded and has that instance inside, and `api_base` is its
// `const OrtApiBase *`. From then on, that path as a `library` option means this instance. Create
// your OrtEnv first, since whoever does so chooses the logger and the thread pools.
TSW_API tsw_status tsw_ort_adopt(const char *library, const void *api_base, tsw_error *error);

TSW_SIZED(tsw_ort_open, tsw_ort_options,
          (const char *path, const tsw_ort_options *options, tsw_engine **out_engine,
           tsw_error *error),
          (path, options, out_engine, error))
#define tsw_ort_open tsw_ort_open_sized

TSW_END_DECLS
#endif
