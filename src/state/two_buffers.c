// The output goes in a spare buffer, which then changes places with the input's.
#include "base/error.h"
#include "state/schemes.h"

static tsw_status place(const tsw_state *state, tsw_state_slot *slot, tsw_error *error) {
    TSW_TRY(tsw_slot_drop_room(state, slot, error));
    slot->target = &slot->spare;
    return tsw_slot_grow(state, slot->pair, slot->target, &slot->next, error);
}

static tsw_status store(const tsw_state *state, tsw_state_slot *slot, const tsw_tensor *output,
                        tsw_error *error) {
    (void)state, (void)output, (void)error;
    tsw_slot_trade(slot, &slot->spare);
    return TSW_OK;
}

const tsw_scheme_ops tsw_scheme_two_buffers = {"two buffers", TSW_PHASE_GUESSING, place, store};
