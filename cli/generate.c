// tenstow generate: token ids in, new ids out, for one prompt or several.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "inputs.h"
#include "model.h"
#include "tenstow/generate.h"
#include "tenstow/units.h"

#define PROMPT_NAME "input_ids"

// What goes with the file of an input.
typedef struct given_input {
    size_t index, repeats; // Among the inputs of its name, and how many those are.
    int64_t *ids;          // Of a prompt.
} given_input;

typedef struct generate_request generate_request;

typedef struct sequence_result {
    generate_request *request;
    json_t *tokens;
} sequence_result;

struct generate_request {
    cli_arguments arguments;
    cli_list input_pairs, stop_texts, seed_texts;
    cli_model model;
    tsw_generate_options options;

    cli_input_file *files; // One for each pair, as is `inputs`.
    given_input *inputs;
    size_t count; // Of sequences.
    uint64_t *seeds;
    tsw_prompt *prompts;
    tsw_tensor *tensors; // For each sequence, room for every input.
    sequence_result *results;
    size_t token_count;
    tsw_generator *generator;
};

// An input that is given once goes to every sequence, and otherwise one goes to each.
static void parse_inputs(generate_request *r) {
    size_t count = r->input_pairs.count;
    r->inputs = cli_allocate(count, sizeof *r->inputs);
    r->files = cli_parse_files(r->input_pairs);
    for (size_t i = 0; i < count; i++) {
        given_input *input = &r->inputs[i];
        for (size_t other = 0; other < count; other++) {
            if (other == i) input->index = input->repeats;
            input->repeats += !strcmp(r->files[i].name, r->files[other].name);
        }
        if (input->repeats > 1 && r->count > 1 && input->repeats != r->count)
            exit(cli_fail("--input %s is given %zu times, for %zu sequences", r->files[i].name,
                          input->repeats, r->count));
        if (input->repeats > r->count) r->count = input->repeats;
    }
    if (!count) exit(cli_fail("generate needs a prompt: --input " PROMPT_NAME "=FILE.npy"));
}

static void parse_sampling(tsw_generate_options *options) {
    bool is_greedy = options->temperature == 0;
    if (options->top_p == 0 || options->top_p > 1)
        exit(cli_fail("--top-p must be above 0 and at most 1"));
    if (options->temperature < 0) options->temperature = 0;
    if (options->top_p < 0 || is_greedy) options->top_p = 0;
    if (is_greedy) options->top_k = 0;
}

static void parse_seeds(generate_request *r) {
    size_t given = r->seed_texts.count;
    if (given > 1 && given != r->count)
        exit(cli_fail("--seed is given %zu times, for %zu sequences", given, r->count));
    uint32_t random = 0;
    if (!given && getrandom(&random, sizeof random, 0) < 0)
        exit(cli_fail("no random seed is to be had; give --seed"));
    r->seeds = cli_allocate(r->count, sizeof *r->seeds);
    for (size_t n = 0; n < r->count; n++)
        r->seeds[n] = given ? (uint64_t)cli_whole("--seed", r->seed_texts.items[n % given])
                            : (uint64_t)random + n;
}

static void parse(int argc, char **argv, generate_request *r) {
    tsw_generate_options *o = &r->options;
    o->temperature = o->top_p = -1; // Not given.
    const cli_option options[] = {
        {"input", CLI_LIST, &r->input_pairs, "NAME=FILE.npy",
         "the prompt as input_ids, or another input; repeat it for more sequences"},
        {"max-new-tokens", CLI_COUNT, &o->max_new_tokens, "N", "stop after N tokens"},
        {"stop", CLI_LIST, &r->stop_texts, "ID", "stop after this token"},
        {"ignore-eos", CLI_FLAG, &o->ignore_eos, NULL, "go on past the folder's stop ids"},
        {"temperature", CLI_NUMBER, &o->temperature, "T", "sample at this temperature"},
        {"top-k", CLI_COUNT, &o->top_k, "K", "sample from the K likeliest tokens"},
        {"top-p", CLI_NUMBER, &o->top_p, "P", "sample from the likeliest, up to this share"},
        {"seed", CLI_LIST, &r->seed_texts, "N",
         "for sampling, once or for each sequence; by default random"},
        {"budget", CLI_BYTES, &o->budget_bytes, "BYTES", "for the arena and the state"},
        {"max-running", CLI_COUNT, &o->max_running, "N", "the most sequences that run at once"},
        {"chunk", CLI_COUNT, &o->chunk_tokens, "N",
         "feed the prompt N tokens at a time, even if that may change the results"},
        {"state", CLI_LIST, &r->model.state, "OUTPUT=INPUT", "a state pair with unusual names"},
        CLI_MODEL_OPTIONS(r->model),
        {0},
    };
    const cli_usage usage = {
        "generate", "MODEL", "Generates token ids with a decoder, given by its file or its folder.",
        "tenstow generate model.onnx --input input_ids=prompt.npy --max-new-tokens 64 --stop 2",
        options};
    r->arguments = cli_parse(&usage, argc, argv);
    parse_inputs(r);
    parse_sampling(o);
    parse_seeds(r);
    if (!o->max_new_tokens) exit(cli_fail("generate needs --max-new-tokens N"));
    int64_t *stop_ids = cli_allocate(r->stop_texts.count, sizeof *stop_ids);
    for (o->stop_ids = stop_ids; o->stop_count < r->stop_texts.count; o->stop_count++)
        stop_ids[o->stop_count] = cli_whole("--stop", r->stop_texts.items[o->stop_count]);
}

static tsw_status read_prompt(cli_input_file *input, int64_t **out_ids, tsw_error *error) {
    tsw_status status = cli_file_read(input, NULL, error);
    if (status) return status;
    const tsw_tensor *ids = &input->tensor;
    char kind = tsw_dtype_kind(ids->dtype);
    size_t count = tsw_tensor_element_count(ids);
    if ((kind != TSW_KIND_SIGNED && kind != TSW_KIND_UNSIGNED) || !count ||
        (ids->shape.rank && ids->shape.dims[ids->shape.rank - 1] != (int64_t)count))
        return tsw_error_set(error, TSW_ERR_MISMATCH,
                             "%s: a prompt is one row of integers, not %s %s", input->path,
                             tsw_dtype_name(ids->dtype), tsw_shape_format(&ids->shape).text);
    *out_ids = cli_allocate(count, sizeof **out_ids);
    for (size_t i = 0; i < count; i++) {
        double id = tsw_dtype_read(ids->dtype, tsw_span_address(ids->storage), i);
        if (id < 0 || id > INT32_MAX)
            return tsw_error_set(error, TSW_ERR_MISMATCH, "%s: %.0f at index %zu is not a token id",
                                 input->path, id, i);
        (*out_ids)[i] = (int64_t)id;
    }
    return TSW_OK;
}

static tsw_status open_model(generate_request *r, tsw_error *error) {
    tsw_status status = TSW_OK;
    for (size_t i = 0; i < r->input_pairs.count && !status; i++)
        if (!strcmp(r->files[i].name, PROMPT_NAME))
            status = read_prompt(&r->files[i], &r->inputs[i].ids, error);
    if (status) return status;
    cli_progress("loading");
    status = tsw_model_open_decoder(r->arguments.file, cli_model_options(&r->model),
                                    &r->model.model, error);
    if (status) return status;
    status = tsw_generator_create(r->model.model, NULL, &r->generator, error);
    if (status) return tsw_error_prefix(error, status, "%s", r->arguments.file);
    const tsw_registry *registry = tsw_model_registry(r->model.model);
    for (size_t i = 0; i < r->input_pairs.count && !status; i++)
        if (!r->inputs[i].ids) status = cli_file_read(&r->files[i], registry, error);
    return status;
}

static bool keep_token(void *context, int64_t id) {
    sequence_result *result = context;
    generate_request *r = result->request;
    cli_progress("token %zu of %zu", ++r->token_count, r->count * r->options.max_new_tokens);
    return json_array_append_new(result->tokens, json_integer(id)) == 0;
}

static void make_prompts(generate_request *r) {
    r->prompts = cli_allocate(r->count, sizeof *r->prompts);
    r->results = cli_allocate(r->count, sizeof *r->results);
    r->tensors = cli_allocate(r->count * r->input_pairs.count, sizeof *r->tensors);
    for (size_t n = 0; n < r->count; n++) {
        tsw_tensor *tensors = r->tensors + n * r->input_pairs.count;
        tsw_prompt *prompt = &r->prompts[n];
        r->results[n] = (sequence_result){r, json_array()};
        *prompt = (tsw_prompt){.inputs = tensors, .seed = r->seeds[n], .context = &r->results[n]};
        for (size_t i = 0; i < r->input_pairs.count; i++) {
            const given_input *in = &r->inputs[i];
            if (in->repeats > 1 && in->index != n) continue;
            if (in->ids)
                prompt->ids = in->ids,
                prompt->count = tsw_tensor_element_count(&r->files[i].tensor);
            else
                tensors[prompt->input_count++] = tsw_tensor_borrow(&r->files[i].tensor);
        }
    }
}

static tsw_status run(generate_request *r, tsw_error *error) {
    tsw_generate_options options = r->options;
    options.on_token = keep_token;
    if (r->count > 1) return tsw_generate_many(r->generator, r->prompts, r->count, &options, error);
    options.context = r->prompts->context;
    options.seed = r->prompts->seed;
    options.inputs = r->prompts->inputs;
    options.input_count = r->prompts->input_count;
    options.max_running = 0; // One sequence is within any.
    tsw_status status =
        tsw_generate(r->generator, r->prompts->ids, r->prompts->count, &options, error);
    r->prompts->finish = tsw_generator_get_stats(r->generator)->finish;
    return status;
}

static bool samples(const generate_request *r) {
    return r->options.temperature > 0 || r->options.top_k || r->options.top_p > 0;
}

// Each sequence's first token comes with its prompt.
static double tokens_per_second(const generate_request *r, const tsw_generate_stats *stats) {
    return stats->new_tokens > r->count
               ? (double)(stats->new_tokens - r->count) / stats->decode_seconds
               : (double)stats->new_tokens / stats->prompt_seconds;
}

static json_t *json_sequence(const generate_request *r, size_t n) {
    return json_pack("{sO ss so*}", "tokens", r->results[n].tokens, "finish",
                     tsw_finish_name(r->prompts[n].finish), "seed",
                     samples(r) ? json_integer((json_int_t)r->seeds[n]) : NULL);
}

static int print_json(generate_request *r, const tsw_generate_stats *stats) {
    json_t *object = r->count == 1 ? json_sequence(r, 0) : json_pack("{s[]}", "sequences");
    for (size_t n = 0; r->count > 1 && n < r->count; n++)
        json_array_append_new(json_object_get(object, "sequences"), json_sequence(r, n));
    json_object_update_new(
        object,
        json_pack("{sI sI sf sf sf sI so? sI sI so? sI so}", "state_bytes",
                  (json_int_t)stats->state_bytes, "arena_bytes", (json_int_t)stats->arena_bytes,
                  "tokens_per_second", tokens_per_second(r, stats), "prompt_seconds",
                  stats->prompt_seconds, "decode_seconds", stats->decode_seconds, "chunk_tokens",
                  (json_int_t)stats->chunk_tokens, "why_whole", cli_json_text(stats->why_whole),
                  "batch_rows", (json_int_t)stats->batch_rows, "shared_tokens",
                  (json_int_t)stats->shared_tokens, "why_turns", cli_json_text(stats->why_turns),
                  "peak_rss_bytes", (json_int_t)tsw_process_peak_bytes(), "weights",
                  cli_json_weights(r->model.model)));
    if (stats->needed_bytes)
        json_object_set_new(object, "needed_bytes", json_integer((json_int_t)stats->needed_bytes));
    return cli_print_json(object);
}

static int print_table(generate_request *r, const tsw_generate_stats *stats) {
    size_t prompt_tokens = 0;
    for (size_t n = 0; n < r->count; n++) {
        const json_t *tokens = r->results[n].tokens;
        for (size_t i = 0; i < json_array_size(tokens); i++)
            printf("%s%lld", i ? " " : "", json_integer_value(json_array_get(tokens, i)));
        printf("\n");
        prompt_tokens += r->prompts[n].count;
    }
    printf("\n");
    cli_row("prompt", "%s tokens in %.3f s, %s at a time", tsw_count_label(prompt_tokens).text,
            stats->prompt_seconds, tsw_count_label(stats->chunk_tokens).text);
    if (stats->why_whole) cli_row("not in chunks", "%s", stats->why_whole);
    cli_row("new tokens", "%s, at %.1f a second", tsw_count_label(stats->new_tokens).text,
            tokens_per_second(r, stats));
    if (r->count > 1)
        cli_row("sequences", "%zu, up to %u in a run, sharing %s tokens", r->count,
                (unsigned)stats->batch_rows, tsw_count_label(stats->shared_tokens).text);
    if (stats->why_turns) cli_row("in turns because", "%s", stats->why_turns);
    for (size_t n = 0; samples(r) && n < r->count; n++)
        cli_row("seed", "%llu", (unsigned long long)r->seeds[n]);
    cli_rows_weights(r->model.model);
    cli_row_bytes("state", stats->state_bytes);
    cli_row_bytes("arena", stats->arena_bytes);
    cli_row_bytes("peak of the process", tsw_process_peak_bytes());
    return CLI_DONE;
}

// Tokens that were made are printed even after a failure.
static int generate(generate_request *r) {
    tsw_error error;
    if (open_model(r, &error)) return cli_report(&error);
    make_prompts(r);
    cli_progress("reading the prompt");
    tsw_status status = run(r, &error);
    cli_progress("%s", "");
    const tsw_generate_stats *stats = tsw_generator_get_stats(r->generator);
    int exit_status = CLI_DONE;
    if (!status || r->token_count)
        exit_status = r->arguments.json ? print_json(r, stats) : print_table(r, stats);
    else if (status == TSW_ERR_NO_FIT && r->arguments.json)
        cli_print_json(json_pack("{sI}", "needed_bytes", (json_int_t)stats->needed_bytes));
    for (size_t n = 0; n < r->count; n++)
        if (r->prompts[n].finish == TSW_FINISH_CONTEXT)
            (void)fprintf(stderr,
                          "tenstow: stopped after %s tokens, at the model's context length of %s\n",
                          tsw_count_label(json_array_size(r->results[n].tokens)).text,
                          tsw_count_label(tsw_generator_context_tokens(r->generator)).text);
    if (!status) return exit_status;
    tsw_error_prefix(&error, status, "%s", r->arguments.file);
    return cli_report(&error);
}

int cli_generate(int argc, char **argv) {
    generate_request r = {0};
    parse(argc, argv, &r);
    int exit_status = generate(&r);
    tsw_generator_destroy(r.generator);
    tsw_model_destroy(r.model.model);
    cli_files_release(r.files, r.input_pairs.count);
    for (size_t n = 0; r.results && n < r.count; n++) json_decref(r.results[n].tokens);
    return exit_status;
}
