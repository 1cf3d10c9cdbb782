#include "tenstow/layout.h"

#include "base/error.h"
#include "builder/transpose.h"
#include "tensor/tensor.h"

void tsw_layout_permute_shape(tsw_shape *shape, tsw_layout from, tsw_layout to) {
    if (shape->rank != 4 || from == to) return;
    // Rotating the last three axes once moves the channels to the back; twice, to the front.
    for (int turns = to == TSW_LAYOUT_NHWC ? 1 : 2; turns; turns--) {
        int64_t first = shape->dims[1];
        shape->dims[1] = shape->dims[2];
        shape->dims[2] = shape->dims[3];
        shape->dims[3] = first;
    }
}

static void permute(char *to, const tsw_mapping *source, const tsw_shape *shape, tsw_layout layout,
                    size_t element_bytes) {
    size_t rows = (size_t)shape->dims[1], columns = (size_t)shape->dims[3];
    *(layout == TSW_LAYOUT_NHWC ? &rows : &columns) *= (size_t)shape->dims[2];
    for (size_t at = 0; at < source->span.bytes; at += rows * columns * element_bytes)
        tsw_transpose(to + at, (const char *)source->data + at, rows, columns, element_bytes);
}

tsw_status tsw_layout_copy(const tsw_tensor *to, tsw_layout to_layout, const tsw_tensor *from,
                           tsw_layout from_layout, tsw_error *error) {
    if ((to_layout | from_layout) > TSW_LAYOUT_NCHW)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "unknown layout");
    tsw_tensor permuted = *from;
    tsw_layout_permute_shape(&permuted.shape, from_layout, to_layout);
    const int64_t *dims = permuted.shape.dims;
    int64_t channels = dims[to_layout == TSW_LAYOUT_NHWC ? 3 : 1];
    // A plain copy also reports every mismatch.
    if (to_layout == from_layout || to->read_only || from->shape.rank != 4 || channels == 1 ||
        tsw_tensor_element_count(from) == (uint64_t)dims[0] * (uint64_t)channels ||
        to->dtype != from->dtype || !tsw_shape_equal(&to->shape, &permuted.shape))
        return tsw_tensor_copy(to, &permuted, error);
    uint32_t bits = tsw_dtype_bits(from->dtype);
    if (bits % 8)
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "cannot permute a tensor of %s",
                        tsw_dtype_name(from->dtype));
    TSW_TRY(tsw_tensor_check_storage(from, error));
    TSW_TRY(tsw_tensor_check_storage(to, error));
    tsw_mapping source, target;
    TSW_TRY(tsw_memory_map(from->memory, tsw_tensor_span(from), TSW_READ, &source, error));
    tsw_status status = tsw_memory_map(to->memory, tsw_tensor_span(to), TSW_WRITE, &target, error);
    if (!status) {
        permute(target.data, &source, &from->shape, from_layout, bits / 8);
        status = tsw_memory_unmap(&target, error);
    }
    tsw_status unmapped = tsw_memory_unmap(&source, status ? NULL : error);
    return status ? status : unmapped;
}
