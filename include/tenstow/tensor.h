// A dense row-major tensor on a memory, which either owns its bytes or views someone else's.
#ifndef TENSTOW_TENSOR_H
#define TENSTOW_TENSOR_H

#include "tenstow/memory.h"
#include "tenstow/shape.h"

TSW_BEGIN_DECLS

// Read the fields freely; apart from `name`, change them only through the calls below.
// All zero is the null tensor. Do not assign an owner: move it, or borrow a view.
typedef struct tsw_tensor {
    const char *name; // Borrowed. May be NULL.
    const tsw_memory *memory;
    tsw_span storage; // `storage.bytes` is the capacity.
    tsw_shape shape;
    tsw_dtype dtype;
    bool owned;
    bool read_only; // It views bytes that must not be written, and so do the views made from it.
} tsw_tensor;

// Allocates unspecified contents. A NULL `memory` means tsw_memory_cpu(), here and below.
TSW_API tsw_status tsw_tensor_allocate(tsw_tensor *tensor, const char *name, tsw_dtype dtype,
                                       tsw_shape shape, const tsw_memory *memory, tsw_error *error);

// A view of `storage`, which must be large enough and outlive it.
TSW_API tsw_status tsw_tensor_view(tsw_tensor *tensor, const char *name, tsw_dtype dtype,
                                   tsw_shape shape, const tsw_memory *memory, tsw_span storage,
                                   tsw_error *error);

// A view of a host array that holds exactly `shape`.
TSW_API tsw_status tsw_tensor_wrap(tsw_tensor *tensor, const char *name, tsw_dtype dtype,
                                   tsw_shape shape, void *data, tsw_error *error);

// A view of `tensor` with the same shape and capacity.
TSW_API tsw_tensor tsw_tensor_borrow(const tsw_tensor *tensor);

// A view of `count` rows of the outer dimension. Packed types must be cut at whole bytes.
TSW_API tsw_status tsw_tensor_slice(const tsw_tensor *tensor, int64_t first, int64_t count,
                                    tsw_tensor *out_view, tsw_error *error);

// Frees what the tensor owns, and leaves it null.
TSW_API void tsw_tensor_release(tsw_tensor *tensor);

// Releases `to`, gives it everything that `from` had, and leaves `from` null.
TSW_API void tsw_tensor_move(tsw_tensor *to, tsw_tensor *from);

// Changes an owner's shape within its capacity. No byte moves. A view is refused: make another.
TSW_API tsw_status tsw_tensor_reshape(tsw_tensor *tensor, tsw_shape shape, tsw_error *error);

// Copies the elements between any two memories. The dtypes and shapes must be equal, and `to` must
// not be read-only.
TSW_API tsw_status tsw_tensor_copy(const tsw_tensor *to, const tsw_tensor *from, tsw_error *error);

TSW_API bool tsw_tensor_is_null(const tsw_tensor *tensor);
TSW_API bool tsw_tensor_is_empty(const tsw_tensor *tensor);          // Null, or of no elements.
TSW_API uint64_t tsw_tensor_element_count(const tsw_tensor *tensor); // Zero when null.
TSW_API uint64_t tsw_tensor_bytes(const tsw_tensor *tensor);         // Of its present shape.
TSW_API tsw_span tsw_tensor_span(const tsw_tensor *tensor);          // Just those bytes.
TSW_API int64_t tsw_tensor_stride(const tsw_tensor *tensor, int32_t axis); // -1: no such axis.

// The elements, or NULL and an error unless they are of `dtype` and the host can address them.
// A tensor without elements gives a pointer that must not be read.
TSW_API void *tsw_tensor_data(const tsw_tensor *tensor, tsw_dtype dtype, tsw_error *error);

// Appends text such as `x: float32 [2,2] on cpu = [[1, 2], [3, 4]]`. A long axis shows its ends.
TSW_API tsw_status tsw_tensor_format(const tsw_tensor *tensor, tsw_bytes *out, tsw_error *error);

TSW_END_DECLS
#endif
