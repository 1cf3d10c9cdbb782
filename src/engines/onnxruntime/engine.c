#include "engines/onnxruntime/engine.h"

#include "base/alloc.h"
#include "base/error.h"
#include "system/threads.h"

typedef struct tsw_ort_tensor {
    const tsw_engine_tensor *about;
    tsw_span storage;
    tsw_shape shape;
    bool bound, shaped;
    OrtValue *value; // Of the storage and shape, made by the first run after either changes.
} tsw_ort_tensor;

static tsw_status use_allocator(tsw_engine *engine, const tsw_allocator *allocator,
                                tsw_error *error) {
    (void)error;
    tsw_ort_engine *self = (tsw_ort_engine *)engine;
    self->route.allocator = tsw_allocator_keep(allocator);
    self->route.unaligned = self->model != NULL;
    return TSW_OK;
}

static uint32_t tensor_count(const tsw_engine *engine) {
    return ((const tsw_ort_engine *)engine)->count;
}

static void describe(const tsw_engine *engine, uint32_t index, tsw_engine_tensor *out_tensor) {
    *out_tensor = *((const tsw_ort_engine *)engine)->tensors[index].about;
}

static tsw_ort_tensor *change(tsw_ort_engine *self, uint32_t index) {
    tsw_ort_tensor *tensor = &self->tensors[index];
    if (tensor->value) {
        self->api->ReleaseValue(tensor->value);
        if (index >= self->first_output && self->run_values[index] == tensor->value)
            self->run_values[index] = NULL;
        tensor->value = NULL;
    }
    self->stale = true;
    return tensor;
}

static tsw_status set_address(tsw_engine *engine, uint32_t index, const tsw_span *storage,
                              tsw_error *error) {
    (void)error;
    tsw_ort_tensor *tensor = change((tsw_ort_engine *)engine, index);
    tensor->bound = storage != NULL;
    if (storage) tensor->storage = *storage;
    return TSW_OK;
}

static tsw_status set_shape(tsw_engine *engine, uint32_t index, const tsw_shape *shape,
                            tsw_error *error) {
    (void)error;
    tsw_ort_tensor *tensor = change((tsw_ort_engine *)engine, index);
    tensor->shape = *shape;
    tensor->shaped = true;
    return TSW_OK;
}

static void reset(tsw_engine *engine) {
    tsw_ort_engine *self = (tsw_ort_engine *)engine;
    self->was_reset = true;
    if (atomic_load(&self->cancelled)) {
        atomic_store(&self->cancelled, false);
        self->api->ReleaseStatus(self->api->RunOptionsUnsetTerminate(self->run_options));
    }
    for (uint32_t i = self->first_output; i < self->count; i++) {
        if (self->run_values[i] == self->tensors[i].value) continue;
        self->api->ReleaseValue(self->run_values[i]);
        self->run_values[i] = self->tensors[i].value;
    }
}

static tsw_status make_value(tsw_ort_engine *self, tsw_ort_tensor *tensor, tsw_error *error) {
    const tsw_spec *spec = &tensor->about->spec;
    if (!tensor->shaped && tsw_spec_shape(spec, &tensor->shape, NULL) != TSW_OK)
        return TSW_FAIL(error, TSW_ERR_STATE, "\"%s\" has an address but no shape", spec->name);
    tsw_tensor view = {.storage = tensor->storage, .shape = tensor->shape, .dtype = spec->dtype};
    return tsw_ort_wrap(self->api, self->route.heap->memory, &view, &tensor->value, error);
}

static void replace_value(tsw_ort_engine *self, uint32_t place, OrtValue *value) {
    if (place >= self->first_output && self->run_values[place] != value)
        self->api->ReleaseValue(self->run_values[place]);
    self->run_values[place] = value;
}

static tsw_status commit(tsw_engine *engine, tsw_error *error) {
    tsw_ort_engine *self = (tsw_ort_engine *)engine;
    if (!self->stale) return TSW_OK;
    self->feed_count = 0;
    for (uint32_t i = 0; i < self->count; i++) {
        tsw_ort_tensor *tensor = &self->tensors[i];
        const char *name = tensor->about->spec.name;
        if (!tensor->bound && !(tensor->about->flags & TSW_ENGINE_OPTIONAL))
            return TSW_FAIL(error, TSW_ERR_STATE, "input \"%s\" is not bound", name);
        if (tensor->bound && !tensor->value) TSW_TRY(make_value(self, tensor, error));
        if (i < self->first_output && !tensor->bound) continue;
        uint32_t place = i < self->first_output ? self->feed_count++ : i;
        self->run_names[place] = name;
        // An output of the last run stays until the next, or until the engine is reset.
        if (i < self->first_output || tensor->value) replace_value(self, place, tensor->value);
    }
    self->stale = false;
    return TSW_OK;
}

static tsw_status run(tsw_engine *engine, tsw_error *error) {
    tsw_ort_engine *self = (tsw_ort_engine *)engine;
    const OrtApi *api = self->api;
    uint32_t first = self->first_output;
    if (!self->was_reset) reset(engine);
    self->was_reset = false;
    TSW_TRY(commit(engine, error));
    if (first == self->count) return TSW_OK;

    const tsw_ort_route *before = tsw_ort_route_swap(&self->route);
    tsw_foreign_call_begin();
    tsw_status status =
        TSW_ORT(Run(self->session, self->run_options, self->run_names,
                    (const OrtValue *const *)self->run_values, self->feed_count,
                    self->run_names + first, self->count - first, self->run_values + first));
    tsw_foreign_call_end();
    tsw_ort_route_swap(before);
    if (status == TSW_OK || !atomic_load(&self->cancelled)) return status;
    return TSW_FAIL(error, TSW_ERR_CANCELLED, "the run was cancelled");
}

static void cancel(tsw_engine *engine) {
    tsw_ort_engine *self = (tsw_ort_engine *)engine;
    const OrtApi *api = self->api;
    // The first store names the cause of the failure. The second has the next reset clear the
    // request, even if a reset that was under way cleared the first.
    atomic_store(&self->cancelled, true);
    api->ReleaseStatus(api->RunOptionsSetTerminate(self->run_options));
    atomic_store(&self->cancelled, true);
}

static tsw_status output(tsw_engine *engine, uint32_t index, tsw_tensor *out_view,
                         tsw_error *error) {
    tsw_ort_engine *self = (tsw_ort_engine *)engine;
    const OrtApi *api = self->api;
    if (index < self->first_output || index >= self->count)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "tensor %" PRIu32 " is not an output", index);
    const char *name = self->tensors[index].about->spec.name;
    OrtValue *value = self->run_values[index];
    if (!value) return TSW_FAIL(error, TSW_ERR_STATE, "no run has made output \"%s\"", name);
    return tsw_ort_view(api, value, name, out_view, error);
}

static tsw_status add_tensors(tsw_ort_engine *self, const tsw_ort_signature *signature,
                              tsw_error *error) {
    self->tensors = TSW_NEW(&self->allocator, tsw_ort_tensor, signature->count);
    self->run_names = TSW_NEW(&self->allocator, const char *, signature->count);
    self->run_values = TSW_NEW(&self->allocator, OrtValue *, signature->count);
    if (!self->tensors || !self->run_names || !self->run_values) return tsw_no_memory(error);
    self->count = signature->count;
    self->first_output = signature->first_output;
    for (uint32_t i = 0; i < self->count; i++) self->tensors[i].about = &signature->tensors[i];
    return TSW_OK;
}

static void destroy(tsw_engine *engine) {
    tsw_ort_engine *self = (tsw_ort_engine *)engine;
    reset(engine);
    for (uint32_t i = 0; i < self->count; i++) change(self, i);
    self->api->ReleaseRunOptions(self->run_options);
    tsw_free(&self->allocator, self->tensors);
    tsw_free(&self->allocator, self->run_names);
    tsw_free(&self->allocator, self->run_values);
    tsw_free(&self->allocator, self);
}

tsw_status tsw_ort_engine_create(OrtSession *session, const tsw_ort_signature *signature,
                                 const tsw_ort_heap *heap, const tsw_allocator *allocator,
                                 tsw_engine **out_engine, tsw_error *error) {
    static const tsw_engine_ops ops = {tensor_count, describe,      set_address, set_shape,
                                       run,          use_allocator, output,      commit,
                                       reset,        cancel,        destroy};
    const OrtApi *api = heap->library->api;
    tsw_ort_engine *self = TSW_NEW(allocator, tsw_ort_engine, 1);
    if (!self) return tsw_no_memory(error);
    self->engine.ops = &ops;
    self->allocator = tsw_allocator_keep(allocator);
    self->api = api;
    self->session = session;
    self->route = heap->own;
    self->stale = true;
    tsw_status status = TSW_ORT(CreateRunOptions(&self->run_options));
    if (status == TSW_OK) status = add_tensors(self, signature, error);
    if (status == TSW_OK)
        *out_engine = &self->engine;
    else
        destroy(&self->engine);
    return status;
}
