#include "state/slot.h"

#include <assert.h>
#include <string.h>

#include "base/error.h"

tsw_status tsw_slot_grow(const tsw_state *state, const tsw_pair *pair, tsw_growing *buffer,
                         const tsw_shape *shape, tsw_error *error) {
    uint64_t bytes;
    TSW_TRY(tsw_shape_bytes(shape, pair->dtype, &bytes, error));
    return tsw_growing_reserve(&state->memory, buffer, bytes, error);
}

uint64_t tsw_slot_bytes(const tsw_state_slot *slot) {
    uint64_t bytes = 0;
    (void)tsw_shape_bytes(&slot->shape, slot->pair->dtype, &bytes, NULL); // A buffer holds them.
    return bytes;
}

tsw_tensor tsw_slot_view(const tsw_state *state, const tsw_pair *pair, uint32_t id,
                         const tsw_growing *buffer, tsw_shape shape) {
    return (tsw_tensor){.name = tsw_registry_name(state->registry, id),
                        .memory = tsw_growing_memory(),
                        .storage = buffer->span,
                        .shape = shape,
                        .dtype = pair->dtype};
}

tsw_shape tsw_shape_with_extent(tsw_shape shape, int32_t axis, int64_t extent) {
    if (axis >= 0) shape.dims[axis] = extent;
    return shape;
}

tsw_shape tsw_slot_shape_with_room(const tsw_state_slot *slot) {
    return tsw_shape_with_extent(slot->shape, slot->pair->axis, slot->room);
}

tsw_shape tsw_slot_next_shape(const tsw_state *state, const tsw_state_slot *slot,
                              tsw_shape_rule rule) {
    tsw_shape next = slot->shape;
    if (rule == TSW_RULE_APPENDS && slot->pair->axis >= 0)
        next.dims[slot->pair->axis] =
            tsw_pair_held(slot->pair, next.dims[slot->pair->axis] + state->positions);
    return next;
}

tsw_status tsw_slot_first_shape(const tsw_state *state, const tsw_pair *pair,
                                const tsw_tensor *tensors, tsw_shape *out_shape, tsw_error *error) {
    *out_shape = (tsw_shape){.rank = pair->rank};
    bool known = pair->rank >= 0;
    for (int32_t axis = 0; known && axis < pair->rank; axis++) {
        tsw_pair_extent extent = pair->extents[axis];
        known = extent.kind != TSW_EXTENT_UNKNOWN;
        out_shape->dims[axis] = extent.value;
        if (!known || extent.kind == TSW_EXTENT_FIXED) continue;
        const tsw_tensor *source = &tensors[extent.input];
        if (tsw_tensor_is_null(source))
            return TSW_FAIL(error, TSW_ERR_NOT_FOUND, "input \"%s\" is not set",
                            tsw_registry_name(state->registry, extent.input));
        out_shape->dims[axis] = tsw_shape_dim(&source->shape, (int32_t)extent.value);
        known = out_shape->dims[axis] >= 0;
    }
    if (known) return TSW_OK;
    tsw_spec spec = tsw_registry_spec(state->registry, pair->input);
    return TSW_FAIL(error, TSW_ERR_NOT_FOUND,
                    "the inputs do not give the shape %s of state \"%s\"; set its first value",
                    tsw_spec_format_shape(&spec).text, spec.name);
}

void tsw_slot_set_shape(tsw_state_slot *slot, const tsw_shape *shape) {
    slot->shape = *shape;
    slot->room = slot->pair->axis < 0 ? 0 : shape->dims[slot->pair->axis];
}

static uint64_t count_strips(const tsw_state_slot *slot) {
    uint64_t count = 1;
    for (int32_t axis = 0; axis < slot->pair->axis; axis++)
        count *= (uint64_t)slot->shape.dims[axis];
    return count;
}

void tsw_slot_copy_positions(const tsw_state_slot *slot, int64_t begin, int64_t end, char *to,
                             int64_t room) {
    uint64_t bytes = tsw_slot_bytes(slot), strips = count_strips(slot);
    const char *from = tsw_span_address(slot->current.span);
    if (!bytes) return;
    int32_t axis = slot->pair->axis;
    if (axis < 0 || (!begin && end == room && end == slot->room)) {
        memcpy(to, from, bytes);
        return;
    }
    uint64_t each = bytes / strips / (uint64_t)slot->shape.dims[axis];
    for (uint64_t strip = 0; strip < strips; strip++)
        memcpy(to + (strip * (uint64_t)room + (uint64_t)begin) * each,
               from + (strip * (uint64_t)slot->room + (uint64_t)begin) * each,
               (uint64_t)(end - begin) * each);
}

tsw_status tsw_slot_set_room(const tsw_state *state, tsw_state_slot *slot, int64_t room,
                             tsw_error *error) {
    int32_t axis = slot->pair->axis;
    if (slot->pair->capacity) room = slot->pair->capacity;
    if (axis < 0 || room == slot->room) return TSW_OK;
    assert(room >= slot->shape.dims[axis]);
    tsw_shape shape = tsw_shape_with_extent(slot->shape, axis, room);
    TSW_TRY(tsw_slot_grow(state, slot->pair, &slot->current, &shape, error));
    uint64_t bytes = tsw_slot_bytes(slot), rows = count_strips(slot);
    char *data = tsw_span_address(slot->current.span);
    uint64_t position = bytes ? bytes / rows / (uint64_t)slot->shape.dims[axis] : 0;
    uint64_t old_pitch = (uint64_t)slot->room * position, pitch = (uint64_t)room * position;
    for (uint64_t i = 0; bytes && i < rows; i++) {
        uint64_t row = pitch < old_pitch ? i : rows - 1 - i;
        if (row) memmove(data + row * pitch, data + row * old_pitch, bytes / rows);
        // The room after it holds only what other rows have left behind.
        if (pitch > old_pitch)
            tsw_growing_forget(&state->memory, &slot->current, row * pitch + bytes / rows,
                               (row + 1) * pitch);
    }
    slot->room = room;
    return TSW_OK;
}

tsw_status tsw_slot_drop_room(const tsw_state *state, tsw_state_slot *slot, tsw_error *error) {
    int32_t axis = slot->pair->axis;
    return axis < 0 ? TSW_OK : tsw_slot_set_room(state, slot, slot->shape.dims[axis], error);
}

tsw_status tsw_slot_fill_zeros(const tsw_state *state, tsw_state_slot *slot,
                               const tsw_tensor *tensors, tsw_error *error) {
    tsw_shape shape;
    TSW_TRY(tsw_slot_first_shape(state, slot->pair, tensors, &shape, error));
    TSW_TRY(tsw_slot_grow(state, slot->pair, &slot->current, &shape, error));
    tsw_slot_set_shape(slot, &shape);
    uint64_t bytes = tsw_slot_bytes(slot);
    if (bytes) memset(tsw_span_address(slot->current.span), 0, bytes);
    return TSW_OK;
}

tsw_status tsw_slot_copy_in(const tsw_state *state, tsw_state_slot *slot, const tsw_tensor *tensor,
                            tsw_error *error) {
    const tsw_pair *pair = slot->pair;
    if (tensor->dtype != pair->dtype || (pair->rank >= 0 && tensor->shape.rank != pair->rank))
        return TSW_FAIL(error, TSW_ERR_MISMATCH, "state \"%s\" cannot be %s %s",
                        tsw_registry_name(state->registry, pair->input),
                        tsw_dtype_name(tensor->dtype), tsw_shape_format(&tensor->shape).text);
    // An output that is the input itself is already in place, and is no larger than the buffer.
    TSW_TRY(tsw_slot_grow(state, pair, &slot->current, &tensor->shape, error));
    tsw_tensor inside = tsw_slot_view(state, pair, pair->input, &slot->current, tensor->shape);
    if (tsw_span_address(tensor->storage) != tsw_span_address(inside.storage))
        TSW_TRY(tsw_tensor_copy(&inside, tensor, error));
    tsw_slot_set_shape(slot, &tensor->shape);
    return TSW_OK;
}

void tsw_slot_trade(tsw_state_slot *slot, tsw_growing *buffer) {
    tsw_growing before = slot->current;
    slot->current = *buffer;
    *buffer = before;
    tsw_slot_set_shape(slot, &slot->next);
}
