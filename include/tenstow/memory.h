// Where tensors' bytes live: one of the two extension points. Host memory is here too.
#ifndef TENSTOW_MEMORY_H
#define TENSTOW_MEMORY_H

#include "tenstow/allocator.h"

TSW_BEGIN_DECLS

// The values are DLPack's.
typedef uint32_t tsw_device;
enum {
    TSW_DEVICE_CPU = 1,
    TSW_DEVICE_CUDA = 2,
    TSW_DEVICE_CUDA_PINNED = 3, // Both the host and the GPU can address it.
    TSW_DEVICE_OPENCL = 4,
};

// Bytes on some memory. `handle` is a cl_mem on OpenCL, and a pointer on every other device.
// A part of a span is the same handle with another offset.
typedef struct tsw_span {
    void *handle;
    uint64_t offset;
    uint64_t bytes;
} tsw_span;

typedef uint32_t tsw_access;
enum { TSW_READ = 1, TSW_WRITE = 2 }; // TSW_WRITE alone promises to write every byte.

typedef uint32_t tsw_direction;
enum { TSW_COPY_FROM_HOST = 0, TSW_COPY_TO_HOST = 1, TSW_COPY_WITHIN = 2 };

typedef struct tsw_memory tsw_memory;

// What a memory implements. Call it through the tsw_memory_ functions, which check the arguments
// and never pass on an empty span.
typedef struct tsw_memory_ops {
    tsw_status (*allocate)(const tsw_memory *memory, uint64_t bytes, tsw_span *out_span,
                           tsw_error *error);
    void (*free)(const tsw_memory *memory, tsw_span span);
    // Copies `from.bytes`, in order with this memory's other work, and may return before the end.
    // Optional where the host can address the memory.
    tsw_status (*copy)(const tsw_memory *memory, tsw_span to, tsw_span from,
                       tsw_direction direction, tsw_error *error);
    // The rest are optional. Without `map`, memory that the host cannot address is staged.
    tsw_status (*finish)(const tsw_memory *memory, tsw_error *error);
    tsw_status (*map)(const tsw_memory *memory, tsw_span span, tsw_access access, void **out_data,
                      tsw_error *error);
    tsw_status (*unmap)(const tsw_memory *memory, tsw_span span, void *data, tsw_error *error);
} tsw_memory_ops;

// Put this first in a struct of your own to make a memory. It outlives whatever is allocated on it.
struct tsw_memory {
    const tsw_memory_ops *ops;
    tsw_device device;
    int32_t device_index;
    uint64_t alignment;      // Of allocations, and of the offsets in a plan. A power of two.
    tsw_allocator allocator; // For host bytes.
};

// Host memory from malloc, aligned to 64 bytes. Thread-safe.
TSW_API const tsw_memory *tsw_memory_cpu(void);

// Host memory from `allocator`. Zero `alignment` means 64. With tsw_allocator_from_buffer this is
// a static buffer, and nothing calls malloc.
TSW_API tsw_memory tsw_memory_from_allocator(const tsw_allocator *allocator, uint64_t alignment);

TSW_API const char *tsw_device_name(tsw_device device);
// Whether code that runs on `device` can use `memory` in place.
TSW_API bool tsw_device_can_address(tsw_device device, const tsw_memory *memory);

// The contents are unspecified. Zero bytes give an all-zero span.
TSW_API tsw_status tsw_memory_allocate(const tsw_memory *memory, uint64_t bytes, tsw_span *out_span,
                                       tsw_error *error);
TSW_API void tsw_memory_free(const tsw_memory *memory, tsw_span span); // As it was allocated.

// Copies `from.bytes` between any two memories, and waits. The spans must not overlap.
TSW_API tsw_status tsw_memory_copy(const tsw_memory *to_memory, tsw_span to,
                                   const tsw_memory *from_memory, tsw_span from, tsw_error *error);
// The same without waiting. Leave both spans alone until you have finished both memories.
TSW_API tsw_status tsw_memory_copy_async(const tsw_memory *to_memory, tsw_span to,
                                         const tsw_memory *from_memory, tsw_span from,
                                         tsw_error *error);
TSW_API tsw_status tsw_memory_finish(const tsw_memory *memory, tsw_error *error);

// A span that the host can use for now.
typedef struct tsw_mapping {
    void *data;
    const tsw_memory *memory;
    tsw_span span;
    tsw_access access;
} tsw_mapping;

// Waits for the memory's pending work. Writes reach the device by the time that unmap returns.
TSW_API tsw_status tsw_memory_map(const tsw_memory *memory, tsw_span span, tsw_access access,
                                  tsw_mapping *out_mapping, tsw_error *error);
TSW_API tsw_status tsw_memory_unmap(tsw_mapping *mapping, tsw_error *error);

// The first byte, on any device but OpenCL.
static inline void *tsw_span_address(tsw_span span) {
    return span.handle ? (char *)span.handle + span.offset : NULL;
}

// `bytes` of `span` from `offset` on. The caller keeps them within it.
static inline tsw_span tsw_span_part(tsw_span span, uint64_t offset, uint64_t bytes) {
    span.offset += offset;
    span.bytes = bytes;
    return span;
}

TSW_END_DECLS
#endif
