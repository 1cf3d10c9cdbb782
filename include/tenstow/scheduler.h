// Any number of sequences on one generator, a step at a time, as a server needs them.
//
// Sequences join and leave between steps. Those that are decoding go through the model as one
// batch where that gives each the bits that it gets alone, and otherwise take turns. Prompts that
// begin alike share that part of their cache. Use a scheduler, its sequences and its generator from
// one thread at a time, and never from their own callbacks.
#ifndef TENSTOW_SCHEDULER_H
#define TENSTOW_SCHEDULER_H

#include "tenstow/generate.h"

TSW_BEGIN_DECLS

typedef struct tsw_scheduler tsw_scheduler;
typedef struct tsw_sequence tsw_sequence;

// Zero means the default in every field.
typedef struct tsw_scheduler_options {
    uint32_t struct_size;
    uint32_t max_running; // See tsw_generate_options.
    // For the arena and every cache. A sequence starts once there is room for it at its longest. It
    // fails with TSW_ERR_NO_FIT if there is none and no other is running.
    uint64_t budget_bytes;
} tsw_scheduler_options;

// Borrows `generator`, whose own state it leaves alone. `options` may be NULL.
TSW_API tsw_status tsw_scheduler_create(tsw_generator *generator,
                                        const tsw_scheduler_options *options,
                                        tsw_scheduler **out_scheduler, tsw_error *error);
TSW_API void tsw_scheduler_destroy(tsw_scheduler *scheduler); // With its sequences. Accepts NULL.

// Queues a sequence, and runs nothing. Nothing is borrowed past the call but `context`. In
// `options`, the budget, `max_running` and `resume` must be zero, and `max_new_tokens` may be: the
// prompt is then only fed, to be forked.
TSW_API tsw_status tsw_scheduler_add(tsw_scheduler *scheduler, const int64_t *prompt, size_t count,
                                     const tsw_generate_options *options,
                                     tsw_sequence **out_sequence, tsw_error *error);

// Starts the sequences that now fit, and gives each that is running one more token or one more
// chunk of its prompt. A sequence that fails is finished, and the step goes on. So the step itself
// fails only if it is cancelled, which finishes those that were in the run.
TSW_API tsw_status tsw_scheduler_step(tsw_scheduler *scheduler, tsw_error *error);

TSW_API size_t tsw_scheduler_unfinished(const tsw_scheduler *scheduler); // Step until it is zero.
// The pages that the caches hold now, with each shared one counted once.
TSW_API uint64_t tsw_scheduler_state_bytes(const tsw_scheduler *scheduler);
// Of every step so far.
TSW_API const tsw_generate_stats *tsw_scheduler_get_stats(const tsw_scheduler *scheduler);

// These two go on from all of a sequence's ids, and then from `prompt`, which may be empty. They
// take the arguments of tsw_scheduler_add, without `inputs`. A fork is a new sequence, from one
// that is past its prompt. Resuming is for one that has finished. A failure changes nothing,
// unless the system can map no more pages: `sequence` may then fail too when it next runs.
TSW_API tsw_status tsw_sequence_fork(tsw_sequence *sequence, const int64_t *prompt, size_t count,
                                     const tsw_generate_options *options, tsw_sequence **out_fork,
                                     tsw_error *error);
TSW_API tsw_status tsw_sequence_resume(tsw_sequence *sequence, const int64_t *prompt, size_t count,
                                       const tsw_generate_options *options, tsw_error *error);
// At any time between steps. A finished sequence holds its cache until then. Accepts NULL.
TSW_API void tsw_sequence_destroy(tsw_sequence *sequence);

// The ids made since its last prompt. Borrowed until the next call that changes it.
TSW_API const int64_t *tsw_sequence_tokens(const tsw_sequence *sequence, size_t *out_count);
TSW_API tsw_finish tsw_sequence_finish(const tsw_sequence *sequence);
// Why it ended with TSW_FINISH_FAILED, and otherwise NULL. `out_needed_bytes` may be NULL; after
// TSW_ERR_NO_FIT it gets a budget that would have done.
TSW_API const tsw_error *tsw_sequence_error(const tsw_sequence *sequence,
                                            uint64_t *out_needed_bytes);

TSW_SIZED(tsw_scheduler_create, tsw_scheduler_options,
          (tsw_generator * generator, const tsw_scheduler_options *options,
           tsw_scheduler **out_scheduler, tsw_error *error),
          (generator, options, out_scheduler, error))
#define tsw_scheduler_create tsw_scheduler_create_sized
TSW_SIZED(tsw_scheduler_add, tsw_generate_options,
          (tsw_scheduler * scheduler, const int64_t *prompt, size_t count,
           const tsw_generate_options *options, tsw_sequence **out_sequence, tsw_error *error),
          (scheduler, prompt, count, options, out_sequence, error))
#define tsw_scheduler_add tsw_scheduler_add_sized
TSW_SIZED(tsw_sequence_fork, tsw_generate_options,
          (tsw_sequence * sequence, const int64_t *prompt, size_t count,
           const tsw_generate_options *options, tsw_sequence **out_fork, tsw_error *error),
          (sequence, prompt, count, options, out_fork, error))
#define tsw_sequence_fork tsw_sequence_fork_sized
TSW_SIZED(tsw_sequence_resume, tsw_generate_options,
          (tsw_sequence * sequence, const int64_t *prompt, size_t count,
           const tsw_generate_options *options, tsw_error *error),
          (sequence, prompt, count, options, error))
#define tsw_sequence_resume tsw_sequence_resume_sized

TSW_END_DECLS
#endif
