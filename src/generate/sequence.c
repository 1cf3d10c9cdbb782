#include "generate/sequence.h"

#include <assert.h>
#include <string.h>

#include "base/error.h"
#include "system/clock.h"

static double now(void) { return tsw_clock_seconds(CLOCK_MONOTONIC); }

const char *tsw_finish_name(tsw_finish finish) {
    static const char *const names[] = {"none", "stop", "length", "context", "cancelled", "failed"};
    return names[finish < TSW_LENGTH(names) ? finish : TSW_FINISH_NONE];
}

tsw_sequence *tsw_sequence_create(tsw_generator *generator) {
    tsw_sequence *s = TSW_NEW(&generator->allocator, tsw_sequence, 1);
    if (s) s->generator = generator;
    return s;
}

void tsw_sequence_free(tsw_sequence *s) {
    if (!s) return;
    tsw_inputs_drop(&s->sources, false);
    tsw_inputs_drop(&s->inputs, false);
    tsw_tensor_release(&s->logits);
    void *blocks[] = {s->ids.items, s->stops.items, s->sources.items, s->inputs.items, s};
    const tsw_allocator *allocator = &s->generator->allocator;
    for (size_t i = 0; i < TSW_LENGTH(blocks); i++) tsw_free(allocator, blocks[i]);
}

static bool keeps_state(const tsw_sequence *s) { return s->generator->model->pairs.count; }

int64_t tsw_sequence_past(const tsw_sequence *s) {
    return keeps_state(s) && !s->restarts ? tsw_state_length(s->state) : (int64_t)s->fed;
}

int64_t tsw_sequence_most_positions(const tsw_sequence *s) {
    int64_t prompt_end = tsw_sequence_past(s) + (int64_t)s->prompt_end - (int64_t)s->fed;
    return TSW_MIN(prompt_end + TSW_MAX(s->options.max_new_tokens, 1) - 1,
                   s->generator->context_tokens);
}

static tsw_status check_id(const tsw_generator *g, int64_t id, tsw_error *error) {
    if (id >= 0 && (id <= INT32_MAX || g->decoder.feeds[TSW_ROLE_IDS].dtype == TSW_I64))
        return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_ARGUMENT, "%" PRId64 " is not a token id", id);
}

static tsw_status check_length(const tsw_sequence *s, size_t count, tsw_error *error) {
    const tsw_generator *g = s->generator;
    uint64_t past = (uint64_t)tsw_sequence_past(s), unfed = s->ids.count - s->fed + count;
    if (!unfed && !s->logits.dtype)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "the prompt is empty%s",
                        g->encoder && !past ? ", and the folder gives no decoder_start_token_id"
                                            : "");
    if (past + unfed <= (uint64_t)g->context_tokens) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_LIMIT,
                    "the prompt takes the sequence to %s positions, and the model's context has %s",
                    TSW_COUNT(past + unfed), TSW_COUNT(g->context_tokens));
}

static void append(tsw_token_ids *to, const int64_t *ids, size_t count) {
    assert(to->count + count <= to->capacity);
    if (count) memcpy(to->items + to->count, ids, count * sizeof *ids);
    to->count += count;
}

tsw_status tsw_sequence_begin(tsw_sequence *s, const int64_t *prompt, size_t count,
                              const tsw_generate_options *options, tsw_error *error) {
    tsw_generator *g = s->generator;
    const tsw_configuration *configuration = &g->model->companions.configuration;
    if (!keeps_state(s) && (options->resume || options->chunk_tokens))
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                        "the model has no state, so it can neither resume nor take chunks");
    TSW_TRY(tsw_sampling_check(options, error));
    for (size_t i = 0; i < count; i++) TSW_TRY(check_id(g, prompt[i], error));
    bool is_fresh = !s->ids.count && !tsw_sequence_past(s);
    TSW_TRY(tsw_sequence_take_inputs(s, prompt, &count, options, error));
    if (g->encoder && is_fresh && !count)
        prompt = configuration->start.items, count = configuration->start.count;
    TSW_TRY(check_length(s, count, error));
    size_t own_stops = options->ignore_eos ? 0 : configuration->stop.count;
    if (!TSW_RESERVE(&g->allocator, s->ids, s->ids.count + count) ||
        !TSW_RESERVE(&g->allocator, s->stops, options->stop_count + own_stops))
        return tsw_no_memory(error);

    append(&s->ids, prompt, count);
    if (count) tsw_tensor_release(&s->logits);
    s->stops.count = 0;
    append(&s->stops, options->stop_ids, options->stop_count);
    append(&s->stops, configuration->stop.items, own_stops);
    s->options = *options;
    s->options.stop_ids = NULL;
    s->options.inputs = NULL;
    s->prompt_begin = s->fed;
    s->prompt_end = s->ids.count;
    s->is_fresh = is_fresh || (s->is_fresh && s->logits.dtype);
    s->footprint = (tsw_footprint){0};
    s->phase = TSW_SEQUENCE_QUEUED;
    s->finish = TSW_FINISH_NONE;
    return TSW_OK;
}

tsw_status tsw_sequence_prepare(tsw_sequence *s, uint64_t budget_bytes, uint64_t room_bytes,
                                tsw_error *error) {
    assert(s->phase == TSW_SEQUENCE_QUEUED);
    double start = now();
    tsw_generator *g = s->generator;
    if (!s->state) TSW_TRY(tsw_state_create(g->model, &g->allocator, &s->state, error));
    TSW_TRY(tsw_sequence_encode(s, room_bytes, error));
    TSW_TRY(tsw_sequence_choose_chunk(s, budget_bytes, error));
    if (s->is_fresh && !s->fed && s->state && tsw_generator_is_self_contained(g)) {
        size_t count = s->prompt_end, last = count - count % s->chunk;
        bool is_shortened = last + 1 == count && s->chunk >= SHORTEST_CHUNK;
        s->regular = is_shortened ? last - s->chunk : last;
        s->regular_chunk = s->chunk;
    }
    s->phase = TSW_SEQUENCE_PREPARED;
    s->stats->prompt_seconds += now() - start;
    return TSW_OK;
}

void tsw_sequence_end(tsw_sequence *s, tsw_finish finish) {
    tsw_tensor_release(&s->logits);
    s->phase = TSW_SEQUENCE_FINISHED;
    s->finish = finish;
}

tsw_status tsw_sequence_keep_logits(tsw_sequence *s, const tsw_tensor *logits, tsw_error *error) {
    tsw_tensor copy = {0};
    tsw_status status = tsw_context_allocate(s->generator->decoder.runner->context, &copy,
                                             logits->dtype, logits->shape, error);
    if (!status) status = tsw_tensor_copy(&copy, logits, error);
    if (!status) tsw_tensor_move(&s->logits, &copy);
    tsw_tensor_release(&copy);
    return status;
}

uint64_t tsw_sequence_tensor_bytes(const tsw_sequence *s) {
    return tsw_inputs_bytes(&s->sources) + tsw_inputs_bytes(&s->inputs) +
           (s->logits.dtype ? tsw_tensor_bytes(&s->logits) : 0);
}

void tsw_sequence_note_run(const tsw_sequence *s) {
    tsw_runner *runner = s->generator->decoder.runner;
    const tsw_runner_stats *planned = tsw_runner_get_stats(runner);
    // The arena gives growing blocks room to spare, which a budget may not have.
    if (s->arena_limit && planned->arena_bytes > s->arena_limit) tsw_runner_forget_plan(runner);
    s->stats->arena_bytes = TSW_MAX(s->stats->arena_bytes, planned->arena_bytes);
}

tsw_status tsw_sequence_run(tsw_sequence *s, size_t count, tsw_tensor *out_logits,
                            tsw_error *error) {
    tsw_decoder *decoder = &s->generator->decoder;
    size_t first = s->state ? s->fed : 0;
    int64_t past = tsw_state_length(s->state);
    tsw_addition step = {s->ids.items + first, &past, 1, s->fed + count - first, &s->inputs};
    tsw_status status = tsw_decoder_run(decoder, s->state, &step, error);
    if (status)
        return TSW_FAIL_IN(error, status, "at position %s", TSW_COUNT(tsw_sequence_past(s)));
    s->fed += count;
    tsw_sequence_note_run(s);
    s->stats->chunk_tokens = TSW_MAX(s->stats->chunk_tokens, step.count);
    s->stats->batch_rows = TSW_MAX(s->stats->batch_rows, 1);
    return tsw_logits_of_row(tsw_decoder_logits(decoder), 0, 1, out_logits, error);
}

static tsw_status pick(tsw_sequence *s, const tsw_tensor *logits, int64_t *out_id,
                       tsw_error *error) {
    tsw_generator *g = s->generator;
    const tsw_configuration *configuration = &g->model->companions.configuration;
    size_t made = s->ids.count - s->prompt_end;
    if (s->options.pick) {
        *out_id = s->options.pick(s->options.context, logits);
        s->is_doubtful = *out_id >= logits->shape.dims[0];
        return *out_id < 0 ? TSW_OK : check_id(g, *out_id, error);
    }
    double start = now();
    tsw_draw draw = {
        &s->options,
        tsw_sequence_past(s),
        {&configuration->barred, s->is_fresh && !made ? &configuration->barred_at_start : NULL}};
    tsw_status status = tsw_sampler_pick(&g->sampler, logits, draw, out_id, error);
    s->stats->decode_seconds += now() - start;
    return status ? TSW_FAIL_IN(error, status, "new token %s", TSW_COUNT(made + 1)) : TSW_OK;
}

static tsw_finish judge(const tsw_sequence *s, int64_t id) {
    for (size_t i = 0; i < s->stops.count; i++)
        if (s->stops.items[i] == id) return TSW_FINISH_STOP;
    if (s->ids.count - s->prompt_end == s->options.max_new_tokens) return TSW_FINISH_LENGTH;
    return tsw_sequence_past(s) >= s->generator->context_tokens ? TSW_FINISH_CONTEXT
                                                                : TSW_FINISH_NONE;
}

tsw_status tsw_sequence_accept(tsw_sequence *s, const tsw_tensor *logits, tsw_error *error) {
    assert(s->fed == s->ids.count);
    const tsw_generate_options *options = &s->options;
    int64_t id = -1;
    if (options->max_new_tokens) TSW_TRY(pick(s, logits, &id, error));
    if (id < 0) {
        s->phase = TSW_SEQUENCE_FINISHED;
        s->finish = options->max_new_tokens ? TSW_FINISH_CANCELLED : TSW_FINISH_LENGTH;
        // Without them it could only go on from a further prompt.
        return s->scheduler ? tsw_sequence_keep_logits(s, logits, error) : TSW_OK;
    }
    if (!TSW_PUSH(&s->generator->allocator, s->ids, id)) return tsw_no_memory(error);
    s->stats->new_tokens++;
    s->phase = TSW_SEQUENCE_DECODING;
    tsw_tensor_release(&s->logits);
    bool goes_on = !options->on_token || options->on_token(options->context, id);
    tsw_finish finish = goes_on ? judge(s, id) : TSW_FINISH_CANCELLED;
    if (finish) tsw_sequence_end(s, finish);
    return TSW_OK;
}

static tsw_status feed_chunk(tsw_sequence *s, tsw_tensor *out_logits, tsw_error *error) {
    size_t done = s->fed - s->prompt_begin, count = s->prompt_end - s->prompt_begin;
    if (done == count) return tsw_logits_of_row(&s->logits, 0, 1, out_logits, error);
    // Each chunk needs more than the last by the same amount, so two give the plan for all. The
    // trials for a budget have left one already, and a scheduler's other runs come in between.
    tsw_context *context = s->generator->decoder.runner->context;
    if (!s->scheduler && !s->is_planned && done > s->chunk)
        s->is_planned = tsw_arena_foresee(
            context->arena, (count - done + s->chunk - 1) / s->chunk + 2, &context->stats);
    return tsw_sequence_run(s, tsw_chunk_at(done, count, s->chunk), out_logits, error);
}

tsw_status tsw_sequence_advance(tsw_sequence *s, tsw_error *error) {
    assert(s->phase == TSW_SEQUENCE_PROMPT || s->phase == TSW_SEQUENCE_DECODING);
    bool decodes = s->phase == TSW_SEQUENCE_DECODING;
    double start = now();
    tsw_tensor logits;
    TSW_TRY(decodes ? tsw_sequence_run(s, 1, &logits, error) : feed_chunk(s, &logits, error));
    *(decodes ? &s->stats->decode_seconds : &s->stats->prompt_seconds) += now() - start;
    return s->fed < s->ids.count ? TSW_OK : tsw_sequence_accept(s, &logits, error);
}

const int64_t *tsw_sequence_tokens(const tsw_sequence *sequence, size_t *out_count) {
    *out_count = sequence->ids.count - sequence->prompt_end;
    return sequence->ids.items + sequence->prompt_end;
}

tsw_finish tsw_sequence_finish(const tsw_sequence *sequence) { return sequence->finish; }

const tsw_error *tsw_sequence_error(const tsw_sequence *sequence, uint64_t *out_needed_bytes) {
    if (out_needed_bytes) *out_needed_bytes = sequence->footprint.needed_bytes;
    return sequence->finish == TSW_FINISH_FAILED ? &sequence->error : NULL;
}
