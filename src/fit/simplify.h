// Rewrites that come before tiling. Each makes a model file of its own, without a plan.
#ifndef TENSTOW_FIT_SIMPLIFY_H
#define TENSTOW_FIT_SIMPLIFY_H

#include "formats/tflite/model.h"

// Each sets `out`, which must be empty, and leaves it so if there is nothing to change.

// Drops each QUANTIZE that alone reads an input, and each DEQUANTIZE that writes an output. The
// inputs and outputs keep their names and numbers.
tsw_status tsw_drop_conversions(const tsw_tflite *model, tsw_bytes *out, tsw_error *error);

// Makes each float 1x1 convolution a FULLY_CONNECTED, which sums the same products in the same
// order, but keeps no table of multipliers.
tsw_status tsw_drop_float_tables(const tsw_tflite *model, tsw_bytes *out, tsw_error *error);

#endif
