#include "memory/pool.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "system/pages.h"
#include "system/threads.h"

enum {
    HEADER_BYTES = 64,
    LARGE_BYTES = 64 << 10,
    MAX_SPARES = 128,
    // Each gap between blocks costs a mapping, and a process may have about 65,000. So a pool with
    // this many blocks empties the pages that it is done with, and unmaps only long runs of them.
    CROWDED_BLOCKS = 512,
    LONG_RUN_BYTES = 4 << 20,
};

typedef struct header {
    tsw_pool *pool;
    char *start;         // Of the pages, or what the allocator returned.
    size_t mapped_bytes; // Zero unless it is pages.
    atomic_uint count;
    uint32_t tag;
} header;

typedef struct pages {
    char *start;
    size_t bytes;
} pages;

struct tsw_pool {
    tsw_memory memory;
    tsw_lock lock;
    size_t page_bytes;
    size_t users; // The blocks in use, and the owner until it closes the pool.
    uint64_t most_spare_bytes;
    size_t live_bytes, spare_bytes, peak_bytes; // Of pages.
    size_t paged_blocks;
    TSW_ARRAY(pages) emptied;
    size_t next_joining; // The count of `emptied` at which they are next joined.
    uint32_t spare_count;
    pages spares[MAX_SPARES]; // No two are adjacent.
};

static header *header_of(const void *block) { return (header *)((char *)block - HEADER_BYTES); }

// Takes up to `bytes` from the start of a spare.
static pages take_spare(tsw_pool *pool, uint32_t index, size_t bytes) {
    pages *spare = &pool->spares[index], taken = {spare->start, TSW_MIN(bytes, spare->bytes)};
    *spare = (pages){spare->start + taken.bytes, spare->bytes - taken.bytes};
    if (!spare->bytes) *spare = pool->spares[--pool->spare_count];
    pool->spare_bytes -= taken.bytes;
    return taken;
}

static int by_start(const void *left, const void *right) {
    uintptr_t a = (uintptr_t)((const pages *)left)->start,
              b = (uintptr_t)((const pages *)right)->start;
    return (a > b) - (a < b);
}

// Joins the emptied pages that are neighbours, and unmaps the runs of at least `least_bytes`.
static void unmap_emptied(tsw_pool *pool, size_t least_bytes) {
    pages *all = pool->emptied.items;
    size_t count = pool->emptied.count, kept = 0;
    if (count) qsort(all, count, sizeof *all, by_start);
    for (size_t i = 0; i < count;) {
        pages run = all[i++];
        while (i < count && all[i].start == run.start + run.bytes) run.bytes += all[i++].bytes;
        if (run.bytes < least_bytes)
            all[kept++] = run;
        else
            tsw_pages_release(run.start, run.bytes);
    }
    pool->emptied.count = kept;
    pool->next_joining = 2 * kept + CROWDED_BLOCKS;
}

static void give_back(tsw_pool *pool, pages idle) {
    if (pool->paged_blocks < CROWDED_BLOCKS || !TSW_PUSH(NULL, pool->emptied, idle)) {
        tsw_pages_release(idle.start, idle.bytes);
        return;
    }
    tsw_pages_discard(idle.start, idle.bytes);
    if (pool->emptied.count >= pool->next_joining) unmap_emptied(pool, LONG_RUN_BYTES);
}

static void add_spare(tsw_pool *pool, pages freed) {
    for (uint32_t i = pool->spare_count; i-- > 0;) {
        pages other = pool->spares[i];
        if (other.start + other.bytes != freed.start && freed.start + freed.bytes != other.start)
            continue;
        take_spare(pool, i, other.bytes);
        freed = (pages){TSW_MIN(freed.start, other.start), freed.bytes + other.bytes};
    }
    if (pool->spare_count == MAX_SPARES) {
        give_back(pool, freed);
        return;
    }
    pool->spares[pool->spare_count++] = freed;
    pool->spare_bytes += freed.bytes;
}

// The smallest spare that has `bytes`, or else the largest. There must be one.
static uint32_t best_spare(const tsw_pool *pool, size_t bytes) {
    uint32_t best = 0;
    for (uint32_t i = 1; i < pool->spare_count; i++) {
        size_t found = pool->spares[i].bytes, so_far = pool->spares[best].bytes;
        if (so_far < bytes ? found > so_far : found >= bytes && found < so_far) best = i;
    }
    return best;
}

static void shed_spares(tsw_pool *pool, uint64_t kept_bytes) {
    while (pool->spare_bytes > kept_bytes) {
        size_t excess = (size_t)tsw_round_up(pool->spare_bytes - kept_bytes, pool->page_bytes);
        pages shed = take_spare(pool, best_spare(pool, 0), excess);
        give_back(pool, shed);
    }
}

// Grows `start`, which may be empty, to `bytes`. NULL when out of memory, and `start` is then gone.
static char *grow(pages start, size_t bytes) {
    void *grown = start.bytes ? tsw_pages_grow(start.start, start.bytes, bytes) : NULL;
    if (!grown) {
        // Spares that were joined may be two mappings to the system, which will not move them.
        tsw_pages_release(start.start, start.bytes);
        grown = tsw_pages_commit(NULL, bytes);
    }
    if (grown && bytes >= TSW_HUGE_PAGE_BYTES) tsw_pages_advise(grown, bytes, TSW_PAGES_DENSE);
    return grown;
}

// Touching a new page costs more than most operators spend on it, so this uses spare ones first.
static char *take_pages(tsw_pool *pool, size_t bytes) {
    pages taken = pool->spare_count ? take_spare(pool, best_spare(pool, bytes), bytes) : (pages){0};
    size_t peak = TSW_MAX(pool->peak_bytes, pool->live_bytes + bytes);
    shed_spares(pool, peak - pool->live_bytes - bytes);
    if (taken.bytes && taken.bytes < bytes && pool->paged_blocks >= CROWDED_BLOCKS) {
        give_back(pool, taken); // To move it would leave a gap.
        taken = (pages){0};
    }
    char *start = taken.bytes == bytes ? taken.start : grow(taken, bytes);
    if (!start) return NULL;
    pool->live_bytes += bytes;
    pool->peak_bytes = peak;
    pool->paged_blocks++;
    return start;
}

void *tsw_pool_allocate(tsw_pool *pool, uint64_t bytes) {
    if (bytes > PTRDIFF_MAX / 2) return NULL;
    const tsw_allocator *allocator = &pool->memory.allocator;
    size_t alignment = (size_t)pool->memory.alignment, total = (size_t)bytes + 2 * alignment;
    bool paged = bytes >= LARGE_BYTES && !allocator->reallocate;
    size_t mapped_bytes = paged ? (size_t)tsw_round_up(total, pool->page_bytes) : 0;
    tsw_lock_take(&pool->lock);
    char *start = paged ? take_pages(pool, mapped_bytes)
                        : tsw_realloc(allocator, NULL, total + HEADER_BYTES, 1);
    pool->users += start != NULL;
    tsw_lock_drop(&pool->lock);
    if (!start) return NULL;
    char *block = start + HEADER_BYTES;
    block += -(uintptr_t)block & (alignment - 1);
    header *head = header_of(block);
    *head = (header){pool, start, mapped_bytes, .count = 1};
    return block;
}

// Also unlocks the pool.
static void drop_user(tsw_pool *pool) {
    if (pool->spare_bytes > pool->most_spare_bytes) shed_spares(pool, pool->most_spare_bytes);
    bool last = --pool->users == 0;
    tsw_lock_drop(&pool->lock);
    if (!last) return;
    tsw_free(NULL, pool->emptied.items);
    tsw_free(&pool->memory.allocator, pool);
}

void *tsw_block_retain(void *block) {
    atomic_fetch_add_explicit(&header_of(block)->count, 1, memory_order_relaxed);
    return block;
}

void tsw_block_release(void *block) {
    if (!block) return;
    header *head = header_of(block);
    uint32_t count = atomic_fetch_sub_explicit(&head->count, 1, memory_order_acq_rel);
    assert(count > 0);
    if (count > 1) return;
    tsw_pool *pool = head->pool;
    pages held = {head->start, head->mapped_bytes};
    tsw_lock_take(&pool->lock);
    if (held.bytes) {
        pool->live_bytes -= held.bytes;
        if (--pool->paged_blocks < CROWDED_BLOCKS && pool->emptied.count) unmap_emptied(pool, 0);
        add_spare(pool, held);
    } else {
        tsw_free(&pool->memory.allocator, held.start);
    }
    drop_user(pool);
}

static void *reallocate(void *pool, void *block, size_t bytes) {
    if (!bytes) tsw_block_release(block);
    return bytes && !block ? tsw_pool_allocate(pool, bytes) : NULL;
}

tsw_allocator tsw_pool_allocator(tsw_pool *pool) { return (tsw_allocator){reallocate, pool}; }

uint32_t tsw_block_count(const void *block) {
    return atomic_load_explicit(&header_of(block)->count, memory_order_acquire);
}

uint32_t *tsw_block_tag(void *block) { return &header_of(block)->tag; }

void tsw_block_discard(void *block, uint64_t begin, uint64_t end) {
    header *head = header_of(block);
    if (!head->mapped_bytes) return;
    size_t page = head->pool->page_bytes, lead = (size_t)((char *)block - head->start);
    begin = tsw_round_up(lead + begin, page);
    end = (lead + end) / page * page;
    if (begin < end) tsw_pages_discard(head->start + begin, (size_t)(end - begin));
}

static tsw_status memory_allocate(const tsw_memory *memory, uint64_t bytes, tsw_span *out_span,
                                  tsw_error *error) {
    *out_span = (tsw_span){tsw_pool_allocate((tsw_pool *)memory, bytes), 0, bytes};
    if (out_span->handle) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_NO_MEMORY, "out of memory for %s bytes", TSW_COUNT(bytes));
}

static void memory_free(const tsw_memory *memory, tsw_span span) {
    (void)memory;
    tsw_block_release(span.handle);
}

static const tsw_memory_ops memory_ops = {.allocate = memory_allocate, .free = memory_free};

const tsw_memory *tsw_pool_memory(const tsw_pool *pool) { return &pool->memory; }

void *tsw_pool_block_of(const tsw_tensor *tensor) {
    return tensor->memory && tensor->memory->ops == &memory_ops ? tensor->storage.handle : NULL;
}

tsw_pool *tsw_pool_create(const tsw_allocator *allocator, uint32_t alignment) {
    tsw_pool *pool = TSW_NEW(allocator, tsw_pool, 1);
    if (!pool) return NULL;
    pool->memory = (tsw_memory){.ops = &memory_ops,
                                .device = TSW_DEVICE_CPU,
                                .alignment = TSW_MAX(alignment, HEADER_BYTES),
                                .allocator = tsw_allocator_keep(allocator)};
    pool->lock = TSW_LOCK_INIT;
    pool->page_bytes = tsw_page_bytes();
    pool->users = 1;
    pool->most_spare_bytes = UINT64_MAX;
    return pool;
}

void tsw_pool_trim(tsw_pool *pool, uint64_t kept_bytes) {
    tsw_lock_take(&pool->lock);
    shed_spares(pool, kept_bytes);
    pool->peak_bytes = pool->live_bytes + pool->spare_bytes;
    tsw_lock_drop(&pool->lock);
}

void tsw_pool_limit_spares(tsw_pool *pool, uint64_t bytes) {
    tsw_lock_take(&pool->lock);
    shed_spares(pool, pool->most_spare_bytes = bytes);
    tsw_lock_drop(&pool->lock);
}

void tsw_pool_close(tsw_pool *pool) {
    if (!pool) return;
    tsw_lock_take(&pool->lock);
    pool->most_spare_bytes = 0;
    drop_user(pool);
}
