// Time is cut into blocks, and each block lists the pieces that touch it by address. Pieces that
// last a whole block merge where they touch, so a tightly packed block has a short list however
// many buffers are alive in it.
#include "plan/space.h"

#include <string.h>

typedef struct tsw_block {
    size_t start;
    uint32_t count, room;
} block;

// How far one piece of an item has climbed one block's list.
typedef struct tsw_cursor {
    const tsw_piece *at, *end, *piece;
} cursor;

// Longer blocks have longer lists, and shorter ones put a piece in more of them.
static uint32_t block_shift(const tsw_packing *model) {
    uint32_t shift = 3;
    while ((uint64_t)model->piece_count << 2 * shift < 8 * model->spanned) shift++;
    return shift;
}

uint64_t tsw_space_pass_steps(const tsw_packing *model) {
    return (uint64_t)model->piece_count * 8 << block_shift(model);
}

bool tsw_space_init(tsw_space *space, const tsw_packing *model, const tsw_allocator *allocator) {
    *space = (tsw_space){.model = model, .allocator = allocator, .shift = block_shift(model)};
    space->block_count = (model->section_count >> space->shift) + 1;
    space->blocks = TSW_NEW(allocator, block, space->block_count);
    if (!space->blocks) return false;
    for (uint32_t i = 0; i < model->piece_count; i++) {
        uint32_t first = model->pieces[i].first >> space->shift;
        uint32_t last = model->pieces[i].last >> space->shift;
        space->blocks[first].room++;
        space->blocks[last].room += first != last;
    }
    for (block *b = space->blocks; b < space->blocks + space->block_count; b++) {
        b->start = space->taken.count;
        space->taken.count += b->room += 4;
    }
    return TSW_RESERVE(allocator, space->taken, space->taken.count);
}

void tsw_space_clear(tsw_space *space) {
    for (uint32_t i = 0; i < space->block_count; i++) space->blocks[i].count = 0;
}

void tsw_space_release(tsw_space *space) {
    tsw_free(space->allocator, space->blocks);
    tsw_free(space->allocator, space->taken.items);
    tsw_free(space->allocator, space->cursors.items);
}

static bool lasts_alike(const tsw_piece *a, const tsw_piece *b) {
    return a->first == b->first && a->last == b->last;
}

static bool insert(tsw_space *space, block *into, tsw_piece piece) {
    if (into->count == into->room) {
        size_t start = space->taken.count, room = 2 * (size_t)into->room;
        if (!TSW_RESERVE(space->allocator, space->taken, start + room)) return false;
        memcpy(space->taken.items + start, space->taken.items + into->start,
               into->count * sizeof piece);
        space->taken.count += room;
        *into = (block){start, into->count, (uint32_t)room};
    }
    tsw_piece *list = space->taken.items + into->start, *end = list + into->count, *at = end;
    while (at > list && at[-1].begin > piece.begin) at--;
    space->work += 8 + (size_t)(end - at);
    bool joins_below = at > list && at[-1].end == piece.begin && lasts_alike(at - 1, &piece);
    bool joins_above = at < end && at->begin == piece.end && lasts_alike(at, &piece);
    if (joins_below && joins_above) {
        at[-1].end = at->end;
        memmove(at, at + 1, (size_t)(end - at - 1) * sizeof piece);
        into->count--;
    } else if (joins_below) {
        at[-1].end = piece.end;
    } else if (joins_above) {
        at->begin = piece.begin;
    } else {
        memmove(at + 1, at, (size_t)(end - at) * sizeof piece);
        *at = piece;
        into->count++;
    }
    return true;
}

bool tsw_space_take(tsw_space *space, const tsw_item *item, uint64_t offset) {
    const tsw_piece *piece = space->model->pieces + item->first_piece;
    for (uint32_t n = item->piece_count; n; n--, piece++) {
        for (uint32_t b = piece->first >> space->shift; b <= piece->last >> space->shift; b++) {
            tsw_piece part = {offset + piece->begin, offset + piece->end,
                              TSW_MAX(piece->first, b << space->shift),
                              TSW_MIN(piece->last, ((b + 1) << space->shift) - 1)};
            if (!insert(space, &space->blocks[b], part)) return false;
        }
    }
    return true;
}

bool tsw_space_find(tsw_space *space, const tsw_item *item, uint64_t *out_offset) {
    const tsw_piece *piece = space->model->pieces + item->first_piece;
    size_t count = 0;
    for (uint32_t n = item->piece_count; n; n--, piece++) {
        uint32_t first = piece->first >> space->shift, last = piece->last >> space->shift;
        if (!TSW_RESERVE(space->allocator, space->cursors, count + last - first + 1)) return false;
        for (const block *b = space->blocks + first; b <= space->blocks + last; b++) {
            const tsw_piece *list = space->taken.items + b->start;
            space->cursors.items[count++] = (cursor){list, list + b->count, piece};
        }
    }
    // Each cursor in turn lifts the item over what is in its way, until none has to.
    uint64_t offset = item->least, highest = TSW_MOST_BYTES - item->size;
    for (size_t i = 0, content = 0; content < count; i = i + 1 < count ? i + 1 : 0, content++) {
        cursor *c = &space->cursors.items[i];
        const tsw_piece own = *c->piece, *at = c->at;
        for (; at < c->end && at->begin < offset + own.end && offset <= highest; at++) {
            if (at->end <= offset + own.begin || at->first > own.last || at->last < own.first)
                continue;
            offset = tsw_item_lift(item, at->end - own.begin);
            content = 0;
        }
        space->work += 2 + (size_t)(at - c->at);
        c->at = at;
    }
    *out_offset = offset;
    return true;
}
