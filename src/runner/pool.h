// Counted blocks of host memory, for whatever has no place in a plan: weights, a run that is being
// recorded, outputs that outlive their run, and the arena itself. Thread-safe.
//
// Large blocks are whole pages, because malloc would leave holes of several times what is alive.
// Freed ones are kept for reuse, but never so many that the pool would outgrow its own peak.
#ifndef TENSTOW_RUNNER_POOL_H
#define TENSTOW_RUNNER_POOL_H

#include "tenstow/tensor.h"

typedef struct tsw_host_pool tsw_host_pool;

// With an allocator of the caller's, every block comes from that. NULL when out of memory.
tsw_host_pool *tsw_host_pool_create(const tsw_allocator *allocator);
// The pool lasts until its last block is released. Accepts NULL.
void tsw_host_pool_close(tsw_host_pool *pool);
// Gives the freed blocks back to the system, but for `kept_bytes` of them.
void tsw_host_pool_trim(tsw_host_pool *pool, uint64_t kept_bytes);

// A tensor on this memory has a block as its handle, and holds one count of it if it is an owner.
const tsw_memory *tsw_host_pool_memory(const tsw_host_pool *pool);
// The block that `tensor` lies in, if it is on some pool's memory. Otherwise NULL.
void *tsw_host_pool_block_of(const tsw_tensor *tensor);

// A block as tsw_ort_heap asks, with a count of one. NULL when out of memory.
void *tsw_host_pool_allocate(tsw_host_pool *pool, uint64_t bytes);
void *tsw_block_retain(void *block);
void tsw_block_release(void *block); // Accepts NULL.
uint32_t tsw_block_count(const void *block);
uint32_t *tsw_block_tag(void *block); // For its allocator's use.
// Lets the system have the whole pages within these bytes of the block.
void tsw_block_discard(void *block, uint64_t begin, uint64_t end);

#endif
