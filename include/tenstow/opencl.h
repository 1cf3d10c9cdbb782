// OpenCL buffers as a memory. The loader, libOpenCL.so.1, is opened at run time.
// A span's handle is a cl_mem. OpenCL's types are void * here, so its headers are not needed.
#ifndef TENSTOW_OPENCL_H
#define TENSTOW_OPENCL_H

#include "tenstow/memory.h"

TSW_BEGIN_DECLS

// Thread-safe once created.
typedef struct tsw_opencl tsw_opencl;

// Zero means the default in every field.
typedef struct tsw_opencl_options {
    uint32_t struct_size;
    int32_t device_index; // Counting the devices of every platform in turn.
    void *queue;          // An in-order cl_command_queue to use instead. It is retained.
    const tsw_allocator *allocator;
} tsw_opencl_options;

// Returns TSW_ERR_UNAVAILABLE without a loader, a platform or that device.
TSW_API tsw_status tsw_opencl_create(const tsw_opencl_options *options, tsw_opencl **out_opencl,
                                     tsw_error *error);
TSW_API void tsw_opencl_destroy(tsw_opencl *opencl); // Waits for its queue. Accepts NULL.

// All borrowed. The memory's alignment is the one that the device asks of sub-buffers.
TSW_API const tsw_memory *tsw_opencl_memory(const tsw_opencl *opencl);
TSW_API void *tsw_opencl_queue(const tsw_opencl *opencl);   // cl_command_queue
TSW_API void *tsw_opencl_context(const tsw_opencl *opencl); // cl_context
TSW_API void *tsw_opencl_device(const tsw_opencl *opencl);  // cl_device_id

// A cl_mem for just `span`, to pass to a kernel, or NULL for an empty span. The offset must be a
// multiple of the memory's alignment, as those of a plan on this memory are.
TSW_API tsw_status tsw_opencl_sub_buffer(const tsw_opencl *opencl, tsw_span span, void **out_buffer,
                                         tsw_error *error);
// Releases such a cl_mem. Kernels already queued keep it alive. Accepts NULL.
TSW_API void tsw_opencl_release(const tsw_opencl *opencl, void *buffer);

TSW_SIZED(tsw_opencl_create, tsw_opencl_options,
          (const tsw_opencl_options *options, tsw_opencl **out_opencl, tsw_error *error),
          (options, out_opencl, error))
#define tsw_opencl_create tsw_opencl_create_sized

TSW_END_DECLS
#endif
