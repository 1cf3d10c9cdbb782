// One run of a model at a time: its engine, binding, arena, inputs, outputs and statistics.
//
// A call to run lies between tsw_context_begin and tsw_context_end, and may run the engine any
// number of times. For each, its driver stages `tensors`, changes them as it needs, and executes.
// At the end it publishes the outputs. tsw_context_run is the plainest driver; slicing and state
// are the others.
#ifndef TENSTOW_RUN_CONTEXT_H
#define TENSTOW_RUN_CONTEXT_H

#include "memory/arena.h"
#include "model/model.h"
#include "run/watch.h"
#include "tenstow/binding.h"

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
    atomic_bool lent;  // The caller has been given a pointer to `output`.
} tsw_port;

typedef struct tsw_context {
    tsw_allocator allocator;
    tsw_model *model; // Of which it holds a count.
    const tsw_registry *registry;
    tsw_engine *engine;
    tsw_map *map;
    tsw_binding *binding;
    tsw_arena *arena;
    tsw_watch watch;

    tsw_port *ports;
    tsw_tensor *tensors; // For each port, what a run of the engine binds and then what it made.
    uint32_t port_count;
    bool returns_memory;
    bool map_is_current;   // It has the caller's inputs, and no output.
    uint64_t budget_bytes; // That the tiling of the run in progress should fit, or zero.
    tsw_runner_stats stats;
} tsw_context;

// See tsw_runner_options.
typedef struct tsw_context_options {
    const tsw_allocator *allocator;
    const tsw_context *partner;
    bool (*keep_going)(void *context);
    void *context;
    bool returns_memory;
} tsw_context_options;

tsw_status tsw_context_create(tsw_model *model, const tsw_context_options *options,
                              tsw_context **out_context, tsw_error *error);
void tsw_context_destroy(tsw_context *context); // Accepts NULL.

// Takes the arena's turn and drops the last outputs. Ending with a failure drops the new ones.
tsw_status tsw_context_begin(tsw_context *context, tsw_error *error);
void tsw_context_end(tsw_context *context, tsw_status status);

// Runs once on all of the caller's inputs, and publishes.
tsw_status tsw_context_run(tsw_context *context, tsw_error *error);

// Sets `tensors` to the caller's inputs, and no output.
void tsw_context_stage(tsw_context *context);
// Fails for an input of the registry's that is empty in `tensors`.
tsw_status tsw_context_check_inputs(const tsw_context *context, tsw_error *error);
// Executing is these two. A failure of the first has touched no tensor's bytes. The second fills in
// the outputs in `tensors` that were empty.
tsw_status tsw_context_bind(tsw_context *context, tsw_error *error);
tsw_status tsw_context_run_engine(tsw_context *context, tsw_error *error);
// Gives each port that has no output yet the one in `tensors`.
tsw_status tsw_context_publish(tsw_context *context, tsw_error *error);
void tsw_context_drop_outputs(tsw_context *context);

// Drops the plan and gives the arena back. Only between tsw_context_begin and tsw_context_end.
void tsw_context_start_afresh(tsw_context *context);

// These are in ports.c.

// As tsw_runner_set_input_at, for an `id` that is an input's.
tsw_status tsw_context_set_input(tsw_context *context, uint32_t id, const tsw_tensor *tensor,
                                 tsw_error *error);
const tsw_tensor *tsw_context_input(const tsw_context *context, uint32_t id);  // Or NULL.
const tsw_tensor *tsw_context_output(const tsw_context *context, uint32_t id); // Or NULL.
// An owner of `view`'s elements: of the same bytes if they are in a block, or else of a copy.
tsw_status tsw_context_own(tsw_context *context, const tsw_tensor *view, tsw_tensor *out_owner,
                           tsw_error *error);
// An owner on the arena's pool.
tsw_status tsw_context_allocate(tsw_context *context, tsw_tensor *tensor, tsw_dtype dtype,
                                tsw_shape shape, tsw_error *error);
bool tsw_tensor_same_view(const tsw_tensor *a, const tsw_tensor *b);

// As tsw_runner_fill_inputs. It is in seeded_inputs.c.
tsw_status tsw_context_fill_inputs(tsw_context *context, const tsw_extent *extents, size_t count,
                                   uint64_t seed, tsw_error *error);

#endif
