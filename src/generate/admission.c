// Decides when a sequence starts, and whose cache it starts from.
//
// A running sequence has its longest cache set aside from the start, so none is ever stopped for
// lack of room. Sequences start in order. One is passed over only while it waits for another to
// compute the beginning that they have in common.
#include "base/error.h"
#include "generate/scheduler.h"
#include "memory/refusal.h"

// What the running sequences may come to, and what the others hold.
typedef struct commitment {
    uint64_t state_bytes, arena_bytes, row_bytes;
    size_t rows;
} commitment;

// `shared` of its positions are in prefixes.
static void commit(commitment *c, const tsw_sequence *s, int64_t shared) {
    c->state_bytes += tsw_state_is_paged(s->state)
                          ? tsw_paged_bytes(s->state, tsw_sequence_most_positions(s), shared) +
                                tsw_inputs_bytes(&s->inputs)
                          : s->footprint.state_bytes;
    // It will keep its logits, which a run of one token has room for.
    if (!s->options.max_new_tokens) c->state_bytes += s->footprint.row_bytes;
    c->arena_bytes = TSW_MAX(c->arena_bytes, s->footprint.arena_bytes);
    c->row_bytes = TSW_MAX(c->row_bytes, s->footprint.row_bytes);
    c->rows++;
}

static uint64_t held_bytes(const tsw_sequence *s) {
    return tsw_state_own_bytes(s->state) + tsw_sequence_tensor_bytes(s);
}

static commitment survey(const tsw_scheduler *self, const tsw_sequence *except) {
    commitment c = {.state_bytes = self->prefix_bytes};
    for (size_t i = 0; i < self->sequences.count; i++) {
        const tsw_sequence *s = self->sequences.items[i];
        if (tsw_sequence_is_running(s))
            commit(&c, s, s->state ? s->state->shared : 0);
        else if (s != except)
            c.state_bytes += held_bytes(s);
    }
    return c;
}

static uint64_t total_bytes(const tsw_scheduler *self, commitment c) {
    size_t rows = c.rows > 1 && !tsw_generator_why_turns(self->generator) ? c.rows : 1;
    return c.state_bytes + TSW_MAX(c.arena_bytes, rows * c.row_bytes);
}

uint64_t tsw_scheduler_state_bytes(const tsw_scheduler *scheduler) {
    uint64_t bytes = scheduler->prefix_bytes;
    for (size_t i = 0; i < scheduler->sequences.count; i++)
        bytes += held_bytes(scheduler->sequences.items[i]);
    return bytes;
}

static tsw_status refuse(const tsw_scheduler *self, uint64_t needed_bytes, tsw_error *error) {
    tsw_error_over_budget(error, "the sequence", self->budget_bytes, needed_bytes);
    tsw_error_append(error, ", with the %s that other sequences hold",
                     tsw_size_label(tsw_scheduler_state_bytes(self)).text);
    return TSW_ERR_NO_FIT;
}

tsw_status tsw_scheduler_check_room(const tsw_scheduler *self, uint64_t bytes, tsw_error *error) {
    if (!self->budget_bytes) return TSW_OK;
    bytes += total_bytes(self, survey(self, NULL));
    return bytes <= self->budget_bytes ? TSW_OK : refuse(self, bytes, error);
}

uint64_t tsw_fork_bytes(const tsw_state *from, int64_t length) {
    return tsw_state_is_paged(from)
               ? tsw_paged_bytes(from, length, tsw_state_shareable(from, length))
               : tsw_state_bytes(from);
}

typedef struct donation {
    tsw_sequence *donor; // NULL if there is none.
    size_t length;
} donation;

// The whole chunks that both feed alike. The last of `s` must be run, for its logits.
static size_t common_length(const tsw_sequence *s, const tsw_sequence *other) {
    if (s->regular_chunk != other->regular_chunk) return 0;
    size_t most = TSW_MIN(TSW_MIN(s->regular, other->regular), s->prompt_end - 1), length = 0;
    while (length < most && s->ids.items[length] == other->ids.items[length]) length++;
    return length - length % s->regular_chunk;
}

static donation find_donor(const tsw_scheduler *self, const tsw_sequence *s) {
    donation best = {0};
    for (size_t i = 0; s->regular && !s->fed && i < self->sequences.count; i++) {
        tsw_sequence *other = self->sequences.items[i];
        if (!other->state || tsw_state_check_unspoiled(other->state, NULL)) continue;
        size_t length = other->fed || tsw_sequence_is_running(other) ? common_length(s, other) : 0;
        bool is_sooner = length == best.length && length && best.donor->fed < length;
        if ((length > best.length || is_sooner) &&
            (other->fed <= length || tsw_state_can_cut(other->state)))
            best = (donation){other, length};
    }
    return best;
}

static bool drop_spares(tsw_scheduler *self) {
    bool dropped = false;
    for (size_t i = 0; i < self->sequences.count; i++) {
        tsw_sequence *s = self->sequences.items[i];
        if (!s->is_spare || !s->fed) continue;
        tsw_scheduler_drop_cache(s);
        dropped = true;
    }
    return dropped;
}

typedef enum verdict { STARTED, FOLLOWS, WAITS, FAILED } verdict;

static verdict prepare(tsw_scheduler *self, tsw_sequence *s) {
    commitment others = self->budget_bytes ? survey(self, s) : (commitment){0};
    uint64_t taken = total_bytes(self, others), budget = self->budget_bytes;
    if (self->is_full && others.rows) return WAITS;
    uint64_t room = !budget ? 0 : budget > taken ? budget - taken : 1;
    tsw_status status = tsw_sequence_prepare(s, budget, room, &s->error);
    if (!status) return STARTED;
    if (status != TSW_ERR_NO_FIT || s->footprint.needed_bytes > budget) return FAILED;
    if (drop_spares(self)) return prepare(self, s);
    self->is_full = others.rows;
    if (!others.rows) s->footprint.needed_bytes += taken;
    return others.rows ? WAITS : FAILED;
}

static verdict start(tsw_scheduler *self, tsw_sequence *s) {
    donation gift = find_donor(self, s);
    if (gift.donor && gift.donor->fed < gift.length) return FOLLOWS;
    int64_t length = (int64_t)gift.length;
    if (self->budget_bytes) {
        commitment c = survey(self, s);
        int64_t shared = gift.donor ? tsw_state_shareable(gift.donor->state, length)
                         : s->state ? s->state->shared
                                    : 0;
        commit(&c, s, shared);
        uint64_t needed = total_bytes(self, c);
        if (needed > self->budget_bytes) {
            if (c.rows > 1) return WAITS;
            if (drop_spares(self)) return start(self, s);
            refuse(self, s->footprint.needed_bytes = needed, &s->error);
            return FAILED;
        }
    }
    if (gift.donor) {
        if (tsw_state_fork(s->state, gift.donor->state, length, &self->prefix_bytes, &s->error))
            return FAILED;
        s->fed = gift.length;
        self->stats.shared_tokens += gift.length;
    }
    tsw_batch_remove(&self->batch, s->state, true);
    s->phase = TSW_SEQUENCE_PROMPT;
    return STARTED;
}

tsw_status tsw_scheduler_admit(tsw_scheduler *self, tsw_error *error) {
    size_t places = self->max_running;
    for (size_t i = 0; i < self->sequences.count; i++)
        places -= tsw_sequence_is_running(self->sequences.items[i]);
    for (size_t i = 0; places && i < self->sequences.count; i++) {
        tsw_sequence *s = self->sequences.items[i];
        if (s->phase != TSW_SEQUENCE_QUEUED && s->phase != TSW_SEQUENCE_PREPARED) continue;
        verdict v = s->phase == TSW_SEQUENCE_QUEUED ? prepare(self, s) : STARTED;
        if (v == STARTED) v = start(self, s);
        self->stats.needed_bytes = TSW_MAX(self->stats.needed_bytes, s->footprint.needed_bytes);
        if (v == WAITS) break;
        if (v == FAILED)
            TSW_TRY(tsw_scheduler_settle(s, s->error.status, error));
        else
            places--;
    }
    if (!self->budget_bytes) return TSW_OK;
    uint64_t taken = survey(self, NULL).state_bytes;
    for (size_t i = 0; i < self->sequences.count; i++)
        self->sequences.items[i]->arena_limit =
            self->budget_bytes > taken ? self->budget_bytes - taken : 1;
    return TSW_OK;
}
