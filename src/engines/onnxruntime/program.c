#include "engines/onnxruntime/program.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "engines/onnxruntime/moves.h"
#include "engines/onnxruntime/settings.h"

typedef struct ort_program {
    tsw_program program;
    tsw_allocator allocator;
    const OrtApi *api;
    OrtMemoryInfo *memory;
    tsw_ort_heap heap;
    tsw_ort_provider provider;
    OrtCustomOpDomain *domain; // Of the steps and the moves.
    tsw_ort_steps steps;
    tsw_ort_moves moves;
    OrtValue **weights;
    uint32_t weight_count;
    _Atomic(OrtSession *) session;
    tsw_ort_signature signature;
    pid_t workers_process; // Where its worker threads are, or zero if it has none.
} ort_program;

static tsw_status create_engine(tsw_program *program, tsw_engine **out_engine, tsw_error *error) {
    ort_program *self = (ort_program *)program;
    return tsw_ort_engine_create(self->session, &self->signature, &self->heap, &self->allocator,
                                 out_engine, error);
}

static void release_weights(ort_program *self) {
    while (self->weights && self->weight_count)
        self->api->ReleaseValue(self->weights[--self->weight_count]);
    tsw_free(&self->allocator, self->weights);
    self->weights = NULL;
}

static void retire(tsw_program *program) {
    ort_program *self = (ort_program *)program;
    tsw_fork_delay();
    // A child of a fork would wait for ever for threads that it does not have.
    if (!self->workers_process || self->workers_process == getpid()) {
        self->api->ReleaseSession(atomic_exchange(&self->session, NULL));
        release_weights(self);
    }
    tsw_fork_allow();
}

static void destroy(tsw_program *program) {
    ort_program *self = (ort_program *)program;
    retire(program);
    release_weights(self);
    tsw_ort_signature_release(&self->signature);
    if (self->domain) self->api->ReleaseCustomOpDomain(self->domain);
    tsw_ort_provider_release(&self->provider, self->api);
    tsw_ort_heap_release(&self->heap);
    self->api->ReleaseMemoryInfo(self->memory);
    tsw_free(&self->allocator, self);
}

// AddInitializer uses a weight in place, but the optimiser cannot see it. AddExternalInitializers
// copies it into the graph.
static tsw_status add_weights(ort_program *self, const tsw_load_request *request,
                              OrtSessionOptions *options, tsw_error *error) {
    const OrtApi *api = self->api;
    self->weights = TSW_NEW(&self->allocator, OrtValue *, request->weight_count);
    if (!self->weights) return tsw_no_memory(error);
    for (uint32_t i = 0; i < request->weight_count; i++) {
        const tsw_tensor *weight = &request->weights[i];
        TSW_TRY(tsw_ort_wrap(api, self->memory, weight, &self->weights[i], error));
        const OrtValue *value = self->weights[self->weight_count++];
        TSW_TRY(request->optimized
                    ? TSW_ORT(AddInitializer(options, weight->name, value))
                    : TSW_ORT(AddExternalInitializers(options, &weight->name, &value, 1)));
    }
    if (request->optimized) TSW_ORT_TRY(SetSessionGraphOptimizationLevel(options, ORT_DISABLE_ALL));
    // Later versions want a location to exist, even if nothing is read from it.
    return TSW_ORT(AddSessionConfigEntry(options, TSW_ORT_FOLDER_KEY, "/"));
}

// By default a session's threads spin for tens of milliseconds after a run.
static tsw_status rest_after_runs(const OrtApi *api, OrtSessionOptions *options, tsw_error *error) {
    static const char key[] = "session.force_spinning_stop";
    int chosen;
    TSW_ORT_TRY(HasSessionConfigEntry(options, key, &chosen));
    return chosen ? TSW_OK : TSW_ORT(AddSessionConfigEntry(options, key, "1"));
}

static tsw_status load(ort_program *self, const tsw_ort_library *library, OrtEnv *environment,
                       const tsw_load_request *request, OrtSessionOptions **options,
                       tsw_error *error) {
    const OrtApi *api = self->api;
    TSW_ORT_TRY(CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &self->memory));
    tsw_ort_heap_init(&self->heap, library, self->memory, &self->allocator, request->heap);
    TSW_TRY(tsw_ort_options_create(api, request->settings, request->threads, options, error));
    if (request->rests) TSW_TRY(rest_after_runs(api, *options, error));
    TSW_TRY(tsw_ort_provider_append(&self->provider, api, environment, &self->heap.allocator,
                                    *options, error));
    if (request->on_step || request->mover)
        TSW_ORT_TRY(CreateCustomOpDomain(TSW_STEP_DOMAIN, &self->domain));
    if (request->on_step)
        TSW_TRY(tsw_ort_steps_add(&self->steps, api, request, self->domain, error));
    if (request->mover)
        TSW_TRY(tsw_ort_moves_add(&self->moves, api, request->mover, self->domain, error));
    if (self->domain) TSW_ORT_TRY(AddCustomOpDomain(*options, self->domain));
    TSW_TRY(add_weights(self, request, *options, error));

    OrtSession *session = NULL;
    tsw_ort_route loading = {&self->heap, request->weight_heap, false};
    const tsw_ort_route *before = tsw_ort_route_swap(&loading);
    tsw_status status = tsw_ort_session_create(api, environment, request->model,
                                               request->model_bytes, *options, &session, error);
    self->session = session;
    tsw_ort_route_swap(before);
    if (!request->optimized) release_weights(self);
    TSW_TRY(status);
    return tsw_ort_signature_init(&self->signature, api, session, &self->allocator, error);
}

tsw_status tsw_ort_program_load(const tsw_ort_library *library, OrtEnv *environment,
                                const tsw_load_request *request, tsw_program **out_program,
                                tsw_error *error) {
    static const tsw_program_ops ops = {create_engine, destroy, retire};
    ort_program *self = TSW_NEW(request->allocator, ort_program, 1);
    if (!self) return tsw_no_memory(error);
    self->program.ops = &ops;
    self->allocator = tsw_allocator_keep(request->allocator);
    self->api = library->api;
    self->workers_process = request->threads == 1 ? 0 : getpid();
    OrtSessionOptions *options = NULL;
    tsw_fork_delay();
    tsw_status status = load(self, library, environment, request, &options, error);
    tsw_fork_allow();
    self->api->ReleaseSessionOptions(options);
    if (status == TSW_OK)
        *out_program = &self->program;
    else
        destroy(&self->program);
    return status;
}
