#include "tenstow/dlpack.h"

#include <dlpack/dlpack.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "tensor/tensor.h"

// DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED, which the 1.0 header lacks.
enum { FLAG_PADDED = 1 << 2 };

typedef struct exported {
    DLManagedTensorVersioned managed;
    tsw_tensor tensor;
    tsw_shape shape; // In DLPack's elements, which may have several lanes.
    int64_t strides[TSW_MAX_RANK];
    tsw_allocator allocator;
} exported;

static void delete_exported(DLManagedTensorVersioned *managed) {
    exported *self = managed->manager_ctx;
    tsw_tensor_release(&self->tensor);
    tsw_free(&self->allocator, self);
}

// Pinned memory goes as plain host memory, both ways. PyTorch says so of its own, and refuses
// kDLCUDAHost.
static DLDevice device_of(const tsw_memory *memory) {
    if (tsw_device_can_address(TSW_DEVICE_CPU, memory)) return (DLDevice){kDLCPU, 0};
    return (DLDevice){(DLDeviceType)memory->device, memory->device_index};
}

tsw_status tsw_tensor_to_dlpack(tsw_tensor *tensor, const tsw_allocator *allocator,
                                DLManagedTensorVersioned **out_managed, tsw_error *error) {
    *out_managed = NULL;
    if (tsw_tensor_is_null(tensor)) return TSW_FAIL(error, TSW_ERR_STATE, "the tensor is empty");
    TSW_TRY(tsw_tensor_check_storage(tensor, error));
    exported made = {
        .tensor = *tensor, .shape = tensor->shape, .allocator = tsw_allocator_keep(allocator)};
    // PyTorch has 4-bit floats only in pairs.
    int32_t last = tensor->shape.rank - 1;
    bool paired = tensor->dtype == TSW_F4E2M1 && last >= 0 && made.shape.dims[last] % 2 == 0;
    if (paired) made.shape.dims[last] /= 2;
    TSW_TRY(tsw_shape_strides(&made.shape, made.strides, error));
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
        .flags = tensor->read_only ? DLPACK_FLAG_BITMASK_READ_ONLY : 0,
        .dl_tensor = {.data = opaque ? tensor->storage.handle : tsw_span_address(tensor->storage),
                      .device = device_of(tensor->memory),
                      .ndim = tensor->shape.rank,
                      .dtype = {.code = (uint8_t)(type / 256),
                                .bits = (uint8_t)type,
                                .lanes = paired ? 2 : 1},
                      .shape = self->shape.dims,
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

static tsw_status check_device(DLDevice found, const tsw_memory *memory, tsw_error *error) {
    DLDevice wanted = device_of(memory);
    bool on_host = found.device_type == kDLCPU || found.device_type == kDLCUDAHost;
    if (wanted.device_type == kDLCPU
            ? on_host
            : found.device_type == wanted.device_type && found.device_id == wanted.device_id)
        return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_MISMATCH, "it is on %s device %d, but the memory is %s %d",
                    tsw_device_name((tsw_device)found.device_type), found.device_id,
                    tsw_device_name(memory->device), wanted.device_id);
}

static tsw_status import(const DLManagedTensorVersioned *managed, const tsw_memory *memory,
                         tsw_access access, tsw_tensor *out_view, tsw_error *error) {
    if (managed->version.major != DLPACK_MAJOR_VERSION)
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "its major version is %u, not %d",
                        managed->version.major, DLPACK_MAJOR_VERSION);
    bool read_only = managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY;
    if (access & TSW_WRITE && read_only)
        return TSW_FAIL(error, TSW_ERR_MISMATCH, "it is read-only");
    const DLTensor *source = &managed->dl_tensor;
    TSW_TRY(check_device(source->device, memory, error));
    DLDataType type = source->dtype;
    tsw_dtype dtype = tsw_dtype_from_code(type.code * 256 + type.bits, TSW_DTYPE_DLPACK);
    // Lanes that pack a small type into whole bytes are more elements along the last axis.
    bool packed = type.bits < 8 && type.lanes && type.bits * type.lanes % 8 == 0;
    if (!dtype || (type.lanes != 1 && !packed) || (type.bits < 8 && managed->flags & FLAG_PADDED))
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                        "its type (code %u, %u bits, %u lanes) is unknown, a vector or padded",
                        type.code, type.bits, type.lanes);
    tsw_shape shape;
    uint64_t count;
    TSW_TRY(tsw_shape_init(&shape, source->shape, (size_t)source->ndim, error));
    TSW_TRY(tsw_shape_volume(&shape, &count, error));
    if (count) TSW_TRY(check_dense(source, &shape, error));
    if (packed && !shape.rank) shape = TSW_SHAPE(1);
    if (packed && !TSW_MUL(shape.dims[shape.rank - 1], type.lanes, &shape.dims[shape.rank - 1]))
        return TSW_FAIL(error, TSW_ERR_LIMIT, "its last dimension has 2^63 elements or more");
    tsw_span storage = {source->data, source->byte_offset, 0};
    TSW_TRY(tsw_shape_bytes(&shape, dtype, &storage.bytes, error));
    TSW_TRY(tsw_tensor_view(out_view, NULL, dtype, shape, memory, storage, error));
    out_view->read_only = read_only;
    return TSW_OK;
}

tsw_status tsw_tensor_from_dlpack(const DLManagedTensorVersioned *managed, const tsw_memory *memory,
                                  tsw_access access, tsw_tensor *out_view, tsw_error *error) {
    *out_view = (tsw_tensor){0};
    tsw_status status =
        import(managed, memory ? memory : tsw_memory_cpu(), access, out_view, error);
    return status ? TSW_FAIL_IN(error, status, "cannot take the DLPack tensor") : TSW_OK;
}
