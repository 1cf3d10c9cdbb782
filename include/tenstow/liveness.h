// From a graph to what the planner solves: when each value is alive, and which share storage.
#ifndef TENSTOW_LIVENESS_H
#define TENSTOW_LIVENESS_H

#include "tenstow/graph.h"
#include "tenstow/problem.h"

// How deeply subgraphs may call each other.
#define TSW_MAX_GRAPH_DEPTH 64

TSW_BEGIN_DECLS

// What may share storage. Only activations that are written once ever do, within one subgraph.
enum {
    TSW_SHARE_VIEWS = 1,
    TSW_SHARE_IN_PLACE = 2, // An elementwise result overwrites bytes that nothing reads again.
    TSW_SHARE_SLICES = 4,   // And splits.
    TSW_SHARE_CONCATS = 8,
    TSW_SHARE_ALL = 15,
    TSW_SHARE_IO = 16, // The main graph's inputs and outputs take part in the above.
    // Its inputs die at their last reader, instead of lasting the whole run.
    TSW_REUSE_INPUTS = 32,
    // A body's inputs and outputs last no longer than the body, instead of throughout its caller.
    // For engines that copy them only to and from the caller's own tensors.
    TSW_REUSE_BODIES = 64,
};

// Zero means the default in every field.
typedef struct tsw_liveness_options {
    uint32_t struct_size;
    uint32_t sharing;       // Flags from above.
    uint64_t alignment;     // Of every buffer. What would be misaligned inside another is copied.
    uint64_t size_multiple; // Sizes round up to this, and padding never covers a neighbour.
    // One size for each value, in place of its spec's. Zero keeps a value out of the problem.
    const uint64_t *value_bytes;
    const tsw_allocator *allocator;
} tsw_liveness_options;

// Operation n of a graph without subgraphs is step n. One with bodies takes a step, then its
// bodies' steps, then one more. An operation's outputs are alive together with its inputs.
typedef struct tsw_lifetime {
    int64_t lower, upper; // Alive during the steps [lower, upper). Empty if nothing uses it.
    // The operations that first write and last use it; a use inside a body counts as one by the
    // caller. TSW_NO_ID if it is there from its subgraph's start, or stays until the end.
    uint32_t first_op, last_op;
    uint32_t buffer; // In the problem. TSW_NO_ID if constant, external, unused or of no bytes.
    uint32_t root;   // The value whose storage it lies in: itself unless it shares.
    uint64_t offset; // Within the root.
} tsw_lifetime;

// Immutable once created. Its names are borrowed from the graph's values.
typedef struct tsw_liveness tsw_liveness;

// Variables are alive throughout. Fails for
// an id out of range, a value read before it is written, a subgraph that calls itself, and a buffer
// of unknown size. `options` may be NULL.
TSW_API tsw_status tsw_liveness_create(const tsw_graph *graph, const tsw_liveness_options *options,
                                       tsw_liveness **out_liveness, tsw_error *error);
TSW_API void tsw_liveness_destroy(tsw_liveness *liveness); // Accepts NULL.

TSW_API const tsw_problem *tsw_liveness_problem(const tsw_liveness *liveness);
TSW_API const tsw_lifetime *tsw_liveness_lifetimes(const tsw_liveness *liveness); // By value.
TSW_API const uint32_t *tsw_liveness_values(const tsw_liveness *liveness);        // By buffer.
TSW_API uint32_t tsw_liveness_step_count(const tsw_liveness *liveness);
// The operation that runs at `step`, or TSW_NO_ID.
TSW_API uint32_t tsw_liveness_op_at(const tsw_liveness *liveness, int64_t step);

TSW_SIZED(tsw_liveness_create, tsw_liveness_options,
          (const tsw_graph *graph, const tsw_liveness_options *options, tsw_liveness **out_liveness,
           tsw_error *error),
          (graph, options, out_liveness, error))
#define tsw_liveness_create tsw_liveness_create_sized

TSW_END_DECLS
#endif
