// One model in one process, on plain ONNX Runtime or on tenstow, measured in the same way:
//
//   bench_ort default|tuned|tenstow MODEL.onnx THREADS [trim] [copy] [split=DIM] [budget=BYTES]
//
// Each line on stdin is "COUNT [NAME=FILE.npy]...": it sets those inputs, runs COUNT times, and is
// answered with a line of JSON. A driver can so have several processes take turns.
// "tuned" has the memory pattern off. "trim" gives malloc's free pages back after loading, so that
// a run cannot hide in them.
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/names.h"
#include "engines/onnxruntime/library.h"
#include "system/clock.h"
#include "tenstow/npy.h"
#include "tenstow/runner.h"

enum { MAX_TENSORS = 256 };

static tsw_error error;
static tsw_runner *runner;
static const OrtApi *api;
static OrtSession *session;
static OrtMemoryInfo *memory;
static size_t input_count, output_count;
static char *input_names[MAX_TENSORS], *output_names[MAX_TENSORS];
static OrtValue *feeds[MAX_TENSORS], *fetches[MAX_TENSORS];
static tsw_tensor inputs[MAX_TENSORS];

static void check(tsw_status status) {
    if (status == TSW_OK) return;
    (void)fprintf(stderr, "bench_ort: %s\n", error.message);
    exit(1);
}
#define ORT(call) check(tsw_ort_status(api, api->call, &error))

static void open_plain(const char *path, int threads, bool tuned) {
    tsw_ort_library library;
    OrtEnv *environment;
    OrtSessionOptions *options;
    OrtAllocator *strings;
    check(tsw_ort_library_load(&library, NULL, &error));
    api = library.api;
    ORT(CreateEnv(ORT_LOGGING_LEVEL_ERROR, "bench", &environment));
    ORT(CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory));
    ORT(CreateSessionOptions(&options));
    ORT(SetIntraOpNumThreads(options, threads));
    if (tuned) ORT(DisableMemPattern(options));
    ORT(CreateSession(environment, path, options, &session));
    api->ReleaseSessionOptions(options);
    ORT(GetAllocatorWithDefaultOptions(&strings));
    ORT(SessionGetOutputCount(session, &output_count));
    if (output_count > MAX_TENSORS) check(TSW_FAIL(&error, TSW_ERR_LIMIT, "too many outputs"));
    for (size_t i = 0; i < output_count; i++)
        ORT(SessionGetOutputName(session, i, strings, &output_names[i]));
}

static void set_input(char *name) {
    char *path = strchr(name, '=');
    if (!path || input_count == MAX_TENSORS)
        check(TSW_FAIL(&error, TSW_ERR_ARGUMENT, "cannot take input %s", name));
    *path++ = '\0';
    size_t i = 0;
    while (i < input_count && strcmp(input_names[i], name) != 0) i++;
    if (i == input_count) input_names[input_count++] = strdup(name);

    tsw_file file;
    tsw_tensor view, *input = &inputs[i];
    check(tsw_file_open(&file, path, NULL, &error));
    check(tsw_npy_read(file.data, file.size, TSW_DTYPE_NONE, NULL, &view, &error));
    tsw_tensor_release(input);
    check(tsw_tensor_allocate(input, NULL, view.dtype, view.shape, NULL, &error));
    check(tsw_tensor_copy(input, &view, &error));
    tsw_tensor_release(&view);
    tsw_file_close(&file);
    if (runner) {
        check(tsw_runner_set_input(runner, name, input, &error));
        return;
    }
    api->ReleaseValue(feeds[i]);
    check(tsw_ort_wrap(api, memory, input, &feeds[i], &error));
}

static void run(void) {
    if (runner) {
        check(tsw_runner_run(runner, &error));
        return;
    }
    for (size_t i = 0; i < output_count; i++) {
        api->ReleaseValue(fetches[i]);
        fetches[i] = NULL;
    }
    ORT(Run(session, NULL, (const char *const *)input_names, (const OrtValue *const *)feeds,
            input_count, (const char *const *)output_names, output_count, fetches));
}

static uint64_t hash_outputs(void) {
    uint32_t count = (uint32_t)output_count;
    const uint32_t *ids = runner ? tsw_runner_output_ids(runner, &count) : NULL;
    uint64_t hash = 0;
    for (uint32_t i = 0; i < count; i++) {
        void *data;
        size_t bytes;
        if (ids) {
            const tsw_tensor *output = tsw_runner_output_at(runner, ids[i]);
            data = tsw_span_address(output->storage);
            bytes = tsw_tensor_bytes(output);
        } else {
            ORT(GetTensorMutableData(fetches[i], &data));
            ORT(GetTensorSizeInBytes(fetches[i], &bytes));
        }
        hash = hash * 31 + tsw_hash(data, bytes);
    }
    return hash;
}

static uint64_t status_bytes(const char *key) {
    char line[256];
    uint64_t kib = 0;
    FILE *file = fopen("/proc/self/status", "r");
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, key, strlen(key)) == 0) kib = strtoull(line + strlen(key), NULL, 10);
    if (file) (void)fclose(file);
    return kib * 1024;
}

static void reset_peak(void) {
    FILE *file = fopen("/proc/self/clear_refs", "w");
    if (!file || fputs("5", file) < 0 || fclose(file))
        check(TSW_FAIL(&error, TSW_ERR_IO, "cannot reset the peak in /proc/self/clear_refs"));
}

int main(int argc, char **argv) {
    if (argc < 4) check(TSW_FAIL(&error, TSW_ERR_ARGUMENT, "see the top of bench/ort.c"));
    tsw_runner_options options = {.threads = (uint32_t)strtoul(argv[3], NULL, 10)};
    bool trim = false;
    for (int i = 4; i < argc; i++) {
        trim |= strcmp(argv[i], "trim") == 0;
        options.copy_weights |= strcmp(argv[i], "copy") == 0;
        if (strncmp(argv[i], "split=", 6) == 0) options.split = argv[i] + 6;
        if (strncmp(argv[i], "budget=", 7) == 0)
            check(tsw_size_parse(argv[i] + 7, &options.budget_bytes, &error));
    }
    double start = tsw_clock_seconds(CLOCK_MONOTONIC);
    if (strcmp(argv[1], "tenstow") == 0)
        check(tsw_runner_open(argv[2], &options, &runner, &error));
    else
        open_plain(argv[2], (int)options.threads, strcmp(argv[1], "tuned") == 0);
    double load_seconds = tsw_clock_seconds(CLOCK_MONOTONIC) - start;
    if (trim) malloc_trim(0);
    uint64_t load_peak = tsw_process_peak_bytes(), loaded = 0, loaded_files = 0;

    static char line[1 << 16];
    while (fgets(line, sizeof line, stdin)) {
        char *rest;
        long count = strtol(line, &rest, 10);
        if (count < 1) break;
        for (char *word; (word = strtok_r(rest, " \n", &rest));) set_input(word);
        if (!loaded) {
            reset_peak();
            loaded = status_bytes("VmRSS:");
            loaded_files = status_bytes("RssFile:");
        }
        start = tsw_clock_seconds(CLOCK_MONOTONIC);
        for (long i = 0; i < count; i++) run();
        double seconds = (tsw_clock_seconds(CLOCK_MONOTONIC) - start) / (double)count;
        tsw_runner_stats stats = runner ? *tsw_runner_get_stats(runner) : (tsw_runner_stats){0};
        printf("{\"seconds\": %.9f, \"hash\": \"%" PRIx64 "\", \"load_seconds\": %.6f, "
               "\"load_peak\": %" PRIu64 ", \"loaded\": %" PRIu64 ", \"peak\": %" PRIu64
               ", \"paged_in\": %" PRId64 ", \"arena\": %" PRIu64 ", \"bound\": %" PRIu64
               ", \"unplanned\": %" PRIu64 ", \"slice_rows\": %" PRIu64 "}\n",
               seconds, hash_outputs(), load_seconds, load_peak, loaded, tsw_process_peak_bytes(),
               (int64_t)(status_bytes("RssFile:") - loaded_files), stats.arena_bytes,
               stats.lower_bound_bytes, stats.unplanned_allocations, stats.slice_rows);
        (void)fflush(stdout);
    }
    // The process ends here, and with it a session that is slow to tear down.
    _Exit(0);
}
