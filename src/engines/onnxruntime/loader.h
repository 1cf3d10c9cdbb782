// ONNX Runtime's CPU provider as a loader: all that the layers after this one know of it.
#ifndef TENSTOW_ENGINES_ONNXRUNTIME_LOADER_H
#define TENSTOW_ENGINES_ONNXRUNTIME_LOADER_H

#include "tenstow/loader.h"

// `library` may be NULL: see tsw_ort_options. Destroy the loader through its `ops`.
tsw_status tsw_ort_loader_create(const char *library, const tsw_allocator *allocator,
                                 tsw_loader **out_loader, tsw_error *error);

#endif
