// What a model's names and graph say about its state. Fixed once the runner is open.
#ifndef TENSTOW_RUNNER_STATE_PAIRS_H
#define TENSTOW_RUNNER_STATE_PAIRS_H

#include "tenstow/onnx.h"

// Where the extent of one of a pair's dimensions comes from when it starts.
typedef struct state_extent {
    enum { EXTENT_UNKNOWN, EXTENT_FIXED, EXTENT_SHARED, EXTENT_GUESSED } kind;
    uint32_t input; // Unless fixed: the input that has it,
    int64_t value;  // and on which axis. Otherwise the extent.
} state_extent;

typedef struct state_pair {
    uint32_t input, output; // Registry ids.
    tsw_dtype dtype;
    int32_t rank;
    int32_t axis; // Along which positions accumulate, or -1.
    state_extent extents[TSW_MAX_RANK];
    bool appends;         // The graph shows that the output is the input and then more, on `axis`.
    bool declared_equal;  // The two ends are declared with one shape.
    bool kept_from_first; // Cross-attention: only the first run's output means anything.
    bool in_place;
    // Rotating pairs form chains, whose members are adjacent. Each member's output may overwrite
    // the input of any member before it.
    bool follows, leads;
} state_pair;

typedef struct state_layout {
    state_pair *pairs;
    uint32_t count;
    uint32_t tokens; // The input whose second axis counts a run's positions, or TSW_NO_ID.
    uint32_t mask;   // The input whose last axis counts all positions, or TSW_NO_ID.
} state_layout;

// Declares the pairs in `registry`, as tsw_state_create says. The caller frees `pairs`, always.
tsw_status tsw_state_lay_out(tsw_registry *registry, const tsw_onnx *onnx, const char *const *named,
                             const tsw_allocator *allocator, state_layout *out_layout,
                             tsw_error *error);

#endif
