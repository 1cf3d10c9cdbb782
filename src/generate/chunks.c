// Chooses how much of a prompt goes into one run, by trials on a stand-in for the state.
#include <math.h>
#include <stdio.h>

#include "base/arith.h"
#include "base/error.h"
#include "generate/generator.h"
#include "state/rehearsal.h"

enum { TRIAL_TOKENS = 8, TRIAL_FIRST = 2 };

// Whether two rows of logits differ by no more than summing in another order explains.
static bool agree(const tsw_tensor *a, const tsw_tensor *b) {
    double largest = 0, tolerance = tsw_dtype_bits(a->dtype) < 32 ? 4e-3 : 2e-5;
    const void *left = tsw_span_address(a->storage), *right = tsw_span_address(b->storage);
    uint64_t count = tsw_tensor_element_count(a);
    if (!tsw_shape_equal(&a->shape, &b->shape)) return false;
    for (uint64_t i = 0; i < count; i++) {
        double size = fabs(tsw_dtype_read(a->dtype, left, i));
        if (size < 1e4) largest = TSW_MAX(largest, size); // Larger ones ban tokens.
    }
    for (uint64_t i = 0; i < count; i++) {
        double x = tsw_dtype_read(a->dtype, left, i), y = tsw_dtype_read(a->dtype, right, i);
        if (x != y && !(fabs(x - y) <= tolerance * largest)) return false;
    }
    return true;
}

// Feeds a few tokens as two and then the rest, and again whole.
static tsw_status compare_runs(tsw_generator *g, tsw_state *trial, const int64_t *prompt,
                               size_t count, const tsw_memory *memory, tsw_tensor *kept,
                               tsw_error *error) {
    tsw_tensor logits;
    int64_t ids[TRIAL_TOKENS];
    for (size_t i = 0; i < TRIAL_FIRST; i++) ids[i] = prompt[0];
    TSW_TRY(tsw_generator_step(g, trial, ids, TRIAL_FIRST, &logits, error));
    // A prompt of one id over and over would hide where attention goes, so use others that the
    // model can generate.
    uint64_t seed = count;
    for (size_t i = TRIAL_FIRST; i < TRIAL_TOKENS; i++)
        ids[i] = (int64_t)(tsw_random(&seed) % (uint64_t)logits.shape.dims[0]);
    tsw_status status =
        tsw_generator_step(g, trial, ids + TRIAL_FIRST, TRIAL_TOKENS - TRIAL_FIRST, &logits, error);
    const char *objection = "the model fails when it is given several tokens after others";
    if (status != TSW_ERR_ENGINE && status != TSW_ERR_MISMATCH) {
        TSW_TRY(status);
        TSW_TRY(tsw_tensor_allocate(kept, NULL, logits.dtype, logits.shape, memory, error));
        TSW_TRY(tsw_tensor_copy(kept, &logits, error));
        tsw_state_reset(trial);
        TSW_TRY(tsw_generator_step(g, trial, ids, TRIAL_TOKENS, &logits, error));
        objection = agree(kept, &logits) ? "" : "a trial in chunks gave other logits";
    }
    (void)snprintf(g->objection.text, sizeof g->objection.text, "%s", objection);
    g->tried = true;
    return TSW_OK;
}

static tsw_status study(tsw_generator *g, const tsw_model *model, tsw_error *error) {
    tsw_onnx *onnx;
    TSW_TRY(tsw_model_read_graph(model, &onnx, error));
    tsw_status status =
        tsw_chunks_study(onnx, model->registry, &g->allocator, &g->objection, error);
    tsw_onnx_destroy(onnx);
    g->tried = g->objection.text[0];
    return status;
}

static tsw_status try_chunks(tsw_generator *g, const int64_t *prompt, size_t count,
                             tsw_error *error) {
    const tsw_model *model = tsw_runner_model(g->runner);
    if (!g->tried) TSW_TRY(study(g, model, error));
    if (g->tried) return TSW_OK;
    tsw_state *trial;
    TSW_TRY(tsw_state_create(model, &g->allocator, &trial, error));
    tsw_memory memory = tsw_memory_from_allocator(&g->allocator, 0);
    tsw_tensor kept = {0};
    tsw_status status = compare_runs(g, trial, prompt, count, &memory, &kept, error);
    tsw_tensor_release(&kept);
    tsw_state_destroy(trial);
    return status;
}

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

tsw_status tsw_generator_choose_chunk(tsw_generator *g, const int64_t *prompt, size_t count,
                                      const tsw_generate_options *options, size_t *out_chunk,
                                      tsw_error *error) {
    size_t asked = g->one_at_a_time ? 1 : options->chunk_tokens;
    bool whole = !g->state;
    g->arena_limit = UINT64_MAX;
    if (!whole && !asked &&
        count > (options->budget_bytes ? SHORTEST_CHUNK : TSW_DEFAULT_CHUNK_TOKENS)) {
        TSW_TRY(try_chunks(g, prompt, count, error));
        whole = g->objection.text[0];
        if (whole) g->stats.why_whole = g->objection.text;
    }
    *out_chunk = whole ? count : TSW_MIN(count, asked ? asked : TSW_DEFAULT_CHUNK_TOKENS);
    if (!options->budget_bytes) return TSW_OK;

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
