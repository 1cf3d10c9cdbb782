#include "state/paged.h"

#include <assert.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "state/schemes.h"
#include "system/pages.h"

// For each pair in turn and each of its strips, the positions from `begin` to `end`.
typedef struct tsw_prefix {
    struct tsw_prefix *parent; // Has the positions before `begin`. It is one of that one's users.
    uint32_t users, depth;
    int64_t begin, end;
    char *pages;
    uint64_t bytes, *total_bytes;
} tsw_prefix;

// Linux gives a process 65,530 mappings. Once prefixes would take half of them, forks copy.
enum { MOST_MAPPINGS = 32768 };
static atomic_uint_fast64_t mappings;

static uint64_t strips_of(const tsw_pair *pair) { return (uint64_t)pair->extents[1].value; }

static uint64_t position_bytes(const tsw_pair *pair) {
    return (uint64_t)pair->extents[3].value * tsw_dtype_bits(pair->dtype) / 8;
}

static bool is_known(tsw_pair_extent extent) {
    return extent.kind == TSW_EXTENT_FIXED && extent.value > 0 && extent.value <= UINT16_MAX;
}

bool tsw_state_is_paged(const tsw_state *state) {
    if (!state || !tsw_growing_uses_pages(&state->memory)) return false;
    for (uint32_t i = 0; i < state->pairs->count; i++) {
        const tsw_pair *pair = &state->pairs->pairs[i];
        if (!pair->in_place || pair->rank != 4 || tsw_dtype_bits(pair->dtype) < 8 ||
            !is_known(pair->extents[1]) || !is_known(pair->extents[3]))
            return false;
    }
    return true;
}

// The operator moves the positions of a window, so those are never shared.
static int64_t shared_of(const tsw_pair *pair, int64_t shared) {
    return pair->capacity ? 0 : shared;
}

uint64_t tsw_paged_bytes(const tsw_state *state, int64_t length, int64_t shared) {
    uint64_t bytes = 0, page = tsw_page_bytes();
    for (uint32_t i = 0; i < state->pairs->count; i++) {
        const tsw_pair *pair = &state->pairs->pairs[i];
        uint64_t each = position_bytes(pair), room = (uint64_t)tsw_in_place_room(pair, length);
        uint64_t own = (uint64_t)(tsw_pair_held(pair, length) - shared_of(pair, shared));
        bool straddles = own && room * each % page;
        bytes += strips_of(pair) * (tsw_round_up(own * each, page) + straddles * page);
    }
    return bytes;
}

uint64_t tsw_state_own_bytes(const tsw_state *state) {
    return tsw_state_is_paged(state) ? tsw_paged_bytes(state, state->length, state->shared)
                                     : tsw_state_bytes(state);
}

// The bytes of one position in the strips of the first `count` pairs that can be shared.
static uint64_t bytes_before(const tsw_state *state, uint32_t count) {
    uint64_t bytes = 0;
    for (const tsw_pair *pair = state->pairs->pairs; count--; pair++)
        bytes += pair->capacity ? 0 : strips_of(pair) * position_bytes(pair);
    return bytes;
}

static uint64_t mappings_for(const tsw_state *state, uint32_t depth) {
    uint64_t strips = 0;
    for (uint32_t i = 0; i < state->pairs->count; i++) strips += strips_of(&state->pairs->pairs[i]);
    return depth ? strips * (depth + 1) : 0;
}

static uint32_t depth_of(const tsw_prefix *prefix) { return prefix ? prefix->depth : 0; }

int64_t tsw_state_shareable(const tsw_state *state, int64_t length) {
    if (!tsw_state_is_paged(state) || !bytes_before(state, state->pairs->count)) return 0;
    uint64_t page = tsw_page_bytes(), unit = 1;
    for (uint32_t i = 0; i < state->pairs->count; i++)
        unit = TSW_MAX(unit, page / tsw_gcd(page, position_bytes(&state->pairs->pairs[i])));
    uint64_t most = atomic_load(&mappings) + 2 * mappings_for(state, depth_of(state->prefix) + 1);
    return unit > TSW_ROOM_STEP || most > MOST_MAPPINGS ? 0 : length - length % (int64_t)unit;
}

static void set_prefix(tsw_state *state, tsw_prefix *prefix, int64_t shared) {
    tsw_prefix *old = state->prefix;
    if (prefix) prefix->users++;
    atomic_fetch_add(&mappings, mappings_for(state, depth_of(prefix)));
    atomic_fetch_sub(&mappings, mappings_for(state, depth_of(old)));
    state->prefix = prefix;
    state->shared = shared;
    while (old && !--old->users) {
        tsw_prefix *parent = old->parent;
        *old->total_bytes -= old->bytes;
        tsw_pages_release(old->pages, old->bytes);
        tsw_free(&state->memory.allocator, old);
        old = parent;
    }
}

void tsw_paged_drop_prefix(tsw_state *state) {
    if (state->prefix) set_prefix(state, NULL, 0);
}

static char *pages_of(const tsw_prefix *prefix, const tsw_state *state,
                      const tsw_state_slot *slot) {
    uint64_t before = bytes_before(state, (uint32_t)(slot - state->slots));
    return prefix->pages + before * (uint64_t)(prefix->end - prefix->begin);
}

// Makes the strips at `data` show the prefix's positions up to `end`. Where the system has no
// mapping left for that, they get a copy.
static bool show(const tsw_prefix *prefix, int64_t end, const tsw_state *state,
                 const tsw_state_slot *slot, char *data, int64_t room) {
    uint64_t each = position_bytes(slot->pair), bytes = (uint64_t)(end - prefix->begin) * each;
    char *from = pages_of(prefix, state, slot), *to = data + (uint64_t)prefix->begin * each;
    for (uint64_t strip = 0; strip < strips_of(slot->pair); strip++) {
        if (!tsw_pages_alias(to, from, bytes)) {
            char *copy = tsw_pages_commit(to, bytes);
            if (!copy) return false;
            memcpy(copy, from, bytes);
        }
        from += (uint64_t)(prefix->end - prefix->begin) * each;
        to += (uint64_t)room * each;
    }
    return true;
}

// Turns the positions up to `end` that the state does not share yet into a prefix.
static tsw_status freeze(tsw_state *state, int64_t end, uint64_t *total_bytes, tsw_error *error) {
    uint64_t count = (uint64_t)(end - state->shared);
    uint64_t bytes = count * bytes_before(state, state->pairs->count);
    tsw_prefix *prefix = TSW_NEW(&state->memory.allocator, tsw_prefix, 1);
    char *pages = prefix ? tsw_pages_commit_shareable(bytes) : NULL;
    if (!pages) {
        tsw_free(&state->memory.allocator, prefix);
        return tsw_no_memory(error);
    }
    *prefix = (tsw_prefix){state->prefix, 0,          depth_of(state->prefix) + 1,
                           state->shared, end,        pages,
                           bytes,         total_bytes};
    *total_bytes += bytes;
    if (prefix->parent) prefix->parent->users++;
    set_prefix(state, prefix, end);
    for (tsw_state_slot *slot = state->slots; slot < state->slots + state->pairs->count; slot++) {
        if (slot->pair->capacity) continue;
        uint64_t each = position_bytes(slot->pair), strips = strips_of(slot->pair);
        char *data = tsw_span_address(slot->current.span), *to = pages_of(prefix, state, slot);
        for (uint64_t strip = 0; strip < strips; strip++)
            memcpy(to + strip * count * each,
                   data + (strip * (uint64_t)slot->room + (uint64_t)prefix->begin) * each,
                   count * each);
        tsw_pages_protect(to, strips * count * each);
        if (!show(prefix, end, state, slot, data, slot->room)) {
            state->phase = TSW_PHASE_SPOILED;
            return tsw_no_memory(error);
        }
        tsw_pages_discard(to, strips * count * each); // From this mapping only.
    }
    return TSW_OK;
}

// Fills `data` with what `slot` of `state` holds: its prefixes, and the rest from `source`.
static bool fill(const tsw_state *state, const tsw_state_slot *slot, const tsw_state_slot *source,
                 char *data, int64_t room) {
    int64_t shared = shared_of(slot->pair, state->shared);
    const tsw_prefix *prefix = state->prefix;
    for (int64_t end = shared; end; end = prefix->begin, prefix = prefix->parent)
        if (!show(prefix, end, state, slot, data, room)) return false;
    tsw_slot_copy_positions(source, shared, tsw_shape_dim(&slot->shape, slot->pair->axis), data,
                            room);
    return true;
}

// Gives `slot` of `state` a new buffer, with the contents of `source`, which may be the same slot.
static tsw_status rebuild(const tsw_state *state, tsw_state_slot *slot,
                          const tsw_state_slot *source, const tsw_growing *target, int64_t room,
                          tsw_error *error) {
    tsw_growing buffer = target ? *target : (tsw_growing){0};
    tsw_shape shape = tsw_shape_with_extent(slot->shape, slot->pair->axis, room);
    if (!target) TSW_TRY(tsw_slot_grow(state, slot->pair, &buffer, &shape, error));
    if ((target && !tsw_growing_clear(&buffer)) ||
        !fill(state, slot, source, tsw_span_address(buffer.span), room)) {
        tsw_growing_release(&state->memory, &buffer);
        return tsw_no_memory(error);
    }
    tsw_growing_release(&state->memory, &slot->current);
    slot->current = buffer;
    slot->room = room;
    return TSW_OK;
}

tsw_status tsw_paged_move(const tsw_state *state, tsw_state_slot *slot, const tsw_growing *target,
                          int64_t room, tsw_error *error) {
    return rebuild(state, slot, slot, target, room, error);
}

static tsw_status fork_slot(tsw_state *to, tsw_state_slot *slot, const tsw_state_slot *source,
                            bool cut, tsw_error *error) {
    const tsw_pair *pair = slot->pair;
    tsw_shape shape = source->shape;
    if (cut && !pair->kept_from_first) shape.dims[pair->axis] = to->length;
    tsw_slot_set_shape(slot, &shape);
    slot->rule = source->rule;
    slot->confirmed = source->confirmed;
    slot->has_contents = true;
    if (source->current.kind != TSW_GROWING_BLOCK)
        return rebuild(to, slot, source, NULL,
                       pair->in_place ? tsw_in_place_room(pair, to->length + 1) : slot->room,
                       error);
    slot->current = source->current;
    tsw_block_retain(slot->current.span.handle);
    return TSW_OK;
}

tsw_status tsw_state_fork(tsw_state *to, tsw_state *from, int64_t length, uint64_t *prefix_bytes,
                          tsw_error *error) {
    assert(!to->length && (length == from->length || tsw_state_can_cut(from)));
    TSW_TRY(tsw_state_check_unspoiled(from, error));
    int64_t shared = tsw_state_shareable(from, length);
    if (shared > from->shared) TSW_TRY(freeze(from, shared, prefix_bytes, error));
    tsw_prefix *prefix = from->prefix;
    while (prefix && prefix->begin >= shared) prefix = prefix->parent;
    if (prefix) set_prefix(to, prefix, shared);
    to->length = length;
    tsw_status status = TSW_OK;
    for (uint32_t i = 0; i < to->pairs->count && !status; i++)
        if (from->slots[i].has_contents)
            status = fork_slot(to, &to->slots[i], &from->slots[i], length < from->length, error);
    if (status) tsw_state_reset(to);
    return status;
}
