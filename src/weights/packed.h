// The heap that an engine packs weights into while it loads, whose blocks end up in an entry's
// file.
//
// ONNX Runtime packs again on every load, and cannot be handed the result. So each large block
// starts as private pages. By the next allocation the engine has filled it. It is then written to
// the file, or compared with what is there, and the file is mapped over it. Only one block is
// private at a time, and no byte of the file is believed: a block that differs simply stays
// private.
//
// The mappings are copy-on-write, since a kernel may add to a block later. Such blocks are found
// and settled again. In the end all are mapped read-only.
#ifndef TENSTOW_WEIGHTS_PACKED_H
#define TENSTOW_WEIGHTS_PACKED_H

#include "memory/pool.h"
#include "weights/entry.h"

typedef enum tsw_block_place {
    TSW_BLOCK_PRIVATE,
    TSW_BLOCK_MAPPED,
    TSW_BLOCK_FREED,
} tsw_block_place;

typedef struct tsw_packed_block {
    size_t at, bytes; // Within `start`, in whole pages.
    uint64_t offset;  // In the file, if it is mapped.
    tsw_block_place place;
    bool was_written; // To the file.
} tsw_packed_block;

typedef struct tsw_packed_blocks {
    tsw_allocator allocator;
    tsw_pool *pool;    // For small blocks, and for all if there is no entry.
    tsw_entry *entry;  // While the engine loads. May be NULL.
    bool writes;       // The entry is being made.
    tsw_error failure; // Of a write.
    // Called before each large block. Return false to fail the allocation.
    bool (*on_block)(void *context, uint64_t bytes_so_far);
    void *context;

    char *start; // Blocks follow each other here as they do in the file.
    size_t capacity, used, padded;
    char *stored; // The file's blocks, while they are being looked for.
    size_t stored_bytes;
    TSW_ARRAY(tsw_packed_block) blocks;
    uint64_t pooled_bytes; // Alive.
} tsw_packed_blocks;

// With `entry`, blocks are written to it if `writes`, and otherwise looked for in it.
tsw_status tsw_packed_init(tsw_packed_blocks *packed, tsw_pool *pool, tsw_entry *entry, bool writes,
                           const tsw_allocator *allocator, tsw_error *error);
void tsw_packed_release(tsw_packed_blocks *packed); // After the program. Accepts all zeros.

tsw_allocator tsw_packed_heap(tsw_packed_blocks *packed);

// Once the engine has loaded. If it writes, this lists the blocks in the entry.
tsw_status tsw_packed_finish(tsw_packed_blocks *packed, tsw_error *error);

uint64_t tsw_packed_bytes(const tsw_packed_blocks *packed, tsw_block_place place);
// Lets go of the mapped blocks' pages, which come back from the file when they are next read.
void tsw_packed_discard(const tsw_packed_blocks *packed);

#endif
