// The arguments of one call of a session's Run at a time, as an engine.
#ifndef TENSTOW_ENGINES_ONNXRUNTIME_ENGINE_H
#define TENSTOW_ENGINES_ONNXRUNTIME_ENGINE_H

#include <stdatomic.h>

#include "engines/onnxruntime/heap.h"
#include "engines/onnxruntime/signature.h"

typedef struct tsw_ort_engine {
    tsw_engine engine;
    tsw_allocator allocator;
    const OrtApi *api;
    OrtSession *session;
    OrtRunOptions *run_options;
    tsw_ort_route route;
    struct tsw_ort_tensor *tensors;
    uint32_t count, first_output;
    // The arguments of Run: the inputs that are bound, and from `first_output` on every output.
    const char **run_names;
    OrtValue **run_values;
    uint32_t feed_count;
    bool stale;     // Something was set since they were gathered.
    bool was_reset; // Since the last run.
    atomic_bool cancelled;
    // Set for an engine from tsw_ort_open, which owns its model and takes any allocator.
    struct tsw_loaded *model;
} tsw_ort_engine;

// `signature` and `heap` outlive the engine, and `session` its runs.
tsw_status tsw_ort_engine_create(OrtSession *session, const tsw_ort_signature *signature,
                                 const tsw_ort_heap *heap, const tsw_allocator *allocator,
                                 tsw_engine **out_engine, tsw_error *error);

#endif
