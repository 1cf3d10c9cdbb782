#ifndef TENSTOW_FIT_FITTED_H
#define TENSTOW_FIT_FITTED_H

#include "fit/rewrite.h"

struct tsw_fit {
    tsw_region region;
    tsw_fit_result result;
    const tsw_tflite *model; // That of the result: the caller's, or one of the two below.
    tsw_model_file integers; // The original with `quantized_io`.
    tsw_rewrite rewrite;
    tsw_micro *before, *after; // The second is NULL if the result is the original.
};

#endif
