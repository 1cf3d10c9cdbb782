// Channels last or channels first, and copies between the two.
#ifndef TENSTOW_LAYOUT_H
#define TENSTOW_LAYOUT_H

#include "tenstow/tensor.h"

TSW_BEGIN_DECLS

// The order of the axes of a rank-4 tensor. Any other rank is the same in both.
typedef uint32_t tsw_layout;
enum { TSW_LAYOUT_NHWC = 0, TSW_LAYOUT_NCHW = 1 };

// Reorders the extents of `shape` from one layout to the other.
TSW_API void tsw_layout_permute_shape(tsw_shape *shape, tsw_layout from, tsw_layout to);

// tsw_tensor_copy, with the axes permuted where the layouts differ. The tensors must not overlap.
// The host does the permuting, through tsw_memory_map. Types below 8 bits cannot be permuted.
TSW_API tsw_status tsw_layout_copy(const tsw_tensor *to, tsw_layout to_layout,
                                   const tsw_tensor *from, tsw_layout from_layout,
                                   tsw_error *error);

TSW_END_DECLS
#endif
