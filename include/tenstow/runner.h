// An ONNX model on ONNX Runtime, running out of one planned arena.
//
// The first run is recorded and planned, and later runs are served from the plan. A run that the
// plan does not cover is as right as any other, and the plan is then remade.
#ifndef TENSTOW_RUNNER_H
#define TENSTOW_RUNNER_H

#include "tenstow/model.h"
#include "tenstow/problem.h"
#include "tenstow/process.h"
#include "tenstow/run.h"

TSW_BEGIN_DECLS

// Use a runner from one thread at a time: setting an input, running or taking an output while
// another thread does is TSW_ERR_BUSY. Separate runners may run in parallel, even on one model.
typedef struct tsw_runner tsw_runner;

// Zero means the default in every field. Nothing is borrowed past the call but `context`.
typedef struct tsw_runner_options {
    uint32_t struct_size;
    uint32_t threads;               // See tsw_model_options.
    const char *library;            // See tsw_model_options.
    const tsw_allocator *allocator; // See tsw_model_options. Default: the model's.

    // Run in slices of this dimension, which must be the outer one of the inputs that have it.
    // "batch" also stands for an outer dimension of another name, or of none. A model whose rows
    // are not proved independent is TSW_ERR_UNSUPPORTED.
    const char *split;
    // For the arena and the outputs. With `split`, the fastest slice that fits is used. A run that
    // cannot fit is TSW_ERR_NO_FIT, and the stats then have `needed_bytes`.
    uint64_t budget_bytes;

    // Take turns with this runner in one arena: to run while it runs is TSW_ERR_BUSY. Outputs stay
    // valid through each other's runs, and the runners may be destroyed in any order. The arena
    // keeps the allocator of the first.
    tsw_runner *share_arena;

    const char *const *state; // See tsw_model_options.

    // Called during a run, on the thread that asked for it, about every 50 ms. Return false to stop
    // the run before its next operator, with TSW_ERR_CANCELLED.
    bool (*keep_going)(void *context);
    void *context;

    // For the rest, see tsw_model_options.
    bool copy_weights, last_logits;
    uint64_t weight_budget_bytes;
    bool keep_state;
    uint64_t tile_bytes;
    bool no_tiling;

    // Give a large arena back to the system after each run, and each output's pages when it is
    // released. The next run then pays for new pages. For a program that runs models in turn.
    bool returns_memory;
} tsw_runner_options;

// Opens a model and gives it one runner. `options` may be NULL.
TSW_API tsw_status tsw_runner_open(const char *path, const tsw_runner_options *options,
                                   tsw_runner **out_runner, tsw_error *error);
// One more runner on an open model, from any thread. The options that concern a model must be zero.
TSW_API tsw_status tsw_runner_create(tsw_model *model, const tsw_runner_options *options,
                                     tsw_runner **out_runner, tsw_error *error);
TSW_API void tsw_runner_destroy(tsw_runner *runner); // Accepts NULL.

TSW_API tsw_model *tsw_runner_model(const tsw_runner *runner); // Borrowed.
// Borrowed. It describes the inputs that have defaults too, and the shapes that it has inferred.
TSW_API const tsw_engine *tsw_runner_engine(const tsw_runner *runner);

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

// Gives data that depends only on `seed` to every input that is not set, state included. Shapes
// come from `extents` and from the inputs that are set; TSW_ERR_NOT_FOUND lists the extents
// still missing. Floats lie in [-1, 1), masks are 1, and other integers of 32 bits or more are 0 or
// 1, which is safe as an index.
TSW_API tsw_status tsw_runner_fill_inputs(tsw_runner *runner, const tsw_extent *extents,
                                          size_t count, uint64_t seed, tsw_error *error);

TSW_API tsw_status tsw_runner_run(tsw_runner *runner, tsw_error *error);

// From any thread: makes the run in progress, if there is one, return TSW_ERR_CANCELLED.
TSW_API void tsw_runner_cancel(tsw_runner *runner);

// An output of the last run, borrowed until the next. NULL if there is no such output, or if that
// run failed. A reset of the state takes with it those of its outputs that have not been asked for.
TSW_API const tsw_tensor *tsw_runner_output(const tsw_runner *runner, const char *name);
TSW_API const tsw_tensor *tsw_runner_output_at(const tsw_runner *runner, uint32_t id);

// Makes `out_tensor` an owner of an output of the last run, which no later run changes. Only state
// is copied. Release it from any thread, even after the runner is gone; its `name` is NULL.
TSW_API tsw_status tsw_runner_take_output(tsw_runner *runner, uint32_t id, tsw_tensor *out_tensor,
                                          tsw_error *error);

// Lets go of the last run's outputs, as the next run would. Those that were taken stay.
TSW_API tsw_status tsw_runner_drop_outputs(tsw_runner *runner, tsw_error *error);

TSW_API const tsw_runner_stats *tsw_runner_get_stats(const tsw_runner *runner); // Borrowed.

// The allocations that the plan serves, in order, and their offsets; `out_offsets` may be NULL.
// A step is one allocation or release. Borrowed until the next run, and empty before the first.
TSW_API tsw_problem tsw_runner_problem(const tsw_runner *runner, const uint64_t **out_offsets);

// Drops the plan and gives the arena back, so that the next run is planned for its shapes alone.
TSW_API void tsw_runner_forget_plan(tsw_runner *runner);

TSW_SIZED(tsw_runner_open, tsw_runner_options,
          (const char *path, const tsw_runner_options *options, tsw_runner **out_runner,
           tsw_error *error),
          (path, options, out_runner, error))
#define tsw_runner_open tsw_runner_open_sized
TSW_SIZED(tsw_runner_create, tsw_runner_options,
          (tsw_model * model, const tsw_runner_options *options, tsw_runner **out_runner,
           tsw_error *error),
          (model, options, out_runner, error))
#define tsw_runner_create tsw_runner_create_sized

TSW_END_DECLS
#endif
