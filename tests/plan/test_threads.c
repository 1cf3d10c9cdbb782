// Threads, and the ways to stop. A build without threads runs the same subsolvers in turn.
#include <math.h>

#include "plans.h"

static tsw_buffer buffers[LARGE];

// Any change to the planner's choices changes the hash, and the new one must hold on 32-bit too.
TEST(plans_are_the_same_on_every_machine_and_thread_count) {
    for (uint32_t threads = 0; threads < 6; threads += 2 + threads / 2) {
        counter count = {0, 0, 0};
        tsw_allocator allocator = counter_allocator(&count);
        uint64_t hash = 0;
        for (int kind = 0; kind < 5; kind++) {
            tsw_problem problem = hard(buffers, kind);
            tsw_plan *plan = plan_of(&problem, (tsw_plan_options){.effort_steps = 6000000,
                                                                  .threads = threads,
                                                                  .allocator = &allocator});
            for (uint32_t i = 0; i < problem.buffer_count; i++)
                hash = tsw_mix(hash + tsw_plan_offsets(plan)[i]);
            tsw_plan_destroy(plan);
        }
        assert_int_equal(hash, UINT64_C(0xD52BEA29CA8D9772));
        assert_int_equal(count.live, 0);
    }
}

typedef struct watcher {
    int calls, stop_at;
    tsw_plan_progress last;
} watcher;

static bool watch(void *context, const tsw_plan_progress *progress) {
    watcher *w = context;
    assert_true(w->calls != w->stop_at);
    assert_true(progress->steps >= w->last.steps);
    assert_true(!w->last.arena_bytes || progress->arena_bytes <= w->last.arena_bytes);
    assert_true(!progress->arena_bytes || progress->arena_bytes >= progress->lower_bound_bytes);
    w->last = *progress;
    return ++w->calls != w->stop_at;
}

TEST(progress_is_reported_and_can_cancel) {
    tsw_problem problem = hard(buffers, 1);
    watcher all = {.stop_at = -1};
    tsw_plan_options options = {
        .effort_steps = 3000000, .progress = watch, .progress_context = &all};
    uint64_t arena = arena_of(&problem, options);
    assert_int_equal(arena, all.last.arena_bytes);
    assert_true(all.calls > 10 && all.last.steps >= 3000000 - 4 && all.last.steps < 3300000);
    for (int stop_at = 1; stop_at < 12; stop_at++) {
        watcher some = {.stop_at = stop_at};
        options.progress_context = &some;
        options.threads = 1 + stop_at % 2;
        tsw_plan *plan;
        tsw_error error;
        assert_fails(tsw_plan_create(&problem, &options, &plan, &error), TSW_ERR_CANCELLED,
                     "cancelled");
        assert_null(plan);
    }
}

TEST(a_time_limit_ends_the_search_with_a_valid_plan) {
    for (int kind = 0; kind < 4; kind++) {
        tsw_problem problem = hard(buffers, kind);
        for (tsw_strategy strategy = 0; strategy <= TSW_STRATEGY_QUICK; strategy++)
            assert_true(arena_of(&problem, (tsw_plan_options){.strategy = strategy,
                                                              .time_limit_seconds = 1e-9}) >= 4096);
        assert_true(arena_of(&problem,
                             (tsw_plan_options){.time_limit_seconds = 0.02, .threads = 6}) >= 4096);
    }
    tsw_problem problem = full_arena(buffers, 100, 1, 0);
    assert_int_equal(arena_of(&problem, (tsw_plan_options){.time_limit_seconds = INFINITY}), 4096);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plans_are_the_same_on_every_machine_and_thread_count),
        cmocka_unit_test(progress_is_reported_and_can_cancel),
        cmocka_unit_test(a_time_limit_ends_the_search_with_a_valid_plan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
