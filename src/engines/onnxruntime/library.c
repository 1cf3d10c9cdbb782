#include "engines/onnxruntime/library.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "system/system.h"
#include "system/threads.h"
#include "tenstow/onnxruntime.h"

typedef struct ort_functions {
    const OrtApiBase *(*get_base)(void);
    void (*throw_bad_alloc)(void); // Of the C++ library that it brings along.
} ort_functions;

// What we use in place of a library that has been asked for. Kept for good, as the library is.
typedef struct ort_instance {
    struct ort_instance *next;
    void *asked_for;
    ort_functions functions;
    bool is_the_hosts;
    const OrtApiBase *base;
} ort_instance;

static const tsw_import imports[] = {
    {"OrtGetApiBase", offsetof(ort_functions, get_base)},
    {"_ZSt17__throw_bad_allocv", offsetof(ort_functions, throw_bad_alloc)},
};
static tsw_lock instances_lock = {PTHREAD_MUTEX_INITIALIZER};
static ort_instance *instances;

static tsw_status keep(ort_instance instance, tsw_error *error) {
    instance.next = instances;
    ort_instance *kept = malloc(sizeof *kept);
    if (!kept) return tsw_no_memory(error);
    *(instances = kept) = instance;
    return TSW_OK;
}

tsw_status tsw_ort_adopt(const char *library, const void *api_base, tsw_error *error) {
    if (!library || !api_base)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "the library or its OrtApiBase is NULL");
    ort_instance instance = {
        .asked_for = tsw_library_find(library), .is_the_hosts = true, .base = api_base};
    if (!instance.asked_for)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "this process has not loaded %s", library);
    TSW_TRY(tsw_library_load(library, imports + 1, 1, &instance.functions, error));
    tsw_lock_take(&instances_lock);
    tsw_status status = keep(instance, error);
    tsw_lock_drop(&instances_lock);
    return status;
}

// Two instances would both register their operators with an ONNX library that they share.
static bool can_copy(void *library) {
    return !tsw_library_has(library, "_ZN4onnx16OpSchemaRegistry8InstanceEv");
}

static tsw_status find_instance(const char *path, ort_instance *out, tsw_error *error) {
    void *loaded = tsw_library_find(path);
    for (const ort_instance *known = instances; known; known = known->next) {
        if (known->asked_for != loaded) continue;
        *out = *known;
        return TSW_OK;
    }
    tsw_library_name copy;
    bool copied = loaded && tsw_library_has(loaded, imports->name) && can_copy(loaded) &&
                  tsw_library_copy(loaded, &copy);
    TSW_TRY(tsw_library_load(copied ? copy.text : path, imports, TSW_LENGTH(imports),
                             &out->functions, error));
    *out = (ort_instance){.asked_for = tsw_library_find(path),
                          .functions = out->functions,
                          .is_the_hosts = loaded && !copied,
                          .base = out->functions.get_base()};
    return keep(*out, error);
}

tsw_status tsw_ort_library_load(tsw_ort_library *library, const char *path, tsw_error *error) {
    if (!path || !*path) path = secure_getenv("TENSTOW_ONNXRUNTIME");
    if (!path || !*path) path = "libonnxruntime.so.1";
    ort_instance instance;
    tsw_error cause;
    tsw_lock_take(&instances_lock);
    tsw_status status = find_instance(path, &instance, &cause);
    tsw_lock_drop(&instances_lock);
    if (status != TSW_OK)
        return TSW_FAIL(error, TSW_ERR_UNAVAILABLE,
                        "cannot load ONNX Runtime (%s); install it, or set TENSTOW_ONNXRUNTIME to "
                        "the path of its shared library",
                        cause.message);
    library->throw_bad_alloc = instance.functions.throw_bad_alloc;
    library->is_the_hosts = instance.is_the_hosts;

    // An older library prints a complaint if it is asked for our version of the API.
    library->version = instance.base->GetVersionString();
    char *rest;
    long major = strtol(library->version, &rest, 10);
    library->release = major > 1 ? INT32_MAX : *rest == '.' ? strtol(rest + 1, NULL, 10) : 0;
    bool recent = library->release >= TSW_ORT_API_VERSION;
    library->api = recent ? instance.base->GetApi(TSW_ORT_API_VERSION) : NULL;
    if (!library->api)
        return TSW_FAIL(error, TSW_ERR_UNAVAILABLE,
                        "%s is ONNX Runtime %s, but tenstow needs 1.%d or later", path,
                        library->version, TSW_ORT_API_VERSION);
    return TSW_OK;
}

// ONNX Runtime numbers its types as ONNX does, but for these, which it added in another order.
static const tsw_dtype from_24[] = {TSW_U2, TSW_I2, TSW_F8E8M0};

tsw_dtype tsw_ort_dtype(ONNXTensorElementDataType type) {
    if (type < 24) return tsw_dtype_from_code((int32_t)type, TSW_DTYPE_ONNX);
    return type - 24u < TSW_LENGTH(from_24) ? from_24[type - 24] : TSW_DTYPE_NONE;
}

tsw_status tsw_ort_wrap(const OrtApi *api, const OrtMemoryInfo *memory, const tsw_tensor *tensor,
                        OrtValue **out_value, tsw_error *error) {
    static const max_align_t nothing;
    // An output without an address would be taken for one that is not bound.
    void *data = tensor->storage.handle ? tsw_span_address(tensor->storage) : (void *)&nothing;
    // Version 1.24 reports those types by its own numbers but takes them by ONNX's, so each number
    // is tried until one gives the right type.
    bool plain = tensor->dtype < 24;
    for (uint32_t code = TSW_MIN(tensor->dtype, 24); code < 24 + TSW_LENGTH(from_24); code++) {
        ONNXTensorElementDataType made;
        const int64_t *dims;
        size_t rank;
        tsw_status status = TSW_ORT(CreateTensorWithDataAsOrtValue(
            memory, data, (size_t)tensor->storage.bytes, tensor->shape.dims,
            // NOLINTNEXTLINE(*EnumCastOutOfRange): we name only a few of the types.
            (size_t)tensor->shape.rank, (ONNXTensorElementDataType)code, out_value));
        if (plain) return status;
        if (status != TSW_OK) continue;
        status =
            TSW_ORT(GetTensorElementTypeAndShapeDataReference(*out_value, &made, &dims, &rank));
        if (status == TSW_OK && tsw_ort_dtype(made) == tensor->dtype) return TSW_OK;
        api->ReleaseValue(*out_value);
        *out_value = NULL;
    }
    return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "this ONNX Runtime does not take %s",
                    tsw_dtype_name(tensor->dtype));
}

tsw_status tsw_ort_view(const OrtApi *api, OrtValue *output, const char *name, tsw_tensor *out_view,
                        tsw_error *error) {
    ONNXTensorElementDataType type;
    const int64_t *dims;
    size_t rank;
    void *data;
    TSW_ORT_TRY(GetTensorElementTypeAndShapeDataReference(output, &type, &dims, &rank));
    TSW_ORT_TRY(GetTensorMutableData(output, &data));
    *out_view = (tsw_tensor){name, tsw_memory_cpu(), {data, 0, 0}, .dtype = tsw_ort_dtype(type)};
    tsw_status status = tsw_shape_init(&out_view->shape, dims, rank, error);
    if (status == TSW_OK)
        status =
            tsw_shape_bytes(&out_view->shape, out_view->dtype, &out_view->storage.bytes, error);
    if (status == TSW_OK) return TSW_OK;
    *out_view = (tsw_tensor){0};
    return TSW_FAIL_IN(error, status, "output \"%s\"", name);
}

tsw_status tsw_ort_status(const OrtApi *api, OrtStatus *result, tsw_error *error) {
    if (!result) return TSW_OK;
    const char *message = api->GetErrorMessage(result);
    int length = (int)strnlen(message, sizeof error->message);
    while (length > 0 && message[length - 1] == '\n') length--;
    tsw_status status = strstr(message, "bad_alloc") ? TSW_ERR_NO_MEMORY : TSW_ERR_ENGINE;
    tsw_error_set(error, status, "ONNX Runtime: %.*s", length, message);
    api->ReleaseStatus(result);
    return status;
}
