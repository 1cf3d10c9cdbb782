// The cache's folder: finding entries, taking turns to make one, and making room.
//
// KEY.entry is a whole entry, and gets that name by a rename. It is made in the folder KEY.partial,
// which its maker holds a lock on. Others who want the same entry wait for the lock. A maker that
// is killed loses it, and the next to come clears what was left. Nothing is ever written to an
// entry that has its name, so a process that has mapped one is not affected by whatever happens to
// it.
#ifndef TENSTOW_WEIGHTS_CACHE_H
#define TENSTOW_WEIGHTS_CACHE_H

#include "tenstow/cache.h"
#include "weights/digest.h"

#define TSW_ENTRY_FILE "entry" // Its name in the workshop.

typedef struct tsw_cache {
    tsw_bytes folder, entry_path, workshop_path;
    int workshop; // The folder KEY.partial while we hold its lock, and otherwise -1.
} tsw_cache;

// `folder` may be NULL. Release the cache even if this fails.
tsw_status tsw_cache_init(tsw_cache *cache, const char *folder, tsw_digest key,
                          const tsw_allocator *allocator, tsw_error *error);
void tsw_cache_release(tsw_cache *cache); // Also leaves the workshop.

// The entry's descriptor, or -1. It then counts as just used.
int tsw_cache_open_entry(const tsw_cache *cache);

// Takes the workshop, empty. TSW_ERR_BUSY while another has it.
tsw_status tsw_cache_enter_workshop(tsw_cache *cache, tsw_error *error);
void tsw_cache_leave_workshop(tsw_cache *cache);
// Removes the least recently used entries, until one for this many bytes of weights can be made.
tsw_status tsw_cache_make_room(const tsw_cache *cache, uint64_t weight_bytes, tsw_error *error);
// Gives the workshop's entry its name, and brings the cache back within its limit.
tsw_status tsw_cache_publish(const tsw_cache *cache, tsw_error *error);

#endif
