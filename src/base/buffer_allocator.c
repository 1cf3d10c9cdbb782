// First fit over a caller's buffer. Blocks lie end to end, each after its header, and a header of
// size zero closes the list. Free neighbours merge when a search passes them.
#include <string.h>

#include "tenstow/allocator.h"

typedef struct header {
    _Alignas(16) size_t units; // The block's size in headers, its own included.
    bool used;
} header;

static void absorb_free_followers(header *block) {
    for (header *next = block + block->units; next->units && !next->used; next += next->units)
        block->units += next->units;
}

static void *take(header *block, size_t units) {
    if (block->units > units) block[units] = (header){.units = block->units - units};
    *block = (header){.units = units, .used = true};
    return block + 1;
}

static void *reallocate(void *context, void *data, size_t bytes) {
    header *old = data ? (header *)data - 1 : NULL;
    if (!bytes) {
        if (old) old->used = false;
        return NULL;
    }
    size_t units = (bytes - 1) / sizeof(header) + 2, old_units = old ? old->units : 0;
    if (old) {
        absorb_free_followers(old);
        if (old->units >= units) return take(old, units);
        take(old, old_units);
    }
    for (header *block = context; block && block->units; block += block->units) {
        if (block->used) continue;
        absorb_free_followers(block);
        if (block->units < units) continue;
        void *moved = take(block, units);
        if (old) {
            memcpy(moved, data, (old_units - 1) * sizeof(header));
            old->used = false;
        }
        return moved;
    }
    return NULL;
}

tsw_allocator tsw_allocator_from_buffer(void *buffer, size_t bytes) {
    size_t padding = (size_t)(-(uintptr_t)buffer % sizeof(header));
    if (!buffer || bytes < padding + 2 * sizeof(header)) return (tsw_allocator){reallocate, NULL};
    header *first = (header *)((char *)buffer + padding);
    *first = (header){.units = (bytes - padding) / sizeof(header) - 1};
    first[first->units] = (header){0};
    return (tsw_allocator){reallocate, first};
}
