#include "engines/onnxruntime/heap.h"

#include <assert.h>

#include "base/alloc.h"
#include "base/arith.h"

typedef struct tsw_ort_block {
    char *address; // NULL in an empty place.
    void *start;   // NULL for a loan.
    tsw_allocator allocator;
    size_t loans; // More tensors at this address, which end before it does.
} tsw_ort_block;

static _Thread_local const tsw_ort_route *thread_route;
static _Thread_local char *thread_loan;

void tsw_ort_heap_lend(void *address) { thread_loan = address; }

const tsw_ort_route *tsw_ort_route_swap(const tsw_ort_route *route) {
    const tsw_ort_route *before = thread_route;
    thread_route = route;
    return before;
}

// The table is open-addressed with linear probing, and at most half full.
static size_t home_of(const tsw_ort_heap *heap, const char *address) {
    return (size_t)tsw_mix((uintptr_t)address) & (heap->capacity - 1);
}

static size_t find(const tsw_ort_heap *heap, const char *address) {
    size_t at = home_of(heap, address);
    while (heap->blocks[at].address && heap->blocks[at].address != address)
        at = (at + 1) & (heap->capacity - 1);
    return at;
}

static bool make_room(tsw_ort_heap *heap) {
    if (2 * (heap->count + 1) <= heap->capacity) return true;
    size_t old_capacity = heap->capacity, capacity = TSW_MAX(2 * old_capacity, 64);
    tsw_ort_block *old = heap->blocks, *blocks = TSW_NEW(&heap->records, tsw_ort_block, capacity);
    if (!blocks) return false;
    heap->blocks = blocks;
    heap->capacity = capacity;
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i].address) blocks[find(heap, old[i].address)] = old[i];
    tsw_free(&heap->records, old);
    return true;
}

static bool remember(tsw_ort_heap *heap, tsw_ort_block block) {
    tsw_lock_take(&heap->lock);
    bool has_room = make_room(heap);
    tsw_ort_block *place = has_room ? &heap->blocks[find(heap, block.address)] : NULL;
    if (place && place->address) {
        assert(!block.start);
        place->loans++;
    } else if (place) {
        *place = block;
        heap->count++;
    }
    tsw_lock_drop(&heap->lock);
    return has_room;
}

static tsw_ort_block forget(tsw_ort_heap *heap, const char *address) {
    tsw_lock_take(&heap->lock);
    size_t mask = heap->capacity - 1, hole = find(heap, address);
    tsw_ort_block block = heap->blocks[hole];
    assert(block.address);
    if (block.loans) {
        heap->blocks[hole].loans--;
        tsw_lock_drop(&heap->lock);
        return (tsw_ort_block){0};
    }
    // Later blocks move up into the hole, unless that would put them before their homes.
    for (size_t at = (hole + 1) & mask; heap->blocks[at].address; at = (at + 1) & mask) {
        if (((at - home_of(heap, heap->blocks[at].address)) & mask) < ((at - hole) & mask))
            continue;
        heap->blocks[hole] = heap->blocks[at];
        hole = at;
    }
    heap->blocks[hole].address = NULL;
    heap->count--;
    tsw_lock_drop(&heap->lock);
    return block;
}

static void *allocate(OrtAllocator *allocator, size_t bytes) {
    tsw_ort_heap *heap = (tsw_ort_heap *)allocator;
    if (!bytes) return NULL;
    char *loan = thread_loan;
    if (loan) {
        thread_loan = NULL;
        if (remember(heap, (tsw_ort_block){.address = loan})) return loan;
    }
    const tsw_ort_route *route = thread_route;
    if (!route || route->heap != heap) route = &heap->own;
    tsw_ort_block block = {.allocator = route->allocator};
    if (TSW_ADD(bytes, route->unaligned ? 2 * TSW_ORT_ALIGNMENT : 0, &bytes))
        block.start = tsw_realloc(&block.allocator, NULL, bytes, 1);
    if (block.start) {
        block.address = (char *)block.start + -(uintptr_t)block.start % TSW_ORT_ALIGNMENT;
        assert(route->unaligned || block.address == block.start);
        if (remember(heap, block)) return block.address;
        tsw_free(&block.allocator, block.start);
    }
    heap->library->throw_bad_alloc();
    return NULL;
}

static void release(OrtAllocator *allocator, void *address) {
    if (!address) return;
    tsw_ort_block block = forget((tsw_ort_heap *)allocator, address);
    tsw_free(&block.allocator, block.start);
}

static const OrtMemoryInfo *describe(const OrtAllocator *allocator) {
    return ((const tsw_ort_heap *)allocator)->memory;
}

void tsw_ort_heap_init(tsw_ort_heap *heap, const tsw_ort_library *library,
                       const OrtMemoryInfo *memory, const tsw_allocator *records,
                       tsw_allocator own) {
    *heap = (tsw_ort_heap){.allocator = {.version = TSW_ORT_API_VERSION,
                                         .Alloc = allocate,
                                         .Free = release,
                                         .Info = describe},
                           .library = library,
                           .memory = memory,
                           .records = tsw_allocator_keep(records),
                           .own = {heap, own, false},
                           .lock = TSW_LOCK_INIT};
}

void tsw_ort_heap_release(tsw_ort_heap *heap) {
    // A session that failed half-way through loading may not have freed everything.
    for (size_t i = 0; i < heap->capacity; i++)
        if (heap->blocks[i].address) tsw_free(&heap->blocks[i].allocator, heap->blocks[i].start);
    tsw_free(&heap->records, heap->blocks);
}
