// Embedding tables: large weights of which a run reads a few rows.
//
// The system maps a file's pages in groups, so a few thousand scattered rows make a whole table
// resident. ONNX Runtime is therefore given these weights in a mapping of ours, which we can sweep.
#ifndef TENSTOW_ENGINES_ONNXRUNTIME_TABLES_H
#define TENSTOW_ENGINES_ONNXRUNTIME_TABLES_H

#include "base/alloc.h"
#include "engines/onnxruntime.h"
#include "engines/onnxruntime_library.h"

// Start from all zero. Release it after the session.
typedef struct tsw_tables {
    tsw_allocator allocator;
    tsw_file file;
    TSW_ARRAY(OrtValue *) values;
    double last_sweep;
} tsw_tables;

// Adds to `settings` the tables that lie in the model's own file.
tsw_status tsw_tables_share(tsw_tables *tables, const OrtApi *api, const OrtMemoryInfo *memory,
                            const tsw_ort_model *model, OrtSessionOptions *settings,
                            const tsw_allocator *allocator, tsw_error *error);
// Call it after each run. It does nothing if it swept a moment ago.
void tsw_tables_sweep(tsw_tables *tables);
void tsw_tables_release(tsw_tables *tables, const OrtApi *api);

#endif
