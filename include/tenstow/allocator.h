// Where the library's own objects live. Every `const tsw_allocator *` may be NULL, for malloc.
#ifndef TENSTOW_ALLOCATOR_H
#define TENSTOW_ALLOCATOR_H

#include "tenstow/status.h"

TSW_BEGIN_DECLS

// Objects keep a copy of this struct, so only `context` must outlive them. All zero means malloc.
typedef struct tsw_allocator {
    // Acts as realloc, except that zero `bytes` always frees `block` and returns NULL.
    void *(*reallocate)(void *context, void *block, size_t bytes);
    void *context;
} tsw_allocator;

// An allocator that hands out parts of `buffer` and never calls malloc. It keeps its own records
// there too: 16 bytes a block. Not thread-safe.
TSW_API tsw_allocator tsw_allocator_from_buffer(void *buffer, size_t bytes);

// A growing array of bytes, which the format writers append to. Start from all zero, optionally
// with an allocator. `data`, when not NULL, is followed by a NUL that `size` does not count.
typedef struct tsw_bytes {
    char *data;
    size_t size;
    size_t capacity;
    tsw_allocator allocator;
    bool failed; // An append ran out of memory. Later appends do nothing.
} tsw_bytes;

// Frees the data and leaves `bytes` empty, ready for use again.
TSW_API void tsw_bytes_release(tsw_bytes *bytes);

TSW_END_DECLS
#endif
