#include "base/alloc.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

static bool is_custom(const tsw_allocator *allocator) { return allocator && allocator->reallocate; }

static bool total_bytes(uint64_t count, size_t item_bytes, size_t *out) {
    if (!TSW_MUL(count, item_bytes, out) || *out > PTRDIFF_MAX) return false;
    if (*out == 0) *out = 1;
    return true;
}

void *tsw_realloc(const tsw_allocator *allocator, void *block, uint64_t count, size_t item_bytes) {
    size_t bytes;
    if (!total_bytes(count, item_bytes, &bytes)) return NULL;
    if (is_custom(allocator)) return allocator->reallocate(allocator->context, block, bytes);
    return realloc(block, bytes);
}

void *tsw_alloc(const tsw_allocator *allocator, uint64_t count, size_t item_bytes) {
    size_t bytes;
    if (!total_bytes(count, item_bytes, &bytes)) return NULL;
    // calloc leaves fresh pages untouched.
    if (!is_custom(allocator)) return calloc(1, bytes);
    void *block = allocator->reallocate(allocator->context, NULL, bytes);
    return block ? memset(block, 0, bytes) : NULL;
}

void tsw_free(const tsw_allocator *allocator, void *block) {
    if (!block) return;
    if (is_custom(allocator))
        allocator->reallocate(allocator->context, block, 0);
    else
        free(block);
}

void *tsw_grow(const tsw_allocator *allocator, void *items, size_t *capacity, size_t total,
               size_t item_bytes) {
    size_t wanted = TSW_MAX(total, *capacity + *capacity / 2 + 4);
    void *grown = tsw_realloc(allocator, items, wanted, item_bytes);
    if (!grown) return items;
    *capacity = wanted;
    return grown;
}

struct tsw_chunk {
    struct tsw_chunk *previous;
    uint64_t data[];
};

static void *region_take(tsw_region *region, size_t bytes, size_t alignment) {
    enum { FIRST_CHUNK = 256, LARGEST_STEP = 1 << 20 };
    size_t start = (size_t)tsw_round_up(region->used, alignment);
    if (!region->chunk || start > region->capacity || bytes > region->capacity - start) {
        size_t capacity = TSW_MIN(region->capacity + FIRST_CHUNK / 2, LARGEST_STEP / 2) * 2;
        capacity = TSW_MAX(capacity, bytes);
        struct tsw_chunk *chunk = tsw_alloc(&region->allocator, sizeof *chunk + capacity, 1);
        if (!chunk) return NULL;
        chunk->previous = region->chunk;
        region->chunk = chunk;
        region->capacity = capacity;
        start = 0;
    }
    region->used = start + bytes;
    return (char *)region->chunk->data + start;
}

void *tsw_region_alloc(tsw_region *region, uint64_t count, size_t item_bytes) {
    size_t bytes;
    if (!total_bytes(count, item_bytes, &bytes)) return NULL;
    return region_take(region, bytes, sizeof(uint64_t));
}

char *tsw_region_text(tsw_region *region, const char *text, size_t length) {
    char *copy = region_take(region, length + 1, 1);
    if (copy && length) memcpy(copy, text, length);
    return copy;
}

void tsw_region_release(tsw_region *region) {
    while (region->chunk) {
        struct tsw_chunk *previous = region->chunk->previous;
        tsw_free(&region->allocator, region->chunk);
        region->chunk = previous;
    }
    region->used = region->capacity = 0;
}
