// Walks to a valley of the skyline and puts in it the most urgent item that fits between its walls.
// A valley that no item fits is filled up to its lower wall.
#include "plan/skyline.h"

#include "base/alloc.h"

// Up to SCAN_ITEMS are looked at one by one. Beyond that, the search of the tree settles for the
// best that it has seen after MOST_VISITS nodes.
enum { SCAN_ITEMS = 64, LEAF_ITEMS = 16, MOST_VISITS = 64 };

// An unplaced item, or in the tree the highest urgency and the lowest `last` below a node. The tree
// hears that an item was placed only when a search comes by.
typedef struct node {
    uint32_t urgency; // Zero for none.
    uint32_t last;
} node;
#define PLACED ((node){0, UINT32_MAX})

// A level stretch of the skyline. It is stored at its first section.
typedef struct level {
    uint64_t height;
    uint32_t previous, next;
    uint32_t first_item; // The first that starts at or after this section.
} level;

typedef struct query {
    node *items, *tree;
    uint32_t leaf_count;
    uint32_t end, visits;
    uint64_t best; // Urgency in the high half, item in the low.
} query;

static void scan(query *q, uint32_t begin, uint32_t end) {
    uint64_t best = q->best;
    for (uint32_t i = begin; i < end; i++) {
        // A mask, because a branch here would be mispredicted half of the time.
        uint64_t fits = -(uint64_t)(q->items[i].last < q->end);
        uint64_t rank = ((uint64_t)q->items[i].urgency << 32 | i) & fits;
        best = TSW_MAX(best, rank);
    }
    q->best = best;
}

static void refresh(query *q, uint32_t at) {
    bool leaf = at >= q->leaf_count;
    const node *below = leaf ? q->items + (at - q->leaf_count) * LEAF_ITEMS : q->tree + 2 * at;
    node all = PLACED;
    for (uint32_t i = 0; i < (leaf ? LEAF_ITEMS : 2); i++)
        all = (node){TSW_MAX(all.urgency, below[i].urgency), TSW_MIN(all.last, below[i].last)};
    q->tree[at] = all;
}

static void visit(query *q, uint32_t at) {
    node *tree = q->tree;
    if (tree[at].urgency <= q->best >> 32 || tree[at].last >= q->end) return;
    if (q->best && ++q->visits > MOST_VISITS) return;
    if (at < q->leaf_count) {
        uint32_t child = 2 * at + (tree[2 * at + 1].urgency > tree[2 * at].urgency);
        visit(q, child);
        visit(q, child ^ 1);
    } else {
        scan(q, (at - q->leaf_count) * LEAF_ITEMS, (at - q->leaf_count + 1) * LEAF_ITEMS);
    }
    refresh(q, at);
}

// The most urgent item within the level at `at`.
static bool find_item(query *q, const level *levels, uint32_t at, uint32_t *out_index) {
    q->end = levels[at].next;
    q->best = q->visits = 0;
    uint32_t begin = levels[at].first_item, end = levels[q->end].first_item;
    if (end - begin > SCAN_ITEMS) {
        uint32_t low = begin / LEAF_ITEMS + 1, high = end / LEAF_ITEMS;
        scan(q, high * LEAF_ITEMS, end);
        end = low * LEAF_ITEMS;
        for (low += q->leaf_count, high += q->leaf_count; low < high; low /= 2, high /= 2) {
            if (low & 1) visit(q, low++);
            if (high & 1) visit(q, --high);
        }
    }
    scan(q, begin, end);
    *out_index = (uint32_t)q->best;
    return q->best;
}

static void link_levels(level *levels, uint32_t left, uint32_t right) {
    levels[left].next = right;
    levels[right].previous = left;
}

// Makes `section` the start of a level, if the one that starts at `at` runs through it.
static void split(level *levels, uint32_t at, uint32_t section) {
    if (section == at || section == levels[at].next) return;
    levels[section].height = levels[at].height;
    link_levels(levels, section, levels[at].next);
    link_levels(levels, at, section);
}

static tsw_outcome fill(const tsw_packing *model, query *q, level *levels, uint32_t unplaced,
                        tsw_meter *meter, uint64_t *offsets) {
    uint32_t at = 0, index;

    while (unplaced) {
        uint64_t height = levels[at].height, right = levels[levels[at].next].height;
        uint64_t left = at ? levels[levels[at].previous].height : UINT64_MAX;
        if (left <= height) {
            at = levels[at].previous;
        } else if (right < height) {
            at = levels[at].next;
        } else if (right == height) {
            link_levels(levels, at, levels[levels[at].next].next);
        } else if (!find_item(q, levels, at, &index)) {
            levels[at].height = TSW_MIN(left, right);
        } else {
            const tsw_item *item = &model->items[index];
            offsets[index] = tsw_item_lift(item, height);
            if (offsets[index] + item->size > TSW_MOST_BYTES) return TSW_EXHAUSTED;
            if (meter && !tsw_meter_spend(meter, 128 + 8 * q->visits)) return TSW_PAUSED;
            split(levels, at, item->last + 1);
            split(levels, at, item->first);
            levels[item->first].height = offsets[index] + item->size;
            q->items[index] = PLACED;
            unplaced--;
        }
    }
    return TSW_FOUND;
}

tsw_outcome tsw_skyline_pack(const tsw_packing *model, const uint32_t *boosts,
                             const tsw_allocator *allocator, tsw_meter *meter, uint64_t *offsets) {
    uint32_t count = model->item_count, sections = model->section_count;
    query q = {.leaf_count = count / LEAF_ITEMS + 1};
    q.items = TSW_NEW(allocator, node, (LEAF_ITEMS + 2) * q.leaf_count);
    level *levels = TSW_NEW(allocator, level, sections + 1);
    tsw_outcome outcome = TSW_OUT_OF_MEMORY;
    if (q.items && levels) {
        uint32_t unplaced = 0;
        for (uint32_t i = 0; i < LEAF_ITEMS * q.leaf_count; i++) q.items[i] = PLACED;
        for (uint32_t i = 0; i < count; i++) {
            const tsw_item *item = &model->items[i];
            levels[item->first + 1].first_item++;
            offsets[i] = item->least;
            if (!item->period) {
                levels[0].height = TSW_MAX(levels[0].height, item->least + item->size);
                continue;
            }
            // Long, large items in the fullest sections go first.
            uint32_t urgency = 1 + tsw_log2(item->last - item->first + 1) +
                               tsw_log2(item->size) / 4 + item->pressure * 46 / TSW_LOG2_ONE;
            q.items[i] = (node){urgency + (boosts ? boosts[i] : 0), item->last};
            unplaced++;
        }
        for (uint32_t s = 0; s < sections; s++) levels[s + 1].first_item += levels[s].first_item;
        q.tree = q.items + LEAF_ITEMS * q.leaf_count;
        for (uint32_t at = 2 * q.leaf_count; --at;) refresh(&q, at);
        link_levels(levels, 0, sections);
        levels[sections].height = UINT64_MAX;
        outcome = fill(model, &q, levels, unplaced, meter, offsets);
    }
    tsw_free(allocator, q.items);
    tsw_free(allocator, levels);
    return outcome;
}
