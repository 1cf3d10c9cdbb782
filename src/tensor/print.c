// A tensor's values as text, for debugging.
#include <string.h>

#include "base/bytes.h"
#include "base/error.h"
#include "tensor/tensor.h"

enum { EDGE_ITEMS = 3 }; // Shown at each end of a long axis.

static void print_element(tsw_dtype dtype, const char *data, uint64_t index, tsw_bytes *out) {
    if (dtype == TSW_I64 || dtype == TSW_U64) { // A double would round them.
        unsigned long long value;
        memcpy(&value, data + index * sizeof value, sizeof value);
        tsw_bytes_printf(out, dtype == TSW_I64 ? "%lld" : "%llu", value);
    } else if (tsw_dtype_kind(dtype) == TSW_KIND_COMPLEX) {
        tsw_bytes_printf(out, "%g%+gi", tsw_dtype_read(dtype, data, 2 * index),
                         tsw_dtype_read(dtype, data, 2 * index + 1));
    } else {
        tsw_bytes_printf(out, tsw_dtype_kind(dtype) == TSW_KIND_FLOAT ? "%g" : "%.0f",
                         tsw_dtype_read(dtype, data, index));
    }
}

// `outer` is the row-major index over the axes before `axis`.
static void print_axis(const tsw_tensor *tensor, const char *data, int32_t axis, uint64_t outer,
                       tsw_bytes *out) {
    if (axis == tensor->shape.rank) {
        print_element(tensor->dtype, data, outer, out);
        return;
    }
    uint64_t extent = (uint64_t)tensor->shape.dims[axis];
    tsw_bytes_puts(out, "[");
    for (uint64_t i = 0; i < extent; i++) {
        if (i) tsw_bytes_puts(out, ", ");
        if (i == EDGE_ITEMS && extent > 2 * EDGE_ITEMS + 2) {
            tsw_bytes_puts(out, "..., ");
            i = extent - EDGE_ITEMS;
        }
        print_axis(tensor, data, axis + 1, outer * extent + i, out);
    }
    tsw_bytes_puts(out, "]");
}

tsw_status tsw_tensor_format(const tsw_tensor *tensor, tsw_bytes *out, tsw_error *error) {
    if (tsw_tensor_is_null(tensor)) {
        tsw_bytes_puts(out, "empty tensor");
        return tsw_bytes_status(out, error);
    }
    TSW_TRY(tsw_tensor_check_storage(tensor, error));
    tsw_mapping mapping;
    TSW_TRY(tsw_memory_map(tensor->memory, tsw_tensor_span(tensor), TSW_READ, &mapping, error));
    if (tensor->name) tsw_bytes_printf(out, "%s: ", tensor->name);
    tsw_bytes_printf(out, "%s %s on %s = ", tsw_dtype_name(tensor->dtype),
                     tsw_shape_format(&tensor->shape).text,
                     tsw_device_name(tensor->memory->device));
    if (mapping.data)
        print_axis(tensor, mapping.data, 0, 0, out);
    else
        tsw_bytes_puts(out, "[]");
    TSW_TRY(tsw_memory_unmap(&mapping, error));
    return tsw_bytes_status(out, error);
}
