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
    for (int round = 0; round < 10000; round++) {
        sample s;
        sample_make(&s, &seed, 1 + round % 7, WITH_EVERYTHING);
        tsw_plan_options options = {.strategy = round % 5};
        tsw_plan *plan;
        tsw_status status = tsw_plan_create(&s.problem, &options, &plan, NULL);
        if (status != TSW_OK)
            assert_false(oracle_fits(&s.problem, 40));
        else if (tsw_plan_arena_bytes(plan) <= ORACLE_BYTES)
            assert_true(oracle_is_valid(&s.problem, tsw_plan_offsets(plan)));
        tsw_plan_destroy(plan);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_bound_is_the_most_bytes_alive),
        cmocka_unit_test(the_verifier_agrees_with_painting_every_byte),
        cmocka_unit_test(every_strategy_gives_a_valid_plan_when_there_is_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
