// ONNX Runtime's shared library, loaded at run time.
#ifndef TENSTOW_ENGINES_ONNXRUNTIME_LIBRARY_H
#define TENSTOW_ENGINES_ONNXRUNTIME_LIBRARY_H

#include "engines/onnxruntime/api.h"
#include "tenstow/tensor.h"

#define TSW_ORT_FOLDER_KEY "session.model_external_initializers_file_folder_path"

typedef struct tsw_ort_library {
    const OrtApi *api;
    const char *version;
    long release; // The N of 1.N, or more for a later major version.
    // Throws std::bad_alloc. ONNX Runtime's allocators fail that way: it never looks for NULL.
    void (*throw_bad_alloc)(void);
    bool is_the_hosts; // The program that we are in uses this instance too.
} tsw_ort_library;

// `path` may be NULL: see tsw_ort_options. The library is never unloaded.
//
// An instance of the library has one environment, and whoever creates it chooses the logger and the
// thread pools for all. So where the host program has loaded the library, we load a second
// instance.
tsw_status tsw_ort_library_load(tsw_ort_library *library, const char *path, tsw_error *error);

// A value that views the bytes of `tensor`.
tsw_status tsw_ort_wrap(const OrtApi *api, const OrtMemoryInfo *memory, const tsw_tensor *tensor,
                        OrtValue **out_value, tsw_error *error);
// The reverse: a tensor called `name` that views the bytes of an output.
tsw_status tsw_ort_view(const OrtApi *api, OrtValue *output, const char *name, tsw_tensor *out_view,
                        tsw_error *error);

tsw_dtype tsw_ort_dtype(ONNXTensorElementDataType type); // TSW_DTYPE_NONE if we have no such type.

// Turns a result of the API, which it frees, into ours.
tsw_status tsw_ort_status(const OrtApi *api, OrtStatus *result, tsw_error *error);

// These two expect `api` and `error` in scope.
#define TSW_ORT(call) tsw_ort_status(api, api->call, error)
#define TSW_ORT_TRY(call) TSW_TRY(TSW_ORT(call))

#endif
