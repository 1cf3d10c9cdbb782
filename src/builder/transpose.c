// A plain loop for small processors, and vector kernels where there are caches to feed.
#include "builder/transpose.h"

#include <string.h>

#include "base/arith.h"

#if (defined(__SSE2__) || defined(__ARM_NEON)) && !defined(__OPTIMIZE_SIZE__) &&                   \
    defined(__has_builtin)
#if __has_builtin(__builtin_shufflevector)
#define VECTORS
#endif
#endif

#ifndef VECTORS

void tsw_transpose(char *restrict to, const char *restrict from, size_t rows, size_t columns,
                   size_t element_bytes) {
    for (size_t column = 0; column < columns; column++)
        for (size_t row = 0; row < rows; row++)
            for (size_t i = 0; i < element_bytes; i++)
                *to++ = from[(row * columns + column) * element_bytes + i];
}

#else

#ifndef __has_feature
#define __has_feature(name) 0 // NOLINT(bugprone-reserved-identifier)
#endif

// Every size that these functions take is a constant where they are inlined. Under a sanitizer
// that would take minutes to compile.
#if defined(__OPTIMIZE__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) &&    \
    !__has_feature(address_sanitizer) && !__has_feature(thread_sanitizer)
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#else
#define INLINE static __attribute__((noinline, unused))
#define UNROLL
#endif
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define UNROLLED(i, count) UNROLL for (size_t i = 0; i < (count); i++)

enum {
    LINE = 64,      // Of the cache.
    RUN = 4 * LINE, // What a tile covers of a plane. Shorter runs waste the memory's bandwidth.
    BAND_BYTES = 64 << 10, // Two runs of every plane should stay in the second-level cache.
    WORD_BUFFER_BYTES = RUN / 4 * (RUN + LINE),
};

typedef struct matrix {
    char *to;
    const char *from;
    size_t rows, columns;
} matrix;

typedef struct tile {
    char *to;
    const char *from;
    size_t to_stride, from_stride;
    size_t height, width; // The bytes that it covers of a row of `to`, and of `from`.
    size_t element;
} tile;

typedef struct hint {
    const char *base;
    size_t stride;
} hint;

INLINE size_t word_stride(const tile *t) {
    size_t bytes = t->width * 4 / t->element;
    return bytes > (size_t)2 * LINE ? bytes + LINE : bytes;
}

// Moves to the next piece of `size` in `total`. The last piece overlaps the one before it.
INLINE bool advance(size_t *at, size_t size, size_t total) {
    bool more = *at + size < total;
    *at = more ? TSW_MIN(*at + size, total - size) : 0;
    return more;
}

// Prefetches `count` bytes of a tile whose rows hold `run` bytes, from its byte `first` on.
INLINE void prefetch(hint tile_start, size_t run, size_t first, size_t count) {
    UNROLLED(i, (count + LINE - 1) / LINE) {
        size_t at = first + i * LINE;
        __builtin_prefetch(tile_start.base + at / run * tile_start.stride + at % run);
    }
}

// Compilers turn this into shuffles, or into Arm's interleaving loads and stores.
INLINE void copy_run(char *restrict to, const char *restrict from, size_t stride, size_t channels,
                     size_t element, bool to_planes) {
    for (size_t x = 0; x < RUN / element; x++) {
        UNROLLED(c, channels) {
            size_t planar = c * stride + x * element, packed = (x * channels + c) * element;
            memcpy(to + (to_planes ? planar : packed), from + (to_planes ? packed : planar),
                   element);
        }
    }
}

INLINE bool few_channels(const matrix *m, size_t channels, size_t element) {
    size_t stride = TSW_MAX(m->rows, m->columns) * element, x = 0;
    if (TSW_MIN(m->rows, m->columns) != channels || stride < RUN) return false;
    do {
        if (m->columns == channels)
            copy_run(m->to + x, m->from + x * channels, stride, channels, element, true);
        else
            copy_run(m->to + x * channels, m->from + x, stride, channels, element, false);
    } while (advance(&x, RUN, stride));
    return true;
}

typedef uint64_t lane __attribute__((vector_size(16), may_alias, aligned(1)));
#define PAIRS_2(i, n) (i), (i) + (n), (i) + 1, (i) + 1 + (n)
#define PAIRS_4(i, n) PAIRS_2(i, n), PAIRS_2((i) + 2, n)
#define PAIRS_8(i, n) PAIRS_4(i, n), PAIRS_4((i) + 4, n)

#define VECTOR_BYTES 16
#define NAME(name) narrow_##name
#define TARGET
#define GATHER(low, high) (*(const lane *)(low))
#define ZIP_8(i) PAIRS_8(i, 16)
#define ZIP_16(i) PAIRS_4(i, 8)
#define ZIP_32(i) PAIRS_2(i, 4)
#include "builder/transpose_tiles.h"

#ifdef __x86_64__
#define VECTOR_BYTES 32
#define NAME(name) wide_##name
#define TARGET __attribute__((target("avx2")))
#define GATHER(low, high)                                                                          \
    __builtin_shufflevector(*(const lane *)(low), *(const lane *)(high), 0, 1, 2, 3)
#define ZIP_8(i) PAIRS_8(i, 32), PAIRS_8((i) + 16, 32)
#define ZIP_16(i) PAIRS_4(i, 16), PAIRS_4((i) + 8, 16)
#define ZIP_32(i) PAIRS_2(i, 8), PAIRS_2((i) + 4, 8)
#include "builder/transpose_tiles.h" // NOLINT(readability-duplicate-include)
#endif

INLINE void copy_elements(const matrix *m, size_t element) {
    for (size_t first = 0; first < m->rows; first += LINE)
        for (size_t column = 0; column < m->columns; column++)
            for (size_t row = first; row < TSW_MIN(first + LINE, m->rows); row++)
                memcpy(m->to + (column * m->rows + row) * element,
                       m->from + (row * m->columns + column) * element, element);
}

void tsw_transpose(char *restrict to, const char *restrict from, size_t rows, size_t columns,
                   size_t element_bytes) {
    matrix m = {to, from, rows, columns};
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && wide_transpose(m, element_bytes)) return;
#endif
    if (narrow_transpose(m, element_bytes)) return;
    switch (element_bytes) {
    case 1: copy_elements(&m, 1); break;
    case 2: copy_elements(&m, 2); break;
    case 4: copy_elements(&m, 4); break;
    case 8: copy_elements(&m, 8); break;
    default: copy_elements(&m, element_bytes);
    }
}

#endif
