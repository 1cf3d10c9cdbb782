// An engine for a caller who has a binding of their own, and no runner.
#include "base/error.h"
#include "engines/onnxruntime/engine.h"
#include "engines/onnxruntime/loader.h"
#include "tenstow/onnxruntime.h"
#include "weights/load.h"

#undef tsw_ort_open
tsw_status tsw_ort_open(const char *path, const tsw_ort_options *options, tsw_engine **out_engine,
                        tsw_error *error) {
    *out_engine = NULL;
    tsw_ort_options given;
    TSW_TRY(TSW_OPTIONS_READ(&given, copy_weights, options, error));
    tsw_load_options how = {.create_loader = tsw_ort_loader_create,
                            .library = given.library,
                            .allocator = given.allocator,
                            .threads = given.threads,
                            .copy_weights = given.copy_weights};
    tsw_model_source source;
    tsw_loaded *model = NULL;
    TSW_TRY(tsw_source_open(&source, path, given.allocator, error));
    tsw_status status = tsw_loaded_create(&source, &how, &model, error);
    tsw_source_close(&source);
    if (!status) status = model->program->ops->create_engine(model->program, out_engine, error);
    if (status) {
        tsw_loaded_destroy(model);
        return TSW_FAIL_IN(error, status, "%s", path);
    }
    ((tsw_ort_engine *)*out_engine)->model = model;
    return TSW_OK;
}

void tsw_ort_destroy(tsw_engine *engine) {
    if (!engine) return;
    tsw_loaded *model = ((tsw_ort_engine *)engine)->model;
    engine->ops->destroy(engine);
    tsw_loaded_destroy(model);
}

void tsw_ort_cancel(tsw_engine *engine) { engine->ops->cancel(engine); }

const char *tsw_ort_version(const tsw_engine *engine) {
    return ((const tsw_ort_engine *)engine)->route.heap->library->version;
}
