// tenstow generate: a prompt's token ids in, new ids out.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"
#include "tenstow/generate.h"
#include "tenstow/npy.h"
#include "tenstow/units.h"

typedef struct given_input {
    const char *name, *path;
    tsw_file file;
    tsw_tensor tensor;
} given_input;

typedef struct generate_request {
    cli_arguments arguments;
    cli_list input_pairs, stop_texts;
    cli_model model;
    tsw_generate_options options;

    given_input *inputs, *prompt_input;
    int64_t *stop_ids, *prompt;
    size_t prompt_count;
    tsw_generator *generator;
    json_t *tokens;
} generate_request;

static int64_t parse_id(const char *text) {
    char *end;
    errno = 0;
    long long id = strtoll(text, &end, 10);
    if (errno || end == text || *end || id < 0)
        exit(cli_fail("--stop needs a token id, not \"%s\"", text));
    return id;
}

static void parse(int argc, char **argv, generate_request *r) {
    const cli_option options[] = {
        {"input", CLI_LIST, &r->input_pairs, "NAME=FILE.npy",
         "the prompt as input_ids, and any input that is not built from it"},
        {"max-new-tokens", CLI_COUNT, &r->options.max_new_tokens, "N", "stop after N tokens"},
        {"stop", CLI_LIST, &r->stop_texts, "ID", "stop after this token"},
        {"budget", CLI_BYTES, &r->options.budget_bytes, "BYTES", "for the arena and the state"},
        {"chunk", CLI_COUNT, &r->options.chunk_tokens, "N",
         "feed the prompt N tokens at a time, even if that may change the results"},
        {"state", CLI_LIST, &r->model.state, "OUTPUT=INPUT", "a state pair with unusual names"},
        CLI_MODEL_OPTIONS(r->model),
        {0},
    };
    const cli_usage usage = {
        "generate", "MODEL.onnx",
        "Generates token ids with a decoder, always taking the likeliest.",
        "tenstow generate model.onnx --input input_ids=prompt.npy --max-new-tokens 64 --stop 2",
        options};
    r->arguments = cli_parse(&usage, argc, argv);
    r->inputs = calloc(r->input_pairs.count + 1, sizeof *r->inputs);
    r->stop_ids = calloc(r->stop_texts.count + 1, sizeof *r->stop_ids);
    r->tokens = json_array();
    if (!r->inputs || !r->stop_ids || !r->tokens) exit(cli_fail("out of memory"));

    for (size_t i = 0; i < r->input_pairs.count; i++) {
        given_input *input = &r->inputs[i];
        input->name = cli_split("--input", r->input_pairs.items[i], &input->path);
        if (!strcmp(input->name, "input_ids")) r->prompt_input = input;
        for (size_t j = 0; j < i; j++)
            if (!strcmp(input->name, r->inputs[j].name))
                exit(cli_fail("--input %s is given twice", input->name));
    }
    if (!r->prompt_input) exit(cli_fail("generate needs a prompt: --input input_ids=FILE.npy"));
    if (!r->options.max_new_tokens) exit(cli_fail("generate needs --max-new-tokens N"));
    for (size_t i = 0; i < r->stop_texts.count; i++)
        r->stop_ids[i] = parse_id(r->stop_texts.items[i]);
    r->options.stop_ids = r->stop_ids;
    r->options.stop_count = r->stop_texts.count;
}

static tsw_status read_input(given_input *input, tsw_dtype dtype, tsw_error *error) {
    tsw_status status = tsw_file_open(&input->file, input->path, NULL, error);
    if (status) return status;
    status = tsw_npy_read(input->file.data, input->file.size, dtype, NULL, &input->tensor, error);
    return status ? tsw_error_prefix(error, status, "%s", input->path) : TSW_OK;
}

static tsw_status read_prompt(generate_request *r, tsw_error *error) {
    tsw_status status = read_input(r->prompt_input, TSW_DTYPE_NONE, error);
    if (status) return status;
    const tsw_tensor *ids = &r->prompt_input->tensor;
    char kind = tsw_dtype_kind(ids->dtype);
    r->prompt_count = tsw_tensor_element_count(ids);
    if ((kind != TSW_KIND_SIGNED && kind != TSW_KIND_UNSIGNED) || !r->prompt_count ||
        (ids->shape.rank && ids->shape.dims[ids->shape.rank - 1] != (int64_t)r->prompt_count))
        return tsw_error_set(
            error, TSW_ERR_MISMATCH, "%s: a prompt is one row of integers, not %s %s",
            r->prompt_input->path, tsw_dtype_name(ids->dtype), tsw_shape_format(&ids->shape).text);
    r->prompt = calloc(r->prompt_count, sizeof *r->prompt);
    if (!r->prompt) return tsw_error_set(error, TSW_ERR_NO_MEMORY, "out of memory");
    for (size_t i = 0; i < r->prompt_count; i++) {
        double id = tsw_dtype_read(ids->dtype, tsw_span_address(ids->storage), i);
        if (id < 0 || id > INT32_MAX)
            return tsw_error_set(error, TSW_ERR_MISMATCH, "%s: %.0f at index %zu is not a token id",
                                 r->prompt_input->path, id, i);
        r->prompt[i] = (int64_t)id;
    }
    return TSW_OK;
}

static tsw_status set_input(tsw_runner *runner, given_input *input, tsw_error *error) {
    const tsw_registry *registry = tsw_runner_registry(runner);
    tsw_status status = tsw_runner_set_input(runner, input->name, NULL, error);
    uint32_t id = tsw_registry_find(registry, input->name);
    tsw_dtype dtype = id == TSW_NO_ID ? TSW_DTYPE_NONE : tsw_registry_spec(registry, id).dtype;
    if (!status) status = read_input(input, dtype, error);
    return status ? status : tsw_runner_set_input(runner, input->name, &input->tensor, error);
}

static bool keep_token(void *context, int64_t id) {
    generate_request *r = context;
    cli_progress("token %zu of %u", json_array_size(r->tokens) + 1,
                 (unsigned)r->options.max_new_tokens);
    return json_array_append_new(r->tokens, json_integer(id)) == 0;
}

static int print_result(generate_request *r) {
    const tsw_generate_stats *stats = tsw_generator_get_stats(r->generator);
    // The first token comes with the prompt.
    double rate = stats->new_tokens > 1 ? (double)(stats->new_tokens - 1) / stats->decode_seconds
                                        : 1 / stats->prompt_seconds;
    if (r->arguments.json) {
        json_t *object = json_pack(
            "{sO sI sI sf sf sf sI so? sI}", "tokens", r->tokens, "state_bytes",
            (json_int_t)stats->state_bytes, "arena_bytes", (json_int_t)stats->arena_bytes,
            "tokens_per_second", rate, "prompt_seconds", stats->prompt_seconds, "decode_seconds",
            stats->decode_seconds, "chunk_tokens", (json_int_t)stats->chunk_tokens, "why_whole",
            stats->why_whole ? cli_json_text(stats->why_whole) : NULL, "peak_rss_bytes",
            (json_int_t)tsw_process_peak_bytes());
        json_object_set_new(object, "weights", cli_json_weights(r->model.model));
        if (stats->needed_bytes)
            json_object_set_new(object, "needed_bytes",
                                json_integer((json_int_t)stats->needed_bytes));
        return cli_print_json(object);
    }
    for (size_t i = 0; i < json_array_size(r->tokens); i++)
        printf("%s%lld", i ? " " : "", json_integer_value(json_array_get(r->tokens, i)));
    printf("\n\n");
    cli_row("prompt", "%s tokens in %.3f s, %s at a time", tsw_count_label(r->prompt_count).text,
            stats->prompt_seconds, tsw_count_label(stats->chunk_tokens).text);
    if (stats->why_whole) cli_row("not in chunks", "%s", stats->why_whole);
    cli_row("new tokens", "%s, at %.1f a second", tsw_count_label(stats->new_tokens).text, rate);
    cli_rows_weights(r->model.model);
    cli_row_bytes("state", stats->state_bytes);
    cli_row_bytes("arena", stats->arena_bytes);
    cli_row_bytes("peak of the process", tsw_process_peak_bytes());
    return CLI_DONE;
}

static int generate(generate_request *r) {
    tsw_error error;
    if (read_prompt(r, &error)) return cli_report(&error);
    cli_progress("loading");
    r->model.options.keep_state = r->model.options.last_logits = true;
    if (tsw_model_open(r->arguments.file, cli_model_options(&r->model), &r->model.model, &error))
        return cli_report(&error);
    if (tsw_generator_create(r->model.model, NULL, &r->generator, &error)) {
        tsw_error_prefix(&error, error.status, "%s", r->arguments.file);
        return cli_report(&error);
    }
    for (size_t i = 0; i < r->input_pairs.count; i++)
        if (&r->inputs[i] != r->prompt_input &&
            set_input(tsw_generator_runner(r->generator), &r->inputs[i], &error))
            return cli_report(&error);
    cli_progress("reading the prompt");
    r->options.on_token = keep_token;
    r->options.context = r;
    tsw_status status = tsw_generate(r->generator, r->prompt, r->prompt_count, &r->options, &error);
    cli_progress("%s", "");
    if (!status) return print_result(r);
    if (status == TSW_ERR_NO_FIT && r->arguments.json)
        cli_print_json(json_pack("{sI}", "needed_bytes",
                                 (json_int_t)tsw_generator_get_stats(r->generator)->needed_bytes));
    tsw_error_prefix(&error, status, "%s", r->arguments.file);
    return cli_report(&error);
}

int cli_generate(int argc, char **argv) {
    generate_request r = {0};
    parse(argc, argv, &r);
    int exit_status = generate(&r);
    tsw_generator_destroy(r.generator);
    for (size_t i = 0; i < r.input_pairs.count; i++) {
        tsw_tensor_release(&r.inputs[i].tensor);
        tsw_file_close(&r.inputs[i].file);
    }
    json_decref(r.tokens);
    free(r.inputs);
    tsw_model_destroy(r.model.model);
    free(r.stop_ids);
    free(r.prompt);
    return exit_status;
}
