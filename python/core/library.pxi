# Which ONNX Runtime to use.
#
# The onnxruntime package's extension module has all of ONNX Runtime inside it. Once that is
# imported, the shared library beside it would be a second instance, at 6 or 7 MiB of private
# memory. The module exports no C API, but it hands that to a library of custom operators. So this
# module is such a library, with no operators.

cdef extern from *:
    """
    static const void *offered_api;

    __attribute__((visibility("default"))) void *RegisterCustomOps(void *options, const void *api);
    void *RegisterCustomOps(void *options, const void *api) {
        (void)options;
        offered_api = api;
        return NULL;
    }
    """
    const void *offered_api

cdef extern from "tenstow/onnxruntime.h" nogil:
    tsw_status tsw_ort_adopt(const char *, const void *, tsw_error *)

cdef bytes adopted_path = None


cdef bytes library_path():
    global adopted_path
    cdef tsw_error error
    imported = imported_onnxruntime()
    if imported is None or os.environ.get(_tenstow_launcher.VARIABLE):
        return c_path(_tenstow_launcher.onnxruntime_library() or "")
    if adopted_path is None:
        imported.SessionOptions().register_custom_ops_library(__file__)
        path = c_path(imported.__file__)
        check(tsw_ort_adopt(path, offered_api, &error), &error)
        adopted_path = path
    return adopted_path
