// A proof that a decoder gives a prompt in chunks the last logits and the cache that it gives the
// prompt whole, apart from rounding.
//
// It takes one thing on trust, as the model's author does: scores are small beside a mask's
// filling, which is -10,000 or less, so a hidden position gets a weight of exactly zero.
#ifndef TENSTOW_GRAPH_EDIT_PROOFS_CHUNKS_H
#define TENSTOW_GRAPH_EDIT_PROOFS_CHUNKS_H

#include "graph/edit/proofs/flow.h"

// What a run of one sequence gives an input.
typedef enum decoder_feed {
    FEED_SAME,      // Something that is the same in every run.
    FEED_TOKENS,    // One for each new position, on the last axis.
    FEED_POSITIONS, // Their numbers.
    FEED_MASK,      // Ones, for every position so far.
    FEED_ONE,
    FEED_HAS_PAST, // Whether there are earlier positions.
    FEED_PAST,     // What `present` was in the run before.
} decoder_feed;

// One for each input of the main graph.
typedef struct decoder_input {
    decoder_feed feed;
    tsw_shape shape;  // TSW_ANY for an extent that is not known. That of `axis` is unused.
    int32_t axis;     // That counts positions, or -1.
    uint32_t present; // A value.
} decoder_input;

// Conditions on a run, over the number of positions before it and in it.
typedef struct chunk_conditions {
    ir_forecast forecast;
    ir_sym past, count;
} chunk_conditions;

typedef struct chunks_proof {
    ir_objection objection;
    chunk_conditions conditions[2]; // The second are those of a branch for the first run, if any.
} chunks_proof;

// Fails only for lack of memory. Release the proof even then.
tsw_status tsw_chunks_prove(const tsw_ir *ir, const decoder_input *inputs, uint32_t logits,
                            const tsw_allocator *allocator, chunks_proof *out_proof,
                            tsw_error *error);
void tsw_chunks_release(chunks_proof *proof);

// A proof holds if neither the whole prompt nor any chunk breaks a condition. Sets `*out_node` to
// the node whose condition a run breaks, or to TSW_NO_ID.
tsw_status tsw_chunks_check(const chunks_proof *proof, int64_t past, int64_t count,
                            uint32_t *out_node, tsw_error *error);

#endif
