// The bytes taken by the items placed so far, which answers "where is the lowest free place?"
// without listing the pairs of items that are alive together.
#ifndef TENSTOW_PLAN_SPACE_H
#define TENSTOW_PLAN_SPACE_H

#include "base/alloc.h"
#include "plan/model.h"

typedef struct tsw_space {
    const tsw_packing *model;
    const tsw_allocator *allocator;
    struct tsw_block *blocks; // Each covers 2^shift sections.
    uint32_t block_count, shift;
    TSW_ARRAY(tsw_piece) taken; // Every block's list.
    TSW_ARRAY(struct tsw_cursor) cursors;
    uint64_t work; // Counted in list entries passed.
} tsw_space;

// Each of these is false when out of memory. Release the space even then.
bool tsw_space_init(tsw_space *space, const tsw_packing *model, const tsw_allocator *allocator);
bool tsw_space_take(tsw_space *space, const tsw_item *item, uint64_t offset);
// As with tsw_item_lift, the item may not end within TSW_MOST_BYTES at the offset found.
bool tsw_space_find(tsw_space *space, const tsw_item *item, uint64_t *out_offset);

// Roughly the work of finding a place for every item.
uint64_t tsw_space_pass_steps(const tsw_packing *model);

void tsw_space_clear(tsw_space *space);
void tsw_space_release(tsw_space *space);

#endif
