// The inside of a generator. generate.c has its loop, chunks.c chooses how a prompt goes in, and
// both run the model through step.c.
#ifndef TENSTOW_GENERATE_GENERATOR_H
#define TENSTOW_GENERATE_GENERATOR_H

#include "base/alloc.h"
#include "graph/edit/proofs/chunks.h"
#include "model/names.h"
#include "runner/runner.h"
#include "tenstow/generate.h"

// Engines have other kernels for a single position, and with 4-bit weights their logits differ by
// several percent. Chunks of three or more can cut any prompt without leaving one on its own.
enum { SHORTEST_CHUNK = 3 };

// How many of a prompt's `count` tokens go into the run that follows the first `done`.
static inline size_t tsw_chunk_at(size_t done, size_t count, size_t chunk) {
    size_t step = TSW_MIN(chunk, count - done);
    return done + step + 1 == count && step >= SHORTEST_CHUNK ? step - 1 : step;
}

// An input that a generator builds.
typedef struct tsw_feed {
    uint32_t id; // TSW_NO_ID if the model does not take it.
    tsw_dtype dtype;
    int32_t rank;
    TSW_ARRAY(uint64_t) words;
} tsw_feed;

struct tsw_generator {
    tsw_allocator allocator;
    tsw_runner *runner;
    tsw_state *state;
    tsw_feed feeds[TSW_ROLE_BUILT_COUNT];
    uint32_t logits;
    TSW_ARRAY(int64_t) next_ids; // What the next step is fed.
    bool one_at_a_time;          // The model takes only one position a run.
    chunks_proof proof;          // Made for the first prompt that needs it.
    bool proved;
    ir_objection objection; // To chunks of the last such prompt.
    uint64_t arena_limit;   // What the budget leaves for the arena, or UINT64_MAX.
    tsw_generate_stats stats;
};

// Learns what the model takes and gives.
tsw_status tsw_generator_describe(tsw_generator *generator, const tsw_registry *registry,
                                  tsw_error *error);

// Runs `count` positions after those of `state`, which may be NULL, and views the last one's
// logits.
tsw_status tsw_generator_step(tsw_generator *generator, tsw_state *state, const int64_t *ids,
                              size_t count, tsw_tensor *out_logits, tsw_error *error);

// These two are in causality.c. The first makes `proof`. The second sets `objection`, for a prompt
// of `count` tokens after those of the state.
tsw_status tsw_generator_prove(tsw_generator *g, const tsw_model *model, const tsw_ir *ir,
                               tsw_error *error);
tsw_status tsw_generator_object(tsw_generator *g, size_t count, size_t chunk, tsw_error *error);

// The most tokens of the prompt to feed at once.
tsw_status tsw_generator_choose_chunk(tsw_generator *generator, const int64_t *prompt, size_t count,
                                      const tsw_generate_options *options, size_t *out_chunk,
                                      tsw_error *error);

#endif
