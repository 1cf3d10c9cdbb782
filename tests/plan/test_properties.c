// The planner, the bound and the verifier against brute force.
#include "oracle.h"
#include "support/check.h"

TEST(the_bound_is_the_most_bytes_alive) {
    uint64_t seed = 1;
    for (int round = 0; round < 5000; round++) {
        sample s;
        sample_make(&s, &seed, 1 + round % SAMPLE_BUFFERS, WITH_EVERYTHING & ~WITH_ALIGNMENT);
        tsw_error error;
        uint64_t bytes;
        int64_t step, expected_step;
        assert_ok(tsw_problem_lower_bound(&s.problem, NULL, &bytes, &step, &error));
        assert_int_equal(bytes, oracle_peak(&s.problem, &expected_step));
        assert_int_equal(step, expected_step);
    }
}

TEST(the_verifier_agrees_with_painting_every_byte) {
    uint64_t seed = 2;
    int counts[2] = {0, 0};
    for (int round = 0; round < 60000; round++) {
        sample s;
        sample_make(&s, &seed, 2 + round % 11,
                    round % 2 ? WITH_GAPS | WITH_FAMILIES : round / 2 % 32);
        uint64_t offsets[SAMPLE_BUFFERS];
        for (uint32_t i = 0; i < s.problem.buffer_count; i++) {
            const tsw_buffer *buffer = &s.buffers[i];
            offsets[i] = random_below(&seed, 24);
            if (buffer->placement == TSW_PLACE_FREE || !random_below(&seed, 50)) continue;
            offsets[i] = buffer->offset;
            if (buffer->placement == TSW_PLACE_INSIDE) offsets[i] += offsets[buffer->parent];
        }
        bool valid = oracle_is_valid(&s.problem, offsets);
        assert_int_equal(tsw_problem_verify(&s.problem, offsets, 0, NULL, NULL, NULL),
                         valid ? TSW_OK : TSW_ERR_INVALID_PLAN);
        counts[valid]++;
    }
    assert_true(counts[0] > 10000 && counts[1] > 10000);
}

TEST(every_strategy_gives_a_valid_plan_when_there_is_one) {
    uint64_t seed = 3;
    for (int round = 0; round < 40000; round++) {
        sample s;
        sample_make(&s, &seed, 1 + round % 7, WITH_EVERYTHING);
        tsw_plan_options options = {.strategy = round % 5};
        tsw_plan *plan;
        tsw_error error;
        tsw_status status = tsw_plan_create(&s.problem, &options, &plan, &error);
        if (status != TSW_OK && oracle_fits(&s.problem, 40))
            fail_msg("%d: %s", round, error.message);
        if (status == TSW_OK && tsw_plan_arena_bytes(plan) <= ORACLE_BYTES)
            assert_true(oracle_is_valid(&s.problem, tsw_plan_offsets(plan)));
        tsw_plan_destroy(plan);
    }
}

static tsw_plan *plan_within(const tsw_problem *problem, uint64_t capacity, tsw_status expected) {
    tsw_plan_options options = {.capacity_bytes = capacity, .effort_steps = 1000000000};
    tsw_plan *plan;
    tsw_error error;
    assert_fails(tsw_plan_create(problem, &options, &plan, &error), expected, "");
    return plan;
}

// Returns whether the optimum lies above the most bytes alive, so that it took a proof.
static bool check_optimum(const tsw_problem *problem) {
    tsw_plan *plan;
    tsw_plan_options quick = {.strategy = TSW_STRATEGY_QUICK};
    if (tsw_plan_create(problem, &quick, &plan, NULL) != TSW_OK) return false;
    bool too_large = tsw_plan_arena_bytes(plan) > ORACLE_BYTES;
    tsw_plan_destroy(plan);
    if (too_large) return false;

    plan = plan_within(problem, 0, TSW_OK);
    uint64_t optimum = tsw_plan_arena_bytes(plan), peak = tsw_plan_lower_bound_bytes(plan);
    assert_int_equal(tsw_plan_verdict(plan), TSW_PLAN_OPTIMAL);
    assert_true(oracle_is_valid(problem, tsw_plan_offsets(plan)));
    tsw_plan_destroy(plan);
    if (optimum < 2) return false;
    assert_false(oracle_fits(problem, optimum - 1));

    plan = plan_within(problem, optimum, TSW_OK);
    assert_int_equal(tsw_plan_arena_bytes(plan), optimum);
    tsw_plan_destroy(plan);
    plan = plan_within(problem, optimum - 1, TSW_ERR_NO_FIT);
    assert_int_equal(tsw_plan_verdict(plan), TSW_PLAN_INFEASIBLE);
    assert_int_equal(tsw_plan_arena_bytes(plan), optimum);
    tsw_plan_destroy(plan);
    return optimum > peak;
}

TEST(optimal_and_infeasible_agree_with_brute_force) {
    uint64_t seed = 4;
    int proofs = 0;
    for (int round = 0; round < sample_rounds(6000); round++) {
        sample s;
        sample_make(&s, &seed, 3 + round % 7, round % 2 ? WITH_EVERYTHING : round / 2 % 32);
        proofs += check_optimum(&s.problem);
    }
    assert_true(proofs > 1000);
}

// Random rectangles nearly always reach the bound. Filling every step up to it makes them hard.
TEST(full_arenas_agree_with_brute_force) {
    uint64_t seed = 5;
    int proofs = 0;
    for (int round = 0; round < sample_rounds(6000); round++) {
        sample s;
        sample_make_full(&s, &seed, round % 4);
        proofs += check_optimum(&s.problem);
    }
    assert_true(proofs > 1000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_bound_is_the_most_bytes_alive),
        cmocka_unit_test(the_verifier_agrees_with_painting_every_byte),
        cmocka_unit_test(every_strategy_gives_a_valid_plan_when_there_is_one),
        cmocka_unit_test(optimal_and_infeasible_agree_with_brute_force),
        cmocka_unit_test(full_arenas_agree_with_brute_force),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
