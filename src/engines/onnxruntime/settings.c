#include "engines/onnxruntime/settings.h"

#include <errno.h>
#include <fenv.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static tsw_status set_level(const OrtApi *api, OrtSessionOptions *options, const char *value,
                            tsw_error *error) {
    static const struct {
        const char *name;
        GraphOptimizationLevel level;
    } levels[] = {{"disable_all", ORT_DISABLE_ALL},
                  {"basic", ORT_ENABLE_BASIC},
                  {"extended", ORT_ENABLE_EXTENDED},
                  {"layout", ORT_ENABLE_LAYOUT},
                  {"all", ORT_ENABLE_ALL}};
    for (size_t i = 0; i < TSW_LENGTH(levels); i++)
        if (!strcmp(value, levels[i].name))
            return TSW_ORT(SetSessionGraphOptimizationLevel(options, levels[i].level));
    return TSW_FAIL(error, TSW_ERR_ARGUMENT, "choose disable_all, basic, extended, layout or all");
}

static tsw_status read_count(const char *text, int64_t most, int64_t *out_count, tsw_error *error) {
    char *end;
    errno = 0;
    *out_count = strtoll(text, &end, 10);
    if (!errno && end != text && !*end && *out_count >= 0 && *out_count <= most) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_ARGUMENT, "the value must be from 0 to %s", TSW_COUNT(most));
}

static tsw_status apply(const OrtApi *api, OrtSessionOptions *options, const char *key,
                        const char *value, tsw_error *error) {
    // These decide where the model and its memory come from, or write files.
    static const char *const ours[] = {"session.use_env_allocators",
                                       "session.load_model_format",
                                       "session.save_",
                                       "session.optimized_model_",
                                       "session.model_external_initializers_",
                                       "session.use_external_initializer_",
                                       "session.collect_node_memory_stats",
                                       "session.prepack.",
                                       "session.compile_only",
                                       "ep.context_"};
    int64_t count;
    if (!strcmp(key, "graph_optimization_level")) return set_level(api, options, value, error);
    if (!strcmp(key, "use_deterministic_compute")) {
        TSW_TRY(read_count(value, 1, &count, error));
        return TSW_ORT(SetDeterministicCompute(options, count));
    }
    bool by_name = starts_with(key, "dimension.");
    if (by_name || starts_with(key, "denotation.")) {
        TSW_TRY(read_count(value, INT64_MAX, &count, error));
        const char *name = strchr(key, '.') + 1;
        return by_name ? TSW_ORT(AddFreeDimensionOverrideByName(options, name, count))
                       : TSW_ORT(AddFreeDimensionOverride(options, name, count));
    }
    for (size_t i = 0; i < TSW_LENGTH(ours); i++)
        if (starts_with(key, ours[i]) && strcmp(value, "0") != 0)
            return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                            "tenstow decides how the model is loaded, saved and given memory");
    if (!strchr(key, '.')) return TSW_FAIL(error, TSW_ERR_ARGUMENT, "there is no such key");
    return TSW_ORT(AddSessionConfigEntry(options, key, value));
}

static tsw_status apply_text(const OrtApi *api, OrtSessionOptions *options, const char *text,
                             tsw_error *error) {
    char key[1025] = {0}; // ONNX Runtime's own limit.
    const char *equals = starts_with(text, "dimension.") ? strrchr(text, '=') : strchr(text, '=');
    if (!equals || (size_t)(equals - text) >= sizeof key)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "it is not KEY=VALUE");
    memcpy(key, text, (size_t)(equals - text));
    return apply(api, options, key, equals + 1, error);
}

tsw_status tsw_ort_options_apply(const OrtApi *api, const char *const *settings, uint32_t threads,
                                 OrtSessionOptions *options, tsw_error *error) {
    TSW_ORT_TRY(SetIntraOpNumThreads(options, (int)threads));
    TSW_ORT_TRY(SetSessionLogSeverityLevel(options, ORT_LOGGING_LEVEL_FATAL));
    for (; settings && *settings; settings++) {
        tsw_status status = apply_text(api, options, *settings, error);
        if (status != TSW_OK) return TSW_FAIL_IN(error, status, "setting \"%.200s\"", *settings);
    }
    return TSW_OK;
}

tsw_status tsw_ort_options_create(const OrtApi *api, const char *const *settings, uint32_t threads,
                                  OrtSessionOptions **out_options, tsw_error *error) {
    *out_options = NULL;
    TSW_ORT_TRY(CreateSessionOptions(out_options));
    TSW_ORT_TRY(DisableMemPattern(*out_options));
    TSW_ORT_TRY(DisableCpuMemArena(*out_options));
    return tsw_ort_options_apply(api, settings, threads, *out_options, error);
}

tsw_status tsw_ort_session_create(const OrtApi *api, const OrtEnv *environment, const void *model,
                                  size_t model_bytes, const OrtSessionOptions *options,
                                  OrtSession **out_session, tsw_error *error) {
    int chosen;
    fenv_t callers;
    TSW_ORT_TRY(HasSessionConfigEntry(options, "session.set_denormal_as_zero", &chosen));
    fegetenv(&callers);
    tsw_status status =
        TSW_ORT(CreateSessionFromArray(environment, model, model_bytes, options, out_session));
    if (!chosen) fesetenv(&callers);
    return status;
}
