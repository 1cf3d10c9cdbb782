// tsw_generate_many: a scheduler that lasts for one call.
#include <string.h>

#include "base/error.h"
#include "generate/scheduler.h"

typedef struct many_call {
    tsw_scheduler *scheduler;
    tsw_prompt *prompts;
    tsw_sequence **sequences; // By prompt. NULL once its results are given.
    size_t count;
    tsw_sequence *spare; // The last to finish, for those still waiting to share.
    size_t first_failed; // Or `count`.
    tsw_error *error;
    tsw_status failure;
} many_call;

static tsw_status add(many_call *call, size_t index, tsw_generate_options options) {
    const tsw_prompt *prompt = &call->prompts[index];
    options.struct_size = sizeof options;
    options.budget_bytes = options.max_running = 0;
    if (prompt->max_new_tokens) options.max_new_tokens = prompt->max_new_tokens;
    if (prompt->seed) options.seed = prompt->seed;
    if (prompt->context) options.context = prompt->context;
    if (prompt->input_count) {
        options.inputs = prompt->inputs;
        options.input_count = prompt->input_count;
    }
    tsw_status status = options.max_new_tokens
                            ? tsw_scheduler_add(call->scheduler, prompt->ids, prompt->count,
                                                &options, &call->sequences[index], call->error)
                            : TSW_FAIL(call->error, TSW_ERR_ARGUMENT, "max_new_tokens is 0");
    return status ? TSW_FAIL_IN(call->error, status, "prompt %zu", index) : TSW_OK;
}

static bool is_any_waiting(const tsw_scheduler *scheduler) {
    for (size_t i = 0; i < scheduler->sequences.count; i++) {
        tsw_sequence_phase phase = scheduler->sequences.items[i]->phase;
        if (phase == TSW_SEQUENCE_QUEUED || phase == TSW_SEQUENCE_PREPARED) return true;
    }
    return false;
}

static void collect(many_call *call, size_t index) {
    tsw_sequence *s = call->sequences[index];
    tsw_prompt *prompt = &call->prompts[index];
    const int64_t *ids = tsw_sequence_tokens(s, &prompt->new_count);
    if (prompt->new_ids) memcpy(prompt->new_ids, ids, prompt->new_count * sizeof *ids);
    prompt->finish = s->finish;
    if (s->finish == TSW_FINISH_FAILED && index < call->first_failed) {
        call->first_failed = index;
        call->failure =
            tsw_error_set(call->error, s->error.status, "prompt %zu: %s", index, s->error.message);
    }
    call->sequences[index] = NULL;
    if (!s->finish || !s->regular || !is_any_waiting(call->scheduler)) {
        tsw_sequence_destroy(s);
        return;
    }
    tsw_sequence_destroy(call->spare);
    call->spare = s;
    s->is_spare = true;
}

static tsw_status run(many_call *call) {
    const tsw_watch *watch = &call->scheduler->generator->decoder.runner->context->watch;
    while (tsw_scheduler_unfinished(call->scheduler)) {
        if (watch->keep_going && !watch->keep_going(watch->context))
            return TSW_FAIL(call->error, TSW_ERR_CANCELLED, "the generation was cancelled");
        TSW_TRY(tsw_scheduler_step(call->scheduler, call->error));
        for (size_t i = 0; i < call->count; i++)
            if (call->sequences[i] && call->sequences[i]->finish) collect(call, i);
    }
    return call->failure;
}

#undef tsw_generate_many
tsw_status tsw_generate_many(tsw_generator *generator, tsw_prompt *prompts, size_t count,
                             const tsw_generate_options *options, tsw_error *error) {
    tsw_generate_options given;
    TSW_TRY(TSW_OPTIONS_READ(&given, resume, options, error));
    for (size_t i = 0; i < count; i++) prompts[i].new_count = prompts[i].finish = 0;
    many_call call = {.prompts = prompts, .count = count, .first_failed = count, .error = error};
    tsw_scheduler_options shared = {.max_running = given.max_running,
                                    .budget_bytes = given.budget_bytes};
    // Sequences with inputs of their own share nothing, and would only hold more at once.
    if (!shared.max_running && !tsw_generator_is_self_contained(generator)) shared.max_running = 1;
    TSW_TRY(tsw_scheduler_create(generator, &shared, &call.scheduler, error));
    call.scheduler->is_one_call = true;
    call.sequences = TSW_NEW(&generator->allocator, tsw_sequence *, count);
    tsw_status status = call.sequences ? TSW_OK : tsw_no_memory(error);
    for (size_t i = 0; i < count && !status; i++) status = add(&call, i, given);
    if (!status) status = run(&call);

    call.first_failed = 0; // The message stands.
    for (size_t i = count; call.sequences && i-- > 0;)
        if (call.sequences[i]) collect(&call, i);
    generator->stats = call.scheduler->stats;
    tsw_scheduler_destroy(call.scheduler);
    tsw_free(&generator->allocator, (void *)call.sequences);
    return status;
}
