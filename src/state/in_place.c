// One buffer with room to spare, which is both input and output. The operator writes the new
// positions where the mask says.
#include "base/arith.h"
#include "state/paged.h"
#include "state/schemes.h"

int64_t tsw_in_place_room(const tsw_pair *pair, int64_t length) {
    return pair->capacity ? pair->capacity : (int64_t)tsw_round_up((uint64_t)length, TSW_ROOM_STEP);
}

static tsw_status place(const tsw_state *state, tsw_state_slot *slot, tsw_error *error) {
    int64_t room = tsw_in_place_room(slot->pair, slot->next.dims[slot->pair->axis]);
    slot->target = &slot->current;
    if (!state->shared && slot->current.kind == TSW_GROWING_OWN)
        return tsw_slot_set_room(state, slot, room, error);
    return room <= slot->room ? TSW_OK : tsw_paged_move(state, slot, NULL, room, error);
}

static tsw_status store(const tsw_state *state, tsw_state_slot *slot, const tsw_tensor *output,
                        tsw_error *error) {
    (void)state, (void)output, (void)error;
    slot->shape = slot->next;
    return TSW_OK;
}

const tsw_scheme_ops tsw_scheme_in_place = {"in place", TSW_PHASE_OVERWRITING, place, store};
