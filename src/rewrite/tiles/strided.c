#include "rewrite/tiles/strided.h"

#include <assert.h>
#include <string.h>

#include "base/arith.h"

size_t tsw_strided_bytes(const strided_copy *copy) {
    size_t bytes = copy->run_bytes;
    for (int32_t axis = 0; axis < copy->rank; axis++) bytes *= copy->counts[axis];
    return bytes;
}

void tsw_strided_copy_share(void *copy, size_t share) {
    enum { CACHE_LINE_BYTES = 64 };
    const strided_copy *c = copy;
    assert(share < c->shares && c->run_bytes);
    size_t all = tsw_strided_bytes(c), each = all / c->shares / CACHE_LINE_BYTES * CACHE_LINE_BYTES;
    size_t left = share + 1 == c->shares ? all - share * each : each;
    size_t skipped = share * each % c->run_bytes, runs = share * each / c->run_bytes;
    size_t at[TSW_MAX_RANK] = {0}, to_at = 0, from_at = 0;
    for (int32_t axis = c->rank; axis-- > 0; runs /= c->counts[axis]) {
        at[axis] = runs % c->counts[axis];
        to_at += at[axis] * c->to_strides[axis];
        from_at += at[axis] * c->from_strides[axis];
    }
    for (; left; skipped = 0) {
        size_t bytes = TSW_MIN(c->run_bytes - skipped, left);
        memcpy(c->to + to_at + skipped, c->from + from_at + skipped, bytes);
        left -= bytes;
        for (int32_t axis = c->rank; axis-- > 0; at[axis] = 0) {
            to_at += c->to_strides[axis];
            from_at += c->from_strides[axis];
            if (++at[axis] < c->counts[axis]) break;
            to_at -= c->to_strides[axis] * c->counts[axis];
            from_at -= c->from_strides[axis] * c->counts[axis];
        }
    }
}
