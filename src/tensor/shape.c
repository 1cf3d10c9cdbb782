#include "tenstow/shape.h"

#include "base/arith.h"
#include "base/error.h"
#include "tensor/dtype.h"
#include "tenstow/spec.h"

static tsw_status check(const int64_t *dims, int64_t rank, tsw_error *error) {
    if (rank < 0 || rank > TSW_MAX_RANK)
        return TSW_FAIL(error, rank < 0 ? TSW_ERR_ARGUMENT : TSW_ERR_LIMIT,
                        "the rank is %lld, and must be 0 to %d", (long long)rank, TSW_MAX_RANK);
    for (int i = 0; i < rank; i++)
        if (dims[i] < 0)
            return TSW_FAIL(error, TSW_ERR_ARGUMENT, "dimension %d is negative: %lld", i,
                            (long long)dims[i]);
    return TSW_OK;
}

static tsw_status too_large(const tsw_shape *shape, tsw_error *error) {
    return TSW_FAIL(error, TSW_ERR_LIMIT, "the size of shape %s does not fit in 63 bits",
                    tsw_shape_format(shape).text);
}

tsw_status tsw_shape_init(tsw_shape *shape, const int64_t *dims, size_t rank, tsw_error *error) {
    TSW_TRY(check(dims, (int64_t)rank, error));
    tsw_shape made = {.rank = (int32_t)rank};
    for (size_t i = 0; i < rank; i++) made.dims[i] = dims[i];
    *shape = made;
    return TSW_OK;
}

int64_t tsw_shape_dim(const tsw_shape *shape, int32_t axis) {
    return axis >= 0 && axis < shape->rank && axis < TSW_MAX_RANK ? shape->dims[axis] : -1;
}

bool tsw_shape_equal(const tsw_shape *a, const tsw_shape *b) {
    if (a->rank != b->rank) return false;
    for (int32_t i = 0; i < a->rank && i < TSW_MAX_RANK; i++)
        if (a->dims[i] != b->dims[i]) return false;
    return true;
}

tsw_status tsw_shape_volume(const tsw_shape *shape, uint64_t *out_count, tsw_error *error) {
    TSW_TRY(check(shape->dims, shape->rank, error));
    int64_t count = 1;
    bool fits = true, empty = false;
    for (int32_t i = 0; i < shape->rank; i++) {
        fits &= tsw_multiply(count, shape->dims[i], &count);
        empty |= shape->dims[i] == 0;
    }
    if (!fits && !empty) return too_large(shape, error);
    *out_count = (uint64_t)count;
    return TSW_OK;
}

tsw_status tsw_shape_bytes(const tsw_shape *shape, tsw_dtype dtype, uint64_t *out_bytes,
                           tsw_error *error) {
    uint32_t bits = tsw_dtype_bits(dtype);
    if (!bits) {
        (void)tsw_dtype_check(dtype, error);
        return TSW_ERR_ARGUMENT;
    }
    uint64_t count;
    TSW_TRY(tsw_shape_volume(shape, &count, error));
    int64_t bytes;
    if (!tsw_multiply((int64_t)(count / 8), bits, &bytes) ||
        !TSW_ADD(bytes, (count % 8 * bits + 7) / 8, &bytes))
        return too_large(shape, error);
    *out_bytes = (uint64_t)bytes;
    return TSW_OK;
}

tsw_status tsw_shape_fits(const tsw_shape *shape, tsw_dtype dtype, uint64_t capacity,
                          tsw_error *error) {
    uint64_t bytes;
    TSW_TRY(tsw_shape_bytes(shape, dtype, &bytes, error));
    if (bytes <= capacity) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_MISMATCH, "shape %s needs %s bytes but its tensor holds %s",
                    tsw_shape_format(shape).text, TSW_COUNT(bytes), TSW_COUNT(capacity));
}

tsw_status tsw_shape_strides(const tsw_shape *shape, int64_t out_strides[TSW_MAX_RANK],
                             tsw_error *error) {
    TSW_TRY(check(shape->dims, shape->rank, error));
    int64_t stride = 1;
    for (int32_t i = shape->rank - 1; i >= 0; i--) {
        out_strides[i] = stride;
        if (!tsw_multiply(stride, shape->dims[i], &stride)) return too_large(shape, error);
    }
    return TSW_OK;
}

tsw_shape_text tsw_shape_format(const tsw_shape *shape) {
    tsw_spec spec = tsw_spec_make(NULL, TSW_DTYPE_NONE, *shape);
    return tsw_spec_format_shape(&spec);
}
