// An entry of the cache, loaded by an engine that only reads and packs. The digests are made right,
// since they would otherwise turn every input away.
//
// An input is an entry_recipe and then the graph.
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arith.h"
#include "fuzz.h"
#include "system/disk.h"
#include "system/pages.h"
#include "weights/program.h"

enum { RUNS = 3, NOTES_OFFSET = 128 << 10, PACKED_BYTES = 128 << 10, BLOCK_BYTES = 20 << 10 };

typedef struct entry_recipe {
    uint64_t changes[8]; // Added to the header's numbers.
    tsw_entry_run
        runs[2 * RUNS]; // The blocks' offsets count from the first, and their marks are XORed.
    uint32_t budget_bytes;
    uint8_t fillings[4]; // Of the blocks that the engine packs. The file has zeros.
} entry_recipe;

typedef struct reading_loader {
    tsw_loader loader;
    const entry_recipe *recipe;
    char **blocks;
} reading_loader;

static tsw_status load(const tsw_loader *loader, const tsw_load_request *request,
                       tsw_program **out_program, tsw_error *error) {
    (void)error;
    const reading_loader *self = (const reading_loader *)loader;
    for (uint32_t i = 0; i < request->weight_count; i++) {
        tsw_span storage = request->weights[i].storage;
        (void)tsw_digest_of(tsw_span_address(storage), (size_t)storage.bytes);
    }
    for (size_t i = 0; i < TSW_LENGTH(self->recipe->fillings); i++) {
        self->blocks[i] = tsw_realloc(&request->weight_heap, NULL, BLOCK_BYTES - 64, 1);
        FUZZ_CHECK(self->blocks[i]);
        memset(self->blocks[i], self->recipe->fillings[i], BLOCK_BYTES - 64);
    }
    for (int64_t step = 0; request->on_step && step < 8; step++)
        request->on_step(request->context, step, NULL);
    *out_program = NULL;
    return TSW_OK;
}

static tsw_digest digest_of_file(int descriptor, uint64_t offset, uint64_t bytes) {
    tsw_hasher *hasher = tsw_hasher_create();
    FUZZ_CHECK(hasher);
    (void)tsw_hasher_add_file(hasher, descriptor, offset, bytes);
    return tsw_hasher_finish(hasher);
}

static void write_entry(int descriptor, entry_recipe recipe, const uint8_t *graph,
                        size_t graph_bytes) {
    static const char zeros[4 << 10];
    const uint64_t packed = TSW_HUGE_PAGE_BYTES, runs = packed + PACKED_BYTES,
                   *more = recipe.changes;
    for (size_t i = RUNS; i < TSW_LENGTH(recipe.runs); i++) {
        recipe.runs[i].offset += packed;
        recipe.runs[i].mark ^= tsw_digest_of(zeros, sizeof zeros).low;
    }
    FUZZ_CHECK(!fchmod(descriptor, 0600) &&
               tsw_disk_write(descriptor, NOTES_OFFSET + 1, graph, graph_bytes) &&
               tsw_disk_write(descriptor, runs, recipe.runs, sizeof recipe.runs));
    tsw_entry_header h = {TSW_ENTRY_FORMAT,
                          .notes_offset = NOTES_OFFSET + more[0],
                          .path_bytes = 1 + more[1],
                          .outline_bytes = more[2],
                          .graph_bytes = graph_bytes + more[3],
                          .packed_offset = packed + more[4],
                          .runs_offset = runs + more[5],
                          .weight_count = RUNS + more[6],
                          .block_count = RUNS + more[7]};
    h.notes_digest =
        digest_of_file(descriptor, h.notes_offset, h.path_bytes + h.outline_bytes + h.graph_bytes);
    h.runs_digest = digest_of_file(descriptor, h.runs_offset,
                                   (h.weight_count + h.block_count) * sizeof(tsw_entry_run));
    h.digest = tsw_digest_of(&h, offsetof(tsw_entry_header, digest));
    FUZZ_CHECK(tsw_disk_write(descriptor, 0, &h, sizeof h));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    entry_recipe recipe;
    tsw_disk_nameless file;
    if (size < sizeof recipe || size > TSW_HUGE_PAGE_BYTES / 2) return 0;
    memcpy(&recipe, data, sizeof recipe);
    FUZZ_CHECK(tsw_disk_open_nameless(&file));
    write_entry(file.descriptor, recipe, data + sizeof recipe, size - sizeof recipe);

    static const tsw_loader_ops ops = {.load = load};
    char *blocks[TSW_LENGTH(recipe.fillings)] = {0};
    reading_loader loader = {{.ops = &ops}, &recipe, blocks};
    tsw_loaded loaded = {.loader = &loader.loader, .pool = tsw_pool_create(NULL, 0)};
    tsw_load_options options = {.loader = &loader.loader, .budget_bytes = recipe.budget_bytes};
    tsw_entry_init(&loaded.entry, file.descriptor, NULL);
    if (!tsw_entry_read(&loaded.entry, (tsw_digest){0}, NULL)) {
        (void)tsw_entry_weights_are_whole(&loaded.entry);
        (void)tsw_entry_blocks_are_whole(&loaded.entry);
        (void)tsw_program_from_entry(&loaded, false, &options, NULL);
    }
    // Whatever the file says, the engine's blocks hold what it wrote.
    for (size_t i = 0; i < TSW_LENGTH(blocks) && blocks[i]; i++)
        FUZZ_CHECK((uint8_t)*blocks[i] == recipe.fillings[i] &&
                   !memcmp(blocks[i], blocks[i] + 1, BLOCK_BYTES - 65));
    tsw_program_drop(&loaded);
    tsw_pool_close(loaded.pool);
    return 0;
}
