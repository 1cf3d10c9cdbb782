// Deciding which values lie inside others, once their lifetimes are known.
#ifndef TENSTOW_GRAPH_SHARING_H
#define TENSTOW_GRAPH_SHARING_H

#include "base/roots.h"
#include "tenstow/liveness.h"

#define TSW_UNKNOWN_BYTES UINT64_MAX

// What liveness and sharing know of a value besides its tsw_lifetime.
typedef struct tsw_value_state {
    uint64_t bytes;      // Before rounding, or TSW_UNKNOWN_BYTES.
    uint32_t subgraph;   // The one that defines it, or TSW_NO_ID.
    uint32_t next, tail; // A family's members form a list that starts at its root.
    uint8_t depth;       // Of that subgraph.
    bool alone;          // It may not share.
} tsw_value_state;

typedef struct tsw_sharing {
    const tsw_graph *graph;
    tsw_liveness_options options;
    tsw_lifetime *lifetimes;
    tsw_value_state *states;
    tsw_root *roots;
} tsw_sharing;

// Call for each operation in step order.
void tsw_sharing_visit(tsw_sharing *sharing, uint32_t op, int64_t step);

#endif
