// Allocation inside the library. Every `allocator` may be NULL or all zero, for malloc.
#ifndef TENSTOW_BASE_ALLOC_H
#define TENSTOW_BASE_ALLOC_H

#include "tenstow/allocator.h"

// The copy that an object keeps.
static inline tsw_allocator tsw_allocator_keep(const tsw_allocator *allocator) {
    return allocator ? *allocator : (tsw_allocator){0};
}

// NULL means failure, overflow included, even for zero items. tsw_alloc zeroes; the other does not.
void *tsw_alloc(const tsw_allocator *allocator, uint64_t count, size_t item_bytes);
void *tsw_realloc(const tsw_allocator *allocator, void *block, uint64_t count, size_t item_bytes);
// Accepts NULL, and an `allocator` that lies inside `block`.
void tsw_free(const tsw_allocator *allocator, void *block);

#define TSW_NEW(allocator, type, count) ((type *)tsw_alloc(allocator, count, sizeof(type)))

// A growing array, all zero at first. Free `items` with tsw_free.
#define TSW_ARRAY(type)                                                                            \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

// Makes room for `total` items. False when out of memory, and then the array is unchanged.
#define TSW_RESERVE(allocator, array, total)                                                       \
    ((total) <= (array).capacity ||                                                                \
     ((array).items = tsw_grow(allocator, (array).items, &(array).capacity, total,                 \
                               sizeof *(array).items), /* NOLINT(bugprone-sizeof-expression) */    \
      (total) <= (array).capacity))

// Appends an item. False when out of memory.
#define TSW_PUSH(allocator, array, ...)                                                            \
    (TSW_RESERVE(allocator, array, (array).count + 1) &&                                           \
     ((array).items[(array).count] = (__VA_ARGS__), (array).count++, true))

// Returns the larger array and updates `capacity`, or returns `items` as it was.
void *tsw_grow(const tsw_allocator *allocator, void *items, size_t *capacity, size_t total,
               size_t item_bytes);

// Many small allocations that never move and are freed together. Set `allocator`; zero the rest.
typedef struct tsw_region {
    tsw_allocator allocator;
    struct tsw_chunk *chunk;
    size_t used, capacity;
} tsw_region;

void *tsw_region_alloc(tsw_region *region, uint64_t count, size_t item_bytes); // Zeroed.
char *tsw_region_text(tsw_region *region, const char *text, size_t length);    // Adds a NUL.
void tsw_region_release(tsw_region *region);

#endif
