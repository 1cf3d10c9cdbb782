// Which reads of a graph are over before which writes, in every order in which it could be run.
#ifndef TENSTOW_MODEL_DEPENDENCE_H
#define TENSTOW_MODEL_DEPENDENCE_H

#include "tenstow/graph.h"

#define TSW_DEPENDENCE_MAX 64

// What can be relied on of an operation, whatever an engine does to optimise the graph.
typedef uint8_t tsw_flow;
enum {
    // Nothing: its outputs may be its inputs' bytes, and need not wait for all of them.
    TSW_FLOW_OPAQUE = 0,
    // Its outputs wait for its inputs. It may be a view, removed, or fused into a later operation,
    // so whatever reads its outputs may be reading its inputs.
    TSW_FLOW_ORDERED = 1,
    // It also runs apart from every other such operation, and is then done with its inputs.
    TSW_FLOW_KERNEL = 2,
    TSW_FLOW_SHAPE = 3, // It reads no elements, and may be folded away.
};

// Sets bit `w` of `out_masks[v]` when every read of `values[v]`, through views and in bodies too,
// is over before `writers[w]` starts, which may then overwrite it. The `count` values and
// operations are the main subgraph's. `flows` has an entry for each operation of that subgraph.
tsw_status tsw_dependence_find_dead(const tsw_graph *graph, const tsw_flow *flows,
                                    const uint32_t *values, const uint32_t *writers, uint32_t count,
                                    const tsw_allocator *allocator, uint64_t *out_masks,
                                    tsw_error *error);

TSW_END_DECLS
#endif
