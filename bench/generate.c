// Greedy generation in one process, by a plain ONNX Runtime loop or by tenstow:
//
//   bench_generate default|tuned|tenstow MODEL.onnx PROMPT.npy NEW_TOKENS THREADS [CHUNK]
//
// It prints a line once it has loaded, and then for each token its id and the seconds it took.
// Before each it waits for a line on stdin, so that a driver can have several processes take turns.
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "engines/onnxruntime/library.h"
#include "system/clock.h"
#include "tenstow/generate.h"
#include "tenstow/npy.h"

enum { MOST_TENSORS = 256, MOST_TOKENS = 8192 };

static double turn_began;

static bool hand_over(void *context, int64_t id) {
    (void)context;
    printf("%" PRId64 " %.6f\n", id, tsw_clock_seconds(CLOCK_MONOTONIC) - turn_began);
    bool go_on = !fflush(stdout) && getchar() == '\n';
    turn_began = tsw_clock_seconds(CLOCK_MONOTONIC);
    return go_on;
}

typedef struct plain_loop {
    const OrtApi *api;
    OrtSession *session;
    OrtMemoryInfo *memory;
    size_t input_count, output_count;
    // The outputs are the logits and then the presents, and the inputs end with the pasts.
    char *input_names[MOST_TENSORS], *output_names[MOST_TENSORS];
    OrtValue *inputs[MOST_TENSORS], *outputs[MOST_TENSORS];
    int64_t ones[MOST_TOKENS], positions[MOST_TOKENS];
} plain_loop;

static size_t first_past(const plain_loop *p) { return p->input_count - (p->output_count - 1); }

static tsw_status plain_open(plain_loop *p, const char *path, int threads, bool tuned,
                             tsw_error *error) {
    tsw_ort_library library;
    TSW_TRY(tsw_ort_library_load(&library, NULL, error));
    const OrtApi *api = p->api = library.api;
    OrtEnv *environment;
    OrtSessionOptions *options;
    OrtAllocator *heap;
    TSW_ORT_TRY(CreateEnv(ORT_LOGGING_LEVEL_ERROR, "bench", &environment));
    TSW_ORT_TRY(CreateSessionOptions(&options));
    TSW_ORT_TRY(SetIntraOpNumThreads(options, threads));
    if (tuned) TSW_ORT_TRY(DisableMemPattern(options));
    TSW_ORT_TRY(CreateSession(environment, path, options, &p->session));
    TSW_ORT_TRY(CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &p->memory));
    TSW_ORT_TRY(GetAllocatorWithDefaultOptions(&heap));
    TSW_ORT_TRY(SessionGetInputCount(p->session, &p->input_count));
    TSW_ORT_TRY(SessionGetOutputCount(p->session, &p->output_count));
    if (p->input_count > MOST_TENSORS) return TSW_FAIL(error, TSW_ERR_LIMIT, "too many inputs");
    for (size_t i = 0; i < p->output_count; i++)
        TSW_ORT_TRY(SessionGetOutputName(p->session, i, heap, &p->output_names[i]));
    for (size_t i = 0; i < p->input_count; i++) {
        TSW_ORT_TRY(SessionGetInputName(p->session, i, heap, &p->input_names[i]));
        if (i < first_past(p)) continue;
        OrtTypeInfo *type;
        const OrtTensorTypeAndShapeInfo *tensor;
        int64_t dims[4];
        TSW_ORT_TRY(SessionGetInputTypeInfo(p->session, i, &type));
        TSW_ORT_TRY(CastTypeInfoToTensorInfo(type, &tensor));
        TSW_ORT_TRY(GetDimensions(tensor, dims, 4));
        dims[0] = 1, dims[2] = 0;
        TSW_ORT_TRY(CreateTensorAsOrtValue(heap, dims, 4, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
                                           &p->inputs[i]));
    }
    for (int i = 0; i < MOST_TOKENS; i++) p->ones[i] = 1, p->positions[i] = i;
    return TSW_OK;
}

// Each present becomes the next past without a copy, and everything is released when it can be.
static tsw_status plain_step(plain_loop *p, int64_t *ids, int64_t count, int64_t past,
                             int64_t *out_id, tsw_error *error) {
    const OrtApi *api = p->api;
    for (size_t i = 0; i < first_past(p); i++) {
        bool is_mask = !strcmp(p->input_names[i], "attention_mask");
        int64_t dims[2] = {1, is_mask ? past + count : count};
        int64_t *data = is_mask ? p->ones : i ? p->positions + past : ids;
        TSW_ORT_TRY(CreateTensorWithDataAsOrtValue(p->memory, data, dims[1] * sizeof *data, dims, 2,
                                                   ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64,
                                                   &p->inputs[i]));
    }
    TSW_ORT_TRY(Run(p->session, NULL, (const char *const *)p->input_names,
                    (const OrtValue *const *)p->inputs, p->input_count,
                    (const char *const *)p->output_names, p->output_count, p->outputs));
    float *logits;
    size_t bytes;
    TSW_ORT_TRY(GetTensorMutableData(p->outputs[0], (void **)&logits));
    TSW_ORT_TRY(GetTensorSizeInBytes(p->outputs[0], &bytes));
    int64_t vocabulary = (int64_t)(bytes / sizeof *logits) / count, best = 0;
    logits += (count - 1) * vocabulary;
    for (int64_t i = 1; i < vocabulary; i++)
        if (logits[i] > logits[best]) best = i;
    *out_id = best;
    api->ReleaseValue(p->outputs[0]);
    for (size_t i = 0; i < p->input_count; i++) api->ReleaseValue(p->inputs[i]);
    for (size_t i = 1; i < p->output_count; i++) p->inputs[first_past(p) + i - 1] = p->outputs[i];
    memset((void *)p->outputs, 0, sizeof p->outputs);
    return TSW_OK;
}

static tsw_status generate(char **argv, tsw_error *error) {
    static plain_loop plain;
    tsw_file file;
    tsw_tensor prompt;
    tsw_generator *generator = NULL;
    TSW_TRY(tsw_file_open(&file, argv[3], NULL, error));
    TSW_TRY(tsw_npy_read(file.data, file.size, TSW_I64, NULL, &prompt, error));
    int64_t *ids = tsw_span_address(prompt.storage);
    int64_t count = (int64_t)tsw_tensor_element_count(&prompt);
    tsw_generate_options options = {.max_new_tokens = (uint32_t)strtoul(argv[4], NULL, 10),
                                    .chunk_tokens = argv[6] ? strtoul(argv[6], NULL, 10) : 0,
                                    .on_token = hand_over};
    tsw_runner_options open = {.threads = (uint32_t)strtoul(argv[5], NULL, 10)};
    if (count + options.max_new_tokens > MOST_TOKENS)
        return TSW_FAIL(error, TSW_ERR_LIMIT, "too many tokens");
    turn_began = tsw_clock_seconds(CLOCK_MONOTONIC);
    TSW_TRY(strcmp(argv[1], "tenstow")
                ? plain_open(&plain, argv[2], (int)open.threads, !strcmp(argv[1], "tuned"), error)
                : tsw_generator_open(argv[2], &open, &generator, error));
    malloc_trim(0); // So that no run can hide in what loading freed.
    hand_over(NULL, -1);
    if (generator) return tsw_generate(generator, ids, (size_t)count, &options, error);
    for (int64_t past = 0, id; options.max_new_tokens--; past += count, count = 1, ids = &id) {
        TSW_TRY(plain_step(&plain, ids, count, past, &id, error));
        if (!hand_over(NULL, id)) break;
    }
    return TSW_OK;
}

int main(int argc, char **argv) {
    tsw_error error = {.message = "see the top of bench/generate.c"};
    if (argc >= 6 && !generate(argv, &error)) _Exit(0); // Without the slow tearing down.
    (void)fprintf(stderr, "bench_generate: %s\n", error.message);
    return 1;
}
