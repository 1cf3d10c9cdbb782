#include <dlpack/dlpack.h>

#include "support/check.h"
#include "tenstow/dlpack.h"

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
    assert_true(tsw_tensor_is_empty(&owner));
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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(codes_are_those_of_the_header),
        cmocka_unit_test(an_owner_moves_out_and_its_deleter_frees_it),
        cmocka_unit_test(only_dense_tensors_come_in),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
