// The inside of a runner, for the files that drive it.
#ifndef TENSTOW_RUNNER_RUNNER_H
#define TENSTOW_RUNNER_RUNNER_H

#include <pthread.h>
#include <stdatomic.h>

#include "runner/arena.h"
#include "tenstow/binding.h"
#include "tenstow/onnx.h"
#include "tenstow/state.h"

// One of the engine's tensors. The registry's come first, under their ids, and then the inputs
// that have defaults. The map has the same ids.
typedef struct tsw_port {
    const char *name;
    tsw_dtype dtype;
    uint32_t engine_index;
    bool is_input;
    tsw_tensor input;  // The caller's view, or empty.
    void *held;        // The block that `input` lies in, of which we hold a count. May be NULL.
    tsw_tensor output; // Of the last run, or empty. An owner if the engine did not allocate it.
} tsw_port;

struct tsw_runner {
    tsw_allocator allocator;
    tsw_registry *registry;
    tsw_map *map;
    tsw_binding *binding;
    tsw_engine *engine;
    tsw_arena *arena;
    tsw_state *state;
    struct tsw_slicer *slicer; // With `split` or `budget_bytes`.

    tsw_port *ports;
    tsw_tensor *tensors; // For each port, what a run of the engine binds and then what it made.
    uint32_t *output_ids;
    uint32_t port_count, output_count;
    bool map_is_current; // It has the caller's inputs, and no output.
    tsw_runner_stats stats;

    atomic_bool busy, cancelled;
    bool (*keep_going)(void *context);
    void *context;
    bool in_run;
    pthread_t thread; // That runs.
    double next_poll;
};

typedef tsw_status tsw_model_visitor(void *context, const tsw_registry *registry,
                                     const tsw_onnx *onnx, tsw_error *error);

// As tsw_runner_open, but lends the model to `visit`, which may be NULL, before it is loaded.
tsw_status tsw_runner_open_with(const char *path, const tsw_runner_options *options,
                                tsw_model_visitor *visit, void *context, tsw_runner **out_runner,
                                tsw_error *error);

// Sets `tensors` to the caller's inputs, and no output.
void tsw_runner_stage(tsw_runner *runner);
// Runs the engine once on `tensors`, and fills in the outputs that were empty.
tsw_status tsw_runner_execute(tsw_runner *runner, tsw_error *error);
// Runs on all of the caller's inputs at once, with the state, and sets the ports' outputs.
tsw_status tsw_runner_run_whole(tsw_runner *runner, tsw_error *error);
// Fails for an input of the registry's that is empty in `tensors`.
tsw_status tsw_runner_check_inputs(const tsw_runner *runner, tsw_error *error);
// Gives each port that has no output yet the one in `tensors`.
tsw_status tsw_runner_publish(tsw_runner *runner, tsw_error *error);
void tsw_runner_drop_outputs(tsw_runner *runner);

// An owner of `view`'s elements: of the same bytes if they are in a block, or else of a copy.
tsw_status tsw_runner_own(tsw_runner *runner, const tsw_tensor *view, tsw_tensor *out_owner,
                          tsw_error *error);
// An owner on the runner's pool.
tsw_status tsw_runner_allocate(tsw_runner *runner, tsw_tensor *tensor, tsw_dtype dtype,
                               tsw_shape shape, tsw_error *error);

#endif
