// Inside a symbolic plan. ordering.c makes it, symbolic.c resolves it and range.c searches it.
#ifndef TENSTOW_BUILDER_SYMBOLIC_H
#define TENSTOW_BUILDER_SYMBOLIC_H

#include "base/alloc.h"
#include "tenstow/symbolic.h"

// A buffer's place in the ordering. `below` and `above` are its neighbours among the roots that are
// alive when it starts, or else the buffer count. Chains of them join any two alive together.
typedef struct tsw_rung {
    uint32_t buffer, root;
    uint32_t size; // An index into `bytes`.
    uint32_t below, above;
} tsw_rung;

// Tensors of one dtype and shape template, which are evaluated once.
typedef struct tsw_size_group {
    tsw_shape shape;
    uint32_t tensor;
    tsw_dtype dtype;
} tsw_size_group;

struct tsw_symbolic {
    const tsw_registry *registry;
    uint32_t count, group_count, symbol_count;
    tsw_rung *rungs; // From the bottom up.
    tsw_size_group *groups;
    uint32_t *sizes;                   // By buffer: an index into `bytes`.
    uint64_t *bytes;                   // First each group's, then the fixed sizes.
    uint64_t *inner_offsets;           // By buffer: where it lies in its root.
    uint64_t *offsets, *floors, *ends; // By buffer, and one more for "none".
    int64_t *lows, *highs;             // By symbol: the box of values that is being searched.
    tsw_region region;
    uint64_t alignment_mask;
};

// Stacks the buffers at the sizes in `bytes`. Returns the arena, or INT64_MAX on overflow. No
// offset ever falls when a size rises, so bounds on the sizes give bounds on the arena.
uint64_t tsw_symbolic_stack(tsw_symbolic *plan);

// Sets each size to its least or its most over the box.
void tsw_symbolic_bound_sizes(tsw_symbolic *plan, bool most);

#endif
