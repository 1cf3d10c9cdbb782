// Tensors as the values of MLCompilerBridge's JSON: a number, a boolean, a flat list, or text.
#ifndef TENSTOW_FORMATS_MLGO_VALUES_H
#define TENSTOW_FORMATS_MLGO_VALUES_H

#include "formats/mlgo/json.h"
#include "tenstow/tensor.h"

// A zeroed tensor in `region` that has `count` elements and fits `spec`, one of whose extents may
// be TSW_ANY.
tsw_status tsw_values_allocate(const tsw_spec *spec, uint64_t count, tsw_region *region,
                               tsw_tensor *out_tensor, tsw_error *error);

// A tensor in `region`. Without a `spec`, the value decides its type and shape.
tsw_status tsw_values_read(const json_t *value, const char *name, const tsw_spec *spec,
                           tsw_region *region, tsw_tensor *out_tensor, tsw_error *error);

tsw_status tsw_values_write(const tsw_tensor *tensor, tsw_bytes *out, tsw_error *error);

#endif
