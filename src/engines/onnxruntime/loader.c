#include "engines/onnxruntime/loader.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/error.h"
#include "engines/onnxruntime/program.h"
#include "engines/onnxruntime/settings.h"

typedef struct ort_loader {
    tsw_loader loader;
    tsw_allocator allocator;
    tsw_ort_library library;
    OrtEnv *environment;
    tsw_bytes identity;
} ort_loader;

static tsw_status load(const tsw_loader *loader, const tsw_load_request *request,
                       tsw_program **out_program, tsw_error *error) {
    const ort_loader *self = (const ort_loader *)loader;
    return tsw_ort_program_load(&self->library, self->environment, request, out_program, error);
}

static tsw_status ask_to_save(const OrtApi *api, const tsw_optimize_request *request,
                              const char *path, bool as_two_files, OrtSessionOptions *options,
                              tsw_error *error) {
    TSW_ORT_TRY(SetOptimizedModelFilePath(options, path));
    TSW_ORT_TRY(AddSessionConfigEntry(options, TSW_ORT_FOLDER_KEY, request->folder));
    TSW_ORT_TRY(AddSessionConfigEntry(options, "session.disable_prepacking", "1"));
    if (!as_two_files) return TSW_OK;
    return TSW_ORT(AddSessionConfigEntry(
        options, "session.optimized_model_external_initializers_file_name", "optimized.data"));
}

static tsw_status save(const ort_loader *self, const tsw_optimize_request *request,
                       bool as_two_files, tsw_error *error) {
    const OrtApi *api = self->library.api;
    OrtSessionOptions *options = NULL;
    OrtSession *session = NULL;
    tsw_bytes path = {.allocator = self->allocator};
    tsw_bytes_printf(&path, "%s/%s", request->folder, request->name);
    tsw_status status = tsw_bytes_status(&path, error);
    tsw_fork_delay();
    if (!status) status = tsw_ort_options_create(api, request->settings, 1, &options, error);
    if (!status) status = ask_to_save(api, request, path.data, as_two_files, options, error);
    if (!status)
        status = tsw_ort_session_create(api, self->environment, request->model,
                                        request->model_bytes, options, &session, error);
    api->ReleaseSession(session);
    api->ReleaseSessionOptions(options);
    tsw_fork_allow();
    tsw_bytes_release(&path);
    return status;
}

// Saved as one file, the model leaves unchanged weights where they are, and holds the others. But
// that takes a copy of those in memory, and cannot pass 2 GB. With a second file, every weight is
// written out.
static tsw_status optimize(const tsw_loader *loader, const tsw_optimize_request *request,
                           tsw_error *error) {
    const ort_loader *self = (const ort_loader *)loader;
    bool as_two_files = request->mostly_filters;
    tsw_status status = save(self, request, as_two_files, error);
    bool tries_other = status == TSW_ERR_ENGINE && (as_two_files || request->large);
    return tries_other ? save(self, request, !as_two_files, error) : status;
}

static void destroy(tsw_loader *loader) {
    ort_loader *self = (ort_loader *)loader;
    tsw_fork_delay();
    if (self->environment) self->library.api->ReleaseEnv(self->environment);
    tsw_fork_allow();
    tsw_bytes_release(&self->identity);
    tsw_free(&self->allocator, self);
}

static tsw_status start(ort_loader *self, const char *library, tsw_error *error) {
    TSW_TRY(tsw_ort_library_load(&self->library, library, error));
    const OrtApi *api = self->library.api;
    TSW_ORT_TRY(CreateEnv(ORT_LOGGING_LEVEL_FATAL, "tenstow", &self->environment));
    if (!self->library.is_the_hosts) TSW_ORT_TRY(DisableTelemetryEvents(self->environment));
    tsw_bytes_printf(&self->identity, "ONNX Runtime %s, %s", self->library.version,
                     api->GetBuildInfoString());
    self->loader.identity = self->identity.data;
    self->loader.divides_attention = self->library.release >= 28; // Its "flash decoding".
    return tsw_bytes_status(&self->identity, error);
}

tsw_status tsw_ort_loader_create(const char *library, const tsw_allocator *allocator,
                                 tsw_loader **out_loader, tsw_error *error) {
    static const tsw_loader_ops ops = {load, optimize, destroy};
    ort_loader *self = TSW_NEW(allocator, ort_loader, 1);
    if (!self) return tsw_no_memory(error);
    self->loader = (tsw_loader){.ops = &ops, .alignment = TSW_ORT_ALIGNMENT};
    self->allocator = self->identity.allocator = tsw_allocator_keep(allocator);
    tsw_fork_delay();
    tsw_status status = start(self, library, error);
    tsw_fork_allow();
    if (status == TSW_OK)
        *out_loader = &self->loader;
    else
        destroy(&self->loader);
    return status;
}
