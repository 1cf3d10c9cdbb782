// A copy of equal runs of bytes between two arrays, in shares that threads can take.
#ifndef TENSTOW_REWRITE_TILES_STRIDED_H
#define TENSTOW_REWRITE_TILES_STRIDED_H

#include "tenstow/shape.h"

typedef struct strided_copy {
    char *to;
    const char *from;
    size_t run_bytes;
    int32_t rank; // Of the runs, none of whose counts is zero.
    size_t counts[TSW_MAX_RANK], to_strides[TSW_MAX_RANK], from_strides[TSW_MAX_RANK];
    size_t shares;
} strided_copy;

size_t tsw_strided_bytes(const strided_copy *copy);
// Makes one of the shares of a strided_copy. They are consecutive, and nearly equal.
void tsw_strided_copy_share(void *copy, size_t share);

#endif
