#include "runner/state_buffer.h"

#include <string.h>
#include <sys/mman.h>

#include "base/arith.h"
#include "base/error.h"

static bool uses_pages(const tsw_memory *memory) { return !memory->allocator.reallocate; }

static tsw_status remap(tsw_span *span, uint64_t bytes, tsw_error *error) {
    void *pages = MAP_FAILED;
    if (bytes <= PTRDIFF_MAX)
        pages = span->handle
                    ? mremap(span->handle, span->bytes, bytes, MREMAP_MAYMOVE)
                    : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return tsw_no_memory(error);
    // A huge page would make the unused end resident.
    if (!span->handle) madvise(pages, bytes, MADV_NOHUGEPAGE);
    *span = (tsw_span){pages, 0, bytes};
    return TSW_OK;
}

tsw_status tsw_state_buffer_grow(const tsw_memory *memory, state_buffer *buffer, uint64_t bytes,
                                 tsw_error *error) {
    if (bytes > buffer->span.bytes) {
        uint64_t capacity = TSW_MAX(bytes, buffer->span.bytes + buffer->span.bytes / 2);
        if (uses_pages(memory)) {
            TSW_TRY(remap(&buffer->span, capacity, error));
        } else {
            tsw_span larger;
            TSW_TRY(tsw_memory_allocate(memory, capacity, &larger, error));
            if (buffer->used_bytes)
                memcpy(tsw_span_address(larger), tsw_span_address(buffer->span),
                       buffer->used_bytes);
            tsw_memory_free(memory, buffer->span);
            buffer->span = larger;
        }
    }
    buffer->used_bytes = TSW_MAX(buffer->used_bytes, bytes);
    return TSW_OK;
}

tsw_status tsw_state_buffer_grow_zeros(const tsw_memory *memory, state_buffer *buffer,
                                       uint64_t bytes, tsw_error *error) {
    uint64_t before = buffer->used_bytes;
    TSW_TRY(tsw_state_buffer_grow(memory, buffer, bytes, error));
    if (bytes > before && !uses_pages(memory))
        memset((char *)tsw_span_address(buffer->span) + before, 0, bytes - before);
    return TSW_OK;
}

void tsw_state_buffer_release(const tsw_memory *memory, state_buffer *buffer) {
    if (!uses_pages(memory))
        tsw_memory_free(memory, buffer->span);
    else if (buffer->span.handle)
        munmap(buffer->span.handle, buffer->span.bytes);
    *buffer = (state_buffer){0};
}
