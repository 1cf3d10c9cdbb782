// A model's `settings` as ONNX Runtime's session options. docs/onnxruntime.md lists the keys.
#ifndef TENSTOW_ENGINES_ONNXRUNTIME_SETTINGS_H
#define TENSTOW_ENGINES_ONNXRUNTIME_SETTINGS_H

#include "engines/onnxruntime/library.h"

// Sets what the caller has asked for, and turns the log off.
tsw_status tsw_ort_options_apply(const OrtApi *api, const char *const *settings, uint32_t threads,
                                 OrtSessionOptions *options, tsw_error *error);

// Quiet options without ONNX Runtime's own arena and memory pattern, and with `settings`, which may
// be NULL. Release `*out_options` even if this fails.
tsw_status tsw_ort_options_create(const OrtApi *api, const char *const *settings, uint32_t threads,
                                  OrtSessionOptions **out_options, tsw_error *error);

// The first session of an instance of the library sets whether the calling thread flushes denormal
// numbers to zero. The caller's own choice is put back, unless the options make one.
tsw_status tsw_ort_session_create(const OrtApi *api, const OrtEnv *environment, const void *model,
                                  size_t model_bytes, const OrtSessionOptions *options,
                                  OrtSession **out_session, tsw_error *error);

#endif
