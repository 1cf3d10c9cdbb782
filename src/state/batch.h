// Paged states, moved side by side so that one run adds a position to each.
//
// The batch is itself a state, with a row for each member. A member's slots are lent their row, so
// it remains a whole state that can be forked or run alone. Rows are copied when a state joins or
// fills the place of one that has left, and when the longest needs more room.
#ifndef TENSTOW_STATE_BATCH_H
#define TENSTOW_STATE_BATCH_H

#include "state/paged.h"

enum { TSW_MOST_ROWS = 256 };

// All zero at first.
typedef struct tsw_batch {
    tsw_state *state;               // To run.
    tsw_state *rows[TSW_MOST_ROWS]; // NULL where there is none.
    size_t capacity;                // The rows that its buffers have.
    int64_t room;
} tsw_batch;

// Makes `states`, which have contents, its first rows, in any order, with room for one more
// position. Other members go back to buffers of their own. After a failure each state can still run
// alone, unless it is spoiled.
tsw_status tsw_batch_arrange(tsw_batch *batch, const tsw_model *model, tsw_state *const *states,
                             size_t count, tsw_error *error);
// The row of a member, and otherwise TSW_MOST_ROWS.
size_t tsw_batch_find(const tsw_batch *batch, const tsw_state *state);
// Takes a state out if it is a member. Unless `keep`, it is reset. It is spoiled if memory runs
// out.
void tsw_batch_remove(tsw_batch *batch, tsw_state *state, bool keep);
void tsw_batch_release(tsw_batch *batch); // Once it has no members.

// Counts the position that a run has written into a member's row, or takes that run back.
void tsw_batch_set_length(tsw_state *member, int64_t length);
// Whether its next position makes a window drop older ones, so that the run cannot be repeated.
bool tsw_batch_evicts(const tsw_state *member);

#endif
