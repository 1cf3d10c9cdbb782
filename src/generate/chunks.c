// Chooses how much of a prompt goes into one run. What that takes of a budget is measured on a
// stand-in for the state.
#include <math.h>

#include "base/arith.h"
#include "base/error.h"
#include "generate/generator.h"
#include "state/rehearsal.h"

typedef struct footprint {
    uint64_t arena_bytes, state_bytes;
} footprint;

// A sequence that only pretends. It is NULL for a model without state.
typedef struct stand_in {
    tsw_state *state;
    tsw_rehearsal rehearsal;
} stand_in;

// What a run of `count` positions takes when it ends at `end`. Its plan stays, for the real runs.
static tsw_status measure(tsw_generator *g, stand_in *trial, const int64_t *ids, size_t count,
                          int64_t end, footprint *out, tsw_error *error) {
    tsw_tensor logits;
    tsw_runner_forget_plan(g->runner);
    if (trial->state) tsw_rehearsal_set(&trial->rehearsal, trial->state, end - (int64_t)count);
    TSW_TRY(tsw_generator_step(g, trial->state, ids, count, &logits, error));
    const tsw_runner_stats *stats = tsw_runner_get_stats(g->runner);
    *out = (footprint){stats->arena_bytes + stats->outside_bytes, trial->rehearsal.state_bytes};
    return TSW_OK;
}

// Shortens `*chunk`, but not below `shortest`, until the longest sequence fits.
static tsw_status fit(tsw_generator *g, stand_in *trial, const int64_t *prompt, int64_t prompt_end,
                      int64_t end, size_t shortest, bool whole, uint64_t budget, size_t *chunk,
                      tsw_error *error) {
    footprint size, last;
    // In this order, since a first run may fill a cache of its own from an encoder.
    int64_t first_end = whole || prompt_end == (int64_t)shortest ? prompt_end : end;
    TSW_TRY(measure(g, trial, prompt, shortest, first_end, &size, error));
    TSW_TRY(measure(g, trial, prompt, 1, end, &last, error));
    g->stats.needed_bytes = last.state_bytes + TSW_MAX(size.arena_bytes, last.arena_bytes);
    if (g->stats.needed_bytes > budget) return TSW_ERR_NO_FIT;

    // Memory is close to linear in the chunk, so aim along the line through the last two trials.
    // The first line starts at zero, which can only aim short.
    g->arena_limit = budget - last.state_bytes;
    double room = (double)g->arena_limit, from = 0, from_bytes = 0;
    size_t best = shortest, limit = *chunk, next = best;
    while (best < limit) {
        double bytes = (double)size.arena_bytes;
        double slope = TSW_MAX((bytes - from_bytes) / ((double)best - from), 1);
        double aim = fmin((double)best + (room - bytes) / slope, (double)limit);
        next = TSW_MAX((size_t)fmin(aim, 4.0 * (double)best), best + 1);
        footprint tried;
        TSW_TRY(measure(g, trial, prompt, next, end, &tried, error));
        if ((double)tried.arena_bytes > room) {
            limit = next - 1 - (next - best) / 4;
            continue;
        }
        from = (double)best, from_bytes = bytes;
        best = next, size = tried;
    }
    *chunk = best;
    // Leave the plan of the chunk that was chosen, not of one that was too long.
    return next == best ? TSW_OK : measure(g, trial, prompt, best, end, &size, error);
}

static tsw_status fit_without_state(tsw_generator *g, stand_in *trial, int64_t id, int64_t end,
                                    uint64_t budget, tsw_error *error) {
    int64_t *ids = TSW_NEW(&g->allocator, int64_t, (uint64_t)end);
    if (!ids) return tsw_no_memory(error);
    for (int64_t i = 0; i < end; i++) ids[i] = id;
    footprint size = {0};
    tsw_status status = measure(g, trial, ids, (size_t)end, end, &size, error);
    tsw_free(&g->allocator, ids);
    g->stats.needed_bytes = size.arena_bytes;
    g->arena_limit = budget;
    return !status && size.arena_bytes > budget ? TSW_ERR_NO_FIT : status;
}

static tsw_status fit_budget(tsw_generator *g, const int64_t *prompt, size_t count,
                             const tsw_generate_options *options, bool whole, size_t *out_chunk,
                             tsw_error *error) {
    int64_t prompt_end = tsw_state_length(g->state) + (int64_t)count;
    int64_t end = prompt_end + options->max_new_tokens - 1;
    stand_in trial = {.rehearsal.real = g->state};
    TSW_TRY(tsw_state_create(tsw_runner_model(g->runner), &g->allocator, &trial.state, error));
    size_t shortest = whole ? count : TSW_MIN(*out_chunk, SHORTEST_CHUNK);
    tsw_status status =
        g->state ? fit(g, &trial, prompt, prompt_end, end, shortest, whole, options->budget_bytes,
                       out_chunk, error)
                 : fit_without_state(g, &trial, *prompt, end, options->budget_bytes, error);
    tsw_state_destroy(trial.state);
    if (status == TSW_ERR_ENGINE)
        return TSW_FAIL_IN(error, status, "measuring %s positions for the budget", TSW_COUNT(end));
    if (status != TSW_ERR_NO_FIT) return status;
    tsw_runner_forget_plan(g->runner);
    return TSW_FAIL(error, TSW_ERR_NO_FIT,
                    "%s positions do not fit in %s bytes; the smallest budget that would do is "
                    "%" PRIu64 " bytes (%s)%s%s",
                    TSW_COUNT(end), TSW_COUNT(options->budget_bytes), g->stats.needed_bytes,
                    tsw_size_label(g->stats.needed_bytes).text,
                    g->stats.why_whole ? "; the prompt goes in whole because " : "",
                    g->stats.why_whole ? g->stats.why_whole : "");
}

// Makes the chunk the whole prompt unless chunks of that size are proved right.
static tsw_status check_chunk(tsw_generator *g, size_t count, size_t *chunk, tsw_error *error) {
    TSW_TRY(tsw_generator_object(g, count, *chunk, error));
    if (!*g->objection.text) return TSW_OK;
    g->stats.why_whole = g->objection.text;
    *chunk = count;
    return TSW_OK;
}

tsw_status tsw_generator_choose_chunk(tsw_generator *g, const int64_t *prompt, size_t count,
                                      const tsw_generate_options *options, size_t *out_chunk,
                                      tsw_error *error) {
    size_t asked = g->one_at_a_time ? 1 : options->chunk_tokens;
    bool needs_proof = g->state && !asked &&
                       count > (options->budget_bytes ? SHORTEST_CHUNK : TSW_DEFAULT_CHUNK_TOKENS);
    g->arena_limit = UINT64_MAX;
    *out_chunk = g->state ? TSW_MIN(count, asked ? asked : TSW_DEFAULT_CHUNK_TOKENS) : count;
    if (needs_proof) TSW_TRY(check_chunk(g, count, out_chunk, error));
    if (!options->budget_bytes) return TSW_OK;
    TSW_TRY(
        fit_budget(g, prompt, count, options, !g->state || g->stats.why_whole, out_chunk, error));
    if (!needs_proof || g->stats.why_whole) return TSW_OK;
    // The budget may have shortened the chunks.
    TSW_TRY(check_chunk(g, count, out_chunk, error));
    return g->stats.why_whole ? fit_budget(g, prompt, count, options, true, out_chunk, error)
                              : TSW_OK;
}
