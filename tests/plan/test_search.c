// The exact search and the ejection search, each alone against brute force. Through
// tsw_plan_create, another subsolver often answers first and would hide their faults.
#include "base/alloc.h"
#include "oracle.h"
#include "plan/packer.h"
#include "plan/search/ejection.h"
#include "plan/search/restart.h"
#include "support/check.h"

typedef struct instance {
    sample sample;
    tsw_input input;
    tsw_packing model;
    uint64_t by_buffer[SAMPLE_BUFFERS], by_item[SAMPLE_BUFFERS];
    uint64_t optimum;
} instance;

// Makes the next problem with every feature. False if it has no plan that the oracle can check.
static bool open_instance(instance *in, uint64_t *seed, int round) {
    tsw_problem *problem = &in->sample.problem;
    if (round % 2)
        sample_make(&in->sample, seed, 3 + round / 2 % 7, WITH_EVERYTHING);
    else
        sample_make_full(&in->sample, seed, round / 2 % 16);
    tsw_plan *plan;
    tsw_plan_options quick = {.strategy = TSW_STRATEGY_QUICK};
    if (tsw_plan_create(problem, &quick, &plan, NULL) != TSW_OK) return false;
    in->optimum = tsw_plan_arena_bytes(plan);
    bool usable = in->optimum <= ORACLE_BYTES && tsw_plan_lower_bound_bytes(plan);
    tsw_plan_destroy(plan);
    if (!usable) return false;
    tsw_error error;
    assert_ok(tsw_input_read(&in->input, problem, NULL, &error));
    assert_ok(tsw_packing_build(&in->model, &in->input, in->by_buffer, NULL, &error));
    while (oracle_fits(problem, in->optimum - 1)) in->optimum--;
    assert_true(in->model.bound <= in->optimum);
    return true;
}

static void close_instance(instance *in) {
    tsw_packing_release(&in->model, NULL);
    tsw_free(NULL, in->input.roots);
}

static void expect_plan(instance *in, uint64_t capacity) {
    const tsw_problem *problem = &in->sample.problem;
    for (uint32_t i = 0; i < in->model.item_count; i++)
        in->by_buffer[in->model.items[i].buffer] = in->by_item[i];
    for (uint32_t i = 0; i < problem->buffer_count; i++) {
        tsw_root root = tsw_input_root(&in->input, i);
        in->by_buffer[i] = in->by_buffer[root.id] + root.offset;
        assert_true(in->by_buffer[i] + problem->buffers[i].size_bytes <= capacity);
    }
    assert_true(oracle_is_valid(problem, in->by_buffer));
}

static tsw_outcome decide(tsw_search *search, instance *in, uint64_t capacity) {
    tsw_meter meter = {.limit = UINT64_MAX};
    tsw_outcome outcome = TSW_PAUSED;
    while (outcome == TSW_PAUSED && meter.steps < 5000000)
        outcome = tsw_search_run(search, capacity, &meter, in->by_item);
    return outcome;
}

TEST(the_exact_search_finds_the_optimum_and_refutes_less) {
    uint64_t seed = 6;
    int shaped_proofs = 0, undecided = 0;
    bool all[SAMPLE_BUFFERS];
    memset(all, true, sizeof all);
    for (int round = 0; round < sample_rounds(4000); round++) {
        instance in;
        if (!open_instance(&in, &seed, round)) continue;
        // One search for both, so that what it remembers of one must not mislead it in the other.
        tsw_search *search = tsw_search_create(&in.model, all, seed, NULL);
        if (in.optimum > in.model.bound) {
            tsw_outcome outcome = decide(search, &in, in.optimum - 1);
            assert_true(outcome == TSW_EXHAUSTED || outcome == TSW_PAUSED);
            shaped_proofs += in.model.shaped && outcome == TSW_EXHAUSTED;
            undecided += outcome == TSW_PAUSED;
        }
        tsw_outcome outcome = decide(search, &in, in.optimum);
        assert_true(outcome == TSW_FOUND || outcome == TSW_PAUSED);
        if (outcome == TSW_FOUND) expect_plan(&in, in.optimum);
        undecided += outcome == TSW_PAUSED;
        tsw_search_destroy(search);
        close_instance(&in);
    }
    assert_true(shaped_proofs > 300 && undecided < shaped_proofs / 20);
}

TEST(the_ejection_search_gives_only_valid_plans_and_mostly_the_best) {
    uint64_t seed = 7;
    int missed_at_first = 0, missed = 0;
    for (int round = 0; round < sample_rounds(2000); round++) {
        instance in;
        if (!open_instance(&in, &seed, round)) continue;
        tsw_meter meter = {.limit = UINT64_MAX};
        tsw_packer packer;
        assert_true(tsw_packer_init(&packer, &in.model, NULL));
        tsw_packer_sort(&packer, TSW_BY_STEP);
        assert_int_equal(tsw_packer_run(&packer, NULL, TSW_MOST_BYTES, &meter), TSW_FOUND);
        memcpy(in.by_item, packer.offsets, in.model.item_count * sizeof *in.by_item);
        tsw_ejection *ejection = tsw_ejection_create(&in.model, in.by_item, seed, NULL);
        uint64_t arena = packer.arena;
        missed_at_first += arena > in.optimum;
        for (int move = 0; move < 2000 && arena > in.optimum; move++)
            if (tsw_ejection_step(ejection, arena - 1, &meter) == TSW_FOUND)
                expect_plan(&in, --arena);
        missed += arena > in.optimum;
        tsw_ejection_destroy(ejection);
        tsw_packer_release(&packer);
        close_instance(&in);
    }
    assert_true(missed_at_first > 500 && missed < missed_at_first / 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_exact_search_finds_the_optimum_and_refutes_less),
        cmocka_unit_test(the_ejection_search_gives_only_valid_plans_and_mostly_the_best),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
