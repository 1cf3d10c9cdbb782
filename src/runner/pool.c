#include "runner/pool.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "engines/onnxruntime.h"

enum {
    HEADER_BYTES = TSW_ORT_ALIGNMENT,
    LARGE_BYTES = 64 << 10,
    HUGE_PAGE_BYTES = 2 << 20,
    MAX_SPARES = 128,
};

typedef struct header {
    tsw_host_pool *pool;
    void *start;         // What the allocator returned. NULL for pages.
    size_t mapped_bytes; // From the header on.
    atomic_uint count;
    uint32_t tag;
} header;

typedef struct pages {
    char *start;
    size_t bytes;
} pages;

struct tsw_host_pool {
    tsw_memory memory;
    pthread_mutex_t lock;
    size_t page_bytes;
    size_t users; // The blocks in use, and the owner until it closes the pool.
    bool closed;
    size_t live_bytes, spare_bytes, peak_bytes; // Of pages.
    uint32_t spare_count;
    pages spares[MAX_SPARES]; // No two are adjacent.
};

static header *header_of(const void *block) { return (header *)((char *)block - HEADER_BYTES); }

// Takes up to `bytes` from the start of a spare.
static pages take_spare(tsw_host_pool *pool, uint32_t index, size_t bytes) {
    pages *spare = &pool->spares[index], taken = {spare->start, TSW_MIN(bytes, spare->bytes)};
    *spare = (pages){spare->start + taken.bytes, spare->bytes - taken.bytes};
    if (!spare->bytes) *spare = pool->spares[--pool->spare_count];
    pool->spare_bytes -= taken.bytes;
    return taken;
}

static void add_spare(tsw_host_pool *pool, pages freed) {
    for (uint32_t i = pool->spare_count; i-- > 0;) {
        pages other = pool->spares[i];
        if (other.start + other.bytes != freed.start && freed.start + freed.bytes != other.start)
            continue;
        take_spare(pool, i, other.bytes);
        freed = (pages){TSW_MIN(freed.start, other.start), freed.bytes + other.bytes};
    }
    if (pool->spare_count == MAX_SPARES) {
        munmap(freed.start, freed.bytes);
        return;
    }
    pool->spares[pool->spare_count++] = freed;
    pool->spare_bytes += freed.bytes;
}

// The smallest spare that has `bytes`, or else the largest. There must be one.
static uint32_t best_spare(const tsw_host_pool *pool, size_t bytes) {
    uint32_t best = 0;
    for (uint32_t i = 1; i < pool->spare_count; i++) {
        size_t found = pool->spares[i].bytes, so_far = pool->spares[best].bytes;
        if (so_far < bytes ? found > so_far : found >= bytes && found < so_far) best = i;
    }
    return best;
}

static void shed_spares(tsw_host_pool *pool, uint64_t kept_bytes) {
    while (pool->spare_bytes > kept_bytes) {
        size_t excess = (size_t)tsw_round_up(pool->spare_bytes - kept_bytes, pool->page_bytes);
        pages shed = take_spare(pool, best_spare(pool, 0), excess);
        munmap(shed.start, shed.bytes);
    }
}

// Grows `start`, which may be empty, to `bytes`. NULL when out of memory, and `start` is then gone.
static char *grow(pages start, size_t bytes) {
    void *grown =
        start.bytes ? mremap(start.start, start.bytes, bytes, MREMAP_MAYMOVE) : MAP_FAILED;
    if (grown == MAP_FAILED) {
        // Spares that were joined may be two mappings to the system, which will not move them.
        if (start.bytes) munmap(start.start, start.bytes);
        grown = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
    if (grown == MAP_FAILED) return NULL;
    if (bytes >= HUGE_PAGE_BYTES) madvise(grown, bytes, MADV_HUGEPAGE);
    return grown;
}

// Touching a new page costs more than most operators spend on it, so this uses spare ones first.
static header *take_pages(tsw_host_pool *pool, size_t bytes) {
    pages taken = pool->spare_count ? take_spare(pool, best_spare(pool, bytes), bytes) : (pages){0};
    size_t peak = TSW_MAX(pool->peak_bytes, pool->live_bytes + bytes);
    shed_spares(pool, peak - pool->live_bytes - bytes);
    header *head = (header *)(taken.bytes == bytes ? taken.start : grow(taken, bytes));
    if (!head) return NULL;
    *head = (header){.mapped_bytes = bytes};
    pool->live_bytes += bytes;
    pool->peak_bytes = peak;
    return head;
}

static header *take_bytes(tsw_host_pool *pool, size_t bytes) {
    char *start = tsw_realloc(&pool->memory.allocator, NULL, bytes + TSW_ORT_ALIGNMENT, 1);
    if (!start) return NULL;
    header *head = (header *)(start + -(uintptr_t)start % TSW_ORT_ALIGNMENT);
    *head = (header){.start = start};
    return head;
}

void *tsw_host_pool_allocate(tsw_host_pool *pool, uint64_t bytes) {
    if (bytes > PTRDIFF_MAX / 2) return NULL;
    size_t total = HEADER_BYTES + (size_t)bytes + TSW_ORT_ALIGNMENT;
    pthread_mutex_lock(&pool->lock);
    header *head = bytes < LARGE_BYTES || pool->memory.allocator.reallocate
                       ? take_bytes(pool, total)
                       : take_pages(pool, (size_t)tsw_round_up(total, pool->page_bytes));
    pool->users += head != NULL;
    pthread_mutex_unlock(&pool->lock);
    if (!head) return NULL;
    head->pool = pool;
    atomic_init(&head->count, 1);
    return (char *)head + HEADER_BYTES;
}

// Also unlocks the pool.
static void drop_user(tsw_host_pool *pool) {
    if (pool->closed) shed_spares(pool, 0);
    bool last = --pool->users == 0;
    pthread_mutex_unlock(&pool->lock);
    if (!last) return;
    pthread_mutex_destroy(&pool->lock);
    tsw_free(&pool->memory.allocator, pool);
}

void *tsw_block_retain(void *block) {
    atomic_fetch_add_explicit(&header_of(block)->count, 1, memory_order_relaxed);
    return block;
}

void tsw_block_release(void *block) {
    if (!block) return;
    header *head = header_of(block);
    if (atomic_fetch_sub_explicit(&head->count, 1, memory_order_acq_rel) != 1) return;
    tsw_host_pool *pool = head->pool;
    pthread_mutex_lock(&pool->lock);
    pool->live_bytes -= head->mapped_bytes;
    if (head->start)
        tsw_free(&pool->memory.allocator, head->start);
    else
        add_spare(pool, (pages){(char *)head, head->mapped_bytes});
    drop_user(pool);
}

uint32_t tsw_block_count(const void *block) {
    return atomic_load_explicit(&header_of(block)->count, memory_order_acquire);
}

uint32_t *tsw_block_tag(void *block) { return &header_of(block)->tag; }

void tsw_block_discard(void *block, uint64_t begin, uint64_t end) {
    header *head = header_of(block);
    if (head->start) return;
    size_t page = head->pool->page_bytes;
    begin = tsw_round_up(HEADER_BYTES + begin, page);
    end = (HEADER_BYTES + end) / page * page;
    if (begin < end) madvise((char *)head + begin, (size_t)(end - begin), MADV_DONTNEED);
}

static tsw_status memory_allocate(const tsw_memory *memory, uint64_t bytes, tsw_span *out_span,
                                  tsw_error *error) {
    *out_span = (tsw_span){tsw_host_pool_allocate((tsw_host_pool *)memory, bytes), 0, bytes};
    if (out_span->handle) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_NO_MEMORY, "out of memory for %s bytes", TSW_COUNT(bytes));
}

static void memory_free(const tsw_memory *memory, tsw_span span) {
    (void)memory;
    tsw_block_release(span.handle);
}

static const tsw_memory_ops memory_ops = {.allocate = memory_allocate, .free = memory_free};

const tsw_memory *tsw_host_pool_memory(const tsw_host_pool *pool) { return &pool->memory; }

void *tsw_host_pool_block_of(const tsw_tensor *tensor) {
    return tensor->memory && tensor->memory->ops == &memory_ops ? tensor->storage.handle : NULL;
}

tsw_host_pool *tsw_host_pool_create(const tsw_allocator *allocator) {
    tsw_host_pool *pool = TSW_NEW(allocator, tsw_host_pool, 1);
    if (!pool) return NULL;
    pool->memory = (tsw_memory){.ops = &memory_ops,
                                .device = TSW_DEVICE_CPU,
                                .alignment = TSW_ORT_ALIGNMENT,
                                .allocator = tsw_allocator_keep(allocator)};
    pthread_mutex_init(&pool->lock, NULL);
    pool->page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    pool->users = 1;
    return pool;
}

void tsw_host_pool_trim(tsw_host_pool *pool, uint64_t kept_bytes) {
    pthread_mutex_lock(&pool->lock);
    shed_spares(pool, kept_bytes);
    pool->peak_bytes = pool->live_bytes + pool->spare_bytes;
    pthread_mutex_unlock(&pool->lock);
}

void tsw_host_pool_close(tsw_host_pool *pool) {
    if (!pool) return;
    pthread_mutex_lock(&pool->lock);
    pool->closed = true;
    drop_user(pool);
}
