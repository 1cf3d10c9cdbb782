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
