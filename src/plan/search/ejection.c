// Keeps a valid layout of most of the items, and a pool of the rest. A move takes an item from the
// pool and inserts it where the items that it ejects weigh least, if that is no more than its own
// weight. An item gains weight whenever it is taken, so those that are hard to place come to stay,
// and the easy ones move around them.
//
// What matters in the layout is only who lies above whom. Each item has a `low` offset, with
// everything pushed down, and a `high` one, with everything pushed up to the target. An item that
// is inserted at x pushes down all that can end at or below x, and pushes up the rest. So scattered
// slack counts as one hole. Pins, and items of several pieces, are not pushed.
#include "plan/search/ejection.h"

#include "base/alloc.h"
#include "plan/sort.h"

// A weight grows by 1 / GROWTH at each move of its item. Once in as many moves as there are items,
// every weight loses 1 / DECAY of what it has gained.
enum { GROWTH = 14, DECAY = 20 };
#define MOST_WEIGHT (UINT64_C(1) << 40) // A pin weighs more, so nothing ejects it.

typedef struct entry {
    uint64_t high;
    uint64_t weight, least_weight; // The least is its area.
    bool placed;
} entry;

typedef struct slot {
    uint64_t roof;     // Scratch: the lowest that a piece on top of this one can be pushed up to.
    uint32_t item;     // The owner of the piece.
    uint32_t supports; // Where its part of `beneath` starts.
} slot;

struct tsw_ejection {
    tsw_region region;
    const tsw_packing *model;
    uint64_t *low;  // Of each item,
    entry *entries; // and the rest of what is known of it.
    slot *slots;    // Of each piece.
    uint32_t *pool;
    tsw_keyed *order; // The placed pieces from the bottom up, and room to sort them.
    // The offsets at which an item starts and stops clashing with a piece. Each index is twice
    // that piece, plus one for a stop.
    TSW_ARRAY(tsw_keyed) edges;
    // A skyline: a bit for each section at which it changes, and the piece that is on top there.
    uint64_t *changes;
    uint32_t *on_top;
    uint32_t *beneath; // For each piece in turn, those that lie right under it.
    uint32_t pool_count, order_count, moves;
    uint64_t target, random, work;
};

tsw_ejection *tsw_ejection_create(const tsw_packing *model, uint64_t *offsets, uint64_t seed,
                                  const tsw_allocator *allocator) {
    tsw_ejection *e = TSW_NEW(allocator, tsw_ejection, 1);
    if (!e) return NULL;
    uint32_t pieces = model->piece_count, sections = model->section_count + 1;
    *e = (tsw_ejection){.region.allocator = tsw_allocator_keep(allocator),
                        .model = model,
                        .low = offsets,
                        .random = seed};
    e->entries = tsw_region_alloc(&e->region, model->item_count, sizeof *e->entries);
    e->slots = tsw_region_alloc(&e->region, pieces, sizeof *e->slots);
    e->pool = tsw_region_alloc(&e->region, 4 * pieces + 1 + sections, sizeof *e->pool);
    e->order = tsw_region_alloc(&e->region, 2 * pieces, sizeof *e->order);
    e->changes = tsw_region_alloc(&e->region, sections / 64 + 1, sizeof *e->changes);
    if (!e->entries || !e->slots || !e->pool || !e->order || !e->changes) {
        tsw_ejection_destroy(e);
        return NULL;
    }
    e->on_top = e->pool + pieces;
    e->beneath = e->on_top + sections;
    for (uint32_t i = 0; i < model->item_count; i++) {
        const tsw_item *item = &model->items[i];
        uint64_t area = 0;
        for (uint32_t p = item->first_piece; p < item->first_piece + item->piece_count; p++) {
            const tsw_piece *piece = &model->pieces[p];
            uint64_t height = (piece->end - piece->begin) / (model->bound / 65536 + 1) + 1;
            area += height * (piece->last - piece->first + 1);
            e->slots[p].item = i;
            e->order[e->order_count++].index = p;
        }
        uint64_t weight = item->period ? TSW_MIN(64 * area, MOST_WEIGHT) : 4 * MOST_WEIGHT;
        e->entries[i] = (entry){0, weight, weight, true};
    }
    return e;
}

void tsw_ejection_destroy(tsw_ejection *e) {
    if (!e) return;
    tsw_free(&e->region.allocator, e->edges.items);
    tsw_region_release(&e->region);
    tsw_free(&e->region.allocator, e);
}

static bool slides(const tsw_item *item) { return item->piece_count == 1 && item->period; }

// The highest offset that an item may have at or below `limit`, which is at least its least.
static uint64_t lower(const tsw_item *item, uint64_t limit) {
    uint64_t above = limit - item->least, period = item->period;
    return limit - (period & (period - 1) ? above % period : above & (period - 1));
}

static void eject(tsw_ejection *e, uint32_t item) {
    if (e->entries[item].placed) e->pool[e->pool_count++] = item;
    e->entries[item].placed = false;
}

// Makes the skyline change at a section, to what is there already.
static void split(tsw_ejection *e, uint32_t at) {
    uint32_t word = at / 64;
    uint64_t bits = e->changes[word] << (63 - at % 64) >> (63 - at % 64);
    while (!bits) bits = e->changes[--word];
    e->on_top[at] = e->on_top[word * 64 + 63 - (uint32_t)__builtin_clzll(bits)];
    e->changes[at / 64] |= UINT64_C(1) << at % 64;
}

// Lays a piece on the skyline, and lists from `out` on the pieces that it covers. Returns the end.
static uint32_t *cover(tsw_ejection *e, uint32_t index, uint32_t *out) {
    const tsw_piece *piece = &e->model->pieces[index];
    split(e, piece->first);
    split(e, piece->last + 1);
    for (uint32_t word = piece->first / 64; word <= piece->last / 64; word++) {
        uint64_t bits = e->changes[word];
        if (word == piece->first / 64) bits &= UINT64_MAX << piece->first % 64;
        if (word == piece->last / 64) bits &= UINT64_MAX >> (63 - piece->last % 64);
        for (e->changes[word] ^= bits; bits; bits &= bits - 1) {
            *out = e->on_top[word * 64 + (uint32_t)__builtin_ctzll(bits)];
            out += *out != TSW_NO_ID;
        }
    }
    e->changes[piece->first / 64] |= UINT64_C(1) << piece->first % 64;
    e->on_top[piece->first] = index;
    return out;
}

// Finds the low and high offsets from a valid layout in `low`.
static void slide(tsw_ejection *e) {
    const tsw_packing *model = e->model;
    uint32_t count = 0, *end = e->beneath;
    for (uint32_t i = 0; i < e->order_count; i++) {
        uint32_t p = e->order[i].index, item = e->slots[p].item;
        if (e->entries[item].placed)
            e->order[count++] = (tsw_keyed){e->low[item] + model->pieces[p].begin, p};
    }
    tsw_sort(e->order, e->order + count, e->order_count = count);
    for (uint32_t word = 0; word <= model->section_count / 64; word++) e->changes[word] = !word;
    e->on_top[0] = TSW_NO_ID;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t p = e->order[i].index, *under = end;
        slot *own = &e->slots[p];
        const tsw_item *item = &model->items[own->item];
        uint64_t begin = model->pieces[p].begin, floor = begin;
        own->supports = (uint32_t)(under - e->beneath);
        own->roof = e->target - item->size + model->pieces[p].end;
        for (end = cover(e, p, under); under < end; under++)
            floor = TSW_MAX(floor, e->low[e->slots[*under].item] + model->pieces[*under].end);
        if (slides(item)) e->low[own->item] = tsw_item_lift(item, floor - begin);
    }
    for (uint32_t i = count; i--;) {
        const tsw_piece *piece = &model->pieces[e->order[i].index];
        const slot *own = &e->slots[e->order[i].index];
        const tsw_item *item = &model->items[own->item];
        uint64_t high = slides(item) ? lower(item, own->roof - piece->end) : e->low[own->item];
        e->entries[own->item].high = high;
        while (end > e->beneath + own->supports) {
            slot *under = &e->slots[*--end];
            under->roof = TSW_MIN(under->roof, high + piece->begin);
        }
    }
    e->work += 24 * (uint64_t)count;
}

// The offsets [*from, *to) at which `own`, a piece of the item being inserted, ejects piece `p`.
static bool find_clash(const tsw_ejection *e, const tsw_piece *own, uint32_t p, uint64_t *from,
                       uint64_t *to) {
    const tsw_piece *other = &e->model->pieces[p];
    if (other->first > own->last || other->last < own->first) return false;
    uint32_t item = e->slots[p].item;
    uint64_t bottom = e->entries[item].high + other->begin + 1;
    uint64_t top = e->entries[item].high + other->end;
    *from = bottom - TSW_MIN(bottom, own->end);
    *to = TSW_MIN(e->low[item] + other->end, top - TSW_MIN(top, own->begin));
    return *from < *to;
}

// False when out of memory.
static bool list_edges(tsw_ejection *e, const tsw_item *item) {
    const tsw_piece *own = e->model->pieces + item->first_piece;
    size_t count = 0;
    for (uint32_t n = item->piece_count; n; n--, own++) {
        if (!TSW_RESERVE(&e->region.allocator, e->edges, 2 * count + 4 * e->order_count + 1))
            return false;
        for (tsw_keyed *at = e->order, *edges = e->edges.items; at < e->order + e->order_count;
             at++) {
            if (!find_clash(e, own, at->index, &edges[count].key, &edges[count + 1].key)) continue;
            edges[count++].index = 2 * at->index;
            edges[count++].index = 2 * at->index + 1;
        }
        e->work += 3 * e->order_count;
    }
    tsw_sort(e->edges.items, e->edges.items + count, (uint32_t)(e->edges.count = count));
    e->work += 12 * count;
    return true;
}

// Sweeps over the edges, adding up the weights of what each offset would eject. Of offsets that
// cost about the same, it prefers one where much of the item lies snugly on another. Returns false
// if the best costs more than the item weighs.
static bool choose_offset(tsw_ejection *e, uint32_t index, uint64_t *out_offset) {
    const tsw_item *item = &e->model->items[index];
    const tsw_keyed *edge = e->edges.items, *last = edge + e->edges.count;
    uint64_t weight = e->entries[index].weight, end = e->target - item->size + 1;
    uint64_t from = 0, cost = 0, best = UINT64_MAX, length = item->last - item->first + 1;
    uint64_t contact = length; // The sections in which something ends at `from`.
    for (; from < end; edge++) {
        uint64_t to = edge < last ? TSW_MIN(edge->key, end) : end;
        uint64_t offset = cost <= weight ? tsw_item_lift(item, from) : to;
        if (offset < to) {
            uint64_t looseness = TSW_MIN((offset - from) / (item->size / 256 + 1), 256);
            uint64_t bonus = weight / length * TSW_MIN(contact, length) * 2 / (32 + looseness);
            uint64_t score =
                weight + cost + cost / 1024 * tsw_random_below(&e->random, 128) - bonus;
            if (score < best) *out_offset = offset;
            best = TSW_MIN(best, score);
        }
        if (edge == last) break;
        const tsw_piece *other = &e->model->pieces[edge->index / 2];
        uint64_t theirs = e->entries[e->slots[edge->index / 2].item].weight;
        if (to > from) contact = 0;
        if (edge->index % 2)
            contact += TSW_MIN(other->last, item->last) - TSW_MAX(other->first, item->first) + 1;
        cost += edge->index % 2 ? -theirs : theirs;
        from = to;
    }
    return best != UINT64_MAX;
}

static void insert(tsw_ejection *e, uint32_t index, uint64_t offset) {
    const tsw_item *item = &e->model->items[index];
    uint32_t count = e->order_count;
    for (uint32_t own = item->first_piece; own < item->first_piece + item->piece_count; own++) {
        for (uint32_t i = 0; i < count; i++) {
            uint64_t from, to;
            if (find_clash(e, &e->model->pieces[own], e->order[i].index, &from, &to) &&
                from <= offset && offset < to)
                eject(e, e->slots[e->order[i].index].item);
        }
        e->order[e->order_count++].index = own;
    }
    for (uint32_t i = 0; i < count; i++) {
        uint32_t p = e->order[i].index, other = e->slots[p].item;
        if (e->low[other] + e->model->pieces[p].end > offset)
            e->low[other] = e->entries[other].high;
    }
    e->low[index] = offset;
    e->entries[index].placed = true;
}

// False when out of memory.
static bool move(tsw_ejection *e) {
    const tsw_packing *model = e->model;
    uint32_t *chosen = &e->pool[tsw_random_below(&e->random, e->pool_count)], index = *chosen;
    entry *own = &e->entries[index];
    own->weight = TSW_MIN(own->weight + own->weight / GROWTH, MOST_WEIGHT);
    if (++e->moves == model->item_count) {
        e->moves = 0;
        for (entry *at = e->entries; at < e->entries + model->item_count; at++)
            at->weight -= (at->weight - at->least_weight) / DECAY;
    }
    uint64_t offset = 0;
    if (!list_edges(e, &model->items[index])) return false;
    if (!choose_offset(e, index, &offset)) return true;
    *chosen = e->pool[--e->pool_count];
    insert(e, index, offset);
    slide(e);
    return true;
}

tsw_outcome tsw_ejection_step(tsw_ejection *e, uint64_t target, tsw_meter *meter) {
    if (target != e->target) {
        for (uint32_t i = 0; i < e->model->item_count; i++)
            if (e->low[i] + e->model->items[i].size > target) eject(e, i);
        e->target = target;
        slide(e);
    }
    if (e->pool_count && !move(e)) return TSW_OUT_OF_MEMORY;
    meter->steps += e->work;
    e->work = 0;
    return e->pool_count ? TSW_PAUSED : TSW_FOUND;
}
