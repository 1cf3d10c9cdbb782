// A model's `settings` as ONNX Runtime's session options. docs/onnxruntime.md lists the keys.
#ifndef TENSTOW_ENGINES_ONNXRUNTIME_SETTINGS_H
#define TENSTOW_ENGINES_ONNXRUNTIME_SETTINGS_H

#include "engines/onnxruntime/library.h"

// Quiet options without ONNX Runtime's own arena and memory pattern, and with `settings`, which may
// be NULL. Release `*out_options` even if this fails.
tsw_status tsw_ort_options_create(const OrtApi *api, const char *const *settings, uint32_t threads,
                                  OrtSessionOptions **out_options, tsw_error *error);

#endif
