// The planning problem in a file of any kind: CSV, a plan's JSON, a TFLite or Circle model, or an
// ONNX model, which is run once to record what it allocates.
#ifndef TENSTOW_WORKLOAD_H
#define TENSTOW_WORKLOAD_H

#include "tenstow/micro.h"
#include "tenstow/plan.h"
#include "tenstow/runner.h"

TSW_BEGIN_DECLS

// Use a workload from one thread at a time.
typedef struct tsw_workload tsw_workload;

// Zero means the default in every field. One that does not apply to the file is TSW_ERR_ARGUMENT.
typedef struct tsw_workload_options {
    uint32_t struct_size;
    uint32_t extent_count;
    const tsw_extent *extents; // For an ONNX model: the dimensions to run it at.
    const char *kernels;       // For a TFLite model: a name that tsw_kernels_parse knows.
    uint64_t alignment;        // On top of the file's own.
    const char *library;       // The path of ONNX Runtime's shared library, should it be needed.
    const tsw_allocator *allocator;
    bool (*keep_going)(void *context); // While an ONNX model runs: see tsw_runner_options.
    void *context;
    bool ignore_offsets; // Otherwise a table's offsets pin its buffers.
    const char *target;  // For a TFLite model: the name of a chip that tsw_target_parse knows.
    bool no_tiling;      // For an ONNX model: record the whole graph.
} tsw_workload_options;

// What tiling did to the run of an ONNX model.
typedef struct tsw_workload_tiling {
    uint32_t regions;     // Zero if the graph ran whole.
    bool is_foreseen;     // The whole graph would have needed over 2 GiB, and was not run.
    uint64_t whole_bytes; // The arena without tiling.
    // The largest tensor that stays whole at the peak, and the type of the operator that stops
    // further tiling there. NULL if the run is too small to tile, or its shapes cannot be foreseen.
    const char *peak_tensor, *peak_operator;
} tsw_workload_tiling;

typedef struct tsw_workload_result {
    tsw_verdict verdict;
    uint32_t pinned;      // Buffers whose offsets came from the file.
    uint64_t arena_bytes; // Of the best plan found, even one that does not fit.
    uint64_t lower_bound_bytes;
    int64_t peak_step;
    double plan_seconds;
    bool hints_kept; // Hints are kept together, when that costs nothing or fits the capacity.
} tsw_workload_result;

// `options` may be NULL. Messages start with the path.
TSW_API tsw_status tsw_workload_open(const char *path, const tsw_workload_options *options,
                                     tsw_workload **out_workload, tsw_error *error);
TSW_API void tsw_workload_destroy(tsw_workload *workload); // Accepts NULL.

// "best", "quick", "wic", "first-fit" or "bump".
TSW_API tsw_status tsw_workload_strategy(const char *name, tsw_strategy *out_strategy,
                                         tsw_error *error);

// As tsw_plan_create, and may be called again. `out_result` is also set after TSW_ERR_NO_FIT, whose
// message names the buffers at the peak, and after TSW_ERR_INVALID_PLAN: pins that cannot hold.
TSW_API tsw_status tsw_workload_plan(tsw_workload *workload, const tsw_plan_options *options,
                                     tsw_workload_result *out_result, tsw_error *error);

// For the writers and reports, with the offsets of the last plan, if any. Borrowed until the next.
TSW_API const tsw_table *tsw_workload_table(const tsw_workload *workload);
// The same table, after that of the whole graph if a tiled run was recorded beside it.
TSW_API const tsw_table *tsw_workload_layouts(tsw_workload *workload, uint32_t *out_count);
// NULL unless the file is an ONNX model.
TSW_API const tsw_workload_tiling *tsw_workload_get_tiling(const tsw_workload *workload);
// What TFLite Micro needs for the file as it is. NULL unless that is a TFLite or Circle model.
TSW_API const tsw_micro_needs *tsw_workload_micro_needs(const tsw_workload *workload);

TSW_SIZED(tsw_workload_open, tsw_workload_options,
          (const char *path, const tsw_workload_options *options, tsw_workload **out_workload,
           tsw_error *error),
          (path, options, out_workload, error))
#define tsw_workload_open tsw_workload_open_sized
TSW_SIZED(tsw_workload_plan, tsw_plan_options,
          (tsw_workload * workload, const tsw_plan_options *options,
           tsw_workload_result *out_result, tsw_error *error),
          (workload, options, out_result, error))
#define tsw_workload_plan tsw_workload_plan_sized

TSW_END_DECLS
#endif
