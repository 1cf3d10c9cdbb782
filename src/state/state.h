// The inside of a sequence: each pair's bytes from run to run.
//
// An engine writes an output in our buffer only if we give it the output's shape beforehand, and
// declared shapes cannot be trusted. So each pair has a rule for its next shape, which the graph
// suggests or a run has shown. The rule and the graph decide its scheme: see schemes.h.
#ifndef TENSTOW_STATE_STATE_H
#define TENSTOW_STATE_STATE_H

#include "memory/buffer.h"
#include "run/context.h"
#include "tenstow/sequence.h"

typedef enum tsw_shape_rule {
    TSW_RULE_NONE,
    TSW_RULE_SAME,
    TSW_RULE_APPENDS, // It gains the run's positions.
} tsw_shape_rule;

typedef struct tsw_state_slot {
    const tsw_pair *pair;
    struct tsw_state_slot *head; // The first of its chain, or itself.
    tsw_growing current, spare;
    tsw_growing retired; // The last run's output, if the slot has since been set or reset.
    tsw_shape shape;     // Of the contents.
    int64_t room;        // The extent that the pair's axis has in `current`.
    bool has_contents;   // Zeros that no run has accepted do not count: the batch size may change.
    tsw_shape_rule rule;
    bool confirmed; // A run has borne the rule out.

    // During a run:
    tsw_state_scheme scheme; // TSW_STATE_NONE if the caller has set the input.
    tsw_growing *target;     // Where the output goes, or NULL if the engine allocates it.
    tsw_growing *vacant;     // In a head: what the next of its chain may overwrite.
    tsw_shape next;
} tsw_state_slot;

// | From        | To                    | When                                                  |
// | READY       | GUESSING, OVERWRITING | A run places its outputs, unless it only copies them. |
// | GUESSING    | READY                 | The run ends. If it failed, it is tried with copies.  |
// | OVERWRITING | READY                 | The run succeeds, or never starts.                    |
// | OVERWRITING | SPOILED               | The run fails.                                        |
// | any         | SPOILED               | Storing or moving the contents fails half-way.        |
// | SPOILED     | READY                 | A reset.                                              |
typedef enum tsw_state_phase {
    TSW_PHASE_READY,
    TSW_PHASE_GUESSING,    // Outputs have shapes from the rules, and the inputs are safe.
    TSW_PHASE_OVERWRITING, // Outputs are going where inputs are.
    TSW_PHASE_SPOILED,
} tsw_state_phase;

struct tsw_state {
    tsw_memory memory;
    const tsw_registry *registry;
    const tsw_pairs *pairs;
    tsw_state_slot *slots; // One for each pair.
    tsw_state_phase phase;
    int64_t length;
    int64_t positions;               // That the run in progress adds.
    tsw_context *context;            // That ran it last, whose outputs may be views of its buffers.
    struct tsw_rehearsal *rehearsal; // NULL unless it only pretends: see rehearsal.h.
    struct tsw_prefix *prefix;       // Holds its first `shared` positions: see paged.h.
    int64_t shared;
};

// Gives NULL for a model without pairs. Borrows `model`.
tsw_status tsw_state_create(const tsw_model *model, const tsw_allocator *allocator,
                            tsw_state **out_state, tsw_error *error);
void tsw_state_destroy(tsw_state *state); // Before any context that has run it. Accepts NULL.

// In place of tsw_context_run. It is in run.c.
tsw_status tsw_state_run(tsw_state *state, tsw_context *context, tsw_error *error);

tsw_status tsw_state_check_unspoiled(const tsw_state *state, tsw_error *error);
bool tsw_state_can_cut(const tsw_state *state); // Whether it holds each of its positions apart.

#endif
