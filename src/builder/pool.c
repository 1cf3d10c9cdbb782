#include "builder/pool.h"

#include "base/arith.h"
#include "base/error.h"

// Bounds the search for a block, so that the first run stays linear.
enum { MOST_CANDIDATES = 64 };

void tsw_dynamic_free(tsw_dynamic_pool *pool, tsw_span *span) {
    pool->bytes -= span->bytes;
    tsw_memory_free(pool->memory, *span);
    *span = (tsw_span){0};
}

void tsw_dynamic_trim(tsw_dynamic_pool *pool) {
    for (tsw_dynamic_block *block = pool->idle; block; block = block->next)
        tsw_dynamic_free(pool, &block->span);
}

tsw_status tsw_dynamic_allocate(tsw_dynamic_pool *pool, uint64_t bytes, uint64_t old_bytes,
                                tsw_span *out_span, tsw_error *error) {
    uint64_t roomy = TSW_MAX(bytes, old_bytes + old_bytes / 2);
    if (tsw_memory_allocate(pool->memory, roomy, out_span, NULL)) {
        tsw_dynamic_trim(pool);
        TSW_TRY(tsw_memory_allocate(pool->memory, bytes, out_span, error));
    }
    pool->bytes += out_span->bytes;
    return TSW_OK;
}

void tsw_dynamic_give(tsw_dynamic_pool *pool, tsw_dynamic_block *block) {
    block->next = pool->idle;
    if (block->next) block->next->link = &block->next;
    block->link = &pool->idle;
    pool->idle = block;
}

// The smallest that is large enough, or else the largest.
static tsw_dynamic_block *closest(const tsw_dynamic_pool *pool, uint64_t bytes) {
    tsw_dynamic_block *best = NULL, *block = pool->idle;
    for (int seen = 0; block && seen < MOST_CANDIDATES; seen++, block = block->next) {
        if (block->reserved) continue;
        if (!best || (block->span.bytes < best->span.bytes ? block->span.bytes >= bytes
                                                           : best->span.bytes < bytes))
            best = block;
    }
    return best;
}

tsw_status tsw_dynamic_take(tsw_dynamic_pool *pool, tsw_dynamic_block **block, uint64_t bytes,
                            bool alone, tsw_error *error) {
    tsw_dynamic_block *taken = *block;
    bool again = taken && taken->link;
    if (!again) taken = alone ? NULL : closest(pool, bytes);
    if (!taken) {
        taken = tsw_region_alloc(pool->region, 1, sizeof *taken);
        if (!taken) return tsw_no_memory(error);
        taken->reserved = alone;
        tsw_dynamic_give(pool, taken);
    }
    *block = taken;
    if (taken->span.bytes < bytes) {
        uint64_t old_bytes = again ? taken->span.bytes : 0;
        tsw_dynamic_free(pool, &taken->span);
        TSW_TRY(tsw_dynamic_allocate(pool, bytes, old_bytes, &taken->span, error));
    }
    *taken->link = taken->next;
    if (taken->next) taken->next->link = taken->link;
    taken->link = NULL;
    return TSW_OK;
}
