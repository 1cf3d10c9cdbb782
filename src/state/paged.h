// Caches that are updated in place can share pages, and can lie side by side in a batch.
//
// Such a cache is a *strip* of positions for each head, with room after each. A *prefix* is a run
// of positions from every strip, in pages that never change again. It is mapped, read-only, into
// the strips of each state that starts with those positions, so the operator sees ordinary memory.
// A later fork adds a prefix that continues the first. Whatever can still change is private memory,
// so a process that forks cannot disturb its parent.
#ifndef TENSTOW_STATE_PAGED_H
#define TENSTOW_STATE_PAGED_H

#include "state/state.h"

// Whether it is in whole pages from the system, and every pair is such a cache, of known sizes.
bool tsw_state_is_paged(const tsw_state *state);

// The pages that `length` positions of a paged state take, apart from the first `shared`.
uint64_t tsw_paged_bytes(const tsw_state *state, int64_t length, int64_t shared);
// What any state has written, apart from its prefixes.
uint64_t tsw_state_own_bytes(const tsw_state *state);

// How many of its first `length` positions a fork would share and not copy.
int64_t tsw_state_shareable(const tsw_state *state, int64_t length);
// Gives the empty state `to` the first `length` positions of `from`. Any fewer than all must pass
// tsw_state_can_cut. `*prefix_bytes` counts each new prefix for as long as that lasts. After a
// failure `to` is empty.
tsw_status tsw_state_fork(tsw_state *to, tsw_state *from, int64_t length, uint64_t *prefix_bytes,
                          tsw_error *error);

// Moves a slot's contents to `target`, whose strips have `room` positions, and releases its old
// buffer. With NULL the slot gets a buffer of its own. A failure leaves it where it was.
tsw_status tsw_paged_move(const tsw_state *state, tsw_state_slot *slot, const tsw_growing *target,
                          int64_t room, tsw_error *error);

void tsw_paged_drop_prefix(tsw_state *state); // Once its buffers are released.

#endif
