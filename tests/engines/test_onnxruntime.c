#include "support/chain_model.h"
#include "support/engine_suite.h"
#include "tenstow/onnxruntime.h"

static chain_model model;
static const tsw_ort_options one_thread = {.threads = 1};

TEST(it_conforms) {
    tsw_error error;
    tsw_engine *engine;
    assert_ok(tsw_ort_open(model.path, &one_thread, &engine, &error));
    assert_true(strncmp(tsw_ort_version(engine), "1.", 2) == 0);
    engine_conforms(engine, tsw_memory_cpu());
    tsw_ort_destroy(engine);
}

static tsw_status run_once(tsw_engine *engine, tsw_tensor *out_y, tsw_error *error) {
    static float x[4] = {1, 2, 3, 4};
    tsw_span storage = {x, 0, sizeof x};
    engine->ops->set_address(engine, 0, &storage, NULL);
    engine->ops->set_shape(engine, 0, &TSW_SHAPE(1, 4), NULL);
    tsw_status status = engine->ops->run(engine, error);
    if (!status) status = engine->ops->output(engine, 1, out_y, error);
    if (!status) assert_true(((float *)tsw_span_address(out_y->storage))[3] == 8);
    return status;
}

TEST(outputs_come_from_the_allocator_in_use_and_go_back_to_their_own) {
    tsw_error error;
    tsw_engine *engine;
    tsw_tensor y;
    counter first = {0}, second = {.fail_at = 1};
    tsw_allocator allocators[] = {counter_allocator(&first), counter_allocator(&second)};
    assert_ok(tsw_ort_open(model.path, &one_thread, &engine, &error));
    assert_ok(engine->ops->use_allocator(engine, &allocators[0], &error));
    assert_ok(run_once(engine, &y, &error));
    assert_int_equal(first.live, 1);
    assert_int_equal((uintptr_t)tsw_span_address(y.storage) % 64, 0);

    assert_ok(engine->ops->use_allocator(engine, &allocators[1], &error));
    assert_fails(run_once(engine, &y, &error), TSW_ERR_NO_MEMORY, "bad_alloc");
    assert_fails(engine->ops->output(engine, 1, &y, &error), TSW_ERR_STATE, "no run has made");
    assert_ok(run_once(engine, &y, &error));
    assert_true(first.live == 0 && second.live == 1);
    tsw_ort_destroy(engine);
    assert_int_equal(second.live, 0);
}

TEST(misuse_is_named) {
    tsw_error error;
    tsw_engine *engine;
    tsw_tensor y;
    assert_ok(tsw_ort_open(model.path, &one_thread, &engine, &error));
    assert_fails(engine->ops->output(engine, 0, &y, &error), TSW_ERR_ARGUMENT, "not an output");
    assert_ok(engine->ops->set_address(engine, 0, &(tsw_span){0}, &error));
    assert_fails(engine->ops->run(engine, &error), TSW_ERR_STATE, "an address but no shape");
    tsw_ort_cancel(engine); // No run is in progress, so this is forgotten.
    assert_ok(run_once(engine, &y, &error));
    tsw_ort_destroy(engine);
    tsw_ort_destroy(NULL);
}

TEST(a_library_that_is_missing_or_another_is_named) {
    tsw_error error;
    tsw_engine *engine;
    tsw_ort_options options = {.library = "libno-such-runtime.so"};
    assert_fails(tsw_ort_open(model.path, &options, &engine, &error), TSW_ERR_UNAVAILABLE,
                 "set TENSTOW_ONNXRUNTIME");
    options.library = "libm.so.6";
    assert_fails(tsw_ort_open(model.path, &options, &engine, &error), TSW_ERR_UNAVAILABLE,
                 "OrtGetApiBase");
    options = (tsw_ort_options){.threads = 100000};
    assert_fails(tsw_ort_open(model.path, &options, &engine, &error), TSW_ERR_LIMIT, "threads");
    assert_null(engine);
}

static tsw_status open_and_run(const tsw_allocator *allocator, void *context) {
    tsw_ort_options options = {.threads = 1, .allocator = allocator, .copy_weights = context};
    tsw_engine *engine;
    tsw_tensor y;
    tsw_status status = tsw_ort_open(model.path, &options, &engine, NULL);
    if (!status) status = run_once(engine, &y, NULL);
    tsw_ort_destroy(engine);
    return status;
}

TEST(every_allocation_may_fail) {
    fail_each_allocation(open_and_run, NULL);
    fail_each_allocation(open_and_run, &model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_conforms),
        cmocka_unit_test(outputs_come_from_the_allocator_in_use_and_go_back_to_their_own),
        cmocka_unit_test(misuse_is_named),
        cmocka_unit_test(a_library_that_is_missing_or_another_is_named),
        cmocka_unit_test(every_allocation_may_fail),
    };
    model = chain_model_save(1);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    unlink(model.path);
    return failed;
}
