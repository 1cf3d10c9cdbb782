// The one table of element types.
#ifndef TENSTOW_TENSOR_DTYPE_H
#define TENSTOW_TENSOR_DTYPE_H

#include "tenstow/dtype.h"

// What the address of an array of `dtype` must be a multiple of.
uint32_t tsw_dtype_alignment(tsw_dtype dtype);

// Fails unless `dtype` is one.
tsw_status tsw_dtype_check(tsw_dtype dtype, tsw_error *error);

#endif
