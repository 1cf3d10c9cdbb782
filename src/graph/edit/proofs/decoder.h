// What the parts of the proof for chunks share.
#ifndef TENSTOW_GRAPH_EDIT_PROOFS_DECODER_H
#define TENSTOW_GRAPH_EDIT_PROOFS_DECODER_H

#include "graph/edit/proofs/chunks.h"

// A flow_value's note.
enum {
    NOTE_SCORES = 1, // A product, perhaps scaled, that no mask has been added to.
    NOTE_WEIGHTS,    // Zero for every key after its query.
    NOTE_PAST,       // Input N is NOTE_PAST + 2 * N. With this run's positions after it, one more.
};

// Where a key lies, for a query among the run's positions.
typedef enum key_place { KEY_IN_PAST, KEY_IN_RUN, KEY_AT_QUERY, KEY_AFTER_QUERY } key_place;

typedef struct decoder_flow {
    ir_flow flow; // First, so that one pointer is both.
    const decoder_input *inputs;
    uint32_t *input_of;        // By value: which input it is, or TSW_NO_ID.
    bool *appended;            // By input.
    ir_sym past, count, total; // Positions before the run, in it, and both.
    ir_sym query, key;         // Places in the whole sequence.
    bool zero_scores;          // Formulas take scores to be zero.
} decoder_flow;

extern const flow_proof tsw_positions_proof;

// The elements of the inputs that a generator builds.
bool tsw_decoder_element(ir_flow *flow, uint32_t value, const ir_sym *index, ir_sym *out_element);

// Infers shapes, for a first run that may take either branch. `*out_node` is an If whose branches
// are not proved to give the same for one of `outputs`, or TSW_NO_ID.
tsw_status tsw_branches_compare(ir_flow *flow, tsw_ids outputs, uint32_t *out_node,
                                tsw_error *error);

#endif
