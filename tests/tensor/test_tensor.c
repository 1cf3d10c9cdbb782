// Tensors, and the host's memories.
#include "support/check.h"
#include "support/memory_suite.h"

static tsw_error error;

static tsw_status copy_bytes(const tsw_memory *memory, tsw_span to, tsw_span from,
                             tsw_direction direction, tsw_error *unused) {
    (void)memory, (void)direction, (void)unused;
    memcpy((char *)to.handle + to.offset, (char *)from.handle + from.offset, from.bytes);
    return TSW_OK;
}

// A device that can copy and not map, so that mapping has to stage.
static tsw_memory unmappable(const tsw_allocator *allocator) {
    static tsw_memory_ops ops;
    tsw_memory memory = tsw_memory_from_allocator(allocator, 256);
    ops = *memory.ops;
    ops.copy = copy_bytes;
    memory.ops = &ops;
    memory.device = TSW_DEVICE_CUDA;
    return memory;
}

TEST(host_memories_conform) {
    static char buffer[20000];
    tsw_allocator heap = tsw_allocator_from_buffer(buffer, sizeof buffer);
    tsw_memory fixed = tsw_memory_from_allocator(&heap, 16), a = unmappable(NULL), b = a;
    assert_true(memory_conforms(tsw_memory_cpu(), &a));
    assert_true(memory_conforms(&fixed, tsw_memory_cpu()));
    assert_true(memory_conforms(&a, &b));
    tsw_span span;
    assert_fails(tsw_memory_allocate(&fixed, 20000, &span, &error), TSW_ERR_NO_MEMORY,
                 "20,000 bytes");
    assert_ok(tsw_memory_allocate(&fixed, 19000, &span, &error));
    assert_true((char *)span.handle > buffer && (char *)span.handle < buffer + 1000);
    fixed.alignment = 24;
    assert_fails(tsw_memory_allocate(&fixed, 1, &span, &error), TSW_ERR_ARGUMENT, "power of two");
}

TEST(an_owner_reshapes_within_its_capacity_and_a_view_never) {
    tsw_tensor owner, moved = {0};
    assert_true(tsw_tensor_is_null(&moved) && tsw_tensor_element_count(&moved) == 0);
    assert_ok(tsw_tensor_allocate(&owner, "kv", TSW_F16, TSW_SHAPE(4, 6), NULL, &error));
    void *data = tsw_tensor_data(&owner, TSW_F16, &error);
    assert_ok(tsw_tensor_reshape(&owner, TSW_SHAPE(2, 1, 5), &error));
    assert_true(tsw_tensor_bytes(&owner) == 20 && owner.storage.bytes == 48);
    assert_true(tsw_tensor_stride(&owner, 0) == 5 && tsw_tensor_stride(&owner, 3) == -1);
    assert_fails(tsw_tensor_reshape(&owner, TSW_SHAPE(25), &error), TSW_ERR_MISMATCH,
                 "\"kv\": shape [25] needs 50 bytes but its tensor holds 48");
    tsw_tensor view = tsw_tensor_borrow(&owner);
    assert_fails(tsw_tensor_reshape(&view, TSW_SHAPE(1), &error), TSW_ERR_STATE, "does not own");
    tsw_tensor_release(&view);

    assert_ok(tsw_tensor_allocate(&moved, NULL, TSW_U8, TSW_SHAPE(9), NULL, &error));
    tsw_tensor_move(&moved, &owner);
    tsw_tensor_move(&moved, &moved);
    assert_true(tsw_tensor_is_null(&owner) && moved.owned);
    assert_ptr_equal(tsw_tensor_data(&moved, TSW_F16, &error), data);
    assert_null(tsw_tensor_data(&moved, TSW_F32, &error));
    assert_string_equal(error.message, "\"kv\" holds float16, not float32");
    assert_null(tsw_tensor_data(&owner, TSW_F16, &error));
    assert_fails(tsw_tensor_copy(&owner, &moved, &error), TSW_ERR_MISMATCH, "float16 [2,1,5]");
    tsw_tensor_release(&moved);
}

TEST(views_are_checked) {
    int32_t data[4];
    tsw_tensor view;
    assert_fails(
        tsw_tensor_view(&view, "v", TSW_I32, TSW_SHAPE(5), NULL, (tsw_span){data, 0, 16}, &error),
        TSW_ERR_MISMATCH, "needs 20 bytes");
    assert_fails(tsw_tensor_wrap(&view, "v", TSW_I32, TSW_SHAPE(1), NULL, &error), TSW_ERR_ARGUMENT,
                 "NULL");
    assert_fails(tsw_tensor_wrap(&view, "v", TSW_I32, TSW_SHAPE(-1), data, &error),
                 TSW_ERR_ARGUMENT, "negative");
    assert_ok(tsw_tensor_wrap(&view, "v", TSW_I32, TSW_SHAPE(0, 3), NULL, &error));
    assert_true(!tsw_tensor_is_null(&view) && tsw_tensor_data(&view, TSW_I32, &error));
    assert_true(tsw_tensor_is_empty(&view) && tsw_tensor_is_empty(&(tsw_tensor){0}));
    assert_ok(tsw_tensor_wrap(&view, "v", TSW_I32, TSW_SHAPE(1), (char *)data + 1, &error));
    assert_false(tsw_tensor_is_empty(&view));
    assert_null(tsw_tensor_data(NULL, TSW_I32, &error));
    assert_null(tsw_tensor_data(&view, TSW_I32, &error));
}

TEST(slices_share_bytes_and_never_split_one) {
    uint8_t data[8];
    tsw_tensor packed, rows;
    assert_ok(tsw_tensor_wrap(&packed, "w", TSW_I4, TSW_SHAPE(5, 3), data, &error));
    assert_ok(tsw_tensor_slice(&packed, 2, 3, &rows, &error));
    assert_ptr_equal(tsw_tensor_data(&rows, TSW_I4, &error), data + 3);
    assert_true(rows.storage.bytes == 5 && rows.shape.dims[0] == 3);
    assert_fails(tsw_tensor_slice(&packed, 1, 1, &rows, &error), TSW_ERR_ARGUMENT, "cut a byte");
    assert_fails(tsw_tensor_slice(&packed, 0, 3, &rows, &error), TSW_ERR_ARGUMENT, "cut a byte");
    assert_fails(tsw_tensor_slice(&packed, 4, INT64_MAX, &rows, &error), TSW_ERR_ARGUMENT, "[5,3]");
    assert_ok(tsw_tensor_wrap(&packed, "w", TSW_U8, (tsw_shape){0}, data, &error));
    assert_fails(tsw_tensor_slice(&packed, 0, 0, &rows, &error), TSW_ERR_ARGUMENT, "has no");
}

static void expect_text(tsw_dtype dtype, tsw_shape shape, void *data, const char *expected) {
    tsw_tensor tensor = {0};
    tsw_bytes text = {0};
    if (dtype) assert_ok(tsw_tensor_wrap(&tensor, "x", dtype, shape, data, &error));
    assert_ok(tsw_tensor_format(&tensor, &text, &error));
    assert_string_equal(text.data, expected);
    tsw_bytes_release(&text);
}

TEST(values_print) {
    expect_text(TSW_F32, TSW_SHAPE(2, 2), (float[]){1, 2.5f, -3, 4},
                "x: float32 [2,2] on cpu = [[1, 2.5], [-3, 4]]");
    expect_text(TSW_U8, TSW_SHAPE(10), (uint8_t[]){0, 1, 2, 3, 4, 5, 6, 7, 8, 9},
                "x: uint8 [10] on cpu = [0, 1, 2, ..., 7, 8, 9]");
    expect_text(TSW_I64, (tsw_shape){0}, (int64_t[]){INT64_MIN + 1},
                "x: int64 [] on cpu = -9223372036854775807");
    expect_text(TSW_C128, TSW_SHAPE(1), (double[]){1, -2}, "x: complex128 [1] on cpu = [1-2i]");
    expect_text(TSW_F32, TSW_SHAPE(3, 0), NULL, "x: float32 [3,0] on cpu = []");
    expect_text(TSW_DTYPE_NONE, (tsw_shape){0}, NULL, "empty tensor");
}

static tsw_status print_from_a_device(const tsw_allocator *allocator, void *context) {
    (void)context;
    tsw_memory memory = unmappable(allocator);
    tsw_tensor host, tensor;
    tsw_bytes text = {.allocator = *allocator};
    assert_ok(tsw_tensor_wrap(&host, NULL, TSW_I8, TSW_SHAPE(2), (int8_t[]){-1, 1}, &error));
    assert_ok_retried(tsw_tensor_allocate(&tensor, NULL, TSW_I8, host.shape, &memory, &error));
    assert_ok(tsw_tensor_copy(&tensor, &host, &error));
    tsw_status status = tsw_tensor_format(&tensor, &text, NULL);
    if (!status) assert_string_equal(text.data, "int8 [2] on cuda = [-1, 1]");
    tsw_bytes_release(&text);
    tsw_tensor_release(&tensor);
    return status;
}

TEST(survives_failed_allocations) { fail_each_allocation(print_from_a_device, NULL); }

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(host_memories_conform),
        cmocka_unit_test(an_owner_reshapes_within_its_capacity_and_a_view_never),
        cmocka_unit_test(views_are_checked),
        cmocka_unit_test(slices_share_bytes_and_never_split_one),
        cmocka_unit_test(values_print),
        cmocka_unit_test(survives_failed_allocations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
