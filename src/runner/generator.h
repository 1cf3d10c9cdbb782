// The inside of a generator.
#ifndef TENSTOW_RUNNER_GENERATOR_H
#define TENSTOW_RUNNER_GENERATOR_H

#include "base/alloc.h"
#include "tenstow/generate.h"
#include "tenstow/onnx.h"

// Engines have other kernels for a single position, and with 4-bit weights their logits differ by
// several percent. Chunks of three or more can cut any prompt without leaving one on its own.
enum { SHORTEST_CHUNK = 3 };

// The inputs that a generator builds.
typedef enum feed_kind {
    FEED_IDS,
    FEED_MASK,
    FEED_POSITIONS,
    FEED_CACHE_POSITIONS,
    FEED_USE_CACHE,
    FEED_LOGITS_TO_KEEP,
    FEED_COUNT,
} feed_kind;

typedef struct feed {
    uint32_t id; // TSW_NO_ID if the model does not take it.
    tsw_dtype dtype;
    int32_t rank;
    TSW_ARRAY(uint64_t) words;
} feed;

struct tsw_generator {
    tsw_allocator allocator;
    tsw_runner *runner;
    tsw_state *state;
    feed feeds[FEED_COUNT];
    uint32_t logits;
    TSW_ARRAY(int64_t) sequence; // What the next step is fed.
    bool one_at_a_time;          // The model takes only one position a run.
    // Why chunks are not safe, or "" if nothing speaks against them. Final once `tried`.
    char objection[200];
    bool tried;
    uint64_t arena_limit; // What the budget leaves for the arena, or UINT64_MAX.
    tsw_generate_stats stats;
};

// Learns what the model of the generator `context` takes and gives.
tsw_status tsw_generator_describe(void *context, const tsw_registry *registry, const tsw_onnx *onnx,
                                  tsw_error *error);

// Runs `count` positions that follow `past` others, and views the last one's logits.
tsw_status tsw_generator_step(tsw_generator *generator, const int64_t *ids, size_t count,
                              int64_t past, tsw_tensor *out_logits, tsw_error *error);

// Fills `objection` if the graph could give a long prompt other results in chunks than whole, for
// a reason that a short trial would not show.
tsw_status tsw_generator_study(tsw_generator *generator, const tsw_registry *registry,
                               const tsw_onnx *onnx, tsw_error *error);

// The most tokens of the prompt to feed at once.
tsw_status tsw_generator_choose_chunk(tsw_generator *generator, const int64_t *prompt, size_t count,
                                      const tsw_generate_options *options, size_t *out_chunk,
                                      tsw_error *error);

#endif
