// What a model's names and graph say about its state. Fixed once the model is open.
#ifndef TENSTOW_MODEL_PAIRS_H
#define TENSTOW_MODEL_PAIRS_H

#include "tenstow/onnx.h"

// Where the extent of one of a pair's dimensions comes from when it starts.
typedef struct tsw_pair_extent {
    enum { TSW_EXTENT_UNKNOWN, TSW_EXTENT_FIXED, TSW_EXTENT_SHARED, TSW_EXTENT_GUESSED } kind;
    uint32_t input; // Unless fixed: the input that has it,
    int64_t value;  // and on which axis. Otherwise the extent.
} tsw_pair_extent;

typedef struct tsw_pair {
    uint32_t input, output; // Registry ids.
    tsw_dtype dtype;
    int32_t rank;
    int32_t axis; // Along which positions accumulate, or -1.
    tsw_pair_extent extents[TSW_MAX_RANK];
    bool appends;         // The graph shows that the output is the input and then more, on `axis`.
    bool declared_equal;  // The two ends are declared with one shape.
    bool kept_from_first; // Cross-attention: only the first run's output means anything.
    bool in_place;
    // Rotating pairs form chains, whose members are adjacent. Each member's output may overwrite
    // the input of any member before it.
    bool follows, leads;
    // Zero, unless the operator keeps just a window of positions, in a buffer of fixed capacity.
    int64_t window, capacity;
} tsw_pair;

// The extent of a cache that has been fed `length` positions.
static inline int64_t tsw_pair_held(const tsw_pair *pair, int64_t length) {
    return pair->capacity && length > pair->capacity ? pair->capacity : length;
}

typedef struct tsw_pairs {
    tsw_pair *pairs;
    uint32_t count;
    uint32_t tokens;        // The input whose second axis counts a run's positions, or TSW_NO_ID.
    uint32_t mask;          // The input whose last axis counts all positions, or TSW_NO_ID.
    int64_t most_positions; // That the graph has tables for, or INT64_MAX.
} tsw_pairs;

// Declares in `registry` the pairs in `named` ("OUTPUT=INPUT", ending in NULL; may be NULL), and
// with `usual` those with the usual names. The caller frees `pairs`, even after a failure.
tsw_status tsw_pairs_find(tsw_registry *registry, const tsw_onnx *onnx, const char *const *named,
                          bool usual, const tsw_allocator *allocator, tsw_pairs *out_layout,
                          tsw_error *error);

#endif
