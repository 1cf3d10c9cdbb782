// A generator's life, and its loop for one sequence.
#include "base/error.h"
#include "generate/sequence.h"

static tsw_status check_options(const tsw_runner_options *options, tsw_error *error) {
    if (!options->split && !options->budget_bytes) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_ARGUMENT,
                    "a generator is not split, and takes its budget in tsw_generate");
}

static tsw_status open_decoder(tsw_decoder *decoder, tsw_model *model,
                               const tsw_runner_options *options, tsw_error *error) {
    TSW_TRY(tsw_decoder_describe(decoder, model->registry, error));
    return tsw_runner_create(model, options, &decoder->runner, error);
}

static tsw_status set_up(tsw_generator *g, tsw_model *model, const tsw_runner_options *options,
                         tsw_error *error) {
    const tsw_companions *companions = &model->companions;
    g->model = model;
    g->sampler.allocator = &g->allocator;
    int64_t configured = companions->configuration.context_tokens;
    int64_t tabled = model->pairs.most_positions ? model->pairs.most_positions : INT64_MAX;
    g->context_tokens = configured ? TSW_MIN(configured, tabled) : tabled;
    TSW_TRY(open_decoder(&g->decoder, model, options, error));
    if (companions->starter) {
        TSW_TRY(open_decoder(&g->starter, companions->starter, options, error));
        g->decoder.one_at_a_time = true; // It was traced so.
    }
    if (companions->encoder)
        TSW_TRY(tsw_runner_create(companions->encoder, options, &g->encoder, error));
    if (!(g->own = tsw_sequence_create(g))) return tsw_no_memory(error);
    g->own->state = g->decoder.runner->state;
    g->own->stats = &g->stats;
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
    tsw_model_options how = tsw_runner_take_model_options(&given);
    TSW_TRY(tsw_model_open_decoder(path, &how, &model, error));
    tsw_status status = tsw_generator_create(model, &given, out_generator, error);
    tsw_model_destroy(model);
    return status == TSW_OK ? TSW_OK : TSW_FAIL_IN(error, status, "%s", path);
}

void tsw_generator_destroy(tsw_generator *generator) {
    if (!generator) return;
    tsw_sequence_free(generator->own);
    tsw_runner_destroy(generator->encoder);
    tsw_decoder_release(&generator->starter);
    tsw_decoder_release(&generator->decoder);
    tsw_sampler_release(&generator->sampler);
    tsw_chunks_release(&generator->proof);
    tsw_free(&generator->allocator, generator->footprints.items);
    tsw_free(&generator->allocator, generator);
}

tsw_runner *tsw_generator_runner(tsw_generator *generator) { return generator->decoder.runner; }

const tsw_generate_stats *tsw_generator_get_stats(const tsw_generator *generator) {
    return &generator->stats;
}

uint64_t tsw_generator_context_tokens(const tsw_generator *generator) {
    return generator->context_tokens == INT64_MAX ? 0 : (uint64_t)generator->context_tokens;
}

tsw_status tsw_generator_check_inputs(const tsw_generator *g, tsw_error *error) {
    for (uint32_t id = 0; id < tsw_registry_count(g->model->registry); id++)
        if (tsw_runner_input_at(g->decoder.runner, id))
            TSW_TRY(tsw_decoder_check_given(&g->decoder, id, error));
    return TSW_OK;
}

bool tsw_generator_is_self_contained(const tsw_generator *g) {
    for (uint32_t id = 0; id < tsw_registry_count(g->model->registry); id++)
        if (tsw_registry_spec(g->model->registry, id).io == TSW_INPUT &&
            !tsw_decoder_builds(&g->decoder, id))
            return false;
    return !g->starter.runner;
}

static tsw_status generate(tsw_sequence *s, const int64_t *prompt, size_t count,
                           const tsw_generate_options *options, tsw_error *error) {
    tsw_generate_stats *stats = s->stats;
    uint64_t budget = options->budget_bytes;
    TSW_TRY(tsw_sequence_begin(s, prompt, count, options, error));
    if (s->restarts) tsw_state_reset(s->state);
    s->restarts = false;
    tsw_status status = tsw_sequence_prepare(s, budget, budget, error);
    stats->needed_bytes = s->footprint.needed_bytes;
    TSW_TRY(status);
    s->arena_limit = budget ? TSW_MAX(budget - s->footprint.state_bytes, 1) : 0;
    for (s->phase = TSW_SEQUENCE_PROMPT; !s->finish;) {
        TSW_TRY(tsw_sequence_advance(s, error));
        stats->state_bytes = tsw_state_bytes(s->state) + tsw_inputs_bytes(&s->inputs);
    }
    return TSW_OK;
}

#undef tsw_generate
tsw_status tsw_generate(tsw_generator *generator, const int64_t *prompt, size_t count,
                        const tsw_generate_options *options, tsw_error *error) {
    tsw_generate_options given;
    tsw_sequence *s = generator->own;
    TSW_TRY(TSW_OPTIONS_READ(&given, resume, options, error));
    if (!given.max_new_tokens) return TSW_FAIL(error, TSW_ERR_ARGUMENT, "max_new_tokens is 0");
    if (given.max_running)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "max_running is for many sequences");
    TSW_TRY(tsw_generator_check_inputs(generator, error));
    generator->stats = (tsw_generate_stats){0};
    // The caller may have changed the state, so that alone says where a resumed sequence is.
    s->ids.count = s->fed = 0;
    s->restarts = !given.resume;
    if (!tsw_sequence_past(s)) tsw_inputs_drop(&s->inputs, false);

    tsw_status status = generate(s, prompt, count, &given, error);
    tsw_sequence_end(s, status == TSW_ERR_CANCELLED ? TSW_FINISH_CANCELLED
                        : status                    ? TSW_FINISH_FAILED
                                                    : s->finish);
    tsw_inputs_drop(&s->sources, false);
    tsw_inputs_drop(&s->inputs, true);
    generator->stats.finish = s->finish;
    if (status || s->finish != TSW_FINISH_CANCELLED) return status;
    return TSW_FAIL(error, TSW_ERR_CANCELLED, "the generation was cancelled");
}
