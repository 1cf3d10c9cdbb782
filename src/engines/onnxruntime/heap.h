// A session's allocator, which passes each request on to the run that made it.
//
// ONNX Runtime has one allocator for a session, whichever thread and run it is working for. So a
// thread that loads or runs first names a route, and its allocations take that. Worker threads have
// none, and get the session's own heap. A table remembers where each block came from, since any
// thread may free it at any time.
#ifndef TENSTOW_ENGINES_ONNXRUNTIME_HEAP_H
#define TENSTOW_ENGINES_ONNXRUNTIME_HEAP_H

#include "engines/onnxruntime/library.h"
#include "system/threads.h"

// Blocks start at a multiple of this, and some kernels read up to as much past their end.
enum { TSW_ORT_ALIGNMENT = 64 };

typedef struct tsw_ort_heap tsw_ort_heap;

typedef struct tsw_ort_route {
    const tsw_ort_heap *heap;
    tsw_allocator allocator;
    bool unaligned; // Its blocks need aligning and padding.
} tsw_ort_route;

// ONNX Runtime keeps a pointer to this, so it must not move.
struct tsw_ort_heap {
    OrtAllocator allocator;
    const tsw_ort_library *library;
    const OrtMemoryInfo *memory;
    tsw_allocator records;
    tsw_ort_route own;
    tsw_lock lock; // Over the table.
    struct tsw_ort_block *blocks;
    size_t count, capacity;
};

void tsw_ort_heap_init(tsw_ort_heap *heap, const tsw_ort_library *library,
                       const OrtMemoryInfo *memory, const tsw_allocator *records,
                       tsw_allocator own);
void tsw_ort_heap_release(tsw_ort_heap *heap); // After the session. Accepts an all-zero heap.

// Sets this thread's route, which may be NULL, and returns the one to put back afterwards.
const tsw_ort_route *tsw_ort_route_swap(const tsw_ort_route *route);

// Has this thread's next allocation be `address`, which lies in a tensor that outlives it. Nothing
// is freed when it ends. NULL takes that back.
void tsw_ort_heap_lend(void *address);

#endif
