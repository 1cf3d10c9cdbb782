// A sequence between its runs.
#include "state/state.h"

#include "base/alloc.h"
#include "base/error.h"
#include "state/paged.h"
#include "state/rehearsal.h"
#include "state/schemes.h"

tsw_status tsw_state_create(const tsw_model *model, const tsw_allocator *allocator,
                            tsw_state **out_state, tsw_error *error) {
    const tsw_pairs *pairs = &model->pairs;
    *out_state = NULL;
    if (!pairs->count) return TSW_OK;
    tsw_state *state = TSW_NEW(allocator, tsw_state, 1);
    tsw_state_slot *slots = state ? TSW_NEW(allocator, tsw_state_slot, pairs->count) : NULL;
    if (!slots) {
        tsw_free(allocator, state);
        return tsw_no_memory(error);
    }
    *state = (tsw_state){.memory =
                             tsw_memory_from_allocator(allocator, model->loaded->loader->alignment),
                         .registry = model->registry,
                         .pairs = pairs,
                         .slots = slots};
    for (uint32_t i = 0; i < pairs->count; i++) {
        const tsw_pair *pair = slots[i].pair = &pairs->pairs[i];
        slots[i].head = pair->follows ? slots[i - 1].head : &slots[i];
        slots[i].rule = pair->axis >= 0        ? TSW_RULE_APPENDS
                        : pair->declared_equal ? TSW_RULE_SAME
                                               : TSW_RULE_NONE;
    }
    *out_state = state;
    return TSW_OK;
}

// The port whose output is a view of the slot's current buffer, or NULL.
static tsw_port *viewer_of(const tsw_state *state, const tsw_state_slot *slot) {
    tsw_port *port = state->context ? &state->context->ports[slot->pair->output] : NULL;
    const void *bytes = slot->current.span.handle;
    return port && bytes && port->output.storage.handle == bytes ? port : NULL;
}

void tsw_state_reset(tsw_state *state) {
    if (!state) return;
    for (tsw_state_slot *slot = state->slots; slot < state->slots + state->pairs->count; slot++) {
        // An output that the caller is holding lasts until the next run. Any other goes now.
        tsw_port *port = viewer_of(state, slot);
        if (port && atomic_load_explicit(&port->lent, memory_order_relaxed)) {
            slot->retired = slot->current;
            slot->current = (tsw_growing){0};
        } else if (port) {
            tsw_tensor_release(&port->output);
        }
        tsw_growing_release(&state->memory, &slot->current);
        tsw_growing_release(&state->memory, &slot->spare);
        slot->has_contents = false;
    }
    tsw_paged_drop_prefix(state);
    state->length = 0;
    state->phase = TSW_PHASE_READY;
}

void tsw_state_destroy(tsw_state *state) {
    if (!state) return;
    if (state->context) tsw_context_drop_outputs(state->context);
    tsw_state_reset(state);
    for (uint32_t i = 0; i < state->pairs->count; i++)
        tsw_growing_release(&state->memory, &state->slots[i].retired);
    if (state->rehearsal) {
        tsw_growing_release(&state->memory, &state->rehearsal->zeros);
        tsw_growing_release(&state->memory, &state->rehearsal->scratch);
    }
    tsw_free(&state->memory.allocator, state->slots);
    tsw_free(&state->memory.allocator, state);
}

tsw_status tsw_state_check_unspoiled(const tsw_state *state, tsw_error *error) {
    if (state->phase != TSW_PHASE_SPOILED) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_STATE,
                    "a failed run overwrote part of the state; reset it to continue");
}

static tsw_state_slot *find_slot(const tsw_state *state, uint32_t id) {
    for (uint32_t i = 0; state && i < state->pairs->count; i++)
        if (state->slots[i].pair->input == id || state->slots[i].pair->output == id)
            return &state->slots[i];
    return NULL;
}

tsw_status tsw_state_set(tsw_state *state, const char *name, const tsw_tensor *tensor,
                         tsw_error *error) {
    tsw_state_slot *slot =
        state ? find_slot(state, tsw_registry_find(state->registry, name)) : NULL;
    if (!slot) return TSW_FAIL(error, TSW_ERR_NOT_FOUND, "\"%s\" is not state", name);
    TSW_TRY(tsw_state_check_unspoiled(state, error));
    if (slot->pair->capacity &&
        tsw_shape_dim(&tensor->shape, slot->pair->axis) > slot->pair->capacity)
        return TSW_FAIL(error, TSW_ERR_MISMATCH, "state \"%s\" has room for %s positions, not %s",
                        name, TSW_COUNT(slot->pair->capacity),
                        tsw_shape_format(&tensor->shape).text);
    // A new buffer, since the old may be the last run's output, and `tensor` may lie in it.
    bool is_output = viewer_of(state, slot);
    tsw_growing old = slot->current;
    slot->current = (tsw_growing){0};
    tsw_status status = tsw_slot_copy_in(state, slot, tensor, error);
    if (status != TSW_OK) {
        tsw_growing_release(&state->memory, &slot->current);
        slot->current = old;
        return status;
    }
    if (is_output)
        slot->retired = old;
    else
        tsw_growing_release(&state->memory, &old);
    slot->has_contents = true;
    if (slot->pair->axis >= 0 && !slot->pair->kept_from_first)
        state->length = slot->shape.dims[slot->pair->axis];
    return TSW_OK;
}

static bool is_cut_back(const tsw_state_slot *slot) {
    return !slot->pair->kept_from_first && slot->has_contents;
}

static const tsw_pair *find_uncut(const tsw_state *state) {
    for (uint32_t i = 0; i < state->pairs->count; i++) {
        const tsw_state_slot *slot = &state->slots[i];
        const tsw_pair *pair = slot->pair;
        if (is_cut_back(slot) &&
            (tsw_shape_dim(&slot->shape, pair->axis) != state->length ||
             (!pair->appends && slot->rule != TSW_RULE_APPENDS) || tsw_dtype_bits(pair->dtype) < 8))
            return pair;
    }
    return NULL;
}

bool tsw_state_can_cut(const tsw_state *state) { return !find_uncut(state); }

tsw_status tsw_state_truncate(tsw_state *state, int64_t length, tsw_error *error) {
    if (length < 0 || length > tsw_state_length(state))
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "cannot cut %s positions back to %" PRId64,
                        TSW_COUNT(tsw_state_length(state)), length);
    if (!state) return TSW_OK;
    TSW_TRY(tsw_state_check_unspoiled(state, error));
    if (length == state->length) return TSW_OK;
    const tsw_pair *uncut = find_uncut(state);
    if (uncut)
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                        "state \"%s\" does not keep each position apart, so it can be reset but "
                        "not cut back",
                        tsw_registry_name(state->registry, uncut->input));
    for (tsw_state_slot *slot = state->slots; slot < state->slots + state->pairs->count; slot++)
        if (is_cut_back(slot)) slot->shape.dims[slot->pair->axis] = length;
    state->length = length;
    return TSW_OK;
}

int64_t tsw_state_length(const tsw_state *state) { return state ? state->length : 0; }

uint64_t tsw_state_bytes(const tsw_state *state) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; state && i < state->pairs->count; i++)
        bytes += state->slots[i].current.used_bytes + state->slots[i].spare.used_bytes;
    return bytes;
}

tsw_state_scheme tsw_state_scheme_of(const tsw_state *state, uint32_t id) {
    const tsw_state_slot *slot = find_slot(state, id);
    return slot ? tsw_scheme_choose(state, slot) : TSW_STATE_NONE;
}
