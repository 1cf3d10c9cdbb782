#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "generate/generator.h"
#include "system/clock.h"

static tsw_status check_options(const tsw_runner_options *options, tsw_error *error) {
    if (!options->split && !options->budget_bytes) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_ARGUMENT,
                    "a generator is not split, and takes its budget in tsw_generate");
}

static tsw_status set_up(tsw_generator *g, tsw_model *model, const tsw_runner_options *options,
                         tsw_error *error) {
    TSW_TRY(tsw_generator_describe(g, model->registry, error));
    TSW_TRY(tsw_runner_create(model, options, &g->runner, error));
    g->state = g->runner->state;
    return TSW_OK;
}

#undef tsw_generator_create
tsw_status tsw_generator_create(tsw_model *model, const tsw_runner_options *options,
                                tsw_generator **out_generator, tsw_error *error) {
    *out_generator = NULL;
    tsw_runner_options given;
    TSW_TRY(TSW_OPTIONS_READ(&given, keep_state, options, error));
    TSW_TRY(check_options(&given, error));
    given.struct_size = sizeof given;
    const tsw_allocator *allocator = given.allocator ? given.allocator : &model->allocator;
    tsw_generator *g = TSW_NEW(allocator, tsw_generator, 1);
    if (!g) return tsw_no_memory(error);
    g->allocator = *allocator;
    tsw_status status = set_up(g, model, &given, error);
    if (status == TSW_OK)
        *out_generator = g;
    else
        tsw_generator_destroy(g);
    return status;
}

#undef tsw_generator_open
tsw_status tsw_generator_open(const char *path, const tsw_runner_options *options,
                              tsw_generator **out_generator, tsw_error *error) {
    *out_generator = NULL;
    tsw_runner_options given;
    tsw_model *model;
    TSW_TRY(TSW_OPTIONS_READ(&given, last_logits, options, error));
    TSW_TRY(check_options(&given, error));
    given.last_logits = given.keep_state = true;
    TSW_TRY(tsw_runner_open_model(path, &given, &model, error));
    tsw_status status = tsw_generator_create(model, &given, out_generator, error);
    tsw_model_destroy(model);
    return status == TSW_OK ? TSW_OK : TSW_FAIL_IN(error, status, "%s", path);
}

void tsw_generator_destroy(tsw_generator *generator) {
    if (!generator) return;
    tsw_runner_destroy(generator->runner);
    tsw_chunks_release(&generator->proof);
    for (int kind = 0; kind < TSW_ROLE_BUILT_COUNT; kind++)
        tsw_free(&generator->allocator, generator->feeds[kind].words.items);
    tsw_free(&generator->allocator, generator->next_ids.items);
    tsw_free(&generator->allocator, generator);
}

tsw_runner *tsw_generator_runner(tsw_generator *generator) { return generator->runner; }

const tsw_generate_stats *tsw_generator_get_stats(const tsw_generator *generator) {
    return &generator->stats;
}

// The first of the greatest, or -1 if any is not a number.
static int64_t pick_greatest(const tsw_tensor *logits) {
    const void *data = tsw_span_address(logits->storage);
    int64_t best = 0;
    double greatest = -INFINITY;
    for (int64_t i = 0; i < logits->shape.dims[0]; i++) {
        double value = logits->dtype == TSW_F32 ? ((const float *)data)[i]
                                                : tsw_dtype_read(logits->dtype, data, (uint64_t)i);
        if (value <= greatest) continue;
        if (isnan(value)) return -1;
        greatest = value;
        best = i;
    }
    return best;
}

static double now(void) { return tsw_clock_seconds(CLOCK_MONOTONIC); }

static tsw_status check_id(const tsw_generator *g, int64_t id, tsw_error *error) {
    if (id >= 0 && (id <= INT32_MAX || g->feeds[TSW_ROLE_IDS].dtype == TSW_I64)) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_ARGUMENT, "%" PRId64 " is not a token id", id);
}

static tsw_status check_call(const tsw_generator *g, const int64_t *prompt, size_t count,
                             const tsw_generate_options *options, tsw_error *error) {
    if (!count) return TSW_FAIL(error, TSW_ERR_ARGUMENT, "the prompt is empty");
    if (!options->max_new_tokens) return TSW_FAIL(error, TSW_ERR_ARGUMENT, "max_new_tokens is 0");
    if (!g->state && (options->resume || options->chunk_tokens))
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                        "the model has no state, so it can neither resume nor take chunks");
    for (size_t i = 0; i < count; i++) TSW_TRY(check_id(g, prompt[i], error));
    const tsw_registry *registry = tsw_runner_registry(g->runner);
    for (uint32_t id = 0; id < tsw_registry_count(registry); id++) {
        bool ours = tsw_registry_state_partner(registry, id) != TSW_NO_ID;
        for (int kind = 0; kind < TSW_ROLE_BUILT_COUNT; kind++) ours |= g->feeds[kind].id == id;
        if (ours && tsw_runner_input_at(g->runner, id))
            return TSW_FAIL(error, TSW_ERR_STATE,
                            "input \"%s\" cannot be given, since generation builds it",
                            tsw_registry_name(registry, id));
    }
    return TSW_OK;
}

static tsw_status advance(tsw_generator *g, const int64_t *ids, size_t count,
                          tsw_tensor *out_logits, tsw_error *error) {
    int64_t past = tsw_state_length(g->state);
    tsw_status status = tsw_generator_step(g, g->state, ids, count, out_logits, error);
    if (status) return TSW_FAIL_IN(error, status, "at position %s", TSW_COUNT(past));
    // The arena gives growing blocks room to spare, which a budget may not have.
    const tsw_runner_stats *planned = tsw_runner_get_stats(g->runner);
    if (planned->arena_bytes > g->arena_limit) tsw_runner_forget_plan(g->runner);
    g->stats.chunk_tokens = TSW_MAX(g->stats.chunk_tokens, count);
    g->stats.arena_bytes = TSW_MAX(g->stats.arena_bytes, planned->arena_bytes);
    g->stats.state_bytes = tsw_state_bytes(g->state);
    return TSW_OK;
}

// Picks a token and hands it over.
static tsw_status emit(tsw_generator *g, const tsw_tensor *logits,
                       const tsw_generate_options *options, int64_t *out_id, tsw_error *error) {
    double start = now();
    *out_id = options->pick ? options->pick(options->context, logits) : pick_greatest(logits);
    if (!options->pick) g->stats.decode_seconds += now() - start;
    if (*out_id < 0 && !options->pick)
        return TSW_FAIL(error, TSW_ERR_ENGINE, "the logits for new token %s hold NaN",
                        TSW_COUNT(g->stats.new_tokens + 1));
    if (*out_id >= 0) {
        TSW_TRY(check_id(g, *out_id, error));
        g->stats.new_tokens++;
        if (!options->on_token || options->on_token(options->context, *out_id)) return TSW_OK;
    }
    return TSW_FAIL(error, TSW_ERR_CANCELLED, "the generation was cancelled");
}

static bool is_last(const tsw_generator *g, const tsw_generate_options *options, int64_t id) {
    for (size_t i = 0; i < options->stop_count; i++)
        if (options->stop_ids[i] == id) return true;
    return g->stats.new_tokens == options->max_new_tokens;
}

static tsw_status feed_prompt(tsw_generator *g, const int64_t *prompt, size_t count, size_t chunk,
                              tsw_tensor *out_logits, tsw_error *error) {
    bool planned = g->arena_limit != UINT64_MAX; // The trials for a budget leave a plan.
    tsw_context *context = g->runner->context;
    size_t left = (count + chunk - 1) / chunk;
    for (size_t done = 0, step; done < count; done += step, left--) {
        step = tsw_chunk_at(done, count, chunk);
        // Each chunk needs more than the last by the same amount, so two give the plan for all.
        if (!planned && done > chunk)
            planned = tsw_arena_foresee(context->arena, left + 2, &context->stats);
        TSW_TRY(advance(g, prompt + done, step, out_logits, error));
    }
    return TSW_OK;
}

static tsw_status generate(tsw_generator *g, const int64_t *prompt, size_t count,
                           const tsw_generate_options *options, tsw_error *error) {
    double start = now();
    size_t chunk;
    tsw_tensor logits;
    TSW_TRY(tsw_generator_choose_chunk(g, prompt, count, options, &chunk, error));
    TSW_TRY(feed_prompt(g, prompt, count, chunk, &logits, error));
    g->stats.prompt_seconds = now() - start;

    g->next_ids.count = g->state ? 0 : count;
    if (!TSW_RESERVE(&g->allocator, g->next_ids, g->next_ids.count + 1))
        return tsw_no_memory(error);
    memcpy(g->next_ids.items, prompt, g->next_ids.count * sizeof *prompt);
    for (int64_t id;;) {
        TSW_TRY(emit(g, &logits, options, &id, error));
        if (is_last(g, options, id)) return TSW_OK;
        start = now();
        if (g->state) g->next_ids.count = 0;
        if (!TSW_PUSH(&g->allocator, g->next_ids, id)) return tsw_no_memory(error);
        TSW_TRY(advance(g, g->next_ids.items, g->next_ids.count, &logits, error));
        g->stats.decode_seconds += now() - start;
    }
}

#undef tsw_generate
tsw_status tsw_generate(tsw_generator *generator, const int64_t *prompt, size_t count,
                        const tsw_generate_options *options, tsw_error *error) {
    tsw_generate_options ours;
    TSW_TRY(TSW_OPTIONS_READ(&ours, resume, options, error));
    TSW_TRY(check_call(generator, prompt, count, &ours, error));
    generator->stats = (tsw_generate_stats){0};
    if (!ours.resume) tsw_state_reset(generator->state);
    tsw_status status = generate(generator, prompt, count, &ours, error);
    for (int kind = 0; kind < TSW_ROLE_BUILT_COUNT; kind++)
        if (generator->feeds[kind].id != TSW_NO_ID)
            (void)tsw_runner_set_input_at(generator->runner, generator->feeds[kind].id, NULL, NULL);
    return status;
}
