// The engine allocates the output, and we copy it. Its shape shows which rule the pair keeps to.
#include "state/schemes.h"

// Cross-attention never changes, so it stays in the block where the engine made it.
static void adopt(const tsw_state *state, tsw_state_slot *slot, const tsw_tensor *output) {
    tsw_block_retain(output->storage.handle);
    tsw_growing_release(&state->memory, &slot->current);
    slot->current = (tsw_growing){output->storage, tsw_tensor_bytes(output), TSW_GROWING_BLOCK};
    tsw_slot_set_shape(slot, &output->shape);
}

static tsw_status store(const tsw_state *state, tsw_state_slot *slot, const tsw_tensor *output,
                        tsw_error *error) {
    if (slot->pair->kept_from_first && slot->has_contents) return TSW_OK;
    if (slot->pair->kept_from_first && tsw_pool_block_of(output) &&
        output->shape.rank == slot->pair->rank) {
        adopt(state, slot, output);
        return TSW_OK;
    }
    tsw_shape appended = tsw_slot_next_shape(state, slot, TSW_RULE_APPENDS);
    bool appends = slot->pair->axis >= 0 && tsw_shape_equal(&output->shape, &appended);
    slot->rule = appends                                         ? TSW_RULE_APPENDS
                 : tsw_shape_equal(&output->shape, &slot->shape) ? TSW_RULE_SAME
                                                                 : TSW_RULE_NONE;
    return tsw_slot_copy_in(state, slot, output, error);
}

const tsw_scheme_ops tsw_scheme_copied = {"copied", TSW_PHASE_READY, tsw_slot_drop_room, store};
