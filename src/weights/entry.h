// One prepared model, as a file in the cache.
//
//   header | weights | notes: path, outline, graph | packed blocks | runs: of weights, of blocks
//
// The weights are the optimised graph's large constants, aligned. The packed blocks are what the
// engine made of them while it loaded. The runs say which bytes of those two parts are in use,
// since the rest may be holes. Every part has a digest in the header, which has one of its own.
// Numbers are in the machine's byte order. This is no stored format: the key changes whenever it
// does.
#ifndef TENSTOW_WEIGHTS_ENTRY_H
#define TENSTOW_WEIGHTS_ENTRY_H

#include "base/alloc.h"
#include "weights/digest.h"

#define TSW_ENTRY_FORMAT "tenstow entry 2"

typedef struct tsw_entry_run {
    uint64_t offset, bytes;
    uint64_t mark; // Of a packed block: a hash of a sample of it, to find it by.
} tsw_entry_run;

typedef TSW_ARRAY(tsw_entry_run) tsw_entry_runs;

typedef struct tsw_entry_header {
    char format[16];
    tsw_digest key;
    uint64_t notes_offset, path_bytes, outline_bytes, graph_bytes; // The path has a NUL.
    uint64_t packed_offset, runs_offset, weight_count, block_count;
    tsw_digest weights_digest, notes_digest, blocks_digest, runs_digest;
    tsw_digest digest; // Of the fields above.
} tsw_entry_header;

typedef struct tsw_entry {
    tsw_allocator allocator;
    int descriptor;
    tsw_entry_header header;
    tsw_entry_runs weights, blocks; // Each in the order of the file.
    uint64_t end;                   // While it is being written.
    const char *data;               // The file up to `packed_offset`, once it is mapped.
} tsw_entry;

// Takes `descriptor`, which may be -1.
void tsw_entry_init(tsw_entry *entry, int descriptor, const tsw_allocator *allocator);
void tsw_entry_release(tsw_entry *entry);
void tsw_entry_forget_runs(tsw_entry *entry);
// Closes the file and forgets the runs. What is mapped stays.
void tsw_entry_close(tsw_entry *entry);

// Reading. A file that is damaged, or that others could have written, is TSW_ERR_FORMAT.

bool tsw_entry_read_header(int descriptor, tsw_entry_header *out_header);
// Checks all but the weights and the blocks, and maps the file.
tsw_status tsw_entry_read(tsw_entry *entry, tsw_digest key, tsw_error *error);
bool tsw_entry_weights_are_whole(const tsw_entry *entry); // From any thread.
bool tsw_entry_blocks_are_whole(const tsw_entry *entry);

// A read-only mapping of part of the file, from a multiple of the huge page. NULL sets errno.
char *tsw_entry_map(const tsw_entry *entry, uint64_t offset, size_t bytes);

const char *tsw_entry_outline(const tsw_entry *entry);
const char *tsw_entry_graph(const tsw_entry *entry);

// Writing, in the order of the file.

// Fails, as for a full disk, rather than leave the disk without its reserve.
tsw_status tsw_entry_write(const tsw_entry *entry, uint64_t offset, const void *data, size_t size,
                           tsw_error *error);
// The free bytes that a disk of this size must be left with.
uint64_t tsw_entry_reserve_bytes(uint64_t total_bytes);
// Where the next weight goes.
uint64_t tsw_entry_place_weight(tsw_entry *entry, uint64_t bytes);
// Follows the weights, and maps the file.
tsw_status tsw_entry_write_notes(tsw_entry *entry, const char *path, const tsw_bytes *outline,
                                 const tsw_bytes *graph, tsw_error *error);
// Follows the blocks, which end at `entry->end`.
tsw_status tsw_entry_seal(tsw_entry *entry, tsw_digest key, tsw_error *error);

#endif
