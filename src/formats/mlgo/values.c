#include "formats/mlgo/values.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/bytes.h"
#include "base/error.h"
#include "tenstow/log.h"

static tsw_status check_dtype(tsw_dtype dtype, tsw_error *error) {
    if (dtype == TSW_BOOL || tsw_dtype_c_name(dtype)) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "MLCompilerBridge has no type for %s",
                    tsw_dtype_name(dtype));
}

tsw_status tsw_values_allocate(const tsw_spec *spec, uint64_t count, tsw_region *region,
                               tsw_tensor *out_tensor, tsw_error *error) {
    TSW_TRY(tsw_spec_check(spec, error));
    TSW_TRY(check_dtype(spec->dtype, error));
    tsw_spec fixed = *spec;
    int64_t *open = NULL;
    for (int32_t i = 0; i < fixed.rank && !open; i++)
        if (fixed.dims[i].extent == TSW_ANY) *(open = &fixed.dims[i].extent) = 1;
    uint64_t unit;
    TSW_TRY(tsw_spec_element_count(&fixed, &unit, error));
    if (open && unit ? count % unit : count != unit)
        return TSW_FAIL(error, TSW_ERR_MISMATCH, "\"%s\" has the shape %s, but %s values came",
                        spec->name, tsw_spec_format_shape(spec).text, TSW_COUNT(count));
    if (open && unit) *open = (int64_t)(count / unit);
    tsw_shape shape;
    TSW_TRY(tsw_spec_shape(&fixed, &shape, error));
    const char *name = tsw_region_text(region, spec->name, strlen(spec->name));
    void *data = tsw_region_alloc(region, count, tsw_dtype_bits(spec->dtype) / 8);
    if (!name || !data) return tsw_no_memory(error);
    return tsw_tensor_wrap(out_tensor, name, spec->dtype, shape, data, error);
}

// LLVM prints 1.0 as 1, so one fraction makes the whole list real.
static tsw_spec infer_spec(const json_t *value, const char *name) {
    bool list = json_is_array(value);
    const json_t *first = list ? json_array_get(value, 0) : value;
    bool real = json_is_real(first);
    for (size_t i = 1; i < json_array_size(value); i++)
        real |= json_is_real(json_array_get(value, i));
    tsw_dtype dtype = json_is_string(value)    ? TSW_U8
                      : json_is_boolean(first) ? TSW_BOOL
                      : real                   ? TSW_F64
                                               : TSW_I64;
    return (tsw_spec){
        .name = name, .dtype = dtype, .rank = list || dtype == TSW_U8, .dims[0].extent = TSW_ANY};
}

static bool store(const json_t *value, tsw_dtype dtype, void *data, size_t i) {
    if (tsw_dtype_kind(dtype) == TSW_KIND_FLOAT) {
        double real = json_number_value(value);
        if (!json_is_number(value) || (dtype == TSW_F32 && fabs(real) > FLT_MAX)) return false;
        if (dtype == TSW_F32)
            ((float *)data)[i] = (float)real;
        else
            ((double *)data)[i] = real;
        return true;
    }
    int64_t integer = json_is_true(value);
    if (!json_is_boolean(value) && !tsw_json_integer(value, &integer)) return false;
    uint32_t bits = tsw_dtype_bits(dtype);
    bool is_signed = tsw_dtype_kind(dtype) == TSW_KIND_SIGNED;
    uint64_t largest = dtype == TSW_BOOL ? 1 : UINT64_MAX >> (64 - bits + is_signed);
    if (integer < 0 ? !is_signed || ~(uint64_t)integer > largest : (uint64_t)integer > largest)
        return false;
    switch (bits) {
    case 8: ((uint8_t *)data)[i] = (uint8_t)integer; break;
    case 16: ((uint16_t *)data)[i] = (uint16_t)integer; break;
    case 32: ((uint32_t *)data)[i] = (uint32_t)integer; break;
    default: ((int64_t *)data)[i] = integer;
    }
    return true;
}

tsw_status tsw_values_read(const json_t *value, const char *name, const tsw_spec *spec,
                           tsw_region *region, tsw_tensor *out_tensor, tsw_error *error) {
    tsw_spec wanted = spec ? *spec : infer_spec(value, name);
    bool list = json_is_array(value), text = json_is_string(value) && wanted.dtype == TSW_U8;
    size_t count = text ? json_string_length(value) : list ? json_array_size(value) : 1;
    TSW_TRY(tsw_values_allocate(&wanted, count, region, out_tensor, error));
    void *data = tsw_span_address(out_tensor->storage);
    if (text && count) memcpy(data, json_string_value(value), count);
    for (size_t i = 0; i < count && !text; i++)
        if (!store(list ? json_array_get(value, i) : value, wanted.dtype, data, i))
            return TSW_FAIL(error, TSW_ERR_MISMATCH, "value %zu of \"%s\" is no %s", i + 1, name,
                            tsw_dtype_name(wanted.dtype));
    return TSW_OK;
}

static bool write_element(tsw_dtype dtype, const void *data, uint64_t i, tsw_bytes *out) {
    if (dtype == TSW_I64 || dtype == TSW_U64) {
        int64_t integer;
        memcpy(&integer, (const char *)data + i * sizeof integer, sizeof integer);
        tsw_bytes_printf(out, "%" PRId64, integer);
        return dtype == TSW_I64 || integer >= 0;
    }
    double real = tsw_dtype_read(dtype, data, i);
    if (dtype == TSW_BOOL) {
        tsw_bytes_puts(out, real != 0 ? "true" : "false");
        return true;
    }
    size_t start = out->size;
    tsw_bytes_printf(out, "%.17g", real);
    // The caller's locale may have a decimal comma.
    char *comma = out->failed ? NULL : strchr(out->data + start, ',');
    if (comma) *comma = '.';
    return isfinite(real);
}

tsw_status tsw_values_write(const tsw_tensor *tensor, tsw_bytes *out, tsw_error *error) {
    TSW_TRY(check_dtype(tensor->dtype, error));
    const void *data = tsw_tensor_data(tensor, tensor->dtype, error);
    if (!data) return TSW_ERR_MISMATCH;
    uint64_t count = tsw_tensor_element_count(tensor);
    if (tensor->dtype == TSW_U8) return tsw_mlgo_quote(data, (size_t)count, out, error);
    if (tensor->shape.rank) tsw_bytes_puts(out, "[");
    for (uint64_t i = 0; i < count; i++) {
        if (i) tsw_bytes_puts(out, ",");
        if (!write_element(tensor->dtype, data, i, out))
            return TSW_FAIL(error, TSW_ERR_ARGUMENT,
                            "value %" PRIu64 " is not finite or is past int64, which the JSON form "
                            "cannot carry",
                            i + 1);
    }
    if (tensor->shape.rank) tsw_bytes_puts(out, "]");
    return TSW_OK;
}
