// A loaded model: ONNX Runtime's session, with our allocator and its weights left in their files.
#ifndef TENSTOW_ENGINES_ONNXRUNTIME_SESSION_H
#define TENSTOW_ENGINES_ONNXRUNTIME_SESSION_H

#include "engines/onnxruntime.h"
#include "engines/onnxruntime_library.h"
#include "engines/onnxruntime_tables.h"
#include "engines/watch.h"

// ONNX Runtime keeps a pointer to this, so it must not move.
typedef struct tsw_ort_session {
    OrtAllocator allocator;
    tsw_ort_heap heap;
    tsw_ort_library library;
    OrtEnv *environment;
    OrtMemoryInfo *memory;
    OrtSession *session;
    OrtRunOptions *run_options;
    tsw_watch watch;
    tsw_tables tables;
} tsw_ort_session;

// Set `heap` and zero the rest. Release the session even if this fails.
tsw_status tsw_ort_session_load(tsw_ort_session *session, const tsw_ort_model *model,
                                const tsw_ort_settings *settings, tsw_error *error);
void tsw_ort_session_release(tsw_ort_session *session);

#endif
