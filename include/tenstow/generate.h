// Token ids in, token ids out: a decoder's whole loop, for one prompt or many. Tokenizing is yours.
// scheduler.h has the same a step at a time.
#ifndef TENSTOW_GENERATE_H
#define TENSTOW_GENERATE_H

#include "tenstow/state.h"

#define TSW_DEFAULT_CHUNK_TOKENS 128
#define TSW_DEFAULT_MAX_RUNNING 32

TSW_BEGIN_DECLS

// Use it from one thread at a time.
typedef struct tsw_generator tsw_generator;

// Why a sequence ended.
typedef uint32_t tsw_finish;
enum {
    TSW_FINISH_NONE = 0,
    TSW_FINISH_STOP = 1,      // Its last token is a stop id.
    TSW_FINISH_LENGTH = 2,    // It has `max_new_tokens`.
    TSW_FINISH_CONTEXT = 3,   // The model has no position for its last token.
    TSW_FINISH_CANCELLED = 4, // By one of its callbacks.
    TSW_FINISH_FAILED = 5,
};

TSW_API const char *tsw_finish_name(tsw_finish finish); // "stop", "length" and so on.

// Zero means the default in every field but `max_new_tokens`.
typedef struct tsw_generate_options {
    uint32_t struct_size;
    uint32_t max_new_tokens;
    const int64_t *stop_ids; // Each ends the generation, as its last token. So do the folder's.
    size_t stop_count;

    // Gets each new id. Return false to end with TSW_ERR_CANCELLED; the state is then intact.
    bool (*on_token)(void *context, int64_t id);
    // Picks the next id from one position's logits, which have the model's dtype and last for this
    // call. A negative id cancels. Default: the first of the greatest, or a sample.
    int64_t (*pick)(void *context, const tsw_tensor *logits);
    void *context;

    // For the arena and the state at their largest. The prompt goes in the longest chunks that
    // fit. If none does, the result is TSW_ERR_NO_FIT before any token is generated.
    uint64_t budget_bytes;
    // Feed the prompt in chunks of at most this many tokens, even if that may change the results.
    // Default: TSW_DEFAULT_CHUNK_TOKENS where chunks are recognised as safe, and otherwise whole.
    uint32_t chunk_tokens;
    // Go on from the state instead of resetting it. The last call's last token has not been fed,
    // so start the prompt with it.
    bool resume;

    // Any of these three has tokens sampled, at a temperature of 1 unless that is given: from the
    // `top_k` likeliest, and among those from the fewest whose share reaches `top_p`.
    double temperature, top_p;
    uint32_t top_k;
    // For tsw_generate_many: the most sequences that run at once, up to 256. The rest wait.
    uint32_t max_running;
    uint64_t seed; // With the position, it decides each draw.

    // Inputs that do not follow from the ids, by their names, such as Whisper's "input_features".
    // Each goes to the encoder if that has it, and otherwise to the decoder.
    const tsw_tensor *inputs;
    size_t input_count;
    bool ignore_eos; // The folder's stop ids do not end it.
} tsw_generate_options;

// Of the last call.
typedef struct tsw_generate_stats {
    uint64_t new_tokens;
    uint64_t chunk_tokens;  // The most that went into one run.
    uint64_t state_bytes;   // The largest.
    uint64_t arena_bytes;   // The largest.
    uint64_t needed_bytes;  // With a budget: the smallest that would do.
    double prompt_seconds;  // Until the first logits.
    double decode_seconds;  // From there on, without the callbacks.
    const char *why_whole;  // Why a long prompt could not go in chunks, or NULL.
    tsw_finish finish;      // Of tsw_generate.
    uint32_t batch_rows;    // The most sequences that went into one run.
    uint64_t shared_tokens; // Of prompts, taken from another sequence and not computed.
    const char *why_turns;  // Why sequences could not go into one run, or NULL.
} tsw_generate_stats;

// One of the sequences of tsw_generate_many. Zero means what the options say.
typedef struct tsw_prompt {
    const int64_t *ids;
    size_t count;
    const tsw_tensor *inputs;
    size_t input_count;
    uint64_t seed;
    void *context;
    uint32_t max_new_tokens;

    // The results. Give `new_ids` room for `max_new_tokens`, or leave it NULL.
    tsw_finish finish;
    int64_t *new_ids;
    size_t new_count;
} tsw_prompt;

// Opens a model with the input "input_ids" and the output "logits", by its file or its folder.
// `options` may be NULL. Its `last_logits` and `keep_state` are turned on, and its `split` and
// `budget_bytes` must be zero.
TSW_API tsw_status tsw_generator_open(const char *path, const tsw_runner_options *options,
                                      tsw_generator **out_generator, tsw_error *error);
// One more generator on a model from tsw_model_open_decoder, or on any that has `keep_state`.
TSW_API tsw_status tsw_generator_create(tsw_model *model, const tsw_runner_options *options,
                                        tsw_generator **out_generator, tsw_error *error);
TSW_API void tsw_generator_destroy(tsw_generator *generator); // Accepts NULL.

// Borrowed: to reach the state, to cancel the decoder from another thread, or to set inputs for
// every sequence. The generator sets the ids, and where the model takes them "attention_mask",
// "position_ids", "cache_position", "use_cache_branch" and "num_logits_to_keep".
TSW_API tsw_runner *tsw_generator_runner(tsw_generator *generator);

// The most positions that the model's configuration or graph allows, or zero if neither says.
TSW_API uint64_t tsw_generator_context_tokens(const tsw_generator *generator);

// A model without state is given the whole sequence for each token. With an encoder that takes ids,
// as T5's does, the prompt is the encoder's, unless `inputs` has those. After an encoder, a decoder
// without a prompt starts as its configuration says.
TSW_API tsw_status tsw_generate(tsw_generator *generator, const int64_t *prompt, size_t count,
                                const tsw_generate_options *options, tsw_error *error);

// Gives each prompt the tokens that tsw_generate would, sharing the runs and the common beginnings.
// A prompt that can never be right is refused before any is run. One that fails later, or does not
// fit the budget, harms no other: the first such failure is returned at the end. A callback that
// cancels ends only its own sequence, and is no failure. The generator's own state is left alone.
TSW_API tsw_status tsw_generate_many(tsw_generator *generator, tsw_prompt *prompts, size_t count,
                                     const tsw_generate_options *options, tsw_error *error);

TSW_API const tsw_generate_stats *tsw_generator_get_stats(const tsw_generator *generator);

TSW_SIZED(tsw_generator_open, tsw_runner_options,
          (const char *path, const tsw_runner_options *options, tsw_generator **out_generator,
           tsw_error *error),
          (path, options, out_generator, error))
#define tsw_generator_open tsw_generator_open_sized
TSW_SIZED(tsw_generate, tsw_generate_options,
          (tsw_generator * generator, const int64_t *prompt, size_t count,
           const tsw_generate_options *options, tsw_error *error),
          (generator, prompt, count, options, error))
#define tsw_generate tsw_generate_sized
TSW_SIZED(tsw_generate_many, tsw_generate_options,
          (tsw_generator * generator, tsw_prompt *prompts, size_t count,
           const tsw_generate_options *options, tsw_error *error),
          (generator, prompts, count, options, error))
#define tsw_generate_many tsw_generate_many_sized
TSW_SIZED(tsw_generator_create, tsw_runner_options,
          (tsw_model * model, const tsw_runner_options *options, tsw_generator **out_generator,
           tsw_error *error),
          (model, options, out_generator, error))
#define tsw_generator_create tsw_generator_create_sized

TSW_END_DECLS
#endif
