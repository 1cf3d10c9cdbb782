// One search for a model's smallest arena, and the file that comes of it.
#ifndef TENSTOW_FIT_REWRITE_H
#define TENSTOW_FIT_REWRITE_H

#include "fit/platform.h"
#include "formats/tflite/model.h"
#include "tenstow/fit.h"

// A model with the bytes that it borrows. Set the allocator of `bytes`; zero the rest.
typedef struct tsw_model_file {
    tsw_bytes bytes;
    tsw_tflite *model;
} tsw_model_file;

// Reads the bytes, if there are any, and then makes `*model` the file's.
tsw_status tsw_model_file_read(tsw_model_file *file, const tsw_tflite **model, tsw_error *error);
void tsw_model_file_release(tsw_model_file *file);

// Of a model's main subgraph, with its new loops.
typedef struct tsw_totals {
    uint64_t macs, work, copied_bytes;
} tsw_totals;

tsw_totals tsw_totals_of(const tsw_tflite *model, const tsw_platform *platform);

typedef struct tsw_rewrite {
    tsw_model_file file;
    tsw_table layout;
    tsw_totals totals;
    uint32_t tiled_operators, loops;
} tsw_rewrite;

// `options` has its defaults filled in. The layout is in `region`. The caller sets up `out->file`,
// and releases it even after a failure.
tsw_status tsw_rewrite_model(const tsw_tflite *model, const tsw_platform *platform,
                             const tsw_fit_options *options, tsw_region *region, tsw_rewrite *out,
                             tsw_error *error);

#endif
