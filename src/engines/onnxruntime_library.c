#include "engines/onnxruntime_library.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "system/system.h"

tsw_status tsw_ort_library_load(tsw_ort_library *library, const char *path, tsw_error *error) {
    if (!path || !*path) path = secure_getenv("TENSTOW_ONNXRUNTIME");
    if (!path || !*path) path = "libonnxruntime.so.1";
    struct functions {
        const OrtApiBase *(*get_base)(void);
        void (*throw_bad_alloc)(void); // Of the C++ library that it brings along.
    } found = {0};
    const tsw_import imports[] = {
        {"OrtGetApiBase", offsetof(struct functions, get_base)},
        {"_ZSt17__throw_bad_allocv", offsetof(struct functions, throw_bad_alloc)},
    };
    tsw_error cause;
    if (tsw_library_load(path, imports, TSW_LENGTH(imports), &found, &cause) != TSW_OK)
        return TSW_FAIL(error, TSW_ERR_UNAVAILABLE,
                        "cannot load ONNX Runtime (%s); install it, or set TENSTOW_ONNXRUNTIME to "
                        "the path of its shared library",
                        cause.message);
    library->throw_bad_alloc = found.throw_bad_alloc;

    // An older library prints a complaint if it is asked for our version of the API.
    library->version = found.get_base()->GetVersionString();
    char *rest;
    long major = strtol(library->version, &rest, 10);
    bool recent = major > 1 || (*rest == '.' && strtol(rest + 1, NULL, 10) >= TSW_ORT_API_VERSION);
    library->api = recent ? found.get_base()->GetApi(TSW_ORT_API_VERSION) : NULL;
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
            // NOLINTNEXTLINE(*EnumCastOutOfRange): a later library knows more than its header.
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
