// A backend's tensors by operand index: native ones, and migrants borrowed from other backends.
#ifndef TENSTOW_BACKEND_H
#define TENSTOW_BACKEND_H

#include "tenstow/layout.h"

// Operand indices are below this. A backend keeps two words for each index up to its highest.
#define TSW_MAX_OPERANDS (UINT32_C(1) << 22)

TSW_BEGIN_DECLS

// Zero means the default in every field.
typedef struct tsw_backend_options {
    uint32_t struct_size;
    tsw_layout layout;
    const tsw_memory *memory; // Of its native tensors. Default: host memory from `allocator`.
    tsw_device device;        // Where its kernels run. Default: the memory's device.
    // Makes the backend only a view of a tensor manager of yours, which gives NULL for an operand
    // that it lacks. A view holds nothing itself, so it takes no migrants and no builder.
    const tsw_tensor *(*find)(void *context, uint32_t operand);
    void *context;
    const tsw_allocator *allocator; // Its builder uses it too.
} tsw_backend_options;

// Threads may look up at once while nobody changes it.
typedef struct tsw_backend tsw_backend;

// `options` may be NULL.
TSW_API tsw_status tsw_backend_create(const tsw_backend_options *options, tsw_backend **out_backend,
                                      tsw_error *error);
TSW_API void tsw_backend_destroy(tsw_backend *backend); // Accepts NULL. Destroy its builder first.

// The tensor, native or migrant, or NULL.
TSW_API const tsw_tensor *tsw_backend_find(const tsw_backend *backend, uint32_t operand);
TSW_API const tsw_tensor *tsw_backend_find_native(const tsw_backend *backend, uint32_t operand);

// These two keep the pointer, so the backend sees every later change of shape or storage. Each
// replaces only a tensor that it set itself, and refuses one that the kernels cannot address.
TSW_API tsw_status tsw_backend_set_native(tsw_backend *backend, uint32_t operand,
                                          const tsw_tensor *tensor, tsw_error *error);
TSW_API tsw_status tsw_backend_set_migrant(tsw_backend *backend, uint32_t operand,
                                           const tsw_tensor *tensor, tsw_error *error);

// Whether a tensor of `rank` that is native to `owner` can be a migrant here, with no copy: the
// layouts agree, and it is on this backend's memory or on host memory that the kernels can address.
TSW_API bool tsw_backend_can_borrow(const tsw_backend *backend, const tsw_backend *owner,
                                    int32_t rank);

TSW_SIZED(tsw_backend_create, tsw_backend_options,
          (const tsw_backend_options *options, tsw_backend **out_backend, tsw_error *error),
          (options, out_backend, error))
#define tsw_backend_create tsw_backend_create_sized

TSW_END_DECLS
#endif
