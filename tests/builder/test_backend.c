#include "fixtures.h"

static float numbers[4];

static tsw_tensor host_tensor(void) {
    tsw_error error;
    tsw_tensor tensor;
    assert_ok(tsw_tensor_wrap(&tensor, "t", TSW_F32, TSW_SHAPE(4), numbers, &error));
    return tensor;
}

TEST(only_the_general_look_up_finds_migrants) {
    tsw_error error;
    tsw_backend *backend;
    tsw_tensor native = host_tensor(), migrant = host_tensor(), other = host_tensor();
    assert_ok(tsw_backend_create(NULL, &backend, &error));
    assert_ok(tsw_backend_set_native(backend, 3, &native, &error));
    assert_ok(tsw_backend_set_migrant(backend, 900, &migrant, &error));
    assert_ptr_equal(tsw_backend_find(backend, 3), &native);
    assert_ptr_equal(tsw_backend_find_native(backend, 3), &native);
    assert_ptr_equal(tsw_backend_find(backend, 900), &migrant);
    assert_null(tsw_backend_find_native(backend, 900));
    assert_null(tsw_backend_find(backend, 4));
    assert_null(tsw_backend_find(backend, TSW_NO_ID));

    assert_fails(tsw_backend_set_migrant(backend, 3, &other, &error), TSW_ERR_STATE,
                 "operand 3 is native");
    assert_fails(tsw_backend_set_native(backend, 900, &other, &error), TSW_ERR_STATE,
                 "operand 900 is a migrant");
    assert_ok(tsw_backend_set_migrant(backend, 900, &other, &error));
    assert_ptr_equal(tsw_backend_find(backend, 900), &other);
    assert_fails(tsw_backend_set_native(backend, TSW_MAX_OPERANDS, &other, &error), TSW_ERR_LIMIT,
                 "4,194,304");
    tsw_backend_destroy(backend);
    assert_fails(tsw_backend_create(&(tsw_backend_options){.layout = 2}, &backend, &error),
                 TSW_ERR_ARGUMENT, "layout");
}

TEST(borrows_only_what_the_kernels_can_address) {
    tsw_error error;
    fake_device one = fake_device_make(NULL), two = fake_device_make(NULL);
    tsw_memory pinned = *tsw_memory_cpu(), cuda = one.memory;
    pinned.device = TSW_DEVICE_CUDA_PINNED;
    cuda.device = TSW_DEVICE_CUDA;
    enum { CPU, PLANAR, ONE, ALSO_ONE, TWO, PINNED, CUDA, COUNT };
    tsw_backend_options options[COUNT] = {
        [PLANAR] = {.layout = TSW_LAYOUT_NCHW},
        [ONE] = {.memory = &one.memory},
        [ALSO_ONE] = {.memory = &one.memory},
        [TWO] = {.memory = &two.memory},
        [PINNED] = {.memory = &pinned, .device = TSW_DEVICE_CPU},
        [CUDA] = {.memory = &cuda},
    };
    tsw_backend *on[COUNT];
    for (int i = 0; i < COUNT; i++) assert_ok(tsw_backend_create(&options[i], &on[i], &error));
    assert_true(tsw_backend_can_borrow(on[PLANAR], on[CPU], 2));
    assert_false(tsw_backend_can_borrow(on[PLANAR], on[CPU], 4));
    assert_false(tsw_backend_can_borrow(on[PLANAR], on[CPU], TSW_ANY));
    assert_true(tsw_backend_can_borrow(on[ALSO_ONE], on[ONE], 4));
    assert_false(tsw_backend_can_borrow(on[TWO], on[ONE], 4));
    assert_false(tsw_backend_can_borrow(on[CPU], on[ONE], 4));
    assert_false(tsw_backend_can_borrow(on[CUDA], on[CPU], 4));
    assert_true(tsw_backend_can_borrow(on[CUDA], on[PINNED], 4));
    assert_true(tsw_backend_can_borrow(on[CPU], on[PINNED], 4));
    tsw_tensor host = host_tensor();
    assert_fails(tsw_backend_set_migrant(on[ONE], 5, &host, &error), TSW_ERR_MISMATCH, "operand 5");
    assert_fails(tsw_backend_set_migrant(on[CPU], 5, NULL, &error), TSW_ERR_MISMATCH, "operand 5");
    for (int i = 0; i < COUNT; i++) tsw_backend_destroy(on[i]);
}

static const tsw_tensor *manager_at(void *context, uint32_t operand) {
    return operand == 7 ? context : NULL;
}

TEST(a_view_answers_from_its_manager_and_holds_nothing) {
    tsw_error error;
    tsw_tensor managed = host_tensor();
    tsw_backend *view;
    tsw_builder *builder;
    tsw_backend_options options = {.find = manager_at, .context = &managed};
    assert_ok(tsw_backend_create(&options, &view, &error));
    assert_ptr_equal(tsw_backend_find(view, 7), &managed);
    assert_ptr_equal(tsw_backend_find_native(view, 7), &managed);
    assert_null(tsw_backend_find(view, 8));
    assert_false(tsw_backend_can_borrow(view, view, 1));
    assert_fails(tsw_backend_set_migrant(view, 8, &managed, &error), TSW_ERR_UNSUPPORTED, "view");
    assert_fails(tsw_builder_create(view, NULL, &builder, &error), TSW_ERR_STATE, "manager");
    tsw_backend_destroy(view);
}

TEST(a_builder_knows_its_own_from_the_rest) {
    tsw_error error;
    workbench bench = workbench_open(NULL, NULL);
    tsw_tensor migrant = host_tensor();
    tsw_value value = bytes_value(8);
    tsw_builder *second;
    assert_ok(tsw_backend_set_migrant(bench.backend, 1, &migrant, &error));
    claim(&bench, 0, value);
    assert_true(tsw_builder_is_registered(bench.builder, 0));
    assert_true(tsw_builder_is_registered(bench.builder, 1));
    assert_false(tsw_builder_is_registered(bench.builder, 2));
    assert_ptr_equal(tsw_builder_find(bench.builder, 0), tsw_backend_find_native(bench.backend, 0));
    assert_null(tsw_builder_find(bench.builder, 1));
    assert_fails(tsw_builder_register(bench.builder, 1, &value, &error), TSW_ERR_STATE, "migrant");
    assert_fails(tsw_backend_set_native(bench.backend, 0, &migrant, &error), TSW_ERR_STATE,
                 "native");
    assert_fails(tsw_builder_create(bench.backend, NULL, &second, &error), TSW_ERR_STATE,
                 "manager");

    tsw_builder_destroy(bench.builder);
    assert_null(tsw_backend_find(bench.backend, 0));
    assert_ptr_equal(tsw_backend_find(bench.backend, 1), &migrant);
    assert_ok(tsw_builder_create(bench.backend, NULL, &bench.builder, &error));
    workbench_close(&bench);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_general_look_up_finds_migrants),
        cmocka_unit_test(borrows_only_what_the_kernels_can_address),
        cmocka_unit_test(a_view_answers_from_its_manager_and_holds_nothing),
        cmocka_unit_test(a_builder_knows_its_own_from_the_rest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
