#include "builder/pool.h"

#include "base/arith.h"
#include "base/error.h"

// Bounds the search for a block, so that the first run stays linear.
enum { MOST_CANDIDATES = 64 };

void tsw_pool_free(tsw_pool *pool, tsw_span *span) {
    pool->bytes -= span->bytes;
    tsw_memory_free(pool->memory, *span);
    *span = (tsw_span){0};
}

void tsw_pool_trim(tsw_pool *pool) {
    for (tsw_pool_block *block = pool->idle; block; block = block->next)
        tsw_pool_free(pool, &block->span);
}

tsw_status tsw_pool_allocate(tsw_pool *pool, uint64_t bytes, uint64_t old_bytes, tsw_span *out_span,
                             tsw_error *error) {
    uint64_t roomy = TSW_MAX(bytes, old_bytes + old_bytes / 2);
    if (tsw_memory_allocate(pool->memory, roomy, out_span, NULL)) {
        tsw_pool_trim(pool);
        TSW_TRY(tsw_memory_allocate(pool->memory, bytes, out_span, error));
    }
    pool->bytes += out_span->bytes;
    return TSW_OK;
}

void tsw_pool_give(tsw_pool *pool, tsw_pool_block *block) {
    block->next = pool->idle;
    if (block->next) block->next->link = &block->next;
    block->link = &pool->idle;
    pool->idle = block;
}

// The smallest that is large enough, or else the largest.
static tsw_pool_block *closest(const tsw_pool *pool, uint64_t bytes) {
    tsw_pool_block *best = pool->idle, *block = best;
    for (int seen = 0; block && seen < MOST_CANDIDATES; seen++, block = block->next)
        if (block->span.bytes < best->span.bytes ? block->span.bytes >= bytes
                                                 : best->span.bytes < bytes)
            best = block;
    return best;
}

tsw_status tsw_pool_take(tsw_pool *pool, tsw_pool_block **block, uint64_t bytes, bool alone,
                         tsw_error *error) {
    tsw_pool_block *taken = *block;
    bool again = taken && taken->link;
    if (!again) taken = alone ? NULL : closest(pool, bytes);
    if (!taken) {
        taken = tsw_region_alloc(pool->region, 1, sizeof *taken);
        if (!taken) return tsw_no_memory(error);
        tsw_pool_give(pool, taken);
    }
    *block = taken;
    if (taken->span.bytes < bytes) {
        uint64_t old_bytes = again ? taken->span.bytes : 0;
        tsw_pool_free(pool, &taken->span);
        TSW_TRY(tsw_pool_allocate(pool, bytes, old_bytes, &taken->span, error));
    }
    *taken->link = taken->next;
    if (taken->next) taken->next->link = taken->link;
    taken->link = NULL;
    return TSW_OK;
}
