#include "weights/packed.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "system/disk.h"
#include "system/pages.h"

enum {
    LARGE_BYTES = 16 << 10,
    RECENT_BLOCKS = 4,     // Those that a kernel may still be filling.
    MOST_BLOCKS = 1 << 14, // Each may be a mapping.
    SPARE_BYTES = 64 << 20,
};

static uint64_t mark_of(const tsw_packed_blocks *self, const tsw_packed_block *block) {
    return tsw_digest_of(self->start + block->at, LARGE_BYTES / 4).low;
}

// Through a mapping, so that what comes from the disk comes in huge pages. One is resident at a
// time.
static bool is_in_file(const tsw_packed_blocks *self, const tsw_packed_block *block,
                       uint64_t offset) {
    size_t at = (size_t)(offset - self->entry->header.packed_offset);
    bool is_same = true;
    for (size_t done = 0, size; is_same && done < block->bytes; done += size, at += size) {
        size_t into = at % TSW_HUGE_PAGE_BYTES;
        size = TSW_MIN(block->bytes - done, TSW_HUGE_PAGE_BYTES - into);
        is_same = !memcmp(self->stored + at, self->start + block->at + done, size);
        tsw_pages_discard(self->stored + at - into,
                          TSW_MIN(self->stored_bytes - (at - into), TSW_HUGE_PAGE_BYTES));
    }
    return is_same;
}

// Blocks nearly always come in the order in which they were written, so the search starts there.
static bool find_in_file(const tsw_packed_blocks *self, const tsw_packed_block *block,
                         uint64_t *out_offset) {
    const tsw_entry_runs *stored = &self->entry->blocks;
    uint64_t mark = mark_of(self, block), expected = self->entry->header.packed_offset + block->at;
    size_t first = 0;
    for (size_t end = stored->count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (stored->items[middle].offset < expected)
            first = middle + 1;
        else
            end = middle;
    }
    for (size_t i = 0, tries = 0; i < stored->count && tries < RECENT_BLOCKS; i++) {
        const tsw_entry_run *run = &stored->items[(first + i) % stored->count];
        if (run->mark != mark || run->bytes != block->bytes) continue;
        *out_offset = run->offset;
        if (is_in_file(self, block, run->offset)) return true;
        tries++;
    }
    return false;
}

// The system caches a file in pages no larger than the writes that first reach them. Huge ones are
// mapped and let go of many times faster, so in a large entry the last block is followed by zeros.
static size_t bytes_to_write(tsw_packed_blocks *self, const tsw_packed_block *block) {
    enum { WORTH_PADDING_BYTES = 16 * TSW_HUGE_PAGE_BYTES };
    size_t end = block->at + block->bytes, padded = (size_t)tsw_round_up(end, TSW_HUGE_PAGE_BYTES);
    if (end != self->used || padded <= self->padded || padded == end || padded > self->capacity ||
        self->entry->header.packed_offset < WORTH_PADDING_BYTES ||
        !tsw_pages_commit(self->start + end, padded - end))
        return block->bytes;
    // A fault during a write has it go on in small pages.
    for (size_t at = block->at; at < padded; at += tsw_page_bytes())
        (void)*(const volatile char *)(self->start + at);
    self->padded = padded;
    return padded - block->at;
}

static void settle(tsw_packed_blocks *self, tsw_packed_block *block) {
    char *address = self->start + block->at;
    uint64_t offset = self->entry->header.packed_offset + block->at;
    block->place = TSW_BLOCK_PRIVATE;
    if (self->writes) {
        block->was_written = true;
        if (self->failure.status ||
            tsw_entry_write(self->entry, offset, address, bytes_to_write(self, block),
                            &self->failure) != TSW_OK)
            return;
    } else if (!find_in_file(self, block, &offset)) {
        return;
    }
    if (!tsw_pages_map(address, block->bytes, self->entry->descriptor, offset, true)) return;
    tsw_pages_advise(address, block->bytes, TSW_PAGES_DENSE);
    block->place = TSW_BLOCK_MAPPED;
    block->offset = offset;
}

// Where the system will not say which pages were written to, any may have been: look last of all.
static void settle_from(tsw_packed_blocks *self, size_t first, bool is_last) {
    for (size_t i = first; i < self->blocks.count; i++) {
        tsw_packed_block *block = &self->blocks.items[i];
        tsw_page_counts pages;
        if (block->place == TSW_BLOCK_PRIVATE ||
            (block->place == TSW_BLOCK_MAPPED &&
             (tsw_pages_count(self->start + block->at, block->bytes, &pages)
                  ? pages.private_bytes > 0
                  : is_last)))
            settle(self, block);
    }
}

static void *allocate_in_place(tsw_packed_blocks *self, size_t bytes) {
    settle_from(self, self->blocks.count - TSW_MIN(self->blocks.count, RECENT_BLOCKS), false);
    char *address = self->start + self->used;
    if (!TSW_RESERVE(&self->allocator, self->blocks, self->blocks.count + 1) ||
        !tsw_pages_commit(address, bytes))
        return NULL;
    tsw_pages_advise(address, bytes, TSW_PAGES_DENSE);
    self->blocks.items[self->blocks.count++] =
        (tsw_packed_block){self->used, bytes, .place = TSW_BLOCK_PRIVATE};
    self->used += bytes;
    return address;
}

static void *allocate(tsw_packed_blocks *self, size_t bytes) {
    if (bytes >= LARGE_BYTES && self->on_block && !self->on_block(self->context, self->used))
        return NULL;
    if (bytes >= LARGE_BYTES && bytes < self->capacity && self->blocks.count < MOST_BLOCKS) {
        uint64_t padding = tsw_pool_memory(self->pool)->alignment;
        size_t whole = (size_t)tsw_round_up(bytes + padding, tsw_page_bytes());
        if (whole <= self->capacity - self->used) return allocate_in_place(self, whole);
    }
    void *block = tsw_pool_allocate(self->pool, bytes);
    if (block) self->pooled_bytes += *tsw_block_tag(block) = (uint32_t)TSW_MIN(bytes, UINT32_MAX);
    return block;
}

static int by_position(const void *at, const void *block) {
    size_t a = *(const size_t *)at, b = ((const tsw_packed_block *)block)->at;
    return (a > b) - (a < b);
}

static void release(tsw_packed_blocks *self, char *address) {
    size_t at = (uintptr_t)address - (uintptr_t)self->start;
    if (at >= self->capacity) {
        if (self->entry) self->pooled_bytes -= *tsw_block_tag(address);
        tsw_block_release(address);
        return;
    }
    if (!self->entry) return; // The program is ending, and all go together.
    tsw_packed_block *block =
        bsearch(&at, self->blocks.items, self->blocks.count, sizeof *block, by_position);
    assert(block && block->place != TSW_BLOCK_FREED);
    block->place = TSW_BLOCK_FREED;
    (void)tsw_pages_commit(address, block->bytes);
    if (block == &self->blocks.items[self->blocks.count - 1]) {
        self->used = at;
        self->blocks.count--;
    } else if (block->was_written) {
        tsw_disk_punch(self->entry->descriptor, self->entry->header.packed_offset + at,
                       block->bytes);
    }
}

static void *reallocate(void *context, void *block, size_t bytes) {
    if (block && !bytes) release(context, block);
    return bytes && !block ? allocate(context, bytes) : NULL;
}

tsw_allocator tsw_packed_heap(tsw_packed_blocks *packed) {
    return (tsw_allocator){reallocate, packed};
}

tsw_status tsw_packed_init(tsw_packed_blocks *packed, tsw_pool *pool, tsw_entry *entry, bool writes,
                           const tsw_allocator *allocator, tsw_error *error) {
    *packed = (tsw_packed_blocks){
        .allocator = tsw_allocator_keep(allocator), .pool = pool, .entry = entry, .writes = writes};
    if (!entry) return TSW_OK;
    // Packing can widen a weight, as from 4 bits to 8, and needs blocks that it frees again.
    const tsw_entry_header *header = &entry->header;
    uint64_t expected =
        writes ? 6 * header->packed_offset : 2 * (header->runs_offset - header->packed_offset);
    size_t capacity = (size_t)tsw_round_up(expected + SPARE_BYTES, tsw_page_bytes());
    if (!(packed->start = tsw_pages_reserve(capacity))) return tsw_no_memory(error);
    packed->capacity = capacity;
    if (writes || !entry->blocks.count) return TSW_OK;
    size_t bytes = (size_t)(header->runs_offset - header->packed_offset);
    if (!(packed->stored = tsw_entry_map(entry, header->packed_offset, bytes)))
        return tsw_no_memory(error);
    packed->stored_bytes = bytes;
    return TSW_OK;
}

// Mapped one by one, the blocks have left page tables behind that keep huge pages out. A mapping
// over a whole run of them replaces those.
static bool map_runs(const tsw_packed_blocks *self) {
    const tsw_packed_block *blocks = self->blocks.items;
    for (size_t first = 0, end; first < self->blocks.count; first = end) {
        const tsw_packed_block *block = &blocks[first];
        size_t bytes = block->bytes;
        end = first + 1;
        if (block->place != TSW_BLOCK_MAPPED) continue;
        while (end < self->blocks.count && blocks[end].place == TSW_BLOCK_MAPPED &&
               blocks[end].offset == block->offset + bytes)
            bytes += blocks[end++].bytes;
        if (!tsw_pages_map(self->start + block->at, bytes, self->entry->descriptor, block->offset,
                           false))
            return false;
        tsw_pages_advise(self->start + block->at, bytes, TSW_PAGES_DENSE);
    }
    return true;
}

tsw_status tsw_packed_finish(tsw_packed_blocks *packed, tsw_error *error) {
    tsw_entry *entry = packed->entry;
    if (!entry) return TSW_OK;
    settle_from(packed, 0, true);
    tsw_pages_release(packed->stored, packed->stored_bytes);
    packed->stored_bytes = 0;
    bool is_mapped = map_runs(packed);
    packed->entry = NULL;
    if (!is_mapped) return tsw_no_memory(error);
    tsw_pages_release(packed->start + packed->used, packed->capacity - packed->used);
    packed->capacity = packed->used;
    // Writable pages count against the system's limits, even if they are never written.
    (void)tsw_pages_protect(packed->start, packed->used);
    if (!packed->writes) return TSW_OK;
    if (packed->failure.status)
        return TSW_FAIL(error, packed->failure.status, "%s", packed->failure.message);
    entry->end = entry->header.packed_offset + packed->used;
    for (size_t i = 0; i < packed->blocks.count; i++) {
        const tsw_packed_block *block = &packed->blocks.items[i];
        if (block->place == TSW_BLOCK_FREED) continue;
        tsw_entry_run run = {entry->header.packed_offset + block->at, block->bytes,
                             mark_of(packed, block)};
        if (!TSW_PUSH(&entry->allocator, entry->blocks, run)) return tsw_no_memory(error);
        if (block->place == TSW_BLOCK_MAPPED)
            tsw_pages_discard(packed->start + block->at, block->bytes);
    }
    return TSW_OK;
}

void tsw_packed_release(tsw_packed_blocks *packed) {
    tsw_pages_release(packed->start, packed->capacity);
    tsw_pages_release(packed->stored, packed->stored_bytes);
    tsw_free(&packed->allocator, packed->blocks.items);
    *packed = (tsw_packed_blocks){0};
}

uint64_t tsw_packed_bytes(const tsw_packed_blocks *packed, tsw_block_place place) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < packed->blocks.count; i++)
        if (packed->blocks.items[i].place == place) bytes += packed->blocks.items[i].bytes;
    return bytes;
}

void tsw_packed_discard(const tsw_packed_blocks *packed) {
    size_t from = 0;
    for (size_t i = 0; i < packed->blocks.count; i++) {
        const tsw_packed_block *block = &packed->blocks.items[i];
        if (block->place != TSW_BLOCK_PRIVATE) continue;
        tsw_pages_discard(packed->start + from, block->at - from);
        from = block->at + block->bytes;
    }
    tsw_pages_discard(packed->start + from, packed->used - from);
}
