#include "base/arith.h"
#include "fixtures.h"

// Exact-size blocks, so that a sanitizer sees a step past either end. `shift` misaligns them.
static void check_permutation(tsw_dtype dtype, tsw_shape nhwc, size_t shift) {
    tsw_error error;
    size_t element = tsw_dtype_bits(dtype) / 8, channels = (size_t)nhwc.dims[3];
    size_t pixels = (size_t)(nhwc.dims[1] * nhwc.dims[2]);
    size_t bytes = (size_t)nhwc.dims[0] * pixels * channels * element;
    uint8_t *blocks[3];
    for (int i = 0; i < 3; i++) assert_non_null(blocks[i] = calloc(1, bytes + shift));
    uint8_t *first = blocks[0] + shift, *planes = blocks[1] + shift, *back = blocks[2] + shift;
    for (size_t i = 0; i < bytes; i++) first[i] = (uint8_t)tsw_mix(i);
    tsw_shape nchw = TSW_SHAPE(nhwc.dims[0], nhwc.dims[3], nhwc.dims[1], nhwc.dims[2]);
    tsw_tensor a, b, c;
    assert_ok(tsw_tensor_wrap(&a, "a", dtype, nhwc, first, &error));
    assert_ok(tsw_tensor_wrap(&b, "b", dtype, nchw, planes, &error));
    assert_ok(tsw_tensor_wrap(&c, "c", dtype, nhwc, back, &error));
    assert_ok(tsw_layout_copy(&b, TSW_LAYOUT_NCHW, &a, TSW_LAYOUT_NHWC, &error));
    assert_ok(tsw_layout_copy(&c, TSW_LAYOUT_NHWC, &b, TSW_LAYOUT_NCHW, &error));
    for (size_t i = 0; i < bytes / element; i++) {
        size_t image = i / (pixels * channels), pixel = i / channels % pixels;
        size_t at = (image * channels + i % channels) * pixels + pixel;
        if (memcmp(planes + at * element, first + i * element, element))
            fail_msg("%s %s differs at %zu", tsw_dtype_name(dtype), tsw_shape_format(&nhwc).text,
                     i);
    }
    assert_true(!memcmp(first, back, bytes));
    for (int i = 0; i < 3; i++) free(blocks[i]);
}

TEST(permutes_every_element_size_and_channel_count) {
    const tsw_dtype dtypes[] = {TSW_U8, TSW_F16, TSW_F32, TSW_I64, TSW_C128};
    const int64_t channels[] = {1, 2, 3, 4, 5, 7, 8, 12, 15, 16, 17, 24, 32, 33, 64, 96, 130, 300};
    const int64_t widths[] = {1, 2, 3, 5, 16, 33, 64, 100, 256, 301};
    for (size_t d = 0; d < TSW_LENGTH(dtypes); d++)
        for (size_t c = 0; c < TSW_LENGTH(channels); c++)
            for (size_t w = 0; w < TSW_LENGTH(widths) - (d > 2 ? 3 : 0); w++)
                check_permutation(dtypes[d],
                                  TSW_SHAPE(1 + w % 2, 1 + c % 2, widths[w], channels[c]),
                                  (c + w) % 3);
}

TEST(other_ranks_and_empty_tensors_are_plain_copies) {
    tsw_error error;
    uint8_t from[6] = {1, 2, 3, 4, 5, 6}, to[6] = {0};
    tsw_tensor a, b;
    assert_ok(tsw_tensor_wrap(&a, "a", TSW_U8, TSW_SHAPE(1, 2, 3), from, &error));
    assert_ok(tsw_tensor_wrap(&b, "b", TSW_U8, TSW_SHAPE(1, 2, 3), to, &error));
    assert_ok(tsw_layout_copy(&b, TSW_LAYOUT_NCHW, &a, TSW_LAYOUT_NHWC, &error));
    assert_memory_equal(to, from, sizeof to);
    assert_ok(tsw_tensor_wrap(&a, "a", TSW_U8, TSW_SHAPE(2, 0, 5, 3), NULL, &error));
    assert_ok(tsw_tensor_wrap(&b, "b", TSW_U8, TSW_SHAPE(2, 3, 0, 5), NULL, &error));
    assert_ok(tsw_layout_copy(&b, TSW_LAYOUT_NCHW, &a, TSW_LAYOUT_NHWC, &error));
}

TEST(refuses_what_it_cannot_permute) {
    tsw_error error;
    uint8_t from[24] = {0}, to[24];
    tsw_tensor a, b;
    assert_ok(tsw_tensor_wrap(&a, "a", TSW_U8, TSW_SHAPE(1, 2, 3, 4), from, &error));
    assert_ok(tsw_tensor_wrap(&b, "b", TSW_U8, TSW_SHAPE(1, 2, 3, 4), to, &error));
    assert_fails(tsw_layout_copy(&b, TSW_LAYOUT_NCHW, &a, TSW_LAYOUT_NHWC, &error),
                 TSW_ERR_MISMATCH, "[1,4,2,3]");
    assert_fails(tsw_layout_copy(&b, 2, &a, 0, &error), TSW_ERR_ARGUMENT, "layout");
    b.shape = TSW_SHAPE(1, 4, 2, 3);
    b.storage.bytes = 0;
    assert_fails(tsw_layout_copy(&b, TSW_LAYOUT_NCHW, &a, TSW_LAYOUT_NHWC, &error), TSW_ERR_STATE,
                 "no storage");
    a.dtype = b.dtype = TSW_I4;
    assert_fails(tsw_layout_copy(&b, TSW_LAYOUT_NCHW, &a, TSW_LAYOUT_NHWC, &error),
                 TSW_ERR_UNSUPPORTED, "int4");
}

static tsw_status cross_a_device(const tsw_allocator *allocator,
                                 __attribute__((unused)) void *context) {
    tsw_error error;
    fake_device device = fake_device_make(allocator);
    uint8_t pixels[6] = {1, 2, 3, 4, 5, 6}, back[6];
    tsw_tensor host, planar, packed;
    assert_ok(tsw_tensor_wrap(&host, "host", TSW_U8, TSW_SHAPE(1, 1, 2, 3), pixels, &error));
    assert_ok_retried(
        tsw_tensor_allocate(&planar, "", TSW_U8, TSW_SHAPE(1, 3, 1, 2), &device.memory, &error));
    assert_ok_retried(tsw_tensor_allocate(&packed, "", TSW_U8, host.shape, &device.memory, &error));
    assert_ok_retried(tsw_layout_copy(&planar, TSW_LAYOUT_NCHW, &host, TSW_LAYOUT_NHWC, &error));
    assert_memory_equal(planar.storage.handle, "\1\4\2\5\3\6", 6);
    assert_ok_retried(tsw_layout_copy(&packed, TSW_LAYOUT_NHWC, &planar, TSW_LAYOUT_NCHW, &error));
    host.storage.handle = back;
    assert_ok(tsw_layout_copy(&host, TSW_LAYOUT_NHWC, &packed, TSW_LAYOUT_NHWC, &error));
    assert_memory_equal(back, pixels, 6);
    tsw_tensor_release(&planar);
    tsw_tensor_release(&packed);
    return TSW_OK;
}

TEST(permutes_on_memory_that_the_host_cannot_address) {
    fail_each_allocation(cross_a_device, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(permutes_every_element_size_and_channel_count),
        cmocka_unit_test(other_ranks_and_empty_tensors_are_plain_copies),
        cmocka_unit_test(refuses_what_it_cannot_permute),
        cmocka_unit_test(permutes_on_memory_that_the_host_cannot_address),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
