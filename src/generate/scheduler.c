#include "generate/scheduler.h"

#include <string.h>

#include "base/error.h"

#undef tsw_scheduler_create
tsw_status tsw_scheduler_create(tsw_generator *generator, const tsw_scheduler_options *options,
                                tsw_scheduler **out_scheduler, tsw_error *error) {
    *out_scheduler = NULL;
    tsw_scheduler_options given;
    TSW_TRY(TSW_OPTIONS_READ(&given, budget_bytes, options, error));
    if (given.max_running > TSW_MOST_ROWS)
        return TSW_FAIL(error, TSW_ERR_LIMIT, "max_running is at most %d, not %s", TSW_MOST_ROWS,
                        TSW_COUNT(given.max_running));
    tsw_scheduler *self = *out_scheduler = TSW_NEW(&generator->allocator, tsw_scheduler, 1);
    if (!self) return tsw_no_memory(error);
    self->generator = generator;
    self->budget_bytes = given.budget_bytes;
    self->max_running = given.max_running ? given.max_running : TSW_DEFAULT_MAX_RUNNING;
    return TSW_OK;
}

void tsw_scheduler_destroy(tsw_scheduler *scheduler) {
    if (!scheduler) return;
    while (scheduler->sequences.count)
        tsw_sequence_destroy(scheduler->sequences.items[scheduler->sequences.count - 1]);
    tsw_batch_release(&scheduler->batch);
    tsw_free(&scheduler->generator->allocator, (void *)scheduler->sequences.items);
    tsw_free(&scheduler->generator->allocator, scheduler);
}

void tsw_scheduler_drop_cache(tsw_sequence *s) {
    tsw_batch_remove(&s->scheduler->batch, s->state, false);
    tsw_state_destroy(s->state);
    tsw_inputs_drop(&s->sources, false);
    tsw_inputs_drop(&s->inputs, false);
    s->state = NULL;
    s->fed = s->regular = 0;
    s->scheduler->is_full = false;
}

static void unlist(tsw_sequence *s) {
    tsw_sequence **items = s->scheduler->sequences.items;
    size_t at = s->scheduler->sequences.count;
    while (at && items[at - 1] != s) at--;
    if (!at) return;
    memmove((void *)&items[at - 1], (void *)&items[at],
            (s->scheduler->sequences.count-- - at) * sizeof(tsw_sequence *));
}

void tsw_sequence_destroy(tsw_sequence *sequence) {
    if (!sequence) return;
    tsw_scheduler_drop_cache(sequence);
    unlist(sequence);
    tsw_sequence_free(sequence);
}

tsw_status tsw_scheduler_settle(tsw_sequence *s, tsw_status status, tsw_error *error) {
    s->last_step = s->scheduler->steps;
    if (status) {
        tsw_sequence_end(s, TSW_FINISH_FAILED);
        tsw_scheduler_drop_cache(s);
    }
    if (s->finish) s->scheduler->is_full = false;
    if (status != TSW_ERR_CANCELLED) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_CANCELLED, "the generation was cancelled");
}

static tsw_status read_options(const tsw_generate_options *options, bool goes_on,
                               tsw_generate_options *out, tsw_error *error) {
    TSW_TRY(TSW_OPTIONS_READ(out, resume, options, error));
    if (out->budget_bytes || out->max_running || out->resume)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT,
                        "a scheduler's sequence takes no budget, max_running or resume");
    if (goes_on && out->input_count)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT,
                        "a sequence keeps the inputs that it was added with");
    return TSW_OK;
}

static tsw_status check_has_cache(const tsw_sequence *s, tsw_error *error) {
    if (s->finish != TSW_FINISH_FAILED) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_STATE, "the sequence has failed, and its cache is gone");
}

static tsw_status copy_sequence(tsw_sequence *to, tsw_sequence *from, bool has_prompt,
                                tsw_error *error) {
    tsw_scheduler *self = to->scheduler;
    tsw_generator *g = self->generator;
    TSW_TRY(check_has_cache(from, error));
    if (!from->finish && from->phase != TSW_SEQUENCE_DECODING)
        return TSW_FAIL(error, TSW_ERR_STATE,
                        "the sequence is not past its prompt; step until it is, and then fork");
    if (!TSW_RESERVE(&g->allocator, to->ids, from->ids.count)) return tsw_no_memory(error);
    to->ids.count = from->ids.count;
    memcpy(to->ids.items, from->ids.items, to->ids.count * sizeof *to->ids.items);
    to->fed = from->fed;
    to->is_fresh = from->is_fresh;
    to->regular = from->regular;
    to->regular_chunk = from->regular_chunk;
    int64_t length = tsw_state_length(from->state);
    TSW_TRY(tsw_scheduler_check_room(
        self, tsw_fork_bytes(from->state, length) + tsw_sequence_tensor_bytes(from), error));
    if (from->logits.dtype && !has_prompt)
        TSW_TRY(tsw_context_own(g->decoder.runner->context, &from->logits, &to->logits, error));
    TSW_TRY(tsw_inputs_share(g, &to->inputs, &from->inputs, error));
    TSW_TRY(tsw_state_create(g->model, &g->allocator, &to->state, error));
    return to->state ? tsw_state_fork(to->state, from->state, length, &self->prefix_bytes, error)
                     : TSW_OK;
}

// Puts a new sequence at the end of the line. It is a fork of `source` unless that is NULL.
static tsw_status add(tsw_scheduler *self, tsw_sequence *source, const int64_t *prompt,
                      size_t count, const tsw_generate_options *options,
                      tsw_sequence **out_sequence, tsw_error *error) {
    tsw_generator *g = self->generator;
    tsw_generate_options given;
    tsw_sequence *s;
    *out_sequence = NULL;
    TSW_TRY(read_options(options, source, &given, error));
    // NOLINTNEXTLINE(bugprone-multi-level-implicit-pointer-conversion)
    if (!TSW_RESERVE(&g->allocator, self->sequences, self->sequences.count + 1) ||
        !(s = tsw_sequence_create(g)))
        return tsw_no_memory(error);
    s->scheduler = self;
    s->copies_inputs = !self->is_one_call;
    s->stats = &self->stats;
    tsw_status status = source ? copy_sequence(s, source, count, error) : TSW_OK;
    if (!status) status = tsw_sequence_begin(s, prompt, count, &given, error);
    if (status)
        tsw_sequence_destroy(s);
    else
        *out_sequence = self->sequences.items[self->sequences.count++] = s;
    return status;
}

#undef tsw_scheduler_add
tsw_status tsw_scheduler_add(tsw_scheduler *scheduler, const int64_t *prompt, size_t count,
                             const tsw_generate_options *options, tsw_sequence **out_sequence,
                             tsw_error *error) {
    return add(scheduler, NULL, prompt, count, options, out_sequence, error);
}

#undef tsw_sequence_fork
tsw_status tsw_sequence_fork(tsw_sequence *sequence, const int64_t *prompt, size_t count,
                             const tsw_generate_options *options, tsw_sequence **out_fork,
                             tsw_error *error) {
    return add(sequence->scheduler, sequence, prompt, count, options, out_fork, error);
}

#undef tsw_sequence_resume
tsw_status tsw_sequence_resume(tsw_sequence *sequence, const int64_t *prompt, size_t count,
                               const tsw_generate_options *options, tsw_error *error) {
    tsw_generate_options given;
    TSW_TRY(read_options(options, true, &given, error));
    TSW_TRY(check_has_cache(sequence, error));
    if (!sequence->finish) return TSW_FAIL(error, TSW_ERR_STATE, "the sequence has not finished");
    TSW_TRY(tsw_sequence_begin(sequence, prompt, count, &given, error));
    unlist(sequence);
    sequence->scheduler->sequences.items[sequence->scheduler->sequences.count++] = sequence;
    return TSW_OK;
}

static tsw_status step(tsw_scheduler *self, tsw_error *error) {
    TSW_TRY(tsw_scheduler_admit(self, error));
    bool fed_prompt = false;
    for (size_t i = 0; i < self->sequences.count; i++) {
        tsw_sequence *s = self->sequences.items[i];
        if (s->phase != TSW_SEQUENCE_PROMPT) continue;
        TSW_TRY(tsw_scheduler_settle(s, tsw_sequence_advance(s, &s->error), error));
        fed_prompt = true;
    }
    return fed_prompt && self->is_one_call ? TSW_OK : tsw_scheduler_decode(self, error);
}

tsw_status tsw_scheduler_step(tsw_scheduler *scheduler, tsw_error *error) {
    TSW_TRY(tsw_generator_check_inputs(scheduler->generator, error));
    scheduler->steps++;
    tsw_status status = step(scheduler, error);
    // They are views of caches that may move before the next run.
    tsw_context_drop_outputs(scheduler->generator->decoder.runner->context);
    scheduler->stats.state_bytes =
        TSW_MAX(scheduler->stats.state_bytes, tsw_scheduler_state_bytes(scheduler));
    return status;
}

size_t tsw_scheduler_unfinished(const tsw_scheduler *scheduler) {
    size_t count = 0;
    for (size_t i = 0; i < scheduler->sequences.count; i++)
        count += !scheduler->sequences.items[i]->finish;
    return count;
}

const tsw_generate_stats *tsw_scheduler_get_stats(const tsw_scheduler *scheduler) {
    return &scheduler->stats;
}
