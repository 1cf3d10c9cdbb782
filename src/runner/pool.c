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

struct tsw_host_pool {
    tsw_memory memory;
    pthread_mutex_t lock;
    size_t page_bytes;
    size_t users; // The blocks in use, and the owner until it closes the pool.
    bool closed;
    size_t live_bytes, spare_bytes, peak_bytes; // Of pages.
    uint32_t spare_count;
    header *spares[MAX_SPARES];
};

static header *header_of(const void *block) { return (header *)((char *)block - HEADER_BYTES); }

static header *take_spare(tsw_host_pool *pool, uint32_t index) {
    header *spare = pool->spares[index];
    pool->spares[index] = pool->spares[--pool->spare_count];
    pool->spare_bytes -= spare->mapped_bytes;
    return spare;
}

static void shed_spares(tsw_host_pool *pool, uint64_t kept_bytes) {
    while (pool->spare_bytes > kept_bytes) {
        header *spare = take_spare(pool, 0);
        munmap(spare, spare->mapped_bytes);
    }
}

static size_t distance(size_t a, size_t b) { return a > b ? a - b : b - a; }

// Touching a new page costs more than most operators spend on it, so this prefers a spare of the
// right size, and resizes the nearest before it lets one go.
static header *take_pages(tsw_host_pool *pool, size_t bytes) {
    uint32_t nearest = 0;
    for (uint32_t i = 1; i < pool->spare_count; i++)
        if (distance(pool->spares[i]->mapped_bytes, bytes) <=
            distance(pool->spares[nearest]->mapped_bytes, bytes))
            nearest = i;
    size_t peak = TSW_MAX(pool->peak_bytes, pool->live_bytes + bytes);
    size_t room = peak - pool->live_bytes - bytes;
    header *head = NULL;
    if (pool->spare_count &&
        (pool->spares[nearest]->mapped_bytes == bytes || pool->spare_bytes > room))
        head = take_spare(pool, nearest);
    shed_spares(pool, room);

    if (!head || head->mapped_bytes != bytes) {
        void *pages =
            head ? mremap(head, head->mapped_bytes, bytes, MREMAP_MAYMOVE)
                 : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (pages == MAP_FAILED) {
            if (head) munmap(head, head->mapped_bytes);
            return NULL;
        }
        if (bytes >= HUGE_PAGE_BYTES) madvise(pages, bytes, MADV_HUGEPAGE);
        head = pages;
    }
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
    if (head->start) {
        tsw_free(&pool->memory.allocator, head->start);
    } else if (pool->spare_count == MAX_SPARES) {
        munmap(head, head->mapped_bytes);
    } else {
        pool->spares[pool->spare_count++] = head;
        pool->spare_bytes += head->mapped_bytes;
    }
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
