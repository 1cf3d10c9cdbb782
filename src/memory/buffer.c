#include "memory/buffer.h"

#include <assert.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "memory/pool.h"
#include "system/pages.h"

static tsw_status remap(tsw_span *span, uint64_t bytes, tsw_error *error) {
    if (bytes > PTRDIFF_MAX) return tsw_no_memory(error);
    void *pages = span->handle ? tsw_pages_grow(span->handle, span->bytes, bytes)
                               : tsw_pages_commit(NULL, bytes);
    if (!pages) return tsw_no_memory(error);
    if (!span->handle) tsw_pages_advise(pages, bytes, TSW_PAGES_SPARSE);
    *span = (tsw_span){pages, 0, bytes};
    return TSW_OK;
}

tsw_status tsw_growing_reserve(const tsw_memory *memory, tsw_growing *buffer, uint64_t bytes,
                               tsw_error *error) {
    if (bytes > buffer->span.bytes) {
        assert(buffer->kind == TSW_GROWING_OWN);
        uint64_t capacity = TSW_MAX(bytes, buffer->span.bytes + buffer->span.bytes / 2);
        if (tsw_growing_uses_pages(memory)) {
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

tsw_status tsw_growing_reserve_zeros(const tsw_memory *memory, tsw_growing *buffer, uint64_t bytes,
                                     tsw_error *error) {
    uint64_t before = buffer->used_bytes;
    TSW_TRY(tsw_growing_reserve(memory, buffer, bytes, error));
    if (bytes > before && !tsw_growing_uses_pages(memory))
        memset((char *)tsw_span_address(buffer->span) + before, 0, bytes - before);
    return TSW_OK;
}

void tsw_growing_forget(const tsw_memory *memory, const tsw_growing *buffer, uint64_t start,
                        uint64_t end) {
    uint64_t page = tsw_page_bytes(), first = tsw_round_up(start, page), last = end - end % page;
    if (tsw_growing_uses_pages(memory) && first < last)
        tsw_pages_discard((char *)tsw_span_address(buffer->span) + first, last - first);
}

tsw_growing tsw_growing_lend(const tsw_growing *whole, uint64_t offset, uint64_t bytes) {
    return (tsw_growing){
        {(char *)tsw_span_address(whole->span) + offset, 0, bytes}, bytes, TSW_GROWING_LENT};
}

bool tsw_growing_clear(const tsw_growing *lent) {
    uint64_t page = tsw_page_bytes(), lead = -(uintptr_t)lent->span.handle % page;
    if (lent->span.bytes < lead + page) return true;
    uint64_t bytes = (lent->span.bytes - lead) / page * page;
    char *pages = tsw_pages_commit((char *)lent->span.handle + lead, bytes);
    if (pages) tsw_pages_advise(pages, bytes, TSW_PAGES_SPARSE);
    return pages;
}

void tsw_growing_release(const tsw_memory *memory, tsw_growing *buffer) {
    if (buffer->kind == TSW_GROWING_BLOCK)
        tsw_block_release(buffer->span.handle);
    else if (buffer->kind == TSW_GROWING_LENT)
        (void)tsw_growing_clear(buffer); // Its next user does so again.
    else if (!tsw_growing_uses_pages(memory))
        tsw_memory_free(memory, buffer->span);
    else if (buffer->span.handle)
        tsw_pages_release(buffer->span.handle, buffer->span.bytes);
    *buffer = (tsw_growing){0};
}

// A caller may allocate on the memory of any tensor that it is shown.
static tsw_status allocate(const tsw_memory *memory, uint64_t bytes, tsw_span *out_span,
                           tsw_error *error) {
    (void)memory;
    return tsw_memory_allocate(tsw_memory_cpu(), bytes, out_span, error);
}

static void release(const tsw_memory *memory, tsw_span span) {
    (void)memory;
    tsw_memory_free(tsw_memory_cpu(), span);
}

const tsw_memory *tsw_growing_memory(void) {
    static const tsw_memory_ops ops = {.allocate = allocate, .free = release};
    static const tsw_memory memory = {&ops, TSW_DEVICE_CPU, .alignment = 64};
    return &memory;
}
