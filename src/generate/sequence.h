// The inside of a sequence: its ids, its state and what it was asked for.
//
// A *turn* is one prompt and the tokens that follow it. Every choice that can change a bit of the
// logits, such as where the prompt is cut into chunks, is made from the sequence alone.
#ifndef TENSTOW_GENERATE_SEQUENCE_H
#define TENSTOW_GENERATE_SEQUENCE_H

#include "generate/generator.h"

// | From     | To       | When                                                          |
// | FINISHED | QUEUED   | A turn begins.                                                |
// | QUEUED   | PREPARED | The encoder has run, and the chunk and footprint are known.   |
// | PREPARED | PROMPT   | There is room for it.                                         |
// | PROMPT   | DECODING | It has the first token of the turn.                           |
// | any      | FINISHED | For one of the reasons in tsw_finish.                         |
typedef enum tsw_sequence_phase {
    TSW_SEQUENCE_FINISHED,
    TSW_SEQUENCE_QUEUED,
    TSW_SEQUENCE_PREPARED,
    TSW_SEQUENCE_PROMPT,
    TSW_SEQUENCE_DECODING,
} tsw_sequence_phase;

struct tsw_sequence {
    tsw_generator *generator;
    tsw_scheduler *scheduler;  // NULL for the generator's own.
    tsw_generate_stats *stats; // Its scheduler's or its generator's.
    tsw_state *state;          // NULL if the model keeps none, or before it is first prepared.
    tsw_sequence_phase phase;
    tsw_finish finish;
    tsw_error error;

    tsw_token_ids ids;
    size_t fed;                      // Of the ids. The state may hold others before them.
    size_t prompt_begin, prompt_end; // What this turn feeds as its prompt.
    bool restarts;                   // Its state is to be reset, once the call has been checked.
    bool is_doubtful;                // Its last id is from `pick`, and beyond the logits.
    bool is_fresh;                   // This is its first turn, or goes on from one that only fed.
    tsw_generate_options options;    // Without its arrays.
    tsw_token_ids stops;
    tsw_inputs sources, inputs; // For the encoder until it has run, and for the decoder.
    bool copies_inputs;
    // Of its last id, until a token is picked: from the starter, or from a turn that picked none.
    tsw_tensor logits;

    size_t chunk;
    tsw_footprint footprint; // With a budget.
    bool is_planned;         // The arena has a plan for its longest chunk.
    uint64_t arena_limit;    // What a budget leaves for the arena, or zero.
    // Its first `regular` ids go into the state in full chunks of `regular_chunk`, from nothing but
    // those ids. Any sequence that does the same gets the same bits.
    size_t regular, regular_chunk;
    bool is_spare;      // Finished, and kept only in case another can share its beginning.
    uint64_t last_step; // Of its scheduler: the one in which it last ran.
};

// A finished sequence without ids or state. NULL when out of memory.
tsw_sequence *tsw_sequence_create(tsw_generator *generator);
void tsw_sequence_free(tsw_sequence *sequence); // But not its state. Accepts NULL.

// Begins a turn after the ids that it has. A failure leaves it as it was, but for its inputs.
tsw_status tsw_sequence_begin(tsw_sequence *s, const int64_t *prompt, size_t count,
                              const tsw_generate_options *options, tsw_error *error);
// Runs what comes before the decoder, in `room_bytes`, and chooses chunks for `budget_bytes`. Both
// are zero without a budget. After TSW_ERR_NO_FIT, the footprint has `needed_bytes`.
tsw_status tsw_sequence_prepare(tsw_sequence *s, uint64_t budget_bytes, uint64_t room_bytes,
                                tsw_error *error);
// Feeds it alone one chunk or token, and picks the next token if that was the last.
tsw_status tsw_sequence_advance(tsw_sequence *s, tsw_error *error);
// The two halves of that, for a batch. The second is for when all of its ids are fed.
tsw_status tsw_sequence_run(tsw_sequence *s, size_t count, tsw_tensor *out_logits,
                            tsw_error *error);
tsw_status tsw_sequence_accept(tsw_sequence *s, const tsw_tensor *logits, tsw_error *error);
void tsw_sequence_end(tsw_sequence *s, tsw_finish finish);
tsw_status tsw_sequence_keep_logits(tsw_sequence *s, const tsw_tensor *logits, tsw_error *error);
// What it owns beside its state: inputs and logits.
uint64_t tsw_sequence_tensor_bytes(const tsw_sequence *s);
// After a run of the decoder: keeps the arena within the limit, and notes its size.
void tsw_sequence_note_run(const tsw_sequence *s);

// The positions before the ids that it has not fed, and those that this turn can take it to.
int64_t tsw_sequence_past(const tsw_sequence *s);
int64_t tsw_sequence_most_positions(const tsw_sequence *s);

// In chunks.c: sets `chunk`, and with a budget `footprint`.
tsw_status tsw_sequence_choose_chunk(tsw_sequence *s, uint64_t budget_bytes, tsw_error *error);

// These are in encoding.c.

// Takes in `options->inputs`. If the prompt is the encoder's, it makes `*count` zero.
tsw_status tsw_sequence_take_inputs(tsw_sequence *s, const int64_t *prompt, size_t *count,
                                    const tsw_generate_options *options, tsw_error *error);
// Runs the encoder and the starter, if the model has them and they have not run.
tsw_status tsw_sequence_encode(tsw_sequence *s, uint64_t room_bytes, tsw_error *error);
tsw_status tsw_inputs_share(tsw_generator *g, tsw_inputs *to, const tsw_inputs *from,
                            tsw_error *error);
uint64_t tsw_inputs_bytes(const tsw_inputs *inputs); // Of those that it owns.
void tsw_inputs_drop(tsw_inputs *inputs, bool keep_owned);

#endif
