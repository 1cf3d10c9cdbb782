#include "weights/entry.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/error.h"
#include "system/disk.h"
#include "system/pages.h"
#include "system/system.h"

#define WRITING "writing to the cache"

void tsw_entry_init(tsw_entry *entry, int descriptor, const tsw_allocator *allocator) {
    *entry = (tsw_entry){.allocator = tsw_allocator_keep(allocator),
                         .descriptor = descriptor,
                         .end = sizeof entry->header};
}

void tsw_entry_forget_runs(tsw_entry *entry) {
    tsw_free(&entry->allocator, entry->weights.items);
    tsw_free(&entry->allocator, entry->blocks.items);
    entry->weights = entry->blocks = (tsw_entry_runs){0};
}

void tsw_entry_close(tsw_entry *entry) {
    if (entry->descriptor >= 0) close(entry->descriptor);
    entry->descriptor = -1;
    tsw_entry_forget_runs(entry);
}

void tsw_entry_release(tsw_entry *entry) {
    tsw_entry_close(entry);
    if (entry->data) tsw_pages_release((void *)entry->data, (size_t)entry->header.packed_offset);
    entry->data = NULL;
}

const char *tsw_entry_outline(const tsw_entry *entry) {
    return entry->data + entry->header.notes_offset + entry->header.path_bytes;
}

const char *tsw_entry_graph(const tsw_entry *entry) {
    return tsw_entry_outline(entry) + entry->header.outline_bytes;
}

static tsw_digest header_digest(const tsw_entry_header *header) {
    return tsw_digest_of(header, offsetof(tsw_entry_header, digest));
}

static bool digest_runs(const tsw_entry *entry, const tsw_entry_run *runs, size_t count,
                        tsw_digest *out_digest) {
    tsw_hasher *hasher = tsw_hasher_create();
    if (!hasher) return false;
    size_t done = 0;
    while (done < count &&
           tsw_hasher_add_file(hasher, entry->descriptor, runs[done].offset, runs[done].bytes))
        done++;
    *out_digest = tsw_hasher_finish(hasher);
    return done == count;
}

static bool has_digest(const tsw_entry *entry, const tsw_entry_run *runs, size_t count,
                       tsw_digest expected) {
    tsw_digest found;
    return digest_runs(entry, runs, count, &found) && tsw_digest_equal(found, expected);
}

bool tsw_entry_weights_are_whole(const tsw_entry *entry) {
    return has_digest(entry, entry->weights.items, entry->weights.count,
                      entry->header.weights_digest);
}

bool tsw_entry_blocks_are_whole(const tsw_entry *entry) {
    return has_digest(entry, entry->blocks.items, entry->blocks.count, entry->header.blocks_digest);
}

static tsw_entry_run notes_of(const tsw_entry_header *header) {
    return (tsw_entry_run){header->notes_offset,
                           header->path_bytes + header->outline_bytes + header->graph_bytes, 0};
}

static tsw_entry_run runs_of(const tsw_entry_header *header) {
    return (tsw_entry_run){header->runs_offset,
                           (header->weight_count + header->block_count) * sizeof(tsw_entry_run), 0};
}

// The processor can map a huge page of a file only at an address that is aligned as its offset is.
char *tsw_entry_map(const tsw_entry *entry, uint64_t offset, size_t bytes) {
    char *start = tsw_pages_reserve(bytes);
    if (start && !tsw_pages_map(start, bytes, entry->descriptor, offset, false)) {
        tsw_pages_release(start, bytes);
        return NULL;
    }
    if (start) tsw_pages_advise(start, bytes, TSW_PAGES_DENSE);
    return start;
}

static tsw_status map(tsw_entry *entry, tsw_error *error) {
    entry->data = tsw_entry_map(entry, 0, (size_t)entry->header.packed_offset);
    return entry->data ? TSW_OK : tsw_system_fail("mapping from the cache", error);
}

// A digest can be forged, so an entry is only as good as whoever could write it.
static bool is_trusted(const struct stat *about) {
    return S_ISREG(about->st_mode) && (about->st_uid == geteuid() || about->st_uid == 0) &&
           !(about->st_mode & (S_IWGRP | S_IWOTH));
}

static bool is_within(tsw_entry_run run, uint64_t begin, uint64_t end) {
    return run.offset >= begin && run.offset <= end && run.bytes <= end - run.offset;
}

bool tsw_entry_read_header(int descriptor, tsw_entry_header *out_header) {
    struct stat about;
    const tsw_entry_header *h = out_header;
    if (fstat(descriptor, &about) || !is_trusted(&about) ||
        !tsw_disk_read(descriptor, 0, out_header, sizeof *out_header) ||
        memcmp(h->format, TSW_ENTRY_FORMAT, sizeof h->format) != 0 ||
        !tsw_digest_equal(h->digest, header_digest(h)))
        return false;
    uint64_t size = (uint64_t)about.st_size;
    // With each below the file's size, no sum of them overflows.
    const uint64_t counts[] = {h->path_bytes, h->outline_bytes, h->graph_bytes, h->weight_count,
                               h->block_count};
    for (size_t i = 0; i < TSW_LENGTH(counts); i++)
        if (counts[i] > size) return false;
    return h->packed_offset % TSW_HUGE_PAGE_BYTES == 0 && h->path_bytes &&
           is_within(notes_of(h), sizeof *h, h->packed_offset) &&
           is_within(runs_of(h), h->packed_offset, size);
}

static tsw_status fail_damaged(tsw_error *error) {
    return TSW_FAIL(error, TSW_ERR_FORMAT,
                    "its entry in the cache is damaged, or is not this user's");
}

static tsw_status read_runs(tsw_entry *entry, tsw_entry_runs *runs, uint64_t offset, uint64_t count,
                            uint64_t begin, uint64_t end, tsw_error *error) {
    if (!TSW_RESERVE(&entry->allocator, *runs, (size_t)count)) return tsw_no_memory(error);
    runs->count = (size_t)count;
    if (!tsw_disk_read(entry->descriptor, offset, runs->items, runs->count * sizeof *runs->items))
        return fail_damaged(error);
    for (size_t i = 0; i < runs->count; i++)
        if (!is_within(runs->items[i], begin, end)) return fail_damaged(error);
    return TSW_OK;
}

tsw_status tsw_entry_read(tsw_entry *entry, tsw_digest key, tsw_error *error) {
    const tsw_entry_header *h = &entry->header;
    if (!tsw_entry_read_header(entry->descriptor, &entry->header) || !tsw_digest_equal(h->key, key))
        return fail_damaged(error);
    tsw_entry_run notes = notes_of(h), runs = runs_of(h);
    if (!has_digest(entry, &notes, 1, h->notes_digest) ||
        !has_digest(entry, &runs, 1, h->runs_digest))
        return fail_damaged(error);
    TSW_TRY(
        read_runs(entry, &entry->weights, runs.offset, h->weight_count, 0, notes.offset, error));
    TSW_TRY(read_runs(entry, &entry->blocks, runs.offset + h->weight_count * sizeof runs,
                      h->block_count, h->packed_offset, runs.offset, error));
    return map(entry, error);
}

uint64_t tsw_entry_reserve_bytes(uint64_t total_bytes) {
    return TSW_MIN(total_bytes / 20, (uint64_t)1 << 30);
}

tsw_status tsw_entry_write(const tsw_entry *entry, uint64_t offset, const void *data, size_t size,
                           tsw_error *error) {
    tsw_disk_space space;
    if (!tsw_disk_get_space(entry->descriptor, &space)) return tsw_system_fail(WRITING, error);
    errno = offset + size > space.most_file_bytes                                  ? EFBIG
            : space.free_bytes < size + tsw_entry_reserve_bytes(space.total_bytes) ? ENOSPC
                                                                                   : 0;
    if (errno || !tsw_disk_write(entry->descriptor, offset, data, size))
        return tsw_system_fail(WRITING, error);
    return TSW_OK;
}

// Some kernels sum in another order for a weight that is not aligned as the engine's own blocks
// are. A large one starts at a page, so that it can be made a hole.
uint64_t tsw_entry_place_weight(tsw_entry *entry, uint64_t bytes) {
    enum { ALIGNMENT = 256, LARGE_BYTES = 64 << 10 };
    uint64_t offset = tsw_round_up(entry->end, bytes < LARGE_BYTES ? ALIGNMENT : tsw_page_bytes());
    entry->end = offset + bytes;
    return offset;
}

static tsw_status append(tsw_entry *entry, const void *data, size_t size, tsw_error *error) {
    entry->end += size;
    return tsw_entry_write(entry, entry->end - size, data, size, error);
}

tsw_status tsw_entry_write_notes(tsw_entry *entry, const char *path, const tsw_bytes *outline,
                                 const tsw_bytes *graph, tsw_error *error) {
    tsw_entry_header *header = &entry->header;
    // Kernels may read a little way past the last weight, so its page is not the file's last.
    header->notes_offset = entry->end = tsw_round_up(entry->end, tsw_page_bytes());
    header->path_bytes = strlen(path) + 1;
    header->outline_bytes = outline->size;
    header->graph_bytes = graph->size;
    TSW_TRY(append(entry, path, (size_t)header->path_bytes, error));
    TSW_TRY(append(entry, outline->data, outline->size, error));
    TSW_TRY(append(entry, graph->data, graph->size, error));
    header->packed_offset = entry->end = tsw_round_up(entry->end, TSW_HUGE_PAGE_BYTES);
    return map(entry, error);
}

tsw_status tsw_entry_seal(tsw_entry *entry, tsw_digest key, tsw_error *error) {
    tsw_entry_header *header = &entry->header;
    const tsw_entry_runs *weights = &entry->weights, *blocks = &entry->blocks;
    memcpy(header->format, TSW_ENTRY_FORMAT, sizeof header->format);
    header->key = key;
    header->runs_offset = entry->end;
    header->weight_count = weights->count;
    header->block_count = blocks->count;
    TSW_TRY(append(entry, weights->items, weights->count * sizeof *weights->items, error));
    TSW_TRY(append(entry, blocks->items, blocks->count * sizeof *blocks->items, error));
    TSW_TRY(append(entry, "", 1, error)); // So that the file reaches this far even with no runs.
    tsw_entry_run notes = notes_of(header), runs = runs_of(header);
    if (!digest_runs(entry, weights->items, weights->count, &header->weights_digest) ||
        !digest_runs(entry, &notes, 1, &header->notes_digest) ||
        !digest_runs(entry, blocks->items, blocks->count, &header->blocks_digest) ||
        !digest_runs(entry, &runs, 1, &header->runs_digest))
        return tsw_system_fail(WRITING, error);
    header->digest = header_digest(header);
    return tsw_entry_write(entry, 0, header, sizeof *header, error);
}
