// One buffer with room to spare, which is both input and output. The operator writes the new
// positions where the mask says.
#include "base/arith.h"
#include "state/schemes.h"

int64_t tsw_in_place_room(int64_t length) {
    enum { STEP = 256 }; // The operator's scratch space grows with the room.
    return (int64_t)tsw_round_up((uint64_t)length, STEP);
}

static tsw_status place(const tsw_state *state, tsw_state_slot *slot, tsw_error *error) {
    slot->target = &slot->current;
    return tsw_slot_set_room(state, slot, tsw_in_place_room(slot->next.dims[slot->pair->axis]),
                             error);
}

static tsw_status store(const tsw_state *state, tsw_state_slot *slot, const tsw_tensor *output,
                        tsw_error *error) {
    (void)state, (void)output, (void)error;
    slot->shape = slot->next;
    return TSW_OK;
}

const tsw_scheme_ops tsw_scheme_in_place = {"in place", TSW_PHASE_OVERWRITING, place, store};
