// Loads a model into an engine with its weights in the cache or, failing that, in private memory.
// docs/internals.md tells the whole story.
#ifndef TENSTOW_WEIGHTS_LOAD_H
#define TENSTOW_WEIGHTS_LOAD_H

#include "tenstow/cache.h"
#include "tenstow/loader.h"
#include "weights/pager.h"
#include "weights/source.h"
#include "weights/tables.h"

enum { TSW_WORTH_SHARING_BYTES = 1 << 20 };

// See tsw_model_options.
typedef struct tsw_load_options {
    const tsw_loader *loader; // If it is NULL, `create_loader` is called with `library`.
    tsw_status (*create_loader)(const char *library, const tsw_allocator *allocator,
                                tsw_loader **out_loader, tsw_error *error);
    const char *library;
    const tsw_allocator *allocator;
    uint32_t threads;
    const char *const *settings;
    const char *last_row_of; // An output to compute for the last position alone, or NULL.
    const char *cache;
    uint64_t budget_bytes;
    tsw_progress *progress;
    void *context;
    bool copy_weights;
    bool may_tile;   // Keep what a second program needs: the entry open, or `small_model`.
    bool must_share; // Fail rather than fall back on private memory.
    // For tsw_loaded_create_beside: an optimised graph, and what runs its moves.
    const tsw_bytes *graph;
    const struct tsw_mover *mover;
    void (*on_step)(void *context, int64_t index, const tsw_tensor *value); // Given `context`.
} tsw_load_options;

// Immutable once made, but for the pager's counts.
typedef struct tsw_loaded {
    const tsw_loader *loader;
    tsw_program *program;
    const char *outline; // The source's graph without its large weights, in ONNX's format.
    size_t outline_bytes;

    tsw_allocator allocator;
    tsw_loader *own_loader;
    tsw_pool *pool;
    tsw_entry entry; // Mapped, unless the weights are private.
    tsw_packed_blocks packed;
    tsw_pager pager;
    tsw_tables tables;
    tsw_bytes own_outline, entry_path, why_private;
    tsw_bytes small_model; // With its weights, if they are too few for the cache. May be empty.
    uint64_t private_bytes, shared_bytes;
    bool prepared;
    const struct tsw_loaded *first; // Whose mapping of the weights it borrows, or NULL.
} tsw_loaded;

// Leaves the source with nothing but to be closed.
tsw_status tsw_loaded_create(tsw_model_source *source, const tsw_load_options *options,
                             tsw_loaded **out_loaded, tsw_error *error);
// Loads `options->graph` as a second program beside `first`, which outlives it. If that has an
// entry, the graph is over the entry's weights, and NULL means the entry's own.
tsw_status tsw_loaded_create_beside(const tsw_loaded *first, const tsw_load_options *options,
                                    tsw_loaded **out_loaded, tsw_error *error);
// Appends `small_model` as the engine optimises it, which passes through no file on a disk.
tsw_status tsw_loaded_optimize_small(const tsw_loaded *loaded, const char *const *settings,
                                     tsw_bytes *out_graph, tsw_error *error);
void tsw_loaded_destroy(tsw_loaded *loaded); // Accepts NULL.
// Lets go of the rows that runs have read of its tables, unless the pager sees to that.
void tsw_loaded_discard_tables(const tsw_loaded *loaded);
tsw_weight_stats tsw_loaded_stats(const tsw_loaded *loaded);

#endif
