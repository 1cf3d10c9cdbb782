// Keeps each pair's bytes from run to run.
//
// An engine writes an output in our buffer only if we give it the output's shape beforehand, and
// declared shapes cannot be trusted. So each pair has a rule for its next shape, which the graph
// suggests or a run has shown. Without one, the engine allocates the output and we copy it.
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "model/pairs.h"
#include "runner/state_buffer.h"
#include "runner/state_hooks.h"

// Room that a cache updated in place gains at a time, in positions. The operator's scratch space
// grows with it.
enum { ROOM_STEP = 256 };

typedef enum shape_rule { RULE_NONE, RULE_SAME, RULE_APPENDS } shape_rule;

typedef struct slot {
    state_buffer current, spare; // Only the first of a chain has a spare.
    tsw_shape shape;             // Of the contents.
    int64_t room;                // The extent that the pair's axis has in `current`.
    bool started;
    shape_rule rule;
    bool confirmed; // A run has borne the rule out.
    // During a run:
    bool kept;            // The caller has not set the input.
    state_buffer *target; // Where the output goes, or NULL if the engine allocates it.
    tsw_shape next;
} slot;

typedef struct contents {
    slot *slots;
    int64_t length;
    bool spoiled;
} contents;

struct tsw_state {
    tsw_memory memory;
    const tsw_registry *registry;
    tsw_pairs layout;
    contents now, set_aside;
    bool doubting; // The last run failed, perhaps for a wrong rule.
    // During a run:
    int64_t positions;
    bool guesses, overwrites;
    // In a rehearsal, every input is `zeros` and every output goes to `scratch`.
    bool rehearsing;
    state_buffer zeros, scratch;
    uint64_t rehearsed_bytes;
};

static slot *create_slots(const tsw_state *state) {
    slot *slots = TSW_NEW(&state->memory.allocator, slot, state->layout.count);
    for (uint32_t i = 0; slots && i < state->layout.count; i++) {
        const tsw_pair *pair = &state->layout.pairs[i];
        slots[i].rule = pair->axis >= 0        ? RULE_APPENDS
                        : pair->declared_equal ? RULE_SAME
                                               : RULE_NONE;
    }
    return slots;
}

tsw_status tsw_state_create(tsw_registry *registry, const tsw_onnx *onnx, const char *const *pairs,
                            const tsw_allocator *allocator, tsw_state **out_state,
                            tsw_error *error) {
    *out_state = NULL;
    tsw_state *state = TSW_NEW(allocator, tsw_state, 1);
    if (!state) return tsw_no_memory(error);
    state->memory = tsw_memory_from_allocator(allocator, 0);
    state->registry = registry;
    tsw_status status =
        tsw_pairs_find(registry, onnx, pairs, true, allocator, &state->layout, error);
    if (!status && state->layout.count) {
        state->now.slots = create_slots(state);
        if (!state->now.slots) status = tsw_no_memory(error);
    }
    if (state->now.slots)
        *out_state = state;
    else
        tsw_state_destroy(state);
    return status;
}

void tsw_state_destroy(tsw_state *state) {
    if (!state) return;
    if (state->now.slots) tsw_state_reset(state);
    tsw_free(&state->memory.allocator, state->now.slots);
    tsw_free(&state->memory.allocator, state->layout.pairs);
    tsw_free(&state->memory.allocator, state);
}

void tsw_state_reset(tsw_state *state) {
    if (!state) return;
    for (uint32_t i = 0; i < state->layout.count; i++) {
        slot *s = &state->now.slots[i];
        tsw_state_buffer_release(&state->memory, &s->current);
        tsw_state_buffer_release(&state->memory, &s->spare);
        s->started = false;
    }
    state->now.length = 0;
    state->now.spoiled = false;
}

static const char *name_of(const tsw_state *state, uint32_t id) {
    return tsw_registry_name(state->registry, id);
}

static tsw_status check_unspoiled(const tsw_state *state, tsw_error *error) {
    if (!state->now.spoiled) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_STATE,
                    "a failed run overwrote part of the state; reset it to continue");
}

static tsw_status grow(const tsw_state *state, const tsw_pair *pair, state_buffer *buffer,
                       const tsw_shape *shape, tsw_error *error) {
    uint64_t bytes;
    TSW_TRY(tsw_shape_bytes(shape, pair->dtype, &bytes, error));
    return buffer == &state->zeros
               ? tsw_state_buffer_grow_zeros(&state->memory, buffer, bytes, error)
               : tsw_state_buffer_grow(&state->memory, buffer, bytes, error);
}

// For a shape that `grow` has accepted.
static uint64_t bytes_of(const tsw_pair *pair, const tsw_shape *shape) {
    uint64_t bytes = 0;
    (void)tsw_shape_bytes(shape, pair->dtype, &bytes, NULL);
    return bytes;
}

static tsw_tensor view(const tsw_state *state, const tsw_pair *pair, uint32_t id,
                       const state_buffer *buffer, const tsw_shape *shape) {
    return (tsw_tensor){
        name_of(state, id), tsw_memory_cpu(), buffer->span, *shape, pair->dtype, false};
}

static tsw_shape with_extent(tsw_shape shape, int32_t axis, int64_t extent) {
    if (axis >= 0) shape.dims[axis] = extent;
    return shape;
}

static void set_contents(const tsw_pair *pair, slot *s, const tsw_shape *shape) {
    s->shape = *shape;
    s->room = pair->axis < 0 ? 0 : shape->dims[pair->axis];
    s->started = true;
}

// Moves the rows of a cache so that its axis has the extent `room`, which holds its contents.
static tsw_status set_room(const tsw_state *state, const tsw_pair *pair, slot *s, int64_t room,
                           tsw_error *error) {
    if (pair->axis < 0 || room == s->room) return TSW_OK;
    tsw_shape shape = with_extent(s->shape, pair->axis, room);
    TSW_TRY(grow(state, pair, &s->current, &shape, error));
    uint64_t bytes = bytes_of(pair, &s->shape), rows = 1;
    for (int32_t axis = 0; axis < pair->axis; axis++) rows *= (uint64_t)shape.dims[axis];
    char *data = tsw_span_address(s->current.span);
    for (uint64_t i = 1; bytes && i < rows; i++) {
        uint64_t row = room < s->room ? i : rows - i;
        uint64_t position = bytes / rows / (uint64_t)s->shape.dims[pair->axis];
        memmove(data + row * (uint64_t)room * position, data + row * (uint64_t)s->room * position,
                bytes / rows);
    }
    s->room = room;
    return TSW_OK;
}

static tsw_status first_shape(const tsw_state *state, const tsw_pair *pair,
                              const tsw_tensor *tensors, tsw_shape *shape, tsw_error *error) {
    *shape = (tsw_shape){.rank = pair->rank};
    bool known = pair->rank >= 0;
    for (int32_t axis = 0; known && axis < pair->rank; axis++) {
        tsw_pair_extent extent = pair->extents[axis];
        known = extent.kind != TSW_EXTENT_UNKNOWN;
        shape->dims[axis] = extent.value;
        if (!known || extent.kind == TSW_EXTENT_FIXED) continue;
        const tsw_tensor *source = &tensors[extent.input];
        if (tsw_tensor_is_empty(source))
            return TSW_FAIL(error, TSW_ERR_NOT_FOUND, "input \"%s\" is not set",
                            name_of(state, extent.input));
        shape->dims[axis] = tsw_shape_dim(&source->shape, (int32_t)extent.value);
        known = shape->dims[axis] >= 0;
    }
    if (known) return TSW_OK;
    tsw_spec spec = tsw_registry_spec(state->registry, pair->input);
    return TSW_FAIL(error, TSW_ERR_NOT_FOUND,
                    "the inputs do not give the shape %s of state \"%s\"; set its first value",
                    tsw_spec_format_shape(&spec).text, spec.name);
}

static tsw_status start(const tsw_state *state, const tsw_pair *pair, slot *s,
                        const tsw_tensor *tensors, tsw_error *error) {
    tsw_shape shape;
    TSW_TRY(first_shape(state, pair, tensors, &shape, error));
    TSW_TRY(grow(state, pair, &s->current, &shape, error));
    uint64_t bytes = bytes_of(pair, &shape);
    if (bytes) memset(tsw_span_address(s->current.span), 0, bytes);
    set_contents(pair, s, &shape);
    s->started = false; // Until a run succeeds, the next may bring another batch size.
    return TSW_OK;
}

// Catches what would otherwise fail in the engine, half-way through overwriting the state.
static tsw_status check_inputs(const tsw_state *state, const tsw_pair *pair, const slot *s,
                               const tsw_tensor *tensors, tsw_error *error) {
    for (int32_t axis = 0; axis < pair->rank; axis++) {
        tsw_pair_extent extent = pair->extents[axis];
        if (extent.kind != TSW_EXTENT_SHARED || tsw_tensor_is_empty(&tensors[extent.input]))
            continue;
        const tsw_shape *given = &tensors[extent.input].shape;
        if (tsw_shape_dim(given, (int32_t)extent.value) != s->shape.dims[axis])
            return TSW_FAIL(error, TSW_ERR_MISMATCH,
                            "input \"%s\" of shape %s does not go with state \"%s\" of shape %s; "
                            "reset the state to start anew",
                            name_of(state, extent.input), tsw_shape_format(given).text,
                            name_of(state, pair->input), tsw_shape_format(&s->shape).text);
    }
    uint32_t mask = state->layout.mask;
    if (!pair->appends || mask == TSW_NO_ID || tensors[mask].shape.rank != 2) return TSW_OK;
    int64_t given = tensors[mask].shape.dims[1], held = s->shape.dims[pair->axis];
    // In place, the operator writes where the mask says, whatever the cache holds.
    if (pair->in_place ? given == held + state->positions
                       : given >= held + state->positions || !held)
        return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_MISMATCH,
                    "input \"%s\" covers %s positions but the state holds %s and the run adds %s; "
                    "reset the state to start anew",
                    name_of(state, mask), TSW_COUNT(given), TSW_COUNT(held),
                    TSW_COUNT(state->positions));
}

// The scheme that the next run can use if the caller sets none of the pairs' inputs.
static tsw_state_scheme choose(const tsw_state *state, const tsw_pair *pair, const slot *s) {
    if (s->rule == RULE_NONE || pair->kept_from_first) return TSW_STATE_COPIED;
    if (s->rule == RULE_APPENDS && pair->in_place) return TSW_STATE_IN_PLACE;
    if (s->rule == RULE_APPENDS && (pair->follows || pair->leads)) return TSW_STATE_ROTATING;
    if (pair->appends || (s->rule == RULE_SAME && pair->declared_equal))
        return TSW_STATE_TWO_BUFFERS;
    // A rule that only a run has shown may fail any day, so the run must be one we can repeat.
    for (uint32_t i = 0; i < state->layout.count && state->layout.pairs[i].appends; i++)
        if (state->layout.pairs[i].in_place || state->layout.pairs[i].leads)
            return TSW_STATE_COPIED;
    return TSW_STATE_TWO_BUFFERS;
}

static int64_t room_for(int64_t length) {
    return (int64_t)tsw_round_up((uint64_t)length, ROOM_STEP);
}

static tsw_shape next_shape(const tsw_state *state, const tsw_pair *pair, const slot *s,
                            shape_rule rule) {
    tsw_shape next = s->shape;
    if (rule == RULE_APPENDS && pair->axis >= 0) next.dims[pair->axis] += state->positions;
    return next;
}

// `*vacant` is the buffer that this pair's output may overwrite, and then the next in its chain's.
static tsw_status place(tsw_state *state, const tsw_pair *pair, slot *s, tsw_state_scheme scheme,
                        state_buffer **vacant, tsw_error *error) {
    s->next = next_shape(state, pair, s, s->rule);
    int64_t room = pair->axis < 0 ? 0 : s->shape.dims[pair->axis];
    if (scheme == TSW_STATE_IN_PLACE) room = room_for(s->next.dims[pair->axis]);
    TSW_TRY(set_room(state, pair, s, room, error));
    if (scheme == TSW_STATE_COPIED) return TSW_OK;
    state->guesses = true;
    state->overwrites |= scheme != TSW_STATE_TWO_BUFFERS && bytes_of(pair, &s->shape);
    if (scheme == TSW_STATE_IN_PLACE) {
        s->target = &s->current;
        return TSW_OK;
    }
    s->target = scheme == TSW_STATE_ROTATING ? *vacant : &s->spare;
    if (scheme == TSW_STATE_ROTATING) *vacant = &s->current;
    return grow(state, pair, s->target, &s->next, error);
}

static tsw_status begin_rehearsal(tsw_state *state, tsw_tensor *tensors, tsw_error *error) {
    // Twice, since a buffer that grows moves.
    for (uint32_t i = 0; i < 2 * state->layout.count; i++) {
        const tsw_pair *pair = &state->layout.pairs[i % state->layout.count];
        const slot *s = &state->now.slots[i % state->layout.count];
        int32_t axis = pair->kept_from_first ? -1 : pair->axis;
        int64_t end = state->now.length + state->positions;
        tsw_shape shape = s->shape;
        if (!s->started) TSW_TRY(first_shape(state, pair, tensors, &shape, error));
        shape = with_extent(shape, axis, pair->in_place ? room_for(end) : state->now.length);
        tsw_shape next = pair->in_place ? shape : with_extent(shape, axis, end);
        state_buffer *source = pair->in_place ? &state->scratch : &state->zeros;
        TSW_TRY(grow(state, pair, source, &shape, error));
        tensors[pair->input] = view(state, pair, pair->input, source, &shape);
        if (state->doubting || choose(state, pair, s) == TSW_STATE_COPIED) continue;
        state->guesses = true;
        TSW_TRY(grow(state, pair, &state->scratch, &next, error));
        tensors[pair->output] = view(state, pair, pair->output, &state->scratch, &next);
    }
    return TSW_OK;
}

static void commit_rehearsal(tsw_state *state, const tsw_tensor *tensors) {
    state->rehearsed_bytes = 0;
    for (uint32_t i = 0; i < state->layout.count; i++) {
        const tsw_pair *pair = &state->layout.pairs[i];
        slot *s = &state->now.slots[i];
        if (pair->kept_from_first && !state->now.length)
            set_contents(pair, s, &tensors[pair->output].shape);
        uint32_t held = pair->kept_from_first && state->now.length ? pair->input : pair->output;
        bool has_spare = !pair->in_place && !pair->follows && !pair->kept_from_first;
        state->rehearsed_bytes += tsw_tensor_bytes(&tensors[held]) * (1 + has_spare);
    }
}

tsw_status tsw_state_begin(tsw_state *state, tsw_tensor *tensors, tsw_error *error) {
    if (!state) return TSW_OK;
    const tsw_pairs *layout = &state->layout;
    bool counted = layout->tokens != TSW_NO_ID && tensors[layout->tokens].shape.rank > 1;
    state->positions = counted ? tensors[layout->tokens].shape.dims[1] : 1;
    state->guesses = state->overwrites = false;
    if (state->rehearsing) return begin_rehearsal(state, tensors, error);

    // Buffers are shared only when every pair takes part, and no rule is on trial with something
    // to lose.
    bool share = true;
    for (uint32_t i = 0; i < layout->count; i++) {
        const tsw_pair *pair = &layout->pairs[i];
        slot *s = &state->now.slots[i];
        s->target = NULL;
        s->kept = tsw_tensor_is_empty(&tensors[pair->input]);
        share &= s->kept;
        if (!s->kept) continue;
        TSW_TRY(check_unspoiled(state, error));
        if (!s->started) TSW_TRY(start(state, pair, s, tensors, error));
        TSW_TRY(check_inputs(state, pair, s, tensors, error));
        if (pair->appends)
            share &= s->rule == RULE_APPENDS && (s->confirmed || !s->shape.dims[pair->axis]);
    }
    state_buffer *vacant = &state->now.slots->spare;
    for (uint32_t i = 0; i < layout->count; i++) {
        const tsw_pair *pair = &layout->pairs[i];
        slot *s = &state->now.slots[i];
        if (!pair->follows) vacant = &s->spare;
        if (!s->kept) continue;
        tsw_state_scheme scheme = choose(state, pair, s);
        if (state->doubting || (!share && scheme != TSW_STATE_TWO_BUFFERS))
            scheme = TSW_STATE_COPIED;
        TSW_TRY(place(state, pair, s, scheme, &vacant, error));
    }
    // Only now have the buffers stopped moving.
    for (uint32_t i = 0; i < layout->count; i++) {
        const tsw_pair *pair = &layout->pairs[i];
        const slot *s = &state->now.slots[i];
        if (!s->kept) continue;
        tsw_shape shape = with_extent(s->shape, pair->axis, s->room);
        tensors[pair->input] = view(state, pair, pair->input, &s->current, &shape);
        if (s->target)
            tensors[pair->output] = view(state, pair, pair->output, s->target,
                                         s->target == &s->current ? &shape : &s->next);
    }
    return TSW_OK;
}

static tsw_status copy_in(const tsw_state *state, const tsw_pair *pair, slot *s,
                          const tsw_tensor *tensor, tsw_error *error) {
    if (tensor->dtype != pair->dtype || (pair->rank >= 0 && tensor->shape.rank != pair->rank))
        return TSW_FAIL(error, TSW_ERR_MISMATCH, "state \"%s\" cannot be %s %s",
                        name_of(state, pair->input), tsw_dtype_name(tensor->dtype),
                        tsw_shape_format(&tensor->shape).text);
    // A tensor that is our own output is already in place, and is no larger than the buffer.
    TSW_TRY(grow(state, pair, &s->current, &tensor->shape, error));
    tsw_tensor inside = view(state, pair, pair->input, &s->current, &tensor->shape);
    if (tsw_span_address(tensor->storage) != tsw_span_address(inside.storage))
        TSW_TRY(tsw_tensor_copy(&inside, tensor, error));
    set_contents(pair, s, &tensor->shape);
    return TSW_OK;
}

static tsw_status learn_and_copy(const tsw_state *state, const tsw_pair *pair, slot *s,
                                 const tsw_tensor *output, tsw_error *error) {
    if (pair->kept_from_first && s->started) return TSW_OK;
    tsw_shape appended = next_shape(state, pair, s, RULE_APPENDS);
    s->rule = pair->axis >= 0 && tsw_shape_equal(&output->shape, &appended) ? RULE_APPENDS
              : tsw_shape_equal(&output->shape, &s->shape)                  ? RULE_SAME
                                                                            : RULE_NONE;
    return copy_in(state, pair, s, output, error);
}

static void swap(state_buffer *a, state_buffer *b) {
    state_buffer first = *a;
    *a = *b;
    *b = first;
}

tsw_status tsw_state_commit(tsw_state *state, tsw_tensor *tensors, tsw_error *error) {
    if (!state) return TSW_OK;
    if (state->rehearsing) return commit_rehearsal(state, tensors), TSW_OK;
    state->doubting = false;
    bool advanced = false;
    state_buffer *carried = &state->now.slots->spare; // Passes each input's buffer down a chain.
    for (uint32_t i = 0; i < state->layout.count; i++) {
        const tsw_pair *pair = &state->layout.pairs[i];
        slot *s = &state->now.slots[i];
        if (!pair->follows) carried = &s->spare;
        if (!s->kept) continue;
        advanced = true;
        if (!s->target) {
            tsw_status status = learn_and_copy(state, pair, s, &tensors[pair->output], error);
            state->now.spoiled = status != TSW_OK;
            TSW_TRY(status);
        } else if (s->target == &s->current) {
            s->shape = s->next;
        } else {
            swap(&s->current, s->target == &s->spare ? &s->spare : carried);
            set_contents(pair, s, &s->next);
        }
        s->started = s->confirmed = true;
        tsw_shape shape = with_extent(s->shape, pair->axis, s->room);
        tensors[pair->output] = view(state, pair, pair->output, &s->current, &shape);
    }
    if (advanced) state->now.length += state->positions;
    return TSW_OK;
}

bool tsw_state_abort(tsw_state *state, bool ran) {
    if (!state) return false;
    state->now.spoiled |= ran && state->overwrites;
    state->doubting = ran && state->guesses && !state->overwrites;
    return state->doubting;
}

static uint32_t find_pair(const tsw_state *state, uint32_t id) {
    for (uint32_t i = 0; state && i < state->layout.count; i++)
        if (state->layout.pairs[i].input == id || state->layout.pairs[i].output == id) return i;
    return TSW_NO_ID;
}

tsw_status tsw_state_set(tsw_state *state, const char *name, const tsw_tensor *tensor,
                         tsw_error *error) {
    uint32_t i = state ? find_pair(state, tsw_registry_find(state->registry, name)) : TSW_NO_ID;
    if (i == TSW_NO_ID) return TSW_FAIL(error, TSW_ERR_NOT_FOUND, "\"%s\" is not state", name);
    TSW_TRY(check_unspoiled(state, error));
    const tsw_pair *pair = &state->layout.pairs[i];
    TSW_TRY(copy_in(state, pair, &state->now.slots[i], tensor, error));
    if (pair->axis >= 0 && !pair->kept_from_first)
        state->now.length = tensor->shape.dims[pair->axis];
    return TSW_OK;
}

tsw_status tsw_state_truncate(tsw_state *state, int64_t length, tsw_error *error) {
    if (length < 0 || length > tsw_state_length(state))
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "cannot cut %s positions back to %" PRId64,
                        TSW_COUNT(tsw_state_length(state)), length);
    if (!state) return TSW_OK;
    TSW_TRY(check_unspoiled(state, error));
    if (length == state->now.length) return TSW_OK;
    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t i = 0; i < state->layout.count; i++) {
            const tsw_pair *pair = &state->layout.pairs[i];
            slot *s = &state->now.slots[i];
            if (pair->kept_from_first || !s->started) continue;
            if (pass)
                s->shape.dims[pair->axis] = length;
            else if (tsw_shape_dim(&s->shape, pair->axis) != state->now.length ||
                     (!pair->appends && s->rule != RULE_APPENDS) || tsw_dtype_bits(pair->dtype) < 8)
                return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                                "state \"%s\" does not keep each position apart, so it can be "
                                "reset but not cut back",
                                name_of(state, pair->input));
        }
    }
    state->now.length = length;
    return TSW_OK;
}

int64_t tsw_state_length(const tsw_state *state) { return state ? state->now.length : 0; }

uint64_t tsw_state_bytes(const tsw_state *state) {
    if (!state) return 0;
    uint64_t bytes = state->rehearsed_bytes;
    for (uint32_t i = 0; i < state->layout.count; i++)
        bytes += state->now.slots[i].current.used_bytes + state->now.slots[i].spare.used_bytes;
    return bytes;
}

tsw_state_scheme tsw_state_scheme_of(const tsw_state *state, uint32_t id) {
    uint32_t i = find_pair(state, id);
    return i == TSW_NO_ID ? TSW_STATE_NONE
                          : choose(state, &state->layout.pairs[i], &state->now.slots[i]);
}

const char *tsw_state_scheme_name(tsw_state_scheme scheme) {
    static const char *const names[] = {"none", "in place", "rotating", "two buffers", "copied"};
    return names[scheme < TSW_LENGTH(names) ? scheme : 0];
}

tsw_status tsw_state_set_aside(tsw_state *state, tsw_error *error) {
    if (!state) return TSW_OK;
    slot *fresh = create_slots(state);
    if (!fresh) return tsw_no_memory(error);
    state->set_aside = state->now;
    state->now = (contents){.slots = fresh};
    return TSW_OK;
}

void tsw_state_rehearse(tsw_state *state, int64_t length) {
    if (!state) return;
    for (uint32_t i = 0; !state->rehearsing && i < state->layout.count; i++) {
        const slot *real = &state->set_aside.slots[i];
        if (real->started)
            set_contents(&state->layout.pairs[i], &state->now.slots[i], &real->shape);
    }
    state->rehearsing = true;
    state->now.length = length;
}

void tsw_state_restore(tsw_state *state) {
    if (!state) return;
    tsw_state_reset(state);
    tsw_state_buffer_release(&state->memory, &state->zeros);
    tsw_state_buffer_release(&state->memory, &state->scratch);
    tsw_free(&state->memory.allocator, state->now.slots);
    state->now = state->set_aside;
    state->rehearsing = state->doubting = false;
    state->rehearsed_bytes = 0;
}
