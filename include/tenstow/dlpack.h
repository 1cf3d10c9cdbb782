// Tensors to and from other libraries through DLPack 1.x, without a copy.
#ifndef TENSTOW_DLPACK_H
#define TENSTOW_DLPACK_H

#include "tenstow/tensor.h"

TSW_BEGIN_DECLS

struct DLManagedTensorVersioned; // From dlpack/dlpack.h.

// Whoever gets `*out_managed` calls its deleter. An owner moves into it, and its memory must
// outlast that call; a view stays as it is, and its bytes must. A failure changes nothing.
// Pinned memory goes as kDLCPU. TSW_F4E2M1 goes in two lanes if its last extent is even.
TSW_API tsw_status tsw_tensor_to_dlpack(tsw_tensor *tensor, const tsw_allocator *allocator,
                                        struct DLManagedTensorVersioned **out_managed,
                                        tsw_error *error);

// A view of a dense row-major tensor, valid until you call `managed`'s deleter. `memory` must be on
// the same device; NULL means the CPU. Name pinned memory only for bytes that are pinned. A tensor
// marked read-only is refused for TSW_WRITE, and otherwise gives a read-only view.
TSW_API tsw_status tsw_tensor_from_dlpack(const struct DLManagedTensorVersioned *managed,
                                          const tsw_memory *memory, tsw_access access,
                                          tsw_tensor *out_view, tsw_error *error);

TSW_END_DECLS
#endif
