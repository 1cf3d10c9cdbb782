// Boxes with the same sections are stacked, and a box is chained to one of its size that starts
// where it ends. The shortest go first, so that a stack is complete before it is chained.
//
// Merging does not settle the order within a stack. Where alignments or pins make the order matter,
// it is searched for each offset that the descent asks about. The parts of a box do not affect each
// other, and an answer holds for every offset with the same remainder, so remembering the answers
// makes that search cheap. A linked box is merged rigidly instead, and only where the rest of its
// ring leaves one way to do so; once a ring has become one rectangle, it is a box like any other.
#include "plan/search/merge.h"

enum {
    ALWAYS = 16,     // Odds are out of this.
    MOST_PARTS = 10, // Of a stack whose order matters. More than that are nested.
    MOST_DEPTH = 64, // Of the recursion that finds the order.
    MOST_SPLIT = 6,  // A larger group is chained whole or not at all.
    MOST_LIFTS = 16,
    MOST_STEPS = 1 << 22, // Of merging, and of one search for an order.
};

typedef struct merger {
    tsw_descent *d;
    uint64_t *random;
    uint32_t chain_odds;
    uint32_t most_splits; // Of the two groups in a chain, how many may leave some boxes out.
    bool constrained;     // Boxes with their own alignment or a pin take part.
    bool linked;          // Some box is linked.
} merger;

uint64_t tsw_box_hash(const tsw_descent *d, const tsw_box *box) {
    uint64_t hash = tsw_mix(box->highest + (box->period == d->grain ? 0 : box->hash));
    if (box->least || box->period != d->grain)
        hash = tsw_mix(tsw_mix(hash + box->least) + box->period);
    return tsw_mix(tsw_mix(hash + box->size) + ((uint64_t)box->first << 32 | box->last));
}

static uint64_t subtract_or_zero(uint64_t a, uint64_t b) { return a - TSW_MIN(a, b); }

// Makes `b` a part of `a`, `distance` above its bottom. False if the result could lie nowhere.
static bool join(merger *m, tsw_box *a, tsw_box *b, tsw_box_kind kind, uint64_t distance) {
    tsw_descent *d = m->d;
    uint64_t size = distance + b->size, period = TSW_MAX(a->period, b->period);
    if (a->period != b->period &&
        (!a->period || !b->period || period % TSW_MIN(a->period, b->period)))
        period = 0;
    uint64_t least = TSW_MAX(a->least, subtract_or_zero(b->least, distance));
    uint64_t top = TSW_MIN(a->highest + size, b->highest + b->size);
    if (kind == TSW_STACK && period) {
        // These hold in every order, so that the parts need not be asked.
        least = TSW_MAX(a->least, b->least);
        top = TSW_MIN(a->highest + a->size, top);
    } else if (kind == TSW_STACK) {
        least = TSW_MAX(subtract_or_zero(a->least, b->size), subtract_or_zero(b->least, a->size));
        top = TSW_MIN(TSW_MIN(a->highest, b->highest) + size, d->ceiling);
    }
    bool ordered = period != d->grain;
    bool nests = a->kind != kind || (kind == TSW_STACK && ordered && a->part_count >= MOST_PARTS);
    uint32_t depth = TSW_MAX(a->depth + (nests || kind == TSW_STACK), b->depth + 1);
    if (top < least + size || (ordered && (!m->constrained || depth > MOST_DEPTH))) return false;
    if (nests) {
        tsw_box *inner = &d->boxes[d->box_count + d->part_count];
        *inner = *a;
        inner->hash = tsw_box_hash(d, a);
        inner->offset = 0;
        inner->next_part = TSW_NO_ID;
        a->first_part = d->box_count + d->part_count++;
        a->hash = tsw_mix(inner->hash + kind);
        a->kind = (uint8_t)kind;
        a->part_count = 1;
    }
    b->hash = tsw_box_hash(d, b);
    b->offset = distance;
    b->next_part = a->first_part;
    a->first_part = b->slot;
    a->hash += tsw_mix(b->hash + kind + (kind == TSW_RIGID ? distance : 0));
    a->part_count += a->part_count < MOST_PARTS;
    a->depth = (uint8_t)(ordered ? depth : 0);
    a->urgency += distance ? 0 : b->urgency;
    a->last = b->last;
    a->size = size;
    a->least = least;
    a->highest = top - size;
    a->period = period;
    flip_unplaced(d, b->slot);
    return true;
}

typedef enum relation { APART, SAME_RING, IMPOSSIBLE } relation;

// How the rings of two boxes would lie with `b` at `distance` above `a`.
static relation relate(tsw_descent *d, const tsw_box *a, const tsw_box *b, uint64_t distance) {
    const tsw_box *x = a, *y = b;
    uint64_t moved = a->shift + distance - b->shift;
    do {
        if (x == b) return moved ? IMPOSSIBLE : SAME_RING;
        d->work++;
    } while ((x = &d->boxes[x->next]) != a);
    do {
        do {
            if ((d->work += 2) > MOST_STEPS || boxes_collide(x, y, y->shift + moved - x->shift))
                return IMPOSSIBLE;
        } while ((y = &d->boxes[y->next]) != b);
    } while ((x = &d->boxes[x->next]) != a);
    return APART;
}

// Joins two boxes rigidly, and makes one ring of their two.
static bool join_rings(merger *m, tsw_box *a, tsw_box *b, uint64_t distance, relation how) {
    if (how == IMPOSSIBLE || !join(m, a, b, TSW_RIGID, distance)) return false;
    tsw_box *at = b;
    uint64_t moved = a->shift + distance - b->shift;
    for (; at->next != b->slot; at->shift += moved) at = &m->d->boxes[at->next];
    if (how == SAME_RING) {
        at->next = b->next;
    } else if (at != b) {
        at->next = a->next;
        a->next = b->next;
    }
    return true;
}

// The order in which boxes with the same sections are stacked.
typedef enum stage { WITHIN_RINGS, UNLINKED, THE_REST } stage;

// Stacks two boxes, of which one is linked, if their rings allow only one way up.
static void stack_linked(merger *m, tsw_box *a, tsw_box *b, bool within_ring) {
    relation up = relate(m->d, a, b, a->size), down = relate(m->d, b, a, b->size);
    if (up == down || (within_ring && up != SAME_RING && down != SAME_RING)) return;
    if (up == IMPOSSIBLE)
        join_rings(m, b, a, b->size, down);
    else
        join_rings(m, a, b, a->size, up);
}

// Whether a box could lie on either side of a linked one, and so perhaps apart from the others.
static bool is_undecided(tsw_descent *d, const tsw_box *box, const tsw_box *linked) {
    return relate(d, linked, box, linked->size) == relate(d, box, linked, box->size);
}

// Boxes with the same sections. Those that are no longer unplaced do not count.
typedef struct group {
    const uint32_t *slots;
    uint32_t count;
    uint32_t left_out; // A bit for each of the first few.
} group;

static tsw_box *member(const tsw_descent *d, group g, uint32_t i) {
    bool in = is_unplaced(d, g.slots[i]) && !(i < MOST_SPLIT && g.left_out >> i & 1);
    return in ? &d->boxes[g.slots[i]] : NULL;
}

// Stacks a group, up to and including stage `until`. Returns the result if it is a single box.
static tsw_box *stack(merger *m, group g, stage until) {
    tsw_descent *d = m->d;
    tsw_box *a, *b, *whole = NULL;
    for (stage now = m->linked ? WITHIN_RINGS : UNLINKED; g.count > 1 && now <= until; now++) {
        const tsw_box *linked = NULL;
        for (uint32_t i = 0; m->linked && i < g.count; i++)
            if ((a = member(d, g, i)) && is_linked(d, a)) linked = a;
        for (uint32_t i = 0; i < g.count && (linked || now == UNLINKED); i++) {
            for (uint32_t j = i + 1; j < g.count && (a = member(d, g, i)); j++) {
                if ((d->work += 2) > MOST_STEPS) return NULL;
                if (!(b = member(d, g, j))) continue;
                if (is_linked(d, a) || is_linked(d, b)) {
                    if (now != UNLINKED) stack_linked(m, a, b, now == WITHIN_RINGS);
                } else if (now == UNLINKED && !(linked && is_undecided(d, a, linked))) {
                    join(m, a, b, TSW_STACK, a->size);
                }
            }
        }
    }
    for (uint32_t i = 0; i < g.count; i++) {
        if (!(a = member(d, g, i))) continue;
        if (whole) return NULL;
        whole = a;
    }
    return whole;
}

// The height of a group for each value of `left_out`. Returns how many there are.
static uint32_t list_heights(tsw_descent *d, group g, uint64_t *heights) {
    uint32_t count = 1;
    heights[0] = 0;
    for (uint32_t i = 0; i < g.count; i++)
        if (is_unplaced(d, g.slots[i])) heights[0] += d->boxes[g.slots[i]].size;
    for (uint32_t i = 0; g.count <= MOST_SPLIT && g.count > 1 && i < g.count; i++, count *= 2) {
        uint64_t size = is_unplaced(d, g.slots[i]) ? d->boxes[g.slots[i]].size : 0;
        for (uint32_t j = 0; j < count; j++) heights[count + j] = heights[j] - size;
    }
    d->work += 2 + g.count + count;
    return count;
}

// The group that starts at `slots`, of the boxes that a section has left.
static group group_at(const tsw_descent *d, const tsw_section *s, const uint32_t *slots) {
    group g = {slots, 1, 0};
    while (slots + g.count < d->limited + s->first_box + s->options &&
           d->boxes[slots[g.count]].last == d->boxes[*slots].last)
        g.count++;
    return g;
}

// Chains a group to one of the same height that starts at `s`. Boxes can have the same sections by
// chance, and then only some of them belong together: so failing that, it leaves some out.
static bool chain(merger *m, group left, const tsw_section *s) {
    tsw_descent *d = m->d;
    uint64_t lefts[1 << MOST_SPLIT], rights[1 << MOST_SPLIT];
    uint32_t left_count = list_heights(d, left, lefts), splits = m->most_splits + 1;
    group right = {0}, g = {d->limited + s->first_box, 0, 0};
    for (; splits && (g.slots += g.count) < d->limited + s->first_box + s->options;) {
        uint32_t right_count = list_heights(d, g = group_at(d, s, g.slots), rights);
        for (uint32_t i = 0; i < left_count; i++) {
            for (uint32_t j = 0; j < right_count && (i > 0 ? 1u : 0) + (j > 0) < splits;
                 j++, d->work++) {
                if (!lefts[i] || lefts[i] != rights[j]) continue;
                splits = (i > 0) + (j > 0);
                left.left_out = i;
                right = (group){g.slots, g.count, j};
            }
        }
    }
    if (!right.count || tsw_random_below(m->random, ALWAYS) >= m->chain_odds) return false;
    tsw_box *a = stack(m, left, THE_REST), *b = stack(m, right, THE_REST);
    return a && b && join_rings(m, a, b, 0, relate(d, a, b, 0));
}

// Chains the boxes that start at `s`, the shortest first. Those that are left stay unstacked, and
// are listed in order of their ends: in `limited` from `first_box`, and `options` is their number.
static void chain_section(merger *m, tsw_section *s) {
    tsw_descent *d = m->d;
    s->options = 0;
    for (uint32_t from = 0; d->work < MOST_STEPS;) {
        uint32_t *slots = d->limited + s->first_box + s->options, count = 0, last = TSW_NO_ID;
        for (uint32_t i = s->first_box; i < s[1].first_box; i++, d->work += 2) {
            if (!is_unplaced(d, i) || d->boxes[i].last < from || d->boxes[i].last > last) continue;
            if (d->boxes[i].last < last) count = 0;
            last = d->boxes[i].last;
            slots[count++] = i;
        }
        if (!count) return;
        group g = {slots, count, 0};
        if (m->linked) stack(m, g, WITHIN_RINGS);
        from = last + !chain(m, g, &d->sections[last + 1]);
        for (uint32_t i = 0; from > last && i < count; i++)
            if (is_unplaced(d, slots[i])) d->limited[s->first_box + s->options++] = slots[i];
    }
}

void tsw_merge_boxes(tsw_descent *d, bool vary, uint64_t *random) {
    merger m = {d, random, ALWAYS, 1, true, false};
    bool stacks = true; // Even where that leads to no chain.
    if (vary) {
        // Any merge may be the mistake that excludes every plan.
        static const uint8_t odds[] = {ALWAYS, ALWAYS, ALWAYS, ALWAYS - 2, ALWAYS - 2, 0};
        m.chain_odds = odds[tsw_random_below(random, sizeof odds)];
        m.most_splits = (tsw_random_below(random, 4) + 1) / 2;
        m.constrained = tsw_random_below(random, 8);
        stacks = !tsw_random_below(random, 4);
        if (!m.chain_odds && !stacks) return;
    }
    for (uint32_t i = 0; i < d->box_count; i++)
        m.linked |= is_unplaced(d, i) && is_linked(d, &d->boxes[i]);
    uint64_t before = d->work;
    d->work = 0;
    // Backwards through the sections, so that what follows a box is already whole.
    tsw_section *s = d->sections + d->section_count;
    for (s->options = 0; s-- > d->sections;) chain_section(&m, s);
    while (stacks && ++s < d->sections + d->section_count)
        for (group g = {d->limited + s->first_box, 0, 0};
             (g.slots += g.count) < d->limited + s->first_box + s->options;)
            stack(&m, g = group_at(d, s, g.slots), THE_REST);
    d->work += before;
}

// One question about a merged box.
typedef struct arranger {
    tsw_descent *d;
    uint64_t most_work; // Beyond this, every answer is no.
} arranger;

// Some parts of a stack are laid: those with a bit in `used`. The rest start at `offset`.
typedef struct pile {
    uint64_t offset, hash;
    uint32_t used;
} pile;

static bool arrange(const arranger *r, const tsw_box *box, pile rest);

static bool fits(const arranger *r, const tsw_box *box, uint64_t offset) {
    r->d->work += 4;
    if (offset < box->least || offset > box->highest) return false;
    if (box->period == r->d->grain) return true;
    if (box->kind == TSW_PIECE) return !box->period || (offset - box->least) % box->period == 0;
    return arrange(r, box, (pile){offset, box->hash, 0});
}

// Lays a part after which the others can be laid too, and returns it. NULL if there is none.
static tsw_box *lay_part(const arranger *r, const tsw_box *stack, pile *rest) {
    for (uint32_t i = stack->first_part, bit = 1; i != TSW_NO_ID; bit *= 2) {
        tsw_box *part = &r->d->boxes[i];
        i = part->next_part;
        if (rest->used & bit) continue;
        if (rest->offset > part->highest) return NULL;
        pile next = {rest->offset + part->size, rest->hash + part->hash, rest->used | bit};
        if (!fits(r, part, rest->offset) ||
            (next.used + 1 < 1u << stack->part_count && !arrange(r, stack, next)))
            continue;
        *rest = next;
        return part;
    }
    return NULL;
}

static bool arrange(const arranger *r, const tsw_box *box, pile rest) {
    tsw_descent *d = r->d;
    uint64_t key =
        tsw_mix(tsw_mix(rest.hash) + (box->period ? rest.offset % box->period : rest.offset));
    uint64_t *known = &d->arrangements[key >> 32 & d->failure_mask]; // The answer is its last bit.
    if ((*known | 1) == (key | 1)) return *known & 1;
    if ((d->work += 16) > r->most_work) return false;
    bool found = box->kind == TSW_RIGID || lay_part(r, box, &rest);
    for (uint32_t i = box->first_part; box->kind == TSW_RIGID && found && i != TSW_NO_ID;
         i = d->boxes[i].next_part)
        found = fits(r, &d->boxes[i], rest.offset + d->boxes[i].offset);
    if (d->work <= r->most_work) *known = (key & ~UINT64_C(1)) | found;
    return found;
}

bool tsw_box_fits(tsw_descent *d, const tsw_box *box, uint64_t offset) {
    return fits(&(arranger){d, d->work + MOST_STEPS}, box, offset);
}

uint64_t tsw_box_lift(tsw_descent *d, const tsw_box *box, uint64_t floor, uint64_t room) {
    uint64_t offset = TSW_MAX(floor, box->least);
    if (box->period == d->grain || offset > box->highest) return offset;
    if (box->kind == TSW_PIECE) return box->least + tsw_round_up(offset - box->least, box->period);
    for (uint32_t i = 0; i < MOST_LIFTS && offset - floor <= room; i++, offset += d->grain)
        if (tsw_box_fits(d, box, offset)) return offset;
    return UINT64_MAX;
}

uint32_t tsw_box_split(tsw_descent *d, uint32_t index, tsw_keyed *out) {
    uint32_t *pending = d->inside, pending_count = 1, count = 0;
    for (pending[0] = index; pending_count;) {
        tsw_box *box = &d->boxes[pending[--pending_count]];
        if (box->kind == TSW_PIECE) {
            out[count++] = (tsw_keyed){box->offset, box->slot};
            continue;
        }
        bool ordered = box->kind == TSW_STACK && box->period != d->grain;
        pile rest = {box->offset, box->hash, 0};
        for (uint32_t i = box->first_part; i != TSW_NO_ID; i = d->boxes[i].next_part) {
            tsw_box *part =
                ordered ? lay_part(&(arranger){d, UINT64_MAX}, box, &rest) : &d->boxes[i];
            part->offset = ordered ? rest.offset - part->size : box->offset + part->offset;
            pending[pending_count++] = (uint32_t)(part - d->boxes);
        }
    }
    return count;
}
