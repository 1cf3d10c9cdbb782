// What does the arithmetic: one of the two extension points.
#ifndef TENSTOW_ENGINE_H
#define TENSTOW_ENGINE_H

#include "tenstow/registry.h"
#include "tenstow/tensor.h"

TSW_BEGIN_DECLS

enum {
    // May be left unbound: an input with a default, or an output that the engine can allocate.
    TSW_ENGINE_OPTIONAL = 1,
    // An output whose shape must be set along with its address, as every input's is.
    TSW_ENGINE_NEEDS_SHAPE = 2,
};

typedef struct tsw_engine_tensor {
    tsw_spec spec;      // Its strings last as long as the engine. Only fixed extents are enforced.
    tsw_device device;  // What must be able to address it.
    uint32_t alignment; // Of its address: a power of two, or zero for its element's.
    uint32_t flags;
} tsw_engine_tensor;

typedef struct tsw_engine tsw_engine;

// Tensors are named by an index below tensor_count. What is set stays set from run to run.
typedef struct tsw_engine_ops {
    uint32_t (*tensor_count)(const tsw_engine *engine);
    void (*describe)(const tsw_engine *engine, uint32_t index, tsw_engine_tensor *out_tensor);
    // A NULL `storage` unbinds. An empty one, whose handle may be NULL, has no elements.
    tsw_status (*set_address)(tsw_engine *engine, uint32_t index, const tsw_span *storage,
                              tsw_error *error);
    tsw_status (*set_shape)(tsw_engine *engine, uint32_t index, const tsw_shape *shape,
                            tsw_error *error);
    tsw_status (*run)(tsw_engine *engine, tsw_error *error);

    // Optional. From now on, take scratch space and unbound outputs from `allocator`.
    tsw_status (*use_allocator)(tsw_engine *engine, const tsw_allocator *allocator,
                                tsw_error *error);
    // Optional. A view of an output with its true shape, valid until the next run.
    tsw_status (*output)(tsw_engine *engine, uint32_t index, tsw_tensor *out_view,
                         tsw_error *error);
    // Optional. Follows each round of addresses and shapes in which any changed.
    tsw_status (*commit)(tsw_engine *engine, tsw_error *error);
    // Optional. Frees the outputs that the last run allocated, and forgets any `cancel`.
    void (*reset)(tsw_engine *engine);
    // Optional, and for any thread. Makes the run that is in progress, or that follows the last
    // `reset`, return TSW_ERR_CANCELLED as soon as it can.
    void (*cancel)(tsw_engine *engine);
    void (*destroy)(tsw_engine *engine); // For an engine that a program made: see loader.h.
} tsw_engine_ops;

// Put this first in a struct of your own to make an engine.
struct tsw_engine {
    const tsw_engine_ops *ops;
    // The engine adds one whenever it loses what was set, as on a switch of profile. Bindings then
    // send everything again.
    uint64_t epoch;
    uint32_t profile; // Which of its configurations it is in, if it has several. Part of the key.
};

// Adds the engine's tensors to `registry`, except for the names that it has already.
// A failure keeps those added before it.
TSW_API tsw_status tsw_registry_add_engine(tsw_registry *registry, const tsw_engine *engine,
                                           tsw_error *error);

TSW_END_DECLS
#endif
