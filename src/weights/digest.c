#include "weights/digest.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/arith.h"
#include "system/disk.h"
#include "system/pages.h"

// It is whole pages, so that any thread can have one, and its buffer goes back to the system.
struct tsw_hasher {
    XXH3_state_t state;
    _Alignas(64) char buffer[128 << 10]; // Small enough to stay in the processor's cache.
};

tsw_digest tsw_digest_of(const void *data, size_t size) {
    XXH128_hash_t hash = XXH3_128bits(data, size);
    return (tsw_digest){hash.low64, hash.high64};
}

tsw_hasher *tsw_hasher_create(void) {
    tsw_hasher *hasher = tsw_pages_commit(NULL, sizeof *hasher);
    if (hasher) XXH3_128bits_reset(&hasher->state);
    return hasher;
}

void tsw_hasher_add(tsw_hasher *hasher, const void *data, size_t size) {
    XXH3_128bits_update(&hasher->state, data, size);
}

void tsw_hasher_add_text(tsw_hasher *hasher, const char *text) {
    uint64_t length = text ? strlen(text) : 0;
    tsw_hasher_add(hasher, &length, sizeof length);
    if (length) tsw_hasher_add(hasher, text, (size_t)length);
}

bool tsw_hasher_add_file(tsw_hasher *hasher, int descriptor, uint64_t offset, uint64_t bytes) {
    for (uint64_t done = 0; done < bytes; done += sizeof hasher->buffer) {
        size_t size = (size_t)TSW_MIN(bytes - done, sizeof hasher->buffer);
        if (!tsw_disk_read(descriptor, offset + done, hasher->buffer, size)) return false;
        tsw_hasher_add(hasher, hasher->buffer, size);
    }
    return true;
}

tsw_digest tsw_hasher_finish(tsw_hasher *hasher) {
    XXH128_hash_t hash = XXH3_128bits_digest(&hasher->state);
    tsw_pages_release(hasher, sizeof *hasher);
    return (tsw_digest){hash.low64, hash.high64};
}
