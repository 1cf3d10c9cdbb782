#include "state/batch.h"

#include <assert.h>

#include "base/arith.h"
#include "base/error.h"
#include "state/schemes.h"

size_t tsw_batch_find(const tsw_batch *batch, const tsw_state *state) {
    for (size_t row = 0; state && row < batch->capacity; row++)
        if (batch->rows[row] == state) return row;
    return TSW_MOST_ROWS;
}

static void spoil(tsw_state *state) {
    tsw_state_reset(state);
    state->phase = TSW_PHASE_SPOILED;
}

static void take_out(tsw_state *state) {
    for (tsw_state_slot *slot = state->slots; slot < state->slots + state->pairs->count; slot++)
        if (slot->current.kind == TSW_GROWING_LENT &&
            tsw_paged_move(state, slot, NULL, tsw_in_place_room(slot->pair, state->length), NULL))
            spoil(state);
}

void tsw_batch_release(tsw_batch *batch) {
    tsw_state_destroy(batch->state);
    *batch = (tsw_batch){0};
}

void tsw_batch_remove(tsw_batch *batch, tsw_state *state, bool keep) {
    size_t row = tsw_batch_find(batch, state);
    if (!keep) tsw_state_reset(state);
    if (row == TSW_MOST_ROWS) return;
    take_out(state);
    batch->rows[row] = NULL;
    for (row = 0; row < batch->capacity; row++)
        if (batch->rows[row]) return;
    tsw_batch_release(batch);
}

// A state with buffers for `capacity` rows like `model_row`. They cost nothing until written.
static tsw_status create_rows(const tsw_model *model, const tsw_state *model_row, size_t capacity,
                              int64_t room, tsw_state **out_state, tsw_error *error) {
    tsw_state *state;
    TSW_TRY(tsw_state_create(model, &model_row->memory.allocator, &state, error));
    tsw_status status = TSW_OK;
    for (uint32_t i = 0; i < state->pairs->count && !status; i++) {
        tsw_state_slot *slot = &state->slots[i];
        slot->shape = tsw_shape_with_extent(model_row->slots[i].shape, 0, (int64_t)capacity);
        slot->room = tsw_in_place_room(slot->pair, room);
        slot->has_contents = slot->confirmed = true;
        tsw_shape shape = tsw_slot_shape_with_room(slot);
        status = tsw_slot_grow(state, slot->pair, &slot->current, &shape, error);
    }
    if (status)
        tsw_state_destroy(state);
    else
        *out_state = state;
    return status;
}

static tsw_status put_in(const tsw_batch *batch, size_t row, tsw_error *error) {
    tsw_state *state = batch->rows[row];
    for (uint32_t i = 0; i < state->pairs->count; i++) {
        const tsw_state_slot *all = &batch->state->slots[i];
        uint64_t bytes = all->current.used_bytes / batch->capacity;
        tsw_growing target = tsw_growing_lend(&all->current, row * bytes, bytes);
        if (tsw_span_address(target.span) != tsw_span_address(state->slots[i].current.span))
            TSW_TRY(tsw_paged_move(state, &state->slots[i], &target, all->room, error));
    }
    return TSW_OK;
}

static bool is_among(tsw_state *const *states, size_t count, const tsw_state *state) {
    for (size_t i = 0; i < count; i++)
        if (states[i] == state) return true;
    return false;
}

// Members that are already among the first `count` rows stay, and the rest fill the gaps.
static void assign_rows(tsw_batch *batch, tsw_state *const *states, size_t count) {
    for (size_t row = count; row < TSW_MOST_ROWS; row++) batch->rows[row] = NULL;
    for (size_t i = 0, gap = 0; i < count; i++) {
        if (is_among(batch->rows, count, states[i])) continue;
        while (batch->rows[gap]) gap++;
        batch->rows[gap] = states[i];
    }
}

static void describe_rows(tsw_state *state, size_t count, int64_t longest) {
    for (tsw_state_slot *slot = state->slots; slot < state->slots + state->pairs->count; slot++)
        slot->shape.dims[0] = (int64_t)count;
    tsw_batch_set_length(state, longest);
}

tsw_status tsw_batch_arrange(tsw_batch *batch, const tsw_model *model, tsw_state *const *states,
                             size_t count, tsw_error *error) {
    assert(count && count <= TSW_MOST_ROWS);
    for (size_t row = 0; row < batch->capacity; row++)
        if (batch->rows[row] && !is_among(states, count, batch->rows[row]))
            tsw_batch_remove(batch, batch->rows[row], true);
    int64_t longest = 0;
    for (size_t i = 0; i < count; i++) longest = TSW_MAX(longest, states[i]->length);
    int64_t room = (int64_t)tsw_round_up((uint64_t)longest + 1, TSW_ROOM_STEP);

    tsw_state *old = NULL;
    if (count > batch->capacity || room != batch->room) {
        size_t capacity = TSW_MIN(2 * count, TSW_MOST_ROWS);
        old = batch->state;
        TSW_TRY(create_rows(model, *states, capacity, room, &batch->state, error));
        batch->capacity = capacity;
        batch->room = room;
    }
    assign_rows(batch, states, count);
    tsw_status status = TSW_OK;
    for (size_t row = 0; row < count; row++) {
        if (!put_in(batch, row, error)) continue;
        status = TSW_ERR_NO_MEMORY;
        take_out(batch->rows[row]);
        batch->rows[row] = NULL;
    }
    tsw_state_destroy(old);
    describe_rows(batch->state, count, longest);
    return status;
}

void tsw_batch_set_length(tsw_state *member, int64_t length) {
    member->length = length;
    member->phase = TSW_PHASE_READY;
    for (tsw_state_slot *slot = member->slots; slot < member->slots + member->pairs->count; slot++)
        slot->shape.dims[slot->pair->axis] = tsw_pair_held(slot->pair, member->length);
}

// A full cache drops as many positions as it has beyond its window, and one more.
bool tsw_batch_evicts(const tsw_state *member) {
    for (uint32_t i = 0; i < member->pairs->count; i++) {
        const tsw_pair *pair = &member->pairs->pairs[i];
        if (pair->capacity && member->length >= pair->capacity &&
            (member->length - pair->capacity) % (pair->capacity - pair->window + 1) == 0)
            return true;
    }
    return false;
}
