// On a real OpenCL driver, which in `make test` is PoCL.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlpack/dlpack.h>

#include "support/check.h"
#include "support/memory_suite.h"
#include "tenstow/dlpack.h"
#include "tenstow/opencl.h"

static tsw_error error;

TEST(conforms) {
    tsw_opencl *first, *second;
    assert_ok(tsw_opencl_create(NULL, &first, &error));
    assert_ok(tsw_opencl_create(NULL, &second, &error));
    assert_true(memory_conforms(tsw_opencl_memory(first), tsw_opencl_memory(second)));
    assert_true(memory_conforms(tsw_memory_cpu(), tsw_opencl_memory(first)));
    tsw_opencl_destroy(first);
    tsw_opencl_destroy(second);
}

TEST(a_sub_buffer_is_just_its_span) {
    tsw_opencl *opencl;
    assert_ok(tsw_opencl_create(NULL, &opencl, &error));
    const tsw_memory *memory = tsw_opencl_memory(opencl);
    unsigned char expected[SUITE_BYTES], fill = 0xAB;
    tsw_span span;
    assert_ok(tsw_memory_allocate(memory, SUITE_BYTES, &span, &error));
    assert_ok(tsw_memory_copy(memory, span, tsw_memory_cpu(), suite_pattern(expected, 1), &error));
    void *buffer;
    assert_ok(
        tsw_opencl_sub_buffer(opencl, tsw_span_part(span, memory->alignment, 40), &buffer, &error));
    assert_int_equal(
        clEnqueueFillBuffer(tsw_opencl_queue(opencl), buffer, &fill, 1, 0, 40, 0, NULL, NULL), 0);
    tsw_opencl_release(opencl, buffer);
    memset(expected + memory->alignment, fill, 40);
    assert_true(suite_holds(memory, span, expected));

    assert_fails(tsw_opencl_sub_buffer(opencl, tsw_span_part(span, 4, 40), &buffer, &error),
                 TSW_ERR_MISMATCH, "alignment");
    assert_fails(tsw_opencl_sub_buffer(opencl, tsw_span_part(span, 0, 9999), &buffer, &error),
                 TSW_ERR_ENGINE, "sub-buffer");
    assert_ok(tsw_opencl_sub_buffer(opencl, tsw_span_part(span, 4, 0), &buffer, &error));
    assert_null(buffer);
    tsw_memory_free(memory, span);
    tsw_opencl_destroy(opencl);
}

TEST(takes_the_callers_queue_if_it_is_in_order) {
    tsw_opencl *own, *borrowed;
    assert_ok(tsw_opencl_create(NULL, &own, &error));
    for (int ordered = 0; ordered < 2; ordered++) {
        tsw_opencl_options options = {
            .queue =
                clCreateCommandQueue(tsw_opencl_context(own), tsw_opencl_device(own),
                                     ordered ? 0 : CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL)};
        assert_fails(tsw_opencl_create(&options, &borrowed, &error),
                     ordered ? TSW_OK : TSW_ERR_UNSUPPORTED, "out of order");
        assert_int_equal(clReleaseCommandQueue(options.queue), 0);
    }
    assert_ptr_equal(tsw_opencl_context(borrowed), tsw_opencl_context(own));
    tsw_opencl_destroy(own);
    assert_true(memory_conforms(tsw_opencl_memory(borrowed), tsw_memory_cpu()));
    tsw_opencl_destroy(borrowed);
    assert_fails(tsw_opencl_create(&(tsw_opencl_options){.device_index = 99}, &own, &error),
                 TSW_ERR_UNAVAILABLE, "no OpenCL device 99");
}

static cl_uint references(cl_context context) {
    cl_uint count;
    assert_int_equal(
        clGetContextInfo(context, CL_CONTEXT_REFERENCE_COUNT, sizeof count, &count, NULL), 0);
    return count;
}

TEST(holds_a_reference_to_its_context) {
    tsw_opencl *own, *borrowed;
    assert_ok(tsw_opencl_create(NULL, &own, &error));
    cl_context context = tsw_opencl_context(own);
    // Some drivers count each queue as a reference, so a context made here gives the measure.
    cl_device_id device = tsw_opencl_device(own);
    cl_context made = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(made, device, 0, NULL);
    cl_uint held = references(made);
    assert_int_equal(references(context), held);
    assert_ok(tsw_opencl_create(&(tsw_opencl_options){.queue = queue}, &borrowed, &error));
    assert_int_equal(references(made), held + 1);
    tsw_opencl_destroy(borrowed);
    assert_int_equal(references(made), held);
    assert_int_equal(clReleaseCommandQueue(queue), 0);
    assert_int_equal(clReleaseContext(made), 0);
    tsw_opencl_destroy(own);
}

TEST(crosses_dlpack_as_a_handle_and_an_offset) {
    tsw_opencl *opencl;
    tsw_tensor tensor, rows, back;
    DLManagedTensorVersioned *managed;
    assert_ok(tsw_opencl_create(NULL, &opencl, &error));
    const tsw_memory *memory = tsw_opencl_memory(opencl);
    assert_ok(tsw_tensor_allocate(&tensor, NULL, TSW_F32, TSW_SHAPE(4, 8), memory, &error));
    assert_ok(tsw_tensor_slice(&tensor, 1, 2, &rows, &error));
    assert_ok(tsw_tensor_to_dlpack(&rows, NULL, &managed, &error));
    assert_int_equal(managed->dl_tensor.device.device_type, kDLOpenCL);
    assert_ptr_equal(managed->dl_tensor.data, tensor.storage.handle);
    assert_fails(tsw_tensor_from_dlpack(managed, NULL, TSW_READ, &back, &error), TSW_ERR_MISMATCH,
                 "on opencl device 0");
    assert_ok(tsw_tensor_from_dlpack(managed, memory, TSW_READ, &back, &error));
    assert_int_equal(back.storage.offset, 32);
    managed->deleter(managed);
    tsw_tensor_release(&tensor);
    tsw_opencl_destroy(opencl);
}

static tsw_status open_and_close(const tsw_allocator *allocator, void *context) {
    (void)context;
    tsw_opencl *opencl;
    tsw_status status =
        tsw_opencl_create(&(tsw_opencl_options){.allocator = allocator}, &opencl, NULL);
    tsw_opencl_destroy(opencl);
    return status;
}

TEST(survives_failed_allocations) { fail_each_allocation(open_and_close, NULL); }

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(conforms),
        cmocka_unit_test(a_sub_buffer_is_just_its_span),
        cmocka_unit_test(takes_the_callers_queue_if_it_is_in_order),
        cmocka_unit_test(holds_a_reference_to_its_context),
        cmocka_unit_test(crosses_dlpack_as_a_handle_and_an_offset),
        cmocka_unit_test(survives_failed_allocations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
