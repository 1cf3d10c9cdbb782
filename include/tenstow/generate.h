// Token ids in, token ids out: a decoder's whole loop, for one sequence. Tokenizing is yours.
#ifndef TENSTOW_GENERATE_H
#define TENSTOW_GENERATE_H

#include "tenstow/state.h"

#define TSW_DEFAULT_CHUNK_TOKENS 128

TSW_BEGIN_DECLS

// Use it from one thread at a time.
typedef struct tsw_generator tsw_generator;

// Zero means the default in every field but `max_new_tokens`.
typedef struct tsw_generate_options {
    uint32_t struct_size;
    uint32_t max_new_tokens;
    const int64_t *stop_ids; // Each ends the generation, as its last token.
    size_t stop_count;

    // Gets each new id. Return false to end with TSW_ERR_CANCELLED; the state is then intact.
    bool (*on_token)(void *context, int64_t id);
    // Picks the next id from one position's logits, which have the model's dtype and last for this
    // call. A negative id cancels. Default: the first of the greatest.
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
} tsw_generate_options;

// Of the last call.
typedef struct tsw_generate_stats {
    uint64_t new_tokens;
    uint64_t chunk_tokens; // The most that went into one run.
    uint64_t state_bytes;
    uint64_t arena_bytes;  // The largest.
    uint64_t needed_bytes; // With a budget: the smallest that would do.
    double prompt_seconds; // Until the first logits.
    double decode_seconds; // From there on, without the callbacks.
    const char *why_whole; // Why a long prompt could not go in chunks, or NULL.
} tsw_generate_stats;

// Opens a model with the input "input_ids" and the output "logits". `options` may be NULL. Its
// `last_logits` and `keep_state` are turned on, and its `split` and `budget_bytes` must be zero.
TSW_API tsw_status tsw_generator_open(const char *path, const tsw_runner_options *options,
                                      tsw_generator **out_generator, tsw_error *error);
// One more generator on an open model, which needs `keep_state` and gains from `last_logits`.
TSW_API tsw_status tsw_generator_create(tsw_model *model, const tsw_runner_options *options,
                                        tsw_generator **out_generator, tsw_error *error);
TSW_API void tsw_generator_destroy(tsw_generator *generator); // Accepts NULL.

// Borrowed: to reach the state, to cancel from another thread, or to set inputs such as an
// encoder's output. The generator sets the ids, and where the model takes them "attention_mask",
// "position_ids", "cache_position", "use_cache_branch" and "num_logits_to_keep".
TSW_API tsw_runner *tsw_generator_runner(tsw_generator *generator);

// A model without state is given the whole sequence for each token.
TSW_API tsw_status tsw_generate(tsw_generator *generator, const int64_t *prompt, size_t count,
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
TSW_SIZED(tsw_generator_create, tsw_runner_options,
          (tsw_model * model, const tsw_runner_options *options, tsw_generator **out_generator,
           tsw_error *error),
          (model, options, out_generator, error))
#define tsw_generator_create tsw_generator_create_sized

TSW_END_DECLS
#endif
