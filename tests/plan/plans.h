// Larger problems for the tests, and short ways to plan them.
#ifndef TENSTOW_TESTS_PLAN_PLANS_H
#define TENSTOW_TESTS_PLAN_PLANS_H

#include "base/arith.h"
#include "oracle.h"
#include "support/check.h"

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

#endif
