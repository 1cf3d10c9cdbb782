// The cache of prepared models: files that hold a model's optimised graph and packed weights, which
// every process on the machine maps. It can be thrown away at any time, even while they run.
#ifndef TENSTOW_CACHE_H
#define TENSTOW_CACHE_H

#include "tenstow/allocator.h"

TSW_BEGIN_DECLS

// Where a model's weights are.
typedef struct tsw_weight_stats {
    uint64_t private_bytes;  // In this process's own memory.
    uint64_t shared_bytes;   // Mapped from the cache, so that all processes hold them once.
    uint64_t resident_bytes; // Of both, those that this process has in memory now.
    // These last as long as the model.
    const char *entry;       // The path of its file in the cache, or NULL.
    const char *why_private; // Why weights are in private memory, or NULL.
    bool prepared;           // Opening it wrote the entry.
} tsw_weight_stats;

// Told of a long preparation as it goes, on the thread that opens the model. `stage` is a few
// words, and `fraction` runs from 0 to 1 over all stages. Return false for TSW_ERR_CANCELLED.
typedef bool tsw_progress(void *context, const char *stage, double fraction);

// Appends the folder that is used by default: $TENSTOW_CACHE, or else "tenstow" in
// $XDG_CACHE_HOME or in ~/.cache.
TSW_API tsw_status tsw_cache_folder(tsw_bytes *out, tsw_error *error);

// The most that the folder may hold: $TENSTOW_CACHE_LIMIT, a size such as "10GiB", or else 32 GiB.
TSW_API tsw_status tsw_cache_limit(uint64_t *out_bytes, tsw_error *error);

// Its strings last for one call of the visitor.
typedef struct tsw_cache_entry {
    const char *path;
    const char *model; // The path that it was prepared from, or "" if the entry is damaged.
    uint64_t bytes;    // On the disk.
    int64_t last_used; // In seconds since 1970.
} tsw_cache_entry;

// In these two a NULL `folder` is the default one, and a folder that does not exist is empty.
// Entries are visited from the most recently used.
TSW_API tsw_status tsw_cache_list(const char *folder,
                                  void (*visit)(void *context, const tsw_cache_entry *entry),
                                  void *context, tsw_error *error);
// Removes the entries and nothing else. Open models keep working. `out_bytes` may be NULL.
TSW_API tsw_status tsw_cache_clear(const char *folder, uint64_t *out_bytes, tsw_error *error);

TSW_END_DECLS
#endif
