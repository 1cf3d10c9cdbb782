// One run of a decoder: builds its inputs from token ids, and finds its logits.
#ifndef TENSTOW_GENERATE_DECODER_H
#define TENSTOW_GENERATE_DECODER_H

#include "base/alloc.h"
#include "model/names.h"
#include "runner/runner.h"

// An input that a generator builds.
typedef struct tsw_feed {
    uint32_t id; // TSW_NO_ID if the model does not take it.
    tsw_dtype dtype;
    int32_t rank;
    TSW_ARRAY(uint64_t) words;
} tsw_feed;

typedef struct tsw_decoder {
    tsw_runner *runner;
    const tsw_registry *registry;
    tsw_feed feeds[TSW_ROLE_BUILT_COUNT];
    uint32_t logits;
    bool one_at_a_time; // The model takes only one position a run.
} tsw_decoder;

// Inputs that belong to one sequence, under names that last as long as the generator.
typedef struct tsw_inputs {
    tsw_tensor *items;
    size_t count, capacity;
} tsw_inputs;

// What a run adds: `count` ids to each of `rows` sequences, which hold `pasts` positions.
typedef struct tsw_addition {
    const int64_t *ids, *pasts;
    size_t rows, count;
    const tsw_inputs *inputs; // The model gets those that it has. May be NULL.
} tsw_addition;

// Learns what the model takes and gives.
tsw_status tsw_decoder_describe(tsw_decoder *decoder, const tsw_registry *registry,
                                tsw_error *error);
void tsw_decoder_release(tsw_decoder *decoder);

bool tsw_decoder_builds(const tsw_decoder *decoder, uint32_t id); // A feed, or state.
// Fails for such an input, which a caller has given.
tsw_status tsw_decoder_check_given(const tsw_decoder *decoder, uint32_t id, tsw_error *error);
// Writes an id, a position or a flag as an element of one of the types that a feed can have.
void tsw_feed_store(void *data, tsw_dtype dtype, size_t index, int64_t value);

// Runs with `inputs` set, and unsets them again. `state` may be NULL.
tsw_status tsw_run_with(tsw_runner *runner, tsw_state *state, const tsw_inputs *inputs,
                        tsw_error *error);
tsw_status tsw_decoder_run(tsw_decoder *decoder, tsw_state *state, const tsw_addition *step,
                           tsw_error *error);
// Views the last position of one of the `rows` in a run's logits.
tsw_status tsw_logits_of_row(const tsw_tensor *all, size_t row, size_t rows, tsw_tensor *out_logits,
                             tsw_error *error);

static inline const tsw_tensor *tsw_decoder_logits(const tsw_decoder *decoder) {
    return tsw_context_output(decoder->runner->context, decoder->logits);
}

#endif
