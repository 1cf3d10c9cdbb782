// Drives a runner's state, or a generator, by commands on stdin. Each gets one line of JSON.
//
// tool_state run|generate MODEL [OUTPUT=INPUT]...
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "tenstow/generate.h"
#include "tenstow/npy.h"

enum { MOST_TENSORS = 256, MOST_IDS = 4096 };

typedef struct driver {
    const char *path;
    tsw_runner_options options;
    tsw_generator *generator;
    tsw_runner *runner;
    tsw_tensor inputs[MOST_TENSORS];
    json_t *request, *reply, *tokens;
    long calls, fail_at, live; // Of the counting allocator.
} driver;

static const char *text(const driver *d, const char *key) {
    return json_string_value(json_object_get(d->request, key));
}

static json_int_t number(const driver *d, const char *key) {
    return json_integer_value(json_object_get(d->request, key));
}

static void answer(driver *d, const char *key, uint64_t value) {
    json_object_set_new(d->reply, key, json_integer((json_int_t)value));
}

static tsw_status load(const char *path, tsw_tensor *tensor, tsw_error *error) {
    tsw_file file;
    tsw_tensor view;
    tsw_tensor_release(tensor);
    TSW_TRY(tsw_file_open(&file, path, NULL, error));
    TSW_TRY(tsw_npy_read(file.data, file.size, TSW_DTYPE_NONE, NULL, &view, error));
    TSW_TRY(tsw_tensor_allocate(tensor, NULL, view.dtype, view.shape, NULL, error));
    TSW_TRY(tsw_tensor_copy(tensor, &view, error));
    tsw_file_close(&file);
    return TSW_OK;
}

static tsw_status save(const char *path, const tsw_tensor *tensor, tsw_error *error) {
    tsw_output *output;
    TSW_TRY(tsw_output_create(path, NULL, &output, error));
    TSW_TRY(tsw_npy_write(tensor, output, error));
    TSW_TRY(tsw_output_commit(output, error));
    tsw_output_destroy(output);
    return TSW_OK;
}

static long resident_pages(void) {
    char line[128] = "", *rest;
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(line, sizeof line, file) || fclose(file)) abort();
    (void)strtol(line, &rest, 10);
    return strtol(rest, NULL, 10);
}

// Runs once for each row of a file, and gathers one number of each run's output.
static tsw_status stream(driver *d, tsw_tensor *rows, tsw_error *error) {
    tsw_tensor gathered, row;
    TSW_TRY(load(text(d, "path"), rows, error));
    int64_t count = rows->shape.dims[0];
    TSW_TRY(tsw_tensor_allocate(&gathered, NULL, TSW_F32, TSW_SHAPE(count), NULL, error));
    float *numbers = memset(tsw_span_address(gathered.storage), 1, count * sizeof(float));
    long early = 0;
    for (int64_t i = 0; i < count; i++) {
        TSW_TRY(tsw_tensor_slice(rows, i, 1, &row, error));
        TSW_TRY(tsw_runner_set_input(d->runner, text(d, "name"), &row, error));
        TSW_TRY(tsw_runner_run(d->runner, error));
        numbers[i] = *(float *)tsw_span_address(tsw_runner_output(d->runner, "output")->storage);
        if (i == 100) early = resident_pages();
    }
    answer(d, "pages_gained", (uint64_t)(resident_pages() - early));
    TSW_TRY(save(text(d, "path"), &gathered, error));
    tsw_tensor_release(&gathered);
    return TSW_OK;
}

static bool on_token(void *context, int64_t id) {
    driver *d = context;
    json_array_append_new(d->tokens, json_integer(id));
    return (json_int_t)json_array_size(d->tokens) != number(d, "cancel_after");
}

static int64_t pick_least(void *context, const tsw_tensor *logits) {
    const float *values = tsw_tensor_data(logits, TSW_F32, NULL);
    int64_t best = 0;
    for (int64_t i = 1; i < logits->shape.dims[0]; i++)
        if (values[i] < values[best]) best = i;
    return number(context, "least") > 0 ? best : -1;
}

static tsw_status generate(driver *d, tsw_generator *generator, tsw_error *error) {
    int64_t prompt[MOST_IDS];
    json_t *ids = json_object_get(d->request, "prompt");
    for (size_t i = 0; i < json_array_size(ids); i++)
        prompt[i] = json_integer_value(json_array_get(ids, i));
    json_object_set_new(d->reply, "tokens", d->tokens = json_array());
    tsw_generate_options options = {.max_new_tokens = (uint32_t)number(d, "count"),
                                    .on_token = on_token,
                                    .pick = number(d, "least") ? pick_least : NULL,
                                    .context = d,
                                    .budget_bytes = (uint64_t)number(d, "budget"),
                                    .resume = number(d, "resume")};
    tsw_status status = tsw_generate(generator, prompt, json_array_size(ids), &options, error);
    answer(d, "chunk_tokens", tsw_generator_get_stats(generator)->chunk_tokens);
    return status;
}

static void *reallocate(void *context, void *block, size_t bytes) {
    driver *d = context;
    if (bytes && ++d->calls == d->fail_at) return NULL;
    d->live += !block - !bytes;
    if (bytes) return realloc(block, bytes);
    free(block);
    return NULL;
}

// Generates with one of its allocations failing, and then again on the same generator.
static tsw_status starve(driver *d, tsw_error *error) {
    tsw_allocator allocator = {reallocate, d};
    tsw_runner_options options = d->options;
    options.allocator = &allocator;
    tsw_generator *generator;
    d->calls = 0;
    d->fail_at = (long)number(d, "fail_at");
    tsw_status status = tsw_generator_open(d->path, &options, &generator, error);
    if (!status) status = generate(d, generator, error);
    answer(d, "first_status", (uint64_t)status);
    answer(d, "calls", (uint64_t)d->calls);
    if (status && generator) status = generate(d, generator, error);
    tsw_generator_destroy(generator);
    answer(d, "leaked", (uint64_t)d->live);
    return generator ? status : TSW_OK;
}

static tsw_status obey(driver *d, const char *command, tsw_error *error) {
    tsw_state *state = tsw_runner_state(d->runner);
    const char *name = text(d, "name"), *path = text(d, "path");
    uint32_t id = name ? tsw_registry_find(tsw_runner_registry(d->runner), name) : TSW_NO_ID;
    tsw_tensor *input = &d->inputs[id % MOST_TENSORS];
    if (!strcmp(command, "set") || !strcmp(command, "start")) TSW_TRY(load(path, input, error));
    if (!strcmp(command, "set")) return tsw_runner_set_input(d->runner, name, input, error);
    if (!strcmp(command, "start")) return tsw_state_set(state, name, input, error);
    if (!strcmp(command, "unset")) return tsw_runner_set_input(d->runner, name, NULL, error);
    if (!strcmp(command, "run")) return tsw_runner_run(d->runner, error);
    if (!strcmp(command, "get")) return save(path, tsw_runner_output(d->runner, name), error);
    if (!strcmp(command, "truncate")) return tsw_state_truncate(state, number(d, "length"), error);
    if (!strcmp(command, "stream")) return stream(d, input, error);
    if (!strcmp(command, "generate")) return generate(d, d->generator, error);
    if (!strcmp(command, "starve")) return starve(d, error);
    if (!strcmp(command, "reset")) tsw_state_reset(state);
    json_object_set_new(d->reply, "scheme",
                        json_string(tsw_state_scheme_name(tsw_state_scheme_of(state, id))));
    return TSW_OK;
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    static driver d;
    d.path = argv[2];
    d.options = (tsw_runner_options){
        .threads = 1, .state = (const char *const *)argv + 3, .keep_state = argc == 3};
    tsw_error error;
    tsw_status status = !strcmp(argv[1], "run")
                            ? tsw_runner_open(d.path, &d.options, &d.runner, &error)
                            : tsw_generator_open(d.path, &d.options, &d.generator, &error);
    if (d.generator) d.runner = tsw_generator_runner(d.generator);
    for (d.reply = json_object();; d.reply = json_object()) {
        if (d.request) status = obey(&d, text(&d, "command"), &error);
        json_object_set_new(d.reply, "error", json_string(status ? error.message : ""));
        tsw_state *state = d.runner ? tsw_runner_state(d.runner) : NULL;
        answer(&d, "length", (uint64_t)tsw_state_length(state));
        answer(&d, "bytes", tsw_state_bytes(state));
        if (d.runner)
            answer(&d, "unplanned", tsw_runner_get_stats(d.runner)->unplanned_allocations);
        json_dumpf(d.reply, stdout, 0);
        json_decref(d.reply);
        json_decref(d.request);
        if (puts("") < 0 || fflush(stdout)) break;
        if (!(d.request = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL))) break;
    }
    if (!d.generator) tsw_runner_destroy(d.runner);
    tsw_generator_destroy(d.generator);
    for (int i = 0; i < MOST_TENSORS; i++) tsw_tensor_release(&d.inputs[i]);
    return 0;
}
