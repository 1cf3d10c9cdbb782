// A model on ONNX Runtime with that library's own defaults, and nothing of tenstow's in it: what to
// measure a runner against, and to check its outputs with.
#ifndef TENSTOW_BASELINE_H
#define TENSTOW_BASELINE_H

#include "tenstow/tensor.h"

TSW_BEGIN_DECLS

// Use one from one thread at a time.
typedef struct tsw_baseline tsw_baseline;

// `threads` and `settings`, which may be NULL, are as in tsw_model_options.
TSW_API tsw_status tsw_baseline_open(const char *path, uint32_t threads,
                                     const char *const *settings, tsw_baseline **out_baseline,
                                     tsw_error *error);
TSW_API void tsw_baseline_destroy(tsw_baseline *baseline); // Accepts NULL.

// Each input has its name. They are borrowed until the next run, as an output may be one of them.
TSW_API tsw_status tsw_baseline_run(tsw_baseline *baseline, const tsw_tensor *inputs, size_t count,
                                    tsw_error *error);

TSW_API size_t tsw_baseline_output_count(const tsw_baseline *baseline);
// A view of an output of the last run, in the model's order. It lasts until the next run.
TSW_API tsw_status tsw_baseline_output(const tsw_baseline *baseline, size_t index,
                                       tsw_tensor *out_view, tsw_error *error);

TSW_END_DECLS
#endif
