// A chain of pairs with one spare buffer. The first's output goes in the spare, and each later
// one's where the input before it was, which the graph shows to be finished with.
#include "base/error.h"
#include "state/schemes.h"

static tsw_status place(const tsw_state *state, tsw_state_slot *slot, tsw_error *error) {
    TSW_TRY(tsw_slot_drop_room(state, slot, error));
    slot->target = slot->head->vacant;
    slot->head->vacant = &slot->current;
    return tsw_slot_grow(state, slot->pair, slot->target, &slot->next, error);
}

// Each trade leaves in the spare the buffer that the next of the chain has written.
static tsw_status store(const tsw_state *state, tsw_state_slot *slot, const tsw_tensor *output,
                        tsw_error *error) {
    (void)state, (void)output, (void)error;
    tsw_slot_trade(slot, &slot->head->spare);
    return TSW_OK;
}

const tsw_scheme_ops tsw_scheme_rotating = {"rotating", TSW_PHASE_OVERWRITING, place, store};
