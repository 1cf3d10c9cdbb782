// Blocks for dynamic tensors. Each is its own allocation, so growing one touches no other.
//
// A tensor remembers its block and asks for it again. A run that repeats an earlier one's order
// therefore finds each block idle, and since blocks only grow, large enough: it allocates nothing.
#ifndef TENSTOW_BUILDER_POOL_H
#define TENSTOW_BUILDER_POOL_H

#include "base/alloc.h"
#include "tenstow/memory.h"

typedef struct tsw_dynamic_block {
    tsw_span span;
    struct tsw_dynamic_block *next, **link; // In the idle list. `link` is NULL while it is in use.
    bool reserved;                          // For the tensor that took it alone.
} tsw_dynamic_block;

typedef struct tsw_dynamic_pool {
    const tsw_memory *memory;
    tsw_region *region; // For the blocks' records.
    tsw_dynamic_block *idle;
    uint64_t bytes;
} tsw_dynamic_pool;

// Takes `*block` if it is idle, or else sets it to another. With `alone`, that is a new one: for a
// tensor that would still hold it when the next run wants it. A failure takes nothing.
tsw_status tsw_dynamic_take(tsw_dynamic_pool *pool, tsw_dynamic_block **block, uint64_t bytes,
                            bool alone, tsw_error *error);
void tsw_dynamic_give(tsw_dynamic_pool *pool, tsw_dynamic_block *block);
void tsw_dynamic_trim(tsw_dynamic_pool *pool);

// Storage outside any block, with room to spare if it replaces `old_bytes`.
tsw_status tsw_dynamic_allocate(tsw_dynamic_pool *pool, uint64_t bytes, uint64_t old_bytes,
                                tsw_span *out_span, tsw_error *error);
void tsw_dynamic_free(tsw_dynamic_pool *pool, tsw_span *span); // Leaves it all zero.

#endif
