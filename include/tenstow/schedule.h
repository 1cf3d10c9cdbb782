// A list of operations on one or more backends, with every tensor placed.
//
// It derives the use notices and the sharing, gives each backend a builder, lends a tensor to each
// other backend that can address it, and plans a copy for the rest. A value's id is its operand
// index on every backend. Use a schedule from one thread at a time.
#ifndef TENSTOW_SCHEDULE_H
#define TENSTOW_SCHEDULE_H

#include "tenstow/builder.h"
#include "tenstow/liveness.h"

#define TSW_MAX_BACKENDS 16

TSW_BEGIN_DECLS

// Zero means the default in every field.
typedef struct tsw_schedule_options {
    uint32_t struct_size;
    uint32_t backend_count; // Default: one, on the host.
    // The first holds the graph's inputs, outputs, constants and external values, and every shape
    // in the graph is in its layout.
    const tsw_backend_options *backends;
    const uint32_t *op_backends; // One index for each operation. Default: all 0.
    uint32_t unshared;           // The flags of TSW_SHARE_ALL to turn off.
    uint32_t reuse_inputs;       // Nonzero lets a run overwrite the graph's inputs once read.
    const tsw_builder_options *builder;
    const tsw_allocator *allocator; // Also for each backend that names none.
} tsw_schedule_options;

typedef struct tsw_schedule tsw_schedule;

// Plans and allocates. Keeps nothing of `graph` but its constants' data. The graph has one
// subgraph, and an operation's kind must be true in the layout of the backend that runs it.
// `options` may be NULL.
TSW_API tsw_status tsw_schedule_create(const tsw_graph *graph, const tsw_schedule_options *options,
                                       tsw_schedule **out_schedule, tsw_error *error);
TSW_API void tsw_schedule_destroy(tsw_schedule *schedule); // Accepts NULL.

// Borrowed. NULL for an index out of range, and for the builder of a view.
TSW_API const tsw_backend *tsw_schedule_backend(const tsw_schedule *schedule, uint32_t index);
TSW_API tsw_builder *tsw_schedule_builder(const tsw_schedule *schedule, uint32_t index);
// How many copies between backends a run makes.
TSW_API uint32_t tsw_schedule_copy_count(const tsw_schedule *schedule);

// tsw_builder_resolve on every builder. After a failure, resolve again before running.
TSW_API tsw_status tsw_schedule_resolve(tsw_schedule *schedule, const int64_t *values,
                                        tsw_error *error);

// tsw_builder_resize, for an input before a run, or from a kernel for an output, in that kernel's
// layout. A kernel resizes all its outputs before it takes the address of any.
TSW_API tsw_status tsw_schedule_resize(tsw_schedule *schedule, uint32_t value, tsw_shape shape,
                                       tsw_error *error);

// Runs operation `op`, whose tensors tsw_backend_find gives. It may leave work pending on the
// backend's memory. A reshape, slice or concatenation copies whatever is not in place already.
typedef tsw_status tsw_kernel(void *context, uint32_t op, const tsw_backend *backend,
                              tsw_error *error);

// Calls `kernel` for each operation in turn, makes the copies between them, and gives dynamic
// tensors back to their pools. It waits for a backend before another takes over, and at the end.
TSW_API tsw_status tsw_schedule_run(tsw_schedule *schedule, tsw_kernel *kernel, void *context,
                                    tsw_error *error);

TSW_SIZED(tsw_schedule_create, tsw_schedule_options,
          (const tsw_graph *graph, const tsw_schedule_options *options, tsw_schedule **out_schedule,
           tsw_error *error),
          (graph, options, out_schedule, error))
#define tsw_schedule_create tsw_schedule_create_sized

TSW_END_DECLS
#endif
