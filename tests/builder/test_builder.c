#include "base/arith.h"
#include "fixtures.h"

typedef struct event {
    uint32_t operand;
    int64_t bytes; // Zero releases.
    uint64_t offset;
} event;

static void check_events(tsw_strategy strategy, const event *events, size_t count, uint64_t arena) {
    tsw_error error;
    tsw_memory unaligned = tsw_memory_from_allocator(NULL, 1);
    tsw_plan_options plan = {.strategy = strategy};
    workbench bench = workbench_open(&unaligned, &(tsw_builder_options){.plan = &plan});
    for (size_t i = 0; i < count; i++) {
        if (events[i].bytes)
            claim(&bench, events[i].operand, bytes_value(events[i].bytes));
        else
            release(&bench, events[i].operand);
    }
    assert_ok(tsw_builder_allocate(bench.builder, &error));
    assert_int_equal(tsw_builder_arena(bench.builder).bytes, arena);
    uint8_t *base = tsw_span_address(tsw_builder_arena(bench.builder));
    for (size_t i = 0; i < count; i++)
        if (events[i].bytes)
            assert_int_equal(address_of(&bench, events[i].operand) - base, events[i].offset);
    workbench_close(&bench);
}

TEST(places_tensors_where_onert_does) {
    const event first_fit[] = {{0, 10, 0},  {1, 20, 10}, {2, 30, 30}, {0, 0, 0},   {3, 20, 60},
                               {4, 5, 0},   {5, 10, 80}, {6, 5, 5},   {2, 0, 0},   {7, 35, 90},
                               {8, 10, 30}, {4, 0, 0},   {9, 10, 40}, {10, 10, 50}};
    const event wic[] = {{0, 20, 0}, {1, 5, 20},  {0, 0, 0}, {2, 10, 0}, {1, 0, 0}, {3, 10, 10},
                         {2, 0, 0},  {4, 10, 20}, {3, 0, 0}, {5, 20, 0}, {4, 0, 0}, {6, 20, 20}};
    check_events(TSW_STRATEGY_FIRST_FIT, first_fit, TSW_LENGTH(first_fit), 125);
    check_events(TSW_STRATEGY_WIC, wic, TSW_LENGTH(wic), 40);
}

TEST(misuse_names_the_operand) {
    tsw_error error;
    workbench bench = workbench_open(NULL, NULL);
    tsw_builder *builder = bench.builder;
    tsw_value value = value_of("conv", TSW_VALUE_ACTIVATION, TSW_F32, TSW_SHAPE(4));
    const tsw_tensor *tensor;
    assert_ok(tsw_builder_register(builder, 7, &value, &error));
    assert_fails(tsw_builder_register(builder, 7, &value, &error), TSW_ERR_STATE, "operand 7");
    assert_fails(tsw_builder_last_use(builder, 7, &error), TSW_ERR_STATE,
                 "operand 7 (\"conv\"): released before it was claimed");
    assert_fails(tsw_builder_allocate(builder, &error), TSW_ERR_STATE,
                 "operand 7 (\"conv\"): it was never claimed");
    assert_ok(tsw_builder_first_use(builder, 7, &error));
    assert_fails(tsw_builder_first_use(builder, 7, &error), TSW_ERR_STATE, "\"): claimed twice");
    assert_ok(tsw_builder_last_use(builder, 7, &error));
    assert_fails(tsw_builder_last_use(builder, 7, &error), TSW_ERR_STATE, "\"): released twice");
    assert_fails(tsw_builder_tensor(builder, 7, &tensor, &error), TSW_ERR_STATE,
                 "operand 7 (\"conv\"): used before the builder has allocated");
    assert_fails(tsw_builder_resize(builder, 7, TSW_SHAPE(1), &error), TSW_ERR_STATE, "operand 7");
    assert_fails(tsw_builder_resolve(builder, NULL, &error), TSW_ERR_STATE, "allocated");
    assert_fails(tsw_builder_tensor(builder, 8, &tensor, &error), TSW_ERR_NOT_FOUND, "operand 8");

    const tsw_tensor *kept = tsw_builder_find(builder, 7);
    assert_ok(tsw_builder_allocate(builder, &error));
    assert_ok(tsw_builder_tensor(builder, 7, &tensor, &error));
    assert_ptr_equal(tensor, kept);
    assert_fails(tsw_builder_allocate(builder, &error), TSW_ERR_STATE, "already");
    assert_fails(tsw_builder_register(builder, 9, &value, &error), TSW_ERR_STATE, "operand 9");
    assert_fails(tsw_builder_first_use(builder, 7, &error), TSW_ERR_STATE, "allocated already");
    workbench_close(&bench);
}

TEST(refuses_bad_values) {
    tsw_error error;
    workbench bench = workbench_open(NULL, NULL);
    tsw_value values[] = {bytes_value(-2), bytes_value(1), bytes_value(1), bytes_value(1),
                          bytes_value(1),  bytes_value(1), bytes_value(1)};
    values[1].spec.dtype = TSW_DTYPE_NONE;
    values[2].spec.rank = TSW_MAX_RANK + 1;
    values[3].kind = 256;
    values[4].spec.dims[0].expression = "n";
    values[5].kind = TSW_VALUE_CONSTANT;
    values[5].data = "ab";
    values[5].data_bytes = 2;
    values[6].spec.rank = -2;
    for (uint32_t i = 0; i < TSW_LENGTH(values); i++) {
        assert_int_not_equal(tsw_builder_register(bench.builder, 3, &values[i], &error), TSW_OK);
        assert_non_null(strstr(error.message, "operand 3: "));
    }
    assert_false(tsw_builder_is_registered(bench.builder, 3));
    assert_ok(tsw_builder_allocate(bench.builder, &error));
    assert_int_equal(tsw_builder_arena(bench.builder).bytes, 0);
    workbench_close(&bench);
}

TEST(only_its_own_activations_are_planned) {
    tsw_error error;
    workbench bench = workbench_open(NULL, NULL);
    float weights[100] = {1}, mine[4];
    tsw_value constant = value_of("w", TSW_VALUE_CONSTANT, TSW_F32, TSW_SHAPE(100));
    constant.data = weights;
    constant.data_bytes = sizeof weights;
    claim(&bench, 0, constant);
    claim(&bench, 1, value_of("user", TSW_VALUE_EXTERNAL, TSW_F32, TSW_SHAPE(3)));
    claim(&bench, 2, bytes_value(10));
    claim(&bench, 3, value_of("loaded later", TSW_VALUE_CONSTANT, TSW_F32, TSW_SHAPE(3)));
    for (uint32_t i = 0; i < 4; i++) release(&bench, i % 2 ? 1 : 50);
    assert_ok(tsw_builder_first_use(bench.builder, 50, &error));
    assert_ok(tsw_builder_allocate(bench.builder, &error));
    assert_int_equal(tsw_builder_arena(bench.builder).bytes, 10);
    assert_int_equal(tsw_builder_pool_bytes(bench.builder), 0);
    assert_ptr_equal(address_of(&bench, 0), weights);
    assert_fails(tsw_builder_resize(bench.builder, 0, TSW_SHAPE(1), &error), TSW_ERR_ARGUMENT,
                 "constant");

    const tsw_tensor *tensor;
    tsw_tensor user;
    assert_fails(tsw_builder_tensor(bench.builder, 1, &tensor, &error), TSW_ERR_STATE, "bound");
    assert_ok(tsw_tensor_wrap(&user, "mine", TSW_F32, TSW_SHAPE(4), mine, &error));
    assert_fails(tsw_builder_bind(bench.builder, 1, &user, &error), TSW_ERR_MISMATCH,
                 "expected float32 [3] on the builder's cpu memory but found float32 [4]");
    user.shape.dims[0] = 3;
    assert_fails(tsw_builder_bind(bench.builder, 2, &user, &error), TSW_ERR_ARGUMENT, "external");
    assert_ok(tsw_builder_bind(bench.builder, 1, &user, &error));
    assert_ok(tsw_builder_bind(bench.builder, 3, &user, &error));
    assert_ok(tsw_builder_resize(bench.builder, 1, TSW_SHAPE(2, 2), &error));
    assert_fails(tsw_builder_resize(bench.builder, 1, TSW_SHAPE(5), &error), TSW_ERR_MISMATCH,
                 "operand 1 (\"user\"): shape [5] needs 20 bytes");
    tsw_builder_release(bench.builder, 1);
    assert_ptr_equal(address_of(&bench, 1), mine);
    assert_ok(tsw_builder_bind(bench.builder, 1, NULL, &error));
    assert_fails(tsw_builder_tensor(bench.builder, 1, &tensor, &error), TSW_ERR_STATE, "bound");
    workbench_close(&bench);
}

TEST(constants_are_copied_when_they_cannot_be_used_in_place) {
    tsw_error error;
    fake_device device = fake_device_make(NULL);
    _Alignas(4) char file[9] = "abcdefgh";
    for (int on_device = 0; on_device < 2; on_device++) {
        workbench bench = workbench_open(on_device ? &device.memory : NULL, NULL);
        tsw_value constant = value_of("w", TSW_VALUE_CONSTANT, TSW_F32, TSW_SHAPE(2));
        constant.data = file + !on_device;
        constant.data_bytes = 8;
        claim(&bench, 0, constant);
        claim(&bench, 1, value_of("empty", TSW_VALUE_CONSTANT, TSW_F32, TSW_SHAPE(0)));
        assert_ok(tsw_builder_allocate(bench.builder, &error));
        assert_int_equal(tsw_builder_pool_bytes(bench.builder), 8);
        assert_int_equal((uintptr_t)address_of(&bench, 0) % 4, 0);
        assert_memory_equal(address_of(&bench, 0), constant.data, 8);
        assert_null(address_of(&bench, 1));
        workbench_close(&bench);
    }
}

TEST(reshapes_and_concatenations_share_storage) {
    tsw_error error;
    workbench bench = workbench_open(NULL, NULL);
    enum { LEFT, RIGHT, JOINED, FLAT, OPEN };
    claim(&bench, LEFT, bytes_value(100));
    claim(&bench, RIGHT, value_of("right", TSW_VALUE_ACTIVATION, TSW_F32, TSW_SHAPE(7)));
    claim(&bench, JOINED, bytes_value(128));
    claim(&bench, FLAT, bytes_value(128));
    claim(&bench, OPEN, bytes_value(TSW_ANY));
    tsw_builder *builder = bench.builder;
    assert_fails(tsw_builder_share(builder, RIGHT, JOINED, 104, &error), TSW_ERR_ARGUMENT,
                 "operand 1 (\"right\"): it would overhang");
    assert_fails(tsw_builder_share(builder, RIGHT, JOINED, 98, &error), TSW_ERR_ARGUMENT,
                 "misalig");
    assert_ok(tsw_builder_share(builder, LEFT, JOINED, 0, &error));
    assert_ok(tsw_builder_share(builder, RIGHT, JOINED, 100, &error));
    assert_ok(tsw_builder_share(builder, JOINED, FLAT, 0, &error));
    assert_fails(tsw_builder_share(builder, FLAT, JOINED, 0, &error), TSW_ERR_ARGUMENT, "itself");
    assert_fails(tsw_builder_share(builder, LEFT, FLAT, 0, &error), TSW_ERR_ARGUMENT, "already");
    assert_ok(tsw_builder_share(builder, OPEN, FLAT, 0, &error));
    assert_ok(tsw_builder_share(builder, FLAT, 99, 0, &error));
    assert_ok(tsw_builder_allocate(builder, &error));
    assert_int_equal(tsw_builder_arena(builder).bytes, 128);
    assert_ptr_equal(address_of(&bench, LEFT), address_of(&bench, FLAT));
    assert_ptr_equal(address_of(&bench, RIGHT), address_of(&bench, JOINED) + 100);
    assert_int_equal(tsw_builder_find(builder, LEFT)->storage.bytes, 100);
    workbench_close(&bench);
}

TEST(a_capacity_is_enforced) {
    tsw_error error;
    workbench bench = workbench_open(NULL, &(tsw_builder_options){.capacity_bytes = 127});
    claim(&bench, 0, bytes_value(64));
    claim(&bench, 1, bytes_value(64));
    assert_fails(tsw_builder_allocate(bench.builder, &error), TSW_ERR_NO_FIT, "127");
    assert_ok(tsw_builder_share(bench.builder, 1, 0, 0, &error));
    assert_ok(tsw_builder_allocate(bench.builder, &error));
    workbench_close(&bench);
}

TEST(a_tensor_without_storage_is_never_touched) {
    tsw_error error;
    workbench bench = workbench_open(NULL, NULL);
    claim(&bench, 0, value_of("early", TSW_VALUE_ACTIVATION, TSW_U8, TSW_SHAPE(4)));
    const tsw_tensor *early = tsw_builder_find(bench.builder, 0);
    const char *words = "\"early\" has no storage";
    uint8_t bytes[4] = {0};
    tsw_tensor other;
    tsw_bytes text = {0};
    assert_ok(tsw_tensor_wrap(&other, "other", TSW_U8, TSW_SHAPE(4), bytes, &error));
    assert_fails(tsw_tensor_copy(&other, early, &error), TSW_ERR_STATE, words);
    assert_fails(tsw_tensor_copy(early, &other, &error), TSW_ERR_STATE, words);
    assert_fails(tsw_tensor_slice(early, 1, 2, &other, &error), TSW_ERR_STATE, words);
    assert_fails(tsw_tensor_format(early, &text, &error), TSW_ERR_STATE, words);
    assert_null(tsw_tensor_data(early, TSW_U8, NULL));
    assert_ok(tsw_builder_allocate(bench.builder, &error));
    assert_ok(tsw_tensor_copy(early, &other, &error));
    workbench_close(&bench);
}

TEST(the_planners_allocator_is_copied) {
    tsw_error error;
    counter given = {0}, later = {0};
    tsw_allocator allocator = counter_allocator(&given);
    tsw_plan_options plan = {.allocator = &allocator};
    workbench bench = workbench_open(NULL, &(tsw_builder_options){.plan = &plan});
    allocator.context = &later;
    claim(&bench, 0, bytes_value(64));
    assert_ok(tsw_builder_allocate(bench.builder, &error));
    assert_true(given.calls > 0 && later.calls == 0);
    workbench_close(&bench);
}

static tsw_status build_and_run(const tsw_allocator *allocator, void *context) {
    tsw_error error;
    const tsw_registry *registry = context;
    fake_device device = fake_device_make(allocator);
    tsw_backend_options options = {.memory = &device.memory, .allocator = allocator};
    tsw_plan_options quick = {.strategy = TSW_STRATEGY_WIC};
    tsw_builder_options builder_options = {.registry = registry, .plan = &quick};
    workbench bench;
    assert_ok_retried(tsw_backend_create(&options, &bench.backend, &error));
    assert_ok_retried(tsw_builder_create(bench.backend, &builder_options, &bench.builder, &error));
    tsw_value values[] = {bytes_value(4), bytes_value(4), bytes_value(TSW_ANY), bytes_value(4)};
    values[0].kind = TSW_VALUE_CONSTANT;
    values[0].data = "abc";
    values[0].data_bytes = 4;
    values[1].kind = TSW_VALUE_VARIABLE;
    if (registry) values[3].spec = tsw_registry_spec(registry, 0);
    for (uint32_t i = 0; i < TSW_LENGTH(values); i++) {
        assert_ok_retried(tsw_builder_register(bench.builder, i, &values[i], &error));
        assert_ok(tsw_builder_first_use(bench.builder, i, &error));
    }
    assert_ok_retried(tsw_builder_allocate(bench.builder, &error));
    assert_ok(tsw_builder_resolve(bench.builder, (int64_t[]){5}, &error));
    assert_memory_equal(address_of(&bench, 1), "\0\0\0", 4);
    memcpy(address_of(&bench, 1), "xyz", 4);
    for (uint32_t i = 1; i < TSW_LENGTH(values); i++)
        assert_ok_retried(tsw_builder_resize(bench.builder, i, TSW_SHAPE(8), &error));
    assert_memory_equal(address_of(&bench, 0), "abc", 4);
    assert_memory_equal(address_of(&bench, 1), "xyz\0\0\0\0", 8);
    workbench_close(&bench);
    return TSW_OK;
}

TEST(survives_each_allocation_failing) {
    tsw_error error;
    tsw_registry *registry;
    assert_ok(tsw_registry_create(NULL, &registry, &error));
    assert_ok(tsw_registry_add_symbol(registry, "n", 1, 9, NULL, &error));
    add_expression(registry, "t", "n");
    fail_each_allocation(build_and_run, NULL);
    fail_each_allocation(build_and_run, registry);
    tsw_registry_destroy(registry);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(places_tensors_where_onert_does),
        cmocka_unit_test(misuse_names_the_operand),
        cmocka_unit_test(refuses_bad_values),
        cmocka_unit_test(only_its_own_activations_are_planned),
        cmocka_unit_test(constants_are_copied_when_they_cannot_be_used_in_place),
        cmocka_unit_test(reshapes_and_concatenations_share_storage),
        cmocka_unit_test(a_capacity_is_enforced),
        cmocka_unit_test(a_tensor_without_storage_is_never_touched),
        cmocka_unit_test(the_planners_allocator_is_copied),
        cmocka_unit_test(survives_each_allocation_failing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
