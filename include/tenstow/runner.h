// An ONNX model on ONNX Runtime, running out of one planned arena.
//
// The first run is recorded and planned, and later runs are served from the plan. A run that the
// plan does not cover is as right as any other, and the plan is then remade.
#ifndef TENSTOW_RUNNER_H
#define TENSTOW_RUNNER_H

#include "tenstow/problem.h"
#include "tenstow/registry.h"
#include "tenstow/tensor.h"

TSW_BEGIN_DECLS

// Use a runner from one thread at a time: setting an input, running or taking an output while
// another thread does is TSW_ERR_BUSY. Separate runners may run in parallel.
typedef struct tsw_runner tsw_runner;

// Zero means the default in every field. Nothing is borrowed past the call but `context`.
typedef struct tsw_runner_options {
    uint32_t struct_size;
    uint32_t threads;    // Within an operator. Default: one for each core.
    const char *library; // The path of ONNX Runtime's shared library: see tsw_ort_options.
    // By default large blocks are whole pages from the system, and the rest comes from malloc.
    const tsw_allocator *allocator;

    // Run in slices of this dimension, which must be the outer one of the inputs that have it.
    // "batch" also stands for an outer dimension of another name, or of none. A model whose graph
    // or trial run shows that its rows affect each other is TSW_ERR_UNSUPPORTED.
    const char *split;
    // For the arena and the outputs. With `split`, the fastest slice that fits is used. A run that
    // cannot fit is TSW_ERR_NO_FIT, and the stats then have `needed_bytes`.
    uint64_t budget_bytes;

    // Take turns with this runner in one arena: to run while it runs is TSW_ERR_BUSY. Outputs stay
    // valid through each other's runs, and the runners may be destroyed in any order. The arena
    // keeps the allocator of the first.
    tsw_runner *share_arena;

    // Pairs beyond those with the usual names, as "OUTPUT=INPUT", ending in NULL. See state.h.
    const char *const *state;

    // Called on the running thread, between operators, about every 50 ms. Return false to stop the
    // run with TSW_ERR_CANCELLED.
    bool (*keep_going)(void *context);
    void *context;

    bool copy_weights; // See tsw_ort_options.
    bool last_logits;  // See tsw_onnx_stub_options.
} tsw_runner_options;

typedef struct tsw_runner_stats {
    uint64_t arena_bytes;           // Of the latest plan.
    uint64_t lower_bound_bytes;     // The most bytes alive at once in that plan.
    uint64_t unplanned_allocations; // In the last run.
    uint64_t outside_bytes;         // Of the last run's outputs that lie outside the arena.
    uint64_t plans;                 // Made so far.
    uint64_t slice_rows;            // In the last run's slices. Zero without `split`.
    uint64_t needed_bytes;          // With `split` or a budget: the least budget for the last run.
} tsw_runner_stats;

// `options` may be NULL.
TSW_API tsw_status tsw_runner_open(const char *path, const tsw_runner_options *options,
                                   tsw_runner **out_runner, tsw_error *error);
TSW_API void tsw_runner_destroy(tsw_runner *runner); // Accepts NULL.

// The model's inputs and outputs. Borrowed. Its ids are the ones that the calls below take.
TSW_API const tsw_registry *tsw_runner_registry(const tsw_runner *runner);
// The ids of the outputs, in the model's order. One that is also an input has the input's id.
TSW_API const uint32_t *tsw_runner_output_ids(const tsw_runner *runner, uint32_t *out_count);

// Keeps a view of `tensor` for every later run, so its bytes must outlive them or the next call.
// If it is a runner's output, or part of one, the bytes are kept alive and unchanged for you.
// NULL unsets the input.
TSW_API tsw_status tsw_runner_set_input(tsw_runner *runner, const char *name,
                                        const tsw_tensor *tensor, tsw_error *error);
TSW_API tsw_status tsw_runner_set_input_at(tsw_runner *runner, uint32_t id,
                                           const tsw_tensor *tensor, tsw_error *error);
TSW_API const tsw_tensor *tsw_runner_input_at(const tsw_runner *runner, uint32_t id); // Or NULL.

// A dimension's name and extent. "INPUT:AXIS" names a dimension that has no name.
typedef struct tsw_extent {
    const char *name;
    int64_t value;
} tsw_extent;

// Gives data that depends only on `seed` to every input that is not set, state included. Shapes
// come from `extents` and from the inputs that are set; the message lists whatever is still
// missing. Floats lie in [-1, 1), masks are 1, and other integers of 32 bits or more are 0 or 1,
// which is safe as an index.
TSW_API tsw_status tsw_runner_fill_inputs(tsw_runner *runner, const tsw_extent *extents,
                                          size_t count, uint64_t seed, tsw_error *error);

TSW_API tsw_status tsw_runner_run(tsw_runner *runner, tsw_error *error);

// From any thread: makes the run in progress, if there is one, return TSW_ERR_CANCELLED.
TSW_API void tsw_runner_cancel(tsw_runner *runner);

// An output of the last run, borrowed until the next. NULL if there is no such output, or if that
// run failed.
TSW_API const tsw_tensor *tsw_runner_output(const tsw_runner *runner, const char *name);
TSW_API const tsw_tensor *tsw_runner_output_at(const tsw_runner *runner, uint32_t id);

// Makes `out_tensor` an owner of an output of the last run, which no later run changes. Only state
// is copied. Release it from any thread, even after the runner is gone; its `name` is NULL.
TSW_API tsw_status tsw_runner_take_output(tsw_runner *runner, uint32_t id, tsw_tensor *out_tensor,
                                          tsw_error *error);

TSW_API const tsw_runner_stats *tsw_runner_get_stats(const tsw_runner *runner); // Borrowed.

// The allocations that the plan serves, in order, and their offsets; `out_offsets` may be NULL.
// A step is one allocation or release. Borrowed until the next run, and empty before the first.
TSW_API tsw_problem tsw_runner_problem(const tsw_runner *runner, const uint64_t **out_offsets);

// Drops the plan and gives the arena back, so that the next run is planned for its shapes alone.
TSW_API void tsw_runner_forget_plan(tsw_runner *runner);

// The most memory that this process has had resident, as the system counts it.
TSW_API uint64_t tsw_process_peak_bytes(void);

TSW_SIZED(tsw_runner_open, tsw_runner_options,
          (const char *path, const tsw_runner_options *options, tsw_runner **out_runner,
           tsw_error *error),
          (path, options, out_runner, error))
#define tsw_runner_open tsw_runner_open_sized

TSW_END_DECLS
#endif
