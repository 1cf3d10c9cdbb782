#include "tenstow/baseline.h"

#include "base/alloc.h"
#include "base/error.h"
#include "engines/onnxruntime/settings.h"

struct tsw_baseline {
    const OrtApi *api;
    OrtEnv *environment;
    OrtMemoryInfo *memory;
    OrtAllocator *strings;
    OrtSessionOptions *options;
    OrtSession *session;
    size_t output_count;
    char **output_names;
    OrtValue **outputs;
};

static tsw_status load(tsw_baseline *self, const char *path, uint32_t threads,
                       const char *const *settings, tsw_error *error) {
    const OrtApi *api = self->api;
    size_t count;
    TSW_ORT_TRY(CreateEnv(ORT_LOGGING_LEVEL_FATAL, "baseline", &self->environment));
    TSW_ORT_TRY(CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &self->memory));
    TSW_ORT_TRY(GetAllocatorWithDefaultOptions(&self->strings));
    TSW_ORT_TRY(CreateSessionOptions(&self->options));
    TSW_TRY(tsw_ort_options_apply(api, settings, threads, self->options, error));
    TSW_ORT_TRY(CreateSession(self->environment, path, self->options, &self->session));
    TSW_ORT_TRY(SessionGetOutputCount(self->session, &count));
    self->output_names = TSW_NEW(NULL, char *, count);
    self->outputs = TSW_NEW(NULL, OrtValue *, count);
    if (!self->output_names || !self->outputs) return tsw_no_memory(error);
    for (size_t i = 0; i < count; self->output_count = ++i)
        TSW_ORT_TRY(SessionGetOutputName(self->session, i, self->strings, &self->output_names[i]));
    return TSW_OK;
}

tsw_status tsw_baseline_open(const char *path, uint32_t threads, const char *const *settings,
                             tsw_baseline **out_baseline, tsw_error *error) {
    *out_baseline = NULL;
    tsw_ort_library library;
    TSW_TRY(tsw_ort_library_load(&library, NULL, error));
    tsw_baseline *self = TSW_NEW(NULL, tsw_baseline, 1);
    if (!self) return tsw_no_memory(error);
    self->api = library.api;
    tsw_status status = load(self, path, threads, settings, error);
    if (status != TSW_OK) {
        tsw_baseline_destroy(self);
        return TSW_FAIL_IN(error, status, "%s", path);
    }
    *out_baseline = self;
    return TSW_OK;
}

static void release_values(const OrtApi *api, OrtValue **values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        api->ReleaseValue(values[i]);
        values[i] = NULL;
    }
}

void tsw_baseline_destroy(tsw_baseline *baseline) {
    if (!baseline) return;
    const OrtApi *api = baseline->api;
    release_values(api, baseline->outputs, baseline->output_count);
    for (size_t i = 0; i < baseline->output_count; i++)
        baseline->strings->Free(baseline->strings, baseline->output_names[i]);
    api->ReleaseSession(baseline->session);
    api->ReleaseSessionOptions(baseline->options);
    api->ReleaseMemoryInfo(baseline->memory);
    if (baseline->environment) api->ReleaseEnv(baseline->environment);
    tsw_free(NULL, (void *)baseline->output_names);
    tsw_free(NULL, (void *)baseline->outputs);
    tsw_free(NULL, baseline);
}

tsw_status tsw_baseline_run(tsw_baseline *baseline, const tsw_tensor *inputs, size_t count,
                            tsw_error *error) {
    const OrtApi *api = baseline->api;
    release_values(api, baseline->outputs, baseline->output_count);
    const char **names = TSW_NEW(NULL, const char *, count);
    OrtValue **values = TSW_NEW(NULL, OrtValue *, count);
    tsw_status status = names && values ? TSW_OK : tsw_no_memory(error);
    for (size_t i = 0; status == TSW_OK && i < count; i++) {
        names[i] = inputs[i].name ? inputs[i].name : "";
        status = tsw_tensor_data(&inputs[i], inputs[i].dtype, error)
                     ? tsw_ort_wrap(api, baseline->memory, &inputs[i], &values[i], error)
                     : TSW_ERR_ARGUMENT;
    }
    if (status == TSW_OK)
        status = TSW_ORT(Run(baseline->session, NULL, names, (const OrtValue *const *)values, count,
                             (const char *const *)baseline->output_names, baseline->output_count,
                             baseline->outputs));
    if (values) release_values(api, values, count);
    tsw_free(NULL, (void *)names);
    tsw_free(NULL, (void *)values);
    return status;
}

size_t tsw_baseline_output_count(const tsw_baseline *baseline) { return baseline->output_count; }

tsw_status tsw_baseline_output(const tsw_baseline *baseline, size_t index, tsw_tensor *out_view,
                               tsw_error *error) {
    if (index >= baseline->output_count || !baseline->outputs[index])
        return TSW_FAIL(error, TSW_ERR_STATE, "no run has made an output number %zu", index);
    return tsw_ort_view(baseline->api, baseline->outputs[index], baseline->output_names[index],
                        out_view, error);
}
