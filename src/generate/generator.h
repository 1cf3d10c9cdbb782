// The inside of a generator: the models that it runs, and what it has learnt about them.
// sequence.h has the loop, which tsw_generate drives for one sequence and a scheduler for many.
#ifndef TENSTOW_GENERATE_GENERATOR_H
#define TENSTOW_GENERATE_GENERATOR_H

#include "base/arith.h"
#include "generate/decoder.h"
#include "generate/sampler.h"
#include "graph/edit/proofs/chunks.h"
#include "state/batch.h"
#include "tenstow/scheduler.h"

// Engines have other kernels for a single position, and with 4-bit weights their logits differ by
// several percent. Chunks of three or more can cut any prompt without leaving one on its own.
enum { SHORTEST_CHUNK = 3 };

// How many of a prompt's `count` tokens go into the run that follows the first `done`.
static inline size_t tsw_chunk_at(size_t done, size_t count, size_t chunk) {
    size_t step = TSW_MIN(chunk, count - done);
    return done + step + 1 == count && step >= SHORTEST_CHUNK ? step - 1 : step;
}

// Whether sequences may go into one run: see batching.c.
typedef struct tsw_batching {
    bool judged;
    ir_objection objection;
    int64_t checked_room[TSW_MOST_ROWS + 1]; // By number of rows: the most that has been checked.
} tsw_batching;

// What a budget was measured for, and what came of it.
typedef struct tsw_footprint {
    uint64_t budget_bytes;
    int64_t end;
    size_t longest_chunk;

    size_t chunk;
    uint64_t state_bytes, arena_bytes;
    uint64_t row_bytes;    // The arena of a run of one token.
    uint64_t needed_bytes; // With the shortest chunks.
} tsw_footprint;

struct tsw_generator {
    tsw_allocator allocator;
    const tsw_model *model;
    tsw_decoder decoder;
    tsw_decoder starter;    // Its runner is NULL unless the model has one: see tsw_companions.
    tsw_runner *encoder;    // Or NULL.
    int64_t context_tokens; // Or INT64_MAX.
    tsw_sampler sampler;
    struct tsw_sequence *own; // That of tsw_generate, whose state is the runner's.

    chunks_proof proof; // Made for the first prompt that needs it.
    bool proved;
    ir_objection objection; // To chunks of the last prompt that had to go in whole.
    tsw_batching batching;
    TSW_ARRAY(tsw_footprint) footprints;
    tsw_generate_stats stats;
};

// Fails if the caller has set an input that generation builds.
tsw_status tsw_generator_check_inputs(const tsw_generator *g, tsw_error *error);
// Whether the logits follow from the ids alone.
bool tsw_generator_is_self_contained(const tsw_generator *g);

// These two are in causality.c. The first makes `proof`. The second gives the objection, or NULL,
// to chunks of a prompt of `count` tokens after `past` others.
tsw_status tsw_generator_prove(tsw_generator *g, const tsw_ir *ir, tsw_error *error);
tsw_status tsw_generator_object(tsw_generator *g, int64_t past, size_t count, size_t chunk,
                                const char **out_objection, tsw_error *error);

// These two are in batching.c. The first makes `batching.objection` from the graph.
tsw_status tsw_generator_judge_rows(tsw_generator *g, const tsw_ir *ir, tsw_error *error);
// Why sequences must take turns, or NULL.
const char *tsw_generator_why_turns(tsw_generator *g);

#endif
