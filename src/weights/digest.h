// Digests of content (XXH3-128). They tell models apart and notice damage; they do not stop a
// forger.
#ifndef TENSTOW_WEIGHTS_DIGEST_H
#define TENSTOW_WEIGHTS_DIGEST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct tsw_digest {
    uint64_t low, high;
} tsw_digest;

tsw_digest tsw_digest_of(const void *data, size_t size);
static inline bool tsw_digest_equal(tsw_digest a, tsw_digest b) {
    return a.low == b.low && a.high == b.high;
}

typedef struct tsw_hasher tsw_hasher;

tsw_hasher *tsw_hasher_create(void); // NULL when out of memory.
void tsw_hasher_add(tsw_hasher *hasher, const void *data, size_t size);
// With its length, so that it cannot run into what follows. NULL is as "".
void tsw_hasher_add_text(tsw_hasher *hasher, const char *text);
// False leaves the cause in errno.
bool tsw_hasher_add_file(tsw_hasher *hasher, int descriptor, uint64_t offset, uint64_t bytes);
tsw_digest tsw_hasher_finish(tsw_hasher *hasher); // Destroys it.

#endif
