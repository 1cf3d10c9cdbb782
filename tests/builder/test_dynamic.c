#include "base/arith.h"
#include "fixtures.h"

static void resize(const workbench *bench, uint32_t operand, int64_t bytes) {
    tsw_error error;
    assert_ok(tsw_builder_resize(bench->builder, operand, TSW_SHAPE(bytes), &error));
}

static void allocate(const workbench *bench) {
    tsw_error error;
    assert_ok(tsw_builder_allocate(bench->builder, &error));
}

TEST(a_tensor_leaves_its_slot_only_while_it_is_too_large) {
    tsw_error error;
    const tsw_tensor *tensor;
    workbench bench = workbench_open(NULL, NULL);
    for (uint32_t i = 0; i < 3; i++) claim(&bench, i, bytes_value(64));
    allocate(&bench);
    uint8_t *slot = address_of(&bench, 1), sevens[64];
    memset(sevens, 7, 64);
    memcpy(address_of(&bench, 0), sevens, 64);
    memcpy(address_of(&bench, 2), sevens, 64);
    resize(&bench, 1, 10);
    assert_ptr_equal(address_of(&bench, 1), slot);
    resize(&bench, 1, 1000);
    memset(address_of(&bench, 1), 0, 1000);
    assert_memory_equal(address_of(&bench, 0), sevens, 64);
    assert_memory_equal(address_of(&bench, 2), sevens, 64);
    tsw_builder_release(bench.builder, 1);
    assert_fails(tsw_builder_tensor(bench.builder, 1, &tensor, &error), TSW_ERR_STATE, "resized");
    resize(&bench, 1, 64);
    assert_ptr_equal(address_of(&bench, 1), slot);
    assert_int_equal(tsw_builder_pool_bytes(bench.builder), 1000);
    tsw_builder_trim(bench.builder);
    assert_int_equal(tsw_builder_pool_bytes(bench.builder), 0);
    assert_fails(tsw_builder_resize(bench.builder, 1, TSW_SHAPE(-3), &error), TSW_ERR_ARGUMENT,
                 "operand 1");
    workbench_close(&bench);
}

TEST(a_change_of_shape_unshares_what_comes_later) {
    tsw_error error;
    const tsw_tensor *tensor;
    workbench bench = workbench_open(NULL, NULL);
    for (uint32_t i = 0; i < 4; i++) claim(&bench, i, bytes_value(i < 3 ? 8 : 24));
    for (uint32_t i = 0; i < 3; i++)
        assert_ok(tsw_builder_share(bench.builder, i, 3, 8 * i, &error));
    allocate(&bench);
    uint8_t *first = address_of(&bench, 0);
    resize(&bench, 0, 8);
    assert_ptr_equal(address_of(&bench, 3), first);
    resize(&bench, 1, 4);
    assert_ptr_equal(address_of(&bench, 0), first);
    assert_fails(tsw_builder_tensor(bench.builder, 3, &tensor, &error), TSW_ERR_STATE, "dynamic");
    resize(&bench, 2, 12);
    resize(&bench, 3, 24);
    assert_ptr_not_equal(address_of(&bench, 3), first);
    assert_int_equal(tsw_builder_pool_bytes(bench.builder), 4 + 12 + 24);
    workbench_close(&bench);
}

// A chain in which each tensor lives for `1 + i % 3` operations. The last is the output.
enum { LENGTH = 40 };

static void run_chain(const workbench *bench, uint64_t seed, int64_t scale, bool planning) {
    for (uint32_t op = 0; op < LENGTH; op++) {
        if (planning)
            claim(bench, op, bytes_value(TSW_ANY));
        else
            resize(bench, op, scale * (int64_t)(1 + tsw_random(&seed) % 8));
        for (uint32_t i = 0; i < op; i++) {
            if (TSW_MIN(i + 1 + i % 3, LENGTH - 1) != op) continue;
            if (planning)
                release(bench, i);
            else
                tsw_builder_release(bench->builder, i);
        }
    }
}

TEST(shapes_that_were_seen_once_allocate_nothing) {
    fake_device device = fake_device_make(NULL);
    workbench bench = workbench_open(&device.memory, NULL);
    run_chain(&bench, 0, 0, true);
    allocate(&bench);
    for (uint64_t seed = 0; seed < 3; seed++) {
        run_chain(&bench, seed, 100, false);
        long before = device.allocations;
        for (uint64_t seen = 0; seen <= seed; seen++) run_chain(&bench, seen, 100, false);
        assert_int_equal(device.allocations, before);
    }
    assert_true(tsw_builder_pool_bytes(bench.builder) <= (uint64_t)5 * 1200);
    workbench_close(&bench);
}

TEST(steady_growth_allocates_rarely_and_leaves_nothing_behind) {
    fake_device device = fake_device_make(NULL);
    workbench bench = workbench_open(&device.memory, NULL);
    run_chain(&bench, 0, 0, true);
    allocate(&bench);
    for (int64_t scale = 100; scale <= 1000; scale++) run_chain(&bench, 1, scale, false);
    assert_true(device.allocations < 60);
    assert_true(tsw_builder_pool_bytes(bench.builder) <= (uint64_t)5 * 12000);
    workbench_close(&bench);
}

TEST(idle_blocks_make_way_when_memory_is_short) {
    tsw_error error;
    static char buffer[1500];
    tsw_allocator allocator = tsw_allocator_from_buffer(buffer, sizeof buffer);
    tsw_memory memory = tsw_memory_from_allocator(&allocator, 16);
    workbench bench = workbench_open(&memory, NULL);
    for (uint32_t i = 0; i < 2; i++) claim(&bench, i, bytes_value(TSW_ANY));
    allocate(&bench);
    resize(&bench, 0, 1000);
    assert_fails(tsw_builder_resize(bench.builder, 1, TSW_SHAPE(1000), &error), TSW_ERR_NO_MEMORY,
                 "operand 1");
    tsw_builder_release(bench.builder, 0);
    resize(&bench, 1, 1000);
    resize(&bench, 1, 1400);
    assert_int_equal(tsw_builder_pool_bytes(bench.builder), 1400);
    workbench_close(&bench);
}

TEST(a_variable_keeps_its_bytes_as_it_grows) {
    workbench bench = workbench_open(NULL, NULL);
    claim(&bench, 0, value_of("cache", TSW_VALUE_VARIABLE, TSW_U8, TSW_SHAPE(TSW_ANY)));
    release(&bench, 0);
    allocate(&bench);
    for (int64_t length = 1; length <= 200; length++) {
        resize(&bench, 0, length);
        assert_int_equal(address_of(&bench, 0)[length - 1], 0);
        address_of(&bench, 0)[length - 1] = (uint8_t)length;
        tsw_builder_release(bench.builder, 0);
    }
    for (int i = 0; i < 200; i++) assert_int_equal(address_of(&bench, 0)[i], i + 1);
    resize(&bench, 0, 1);
    resize(&bench, 0, 3);
    assert_memory_equal(address_of(&bench, 0), "\1\0", 3);
    workbench_close(&bench);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tensor_leaves_its_slot_only_while_it_is_too_large),
        cmocka_unit_test(a_change_of_shape_unshares_what_comes_later),
        cmocka_unit_test(shapes_that_were_seen_once_allocate_nothing),
        cmocka_unit_test(steady_growth_allocates_rarely_and_leaves_nothing_behind),
        cmocka_unit_test(idle_blocks_make_way_when_memory_is_short),
        cmocka_unit_test(a_variable_keeps_its_bytes_as_it_grows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
