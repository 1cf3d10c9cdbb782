#include "state/rehearsal.h"

#include "base/error.h"
#include "state/schemes.h"

void tsw_rehearsal_set(tsw_rehearsal *rehearsal, tsw_state *state, int64_t length) {
    for (uint32_t i = 0; !state->rehearsal && i < state->pairs->count; i++) {
        const tsw_state_slot *real = &rehearsal->real->slots[i];
        if (!real->has_contents) continue;
        tsw_slot_set_shape(&state->slots[i], &real->shape);
        state->slots[i].has_contents = true;
    }
    state->rehearsal = rehearsal;
    state->length = length;
}

static tsw_status place(tsw_state *state, const tsw_state_slot *slot, tsw_tensor *tensors,
                        bool guess, tsw_error *error) {
    const tsw_pair *pair = slot->pair;
    tsw_growing *zeros = &state->rehearsal->zeros, *scratch = &state->rehearsal->scratch;
    int32_t axis = pair->kept_from_first ? -1 : pair->axis;
    int64_t end = state->length + state->positions;
    tsw_shape shape = slot->shape;
    uint64_t bytes;
    if (!slot->has_contents) TSW_TRY(tsw_slot_first_shape(state, pair, tensors, &shape, error));
    shape = tsw_shape_with_extent(shape, axis,
                                  pair->in_place ? tsw_in_place_room(pair, end) : state->length);
    TSW_TRY(tsw_shape_bytes(&shape, pair->dtype, &bytes, error));
    TSW_TRY(pair->in_place ? tsw_growing_reserve(&state->memory, scratch, bytes, error)
                           : tsw_growing_reserve_zeros(&state->memory, zeros, bytes, error));
    tensors[pair->input] =
        tsw_slot_view(state, pair, pair->input, pair->in_place ? scratch : zeros, shape);
    if (!guess || tsw_scheme_choose(state, slot) == TSW_STATE_COPIED) return TSW_OK;

    state->phase = TSW_PHASE_GUESSING;
    if (!pair->in_place) shape = tsw_shape_with_extent(shape, axis, end);
    TSW_TRY(tsw_slot_grow(state, pair, scratch, &shape, error));
    tensors[pair->output] = tsw_slot_view(state, pair, pair->output, scratch, shape);
    return TSW_OK;
}

tsw_status tsw_rehearsal_place(tsw_state *state, tsw_tensor *tensors, bool guess,
                               tsw_error *error) {
    // Twice, since a buffer that grows moves.
    for (int pass = 0; pass < 2; pass++)
        for (uint32_t i = 0; i < state->pairs->count; i++)
            TSW_TRY(place(state, &state->slots[i], tensors, guess, error));
    return TSW_OK;
}

void tsw_rehearsal_store(tsw_state *state, const tsw_tensor *tensors) {
    state->rehearsal->state_bytes = state->rehearsal->adopted_bytes = 0;
    for (uint32_t i = 0; i < state->pairs->count; i++) {
        tsw_state_slot *slot = &state->slots[i];
        const tsw_pair *pair = slot->pair;
        if (pair->kept_from_first && !state->length) {
            tsw_slot_set_shape(slot, &tensors[pair->output].shape);
            slot->has_contents = true;
            state->rehearsal->adopted_bytes += tsw_slot_bytes(slot);
        }
        uint32_t held = pair->kept_from_first && state->length ? pair->input : pair->output;
        bool has_spare = !pair->in_place && !pair->follows && !pair->kept_from_first;
        state->rehearsal->state_bytes += tsw_tensor_bytes(&tensors[held]) * (1 + has_spare);
    }
}
