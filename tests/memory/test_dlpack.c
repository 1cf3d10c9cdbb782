#include <dlpack/dlpack.h>

#include "support/check.h"
#include "tenstow/dlpack.h"
#include "tenstow/layout.h"

static tsw_error error;

TEST(codes_are_those_of_the_header) {
    const int expected[][3] = {
        {TSW_F32, kDLFloat, 32},
        {TSW_F16, kDLFloat, 16},
        {TSW_BF16, kDLBfloat, 16},
        {TSW_I4, kDLInt, 4},
        {TSW_U64, kDLUInt, 64},
        {TSW_BOOL, kDLBool, 8},
        {TSW_C128, kDLComplex, 128},
        {TSW_F8E4M3FN, kDLFloat8_e4m3fn, 8},
        {TSW_F8E4M3FNUZ, kDLFloat8_e4m3fnuz, 8},
        {TSW_F8E5M2, kDLFloat8_e5m2, 8},
        {TSW_F8E5M2FNUZ, kDLFloat8_e5m2fnuz, 8},
        {TSW_F8E8M0, kDLFloat8_e8m0fnu, 8},
        {TSW_F6E2M3, kDLFloat6_e2m3fn, 6},
        {TSW_F6E3M2, kDLFloat6_e3m2fn, 6},
        {TSW_F4E2M1, kDLFloat4_e2m1fn, 4},
    };
    for (size_t i = 0; i < sizeof expected / sizeof *expected; i++)
        assert_int_equal(tsw_dtype_code(expected[i][0], TSW_DTYPE_DLPACK),
                         expected[i][1] * 256 + expected[i][2]);
    assert_int_equal(TSW_DEVICE_CUDA, kDLCUDA);
    assert_int_equal(TSW_DEVICE_CUDA_PINNED, kDLCUDAHost);
}

static tsw_status round_trip(const tsw_allocator *allocator, void *context) {
    (void)context;
    tsw_memory memory = tsw_memory_from_allocator(allocator, 0);
    tsw_tensor owner, view;
    DLManagedTensorVersioned *managed;
    assert_ok_retried(tsw_tensor_allocate(&owner, "t", TSW_I16, TSW_SHAPE(2, 3), &memory, &error));
    void *data = tsw_tensor_data(&owner, TSW_I16, NULL);
    assert_ok_retried(tsw_tensor_to_dlpack(&owner, allocator, &managed, &error));
    assert_true(tsw_tensor_is_null(&owner));
    assert_ptr_equal(managed->dl_tensor.data, data);
    assert_true(managed->dl_tensor.strides[0] == 3 && managed->dl_tensor.shape[0] == 2);
    assert_ok(tsw_tensor_from_dlpack(managed, NULL, TSW_WRITE, &view, &error));
    assert_ptr_equal(tsw_tensor_data(&view, TSW_I16, NULL), data);
    assert_int_equal(view.storage.bytes, 12);
    managed->deleter(managed);
    assert_fails(tsw_tensor_to_dlpack(&owner, allocator, &managed, &error), TSW_ERR_STATE, "empty");
    return TSW_OK;
}

TEST(an_owner_moves_out_and_its_deleter_frees_it) { fail_each_allocation(round_trip, NULL); }

TEST(only_dense_tensors_come_in) {
    float data[8];
    int64_t shape[] = {2, 1, 3}, strides[] = {3, 77, 1};
    const DLManagedTensorVersioned good = {
        .version = {1, 0},
        .dl_tensor = {data, {kDLCPU, 0}, 3, {kDLFloat, 32, 1}, shape, strides, 8}};
    DLManagedTensorVersioned bad = good;
    tsw_tensor view;
    assert_ok(tsw_tensor_from_dlpack(&good, NULL, TSW_WRITE, &view, &error));
    assert_ptr_equal(tsw_tensor_data(&view, TSW_F32, NULL), data + 2);
    bad.flags = DLPACK_FLAG_BITMASK_READ_ONLY;
    assert_ok(tsw_tensor_from_dlpack(&bad, NULL, TSW_READ, &view, &error));
    assert_fails(tsw_tensor_from_dlpack(&bad, NULL, TSW_WRITE, &view, &error), TSW_ERR_MISMATCH,
                 "read-only");
    bad.dl_tensor.dtype = (DLDataType){kDLInt, 4, 1};
    bad.flags = DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED;
    assert_fails(tsw_tensor_from_dlpack(&bad, NULL, TSW_READ, &view, &error), TSW_ERR_UNSUPPORTED,
                 "padded");
    bad.version.major = 2;
    assert_fails(tsw_tensor_from_dlpack(&bad, NULL, TSW_READ, &view, &error), TSW_ERR_UNSUPPORTED,
                 "version is 2");
    strides[0] = 4;
    assert_fails(tsw_tensor_from_dlpack(&good, NULL, TSW_READ, &view, &error), TSW_ERR_UNSUPPORTED,
                 "dimension 0 has the stride 4, not 3");
}

TEST(a_read_only_tensor_stays_so) {
    float data[8] = {0};
    int64_t shape[] = {1, 2, 2, 2};
    const DLManagedTensorVersioned given = {
        .version = {1, 0},
        .flags = DLPACK_FLAG_BITMASK_READ_ONLY,
        .dl_tensor = {data, {kDLCPU, 0}, 4, {kDLFloat, 32, 1}, shape, NULL, 0}};
    tsw_tensor view, rows, other;
    DLManagedTensorVersioned *managed;
    assert_ok(tsw_tensor_from_dlpack(&given, NULL, TSW_READ, &view, &error));
    assert_ok(tsw_tensor_slice(&view, 0, 1, &rows, &error));
    assert_ok(tsw_tensor_to_dlpack(&rows, NULL, &managed, &error));
    assert_int_equal(managed->flags, DLPACK_FLAG_BITMASK_READ_ONLY);
    managed->deleter(managed);
    assert_ok(tsw_tensor_allocate(&other, NULL, TSW_F32, view.shape, NULL, &error));
    assert_ok(tsw_tensor_copy(&other, &view, &error));
    assert_fails(tsw_tensor_copy(&rows, &other, &error), TSW_ERR_MISMATCH, "read-only");
    assert_fails(tsw_layout_copy(&view, TSW_LAYOUT_NHWC, &other, TSW_LAYOUT_NCHW, &error),
                 TSW_ERR_MISMATCH, "read-only");
    assert_ok(tsw_tensor_to_dlpack(&other, NULL, &managed, &error));
    assert_int_equal(managed->flags, 0);
    managed->deleter(managed);
}

TEST(a_tensor_without_storage_is_not_exported) {
    tsw_tensor tensor = {"early", tsw_memory_cpu(), .shape = TSW_SHAPE(4), .dtype = TSW_U8};
    DLManagedTensorVersioned *managed;
    assert_fails(tsw_tensor_to_dlpack(&tensor, NULL, &managed, &error), TSW_ERR_STATE,
                 "no storage");
}

TEST(pinned_memory_crosses_as_host_memory) {
    tsw_memory pinned = *tsw_memory_cpu();
    pinned.device = TSW_DEVICE_CUDA_PINNED;
    pinned.device_index = 3;
    tsw_tensor tensor, view;
    DLManagedTensorVersioned *managed;
    assert_ok(tsw_tensor_allocate(&tensor, NULL, TSW_U8, TSW_SHAPE(4), &pinned, &error));
    assert_ok(tsw_tensor_to_dlpack(&tensor, NULL, &managed, &error));
    DLDevice *device = &managed->dl_tensor.device;
    assert_true(device->device_type == kDLCPU && device->device_id == 0);
    assert_ok(tsw_tensor_from_dlpack(managed, &pinned, TSW_WRITE, &view, &error));
    device->device_type = kDLCUDAHost;
    assert_ok(tsw_tensor_from_dlpack(managed, NULL, TSW_WRITE, &view, &error));
    device->device_type = kDLCUDA;
    assert_fails(tsw_tensor_from_dlpack(managed, &pinned, TSW_WRITE, &view, &error),
                 TSW_ERR_MISMATCH, "on cuda device 0");
    managed->deleter(managed);
}

TEST(four_bit_floats_cross_in_pairs) {
    uint8_t data[6] = {0x21};
    int64_t shape[] = {2, 3}, strides[] = {3, 1};
    DLManagedTensorVersioned given = {
        .version = {1, 1},
        .dl_tensor = {data, {kDLCPU, 0}, 2, {kDLFloat4_e2m1fn, 4, 2}, shape, strides, 0}};
    tsw_tensor view;
    DLManagedTensorVersioned *managed;
    assert_ok(tsw_tensor_from_dlpack(&given, NULL, TSW_READ, &view, &error));
    assert_true(view.dtype == TSW_F4E2M1 && tsw_shape_equal(&view.shape, &TSW_SHAPE(2, 6)));
    assert_int_equal(view.storage.bytes, 6);
    for (int64_t columns = 6; columns >= 5; columns--) {
        assert_ok(tsw_tensor_wrap(&view, NULL, TSW_F4E2M1, TSW_SHAPE(2, columns), data, &error));
        assert_ok(tsw_tensor_to_dlpack(&view, NULL, &managed, &error));
        const DLTensor *out = &managed->dl_tensor;
        assert_int_equal(out->dtype.lanes, columns == 6 ? 2 : 1);
        assert_true(out->shape[1] * out->dtype.lanes == columns &&
                    out->strides[0] == out->shape[1]);
        managed->deleter(managed);
    }
    given.dl_tensor.dtype = (DLDataType){kDLFloat, 32, 2};
    assert_fails(tsw_tensor_from_dlpack(&given, NULL, TSW_READ, &view, &error), TSW_ERR_UNSUPPORTED,
                 "2 lanes");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(codes_are_those_of_the_header),
        cmocka_unit_test(an_owner_moves_out_and_its_deleter_frees_it),
        cmocka_unit_test(only_dense_tensors_come_in),
        cmocka_unit_test(a_read_only_tensor_stays_so),
        cmocka_unit_test(a_tensor_without_storage_is_not_exported),
        cmocka_unit_test(pinned_memory_crosses_as_host_memory),
        cmocka_unit_test(four_bit_floats_cross_in_pairs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
