// Builds the arena from the bottom. A valley is a level run of sections between higher ones. At
// each node the search picks a section of a valley and decides what lies lowest there.
//
// If any plan exists, one exists in which no item can move down, and only such plans are looked
// for. In them every box that moves alone rests on the ground or on another, and no hole could take
// a higher one. A linked box may instead hang from the rest of its ring, at any height. A descent
// that is proving therefore raises the floor beneath it one grain at a time; the others try it only
// on the floors that come up anyway.
//
// Each rule reads only a valley and its walls, or says what else it read. So a failure comes with a
// span of sections that explains it, decisions that changed nothing in that span are skipped on the
// way back, and the failure holds wherever the span is in the same state.
#include "plan/search/descent.h"

#include <string.h>

#include "plan/search/anchor.h"
#include "plan/search/merge.h"

#define NONE UINT64_MAX

enum { MOST_UNTRIED = 1 << 21 };           // Bounds the memory of a descent.
enum { WASTE_PENALTY = 2 * TSW_LOG2_ONE }; // For any waste, and up to as much again for more.
enum { WEIGHT_STEP = 16, FLUSH_BONUS = 1 * TSW_LOG2_ONE, LEVEL_BONUS = 5 * TSW_LOG2_ONE };

typedef struct valley {
    uint32_t first, last;
    tsw_section_range with_walls;
    uint64_t floor, left, right; // A wall that no unplaced box crosses is NONE.
    // `inside` lists first the boxes that can rest on its floor, and from its far end downwards
    // those that lie wholly over raised sections.
    uint32_t resting, floating;
    uint32_t overdue; // The first section of a box that the floor has passed, or TSW_NO_ID.
    uint64_t roof;    // The lowest of its sections'.
    uint64_t step;    // No box that does not rest on its floor lies lower.
    bool all_free;    // So is every box within it.
} valley;

// Whether an unplaced box runs from this section into the next.
static bool is_joined(const tsw_section *section) {
    return section->need - section->floor > section->closing;
}

// Finds the level run around a section. False unless it is a valley with boxes to place.
static bool find_valley(const tsw_descent *d, uint32_t section, valley *v) {
    const tsw_section *s = d->sections;
    uint64_t floor = s[section].floor;
    uint32_t first = section, last = section;
    while (first && s[first - 1].floor == floor && is_joined(&s[first - 1])) first--;
    while (s[last + 1].floor == floor && is_joined(&s[last])) last++;
    bool left = first && is_joined(&s[first - 1]), right = is_joined(&s[last]);
    v->first = first;
    v->last = last;
    v->with_walls = (tsw_section_range){first - left, last + right};
    v->floor = floor;
    v->left = left ? s[first - 1].floor : NONE;
    v->right = right ? s[last + 1].floor : NONE;
    return v->left > floor && v->right > floor && s[section].need > floor;
}

// Whether a box can lie at its `offset` with nothing between that and the floor.
static bool can_rest(tsw_descent *d, const tsw_box *box, uint64_t floor) {
    if (box->offset == NONE) return false;
    uint64_t most = d->ceiling - (box->offset - floor);
    uint64_t top = box->offset + box->size,
             own = box->limited || box->fixed ? tsw_box_limit(box) : NONE;
    const tsw_section *first = d->sections + box->first, *s = first;
    while (s <= d->sections + box->last && s->need <= most &&
           top <= (s->roof == own ? s->next_roof : s->roof))
        s++;
    d->work += 4 + (size_t)(s - first);
    return s > d->sections + box->last;
}

typedef enum footing { FLOATING, RESTING, BLOCKED } footing;

// Sets the `offset` at which a box would rest, and says whether it can. `solid` is whether some
// section under it is.
static footing find_footing(tsw_descent *d, valley *v, tsw_box *box, bool solid) {
    v->all_free &= box->free;
    // A box may hang from its ring or its pin, with nothing beneath it.
    bool hangs = box->fixed || is_linked(d, box);
    if (!box->fixed)
        box->offset = tsw_box_lift(d, box, v->floor, d->ceiling - d->sections[box->first].need);
    if (hangs && !box->fixed && d->proving) v->step = v->floor + d->grain;
    if (box->offset == NONE ? v->floor > box->highest
                            : box->offset < v->floor || box->offset > box->highest)
        v->overdue = box->first;
    if (!solid && !hangs) return FLOATING;
    bool clear = box->offset == v->floor && box->offset + box->size <= v->roof;
    return clear || can_rest(d, box, v->floor) ? RESTING : BLOCKED;
}

static void list_boxes(tsw_descent *d, valley *v) {
    tsw_section *s = d->sections;
    for (uint32_t at = v->first, solid = 0; at <= v->last + 1; solid += d->solid[at++]) {
        s[at].solid_before = solid;
        s[at].inside = s[at].options = 0;
    }
    v->roof = NONE;
    for (uint32_t at = v->first; d->limited_count && at <= v->last; at++)
        v->roof = TSW_MIN(v->roof, s[at].roof);
    v->step = TSW_MIN(v->left, v->right);
    v->overdue = TSW_NO_ID;
    v->all_free = true;
    // Copies, because this is the search's innermost loop.
    tsw_box *boxes = d->boxes;
    uint32_t *inside = d->inside, last = v->last, resting = 0, floating = d->box_count, seen = 0;
    uint64_t floor = v->floor, latest = 0, step = NONE;
    uint64_t top = TSW_MIN(v->roof, d->capacity), headroom = top - TSW_MIN(top, floor);
    uint32_t begin = s[v->first].first_box, end = s[last + 1].first_box;
    for (uint32_t word = begin / 64; word * 64 < end; word++) {
        uint64_t bits = d->unplaced[word];
        if (word == begin / 64) bits &= NONE << begin % 64;
        if (word == end / 64) bits &= ~(NONE << end % 64);
        for (; bits; bits &= bits - 1, seen++) {
            uint32_t index = word * 64 + (uint32_t)__builtin_ctzll(bits);
            tsw_box *box = &boxes[index];
            if (box->last > last) continue;
            tsw_section *from = &s[box->first], *to = &s[box->last + 1];
            uint64_t size = box->size;
            from->inside += size;
            to->inside -= size;
            footing found = from->solid_before != to->solid_before ? RESTING : FLOATING;
            if (box->free && size <= headroom)
                box->offset = floor;
            else
                found = find_footing(d, v, box, found == RESTING);
            if (found == FLOATING) {
                inside[--floating] = index;
            } else if (found == RESTING && (box->hash != latest || box->fixed)) {
                // Of boxes that can change places, only the first is tried.
                latest = box->fixed ? 0 : box->hash;
                inside[resting++] = index;
                step = TSW_MIN(step, box->offset + size);
                from->options++;
                to->options--;
            }
        }
    }
    v->resting = resting;
    v->floating = floating;
    v->step = TSW_MIN(v->step, step);
    d->work += 16 + 2 * (last - v->first) + 4 * seen + (end - begin) / 64;
}

static uint64_t room_above(const tsw_descent *d, uint64_t height) {
    uint64_t room = d->ceiling - TSW_MIN(height, d->ceiling);
    return room - in_4096ths(room, d->holdback);
}

static bool fail(tsw_descent *d, tsw_section_range reason, uint32_t section) {
    d->conflict = reason;
    d->conflict_floor = d->sections[section].floor;
    d->sections[section].weight += WEIGHT_STEP;
    return false;
}

// Looks for a contradiction in a valley, and scores the section with the fewest options for its
// weight.
static bool score_valley(tsw_descent *d, valley *v) {
    list_boxes(d, v);
    if (v->overdue != TSW_NO_ID) return fail(d, v->with_walls, v->overdue);
    uint64_t wall = TSW_MIN(v->left, v->right), step = v->step;
    // With nothing to rest on its floor, the valley is a hole up to its lower wall.
    for (uint32_t i = v->floating; !v->resting && step == wall && i < d->box_count; i++) {
        const tsw_box *box = &d->boxes[d->inside[i]];
        if (box->offset != NONE && box->offset + box->size <= wall)
            return fail(d, v->with_walls, box->first);
    }
    uint64_t inside = 0, above_wall = room_above(d, wall), above_step = room_above(d, step);
    uint32_t options = 0, best = v->first;
    uint64_t best_options = 1, best_weight = 0;
    for (uint32_t at = v->first; at <= v->last; at++) {
        const tsw_section *s = &d->sections[at];
        uint64_t load = s->need - s->floor;
        inside += s->inside;
        options += s->options;
        // Leaving the floor bare here wastes at least the height of a box or a wall.
        uint32_t count = options + (load <= above_step && step <= s->roof);
        // Boxes that cross a wall lie above it.
        if (!count || load - inside > above_wall || s->need > d->ceiling)
            return fail(d, v->with_walls, at);
        if (count == 1) count = 0;
        if (count * best_weight < best_options * s->weight) {
            best = at;
            best_options = count;
            best_weight = s->weight;
        }
    }
    // Low valleys go first, because what they decide is hardest to take back.
    uint32_t height = share_of_ceiling(d, v->floor, 8);
    uint32_t score = (uint32_t)TSW_MIN(best_options, 2047) * (64 + height) << 12;
    score /= (uint32_t)TSW_MAX(best_weight, 1);
    d->scores[d->section_count + best] = (uint64_t)score << 32 | best;
    return true;
}

// Scores again the valleys that a change to `stale` may have touched.
static bool score_valleys(tsw_descent *d, tsw_section_range *stale) {
    uint32_t at = stale->first - (stale->first > 0), count = d->section_count;
    uint32_t last = TSW_MIN(stale->last + 1, count - 1);
    for (valley v; at <= last; at = v.last + 1) {
        bool is_valley = find_valley(d, at, &v);
        stale->first = TSW_MIN(stale->first, v.first);
        stale->last = TSW_MAX(stale->last, v.last);
        for (at = v.first; at <= v.last; at++) d->scores[count + at] = NONE;
        if (is_valley && !score_valley(d, &v)) return false;
    }
    d->work += 2 * (stale->last - stale->first);
    uint32_t low = (count + stale->first) / 2, high = (count + stale->last) / 2;
    for (; high; low /= 2, high /= 2)
        for (at = high; at >= TSW_MAX(low, 1); at--)
            d->scores[at] = TSW_MIN(d->scores[2 * at], d->scores[2 * at + 1]);
    return true;
}

// Covers everything that the rules read in `span`. Boxes from further left count only by size.
static uint64_t hash_state(tsw_descent *d, tsw_section_range span) {
    uint64_t hash = tsw_mix(tsw_mix(d->capacity) + 2 * d->holdback + d->proving) + span.first;
    for (uint32_t at = span.first; at <= span.last; at++) {
        const tsw_section *s = &d->sections[at];
        hash = tsw_mix(hash + s->opening + s->limits) +
               tsw_mix(tsw_mix(2 * s->floor + d->solid[at]) + 2 * s->need + is_joined(s));
    }
    d->work += 2 * (span.last - span.first);
    return hash;
}

static tsw_failure *failure_slot(const tsw_descent *d, uint64_t key) {
    return &d->failures[key >> 32 & d->failure_mask];
}

static bool failed_before(tsw_descent *d, uint64_t key) {
    const tsw_failure *known = failure_slot(d, key);
    if (known->check != (uint32_t)key || known->hash != hash_state(d, known->reason)) return false;
    d->conflict = known->reason;
    return true;
}

// Boxes that keep the skyline simple come first: flush with a wall, and level with its top or with
// a roof. Those that waste room beneath them come last.
static uint32_t rank_box(const tsw_descent *d, const valley *v, const tsw_box *box) {
    uint64_t waste = box->offset - v->floor, top = box->offset + box->size;
    if (waste && (box->fixed || waste > box->size)) return 0;
    uint32_t rank = box->urgency + 2 * WASTE_PENALTY;
    if (waste) rank -= WASTE_PENALTY + (uint32_t)(waste / (box->size / WASTE_PENALTY + 1));
    if (box->first == v->first) rank += FLUSH_BONUS + (top == v->left ? LEVEL_BONUS : 0);
    if (box->last == v->last) rank += FLUSH_BONUS + (top == v->right ? LEVEL_BONUS : 0);
    for (uint32_t at = box->first; top >= v->roof && at <= box->last; at++)
        if (d->sections[at].roof == top) return rank + LEVEL_BONUS;
    return rank;
}

// Lists the options at `c->section`.
static void open_decision(tsw_descent *d, valley *v, tsw_decision *c) {
    list_boxes(d, v);
    tsw_option *untried = d->untried.items + d->untried.count;
    uint64_t wall = TSW_MIN(v->left, v->right), step = wall;
    uint32_t at = c->section, bare_until = v->last;
    for (uint32_t i = 0; i < v->resting; i++) {
        const tsw_box *box = &d->boxes[d->inside[i]];
        if (box->first > at) bare_until = TSW_MIN(bare_until, box->first - 1);
        if (box->first > at || box->last < at) {
            step = TSW_MIN(step, box->offset + box->size);
            continue;
        }
        bare_until = at;
        if (!box->fixed && is_linked(d, box) && !tsw_can_anchor(d, box, &c->reason)) continue;
        tsw_option option = {box->offset, d->inside[i], rank_box(d, v, box)};
        // A box that spans everything left here can sink to the bottom of any plan, unless the
        // plan fits only because its padding sticks out at the top.
        if (wall == NONE && v->all_free && box->first == v->first && box->last == v->last &&
            (d->ceiling == d->capacity || box->highest + box->size < d->ceiling)) {
            untried[0] = option;
            c->remaining = 1;
            return;
        }
        untried[c->remaining++] = option;
    }
    // If no box rests here, the lowest one lies above a wall or above a box that rests nearby.
    // Only the first is possible where every box crosses a wall.
    uint64_t inside = 0;
    for (uint32_t s = v->first; s <= at; s++) inside += d->sections[s].inside;
    if (!inside) {
        for (bare_until = at; bare_until < v->last; bare_until++)
            if (d->sections[bare_until + 1].inside) break;
        step = wall;
    } else if (d->proving && v->step == v->floor + d->grain) {
        step = v->step;
    }
    c->changed = (tsw_section_range){at, bare_until};
    if (d->sections[at].need - v->floor <= room_above(d, step) && step <= d->sections[at].roof)
        c->raised = step;
    // A fixed box above that height can wait, and leave the room beneath it to others.
    for (uint32_t i = c->remaining; d->limited_count && i--;) {
        if (!d->boxes[untried[i].box].fixed || untried[i].offset < step) continue;
        untried[i] = untried[--c->remaining];
    }
}

// Makes or undoes the current option of a decision.
static void shift_floor(tsw_descent *d, tsw_decision *c, bool forward) {
    tsw_section *s = d->sections;
    uint32_t first = c->changed.first, last = c->changed.last;
    uint64_t top = c->raised, waste = top - c->floor, sign = forward ? 1 : NONE;
    if (c->box != TSW_NO_ID) {
        const tsw_box *box = &d->boxes[c->box];
        first = box->first;
        last = box->last;
        top = box->offset + box->size;
        waste = box->offset - c->floor;
        flip_unplaced(d, c->box);
        s[first].opening -= sign * box->hash;
        s[last].closing -= sign * box->size;
    }
    for (uint32_t at = first; at <= last; at++) {
        s[at].floor = forward ? top : c->floor;
        s[at].need += sign * waste;
    }
    uint32_t length = last - first + 1;
    if (forward) {
        memcpy(d->trail.items + d->trail.count, d->solid + first, length);
        memset(d->solid + first, c->box != TSW_NO_ID, length);
        d->trail.count += length;
    } else {
        d->trail.count -= length;
        memcpy(d->solid + first, d->trail.items + d->trail.count, length);
    }
    d->work += 8 + length;
    if (c->box != TSW_NO_ID && (c->anchors || d->boxes[c->box].fixed || d->boxes[c->box].limited))
        tsw_anchor(d, c, forward);
}

static void take_option(tsw_descent *d, tsw_decision *c) {
    if (c->remaining) {
        tsw_option *top = d->untried.items + --d->untried.count, *best = top;
        d->work += c->remaining;
        for (tsw_option *option = top - --c->remaining; option < top; option++)
            if (option->rank > best->rank) best = option;
        tsw_box *box = &d->boxes[c->box = best->box];
        box->offset = best->offset;
        *best = *top;
        c->anchors = !box->fixed && is_linked(d, box);
        c->changed = (tsw_section_range){box->first, box->last};
    } else if (c->box != TSW_NO_ID) {
        c->box = TSW_NO_ID;
        c->changed = (tsw_section_range){c->section, c->section};
    }
    shift_floor(d, c, true);
}

// Branches on the section with the best score. False if that is known to fail.
static bool push_decision(tsw_descent *d) {
    valley v;
    tsw_decision c = {.section = (uint32_t)d->scores[1], .box = TSW_NO_ID};
    find_valley(d, c.section, &v);
    c.floor = v.floor;
    c.reason = v.with_walls;
    if (d->scores[1] >> 32 && failed_before(d, c.key = hash_state(d, c.reason))) return false;
    open_decision(d, &v, &c);
    if (!c.remaining && !c.raised) return fail(d, c.reason, c.section);
    d->untried.count += c.remaining;
    d->decisions.items[d->decisions.count++] = c;
    return true;
}

// Undoes decisions up to one that bears on the conflict and has an option left. False if none does.
static bool back_jump(tsw_descent *d, tsw_section_range *stale) {
    for (; d->decisions.count; d->decisions.count--) {
        tsw_decision *c = &d->decisions.items[d->decisions.count - 1];
        shift_floor(d, c, false);
        widen(stale, c->changed);
        if (c->changed.last < d->conflict.first || c->changed.first > d->conflict.last) {
            d->untried.count -= c->remaining;
            continue;
        }
        widen(&c->reason, d->conflict);
        if (c->remaining || (c->raised && c->box != TSW_NO_ID)) return true;
        d->conflict = c->reason;
        if (!c->key) continue;
        *failure_slot(d, c->key) =
            (tsw_failure){hash_state(d, c->reason), (uint32_t)c->key, c->reason};
    }
    return false;
}

tsw_outcome tsw_descend(tsw_descent *d, uint64_t patience, tsw_meter *meter) {
    d->decisions.count = d->untried.count = d->trail.count = 0;
    tsw_section_range stale = {0, d->section_count - 1};
    uint64_t failures = 0;
    for (size_t deepest = 0;;) {
        if (!TSW_RESERVE(d->allocator, d->decisions, d->decisions.count + 1) ||
            !TSW_RESERVE(d->allocator, d->untried, d->untried.count + d->box_count) ||
            !TSW_RESERVE(d->allocator, d->trail, d->trail.count + d->section_count))
            return TSW_OUT_OF_MEMORY;
        bool sound = score_valleys(d, &stale);
        if (sound && d->scores[1] == NONE) return TSW_FOUND;
        if (sound) stale = (tsw_section_range){UINT32_MAX, 0};
        if (!sound || !push_decision(d)) {
            if (d->decisions.count > deepest) {
                deepest = d->decisions.count;
                failures = 0;
            }
            if (++failures > patience) return TSW_PAUSED;
            if (!back_jump(d, &stale)) return TSW_EXHAUSTED;
        }
        tsw_decision *c = &d->decisions.items[d->decisions.count - 1];
        take_option(d, c);
        widen(&stale, c->changed);
        uint64_t work = d->work + 32;
        d->work = 0;
        if (!tsw_meter_spend(meter, work) || d->untried.count > MOST_UNTRIED) return TSW_PAUSED;
    }
}
