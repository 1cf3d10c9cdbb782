// The operators that TFLM has kernels for.
#ifndef TENSTOW_FIT_RESOLVER_H
#define TENSTOW_FIT_RESOLVER_H

#include "formats/tflite/model.h"

// What follows "Add" in the method of MicroMutableOpResolver that registers operation `id`. NULL
// if TFLM does not have that operator.
const char *tsw_resolver_method(const tsw_tflite *model, uint32_t id);

// Names the first operator that TFLM has no kernel for, or none for its types. The firmware may
// bring any custom operator, so those pass.
tsw_status tsw_resolver_check(const tsw_tflite *model, tsw_error *error);

#endif
