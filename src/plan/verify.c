// Sweeps over the steps. The holds that are alive sit in a tree, in order of address, and each new
// one is compared with the few that could overlap it.
#include "plan/verify.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "plan/sort.h"

// Holds are ranked by address, and each leaf of the tree has a bit for each of this many ranks.
enum { LEAF_RANKS = 32 };
enum { LOOK_AHEAD = 4 };

// Of the live holds below a node. Holds and families count from 1 here, so that zero is "none".
typedef struct node {
    uint32_t farthest; // The one that ends highest.
    uint32_t family;   // The one that they all belong to, or SEVERAL.
} node;
#define SEVERAL UINT32_MAX

typedef struct sweep {
    const tsw_input *input;
    tsw_hold *holds;           // holds[0] is empty.
    uint32_t *buffers, *ranks; // Of each hold.
    uint32_t *ranked;          // The hold at each rank.
    uint32_t *live;            // The bits of each leaf.
    node *tree;
    tsw_keyed *starts, *ends, *spare;
    uint32_t count, first_leaf;
} sweep;

static uint32_t family_of(const sweep *s, uint32_t hold) {
    return tsw_input_root(s->input, s->buffers[hold]).id + 1;
}

static node join(const sweep *s, node a, node b) {
    if (s->holds[b.farthest].end > s->holds[a.farthest].end) a.farthest = b.farthest;
    if (b.family && b.family != a.family) a.family = a.family ? SEVERAL : b.family;
    return a;
}

// Makes a hold live, or no longer so.
static void toggle(sweep *s, uint32_t hold) {
    uint32_t leaf = s->ranks[hold] / LEAF_RANKS;
    node value = {0, 0};
    for (uint32_t bits = s->live[leaf] ^= 1u << s->ranks[hold] % LEAF_RANKS; bits;
         bits &= bits - 1) {
        uint32_t other = s->ranked[leaf * LEAF_RANKS + (uint32_t)__builtin_ctz(bits)];
        value = join(s, value, (node){other, family_of(s, other)});
    }
    // Stop where a node does not change: neither will those above it.
    for (uint32_t at = s->first_leaf + leaf;
         at > 1 && (s->tree[at].farthest != value.farthest || s->tree[at].family != value.family);
         at /= 2) {
        s->tree[at] = value;
        value = join(s, value, s->tree[at ^ 1]);
    }
}

static bool overlaps(const sweep *s, uint32_t hold, uint32_t family, uint32_t other) {
    return s->holds[other].end > s->holds[hold].begin &&
           s->holds[other].begin < s->holds[hold].end && family_of(s, other) != family;
}

static uint32_t find_in_leaf(const sweep *s, uint32_t leaf, uint32_t hold, uint32_t family) {
    for (uint32_t bits = s->live[leaf]; bits; bits &= bits - 1) {
        uint32_t other = s->ranked[leaf * LEAF_RANKS + (uint32_t)__builtin_ctz(bits)];
        if (overlaps(s, hold, family, other)) return other;
    }
    return 0;
}

static bool has_stranger(node summary, uint32_t family) {
    return summary.family && summary.family != family;
}

// A live hold of another family that overlaps `hold`, or zero.
static uint32_t find_overlap(const sweep *s, uint32_t hold) {
    uint32_t family = family_of(s, hold), leaf = s->ranks[hold] / LEAF_RANKS, above = 0;
    // Without families, live holds are disjoint, and only the nearest on each side matters.
    bool single = !s->input->roots;
    uint32_t live = s->live[leaf], bit = s->ranks[hold] % LEAF_RANKS;
    bool clear_below = single && live & ((1u << bit) - 1), clear_above = single && live >> bit;
    for (uint32_t at = s->first_leaf + leaf; at > 1 && !(clear_below && clear_above); at /= 2) {
        node other = s->tree[at ^ 1];
        if (at & 1) {
            // Live holds that cover one byte are all of one family, so any of them speaks for all.
            if (overlaps(s, hold, family, other.farthest)) return other.farthest;
            // Holds further down cannot reach past the start of another family's.
            clear_below |= other.family == SEVERAL || (single && other.family);
        } else if (!clear_above && has_stranger(other, family)) {
            above = at ^ 1;
            clear_above = true;
        }
    }
    uint32_t found = find_in_leaf(s, leaf, hold, family);
    if (found || !above) return found;
    while (above < s->first_leaf) above = 2 * above + !has_stranger(s->tree[2 * above], family);
    return find_in_leaf(s, above - s->first_leaf, hold, family);
}

static tsw_status check_overlaps(sweep *s, const uint64_t *offsets, tsw_error *error) {
    const tsw_problem *problem = s->input->problem;
    for (uint32_t i = 0; i < problem->buffer_count; i++)
        for (uint32_t n = tsw_input_holds(s->input, i, offsets[i], s->holds + s->count + 1); n; n--)
            s->buffers[++s->count] = i;
    for (uint32_t i = 0; i < s->count; i++)
        s->starts[i] = (tsw_keyed){s->holds[i + 1].begin, i + 1};
    tsw_sort(s->starts, s->spare, s->count);
    for (uint32_t i = 0; i < s->count; i++) {
        s->ranks[s->ranked[i] = s->starts[i].index] = i;
        s->starts[i] = (tsw_keyed){tsw_step_key(s->holds[i + 1].lower), i + 1};
        s->ends[i] = (tsw_keyed){tsw_step_key(s->holds[i + 1].upper), i + 1};
    }
    tsw_sort(s->starts, s->spare, s->count);
    tsw_sort(s->ends, s->spare, s->count);

    const tsw_keyed *ended = s->ends;
    for (uint32_t i = 0; i < s->count; i++) {
        // Rows in no order of time would otherwise wait on memory three times each.
        if (i + 2 * LOOK_AHEAD < s->count) {
            __builtin_prefetch(&s->holds[s->starts[i + 2 * LOOK_AHEAD].index]);
            __builtin_prefetch(&s->ranks[s->starts[i + 2 * LOOK_AHEAD].index]);
            __builtin_prefetch(&s->ranked[s->ranks[s->starts[i + LOOK_AHEAD].index]]);
        }
        for (; ended->key <= s->starts[i].key; ended++) toggle(s, ended->index);
        uint32_t hold = s->starts[i].index, other = find_overlap(s, hold);
        if (other) {
            const tsw_hold *a = &s->holds[other], *b = &s->holds[hold];
            return TSW_FAIL(error, TSW_ERR_INVALID_PLAN,
                            "buffers %s and %s overlap at step %lld: both hold bytes [%s, %s)",
                            TSW_BUFFER(problem, s->buffers[other]),
                            TSW_BUFFER(problem, s->buffers[hold]), (long long)b->lower,
                            TSW_COUNT(TSW_MAX(a->begin, b->begin)),
                            TSW_COUNT(TSW_MIN(a->end, b->end)));
        }
        toggle(s, hold);
    }
    return TSW_OK;
}

static bool is_aligned(uint64_t offset, uint64_t alignment) {
    return alignment <= 1 || tsw_round_up(offset, alignment) == offset;
}

static tsw_status check_offset(const tsw_problem *problem, const uint64_t *offsets, uint32_t index,
                               tsw_error *error) {
    const tsw_buffer *buffer = &problem->buffers[index];
    bool inside = buffer->placement == TSW_PLACE_INSIDE;
    uint64_t offset = offsets[index], expected = buffer->offset;
    if (offset > TSW_MOST_BYTES - buffer->size_bytes)
        return TSW_FAIL(error, TSW_ERR_INVALID_PLAN, "it must end below 2^63");
    if (inside) expected += offsets[buffer->parent];
    if (buffer->placement != TSW_PLACE_FREE && offset != expected)
        return TSW_FAIL(error, TSW_ERR_INVALID_PLAN, "%s %s",
                        inside ? "its place inside its parent is" : "it is pinned to",
                        TSW_COUNT(expected));
    uint64_t alignment = buffer->alignment;
    if (is_aligned(offset, alignment)) alignment = inside ? 1 : problem->alignment;
    if (is_aligned(offset, alignment)) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_INVALID_PLAN, "that is not a multiple of its alignment, %s",
                    TSW_COUNT(alignment));
}

tsw_status tsw_verify(const tsw_input *input, const uint64_t *offsets,
                      const tsw_allocator *allocator, uint64_t *out_arena_bytes, tsw_error *error) {
    const tsw_problem *problem = input->problem;
    uint64_t arena = 0;
    for (uint32_t i = 0; i < problem->buffer_count; i++) {
        if (check_offset(problem, offsets, i, error) != TSW_OK)
            return TSW_FAIL_IN(error, TSW_ERR_INVALID_PLAN, "buffer %s is at offset %s",
                               TSW_BUFFER(problem, i), TSW_COUNT(offsets[i]));
        arena = TSW_MAX(arena, offsets[i] + problem->buffers[i].size_bytes);
    }
    *out_arena_bytes = arena;

    uint32_t room = input->most_holds + 1;
    sweep s = {.input = input, .first_leaf = 1};
    while (s.first_leaf * LEAF_RANKS < room) s.first_leaf *= 2;
    uint64_t bytes =
        (uint64_t)room * (sizeof *s.holds + 3 * sizeof *s.starts + 3 * sizeof *s.ranks) +
        (uint64_t)s.first_leaf * (2 * sizeof *s.tree + sizeof *s.live);
    s.holds = tsw_alloc(allocator, bytes, 1);
    if (!s.holds) return tsw_no_memory(error);
    s.starts = (tsw_keyed *)(s.holds + room);
    s.ends = s.starts + room;
    s.spare = s.ends + room;
    s.tree = (node *)(s.spare + room);
    s.buffers = (uint32_t *)(s.tree + 2 * s.first_leaf);
    s.ranks = s.buffers + room;
    s.ranked = s.ranks + room;
    s.live = s.ranked + room;
    tsw_status status = check_overlaps(&s, offsets, error);
    tsw_free(allocator, s.holds);
    return status;
}

tsw_status tsw_problem_verify(const tsw_problem *problem, const uint64_t *offsets,
                              uint64_t capacity_bytes, const tsw_allocator *allocator,
                              uint64_t *out_arena_bytes, tsw_error *error) {
    if (!problem || (problem->buffer_count && !offsets))
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "the problem or the offsets are NULL");
    tsw_input input;
    TSW_TRY(tsw_input_read(&input, problem, allocator, error));
    uint64_t arena = 0;
    tsw_status status = tsw_verify(&input, offsets, allocator, &arena, error);
    tsw_free(allocator, input.roots);
    TSW_TRY(status);
    if (out_arena_bytes) *out_arena_bytes = arena;
    if (!capacity_bytes || arena <= capacity_bytes) return TSW_OK;
    uint32_t top = 0;
    while (offsets[top] + problem->buffers[top].size_bytes != arena) top++;
    return TSW_FAIL(error, TSW_ERR_INVALID_PLAN,
                    "buffer %s, alive from step %lld, ends at byte %s, above the capacity of %s",
                    TSW_BUFFER(problem, top), (long long)problem->buffers[top].lower,
                    TSW_COUNT(arena), TSW_COUNT(capacity_bytes));
}
