// The ways to keep a pair, each in a file of its own, and the choice among them.
#ifndef TENSTOW_STATE_SCHEMES_H
#define TENSTOW_STATE_SCHEMES_H

#include "state/slot.h"

typedef struct tsw_scheme_ops {
    const char *name;
    tsw_state_phase phase; // That a run with it is in, if the slot has contents.
    // Before the run, with `next` set: sets the slot's room and its `target`.
    tsw_status (*place)(const tsw_state *state, tsw_state_slot *slot, tsw_error *error);
    // After a good run: makes `output` the slot's contents.
    tsw_status (*store)(const tsw_state *state, tsw_state_slot *slot, const tsw_tensor *output,
                        tsw_error *error);
} tsw_scheme_ops;

extern const tsw_scheme_ops tsw_scheme_in_place, tsw_scheme_rotating, tsw_scheme_two_buffers,
    tsw_scheme_copied;

const tsw_scheme_ops *tsw_scheme_get(tsw_state_scheme scheme); // Not for TSW_STATE_NONE.

// The scheme that the next run can use if the caller sets none of the pairs' inputs.
tsw_state_scheme tsw_scheme_choose(const tsw_state *state, const tsw_state_slot *slot);

// A cache that is updated in place gains room in steps, as the operator's scratch space does too.
enum { TSW_ROOM_STEP = 256 };
int64_t tsw_in_place_room(const tsw_pair *pair, int64_t length);

#endif
