#include "engines/onnxruntime_session.h"

#include <malloc.h>
#include <pthread.h>

#include "base/arith.h"
#include "base/error.h"
#include "tenstow/file.h"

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

static tsw_status load_stub(tsw_ort_session *self, const tsw_onnx_stub *stub,
                            const tsw_ort_options *options, tsw_error *error) {
    const OrtApi *api = self->library.api;
    tsw_file *files = TSW_NEW(options->allocator, tsw_file, stub->file_count);
    if (!files) return tsw_no_memory(error);
    OrtSessionOptions *settings = NULL;
    tsw_status status = TSW_ORT(CreateSessionOptions(&settings));
    if (status == TSW_OK) status = configure(api, settings, options->threads, error);
    if (status == TSW_OK)
        status = options->copy_weights
                     ? copy_weights(api, stub, files, settings, options->allocator, error)
                     : map_weights(self, stub, settings, error);
    if (status == TSW_OK) status = create_session(self, &stub->model, settings, error);
    api->ReleaseSessionOptions(settings);
    for (uint32_t i = 0; i < stub->file_count; i++) tsw_file_close(&files[i]);
    tsw_free(options->allocator, files);
    return status;
}

tsw_status tsw_ort_session_load(tsw_ort_session *session, const tsw_onnx *onnx, const char *path,
                                const tsw_ort_options *options, bool last_logits,
                                tsw_error *error) {
    enum { MAX_THREADS = 1024 };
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

    tsw_onnx_stub_options stub_options = {.last_logits = last_logits};
#ifndef __x86_64__
    stub_options.aligned_only = true;
#endif
    tsw_onnx_stub *stub;
    TSW_TRY(tsw_onnx_stub_create(onnx, path, &stub_options, &stub, error));
    tsw_status status = load_stub(session, stub, options, error);
    tsw_onnx_stub_destroy(stub);
#ifdef __GLIBC__
    // The optimiser's copies of the weights have been freed, but malloc would keep their pages.
    if (tsw_onnx_get_info(onnx)->weight_bytes > 1 << 20) malloc_trim(0);
#endif
    return status;
}

void tsw_ort_session_release(tsw_ort_session *session) {
    const OrtApi *api = session->library.api;
    tsw_watch_release(&session->watch);
    if (!api) return;
    api->ReleaseRunOptions(session->run_options);
    api->ReleaseSession(session->session);
    api->ReleaseMemoryInfo(session->memory);
    if (session->environment) api->ReleaseEnv(session->environment);
}
