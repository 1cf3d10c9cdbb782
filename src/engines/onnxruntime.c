#include "engines/onnxruntime.h"

#include <stdatomic.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "base/names.h"
#include "engines/onnxruntime_session.h"
#include "tenstow/format.h"

typedef struct ort_tensor {
    tsw_engine_tensor about;
    tsw_span storage;
    tsw_shape shape;
    bool bound, shaped;
    OrtValue *value; // Of the storage and shape, made by the first run after either changes.
} ort_tensor;

typedef struct ort_engine {
    tsw_engine engine;
    tsw_allocator allocator;
    tsw_allocator scratch; // See use_allocator.
    tsw_ort_session model;
    tsw_names names; // Their ids are the tensors' indices.
    ort_tensor *tensors;
    uint32_t count, first_output;
    // The arguments of Run: the inputs that are bound, and from `first_output` on every output.
    const char **run_names;
    OrtValue **run_values;
    uint32_t feed_count;
    bool stale; // Something was set since they were gathered.
    atomic_bool cancelled;
} ort_engine;

// The heap of an engine without a runner. Each block remembers the allocator that it came from.
typedef struct block_header {
    tsw_allocator allocator;
    void *start;
} block_header;

static void *scratch_allocate(void *context, size_t bytes) {
    ort_engine *self = context;
    if (!TSW_ADD(bytes, sizeof(block_header) + 2 * TSW_ORT_ALIGNMENT, &bytes)) return NULL;
    char *start = tsw_realloc(&self->scratch, NULL, bytes, 1);
    if (!start) return NULL;
    char *block = start + sizeof(block_header);
    block += -(uintptr_t)block % TSW_ORT_ALIGNMENT;
    ((block_header *)block)[-1] = (block_header){self->scratch, start};
    return block;
}

static void scratch_free(void *context, void *block) {
    (void)context;
    block_header header = ((block_header *)block)[-1];
    tsw_free(&header.allocator, header.start);
}

static tsw_status use_allocator(tsw_engine *engine, const tsw_allocator *allocator,
                                tsw_error *error) {
    (void)error;
    ((ort_engine *)engine)->scratch = tsw_allocator_keep(allocator);
    return TSW_OK;
}

static uint32_t tensor_count(const tsw_engine *engine) {
    return ((const ort_engine *)engine)->count;
}

static void describe(const tsw_engine *engine, uint32_t index, tsw_engine_tensor *out_tensor) {
    *out_tensor = ((const ort_engine *)engine)->tensors[index].about;
}

static ort_tensor *change(ort_engine *self, uint32_t index) {
    ort_tensor *tensor = &self->tensors[index];
    if (tensor->value) {
        self->model.library.api->ReleaseValue(tensor->value);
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
    ort_tensor *tensor = change((ort_engine *)engine, index);
    tensor->bound = storage != NULL;
    if (storage) tensor->storage = *storage;
    return TSW_OK;
}

static tsw_status set_shape(tsw_engine *engine, uint32_t index, const tsw_shape *shape,
                            tsw_error *error) {
    (void)error;
    ort_tensor *tensor = change((ort_engine *)engine, index);
    tensor->shape = *shape;
    tensor->shaped = true;
    return TSW_OK;
}

void tsw_ort_release_outputs(tsw_engine *engine) {
    ort_engine *self = (ort_engine *)engine;
    for (uint32_t i = self->first_output; i < self->count; i++) {
        if (self->run_values[i] == self->tensors[i].value) continue;
        self->model.library.api->ReleaseValue(self->run_values[i]);
        self->run_values[i] = self->tensors[i].value;
    }
}

static tsw_status make_value(ort_engine *self, ort_tensor *tensor, tsw_error *error) {
    const tsw_spec *spec = &tensor->about.spec;
    if (!tensor->shaped && tsw_spec_shape(spec, &tensor->shape, NULL) != TSW_OK)
        return TSW_FAIL(error, TSW_ERR_STATE, "\"%s\" has an address but no shape", spec->name);
    tsw_tensor view = {.storage = tensor->storage, .shape = tensor->shape, .dtype = spec->dtype};
    return tsw_ort_wrap(self->model.library.api, self->model.memory, &view, &tensor->value, error);
}

static tsw_status gather_arguments(ort_engine *self, tsw_error *error) {
    self->feed_count = 0;
    for (uint32_t i = 0; i < self->count; i++) {
        ort_tensor *tensor = &self->tensors[i];
        const char *name = tensor->about.spec.name;
        if (!tensor->bound && !(tensor->about.flags & TSW_ENGINE_OPTIONAL))
            return TSW_FAIL(error, TSW_ERR_STATE, "input \"%s\" is not bound", name);
        if (tensor->bound && !tensor->value) TSW_TRY(make_value(self, tensor, error));
        if (i < self->first_output && !tensor->bound) continue;
        uint32_t place = i < self->first_output ? self->feed_count++ : i;
        self->run_names[place] = name;
        self->run_values[place] = tensor->value;
    }
    self->stale = false;
    return TSW_OK;
}

static tsw_status run(tsw_engine *engine, tsw_error *error) {
    ort_engine *self = (ort_engine *)engine;
    tsw_ort_session *model = &self->model;
    const OrtApi *api = model->library.api;
    uint32_t first = self->first_output;
    tsw_ort_release_outputs(engine);
    if (self->stale) TSW_TRY(gather_arguments(self, error));
    if (first == self->count) return TSW_OK;
    // Before, because reading a file that has shrunk is fatal; after, for a write during the run.
    TSW_TRY(tsw_watch_check(&model->watch, error));

    if (atomic_load_explicit(&self->cancelled, memory_order_acquire)) {
        atomic_store(&self->cancelled, false);
        TSW_ORT_TRY(RunOptionsUnsetTerminate(model->run_options));
    }
    tsw_status status =
        TSW_ORT(Run(model->session, model->run_options, self->run_names,
                    (const OrtValue *const *)self->run_values, self->feed_count,
                    self->run_names + first, self->count - first, self->run_values + first));
    tsw_tables_sweep(&model->tables);
    if (status == TSW_OK) return tsw_watch_check(&model->watch, error);
    return atomic_load(&self->cancelled)
               ? TSW_FAIL(error, TSW_ERR_CANCELLED, "the run was cancelled")
               : status;
}

void tsw_ort_cancel(tsw_engine *engine) {
    ort_engine *self = (ort_engine *)engine;
    const OrtApi *api = self->model.library.api;
    // The first store names the cause of the failure. The second has the next run clear the
    // request, even if a run that was starting cleared the first.
    atomic_store(&self->cancelled, true);
    api->ReleaseStatus(api->RunOptionsSetTerminate(self->model.run_options));
    atomic_store(&self->cancelled, true);
}

static tsw_status output(tsw_engine *engine, uint32_t index, tsw_tensor *out_view,
                         tsw_error *error) {
    ort_engine *self = (ort_engine *)engine;
    const OrtApi *api = self->model.library.api;
    if (index < self->first_output || index >= self->count)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "tensor %" PRIu32 " is not an output", index);
    const char *name = self->tensors[index].about.spec.name;
    OrtValue *value = self->run_values[index];
    if (!value) return TSW_FAIL(error, TSW_ERR_STATE, "no run has made output \"%s\"", name);

    ONNXTensorElementDataType type;
    const int64_t *dims;
    size_t rank;
    void *data;
    tsw_shape shape;
    TSW_ORT_TRY(GetTensorElementTypeAndShapeDataReference(value, &type, &dims, &rank));
    TSW_ORT_TRY(GetTensorMutableData(value, &data));
    tsw_status status = tsw_shape_init(&shape, dims, rank, error);
    if (status != TSW_OK) return TSW_FAIL_IN(error, status, "output \"%s\"", name);
    return tsw_tensor_wrap(out_view, name, tsw_ort_dtype(type), shape, data, error);
}

// Leaves the dtype TSW_DTYPE_NONE unless `type` is a tensor that we can describe.
static tsw_status read_type(const OrtApi *api, const OrtTypeInfo *type, tsw_spec *spec,
                            tsw_error *error) {
    ONNXType kind;
    const OrtTensorTypeAndShapeInfo *tensor;
    ONNXTensorElementDataType element;
    size_t rank;
    int64_t dims[TSW_MAX_RANK];
    TSW_ORT_TRY(GetOnnxTypeFromTypeInfo(type, &kind));
    if (kind != ONNX_TYPE_TENSOR) return TSW_OK;
    TSW_ORT_TRY(CastTypeInfoToTensorInfo(type, &tensor));
    TSW_ORT_TRY(GetTensorElementType(tensor, &element));
    TSW_ORT_TRY(GetDimensionsCount(tensor, &rank));
    if (rank > TSW_MAX_RANK) return TSW_OK;
    TSW_ORT_TRY(GetDimensions(tensor, dims, rank));
    spec->dtype = tsw_ort_dtype(element);
    spec->rank = api->TensorTypeAndShape_HasShape(tensor) ? (int32_t)rank : TSW_ANY;
    for (size_t i = 0; i < rank; i++) spec->dims[i].extent = TSW_MAX(dims[i], TSW_ANY);
    return TSW_OK;
}

// One of a session's three lists of tensors.
typedef struct tensor_list {
    OrtStatus *(*count)(const OrtSession *, size_t *);
    OrtStatus *(*name)(const OrtSession *, size_t, OrtAllocator *, char **);
    OrtStatus *(*type)(const OrtSession *, size_t, OrtTypeInfo **);
    tsw_io io;
    uint32_t flags;
    size_t length;
} tensor_list;

static tsw_status add_tensor(ort_engine *self, const tensor_list *list, size_t index,
                             tsw_error *error) {
    const OrtApi *api = self->model.library.api;
    OrtAllocator *strings;
    char *name;
    OrtTypeInfo *type;
    tsw_spec spec = {.io = list->io};
    TSW_TRY(tsw_ort_status(api, list->type(self->model.session, index, &type), error));
    tsw_status status = read_type(api, type, &spec, error);
    api->ReleaseTypeInfo(type);
    TSW_TRY(status);
    // An input with a default can do without us.
    if (!spec.dtype && list->io == TSW_INPUT && list->flags) return TSW_OK;

    TSW_ORT_TRY(GetAllocatorWithDefaultOptions(&strings));
    TSW_TRY(tsw_ort_status(api, list->name(self->model.session, index, strings, &name), error));
    uint32_t id = tsw_names_intern(&self->names, name, strlen(name));
    strings->Free(strings, name);
    if (id == TSW_NO_ID) return tsw_no_memory(error);
    if (id < self->count) return TSW_OK; // An output that is an input, or is listed twice.
    spec.name = self->names.texts.items[id];
    if (!spec.dtype)
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                        "%s \"%s\" is not a tensor of numbers with at most %d dimensions",
                        tsw_io_name(list->io), spec.name, TSW_MAX_RANK);
    self->tensors[self->count++].about =
        (tsw_engine_tensor){.spec = spec, .device = TSW_DEVICE_CPU, .flags = list->flags};
    if (list->io == TSW_INPUT) self->first_output = self->count;
    return TSW_OK;
}

static tsw_status list_tensors(ort_engine *self, tsw_error *error) {
    const OrtApi *api = self->model.library.api;
    tensor_list lists[] = {
        {api->SessionGetInputCount, api->SessionGetInputName, api->SessionGetInputTypeInfo,
         TSW_INPUT, 0, 0},
        {api->SessionGetOverridableInitializerCount, api->SessionGetOverridableInitializerName,
         api->SessionGetOverridableInitializerTypeInfo, TSW_INPUT, TSW_ENGINE_OPTIONAL, 0},
        {api->SessionGetOutputCount, api->SessionGetOutputName, api->SessionGetOutputTypeInfo,
         TSW_OUTPUT, TSW_ENGINE_OPTIONAL | TSW_ENGINE_NEEDS_SHAPE, 0},
    };
    size_t total = 0;
    for (size_t i = 0; i < TSW_LENGTH(lists); i++) {
        TSW_TRY(tsw_ort_status(api, lists[i].count(self->model.session, &lists[i].length), error));
        total += lists[i].length;
    }
    self->tensors = TSW_NEW(&self->allocator, ort_tensor, total);
    self->run_names = TSW_NEW(&self->allocator, const char *, total);
    self->run_values = TSW_NEW(&self->allocator, OrtValue *, total);
    if (!self->tensors || !self->run_names || !self->run_values) return tsw_no_memory(error);
    for (size_t i = 0; i < TSW_LENGTH(lists); i++)
        for (size_t j = 0; j < lists[i].length; j++) TSW_TRY(add_tensor(self, &lists[i], j, error));
    return TSW_OK;
}

tsw_status tsw_ort_create(const tsw_ort_model *model, const tsw_ort_settings *settings,
                          tsw_engine **out_engine, tsw_error *error) {
    const tsw_allocator *allocator = settings->options.allocator;
    static const tsw_engine_ops ops = {tensor_count, describe,      set_address, set_shape,
                                       run,          use_allocator, output};
    ort_engine *self = TSW_NEW(allocator, ort_engine, 1);
    if (!self) return tsw_no_memory(error);
    self->engine.ops = &ops;
    self->stale = true;
    self->allocator = self->names.region.allocator = tsw_allocator_keep(allocator);
    self->model.heap = settings->heap.allocate
                           ? settings->heap
                           : (tsw_ort_heap){scratch_allocate, scratch_free, self};
    tsw_status status = tsw_ort_session_load(&self->model, model, settings, error);
    if (status == TSW_OK) status = list_tensors(self, error);
    if (status == TSW_OK)
        *out_engine = &self->engine;
    else
        tsw_ort_destroy(&self->engine);
    return status;
}

tsw_status tsw_ort_with_model(const char *path, const tsw_allocator *allocator,
                              tsw_status (*use)(void *context, const tsw_ort_model *, tsw_error *),
                              void *context, tsw_error *error) {
    tsw_ort_model model = {.path = path};
    const tsw_file *file = &model.file;
    TSW_TRY(tsw_file_open(&model.file, path, allocator, error));
    tsw_status status = tsw_format_expect(file->data, file->size, TSW_FORMAT_ONNX, error);
    if (status == TSW_OK)
        status = tsw_onnx_read(file->data, file->size, allocator, &model.onnx, error);
    if (status == TSW_OK) status = use(context, &model, error);
    tsw_onnx_destroy(model.onnx);
    tsw_file_close(&model.file);
    return status == TSW_OK ? TSW_OK : TSW_FAIL_IN(error, status, "%s", path);
}

typedef struct opening {
    tsw_ort_settings settings;
    tsw_engine **out_engine;
} opening;

static tsw_status open_model(void *context, const tsw_ort_model *model, tsw_error *error) {
    const opening *request = context;
    return tsw_ort_create(model, &request->settings, request->out_engine, error);
}

#undef tsw_ort_open
tsw_status tsw_ort_open(const char *path, const tsw_ort_options *options, tsw_engine **out_engine,
                        tsw_error *error) {
    opening request = {.out_engine = out_engine};
    tsw_ort_options *ours = &request.settings.options;
    *out_engine = NULL;
    TSW_TRY(TSW_OPTIONS_READ(ours, copy_weights, options, error));
    return tsw_ort_with_model(path, ours->allocator, open_model, &request, error);
}

void tsw_ort_destroy(tsw_engine *engine) {
    ort_engine *self = (ort_engine *)engine;
    if (!self) return;
    tsw_ort_release_outputs(engine);
    for (uint32_t i = 0; i < self->count; i++) change(self, i);
    tsw_ort_session_release(&self->model);
    tsw_names_release(&self->names);
    tsw_free(&self->allocator, self->tensors);
    tsw_free(&self->allocator, self->run_names);
    tsw_free(&self->allocator, self->run_values);
    tsw_free(&self->allocator, self);
}

const char *tsw_ort_version(const tsw_engine *engine) {
    return ((const ort_engine *)engine)->model.library.version;
}
