#include "plan/search/anchor.h"

#include "plan/search/merge.h"

enum { MOST_LIMIT_STEPS = 1 << 22 };

static tsw_section_range sections_of(const tsw_box *box) {
    return (tsw_section_range){box->first, box->last};
}

static void update_roofs(tsw_descent *d, tsw_section_range range) {
    for (uint32_t at = range.first; at <= range.last; at++) {
        d->sections[at].roof = d->sections[at].next_roof = UINT64_MAX;
        d->sections[at].limits = 0;
    }
    d->work += range.last - range.first + d->limited_count;
    for (uint32_t i = 0; i < d->limited_count; i++) {
        const tsw_box *box = &d->boxes[d->limited[i]];
        if (!is_unplaced(d, d->limited[i]) || box->first > range.last || box->last < range.first)
            continue;
        uint64_t limit = tsw_box_limit(box), hash = tsw_mix(box->hash + limit + box->fixed);
        uint32_t first = TSW_MAX(box->first, range.first), last = TSW_MIN(box->last, range.last);
        for (tsw_section *s = d->sections + first; s <= d->sections + last; s++) {
            s->next_roof = TSW_MIN(s->next_roof, TSW_MAX(s->roof, limit));
            s->roof = TSW_MIN(s->roof, limit);
            s->limits += hash;
        }
        d->work += 4 + last - first;
    }
}

void tsw_limit_boxes(tsw_descent *d) {
    tsw_keyed *pins = d->keys; // The fixed boxes, from the highest top down.
    uint32_t count = d->limited_count;
    for (uint32_t i = 0; i < count; i++) {
        const tsw_box *pin = &d->boxes[d->limited[i]];
        pins[i] = (tsw_keyed){~(pin->offset + pin->size), pin->slot};
    }
    tsw_sort(pins, pins + count, count);
    uint64_t most_work = d->work + MOST_LIMIT_STEPS;
    for (tsw_box *box = d->boxes; box < d->boxes + d->box_count; box++) {
        if (!is_unplaced(d, box->slot) || box->fixed) continue;
        for (uint32_t i = 0; i < count && ~pins[i].key > box->highest && d->work < most_work; i++) {
            const tsw_box *pin = &d->boxes[pins[i].index];
            if (boxes_collide(pin, box, box->highest - pin->offset))
                box->highest = pin->offset - TSW_MIN(pin->offset, box->size);
            d->work += 2;
        }
        box->limited = box->highest + box->size < d->capacity;
        box->free &= !box->limited;
        if (box->limited) d->limited[d->limited_count++] = box->slot;
    }
    if (d->limited_count) update_roofs(d, (tsw_section_range){0, d->section_count - 1});
}

void tsw_hash_rings(tsw_descent *d) {
    // No offset is in use yet, so a changed one marks the boxes of a ring that is done.
    for (tsw_box *box = d->boxes; box < d->boxes + d->box_count; box++) {
        if (!is_unplaced(d, box->slot) || !is_linked(d, box) || box->offset != box->least) continue;
        uint64_t shape = 0;
        tsw_box *at = box;
        do shape += tsw_mix(at->hash + at->shift);
        while ((at = &d->boxes[at->next]) != box);
        do {
            at->hash += tsw_mix(shape + at->shift);
            at->offset++;
        } while ((at = &d->boxes[at->next]) != box);
    }
}

// Whether a floor, a fixed box or its own alignment keeps a box from lying at `offset`.
static bool is_blocked(tsw_descent *d, const tsw_box *box, uint64_t offset) {
    if (!tsw_box_fits(d, box, offset)) return true;
    d->work += 8 + box->last - box->first;
    bool under_roof = true;
    for (uint32_t at = box->first; at <= box->last; at++) {
        under_roof &= offset + box->size <= d->sections[at].roof;
        if (d->sections[at].floor > offset) return true;
    }
    for (uint32_t i = 0; !under_roof && i < d->limited_count; i++, d->work++) {
        const tsw_box *other = &d->boxes[d->limited[i]];
        if (is_unplaced(d, d->limited[i]) && other->fixed &&
            boxes_collide(box, other, other->offset - offset))
            return true;
    }
    return false;
}

bool tsw_can_anchor(tsw_descent *d, const tsw_box *box, tsw_section_range *reason) {
    for (const tsw_box *at = box; (at = &d->boxes[at->next]) != box;) {
        if (!is_blocked(d, at, box->offset + at->shift - box->shift)) continue;
        widen(reason, sections_of(at));
        return false;
    }
    return true;
}

void tsw_anchor(tsw_descent *d, tsw_decision *decision, bool forward) {
    tsw_box *box = &d->boxes[decision->box], *at = box;
    while (decision->anchors && (at = &d->boxes[at->next]) != box) {
        at->fixed = forward;
        at->offset = box->offset + at->shift - box->shift;
        if (!at->limited && forward) d->limited[d->limited_count++] = at->slot;
        if (!at->limited && !forward) d->limited_count--;
        widen(&decision->changed, sections_of(at));
    }
    update_roofs(d, decision->changed);
}
