#ifndef TENSTOW_WORKLOAD_WORKLOAD_H
#define TENSTOW_WORKLOAD_WORKLOAD_H

#include "tenstow/file.h"
#include "tenstow/workload.h"
#include "workload/trace.h"

struct tsw_workload {
    tsw_allocator allocator;
    tsw_table table;      // Borrows from whichever of the sources below is in use.
    const uint64_t *pins; // The file's offsets, unless they are ignored.
    tsw_plan *plan;

    tsw_file file;
    tsw_table *rows;
    tsw_tflite *model;
    tsw_micro *micro;
    tsw_runner *runner, *whole_runner; // The second only beside a tiled run.
    tsw_trace trace;
    tsw_workload_tiling tiling;
    tsw_table layouts[2];
    char title[640];
    char path[];
};

// Fills in the table and the tiling, for an ONNX model.
tsw_status tsw_workload_record(tsw_workload *w, const tsw_workload_options *options,
                               tsw_error *error);

#endif
