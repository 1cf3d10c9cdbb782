#include "tensor/tensor.h"

#include "base/error.h"
#include "tensor/dtype.h"

static const char *label(const char *name) { return name ? name : ""; }

tsw_status tsw_tensor_check_storage(const tsw_tensor *tensor, tsw_error *error) {
    if (tensor->storage.bytes || !tsw_tensor_bytes(tensor)) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_STATE, "\"%s\" has no storage", label(tensor->name));
}

tsw_status tsw_tensor_allocate(tsw_tensor *tensor, const char *name, tsw_dtype dtype,
                               tsw_shape shape, const tsw_memory *memory, tsw_error *error) {
    *tensor = (tsw_tensor){0};
    if (!memory) memory = tsw_memory_cpu();
    uint64_t bytes;
    tsw_span storage;
    tsw_status status = tsw_shape_bytes(&shape, dtype, &bytes, error);
    if (!status) status = tsw_memory_allocate(memory, bytes, &storage, error);
    if (status) return TSW_FAIL_IN(error, status, "cannot allocate \"%s\"", label(name));
    *tensor = (tsw_tensor){name, memory, storage, shape, dtype, .owned = true};
    return TSW_OK;
}

tsw_status tsw_tensor_view(tsw_tensor *tensor, const char *name, tsw_dtype dtype, tsw_shape shape,
                           const tsw_memory *memory, tsw_span storage, tsw_error *error) {
    *tensor = (tsw_tensor){0};
    tsw_status status = storage.bytes && !storage.handle
                            ? TSW_FAIL(error, TSW_ERR_ARGUMENT, "its address is NULL")
                            : tsw_shape_fits(&shape, dtype, storage.bytes, error);
    if (status) return TSW_FAIL_IN(error, status, "cannot make the view \"%s\"", label(name));
    *tensor = (tsw_tensor){name,          memory ? memory : tsw_memory_cpu(), storage, shape, dtype,
                           .owned = false};
    return TSW_OK;
}

tsw_status tsw_tensor_wrap(tsw_tensor *tensor, const char *name, tsw_dtype dtype, tsw_shape shape,
                           void *data, tsw_error *error) {
    tsw_span storage = {data, 0, 0};
    (void)tsw_shape_bytes(&shape, dtype, &storage.bytes, NULL); // The view reports a bad shape.
    return tsw_tensor_view(tensor, name, dtype, shape, NULL, storage, error);
}

tsw_tensor tsw_tensor_borrow(const tsw_tensor *tensor) {
    tsw_tensor view = *tensor;
    view.owned = false;
    return view;
}

// The bytes of the first `rows` rows, and whether they end on a whole byte.
static bool rows_bytes(const tsw_tensor *tensor, int64_t rows, uint64_t *out_bytes) {
    tsw_tensor part = *tensor;
    part.shape.dims[0] = rows;
    *out_bytes = tsw_tensor_bytes(&part);
    return tsw_tensor_element_count(&part) % 8 * tsw_dtype_bits(tensor->dtype) % 8 == 0;
}

tsw_status tsw_tensor_slice(const tsw_tensor *tensor, int64_t first, int64_t count,
                            tsw_tensor *out_view, tsw_error *error) {
    int64_t rows = tsw_shape_dim(&tensor->shape, 0);
    if (first < 0 || count < 0 || first > rows || count > rows - first)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT,
                        "\"%s\" of shape %s has no %lld rows from row %lld", label(tensor->name),
                        tsw_shape_format(&tensor->shape).text, (long long)count, (long long)first);
    TSW_TRY(tsw_tensor_check_storage(tensor, error));
    uint64_t begin, end;
    if (!rows_bytes(tensor, first, &begin) ||
        (!rows_bytes(tensor, first + count, &end) && first + count < rows))
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "that slice of \"%s\" would cut a byte of %s",
                        label(tensor->name), tsw_dtype_name(tensor->dtype));
    *out_view = tsw_tensor_borrow(tensor);
    out_view->shape.dims[0] = count;
    out_view->storage = tsw_span_part(out_view->storage, begin, end - begin);
    return TSW_OK;
}

void tsw_tensor_release(tsw_tensor *tensor) {
    if (tensor->owned) tsw_memory_free(tensor->memory, tensor->storage);
    *tensor = (tsw_tensor){0};
}

void tsw_tensor_move(tsw_tensor *to, tsw_tensor *from) {
    if (to == from) return;
    tsw_tensor_release(to);
    *to = *from;
    *from = (tsw_tensor){0};
}

tsw_status tsw_tensor_reshape(tsw_tensor *tensor, tsw_shape shape, tsw_error *error) {
    tsw_status status =
        tensor->owned ? tsw_shape_fits(&shape, tensor->dtype, tensor->storage.bytes, error)
                      : TSW_FAIL(error, TSW_ERR_STATE, "it does not own its memory; make a view");
    if (status) return TSW_FAIL_IN(error, status, "cannot reshape \"%s\"", label(tensor->name));
    tensor->shape = shape;
    return TSW_OK;
}

tsw_status tsw_tensor_copy(const tsw_tensor *to, const tsw_tensor *from, tsw_error *error) {
    if (to->dtype != from->dtype || !tsw_shape_equal(&to->shape, &from->shape))
        return TSW_FAIL(error, TSW_ERR_MISMATCH, "cannot copy \"%s\", %s %s, to \"%s\", %s %s",
                        label(from->name), tsw_dtype_name(from->dtype),
                        tsw_shape_format(&from->shape).text, label(to->name),
                        tsw_dtype_name(to->dtype), tsw_shape_format(&to->shape).text);
    if (to->read_only)
        return TSW_FAIL(error, TSW_ERR_MISMATCH, "\"%s\" is read-only", label(to->name));
    if (tsw_tensor_is_null(from)) return TSW_OK;
    TSW_TRY(tsw_tensor_check_storage(from, error));
    TSW_TRY(tsw_tensor_check_storage(to, error));
    return tsw_memory_copy(to->memory, to->storage, from->memory, tsw_tensor_span(from), error);
}

bool tsw_tensor_is_null(const tsw_tensor *tensor) { return !tensor->memory; }

bool tsw_tensor_is_empty(const tsw_tensor *tensor) { return !tsw_tensor_element_count(tensor); }

uint64_t tsw_tensor_element_count(const tsw_tensor *tensor) {
    uint64_t count = 0;
    if (!tsw_tensor_is_null(tensor)) (void)tsw_shape_volume(&tensor->shape, &count, NULL);
    return count;
}

uint64_t tsw_tensor_bytes(const tsw_tensor *tensor) {
    uint64_t bytes = 0;
    (void)tsw_shape_bytes(&tensor->shape, tensor->dtype, &bytes, NULL);
    return bytes;
}

tsw_span tsw_tensor_span(const tsw_tensor *tensor) {
    return tsw_span_part(tensor->storage, 0, tsw_tensor_bytes(tensor));
}

int64_t tsw_tensor_stride(const tsw_tensor *tensor, int32_t axis) {
    tsw_shape strides = {.rank = tensor->shape.rank};
    return tsw_shape_strides(&tensor->shape, strides.dims, NULL) ? -1
                                                                 : tsw_shape_dim(&strides, axis);
}

void *tsw_tensor_data(const tsw_tensor *tensor, tsw_dtype dtype, tsw_error *error) {
    static const uint64_t no_elements;
    if (!tensor) {
        tsw_error_set(error, TSW_ERR_ARGUMENT, "the tensor is NULL");
        return NULL;
    }
    const char *name = label(tensor->name);
    void *data = tensor->storage.bytes ? tsw_span_address(tensor->storage) : (void *)&no_elements;
    if (tsw_tensor_is_null(tensor))
        tsw_error_set(error, TSW_ERR_STATE, "the tensor is empty");
    else if (tensor->dtype != dtype)
        tsw_error_set(error, TSW_ERR_MISMATCH, "\"%s\" holds %s, not %s", name,
                      tsw_dtype_name(tensor->dtype), tsw_dtype_name(dtype));
    else if (!tsw_device_can_address(TSW_DEVICE_CPU, tensor->memory))
        tsw_error_set(error, TSW_ERR_MISMATCH, "\"%s\" is on %s; map or copy it", name,
                      tsw_device_name(tensor->memory->device));
    else if ((uintptr_t)data % tsw_dtype_alignment(dtype))
        tsw_error_set(error, TSW_ERR_MISMATCH, "\"%s\" is not aligned for %s", name,
                      tsw_dtype_name(dtype));
    else if (!tsw_tensor_check_storage(tensor, error))
        return data;
    return NULL;
}
