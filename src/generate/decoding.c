// Gives each sequence that is decoding its next token, in one run if it can.
//
// Which kernel an engine chooses can depend on the number of rows and on the longest of them. So
// the first time that a batch has so many rows and so much room, its shortest row is also run
// alone. If any bit of the logits differs, the sequences take turns from then on. A run only writes
// the position that it adds, and nothing is counted until it is accepted, so it can be made again.
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "generate/scheduler.h"
#include "system/clock.h"

typedef struct group {
    tsw_sequence *members[TSW_MOST_ROWS];
    size_t count;
} group;

static tsw_status take_turns(const group *g, tsw_error *error) {
    for (size_t i = 0; i < g->count; i++) {
        tsw_sequence *s = g->members[i];
        TSW_TRY(tsw_scheduler_settle(s, tsw_sequence_advance(s, &s->error), error));
    }
    return TSW_OK;
}

// Puts the members in the order of their rows.
static bool arrange(tsw_scheduler *self, group *g) {
    tsw_state *states[TSW_MOST_ROWS];
    group given = *g;
    for (size_t i = 0; i < g->count; i++) {
        states[i] = g->members[i]->state;
        if (tsw_state_check_unspoiled(states[i], NULL)) return false; // It fails by itself.
    }
    if (tsw_batch_arrange(&self->batch, self->generator->model, states, g->count, NULL))
        return false;
    for (size_t i = 0; i < g->count; i++)
        g->members[tsw_batch_find(&self->batch, states[i])] = given.members[i];
    return true;
}

static tsw_status run_rows(tsw_scheduler *self, const group *g, tsw_error *error) {
    int64_t ids[TSW_MOST_ROWS], pasts[TSW_MOST_ROWS];
    for (size_t row = 0; row < g->count; row++) {
        const tsw_sequence *s = g->members[row];
        ids[row] = s->ids.items[s->fed];
        pasts[row] = tsw_sequence_past(s);
    }
    tsw_addition step = {ids, pasts, g->count, 1, NULL};
    TSW_TRY(tsw_decoder_run(&self->generator->decoder, self->batch.state, &step, error));
    tsw_sequence_note_run(*g->members);
    return TSW_OK;
}

// Runs the shortest row alone, and keeps its logits. It is otherwise as it was before.
static tsw_status try_alone(const group *g, size_t *out_row, tsw_error *error) {
    size_t row = 0;
    for (size_t i = 1; i < g->count; i++)
        if (tsw_sequence_past(g->members[i]) < tsw_sequence_past(g->members[row])) row = i;
    tsw_sequence *s = g->members[ *out_row = row];
    tsw_tensor logits;
    size_t fed = s->fed;
    int64_t past = tsw_sequence_past(s);
    tsw_status status = tsw_sequence_run(s, 1, &logits, error);
    s->fed = fed;
    tsw_batch_set_length(s->state, past);
    return status ? status : tsw_sequence_keep_logits(s, &logits, error);
}

// TSW_ERR_MISMATCH if the batch is not to be trusted.
static tsw_status run_and_check(tsw_scheduler *self, const group *g, tsw_error *error) {
    tsw_batching *batching = &self->generator->batching;
    tsw_tensor together;
    size_t row;
    tsw_status status = try_alone(g, &row, error);
    tsw_tensor *alone = &g->members[row]->logits;
    if (!status) status = run_rows(self, g, error);
    if (!status)
        status = tsw_logits_of_row(tsw_decoder_logits(&self->generator->decoder), row, g->count,
                                   &together, error);
    if (!status && (!tsw_shape_equal(&alone->shape, &together.shape) ||
                    memcmp(tsw_span_address(alone->storage), tsw_span_address(together.storage),
                           tsw_tensor_bytes(alone)) != 0)) {
        (void)snprintf(batching->objection.text, sizeof batching->objection.text,
                       "the engine gave a sequence other logits in a batch of %zu than alone",
                       g->count);
        self->stats.why_turns = batching->objection.text;
        status = TSW_ERR_MISMATCH;
    }
    if (!status) batching->checked_room[g->count] = self->batch.room;
    tsw_tensor_release(alone);
    return status;
}

static tsw_status accept_rows(tsw_scheduler *self, const group *g, tsw_error *error) {
    // A sequence that fails gives its cache back, and the run's outputs may go with that.
    tsw_status statuses[TSW_MOST_ROWS];
    const tsw_tensor *all = tsw_decoder_logits(&self->generator->decoder);
    for (size_t row = 0; row < g->count; row++) {
        tsw_sequence *s = g->members[row];
        tsw_tensor logits;
        tsw_batch_set_length(s->state, tsw_sequence_past(s) + 1);
        s->fed++;
        statuses[row] = tsw_logits_of_row(all, row, g->count, &logits, &s->error);
        if (!statuses[row]) statuses[row] = tsw_sequence_accept(s, &logits, &s->error);
    }
    self->stats.batch_rows = TSW_MAX(self->stats.batch_rows, (uint32_t)g->count);
    for (size_t row = 0; row < g->count; row++)
        TSW_TRY(tsw_scheduler_settle(g->members[row], statuses[row], error));
    return TSW_OK;
}

// A batch can fail where its rows alone would not, as for lack of memory.
static tsw_status recover(const group *g, const tsw_error *cause, tsw_status status,
                          tsw_error *error) {
    group rest = {0};
    for (size_t row = 0; row < g->count; row++) {
        tsw_sequence *s = g->members[row];
        if (status != TSW_ERR_CANCELLED && !tsw_batch_evicts(s->state)) {
            rest.members[rest.count++] = s;
            continue;
        }
        s->error = *cause;
        (void)tsw_scheduler_settle(s, status, error);
    }
    return status == TSW_ERR_CANCELLED ? status : take_turns(&rest, error);
}

static tsw_status decode_together(tsw_scheduler *self, group *g, tsw_error *error) {
    double start = tsw_clock_seconds(CLOCK_MONOTONIC);
    if (!arrange(self, g) || g->count == 1) return take_turns(g, error);
    bool is_checked = self->generator->batching.checked_room[g->count] >= self->batch.room;
    for (size_t row = 0; row < g->count; row++) {
        const tsw_sequence *s = g->members[row];
        // A run that evicts cannot be made again, and an id that the model lacks would fail all.
        if ((!is_checked && tsw_batch_evicts(s->state)) || s->is_doubtful)
            return take_turns(g, error);
    }
    tsw_error cause = {0};
    tsw_status status = is_checked ? run_rows(self, g, &cause) : run_and_check(self, g, &cause);
    self->stats.decode_seconds += tsw_clock_seconds(CLOCK_MONOTONIC) - start;
    return status ? recover(g, &cause, status, error) : accept_rows(self, g, error);
}

tsw_status tsw_scheduler_decode(tsw_scheduler *self, tsw_error *error) {
    group g = {0};
    for (size_t i = 0; i < self->sequences.count; i++) {
        tsw_sequence *s = self->sequences.items[i];
        if (s->phase == TSW_SEQUENCE_DECODING && s->last_step != self->steps)
            g.members[g.count++] = s;
    }
    if (!g.count) return TSW_OK;
    if (g.count == 1 && tsw_batch_find(&self->batch, g.members[0]->state) == TSW_MOST_ROWS)
        return take_turns(&g, error);
    self->stats.why_turns = tsw_generator_why_turns(self->generator);
    return self->stats.why_turns ? take_turns(&g, error) : decode_together(self, &g, error);
}
