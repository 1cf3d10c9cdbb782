#ifndef TENSTOW_WORKLOAD_WORKLOAD_H
#define TENSTOW_WORKLOAD_WORKLOAD_H

#include "tenstow/file.h"
#include "tenstow/workload.h"

struct tsw_workload {
    tsw_allocator allocator;
    tsw_table table;      // Borrows from whichever of the sources below is in use.
    const uint64_t *pins; // The file's offsets, unless they are ignored.
    tsw_plan *plan;

    tsw_file file;
    tsw_table *rows;
    tsw_tflite *model;
    tsw_micro *micro;
    tsw_runner *runner;
    char path[];
};

#endif
