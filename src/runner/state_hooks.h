// What a runner calls to keep state. Every `state` may be NULL, and then nothing happens.
#ifndef TENSTOW_RUNNER_STATE_HOOKS_H
#define TENSTOW_RUNNER_STATE_HOOKS_H

#include "tenstow/onnx.h"
#include "tenstow/state.h"

// Adds to `registry` the pairs in `pairs` ("OUTPUT=INPUT", ending in NULL; may be NULL) and those
// with the usual names. Gives NULL if there are none. Borrows `registry`, but not `onnx`.
tsw_status tsw_state_create(tsw_registry *registry, const tsw_onnx *onnx, const char *const *pairs,
                            const tsw_allocator *allocator, tsw_state **out_state,
                            tsw_error *error);
void tsw_state_destroy(tsw_state *state);

// `tensors` is this run's own array of views, by registry id: the inputs that the caller has set,
// and all else empty. Fills in the state's inputs, and the outputs that must be written in a given
// place with a given shape. The engine allocates the outputs that stay empty.
tsw_status tsw_state_begin(tsw_state *state, tsw_tensor *tensors, tsw_error *error);

// Follows every successful begin. After a good run, `tensors` also holds every output; those of
// the state may be pointed elsewhere.
tsw_status tsw_state_commit(tsw_state *state, tsw_tensor *tensors, tsw_error *error);

// Follows it instead when the run did not succeed. `ran` says whether the engine was started.
// True asks for one more try from begin, because a guess at an output's shape may be the cause.
bool tsw_state_abort(tsw_state *state, bool ran);

// For trial runs: a new state stands in until tsw_state_restore.
tsw_status tsw_state_set_aside(tsw_state *state, tsw_error *error);
// Makes the stand-in pretend, in next to no memory, that it holds `length` positions before each
// run. Outputs are then meaningless, and tsw_state_bytes says what the real state would take.
void tsw_state_rehearse(tsw_state *state, int64_t length);
void tsw_state_restore(tsw_state *state);

#endif
