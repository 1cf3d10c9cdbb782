#ifndef TENSTOW_RUN_NAN_H
#define TENSTOW_RUN_NAN_H

#include "tenstow/tensor.h"

// Whether any element of a tensor on the host is a NaN.
bool tsw_holds_nan(const tsw_tensor *tensor);

#endif
