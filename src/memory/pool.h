// Counted blocks of host memory, for whatever has no place in a plan: weights, a run that is being
// recorded, outputs that outlive their run, and the arena itself. Thread-safe.
//
// Large blocks are whole pages, because malloc would leave holes of several times what is alive.
// Freed ones are kept for reuse, but never so many that the pool would outgrow its own peak.
#ifndef TENSTOW_MEMORY_POOL_H
#define TENSTOW_MEMORY_POOL_H

#include "tenstow/tensor.h"

typedef struct tsw_pool tsw_pool;

// Blocks start at a multiple of `alignment`, a power of two up to 4096 that is taken as at least
// 64, and have as many readable bytes after their end: some engines' kernels read past it. With an
// allocator of the caller's, every block comes from that. NULL when out of memory.
tsw_pool *tsw_pool_create(const tsw_allocator *allocator, uint32_t alignment);
// The pool lasts until its last block is released. Accepts NULL.
void tsw_pool_close(tsw_pool *pool);
// Gives the freed blocks back to the system, but for `kept_bytes` of them.
void tsw_pool_trim(tsw_pool *pool, uint64_t kept_bytes);
// The same, now and whenever a block is freed. At first there is no limit.
void tsw_pool_limit_spares(tsw_pool *pool, uint64_t bytes);

// A tensor on this memory has a block as its handle, and holds one count of it if it is an owner.
const tsw_memory *tsw_pool_memory(const tsw_pool *pool);
// The block that `tensor` lies in, if it is on some pool's memory. Otherwise NULL.
void *tsw_pool_block_of(const tsw_tensor *tensor);

// The pool as an allocator, for engines. It cannot resize a block.
tsw_allocator tsw_pool_allocator(tsw_pool *pool);

// A block with a count of one. NULL when out of memory.
void *tsw_pool_allocate(tsw_pool *pool, uint64_t bytes);
void *tsw_block_retain(void *block);
void tsw_block_release(void *block); // Accepts NULL.
uint32_t tsw_block_count(const void *block);
uint32_t *tsw_block_tag(void *block); // For its allocator's use.
// Lets the system have the whole pages within these bytes of the block.
void tsw_block_discard(void *block, uint64_t begin, uint64_t end);

#endif
