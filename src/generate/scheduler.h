// The inside of a scheduler. A step admits sequences (admission.c), feeds each prompt a chunk
// (scheduler.c), and then gives the others a token (decoding.c).
#ifndef TENSTOW_GENERATE_SCHEDULER_H
#define TENSTOW_GENERATE_SCHEDULER_H

#include "generate/sequence.h"

struct tsw_scheduler {
    tsw_generator *generator;
    uint64_t budget_bytes;
    uint32_t max_running;
    // It serves tsw_generate_many, where nobody waits for single tokens. So nothing decodes while a
    // prompt is being fed, which fills the batches. And inputs last, so they are not copied.
    bool is_one_call;
    TSW_ARRAY(tsw_sequence *) sequences; // In the order in which their turns began.
    tsw_batch batch;
    uint64_t prefix_bytes;
    // An encoder found no room, and is not tried again until a sequence finishes or goes.
    bool is_full;
    uint64_t steps;
    tsw_generate_stats stats;
};

static inline bool tsw_sequence_is_running(const tsw_sequence *s) {
    return s->phase == TSW_SEQUENCE_PROMPT || s->phase == TSW_SEQUENCE_DECODING;
}

// Follows whatever may have changed a sequence. After a failure, whose message is the sequence's,
// it is finished and gives its cache back. Returns the status only if the run was cancelled.
tsw_status tsw_scheduler_settle(tsw_sequence *s, tsw_status status, tsw_error *error);
void tsw_scheduler_drop_cache(tsw_sequence *s);

// Starts the sequences that fit, in order. These fail only as tsw_scheduler_step does.
tsw_status tsw_scheduler_admit(tsw_scheduler *self, tsw_error *error);
tsw_status tsw_scheduler_decode(tsw_scheduler *self, tsw_error *error);

// Fails with TSW_ERR_NO_FIT unless the budget has room for `bytes` more.
tsw_status tsw_scheduler_check_room(const tsw_scheduler *self, uint64_t bytes, tsw_error *error);
// What a fork of the first `length` positions would hold of its own.
uint64_t tsw_fork_bytes(const tsw_state *from, int64_t length);

#endif
