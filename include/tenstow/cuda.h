// CUDA device and pinned memory. The driver, libcuda.so.1, is opened at run time, and its primary
// context is used, so the pointers and the stream work with the CUDA runtime and TensorRT.
#ifndef TENSTOW_CUDA_H
#define TENSTOW_CUDA_H

#include "tenstow/memory.h"

TSW_BEGIN_DECLS

// Thread-safe once created. It leaves each thread's current context as it found it.
typedef struct tsw_cuda tsw_cuda;

// Zero means the default in every field.
typedef struct tsw_cuda_options {
    uint32_t struct_size;
    int32_t device_index;
    void *stream; // A cudaStream_t of that device, which is borrowed. Default: a new one.
    const tsw_allocator *allocator;
} tsw_cuda_options;

// Returns TSW_ERR_UNAVAILABLE without a driver or that device.
TSW_API tsw_status tsw_cuda_create(const tsw_cuda_options *options, tsw_cuda **out_cuda,
                                   tsw_error *error);
TSW_API void tsw_cuda_destroy(tsw_cuda *cuda); // Waits for its stream. Accepts NULL.

// All borrowed. Both memories align to 256 bytes, copy to and from the device on the stream, and
// wait for the stream when you finish, map or free.
TSW_API const tsw_memory *tsw_cuda_device_memory(const tsw_cuda *cuda);
TSW_API const tsw_memory *tsw_cuda_pinned_memory(const tsw_cuda *cuda);
TSW_API void *tsw_cuda_stream(const tsw_cuda *cuda);

TSW_SIZED(tsw_cuda_create, tsw_cuda_options,
          (const tsw_cuda_options *options, tsw_cuda **out_cuda, tsw_error *error),
          (options, out_cuda, error))
#define tsw_cuda_create tsw_cuda_create_sized

TSW_END_DECLS
#endif
