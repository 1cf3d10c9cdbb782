// Walks to a valley of the skyline and puts in it the most urgent item that fits between its walls.
// A valley that no item fits is filled up to its lower wall.
#include "plan/skyline.h"

#include "base/alloc.h"

// Looking for the most urgent item settles for the best seen after this many nodes.
enum { MOST_VISITS = 256 };

// Of the unplaced items below a node; the leaves are the items, in order of first section.
typedef struct node {
    uint32_t urgency; // The highest, or zero for none.
    uint32_t last;    // The lowest.
} node;

// A level stretch of the skyline. It is stored at its first section.
typedef struct level {
    uint64_t height;
    uint32_t previous, next;
    uint32_t first_item; // The first that starts at or after this section.
} level;

typedef struct query {
    const node *tree;
    uint32_t count, end;
    uint32_t urgency, item, visits;
} query;

static bool join(node *tree, uint32_t at) {
    node a = tree[2 * at], b = tree[2 * at + 1], was = tree[at];
    tree[at] = (node){TSW_MAX(a.urgency, b.urgency), TSW_MIN(a.last, b.last)};
    return was.urgency != tree[at].urgency || was.last != tree[at].last;
}

static void visit(query *q, uint32_t at) {
    while (q->tree[at].urgency > q->urgency && q->tree[at].last < q->end) {
        if (at >= q->count) {
            q->urgency = q->tree[at].urgency;
            q->item = at - q->count;
            return;
        }
        if (q->urgency && ++q->visits > MOST_VISITS) return;
        at = 2 * at + (q->tree[2 * at + 1].urgency > q->tree[2 * at].urgency);
        visit(q, at);
        at ^= 1;
    }
}

static uint32_t find_item(const node *tree, uint32_t count, const level *levels, uint32_t at) {
    query q = {tree, count, levels[at].next, 0, TSW_NO_ID, 0};
    uint32_t low = count + levels[at].first_item, high = count + levels[q.end].first_item;
    for (; low < high; low /= 2, high /= 2) {
        if (low & 1) visit(&q, low++);
        if (high & 1) visit(&q, --high);
    }
    return q.item;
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

static uint64_t fill(const tsw_model *model, node *tree, level *levels, uint64_t *offsets) {
    uint32_t count = model->item_count, at = 0;
    uint64_t arena = levels[0].height;
    while (tree[1].urgency) {
        uint64_t height = levels[at].height, right = levels[levels[at].next].height;
        uint64_t left = at ? levels[levels[at].previous].height : UINT64_MAX;
        if (left <= height) {
            at = levels[at].previous;
        } else if (right < height) {
            at = levels[at].next;
        } else if (right == height) {
            link_levels(levels, at, levels[levels[at].next].next);
        } else {
            uint32_t index = find_item(tree, count, levels, at);
            if (index == TSW_NO_ID) {
                levels[at].height = TSW_MIN(left, right);
                continue;
            }
            const tsw_item *item = &model->items[index];
            offsets[index] = tsw_item_lift(item, height);
            arena = TSW_MAX(arena, offsets[index] + item->size);
            if (arena > TSW_MOST_BYTES) break;
            split(levels, at, item->last + 1);
            split(levels, at, item->first);
            levels[item->first].height = offsets[index] + item->size;
            tree[count + index] = (node){0, UINT32_MAX};
            for (uint32_t up = (count + index) / 2; up && join(tree, up);) up /= 2;
        }
    }
    return arena;
}

bool tsw_skyline_pack(const tsw_model *model, const tsw_allocator *allocator, uint64_t *offsets,
                      uint64_t *out_arena) {
    uint32_t count = model->item_count, sections = model->section_count;
    node *tree = TSW_NEW(allocator, node, 2 * count);
    level *levels = TSW_NEW(allocator, level, sections + 1);
    bool ready = tree && levels;
    if (ready) {
        for (uint32_t i = 0; i < count; i++) {
            const tsw_item *item = &model->items[i];
            levels[item->first + 1].first_item++;
            // Long, large items in the fullest sections go first.
            uint32_t urgency = 1 + tsw_log2(item->last - item->first + 1) +
                               tsw_log2(item->size) / 4 + item->pressure * 46 / TSW_LOG2_ONE;
            tree[count + i] = (node){urgency, item->last};
            if (item->period) continue;
            tree[count + i] = (node){0, UINT32_MAX};
            offsets[i] = item->least;
            levels[0].height = TSW_MAX(levels[0].height, item->least + item->size);
        }
        for (uint32_t s = 0; s < sections; s++) levels[s + 1].first_item += levels[s].first_item;
        for (uint32_t at = count; --at;) join(tree, at);
        link_levels(levels, 0, sections);
        levels[sections].height = UINT64_MAX;
        *out_arena = fill(model, tree, levels, offsets);
    }
    tsw_free(allocator, tree);
    tsw_free(allocator, levels);
    return ready;
}
