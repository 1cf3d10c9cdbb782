// One pair's buffers and shapes, whatever its scheme.
#ifndef TENSTOW_STATE_SLOT_H
#define TENSTOW_STATE_SLOT_H

#include "state/state.h"

// Makes `buffer` hold a tensor of the pair's with this shape.
tsw_status tsw_slot_grow(const tsw_state *state, const tsw_pair *pair, tsw_growing *buffer,
                         const tsw_shape *shape, tsw_error *error);
uint64_t tsw_slot_bytes(const tsw_state_slot *slot); // Of its contents.
tsw_tensor tsw_slot_view(const tsw_state *state, const tsw_pair *pair, uint32_t id,
                         const tsw_growing *buffer, tsw_shape shape);

// `axis` may be -1, for no change.
tsw_shape tsw_shape_with_extent(tsw_shape shape, int32_t axis, int64_t extent);
tsw_shape tsw_slot_shape_with_room(const tsw_state_slot *slot);
tsw_shape tsw_slot_next_shape(const tsw_state *state, const tsw_state_slot *slot,
                              tsw_shape_rule rule);
// The shape that it starts with, from the run's other inputs.
tsw_status tsw_slot_first_shape(const tsw_state *state, const tsw_pair *pair,
                                const tsw_tensor *tensors, tsw_shape *out_shape, tsw_error *error);

// Says that `current` holds a tensor of this shape, with no room to spare.
void tsw_slot_set_shape(tsw_state_slot *slot, const tsw_shape *shape);
// Copies a range of its positions, or all of its bytes if it has no axis, to a buffer with `room`.
void tsw_slot_copy_positions(const tsw_state_slot *slot, int64_t begin, int64_t end, char *to,
                             int64_t room);
// Moves the rows of a cache so that its axis has the extent `room`, which holds its contents.
tsw_status tsw_slot_set_room(const tsw_state *state, tsw_state_slot *slot, int64_t room,
                             tsw_error *error);
tsw_status tsw_slot_drop_room(const tsw_state *state, tsw_state_slot *slot, tsw_error *error);
tsw_status tsw_slot_fill_zeros(const tsw_state *state, tsw_state_slot *slot,
                               const tsw_tensor *tensors, tsw_error *error);
// A failure leaves the contents as they were.
tsw_status tsw_slot_copy_in(const tsw_state *state, tsw_state_slot *slot, const tsw_tensor *tensor,
                            tsw_error *error);
// Makes `buffer` the current one, with the shape `next`, and `current` takes its place.
void tsw_slot_trade(tsw_state_slot *slot, tsw_growing *buffer);

#endif
