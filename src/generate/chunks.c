// Chooses how much of a prompt goes into one run. What that takes of a budget is measured on a
// stand-in for the state.
#include <math.h>
#include <stdio.h>

#include "base/error.h"
#include "generate/sequence.h"
#include "memory/refusal.h"
#include "state/rehearsal.h"
#include "state/schemes.h"

typedef struct trial {
    tsw_sequence *sequence;
    tsw_state *state; // It only pretends. NULL for a model without state.
    tsw_rehearsal rehearsal;
    int64_t *ids;
    int64_t prompt_end;
    size_t shortest;
    bool whole;
} trial;

// The arena of a run of `count` positions that ends at `end`. Its plan stays, for the real runs.
static tsw_status measure(trial *t, size_t count, int64_t end, uint64_t *out_bytes,
                          tsw_error *error) {
    tsw_decoder *decoder = &t->sequence->generator->decoder;
    int64_t past = end - (int64_t)count;
    tsw_runner_forget_plan(decoder->runner);
    if (t->state) tsw_rehearsal_set(&t->rehearsal, t->state, past);
    tsw_addition step = {t->ids, &past, 1, count, &t->sequence->inputs};
    TSW_TRY(tsw_decoder_run(decoder, t->state, &step, error));
    const tsw_runner_stats *stats = tsw_runner_get_stats(decoder->runner);
    *out_bytes = stats->arena_bytes + stats->outside_bytes;
    *out_bytes -= TSW_MIN(stats->outside_bytes, t->rehearsal.adopted_bytes);
    return TSW_OK;
}

// Lengthens the chunk from the shortest, for as long as the arena stays within `room`. Memory is
// close to linear in the chunk, so it aims along the line through the last two trials. The first
// line starts at zero, which can only aim short.
static tsw_status lengthen(trial *t, uint64_t bytes, double room, tsw_footprint *f,
                           tsw_error *error) {
    double from = 0, from_bytes = 0;
    size_t best = t->shortest, limit = f->longest_chunk, next = best;
    while (best < limit) {
        double slope = TSW_MAX(((double)bytes - from_bytes) / ((double)best - from), 1);
        double aim = fmin((double)best + (room - (double)bytes) / slope, (double)limit);
        next = TSW_MAX((size_t)fmin(aim, 4.0 * (double)best), best + 1);
        uint64_t tried;
        TSW_TRY(measure(t, next, f->end, &tried, error));
        if ((double)tried > room) {
            limit = next - 1 - (next - best) / 4;
            continue;
        }
        from = (double)best, from_bytes = (double)bytes;
        best = next, bytes = tried;
    }
    f->chunk = best;
    f->arena_bytes = TSW_MAX(bytes, f->row_bytes);
    // Leave the plan of the chunk that was chosen, not of one that was too long.
    return next == best ? TSW_OK : measure(t, best, f->end, &bytes, error);
}

static tsw_status fit(trial *t, tsw_footprint *f, tsw_error *error) {
    uint64_t bytes;
    // In this order, since a first run may fill a cache of its own from an encoder.
    bool is_one_run = t->whole || t->prompt_end == (int64_t)t->shortest;
    TSW_TRY(measure(t, t->shortest, is_one_run ? t->prompt_end : f->end, &bytes, error));
    if (t->state) TSW_TRY(measure(t, 1, f->end, &f->row_bytes, error));
    f->state_bytes = t->rehearsal.state_bytes + tsw_inputs_bytes(&t->sequence->inputs);
    f->needed_bytes = f->state_bytes + TSW_MAX(bytes, f->row_bytes);
    if (f->needed_bytes > f->budget_bytes) return TSW_OK;
    return lengthen(t, bytes, (double)(f->budget_bytes - f->state_bytes), f, error);
}

static tsw_status rehearse(tsw_sequence *s, bool whole, tsw_footprint *f, tsw_error *error) {
    tsw_generator *g = s->generator;
    int64_t prompt_end = tsw_sequence_past(s) + (int64_t)(s->prompt_end - s->fed);
    trial t = {.sequence = s,
               .rehearsal.real = s->state,
               .ids = TSW_NEW(&g->allocator, int64_t, f->longest_chunk),
               .prompt_end = s->state ? prompt_end : f->end,
               .shortest = whole ? f->longest_chunk : TSW_MIN(f->longest_chunk, SHORTEST_CHUNK),
               .whole = whole};
    tsw_status status =
        t.ids ? tsw_state_create(g->model, &g->allocator, &t.state, error) : tsw_no_memory(error);
    if (!status) status = fit(&t, f, error);
    tsw_state_destroy(t.state);
    tsw_free(&g->allocator, t.ids);
    if (status == TSW_ERR_ENGINE)
        return TSW_FAIL_IN(error, status, "measuring %s positions for the budget",
                           TSW_COUNT(f->end));
    return status;
}

// A scheduler sees many sequences, so it measures for a few sizes above theirs and remembers those.
// Room comes in the same steps in any case.
static tsw_status recall(tsw_sequence *s, tsw_footprint *f, tsw_error *error) {
    enum { MOST_REMEMBERED = 1024 };
    tsw_generator *g = s->generator;
    f->end = TSW_MIN((int64_t)tsw_round_up((uint64_t)f->end, TSW_ROOM_STEP), g->context_tokens);
    if (f->longest_chunk < TSW_DEFAULT_CHUNK_TOKENS && !s->options.chunk_tokens &&
        !g->decoder.one_at_a_time) {
        size_t rounded = 4;
        while (rounded < f->longest_chunk) rounded *= 2;
        f->longest_chunk = (size_t)TSW_MIN((int64_t)rounded, f->end);
    }
    for (size_t i = 0; i < g->footprints.count; i++) {
        const tsw_footprint *known = &g->footprints.items[i];
        if (known->end != f->end || known->longest_chunk != f->longest_chunk ||
            known->budget_bytes != f->budget_bytes)
            continue;
        *f = *known;
        return TSW_OK;
    }
    TSW_TRY(rehearse(s, false, f, error));
    if (g->footprints.count == MOST_REMEMBERED) g->footprints.count = 0;
    return TSW_PUSH(&g->allocator, g->footprints, *f) ? TSW_OK : tsw_no_memory(error);
}

static tsw_status fit_budget(tsw_sequence *s, uint64_t budget_bytes, const char *why_whole,
                             tsw_error *error) {
    tsw_generator *g = s->generator;
    int64_t end = tsw_sequence_most_positions(s);
    tsw_footprint f = {budget_bytes, end, .longest_chunk = s->state ? s->chunk : (size_t)end};
    bool whole = why_whole || !s->state;
    bool is_usual = s->scheduler && !whole && tsw_state_is_paged(s->state) &&
                    tsw_generator_is_self_contained(g);
    TSW_TRY(is_usual ? recall(s, &f, error) : rehearse(s, whole, &f, error));
    f.needed_bytes = TSW_MAX(f.needed_bytes, s->footprint.needed_bytes); // The encoder's.
    s->footprint = f;
    if (f.chunk) {
        s->chunk = TSW_MIN(s->chunk, f.chunk);
        return TSW_OK;
    }
    tsw_runner_forget_plan(g->decoder.runner);
    char subject[64];
    (void)snprintf(subject, sizeof subject, "a sequence of %s positions", TSW_COUNT(end));
    tsw_error_over_budget(error, subject, budget_bytes, f.needed_bytes);
    if (why_whole) tsw_error_append(error, "; the prompt goes in whole because %s", why_whole);
    return TSW_ERR_NO_FIT;
}

// Makes the chunk the whole prompt unless chunks of its size are proved right.
static tsw_status check_chunk(tsw_sequence *s, size_t count, const char **out_why_whole,
                              tsw_error *error) {
    TSW_TRY(tsw_generator_object(s->generator, tsw_sequence_past(s), count, s->chunk, out_why_whole,
                                 error));
    if (!*out_why_whole) return TSW_OK;
    s->stats->why_whole = *out_why_whole;
    s->chunk = count;
    return TSW_OK;
}

tsw_status tsw_sequence_choose_chunk(tsw_sequence *s, uint64_t budget_bytes, tsw_error *error) {
    size_t count = TSW_MAX(s->prompt_end - s->fed, 1);
    size_t asked = s->generator->decoder.one_at_a_time ? 1 : s->options.chunk_tokens;
    bool needs_proof =
        s->state && !asked && count > (budget_bytes ? SHORTEST_CHUNK : TSW_DEFAULT_CHUNK_TOKENS);
    const char *why_whole = NULL;
    s->is_planned = budget_bytes;
    s->chunk = s->state ? TSW_MIN(count, asked ? asked : TSW_DEFAULT_CHUNK_TOKENS) : count;
    if (needs_proof) TSW_TRY(check_chunk(s, count, &why_whole, error));
    if (!budget_bytes) return TSW_OK;
    TSW_TRY(fit_budget(s, budget_bytes, why_whole, error));
    if (!needs_proof || why_whole) return TSW_OK;
    // The budget may have shortened the chunks.
    TSW_TRY(check_chunk(s, count, &why_whole, error));
    return why_whole ? fit_budget(s, budget_bytes, why_whole, error) : TSW_OK;
}
