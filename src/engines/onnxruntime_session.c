#include "engines/onnxruntime_session.h"

#include <pthread.h>

#include "base/arith.h"
#include "base/error.h"
#include "engines/sweeper.h"

// ONNX Runtime has one environment in a process, with one place for an allocator. A session keeps
// the allocator that was there when it loaded, so sessions load one at a time.
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;

static void *session_allocate(OrtAllocator *allocator, size_t bytes) {
    tsw_ort_session *self = (tsw_ort_session *)allocator;
    if (!bytes) return NULL;
    void *block = self->heap.allocate(self->heap.context, bytes);
    if (!block) self->library.throw_bad_alloc();
    return block;
}

static void session_free(OrtAllocator *allocator, void *block) {
    tsw_ort_session *self = (tsw_ort_session *)allocator;
    if (block) self->heap.free(self->heap.context, block);
}

static const OrtMemoryInfo *session_memory(const OrtAllocator *allocator) {
    return ((const tsw_ort_session *)allocator)->memory;
}

static tsw_status configure(const OrtApi *api, OrtSessionOptions *settings, uint32_t threads,
                            tsw_error *error) {
    TSW_ORT_TRY(SetIntraOpNumThreads(settings, (int)threads));
    TSW_ORT_TRY(SetSessionLogSeverityLevel(settings, ORT_LOGGING_LEVEL_FATAL));
    TSW_ORT_TRY(DisableMemPattern(settings));
    TSW_ORT_TRY(DisableCpuMemArena(settings));
    return TSW_ORT(AddSessionConfigEntry(settings, "session.use_env_allocators", "1"));
}

static tsw_status map_weights(tsw_ort_session *self, const tsw_onnx_stub *stub,
                              OrtSessionOptions *settings, tsw_error *error) {
    const OrtApi *api = self->library.api;
    for (uint32_t i = 0; i < stub->file_count; i++)
        TSW_TRY(tsw_watch_add(&self->watch, stub->files[i], error));
    return TSW_ORT(AddSessionConfigEntry(
        settings, "session.model_external_initializers_file_folder_path", TSW_ONNX_STUB_FOLDER));
}

// `files` must stay open until the session has loaded.
static tsw_status copy_weights(const OrtApi *api, const tsw_onnx_stub *stub, tsw_file *files,
                               OrtSessionOptions *settings, const tsw_allocator *allocator,
                               tsw_error *error) {
    for (uint32_t i = 0; i < stub->file_count; i++) {
        TSW_TRY(tsw_file_open(&files[i], stub->files[i], allocator, error));
        const char *location = stub->files[i] + 1;
        char *data = (char *)files[i].data;
        TSW_ORT_TRY(AddExternalInitializersFromFilesInMemory(settings, &location, &data,
                                                             &files[i].size, 1));
    }
    return TSW_OK;
}

static tsw_status create_session(tsw_ort_session *self, const tsw_bytes *model,
                                 const OrtSessionOptions *settings, tsw_error *error) {
    const OrtApi *api = self->library.api;
    pthread_mutex_lock(&loading);
    tsw_status status = TSW_ORT(RegisterAllocator(self->environment, &self->allocator));
    if (status == TSW_OK) {
        status = TSW_ORT(CreateSessionFromArray(self->environment, model->data, model->size,
                                                settings, &self->session));
        api->ReleaseStatus(api->UnregisterAllocator(self->environment, self->memory));
    }
    pthread_mutex_unlock(&loading);
    return status;
}

// `files` has room for the stub's, and then the model's own.
static tsw_status load_stub(tsw_ort_session *self, const tsw_ort_model *model,
                            const tsw_onnx_stub *stub, const tsw_ort_settings *ours,
                            tsw_file *files, OrtSessionOptions *settings, tsw_error *error) {
    enum { WORTH_SWEEPING_BYTES = 4 << 20 };
    const OrtApi *api = self->library.api;
    const tsw_allocator *allocator = ours->options.allocator;
    TSW_TRY(configure(api, settings, ours->options.threads, error));
    if (ours->options.copy_weights) {
        TSW_TRY(copy_weights(api, stub, files, settings, allocator, error));
    } else {
        TSW_TRY(map_weights(self, stub, settings, error));
        if (ours->sweep_tables)
            TSW_TRY(tsw_tables_share(&self->tables, api, self->memory, model, settings, allocator,
                                     error));
    }
    if (tsw_onnx_get_info(model->onnx)->weight_bytes < WORTH_SWEEPING_BYTES)
        return create_session(self, &stub->model, settings, error);
    tsw_sweeper sweeper;
    files[stub->file_count] = model->file;
    tsw_sweeper_start(&sweeper, files, stub->file_count + 1);
    tsw_status status = create_session(self, &stub->model, settings, error);
    tsw_sweeper_stop(&sweeper);
    return status;
}

tsw_status tsw_ort_session_load(tsw_ort_session *session, const tsw_ort_model *model,
                                const tsw_ort_settings *settings, tsw_error *error) {
    enum { MAX_THREADS = 1024, WORTH_MAPPING_BYTES = 1 << 20 };
    // Watching a mapped file takes two system calls a run, which a small model would feel.
    tsw_ort_settings chosen = *settings;
    chosen.options.copy_weights |=
        tsw_onnx_get_info(model->onnx)->weight_bytes < WORTH_MAPPING_BYTES;
    const tsw_ort_options *options = &chosen.options;
    if (options->threads > MAX_THREADS)
        return TSW_FAIL(error, TSW_ERR_LIMIT, "%" PRIu32 " threads are more than the limit of %d",
                        options->threads, MAX_THREADS);
    session->watch.region.allocator = tsw_allocator_keep(options->allocator);
    session->allocator = (OrtAllocator){.version = TSW_ORT_API_VERSION,
                                        .Alloc = session_allocate,
                                        .Free = session_free,
                                        .Info = session_memory};
    TSW_TRY(tsw_ort_library_load(&session->library, options->library, error));
    const OrtApi *api = session->library.api;
    TSW_ORT_TRY(CreateEnv(ORT_LOGGING_LEVEL_FATAL, "tenstow", &session->environment));
    TSW_ORT_TRY(CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &session->memory));
    TSW_ORT_TRY(CreateRunOptions(&session->run_options));

    tsw_onnx_stub_options stub_options = {.last_logits = settings->last_logits,
                                          .inline_nested = options->copy_weights,
                                          .aligned_only = !TSW_ORT_LOADS_MISALIGNED};
    tsw_onnx_stub *stub;
    TSW_TRY(tsw_onnx_stub_create(model->onnx, model->path, &stub_options, &stub, error));
    tsw_sweep_file(&model->file);
    OrtSessionOptions *theirs = NULL;
    tsw_file *files = TSW_NEW(options->allocator, tsw_file, stub->file_count + 1);
    tsw_status status = files ? TSW_ORT(CreateSessionOptions(&theirs)) : tsw_no_memory(error);
    if (status == TSW_OK) status = load_stub(session, model, stub, &chosen, files, theirs, error);
    api->ReleaseSessionOptions(theirs);
    for (uint32_t i = 0; files && i < stub->file_count; i++) tsw_file_close(&files[i]);
    tsw_free(options->allocator, files);
    tsw_onnx_stub_destroy(stub);
    TSW_TRY(status);
    return tsw_watch_check_names(&session->watch, model->path, model->file.descriptor, error);
}

void tsw_ort_session_release(tsw_ort_session *session) {
    const OrtApi *api = session->library.api;
    tsw_watch_release(&session->watch);
    if (!api) return;
    api->ReleaseRunOptions(session->run_options);
    api->ReleaseSession(session->session);
    tsw_tables_release(&session->tables, api);
    api->ReleaseMemoryInfo(session->memory);
    if (session->environment) api->ReleaseEnv(session->environment);
}
