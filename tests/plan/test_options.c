// Strategies, effort, capacity and allocators.
#include <math.h>

#include "plans.h"

static tsw_buffer buffers[LARGE];

static void expect_offsets(const tsw_problem *problem, tsw_strategy strategy,
                           const uint64_t *expected) {
    tsw_plan *plan = plan_of(problem, (tsw_plan_options){.strategy = strategy});
    assert_memory_equal(tsw_plan_offsets(plan), expected, problem->buffer_count * sizeof *expected);
    tsw_plan_destroy(plan);
}

// A step is one claim or release in onert's own tests.
TEST(named_strategies_give_the_offsets_of_onert) {
    tsw_buffer claims[] = {
        {BUFFER(0, 3, 10)},   {BUFFER(1, 14, 20)},  {BUFFER(2, 8, 30)},   {BUFFER(4, 14, 20)},
        {BUFFER(5, 11, 5)},   {BUFFER(6, 14, 10)},  {BUFFER(7, 14, 5)},   {BUFFER(9, 14, 35)},
        {BUFFER(10, 14, 10)}, {BUFFER(12, 14, 10)}, {BUFFER(13, 14, 10)},
    };
    tsw_problem problem = {PROBLEM(claims)};
    expect_offsets(&problem, TSW_STRATEGY_FIRST_FIT,
                   (uint64_t[]){0, 10, 30, 60, 0, 80, 5, 90, 30, 40, 50});
    expect_offsets(&problem, TSW_STRATEGY_BUMP,
                   (uint64_t[]){0, 10, 30, 60, 80, 85, 95, 100, 135, 145, 155});
    tsw_buffer chain[] = {
        {BUFFER(0, 2, 20)},  {BUFFER(1, 4, 5)},   {BUFFER(3, 6, 10)},   {BUFFER(5, 8, 10)},
        {BUFFER(7, 10, 10)}, {BUFFER(9, 12, 20)}, {BUFFER(11, 13, 20)},
    };
    expect_offsets(&(tsw_problem){PROBLEM(chain)}, TSW_STRATEGY_WIC,
                   (uint64_t[]){0, 20, 0, 10, 20, 0, 20});
}

TEST(first_fit_takes_the_lowest_free_offset_in_large_problems) {
    for (uint32_t longest = 3; longest < 1000; longest *= 6) {
        tsw_problem problem = scattered(buffers, 600, longest, longest);
        for (uint32_t i = 0; i < 600; i++) buffers[i].size_bytes = (600 - i) / 40 + 1;
        tsw_plan *plan = plan_of(&problem, (tsw_plan_options){.strategy = TSW_STRATEGY_WIC});
        const uint64_t *offsets = tsw_plan_offsets(plan);
        for (uint32_t i = 0; i < 600; i++) {
            static bool taken[8192];
            memset(taken, 0, sizeof taken);
            const tsw_buffer *a = &buffers[i], *b = buffers;
            for (; b < buffers + 600; b++) {
                bool earlier = b->size_bytes != a->size_bytes ? b->size_bytes > a->size_bytes
                               : b->lower != a->lower         ? b->lower < a->lower
                                                              : b < a;
                if (earlier && a->lower < b->upper && b->lower < a->upper)
                    memset(taken + offsets[b - buffers], true, (size_t)b->size_bytes);
            }
            size_t lowest = 0;
            while (memchr(taken + lowest, true, (size_t)a->size_bytes)) lowest++;
            assert_int_equal(offsets[i], lowest);
        }
        tsw_plan_destroy(plan);
    }
}

TEST(the_search_reaches_bounds_that_the_heuristics_miss) {
    int missed = 0;
    for (uint64_t seed = 0; seed < 20; seed++) {
        tsw_problem problem = full_arena(buffers, seed ? 200 : 600, seed, 0);
        missed += arena_of(&problem, (tsw_plan_options){.strategy = TSW_STRATEGY_QUICK}) > 4096;
        assert_int_equal(arena_of(&problem, (tsw_plan_options){.capacity_bytes = 4096}), 4096);
    }
    assert_true(missed >= 10);
    tsw_problem problem = scattered(buffers, LARGE, 1, 40);
    uint64_t bound;
    assert_int_equal(tsw_problem_lower_bound(&problem, NULL, &bound, NULL, NULL), TSW_OK);
    assert_true(arena_of(&problem, (tsw_plan_options){.strategy = TSW_STRATEGY_QUICK}) > bound);
    assert_int_equal(arena_of(&problem, (tsw_plan_options){.capacity_bytes = bound}), bound);
}

TEST(a_capacity_below_the_bound_gives_the_minimised_plan) {
    tsw_problem problem = full_arena(buffers, 60, 1, 0);
    assert_true(arena_of(&problem, (tsw_plan_options){.strategy = TSW_STRATEGY_QUICK}) > 4096);
    tsw_plan *plan;
    tsw_error error;
    assert_fails(
        tsw_plan_create(&problem, &(tsw_plan_options){.capacity_bytes = 1000}, &plan, &error),
        TSW_ERR_NO_FIT, "the best plan found needs 4,096");
    assert_int_equal(tsw_plan_verdict(plan), TSW_PLAN_INFEASIBLE);
    tsw_plan_destroy(plan);
}

TEST(a_circle_of_precedences_does_not_stall_a_small_problem) {
    tsw_gap gap = {10, 13, 9099, 12841};
    tsw_buffer few[] = {
        {BUFFER(3, 8, 203776), .alignment = 2},
        {BUFFER(15, 16, 98304)},
        {BUFFER(0, 3, 203776), PINNED(103424)},
        {BUFFER(14, 15, 66560), INSIDE(9, 0)},
        {BUFFER(0, 14, 23552), .alignment = 2},
        {BUFFER(15, 16, 4096), .alignment = 4},
        {BUFFER(0, 14, 43008), .alignment = 8, .gap_count = 1},
        {BUFFER(8, 16, 203776), .alignment = 8},
        {BUFFER(15, 16, 1024), INSIDE(9, 61440)},
        {BUFFER(0, 0, 66560)},
    };
    tsw_problem problem = {PROBLEM(few), .gaps = &gap, .gap_count = 1};
    assert_int_equal(arena_of(&problem, (tsw_plan_options){0}), 307200);
}

static bool note_steps(void *steps, const tsw_plan_progress *progress) {
    *(uint64_t *)steps = progress->steps;
    return progress->steps < 30000000;
}

TEST(the_default_effort_goes_on_only_while_far_from_the_bound) {
    uint64_t steps;
    tsw_plan_options options = {.progress = note_steps, .progress_context = &steps};
    tsw_problem problem = scattered(buffers, 1000, 1, 300);
    tsw_plan *plan = plan_of(&problem, options);
    assert_int_equal(tsw_plan_verdict(plan), TSW_PLAN_FEASIBLE);
    assert_true(steps > 4000000 && steps < 12000000);
    tsw_plan_destroy(plan);
    for (uint32_t i = 0; i < 1000; i += 2) buffers[i].alignment = 32768;
    assert_int_equal(tsw_plan_create(&problem, &options, &plan, NULL), TSW_ERR_CANCELLED);
}

static void expect_misfit(const tsw_problem *problem, tsw_plan_options options, const char *verdict,
                          const char *words) {
    tsw_plan *plan;
    tsw_error error;
    assert_fails(tsw_plan_create(problem, &options, &plan, &error), TSW_ERR_NO_FIT, words);
    assert_string_equal(tsw_verdict_name(tsw_plan_verdict(plan)), verdict);
    assert_ok(tsw_problem_verify(problem, tsw_plan_offsets(plan), 0, NULL, NULL, &error));
    tsw_plan_destroy(plan);
}

TEST(a_misfit_names_the_step_and_the_buffers_alive) {
    const char *names[] = {"early", "small", "large", "resting"};
    tsw_gap gap = {6, 8, 0, 1};
    tsw_buffer few[] = {{BUFFER(0, 7, 10)},
                        {BUFFER(5, 9, 500)},
                        {BUFFER(7, 9, 1500)},
                        {BUFFER(0, 8, 9), .gap_count = 1}};
    tsw_problem problem = {PROBLEM(few), .names = names, .gaps = &gap, .gap_count = 1};
    expect_misfit(&problem, (tsw_plan_options){.capacity_bytes = 2000}, "infeasible",
                  "does not fit in 2,000 bytes; the best plan found needs 2,001. At step 7, 2,001 "
                  "bytes are alive: \"large\" (1.5 KiB), \"small\" (500 B), \"resting\" (1 B)");
    problem.alignment = 64;
    expect_misfit(&problem, (tsw_plan_options){.capacity_bytes = 2001}, "infeasible",
                  "does not fit in 2,001 bytes");
    problem = full_arena(buffers, 300, 0, 0);
    expect_misfit(&problem, (tsw_plan_options){.capacity_bytes = 4096, .effort_steps = 1},
                  "unknown", "gave up");
    for (uint32_t i = 0; i < problem.buffer_count; i++)
        buffers[i] = (tsw_buffer){BUFFER(0, 1, i + 1)};
    expect_misfit(&problem, (tsw_plan_options){.capacity_bytes = 1}, "infeasible",
                  "#289 (290 B) and 289 more");
}

TEST(bad_options_are_refused) {
    tsw_problem problem = {0};
    tsw_plan *plan;
    tsw_error error;
    assert_fails(tsw_plan_create(&problem, NULL, NULL, &error), TSW_ERR_ARGUMENT, "out_plan");
    assert_fails(tsw_plan_create(NULL, NULL, &plan, &error), TSW_ERR_ARGUMENT, "NULL");
    assert_fails(tsw_plan_create(&problem, &(tsw_plan_options){.strategy = 9}, &plan, &error),
                 TSW_ERR_ARGUMENT, "strategy 9");
    assert_fails(
        tsw_plan_create(&problem, &(tsw_plan_options){.time_limit_seconds = NAN}, &plan, &error),
        TSW_ERR_ARGUMENT, "time limit");
}

static tsw_status use_everything(const tsw_allocator *allocator, void *context) {
    const tsw_problem *problem = context;
    tsw_plan_options options = {.effort_steps = 400 * problem->buffer_count + 400000,
                                .allocator = allocator};
    tsw_plan *plan;
    uint64_t bound;
    tsw_status status = tsw_plan_create(problem, &options, &plan, NULL);
    if (status == TSW_OK)
        status = tsw_problem_verify(problem, tsw_plan_offsets(plan), 0, allocator, NULL, NULL);
    if (status == TSW_OK) status = tsw_problem_lower_bound(problem, allocator, &bound, NULL, NULL);
    tsw_plan_destroy(plan);
    return status;
}

TEST(every_allocation_may_fail) {
    tsw_problem problem = hard(buffers, 4);
    buffers[37] = (tsw_buffer){BUFFER(0, 3, 8), INSIDE(0, 8)};
    buffers[38] = (tsw_buffer){BUFFER(2, 5, 8), INSIDE(0, 12)};
    problem.buffer_count += 2;
    fail_each_allocation(use_everything, &problem);
    problem = scattered(buffers, 700, 3, 60);
    fail_each_allocation(use_everything, &problem);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(named_strategies_give_the_offsets_of_onert),
        cmocka_unit_test(first_fit_takes_the_lowest_free_offset_in_large_problems),
        cmocka_unit_test(the_search_reaches_bounds_that_the_heuristics_miss),
        cmocka_unit_test(a_capacity_below_the_bound_gives_the_minimised_plan),
        cmocka_unit_test(a_circle_of_precedences_does_not_stall_a_small_problem),
        cmocka_unit_test(the_default_effort_goes_on_only_while_far_from_the_bound),
        cmocka_unit_test(a_misfit_names_the_step_and_the_buffers_alive),
        cmocka_unit_test(bad_options_are_refused),
        cmocka_unit_test(every_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
