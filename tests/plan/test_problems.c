// What a problem may say, and the messages for what it may not.
#include "plans.h"

#define MOST ((uint64_t)INT64_MAX)

static void expect_refusal(tsw_problem problem, tsw_status status, const char *words) {
    tsw_error error;
    tsw_plan *plan;
    assert_fails(tsw_plan_create(&problem, NULL, &plan, &error), status, words);
    assert_null(plan);
}

#define REFUSES(status, words, ...)                                                                \
    do {                                                                                           \
        tsw_buffer given[] = {__VA_ARGS__};                                                        \
        expect_refusal((tsw_problem){PROBLEM(given)}, status, words);                              \
    } while (0)

TEST(malformed_buffers_are_refused) {
    REFUSES(TSW_ERR_ARGUMENT, "buffer #0: its lifetime [5, 3) ends before", {BUFFER(5, 3, 1)});
    REFUSES(TSW_ERR_ARGUMENT, "unknown placement 7", {.placement = 7});
    REFUSES(TSW_ERR_ARGUMENT, "parent #4 does not exist", {INSIDE(4, 0)});
    REFUSES(TSW_ERR_ARGUMENT, "buffer #1: it ends at byte 9 of its parent #0, which has only 8",
            {BUFFER(0, 1, 8)}, {BUFFER(0, 1, 4), INSIDE(0, 5)});
    REFUSES(TSW_ERR_ARGUMENT, "lies inside itself", {INSIDE(1, 0)}, {INSIDE(2, 0)}, {INSIDE(1, 0)});
    REFUSES(TSW_ERR_ARGUMENT, "its gaps lie outside", {BUFFER(0, 4, 1), .gap_count = 1});
    REFUSES(TSW_ERR_ARGUMENT, "buffer #1: no offset gives it its alignment of 4",
            {BUFFER(0, 1, 8), .alignment = 2}, {BUFFER(0, 1, 4), INSIDE(0, 1), .alignment = 4});
    REFUSES(TSW_ERR_INVALID_PLAN, "buffers #0 and #1 overlap at step 1: both hold bytes [6, 8)",
            {BUFFER(0, 2, 8), PINNED(0)}, {BUFFER(1, 3, 8), PINNED(6)}, {BUFFER(0, 3, 7)});
    REFUSES(TSW_ERR_INVALID_PLAN, "not a multiple of its alignment, 4",
            {BUFFER(0, 2, 8), PINNED(6), .alignment = 4});
    expect_refusal((tsw_problem){.buffer_count = 1}, TSW_ERR_ARGUMENT, "NULL");
}

TEST(malformed_gaps_are_refused) {
    const struct {
        tsw_gap gaps[2];
        const char *words;
    } cases[] = {
        {{{2, 4, 0, 0}, {3, 5, 0, 0}}, "its gap [3, 5) starts before the previous gap ends"},
        {{{2, 4, 0, 0}, {5, 10, 0, 0}}, "its gap [5, 10) lies outside its lifetime"},
        {{{4, 2, 0, 0}, {5, 6, 0, 0}}, "its gap [4, 2) ends before it starts"},
        {{{2, 4, 0, 9}, {5, 6, 0, 0}}, "its gap [2, 4) holds bytes that are not a range"},
    };
    tsw_buffer buffers[] = {{BUFFER(1, 9, 8), .gap_count = 2}};
    for (size_t i = 0; i < TSW_LENGTH(cases); i++)
        expect_refusal((tsw_problem){PROBLEM(buffers), .gaps = cases[i].gaps, .gap_count = 2},
                       TSW_ERR_ARGUMENT, cases[i].words);
}

TEST(sums_past_63_bits_are_refused) {
    REFUSES(TSW_ERR_LIMIT, "below 2^63", {BUFFER(0, 1, MOST + 1)});
    REFUSES(TSW_ERR_LIMIT, "below 2^63", {BUFFER(0, 1, 2), PINNED(UINT64_MAX)});
    REFUSES(TSW_ERR_LIMIT, "alive at step 1", {BUFFER(0, 2, MOST)}, {BUFFER(1, 3, 1)});
    REFUSES(TSW_ERR_LIMIT, "found no arena", {BUFFER(0, 1, 1), .alignment = MOST},
            {BUFFER(0, 1, 1), .alignment = MOST});
    REFUSES(TSW_ERR_LIMIT, "once aligned", {BUFFER(0, 1, MOST)},
            {BUFFER(0, 1, 1), INSIDE(0, 1), .alignment = 4});
    tsw_buffer buffers[] = {{BUFFER(0, 1, 1), .alignment = MOST}};
    expect_refusal((tsw_problem){PROBLEM(buffers), .alignment = MOST - 1}, TSW_ERR_LIMIT,
                   "too large to combine");
    expect_refusal((tsw_problem){PROBLEM(buffers), .alignment = MOST + 1}, TSW_ERR_LIMIT, "2^63");
}

// The same small problems, stretched until their arenas nearly fill 63 bits and their steps 64.
TEST(huge_sizes_and_steps_plan_like_small_ones) {
    uint64_t seed = 1;
    tsw_plan_options options = {.effort_steps = 100000000};
    for (int round = 0; round < 1500; round++) {
        sample s;
        if (round % 2)
            sample_make(&s, &seed, 6, WITH_EVERYTHING);
        else
            sample_make_full(&s, &seed, 0);
        tsw_plan_options quick = {.strategy = TSW_STRATEGY_QUICK};
        tsw_plan *plan;
        if (tsw_plan_create(&s.problem, &quick, &plan, NULL) != TSW_OK) continue;
        uint64_t scale = MOST / (2 * tsw_plan_arena_bytes(plan) + 16);
        tsw_plan_destroy(plan);
        uint64_t optimum = arena_of(&s.problem, options);
        int64_t stretch = INT64_MAX / 4;
        s.problem.alignment = TSW_MAX(s.problem.alignment, 1) * scale;
        for (tsw_buffer *b = s.buffers; b < s.buffers + s.problem.buffer_count; b++) {
            b->lower = (b->lower - 4) * stretch;
            b->upper = (b->upper - 4) * stretch;
            b->size_bytes *= scale;
            b->offset *= scale;
            b->alignment *= scale;
        }
        for (tsw_gap *g = s.gaps; g < s.gaps + s.problem.gap_count; g++)
            *g = (tsw_gap){(g->lower - 4) * stretch, (g->upper - 4) * stretch, g->begin * scale,
                           g->end * scale};
        assert_int_equal(arena_of(&s.problem, options), optimum * scale);
    }
}

TEST(the_largest_arena_and_the_widest_lifetime_work) {
    tsw_buffer buffers[] = {{BUFFER(INT64_MIN, INT64_MAX, 5)},
                            {BUFFER(INT64_MIN, 0, MOST - 5)},
                            {BUFFER(0, INT64_MAX, MOST - 5)}};
    tsw_problem problem = {PROBLEM(buffers)};
    tsw_plan *plan = plan_of(&problem, (tsw_plan_options){.capacity_bytes = UINT64_MAX});
    assert_int_equal(tsw_plan_arena_bytes(plan), MOST);
    assert_true(tsw_plan_peak_step(plan) == INT64_MIN);
    tsw_plan_destroy(plan);
}

TEST(an_arena_covers_buffers_that_are_never_alive) {
    tsw_buffer buffers[] = {{BUFFER(3, 3, 50)}, {BUFFER(0, 4, 0)}};
    assert_int_equal(arena_of(&(tsw_problem){PROBLEM(buffers)}, (tsw_plan_options){0}), 50);
    assert_int_equal(arena_of(&(tsw_problem){0}, (tsw_plan_options){0}), 0);
}

// The rows of an input die one by one while those of an output are born.
TEST(two_staircases_interlock) {
    enum { ROWS = 100 };
    tsw_buffer buffers[2 + 2 * ROWS] = {{BUFFER(0, 0, ROWS * 16)}, {BUFFER(0, 0, ROWS * 16)}};
    for (int row = 0; row < ROWS; row++) {
        buffers[2 + 2 * row] = (tsw_buffer){BUFFER(0, row + 1, 16), INSIDE(0, 16 * row)};
        buffers[3 + 2 * row] = (tsw_buffer){BUFFER(row, ROWS, 16), INSIDE(1, 16 * row)};
    }
    tsw_problem problem = {PROBLEM(buffers), .alignment = 16};
    assert_int_equal(arena_of(&problem, (tsw_plan_options){.strategy = TSW_STRATEGY_QUICK}),
                     (ROWS + 1) * 16);
}

TEST(long_chains_plan_and_cross_hatching_is_refused) {
    enum { COUNT = 20000 };
    static tsw_buffer buffers[COUNT];
    tsw_problem problem = {PROBLEM(buffers)};
    for (uint32_t i = 0; i < COUNT; i++)
        buffers[i] = (tsw_buffer){BUFFER(i, i + 2, COUNT), INSIDE(i + 1, 0)};
    buffers[COUNT - 1].placement = TSW_PLACE_FREE;
    assert_int_equal(arena_of(&problem, (tsw_plan_options){0}), COUNT);
    for (uint32_t i = 0; i < COUNT - 1; i++)
        buffers[i] = i % 2 ? (tsw_buffer){BUFFER(0, COUNT, 1), INSIDE(COUNT - 1, i)}
                           : (tsw_buffer){BUFFER(i, i + 1, COUNT), INSIDE(COUNT - 1, 0)};
    expect_refusal(problem, TSW_ERR_LIMIT, "too many buffers inside it overlap");
}

TEST(the_verifier_names_what_is_wrong) {
    char long_name[301] = "";
    for (int i = 0; i < 100; i++) memcpy(long_name + 3 * i, "\xE2\x82\xAC", 4);
    const char *names[] = {"input", "view", long_name};
    tsw_buffer buffers[] = {
        {BUFFER(0, 2, 2048)}, {BUFFER(1, 4, 8), INSIDE(0, 8)}, {BUFFER(3, 5, 16), PINNED(0)}};
    tsw_problem problem = {PROBLEM(buffers), .names = names, .alignment = 4};
    const struct {
        uint64_t offsets[3];
        const char *words;
    } cases[] = {
        {{0, 8, 0}, "\xE2\x82\xAC...\" overlap at step 3: both hold bytes [8, 16)"},
        {{8, 8, 0}, "buffer \"view\" is at offset 8: its place inside its parent is 16"},
        {{8, 16, 32}, "is at offset 32: it is pinned to 0"},
        {{10, 18, 0},
         "buffer \"input\" is at offset 10: that is not a multiple of its alignment, 4"},
        {{UINT64_MAX - 3, 4, 0}, "it must end below 2^63"},
        {{12, 20, 0},
         "\"input\", alive from step 0, ends at byte 2,060, above the capacity of 2,056"},
    };
    tsw_error error;
    for (size_t i = 0; i < TSW_LENGTH(cases); i++)
        assert_fails(tsw_problem_verify(&problem, cases[i].offsets, 2056, NULL, NULL, &error),
                     TSW_ERR_INVALID_PLAN, cases[i].words);
    uint64_t arena;
    assert_ok(tsw_problem_verify(&problem, (uint64_t[]){8, 16, 0}, 2056, NULL, &arena, &error));
    assert_int_equal(arena, 2056);
    assert_fails(tsw_problem_verify(&problem, NULL, 0, NULL, NULL, &error), TSW_ERR_ARGUMENT,
                 "NULL");
    assert_fails(tsw_problem_lower_bound(&problem, NULL, NULL, NULL, &error), TSW_ERR_ARGUMENT,
                 "NULL");
}

static bool any_pair_overlaps(const tsw_problem *problem, const uint64_t *offsets) {
    const tsw_buffer *b = problem->buffers;
    for (uint32_t i = 0; i < problem->buffer_count; i++)
        for (uint32_t j = 0; j < i; j++)
            if (b[i].parent != b[j].parent &&
                TSW_MAX(b[i].lower, b[j].lower) < TSW_MIN(b[i].upper, b[j].upper) &&
                offsets[i] < offsets[j] + b[j].size_bytes &&
                offsets[j] < offsets[i] + b[i].size_bytes)
                return true;
    return false;
}

// Enough buffers to fill the verifier's tree, and one family moved so that few pairs can overlap.
TEST(the_verifier_finds_one_overlap_among_many_families) {
    enum { COUNT = 400 };
    static tsw_buffer buffers[COUNT];
    uint64_t seed = 2, offsets[COUNT];
    int counts[2] = {0, 0};
    for (uint32_t round = 0; round < 600; round++) {
        tsw_problem problem = scattered(buffers, COUNT, round, round % 3 ? 12 : 90);
        uint32_t family = 1u << round % 8;
        for (uint32_t i = 0; i < COUNT; i++) {
            uint32_t root = buffers[i].parent = i - i % family;
            if (i == root) {
                if (family > 1) buffers[i].upper = buffers[i].lower;
                continue;
            }
            uint32_t room = (uint32_t)buffers[root].size_bytes;
            buffers[i].placement = TSW_PLACE_INSIDE;
            buffers[i].size_bytes =
                1 + random_below(&seed, random_below(&seed, 16) ? room / 50 + 1 : room);
            buffers[i].offset = random_below(&seed, room - (uint32_t)buffers[i].size_bytes + 1);
        }
        tsw_plan *plan = plan_of(&problem, (tsw_plan_options){.strategy = TSW_STRATEGY_WIC});
        memcpy(offsets, tsw_plan_offsets(plan), sizeof offsets);
        tsw_plan_destroy(plan);
        uint32_t moved = buffers[random_below(&seed, COUNT)].parent,
                 by = random_below(&seed, 1 << round % 17);
        for (uint32_t i = 0; i < COUNT; i++) offsets[i] += buffers[i].parent == moved ? by : 0;
        bool overlap = any_pair_overlaps(&problem, offsets);
        assert_int_equal(tsw_problem_verify(&problem, offsets, 0, NULL, NULL, NULL),
                         overlap ? TSW_ERR_INVALID_PLAN : TSW_OK);
        counts[overlap]++;
    }
    assert_true(counts[0] > 100 && counts[1] > 100);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(malformed_buffers_are_refused),
        cmocka_unit_test(malformed_gaps_are_refused),
        cmocka_unit_test(sums_past_63_bits_are_refused),
        cmocka_unit_test(huge_sizes_and_steps_plan_like_small_ones),
        cmocka_unit_test(the_largest_arena_and_the_widest_lifetime_work),
        cmocka_unit_test(an_arena_covers_buffers_that_are_never_alive),
        cmocka_unit_test(two_staircases_interlock),
        cmocka_unit_test(long_chains_plan_and_cross_hatching_is_refused),
        cmocka_unit_test(the_verifier_names_what_is_wrong),
        cmocka_unit_test(the_verifier_finds_one_overlap_among_many_families),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
