// tool_beside_plain LIBRARY: runs models with a runner and with plain ONNX Runtime, where Python is
// not to be had. It reads lines of "MODEL THREADS TILE_BYTES NAME FILE.npy...", and answers each
// with the number of tiled regions and the number of outputs whose bytes differ.
#include <dlfcn.h>
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tenstow/npy.h"
#include "tenstow/runner.h"

enum { MOST_INPUTS = 8 };

static const OrtApi *ort;
static tsw_error error;

static void stop(const char *message) {
    (void)fprintf(stderr, "%s\n", message);
    abort();
}

static void must(tsw_status status) {
    if (status) stop(error.message);
}

static void check(OrtStatus *status) {
    if (status) stop(ort->GetErrorMessage(status));
}

static char *word(void) { return strtok(NULL, " \n"); }

static OrtSession *open_plain(const OrtEnv *env, const char *path, uint32_t threads) {
    OrtSessionOptions *options;
    OrtSession *session;
    check(ort->CreateSessionOptions(&options));
    check(ort->SetIntraOpNumThreads(options, (int)threads));
    check(ort->AddSessionConfigEntry(options, "session.intra_op.allow_spinning", "0"));
    check(ort->CreateSession(env, path, options, &session));
    ort->ReleaseSessionOptions(options);
    return session;
}

static OrtValue *wrap(const tsw_tensor *tensor) {
    OrtMemoryInfo *memory;
    OrtValue *value;
    check(ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory));
    check(ort->CreateTensorWithDataAsOrtValue(
        memory, tsw_span_address(tensor->storage), tsw_tensor_bytes(tensor), tensor->shape.dims,
        (size_t)tensor->shape.rank, (ONNXTensorElementDataType)tensor->dtype, &value));
    ort->ReleaseMemoryInfo(memory);
    return value;
}

static bool differs(const tsw_tensor *found, OrtValue *expected) {
    void *data;
    size_t size;
    check(ort->GetTensorMutableData(expected, &data));
    check(ort->GetTensorSizeInBytes(expected, &size));
    return size != tsw_tensor_bytes(found) ||
           (size && memcmp(data, tsw_span_address(found->storage), size) != 0);
}

static void compare(const OrtEnv *env, const char *library, const char *path) {
    tsw_runner_options options = {.library = library};
    options.threads = (uint32_t)strtoul(word(), NULL, 10);
    options.tile_bytes = strtoull(word(), NULL, 10);
    tsw_runner *runner;
    must(tsw_runner_open(path, &options, &runner, &error));
    tsw_file files[MOST_INPUTS];
    tsw_tensor inputs[MOST_INPUTS];
    const char *names[MOST_INPUTS];
    OrtValue *values[MOST_INPUTS];
    uint32_t count = 0, output_count, differing = 0;
    for (; count < MOST_INPUTS && (names[count] = word()); count++) {
        must(tsw_file_open(&files[count], word(), NULL, &error));
        must(tsw_npy_read(files[count].data, files[count].size, TSW_DTYPE_NONE, NULL,
                          &inputs[count], &error));
        must(tsw_runner_set_input(runner, names[count], &inputs[count], &error));
        values[count] = wrap(&inputs[count]);
    }
    must(tsw_runner_run(runner, &error));

    OrtSession *session = open_plain(env, path, options.threads);
    const uint32_t *ids = tsw_runner_output_ids(runner, &output_count);
    for (uint32_t i = 0; i < output_count; i++) {
        const char *name = tsw_registry_name(tsw_runner_registry(runner), ids[i]);
        OrtValue *expected = NULL;
        check(ort->Run(session, NULL, names, (const OrtValue *const *)values, count, &name, 1,
                       &expected));
        differing += differs(tsw_runner_output_at(runner, ids[i]), expected);
        ort->ReleaseValue(expected);
    }
    printf("%u %u\n", (unsigned)tsw_runner_get_stats(runner)->tiled_regions, (unsigned)differing);
    (void)fflush(stdout);
    ort->ReleaseSession(session);
    tsw_runner_destroy(runner);
    for (uint32_t i = 0; i < count; i++) {
        ort->ReleaseValue(values[i]);
        tsw_tensor_release(&inputs[i]);
        tsw_file_close(&files[i]);
    }
}

int main(int argc, char **argv) {
    void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    if (!library) stop(argc == 2 ? dlerror() : "which library?");
    const OrtApiBase *(*get_base)(void) =
        (const OrtApiBase *(*)(void))dlsym(library, "OrtGetApiBase");
    ort = get_base()->GetApi(ORT_API_VERSION);
    OrtEnv *env;
    check(ort->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "plain", &env));
    for (char line[4096]; fgets(line, sizeof line, stdin);)
        compare(env, argv[1], strtok(line, " \n"));
    ort->ReleaseEnv(env);
    return 0;
}
