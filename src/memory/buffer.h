// Bytes that grow without being copied, and cost memory only as far as they are used.
#ifndef TENSTOW_MEMORY_BUFFER_H
#define TENSTOW_MEMORY_BUFFER_H

#include "tenstow/tensor.h"

// Only a buffer of its own can grow.
typedef enum tsw_growing_kind {
    TSW_GROWING_OWN,
    TSW_GROWING_BLOCK, // In a pool's block, of which it holds a count.
    TSW_GROWING_LENT,  // Part of another buffer's pages.
} tsw_growing_kind;

// All zero at first. With the default allocator it is whole pages from the system.
typedef struct tsw_growing {
    tsw_span span;
    uint64_t used_bytes; // The most that was asked of it.
    tsw_growing_kind kind;
} tsw_growing;

static inline bool tsw_growing_uses_pages(const tsw_memory *memory) {
    return !memory->allocator.reallocate;
}

// Keeps the contents, but may move them. `memory` is from tsw_memory_from_allocator.
tsw_status tsw_growing_reserve(const tsw_memory *memory, tsw_growing *buffer, uint64_t bytes,
                               tsw_error *error);
// The same for a buffer that is only ever read, and reads as zeros.
tsw_status tsw_growing_reserve_zeros(const tsw_memory *memory, tsw_growing *buffer, uint64_t bytes,
                                     tsw_error *error);
// Says that the bytes from `start` to `end` no longer matter, so their pages can be given back.
void tsw_growing_forget(const tsw_memory *memory, const tsw_growing *buffer, uint64_t start,
                        uint64_t end);
void tsw_growing_release(const tsw_memory *memory, tsw_growing *buffer);

// Part of a buffer that uses pages, and that neither grows nor goes while the part is in use.
tsw_growing tsw_growing_lend(const tsw_growing *whole, uint64_t offset, uint64_t bytes);
// Gives back a lent buffer's pages, and undoes any mapping into it. Releasing it does that too.
bool tsw_growing_clear(const tsw_growing *lent);

// A view of a growing buffer is on this memory, which warns that its bytes will change or move.
const tsw_memory *tsw_growing_memory(void);

#endif
