// A sequence that pretends, in next to no memory, to hold any number of positions, so that a run at
// that length can be measured. Every input is zeros, every output goes to one scratch buffer, and
// the results are meaningless.
#ifndef TENSTOW_STATE_REHEARSAL_H
#define TENSTOW_STATE_REHEARSAL_H

#include "state/state.h"

// Set `real`; zero the rest.
typedef struct tsw_rehearsal {
    const tsw_state *real; // Where it has contents, their shapes are used.
    tsw_growing zeros, scratch;
    uint64_t state_bytes;   // What a real sequence would take after the last run.
    uint64_t adopted_bytes; // The part of that which the run made as outputs, outside its arena.
} tsw_rehearsal;

// Makes the new sequence `state` hold `length` positions before each run. `rehearsal` must last as
// long as it does.
void tsw_rehearsal_set(tsw_rehearsal *rehearsal, tsw_state *state, int64_t length);

// The two halves of tsw_state_run. Without `guess`, the engine allocates the outputs.
tsw_status tsw_rehearsal_place(tsw_state *state, tsw_tensor *tensors, bool guess, tsw_error *error);
void tsw_rehearsal_store(tsw_state *state, const tsw_tensor *tensors);

#endif
