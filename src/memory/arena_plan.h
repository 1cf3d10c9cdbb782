// What a run allocated, and the plan that is made from it.
#ifndef TENSTOW_MEMORY_ARENA_PLAN_H
#define TENSTOW_MEMORY_ARENA_PLAN_H

#include "base/alloc.h"
#include "tenstow/problem.h"

#define TSW_ALIVE UINT32_MAX
#define TSW_OUTSIDE UINT64_MAX

// Each allocation and each release is one step.
typedef struct tsw_record {
    char *address;
    uint64_t bytes;
    uint32_t born, died; // `died` is TSW_ALIVE for a block that has not been released.
} tsw_record;

typedef struct tsw_recording {
    TSW_ARRAY(tsw_record) records;
    uint32_t steps;
} tsw_recording;

// Whether two runs allocated and released in the same order, whatever the sizes.
bool tsw_recording_same_order(const tsw_recording *a, const tsw_recording *b);

// `two` and `one` are runs in the same order, of two rows and of one. Gives `two` the sizes that
// `rows` rows would have, if each grows in a line.
void tsw_recording_extend(tsw_recording *two, const tsw_recording *one, uint64_t rows);

typedef struct tsw_slot {
    uint64_t offset; // Or TSW_OUTSIDE.
    uint64_t bytes;
} tsw_slot;

// A place for each record. Safe for a run only as long as that run keeps to `order`.
typedef struct tsw_arena_plan {
    tsw_slot *slots;
    uint32_t *order; // For each step, the slot that it takes or gives back.
    uint32_t slot_count, steps;
    tsw_problem problem; // Of the slots that are not outside.
    uint64_t *offsets;   // Of the problem's buffers.
    uint64_t arena_bytes, lower_bound_bytes;
    uint64_t total_bytes; // Of the slots that are not outside.
    tsw_region region;
} tsw_arena_plan;

typedef struct tsw_arena_plan_options {
    uint64_t alignment;
    bool survivors_outside; // Leave out the blocks that outlive the run.
    bool headroom;          // Give room to spare to the blocks that crept past their slots.
} tsw_arena_plan_options;

// Replaces `plan`, which starts as all zero but for `region.allocator`. If it has the recording's
// order, no slot gets smaller. It is unchanged on failure.
tsw_status tsw_arena_plan_remake(tsw_arena_plan *plan, const tsw_recording *recording,
                                 tsw_arena_plan_options options, tsw_error *error);
void tsw_arena_plan_clear(tsw_arena_plan *plan);

#endif
