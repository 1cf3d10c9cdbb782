// Concrete shapes. A plain value: copy it by assignment.
#ifndef TENSTOW_SHAPE_H
#define TENSTOW_SHAPE_H

#include "tenstow/dtype.h"

#define TSW_MAX_RANK 8

// A shape from its extents, in C: TSW_SHAPE(1, 3, 224, 224). A scalar is (tsw_shape){0}.
#define TSW_SHAPE(...)                                                                             \
    ((tsw_shape){(int32_t)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})

TSW_BEGIN_DECLS

// Rank 0 is a scalar, with one element. Zero extents are legal; negative ones are not.
typedef struct tsw_shape {
    int32_t rank;
    int64_t dims[TSW_MAX_RANK];
} tsw_shape;

typedef struct tsw_shape_text {
    char text[TSW_MAX_RANK * 21 + 8];
} tsw_shape_text;

// Copies `rank` extents, and refuses a rank above TSW_MAX_RANK or a negative extent.
TSW_API tsw_status tsw_shape_init(tsw_shape *shape, const int64_t *dims, size_t rank,
                                  tsw_error *error);

// The extent of `axis`, or -1 if the shape has no such axis.
TSW_API int64_t tsw_shape_dim(const tsw_shape *shape, int32_t axis);
TSW_API bool tsw_shape_equal(const tsw_shape *a, const tsw_shape *b);

// These three fail for an invalid shape, and for a result of 2^63 or more.
TSW_API tsw_status tsw_shape_volume(const tsw_shape *shape, uint64_t *out_count, tsw_error *error);
TSW_API tsw_status tsw_shape_bytes(const tsw_shape *shape, tsw_dtype dtype, uint64_t *out_bytes,
                                   tsw_error *error);
// Row-major strides, in elements.
TSW_API tsw_status tsw_shape_strides(const tsw_shape *shape, int64_t out_strides[TSW_MAX_RANK],
                                     tsw_error *error);

// Returns TSW_ERR_MISMATCH if the shape needs more than `capacity` bytes.
TSW_API tsw_status tsw_shape_fits(const tsw_shape *shape, tsw_dtype dtype, uint64_t capacity,
                                  tsw_error *error);

// "[1,3,224,224]". `tsw_shape_format(&shape).text` lasts to the end of the statement.
TSW_API tsw_shape_text tsw_shape_format(const tsw_shape *shape);

TSW_END_DECLS
#endif
