// TensorFlow Lite and Circle models. Not part of the core.
#ifndef TENSTOW_TFLITE_H
#define TENSTOW_TFLITE_H

#include "tenstow/graph.h"

// The most tensors, and the most operators, in one file.
#define TSW_TFLITE_MAX_ITEMS 262144

TSW_BEGIN_DECLS

// Immutable once read, so threads may share it.
typedef struct tsw_tflite tsw_tflite;

// Checks every offset and index that it follows. Copies no weights: `data` must outlive the model.
TSW_API tsw_status tsw_tflite_read(const void *data, size_t size, const tsw_allocator *allocator,
                                   tsw_tflite **out_model, tsw_error *error);
TSW_API void tsw_tflite_destroy(tsw_tflite *model); // Accepts NULL.

// Values and operations are in the file's order, one subgraph after another. A resource handle is
// an external value with no dtype. SPLIT lists its data before its axis. Borrowed.
TSW_API const tsw_graph *tsw_tflite_graph(const tsw_tflite *model);
TSW_API bool tsw_tflite_is_circle(const tsw_tflite *model);

// The first scale and zero point of a value. False if it is not quantized.
TSW_API bool tsw_tflite_quantization(const tsw_tflite *model, uint32_t value, float *out_scale,
                                     int64_t *out_zero_point);

TSW_END_DECLS
#endif
