// A draw is a function of the seed and the position, and of nothing that came before it. So it is
// the same alone, in a batch, after a fork and after resuming.
#include "generate/sampler.h"

#include <math.h>

#include "base/arith.h"
#include "base/error.h"

static bool samples(const tsw_generate_options *options) {
    return options->temperature > 0 || options->top_k || options->top_p > 0;
}

tsw_status tsw_sampling_check(const tsw_generate_options *options, tsw_error *error) {
    if (!(options->temperature >= 0) || isinf(options->temperature))
        return TSW_FAIL(error, TSW_ERR_ARGUMENT,
                        "the temperature must be finite and at least 0, not %g",
                        options->temperature);
    if (!(options->top_p >= 0 && options->top_p <= 1))
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "top_p must be above 0 and at most 1, not %g",
                        options->top_p);
    if (options->pick && samples(options))
        return TSW_FAIL(error, TSW_ERR_ARGUMENT,
                        "pick takes the place of temperature, top_k and top_p");
    return TSW_OK;
}

// The first of the greatest, or -1 if any is not a number.
static int64_t find_greatest(const float *scores, size_t count) {
    int64_t best = 0;
    float greatest = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        if (scores[i] <= greatest) continue;
        if (isnan(scores[i])) return -1;
        greatest = scores[i];
        best = (int64_t)i;
    }
    return best;
}

static bool precedes(const float *scores, uint32_t a, uint32_t b) {
    return scores[a] > scores[b] || (scores[a] == scores[b] && a < b);
}

static void sift(const float *scores, uint32_t *heap, size_t count, size_t at) {
    uint32_t id = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && precedes(scores, heap[child + 1], heap[child])) child++;
        if (!precedes(scores, heap[child], id)) break;
        heap[at] = heap[child];
    }
    heap[at] = id;
}

// Moves the likeliest of a heap of `count` to the place after the rest.
static uint32_t pop(const float *scores, uint32_t *heap, size_t count) {
    uint32_t top = heap[0];
    heap[0] = heap[count - 1];
    sift(scores, heap, count - 1, 0);
    return heap[count - 1] = top;
}

typedef struct weighing {
    const float *scores;
    double greatest, temperature;
} weighing;

static double weight_of(const weighing *w, uint32_t id) {
    return exp((w->scores[id] - w->greatest) / w->temperature);
}

// The candidates are at the end of `order`, the likeliest last if they are limited. Returns their
// total weight. Only as many are put in order as the limits need.
static double choose_candidates(const weighing *w, uint32_t *order, size_t count,
                                const tsw_generate_options *options) {
    size_t most = options->top_k ? TSW_MIN(options->top_k, count) : count, ordered = 0;
    bool by_share = options->top_p > 0 && options->top_p < 1;
    if (most < count || by_share)
        for (size_t at = count / 2; at-- > 0;) sift(w->scores, order, count, at);
    double total = 0, kept = 0;
    for (size_t i = 0; i < most; i++)
        total += weight_of(w, most < count ? pop(w->scores, order, count - ordered++) : order[i]);
    if (!by_share) return total;
    for (size_t i = 0; i < most && kept < options->top_p * total; i++)
        kept += weight_of(w, i < ordered ? order[count - 1 - i] : pop(w->scores, order, count - i));
    return kept;
}

static int64_t draw_from(const float *scores, uint32_t *order, size_t count, int64_t best,
                         tsw_draw draw) {
    const tsw_generate_options *options = draw.options;
    weighing w = {scores, scores[best], options->temperature > 0 ? options->temperature : 1};
    for (uint32_t id = 0; id < count; id++) order[id] = id;
    double total = choose_candidates(&w, order, count, options), sum = 0;
    uint64_t state = tsw_mix(options->seed) ^ tsw_mix((uint64_t)draw.position + 1) >> 1;
    double goal = (double)(tsw_random(&state) >> 11) * 0x1p-53 * total;
    for (size_t i = count; i-- > 0;)
        if ((sum += weight_of(&w, order[i])) > goal) return order[i];
    return best; // Only rounding leads here.
}

static const float *read_scores(tsw_sampler *sampler, const tsw_tensor *logits, size_t count,
                                tsw_draw draw) {
    const void *data = tsw_span_address(logits->storage);
    size_t barred = 0;
    for (size_t list = 0; list < TSW_LENGTH(draw.barred); list++)
        barred += draw.barred[list] ? draw.barred[list]->count : 0;
    if (logits->dtype == TSW_F32 && !barred) return data;
    if (!TSW_RESERVE(sampler->allocator, sampler->scores, count)) return NULL;
    float *scores = sampler->scores.items;
    for (size_t i = 0; i < count; i++)
        scores[i] = logits->dtype == TSW_F32 ? ((const float *)data)[i]
                                             : (float)tsw_dtype_read(logits->dtype, data, i);
    for (size_t list = 0; list < TSW_LENGTH(draw.barred); list++)
        for (size_t i = 0; draw.barred[list] && i < draw.barred[list]->count; i++)
            if ((uint64_t)draw.barred[list]->items[i] < count)
                scores[draw.barred[list]->items[i]] = -INFINITY;
    return scores;
}

tsw_status tsw_sampler_pick(tsw_sampler *sampler, const tsw_tensor *logits, tsw_draw draw,
                            int64_t *out_id, tsw_error *error) {
    size_t count = (size_t)logits->shape.dims[0];
    const float *scores = read_scores(sampler, logits, count, draw);
    if (!scores) return tsw_no_memory(error);
    *out_id = find_greatest(scores, count);
    if (*out_id < 0) return TSW_FAIL(error, TSW_ERR_ENGINE, "the logits hold NaN");
    if (!samples(draw.options) || isinf(scores[*out_id])) return TSW_OK;
    if (!TSW_RESERVE(sampler->allocator, sampler->order, count)) return tsw_no_memory(error);
    *out_id = draw_from(scores, sampler->order.items, count, *out_id, draw);
    return TSW_OK;
}

void tsw_sampler_release(tsw_sampler *sampler) {
    tsw_free(sampler->allocator, sampler->scores.items);
    tsw_free(sampler->allocator, sampler->order.items);
}
