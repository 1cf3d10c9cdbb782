// One run of a sequence on a context: the transitions of tsw_state_phase.
#include <assert.h>

#include "base/arith.h"
#include "base/error.h"
#include "state/rehearsal.h"
#include "state/schemes.h"

// Catches what would otherwise fail in the engine, half-way through overwriting the state.
static tsw_status check_inputs(const tsw_state *state, const tsw_state_slot *slot,
                               const tsw_tensor *tensors, tsw_error *error) {
    const tsw_registry *registry = state->registry;
    const tsw_pair *pair = slot->pair;
    for (int32_t axis = 0; axis < pair->rank; axis++) {
        tsw_pair_extent extent = pair->extents[axis];
        if (extent.kind != TSW_EXTENT_SHARED || tsw_tensor_is_null(&tensors[extent.input]))
            continue;
        const tsw_shape *given = &tensors[extent.input].shape;
        if (tsw_shape_dim(given, (int32_t)extent.value) != slot->shape.dims[axis])
            return TSW_FAIL(error, TSW_ERR_MISMATCH,
                            "input \"%s\" of shape %s does not go with state \"%s\" of shape %s; "
                            "reset the state to start anew",
                            tsw_registry_name(registry, extent.input), tsw_shape_format(given).text,
                            tsw_registry_name(registry, pair->input),
                            tsw_shape_format(&slot->shape).text);
    }
    uint32_t mask = state->pairs->mask;
    if (!pair->appends || mask == TSW_NO_ID || tensors[mask].shape.rank != 2) return TSW_OK;
    int64_t given = tensors[mask].shape.dims[1];
    int64_t held = pair->capacity ? state->length : slot->shape.dims[pair->axis];
    // In place, the operator writes where the mask says, whatever the cache holds.
    if (pair->in_place ? given == held + state->positions
                       : given >= held + state->positions || !held)
        return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_MISMATCH,
                    "input \"%s\" covers %s positions but the state holds %s and the run adds %s; "
                    "reset the state to start anew",
                    tsw_registry_name(registry, mask), TSW_COUNT(given), TSW_COUNT(held),
                    TSW_COUNT(state->positions));
}

// Gives each slot its scheme for this run, and contents if it has none.
static tsw_status choose_schemes(tsw_state *state, const tsw_tensor *tensors, bool guess,
                                 tsw_error *error) {
    tsw_state_slot *end = state->slots + state->pairs->count;
    // Buffers are shared only when every pair takes part, and no rule is on trial with something
    // to lose.
    bool share = true;
    for (tsw_state_slot *slot = state->slots; slot < end; slot++) {
        const tsw_pair *pair = slot->pair;
        bool kept = tsw_tensor_is_null(&tensors[pair->input]);
        slot->scheme = !kept   ? TSW_STATE_NONE
                       : guess ? tsw_scheme_choose(state, slot)
                               : TSW_STATE_COPIED;
        share &= kept;
        if (!kept) continue;
        TSW_TRY(tsw_state_check_unspoiled(state, error));
        if (!slot->has_contents) TSW_TRY(tsw_slot_fill_zeros(state, slot, tensors, error));
        TSW_TRY(check_inputs(state, slot, tensors, error));
        if (pair->appends)
            share &= slot->rule == TSW_RULE_APPENDS &&
                     (slot->confirmed || !slot->shape.dims[pair->axis]);
    }
    for (tsw_state_slot *slot = state->slots; !share && slot < end; slot++)
        if (slot->scheme && tsw_scheme_get(slot->scheme)->phase == TSW_PHASE_OVERWRITING)
            slot->scheme = TSW_STATE_COPIED;
    return TSW_OK;
}

// Fills in the state's inputs, and the outputs that must be written in a given place.
static tsw_status place(tsw_state *state, tsw_tensor *tensors, bool guess, tsw_error *error) {
    tsw_state_slot *end = state->slots + state->pairs->count;
    TSW_TRY(choose_schemes(state, tensors, guess, error));
    for (tsw_state_slot *slot = state->slots; slot < end; slot++) {
        tsw_growing_release(&state->memory, &slot->retired);
        slot->target = NULL;
        slot->vacant = &slot->spare;
        if (!slot->scheme) continue;
        const tsw_scheme_ops *scheme = tsw_scheme_get(slot->scheme);
        slot->next = tsw_slot_next_shape(state, slot, slot->rule);
        TSW_TRY(scheme->place(state, slot, error));
        tsw_state_phase most = tsw_slot_bytes(slot) ? TSW_PHASE_OVERWRITING : TSW_PHASE_GUESSING;
        state->phase = TSW_MAX(state->phase, TSW_MIN(scheme->phase, most));
    }
    // Only now have the buffers stopped moving.
    for (const tsw_state_slot *slot = state->slots; slot < end; slot++) {
        const tsw_pair *pair = slot->pair;
        if (!slot->scheme) continue;
        tsw_shape shape = tsw_slot_shape_with_room(slot);
        tensors[pair->input] = tsw_slot_view(state, pair, pair->input, &slot->current, shape);
        if (slot->target)
            tensors[pair->output] =
                tsw_slot_view(state, pair, pair->output, slot->target,
                              slot->scheme == TSW_STATE_IN_PLACE ? shape : slot->next);
    }
    return TSW_OK;
}

// Keeps the run's outputs, and points those in `tensors` at where they now are.
static tsw_status store(tsw_state *state, tsw_tensor *tensors, tsw_error *error) {
    bool advanced = false;
    for (tsw_state_slot *slot = state->slots; slot < state->slots + state->pairs->count; slot++) {
        if (!slot->scheme) continue;
        tsw_tensor *output = &tensors[slot->pair->output];
        TSW_TRY(tsw_scheme_get(slot->scheme)->store(state, slot, output, error));
        slot->has_contents = true;
        slot->confirmed = advanced = true;
        *output = tsw_slot_view(state, slot->pair, slot->pair->output, &slot->current,
                                tsw_slot_shape_with_room(slot));
    }
    if (advanced) state->length += state->positions;
    return TSW_OK;
}

// `*out_retry` says that a guess at an output's shape may be the cause of a failure.
static tsw_status attempt(tsw_state *state, tsw_context *context, bool guess, bool *out_retry,
                          tsw_error *error) {
    tsw_tensor *tensors = context->tensors;
    // A spoiled sequence can still run if the caller sets all of its inputs.
    tsw_state_phase resting = state->phase;
    assert(resting == TSW_PHASE_READY || resting == TSW_PHASE_SPOILED);
    tsw_context_stage(context);
    uint32_t tokens = state->pairs->tokens;
    bool counted = tokens != TSW_NO_ID && tensors[tokens].shape.rank > 1;
    state->positions = counted ? tensors[tokens].shape.dims[1] : 1;
    tsw_status status = state->rehearsal ? tsw_rehearsal_place(state, tensors, guess, error)
                                         : place(state, tensors, guess, error);
    if (status == TSW_OK) status = tsw_context_bind(context, error);
    tsw_state_phase running = state->phase;
    state->phase = resting;
    TSW_TRY(status);

    status = tsw_context_run_engine(context, error);
    if (status != TSW_OK) {
        if (running == TSW_PHASE_OVERWRITING) state->phase = TSW_PHASE_SPOILED;
        *out_retry = running == TSW_PHASE_GUESSING && status != TSW_ERR_CANCELLED;
        return status;
    }
    if (state->rehearsal)
        tsw_rehearsal_store(state, tensors);
    else if ((status = store(state, tensors, error)) != TSW_OK)
        state->phase = TSW_PHASE_SPOILED;
    return status;
}

tsw_status tsw_state_run(tsw_state *state, tsw_context *context, tsw_error *error) {
    state->context = context;
    for (uint32_t i = 0; i < state->pairs->count; i++)
        if (state->pairs->pairs[i].kept_from_first) tsw_arena_keep_outputs_outside(context->arena);
    bool retry = false;
    tsw_status status = attempt(state, context, true, &retry, error);
    if (retry) status = attempt(state, context, false, &retry, error);
    TSW_TRY(status);
    return tsw_context_publish(context, error);
}
