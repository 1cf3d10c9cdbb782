// Larger problems for the tests, and short ways to plan them.
#ifndef TENSTOW_TESTS_PLAN_PLANS_H
#define TENSTOW_TESTS_PLAN_PLANS_H

#include "base/arith.h"
#include "oracle.h"
#include "support/check.h"

enum { LARGE = 3000 };

// Lower, upper and size.
#define BUFFER(first, end, bytes) .lower = (first), .upper = (end), .size_bytes = (bytes)
#define PINNED(at) .placement = TSW_PLACE_PINNED, .offset = (at)
#define INSIDE(of, at) .placement = TSW_PLACE_INSIDE, .parent = (of), .offset = (at)
#define PROBLEM(array) .buffers = (array), .buffer_count = TSW_LENGTH(array)

static inline tsw_plan *plan_of(const tsw_problem *problem, tsw_plan_options options) {
    tsw_plan *plan;
    tsw_error error;
    assert_ok(tsw_plan_create(problem, &options, &plan, &error));
    return plan;
}

static inline uint64_t arena_of(const tsw_problem *problem, tsw_plan_options options) {
    tsw_plan *plan = plan_of(problem, options);
    uint64_t arena = tsw_plan_arena_bytes(plan);
    tsw_plan_destroy(plan);
    return arena;
}

// Cuts a full arena of 4096 bytes into pinwheels, until there are nearly `most` buffers. One in
// `thinning`, if that is not zero, is then halved, which hides the solution.
static inline tsw_problem full_arena(tsw_buffer *buffers, uint32_t most, uint64_t seed,
                                     uint32_t thinning) {
    uint32_t count = 1;
    buffers[0] = (tsw_buffer){BUFFER(0, 1 << 20, 4096)};
    while (count + 4 <= most) {
        tsw_buffer *cut = &buffers[random_below(&seed, count)];
        int64_t lower = cut->lower, upper = cut->upper;
        uint32_t size = (uint32_t)cut->size_bytes, length = (uint32_t)(upper - lower);
        if (size < 64 || length < 64) continue;
        int64_t early = lower + 1 + random_below(&seed, length / 2 - 1);
        int64_t late = upper - 1 - random_below(&seed, length / 2 - 1);
        uint32_t low = 1 + random_below(&seed, size / 2 - 1);
        uint32_t high = size - 1 - random_below(&seed, size / 2 - 1);
        *cut = (tsw_buffer){BUFFER(early, late, high - low)};
        buffers[count++] = (tsw_buffer){BUFFER(lower, late, low)};
        buffers[count++] = (tsw_buffer){BUFFER(late, upper, high)};
        buffers[count++] = (tsw_buffer){BUFFER(early, upper, size - high)};
        buffers[count++] = (tsw_buffer){BUFFER(lower, early, size - low)};
    }
    for (uint32_t i = 1; thinning && i < count; i++)
        if (!random_below(&seed, thinning)) buffers[i].size_bytes /= 2;
    return (tsw_problem){.buffers = buffers, .buffer_count = count};
}

static inline tsw_problem scattered(tsw_buffer *buffers, uint32_t count, uint64_t seed,
                                    uint32_t longest) {
    for (uint32_t i = 0; i < count; i++) {
        int64_t lower = random_below(&seed, count), length = 1 + random_below(&seed, longest);
        buffers[i] = (tsw_buffer){BUFFER(lower, lower + length, 1 + random_below(&seed, 1 << 16))};
    }
    return (tsw_problem){.buffers = buffers, .buffer_count = count};
}

// Problems that take every subsolver, and more than a little effort. `buffers` has room for LARGE.
static inline tsw_problem hard(tsw_buffer *buffers, int kind) {
    static tsw_gap gaps[100];
    tsw_problem problem = kind == 3 ? scattered(buffers, 2200, 5, 200)
                                    : full_arena(buffers, kind == 4 ? 37 : 300, 7, 20);
    for (uint32_t i = 0; i < problem.buffer_count; i++) {
        tsw_buffer *buffer = &buffers[i];
        if (kind == 1) buffer->alignment = 1 + i % 3;
        if (kind == 1 && i == 100) *buffer = (tsw_buffer){BUFFER(30000, 600000, 9), PINNED(700)};
        if ((kind != 2 && kind != 4) || i % 4) continue;
        gaps[problem.gap_count] =
            (tsw_gap){buffer->upper - 1, buffer->upper, buffer->size_bytes / 8, buffer->size_bytes};
        buffer->first_gap = problem.gap_count++;
        buffer->gap_count = 1;
    }
    problem.gaps = gaps;
    return problem;
}

#endif
