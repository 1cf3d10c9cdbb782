// Reading a model without its weights, and without mapping its file.
#ifndef TENSTOW_FORMATS_ONNX_SKIM_H
#define TENSTOW_FORMATS_ONNX_SKIM_H

#include "tenstow/onnx_reader.h"

typedef struct onnx_source {
    // Fills all of `out_bytes` from `offset` on, or fails.
    tsw_status (*read)(void *context, uint64_t offset, void *out_bytes, size_t size,
                       tsw_error *error);
    void *context;
} onnx_source;

// Copies a model of `size` bytes into the caller's zeroed `image`, for tsw_onnx_read. It leaves out
// the bytes of each raw tensor of at least `min_bytes`, or of 256 if that is more. It writes at
// most the first 16 of those, so their pages stay untouched. It makes about one read for each such
// tensor and for each 64 KiB of the rest. Damage is no failure here: the reader then reports it.
tsw_status tsw_onnx_skim(onnx_source source, void *image, size_t size, uint64_t min_bytes,
                         const tsw_allocator *allocator, tsw_error *error);

// Once `onnx` has been read from that image, fills in the tensors that were left out but cannot
// leave the model: those that are not ONNX_ANYWHERE. Do it before writing the model or studying it.
tsw_status tsw_onnx_skim_finish(onnx_source source, void *image, const tsw_onnx *onnx,
                                uint64_t min_bytes, tsw_error *error);

#endif
