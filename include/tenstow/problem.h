// What the planner solves: buffers with sizes and lifetimes. Plain data that the caller owns.
#ifndef TENSTOW_PROBLEM_H
#define TENSTOW_PROBLEM_H

#include "tenstow/allocator.h"

TSW_BEGIN_DECLS

// During the steps [lower, upper) a buffer holds only its bytes [begin, end): none if equal.
typedef struct tsw_gap {
    int64_t lower, upper;
    uint64_t begin, end;
} tsw_gap;

typedef uint32_t tsw_placement;
enum {
    TSW_PLACE_FREE = 0,   // The planner chooses.
    TSW_PLACE_PINNED = 1, // At `offset` in the arena.
    // At `offset` within buffer `parent`, which it must not overhang and which may itself be inside
    // another. Such a family moves as one. Its members may overlap each other, and at each step it
    // holds the bytes of those alive: a parent with an empty lifetime only groups its children.
    TSW_PLACE_INSIDE = 2,
};

// Sizes, offsets and alignments are below 2^63. An arena covers every buffer, alive or not.
typedef struct tsw_buffer {
    int64_t lower, upper; // Alive during the steps [lower, upper).
    uint64_t size_bytes;
    uint64_t alignment; // Its offset is a multiple of this. Zero means 1.
    uint64_t offset;    // See tsw_placement.
    tsw_placement placement;
    uint32_t parent;
    uint32_t first_gap, gap_count; // A range of the problem's gaps, disjoint and in step order.
} tsw_buffer;

typedef struct tsw_problem {
    const tsw_buffer *buffers;
    uint32_t buffer_count;
    uint32_t gap_count;
    const tsw_gap *gaps;
    const char *const *names; // One for each buffer, for messages and reports. May be NULL.
    uint64_t alignment;       // Applies to every buffer that is not inside another. Zero means 1.
} tsw_problem;

// A buffer, and the bytes that it holds at some step.
typedef struct tsw_holder {
    uint64_t bytes;
    uint32_t buffer;
} tsw_holder;

// The most bytes alive at once, which no arena can go below, and the first step that has them.
// `out_step` may be NULL.
TSW_API tsw_status tsw_problem_lower_bound(const tsw_problem *problem,
                                           const tsw_allocator *allocator, uint64_t *out_bytes,
                                           int64_t *out_step, tsw_error *error);

// Checks offsets from any tool, one for each buffer. Returns TSW_ERR_INVALID_PLAN, naming the
// buffers and the step, for an overlap, a broken alignment or placement, or an arena above a
// nonzero `capacity_bytes`. `out_arena_bytes` may be NULL.
TSW_API tsw_status tsw_problem_verify(const tsw_problem *problem, const uint64_t *offsets,
                                      uint64_t capacity_bytes, const tsw_allocator *allocator,
                                      uint64_t *out_arena_bytes, tsw_error *error);

TSW_END_DECLS
#endif
