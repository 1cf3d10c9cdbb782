// Opens a decoder by its folder, as optimum and onnxruntime-genai lay one out.
#include "model/companions.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/arith.h"
#include "base/error.h"
#include "memory/refusal.h"
#include "model/model.h"
#include "tenstow/file.h"

// A path is empty if there is no such file.
typedef struct model_files {
    char decoder[PATH_MAX], encoder[PATH_MAX], starter[PATH_MAX];
} model_files;

bool tsw_is_folder(const char *path) {
    struct stat about;
    return !stat(path, &about) && S_ISDIR(about.st_mode);
}

// Hugging Face's repositories keep the models in "onnx", and the JSON files above that.
static bool find_file(const char *folder, const char *name, char out_path[PATH_MAX]) {
    static const char *const places[] = {"", "onnx/"};
    struct stat about;
    for (size_t i = 0; i < TSW_LENGTH(places); i++)
        if (snprintf(out_path, PATH_MAX, "%s/%s%s", folder, places[i], name) < PATH_MAX &&
            !stat(out_path, &about) && S_ISREG(about.st_mode))
            return true;
    *out_path = 0;
    return false;
}

static tsw_status read_configuration(const char *folder, const tsw_allocator *allocator,
                                     tsw_configuration *out, tsw_error *error) {
    tsw_file files[TSW_CONFIG_COUNT] = {0};
    tsw_configuration_text texts[TSW_CONFIG_COUNT] = {0};
    char path[PATH_MAX];
    tsw_status status = TSW_OK;
    for (int i = 0; i < TSW_CONFIG_COUNT && !status; i++) {
        if (!find_file(folder, tsw_configuration_name(i), path)) continue;
        status = tsw_file_open(&files[i], path, allocator, error);
        texts[i] = (tsw_configuration_text){files[i].data, files[i].size};
    }
    if (!status && (status = tsw_configuration_read(texts, allocator, out, error)))
        tsw_error_prefix(error, status, "%s", folder);
    for (int i = 0; i < TSW_CONFIG_COUNT; i++) tsw_file_close(&files[i]);
    return status;
}

// After an encoder the two decoders are better than the merged one, whose cache must pass through
// an If and so needs two buffers. Without one, a single decoder can take its prompt in chunks.
static tsw_status find_models(const char *folder, const char *named, model_files *out,
                              tsw_error *error) {
    *out->encoder = *out->starter = 0;
    if (*named && !find_file(folder, named, out->decoder))
        return TSW_FAIL(error, TSW_ERR_IO, "%s: %s names \"%s\", which is not there", folder,
                        tsw_configuration_name(TSW_GENAI_CONFIG), named);
    if (*named) return TSW_OK;
    bool encodes = find_file(folder, "encoder_model.onnx", out->encoder);
    if (!encodes && (find_file(folder, "model.onnx", out->decoder) ||
                     find_file(folder, "decoder_model_merged.onnx", out->decoder)))
        return TSW_OK;
    if (find_file(folder, "decoder_with_past_model.onnx", out->decoder) &&
        find_file(folder, "decoder_model.onnx", out->starter))
        return TSW_OK;
    if (find_file(folder, "decoder_model_merged.onnx", out->decoder) ||
        find_file(folder, "decoder_model.onnx", out->decoder))
        return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_IO,
                    "%s: the folder has no %sdecoder_model.onnx or decoder_model_merged.onnx",
                    folder, encodes ? "" : "model.onnx, ");
}

static tsw_status open_each(const model_files *files, tsw_model_options options,
                            tsw_companions *companions, tsw_model **out_model, tsw_error *error) {
    tsw_model_options stateless = options;
    stateless.state = NULL;
    stateless.keep_state = false;
    if (*files->starter)
        TSW_TRY(tsw_model_open(files->starter, &stateless, &companions->starter, error));
    stateless.last_logits = false;
    if (*files->encoder)
        TSW_TRY(tsw_model_open(files->encoder, &stateless, &companions->encoder, error));
    return tsw_model_open(files->decoder, &options, out_model, error);
}

static tsw_status open_models(const model_files *files, tsw_model_options options,
                              tsw_companions *companions, tsw_model **out_model, tsw_error *error) {
    unsigned count = 1 + (*files->encoder != 0) + (*files->starter != 0);
    if (options.weight_budget_bytes)
        options.weight_budget_bytes = TSW_MAX(options.weight_budget_bytes / count, 1);
    tsw_status status = open_each(files, options, companions, out_model, error);
    if (status == TSW_ERR_NO_FIT && count > 1)
        tsw_error_append(
            error,
            "; the folder's %u models share the budget evenly, so give at least %u times that",
            count, count);
    return status;
}

#undef tsw_model_open_decoder
tsw_status tsw_model_open_decoder(const char *path, const tsw_model_options *options,
                                  tsw_model **out_model, tsw_error *error) {
    *out_model = NULL;
    tsw_model_options given;
    TSW_TRY(TSW_OPTIONS_READ(&given, last_logits, options, error));
    given.struct_size = sizeof given;
    given.keep_state = given.last_logits = true;
    if (!tsw_is_folder(path)) return tsw_model_open(path, &given, out_model, error);

    tsw_companions found = {0};
    model_files files;
    tsw_status status = read_configuration(path, given.allocator, &found.configuration, error);
    if (!status) status = find_models(path, found.configuration.decoder_file, &files, error);
    if (!status) status = open_models(&files, given, &found, out_model, error);
    if (status)
        tsw_companions_release(&found, given.allocator);
    else
        (*out_model)->companions = found;
    return status;
}

tsw_status tsw_companions_prepare(const char *folder, tsw_model_options options,
                                  tsw_bytes *out_entries, tsw_error *error) {
    tsw_configuration configuration = {0};
    model_files files;
    tsw_status status = read_configuration(folder, options.allocator, &configuration, error);
    if (!status) status = find_models(folder, configuration.decoder_file, &files, error);
    tsw_configuration_release(&configuration, options.allocator);
    options.last_logits = true;
    const char *paths[] = {files.decoder, files.starter, files.encoder};
    for (size_t i = 0; i < TSW_LENGTH(paths) && !status; i++, options.state = NULL)
        if (*paths[i]) status = tsw_model_prepare(paths[i], &options, out_entries, error);
    return status;
}

void tsw_companions_release(tsw_companions *companions, const tsw_allocator *allocator) {
    tsw_model_destroy(companions->encoder);
    tsw_model_destroy(companions->starter);
    tsw_configuration_release(&companions->configuration, allocator);
}
