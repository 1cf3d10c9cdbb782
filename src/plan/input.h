// Reading a caller's problem: whether it is well formed, and what each buffer holds and when.
#ifndef TENSTOW_PLAN_INPUT_H
#define TENSTOW_PLAN_INPUT_H

#include "base/roots.h"
#include "tenstow/problem.h"

// No size, offset, alignment or arena is above this, so the sum of any two fits 64 bits.
#define TSW_MOST_BYTES ((uint64_t)INT64_MAX)

typedef struct tsw_input {
    const tsw_problem *problem;
    tsw_root *roots;     // One for each buffer, or NULL when none is inside another.
    uint32_t most_holds; // Of all buffers together.
} tsw_input;

// On success the caller frees `roots`.
tsw_status tsw_input_read(tsw_input *input, const tsw_problem *problem,
                          const tsw_allocator *allocator, tsw_error *error);

// The outermost buffer that a buffer lies inside, or itself, and its offset in that.
static inline tsw_root tsw_input_root(const tsw_input *input, uint32_t buffer) {
    return input->roots ? input->roots[buffer] : (tsw_root){0, buffer};
}

// During the steps [lower, upper), the bytes [begin, end) are in use.
typedef tsw_gap tsw_hold;

// Writes a buffer's holds, none of them empty, as if it lay at `offset`. Returns how many: at most
// one more than twice its gaps.
uint32_t tsw_input_holds(const tsw_input *input, uint32_t buffer, uint64_t offset, tsw_hold *out);

// How messages name a buffer: its name in quotes, or else its index.
typedef struct tsw_buffer_label {
    char text[128];
} tsw_buffer_label;
tsw_buffer_label tsw_input_label(const tsw_problem *problem, uint32_t buffer);
#define TSW_BUFFER(problem, buffer) tsw_input_label(problem, buffer).text

#endif
