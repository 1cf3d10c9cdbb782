#include "tenstow/dlpack.h"

#include <dlpack/dlpack.h>

#include "base/alloc.h"
#include "base/error.h"

// DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED, which the 1.0 header lacks.
enum { FLAG_PADDED = 1 << 2 };

typedef struct exported {
    DLManagedTensorVersioned managed;
    tsw_tensor tensor;
    int64_t strides[TSW_MAX_RANK];
    tsw_allocator allocator;
} exported;

static void delete_exported(DLManagedTensorVersioned *managed) {
    exported *self = managed->manager_ctx;
    tsw_tensor_release(&self->tensor);
    tsw_free(&self->allocator, self);
}

// DLPack numbers neither the CPU nor pinned memory.
static int32_t device_id(const tsw_memory *memory) {
    return tsw_device_can_address(TSW_DEVICE_CPU, memory) ? 0 : memory->device_index;
}

tsw_status tsw_tensor_to_dlpack(tsw_tensor *tensor, const tsw_allocator *allocator,
                                DLManagedTensorVersioned **out_managed, tsw_error *error) {
    *out_managed = NULL;
    if (tsw_tensor_is_empty(tensor)) return TSW_FAIL(error, TSW_ERR_STATE, "the tensor is empty");
    exported made = {.tensor = *tensor, .allocator = tsw_allocator_keep(allocator)};
    TSW_TRY(tsw_shape_strides(&tensor->shape, made.strides, error));
    exported *self = TSW_NEW(allocator, exported, 1);
    if (!self) return tsw_no_memory(error);
    *self = made;
    int32_t type = tsw_dtype_code(tensor->dtype, TSW_DTYPE_DLPACK);
    // Several consumers ignore byte_offset, so it is used only where the handle is no address.
    bool opaque = tensor->memory->device == TSW_DEVICE_OPENCL;
    self->managed = (DLManagedTensorVersioned){
        .version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
        .manager_ctx = self,
        .deleter = delete_exported,
        .dl_tensor = {.data = opaque ? tensor->storage.handle : tsw_span_address(tensor->storage),
                      .device = {(DLDeviceType)tensor->memory->device, device_id(tensor->memory)},
                      .ndim = tensor->shape.rank,
                      .dtype = {.code = (uint8_t)(type / 256), .bits = (uint8_t)type, .lanes = 1},
                      .shape = self->tensor.shape.dims,
                      .strides = self->strides,
                      .byte_offset = opaque ? tensor->storage.offset : 0}};
    if (tensor->owned) *tensor = (tsw_tensor){0};
    *out_managed = &self->managed;
    return TSW_OK;
}

static tsw_status check_dense(const DLTensor *source, const tsw_shape *shape, tsw_error *error) {
    int64_t dense[TSW_MAX_RANK];
    TSW_TRY(tsw_shape_strides(shape, dense, error));
    for (int32_t i = 0; source->strides && i < shape->rank; i++)
        if (shape->dims[i] > 1 && source->strides[i] != dense[i])
            return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                            "dimension %d has the stride %lld, not %lld; make it contiguous", i,
                            (long long)source->strides[i], (long long)dense[i]);
    return TSW_OK;
}

static tsw_status import(const DLManagedTensorVersioned *managed, const tsw_memory *memory,
                         tsw_access access, tsw_tensor *out_view, tsw_error *error) {
    if (managed->version.major != DLPACK_MAJOR_VERSION)
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "its major version is %u, not %d",
                        managed->version.major, DLPACK_MAJOR_VERSION);
    if (access & TSW_WRITE && managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY)
        return TSW_FAIL(error, TSW_ERR_MISMATCH, "it is read-only");
    const DLTensor *source = &managed->dl_tensor;
    tsw_device device = (tsw_device)source->device.device_type;
    bool as_plain_host = device == TSW_DEVICE_CUDA_PINNED && memory->device == TSW_DEVICE_CPU;
    if ((device != memory->device && !as_plain_host) ||
        (!tsw_device_can_address(TSW_DEVICE_CPU, memory) &&
         source->device.device_id != memory->device_index))
        return TSW_FAIL(error, TSW_ERR_MISMATCH, "it is on %s device %d, but the memory is %s %d",
                        tsw_device_name(device), source->device.device_id,
                        tsw_device_name(memory->device), device_id(memory));
    DLDataType type = source->dtype;
    tsw_dtype dtype = tsw_dtype_from_code(type.code * 256 + type.bits, TSW_DTYPE_DLPACK);
    if (!dtype || type.lanes != 1 || (type.bits < 8 && managed->flags & FLAG_PADDED))
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                        "its type (code %u, %u bits, %u lanes) is unknown, a vector or padded",
                        type.code, type.bits, type.lanes);
    tsw_shape shape;
    tsw_span storage = {source->data, source->byte_offset, 0};
    TSW_TRY(tsw_shape_init(&shape, source->shape, (size_t)source->ndim, error));
    TSW_TRY(tsw_shape_bytes(&shape, dtype, &storage.bytes, error));
    if (storage.bytes) TSW_TRY(check_dense(source, &shape, error));
    return tsw_tensor_view(out_view, NULL, dtype, shape, memory, storage, error);
}

tsw_status tsw_tensor_from_dlpack(const DLManagedTensorVersioned *managed, const tsw_memory *memory,
                                  tsw_access access, tsw_tensor *out_view, tsw_error *error) {
    *out_view = (tsw_tensor){0};
    tsw_status status =
        import(managed, memory ? memory : tsw_memory_cpu(), access, out_view, error);
    return status ? TSW_FAIL_IN(error, status, "cannot take the DLPack tensor") : TSW_OK;
}
