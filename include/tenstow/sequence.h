// One sequence's state: outputs that become inputs on the next run, such as a KV cache.
//
// It keeps each of the model's pairs whose input the caller has not set. A pair starts as zeros,
// and a cache with no positions. Setting the input takes that pair back: it then behaves as any
// other.
#ifndef TENSTOW_SEQUENCE_H
#define TENSTOW_SEQUENCE_H

#include "tenstow/tensor.h"

TSW_BEGIN_DECLS

// Part of its runner: use it from the thread that uses the runner. Every call accepts NULL.
typedef struct tsw_state tsw_state;

// How a pair is kept, from the cheapest.
typedef uint32_t tsw_state_scheme;
enum {
    TSW_STATE_NONE = 0,        // The tensor is not in a pair.
    TSW_STATE_IN_PLACE = 1,    // One buffer, with room to spare, which the operator updates.
    TSW_STATE_ROTATING = 2,    // The output goes where an earlier layer's input was.
    TSW_STATE_TWO_BUFFERS = 3, // Input and output change places after each run.
    TSW_STATE_COPIED = 4,      // Its next shape is not known, so it is copied out of the arena.
};

// Back to the start, giving the memory back. Also clears the effects of a failed run.
TSW_API void tsw_state_reset(tsw_state *state);

// Copies `tensor` in as the next run's input `name`, where zeros are not the right start.
TSW_API tsw_status tsw_state_set(tsw_state *state, const char *name, const tsw_tensor *tensor,
                                 tsw_error *error);

// Forgets all but the first `length` positions. Refused, changing nothing, if some pair is not a
// cache that keeps every position.
TSW_API tsw_status tsw_state_truncate(tsw_state *state, int64_t length, tsw_error *error);

// The positions that have been fed since the last reset.
TSW_API int64_t tsw_state_length(const tsw_state *state);
// The memory that it has touched, spare buffers included.
TSW_API uint64_t tsw_state_bytes(const tsw_state *state);
// For either end of a pair, by registry id. A run may show that a cheaper or dearer one applies.
TSW_API tsw_state_scheme tsw_state_scheme_of(const tsw_state *state, uint32_t id);
TSW_API const char *tsw_state_scheme_name(tsw_state_scheme scheme);

TSW_END_DECLS
#endif
