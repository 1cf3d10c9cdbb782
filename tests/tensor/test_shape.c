// Dtypes, shapes and specs: the plain values.
#include <math.h>

#include "support/check.h"
#include "tenstow/spec.h"

static tsw_error error;

TEST(every_dtype_round_trips_through_its_names_and_codes) {
    int count = 0;
    for (tsw_dtype dtype = 0; dtype <= TSW_DTYPE_COUNT; dtype++) {
        if (!tsw_dtype_bits(dtype)) continue;
        count++;
        assert_int_equal(tsw_dtype_from_name(tsw_dtype_name(dtype)), dtype);
        if (tsw_dtype_c_name(dtype))
            assert_int_equal(tsw_dtype_from_name(tsw_dtype_c_name(dtype)), dtype);
        for (tsw_dtype_system system = 0; system <= TSW_DTYPE_DLPACK; system++) {
            int32_t code = tsw_dtype_code(dtype, system);
            assert_int_equal(tsw_dtype_from_code(code, system), code < 0 ? TSW_DTYPE_NONE : dtype);
        }
    }
    assert_int_equal(count, 27);
    const tsw_dtype tensorrt[] = {TSW_F32,      TSW_F16,  TSW_I8,  TSW_I32, TSW_BOOL,   TSW_U8,
                                  TSW_F8E4M3FN, TSW_BF16, TSW_I64, TSW_I4,  TSW_F4E2M1, TSW_F8E8M0};
    for (int code = 0; code < 12; code++)
        assert_int_equal(tsw_dtype_from_code(code, TSW_DTYPE_TENSORRT), tensorrt[code]);
    assert_int_equal(tsw_dtype_from_name("BFloat16"), TSW_BF16);
    assert_int_equal(tsw_dtype_from_name("float3"), TSW_DTYPE_NONE);
    assert_int_equal(tsw_dtype_from_code(8, TSW_DTYPE_ONNX), TSW_DTYPE_NONE); // Strings.
    assert_string_equal(tsw_dtype_name(1000), "none");
}

TEST(elements_read_as_their_formats_say) {
    const struct {
        tsw_dtype dtype;
        uint16_t pattern;
        double value;
    } cases[] = {
        {TSW_F16, 0x7BFF, 65504},     {TSW_F16, 0x0001, 0x1p-24},
        {TSW_F16, 0xFC00, -INFINITY}, {TSW_BF16, 0xC049, -3.140625},
        {TSW_F8E4M3FN, 0x7E, 448},    {TSW_F8E4M3FN, 0xFF, NAN},
        {TSW_F8E4M3FNUZ, 0x7F, 240},  {TSW_F8E4M3FNUZ, 0x80, NAN},
        {TSW_F8E5M2, 0x7B, 57344},    {TSW_F8E5M2, 0x7D, NAN},
        {TSW_F8E5M2FNUZ, 1, 0x1p-17}, {TSW_F4E2M1, 0xF, -6},
        {TSW_F4E2M1, 1, 0.5},         {TSW_F8E8M0, 0, 0x1p-127},
        {TSW_F8E8M0, 0xFF, NAN},      {TSW_I4, 0x8, -8},
        {TSW_I16, 0xFFFE, -2},        {TSW_BOOL, 2, 1},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        double value = tsw_dtype_read(cases[i].dtype, &cases[i].pattern, 0);
        assert_true(isnan(cases[i].value) ? isnan(value) : value == cases[i].value);
    }
    const uint8_t packed[] = {0xE4, 0x1B};
    assert_true(tsw_dtype_read(TSW_U4, packed, 1) == 14 && tsw_dtype_read(TSW_I4, packed, 2) == -5);
    assert_true(tsw_dtype_read(TSW_U2, packed, 3) == 3 && tsw_dtype_read(TSW_I2, packed, 5) == -2);
    const uint8_t sixes[] = {0x5F, 0xF0, 0x23}; // 0x1F, 0x01, 0x3F and 0x08.
    const double e2m3[] = {7.5, 0.125, -7.5, 1}, e3m2[] = {28, 0.0625, -28, 0.5};
    for (int i = 0; i < 4; i++)
        assert_true(tsw_dtype_read(TSW_F6E2M3, sixes, i) == e2m3[i] &&
                    tsw_dtype_read(TSW_F6E3M2, sixes, i) == e3m2[i]);
    assert_int_equal(tsw_dtype_from_code(27, TSW_DTYPE_ONNX), TSW_F6E2M3);
}

TEST(sizes_are_checked) {
    uint64_t size;
    int64_t strides[TSW_MAX_RANK], nine[9] = {0};
    tsw_shape shape = {0};
    assert_ok(tsw_shape_volume(&shape, &size, &error));
    assert_int_equal(size, 1);
    assert_string_equal(tsw_shape_format(&shape).text, "[]");
    shape = TSW_SHAPE(3, 5, 7);
    assert_ok(tsw_shape_bytes(&shape, TSW_I4, &size, &error));
    assert_int_equal(size, 53);
    assert_ok(tsw_shape_strides(&shape, strides, &error));
    assert_true(strides[0] == 35 && strides[1] == 7 && strides[2] == 1);
    assert_true(tsw_shape_dim(&shape, 2) == 7 && tsw_shape_dim(&shape, 3) == -1);
    assert_fails(tsw_shape_bytes(&shape, 0, &size, &error), TSW_ERR_ARGUMENT, "no dtype");
    assert_ok(tsw_shape_volume(&TSW_SHAPE(INT64_MAX, 4, 0), &size, &error));
    assert_int_equal(size, 0);
    shape = TSW_SHAPE(1ll << 32, 1ll << 32);
    assert_fails(tsw_shape_volume(&shape, &size, &error), TSW_ERR_LIMIT, "[4294967296,4294967296]");
    assert_fails(tsw_shape_strides(&shape, strides, &error), TSW_ERR_LIMIT, "63 bits");
    assert_fails(tsw_shape_bytes(&TSW_SHAPE(1ll << 61), TSW_F32, &size, &error), TSW_ERR_LIMIT, "");
    assert_fails(tsw_shape_init(&shape, nine, 9, &error), TSW_ERR_LIMIT, "rank is 9");
    nine[1] = -2;
    assert_fails(tsw_shape_init(&shape, nine, 2, &error), TSW_ERR_ARGUMENT,
                 "dimension 1 is negative");
    shape.rank = TSW_MAX_RANK;
    for (int i = 0; i < TSW_MAX_RANK; i++) shape.dims[i] = INT64_MAX;
    assert_int_equal(strlen(tsw_shape_format(&shape).text), 8 * 20 + 1);
}

TEST(specs_count_and_compare) {
    uint64_t size;
    tsw_spec a = tsw_spec_make("a", TSW_F32, TSW_SHAPE(1, 4)), b = a;
    assert_true(a.port == 0 && tsw_spec_equal(&a, &b));
    b.port = 1;
    assert_false(tsw_spec_equal(&a, &b));
    b = a;
    tsw_spec_set_shape(&b, TSW_SHAPE(65536, 65536));
    assert_false(tsw_spec_equal(&a, &b));
    assert_ok(tsw_spec_element_count(&b, &size, &error));
    assert_true(size == 1ull << 32);
    assert_ok(tsw_spec_bytes(&b, &size, &error));
    assert_true(size == 1ull << 34);
    b.dims[0].expression = "n + 1";
    b.dims[1].extent = TSW_ANY;
    assert_fails(tsw_spec_bytes(&b, &size, &error), TSW_ERR_NOT_FOUND, "[n + 1,?] of \"a\"");
    b.layers = 2;
    assert_fails(tsw_spec_check(&b, &error), TSW_ERR_ARGUMENT, "no %d");
    assert_fails(tsw_spec_check(&(tsw_spec){.name = "x"}, &error), TSW_ERR_ARGUMENT, "no dtype");
    assert_fails(tsw_spec_check(&(tsw_spec){0}, &error), TSW_ERR_ARGUMENT, "no name");

    char text[200] = {0};
    for (size_t length = 160; length < sizeof text; length++) {
        b.dims[0].expression = b.dims[1].expression = memset(text, 'n', length);
        assert_non_null(strstr(tsw_spec_format_shape(&b).text, "...]"));
    }
}

static tsw_status clone_renamed(const tsw_allocator *allocator, void *context) {
    (void)context;
    char expression[] = "n";
    tsw_spec spec = {"old", TSW_I8, .port = 3, .rank = 1, .dims = {{.expression = expression}}},
             *copy;
    tsw_status status = tsw_spec_clone(&spec, "new", allocator, &copy, NULL);
    expression[0] = 'x';
    spec.name = "new";
    spec.dims[0].expression = "n";
    if (!status) assert_true(tsw_spec_equal(copy, &spec));
    tsw_spec_destroy(copy);
    return status;
}

TEST(a_clone_owns_its_strings) { fail_each_allocation(clone_renamed, NULL); }

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_dtype_round_trips_through_its_names_and_codes),
        cmocka_unit_test(elements_read_as_their_formats_say),
        cmocka_unit_test(sizes_are_checked),
        cmocka_unit_test(specs_count_and_compare),
        cmocka_unit_test(a_clone_owns_its_strings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
