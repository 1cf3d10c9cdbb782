// Bytes that grow without being copied, and cost memory only as far as they are used.
#ifndef TENSTOW_RUNNER_STATE_BUFFER_H
#define TENSTOW_RUNNER_STATE_BUFFER_H

#include "tenstow/memory.h"

// All zero at first. With the default allocator it is whole pages from the system.
typedef struct state_buffer {
    tsw_span span;
    uint64_t used_bytes; // The most that was asked of it.
} state_buffer;

// Keeps the contents, but may move them.
tsw_status tsw_state_buffer_grow(const tsw_memory *memory, state_buffer *buffer, uint64_t bytes,
                                 tsw_error *error);
// The same for a buffer that is only ever read, and reads as zeros.
tsw_status tsw_state_buffer_grow_zeros(const tsw_memory *memory, state_buffer *buffer,
                                       uint64_t bytes, tsw_error *error);
void tsw_state_buffer_release(const tsw_memory *memory, state_buffer *buffer);

#endif
