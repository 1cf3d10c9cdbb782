// An ONNX model on ONNX Runtime, running out of one planned arena.
#ifndef TENSTOW_RUNNER_H
#define TENSTOW_RUNNER_H

#include "tenstow/registry.h"
#include "tenstow/tensor.h"

TSW_BEGIN_DECLS

// Use a runner from one thread at a time. Separate runners may run in parallel.
typedef struct tsw_runner tsw_runner;

// Zero means the default in every field.
typedef struct tsw_runner_options {
    uint32_t struct_size;
    uint32_t threads;    // Within an operator. Default: the engine's choice.
    const char *library; // The path of ONNX Runtime's shared library.
    const tsw_allocator *allocator;
} tsw_runner_options;

typedef struct tsw_runner_stats {
    uint64_t arena_bytes;
    uint64_t lower_bound_bytes;
    uint64_t unplanned_allocations; // In the last run.
} tsw_runner_stats;

TSW_API tsw_status tsw_runner_open(const char *path, const tsw_runner_options *options,
                                   tsw_runner **out_runner, tsw_error *error);
TSW_API void tsw_runner_destroy(tsw_runner *runner); // Accepts NULL.

// The model's inputs and outputs. Borrowed. Its ids are the ones that the calls below take.
TSW_API const tsw_registry *tsw_runner_registry(const tsw_runner *runner);

// Keeps a view of `tensor` for every later run, so its bytes must outlive them or the next call.
TSW_API tsw_status tsw_runner_set_input(tsw_runner *runner, const char *name,
                                        const tsw_tensor *tensor, tsw_error *error);
TSW_API tsw_status tsw_runner_set_input_at(tsw_runner *runner, uint32_t id,
                                           const tsw_tensor *tensor, tsw_error *error);

TSW_API tsw_status tsw_runner_run(tsw_runner *runner, tsw_error *error);

// An output of the last run, borrowed until the next. NULL if there is no such output.
TSW_API const tsw_tensor *tsw_runner_output(const tsw_runner *runner, const char *name);
TSW_API const tsw_tensor *tsw_runner_output_at(const tsw_runner *runner, uint32_t id);

TSW_API const tsw_runner_stats *tsw_runner_get_stats(const tsw_runner *runner); // Borrowed.

TSW_END_DECLS
#endif
