// Tensors, inside the library.
#ifndef TENSTOW_TENSOR_TENSOR_H
#define TENSTOW_TENSOR_TENSOR_H

#include "tenstow/tensor.h"

// Fails for a tensor that has elements but no storage, as a builder's may.
tsw_status tsw_tensor_check_storage(const tsw_tensor *tensor, tsw_error *error);

#endif
