#include "engines/onnxruntime/signature.h"

#include <string.h>

#include "base/arith.h"
#include "base/error.h"

// Leaves the dtype TSW_DTYPE_NONE unless `type` is a tensor that we can describe.
static tsw_status read_type(tsw_ort_signature *self, const OrtApi *api, const OrtTypeInfo *type,
                            tsw_spec *spec, tsw_error *error) {
    const char *symbols[TSW_MAX_RANK];
    ONNXType kind;
    const OrtTensorTypeAndShapeInfo *tensor;
    ONNXTensorElementDataType element;
    size_t rank;
    int64_t dims[TSW_MAX_RANK];
    TSW_ORT_TRY(GetOnnxTypeFromTypeInfo(type, &kind));
    if (kind != ONNX_TYPE_TENSOR) return TSW_OK;
    TSW_ORT_TRY(CastTypeInfoToTensorInfo(type, &tensor));
    TSW_ORT_TRY(GetTensorElementType(tensor, &element));
    TSW_ORT_TRY(GetDimensionsCount(tensor, &rank));
    if (rank > TSW_MAX_RANK) return TSW_OK;
    TSW_ORT_TRY(GetDimensions(tensor, dims, rank));
    spec->dtype = tsw_ort_dtype(element);
    spec->rank = api->TensorTypeAndShape_HasShape(tensor) ? (int32_t)rank : TSW_ANY;
    TSW_ORT_TRY(GetSymbolicDimensions(tensor, symbols, rank));
    for (size_t i = 0; i < rank; i++) {
        spec->dims[i].extent = TSW_MAX(dims[i], TSW_ANY);
        if (dims[i] >= 0 || !*symbols[i]) continue;
        spec->dims[i].expression =
            tsw_region_text(&self->names.region, symbols[i], strlen(symbols[i]));
        if (!spec->dims[i].expression) return tsw_no_memory(error);
    }
    return TSW_OK;
}

// One of a session's three lists of tensors.
typedef struct tensor_list {
    OrtStatus *(*count)(const OrtSession *, size_t *);
    OrtStatus *(*name)(const OrtSession *, size_t, OrtAllocator *, char **);
    OrtStatus *(*type)(const OrtSession *, size_t, OrtTypeInfo **);
    tsw_io io;
    uint32_t flags;
    size_t length;
} tensor_list;

static tsw_status add_tensor(tsw_ort_signature *self, const OrtApi *api, const OrtSession *session,
                             const tensor_list *list, size_t index, tsw_error *error) {
    OrtAllocator *strings;
    char *name;
    OrtTypeInfo *type;
    tsw_spec spec = {.io = list->io};
    TSW_TRY(tsw_ort_status(api, list->type(session, index, &type), error));
    tsw_status status = read_type(self, api, type, &spec, error);
    api->ReleaseTypeInfo(type);
    TSW_TRY(status);
    // An input with a default can do without us.
    if (!spec.dtype && list->io == TSW_INPUT && list->flags) return TSW_OK;

    TSW_ORT_TRY(GetAllocatorWithDefaultOptions(&strings));
    TSW_TRY(tsw_ort_status(api, list->name(session, index, strings, &name), error));
    uint32_t id = tsw_names_intern(&self->names, name, strlen(name));
    strings->Free(strings, name);
    if (id == TSW_NO_ID) return tsw_no_memory(error);
    if (id < self->count) return TSW_OK; // An output that is an input, or is listed twice.
    spec.name = self->names.texts.items[id];
    if (!spec.dtype)
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                        "%s \"%s\" is not a tensor of numbers with at most %d dimensions",
                        tsw_io_name(list->io), spec.name, TSW_MAX_RANK);
    self->tensors[self->count++] =
        (tsw_engine_tensor){.spec = spec, .device = TSW_DEVICE_CPU, .flags = list->flags};
    if (list->io == TSW_INPUT) self->first_output = self->count;
    return TSW_OK;
}

tsw_status tsw_ort_signature_init(tsw_ort_signature *signature, const OrtApi *api,
                                  const OrtSession *session, const tsw_allocator *allocator,
                                  tsw_error *error) {
    *signature = (tsw_ort_signature){.names.region.allocator = tsw_allocator_keep(allocator)};
    tensor_list lists[] = {
        {api->SessionGetInputCount, api->SessionGetInputName, api->SessionGetInputTypeInfo,
         TSW_INPUT, 0, 0},
        {api->SessionGetOverridableInitializerCount, api->SessionGetOverridableInitializerName,
         api->SessionGetOverridableInitializerTypeInfo, TSW_INPUT, TSW_ENGINE_OPTIONAL, 0},
        {api->SessionGetOutputCount, api->SessionGetOutputName, api->SessionGetOutputTypeInfo,
         TSW_OUTPUT, TSW_ENGINE_OPTIONAL | TSW_ENGINE_NEEDS_SHAPE, 0},
    };
    size_t total = 0;
    for (size_t i = 0; i < TSW_LENGTH(lists); i++) {
        TSW_TRY(tsw_ort_status(api, lists[i].count(session, &lists[i].length), error));
        total += lists[i].length;
    }
    signature->tensors =
        tsw_region_alloc(&signature->names.region, total, sizeof(tsw_engine_tensor));
    if (!signature->tensors) return tsw_no_memory(error);
    for (size_t i = 0; i < TSW_LENGTH(lists); i++)
        for (size_t j = 0; j < lists[i].length; j++)
            TSW_TRY(add_tensor(signature, api, session, &lists[i], j, error));
    return TSW_OK;
}

void tsw_ort_signature_release(tsw_ort_signature *signature) {
    tsw_names_release(&signature->names);
}
