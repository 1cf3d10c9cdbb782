// The type and shape of every value of a graph, as expressions over the extents of its inputs.
//
// What is said here holds for every run that succeeds and whose inputs meet the conditions. The
// conditions are whatever had to be assumed: that inputs agree on a named dimension, that none is
// empty unless it is only joined to others, that two extents which meet in a sum are equal and not
// broadcast, that a slice ends within its tensor, that a small default is not replaced. They are
// over the inputs' extents alone, so tsw_forecast_evaluate checks them before a run. Nothing is
// assumed of a length that depends on the data: it is a variable of its own. The shapes that a
// model declares for values other than its inputs are not used.
#ifndef TENSTOW_GRAPH_EDIT_SHAPES_SHAPES_H
#define TENSTOW_GRAPH_EDIT_SHAPES_SHAPES_H

#include "graph/edit/ir.h"
#include "graph/edit/shapes/symbols.h"

enum { IR_MOST_CONTENTS = 32 };

typedef struct ir_shape {
    tsw_dtype dtype;           // TSW_DTYPE_NONE if it is not known.
    int32_t rank;              // TSW_ANY if it is not known.
    ir_sym dims[TSW_MAX_RANK]; // Never SYM_UNKNOWN.
    // The elements of a small tensor of integers, booleans or float32, in order, or NULL. None is
    // SYM_UNKNOWN.
    const ir_sym *contents;
    uint32_t content_count;
} ir_shape;

typedef struct ir_condition {
    ir_sym holds;  // It is not negative.
    uint32_t node; // That needs it, or TSW_NO_ID if it is about the inputs themselves.
} ir_condition;

typedef struct ir_shapes ir_shapes;

// Follows the inference, for a proof that must see a function once for each call.
typedef struct ir_observer {
    // A node has its shapes. Not called for a call, or for an If whose branch is known.
    void (*node)(void *context, uint32_t node);
    // A value goes into or comes out of a function or the known branch of an If.
    void (*pass)(void *context, uint32_t from, uint32_t to);
    void *context;
} ir_observer;

struct ir_shapes {
    const tsw_ir *ir;
    ir_symbols symbols;
    // By value, for those that the graph had. A function's are those of its last call. Values in
    // the body of a Loop or Scan have no known rank.
    ir_shape *of;
    uint32_t value_count;
    TSW_ARRAY(ir_condition) conditions;
    ir_observer observer;
    tsw_region region;
    TSW_ARRAY(uint8_t) assumed; // By expression: whether it is among the conditions.
    bool closed;                // No more conditions may be added.
    // The most parts that a kernel divides its work into, for the axis rules. It starts at 64.
    uint32_t shares;
    uint32_t block; // The channels in a block of the blocked layout, or zero if that is not known.
    int64_t steps;  // Left, since functions can multiply the work.
};

// Borrows `ir`, which is settled. Gives the inputs their declared shapes, with one variable for
// each name. The caller may then change `of` for any input, to fix an extent for instance, and
// tsw_forecast_evaluate checks that too. Release `shapes` even after a failure.
tsw_status tsw_shapes_init(ir_shapes *shapes, const tsw_ir *ir, const tsw_allocator *allocator,
                           tsw_error *error);
// Infers the rest, in time linear in the graph. Fails only for lack of memory.
tsw_status tsw_shapes_infer(ir_shapes *shapes, tsw_error *error);
void tsw_shapes_release(ir_shapes *shapes);

// One of unknown type and rank for TSW_NO_ID, and for a value that is newer than the inference.
const ir_shape *tsw_shapes_of(const ir_shapes *shapes, uint32_t value);
// The product of the extents of the axes [first, end).
ir_sym tsw_shapes_product(ir_shapes *shapes, const ir_shape *shape, int32_t first, int32_t end);

// Whether a >= b, or a == b, holds under the conditions. During the inference of a node, these add
// a condition for `node` if one can be checked and could hold.
bool tsw_shapes_at_least(ir_shapes *shapes, uint32_t node, ir_sym a, ir_sym b);
bool tsw_shapes_equal(ir_shapes *shapes, uint32_t node, ir_sym a, ir_sym b);

// What evaluating needs of an inference. It outlives the graph, and threads may share it.
typedef struct ir_forecast {
    ir_symbols symbols;
    // Of the main graph, in its order, with no contents. One that still counts them has a default
    // whose elements were relied on.
    ir_shape *inputs;
    ir_condition *conditions;
    uint32_t input_count, condition_count;
} ir_forecast;

// Copies every expression made so far, under the same ids. Release it even after a failure.
tsw_status tsw_forecast_init(ir_forecast *forecast, const ir_shapes *shapes, tsw_error *error);
void tsw_forecast_release(ir_forecast *forecast);

// Sets `numbers[e]` to the value of each expression `e`, or to SYM_NO_VALUE if it depends on the
// data. There are `symbols.entries.count` of them, a few hundred for a real model. `inputs` has a
// shape for each input of the main graph, of rank TSW_ANY for one that takes its default. False if
// a condition fails, and then nothing that was inferred is known to hold.
bool tsw_forecast_evaluate(const ir_forecast *forecast, const tsw_shape *inputs, int64_t *numbers);

// After that has failed: the node whose condition is broken, or TSW_NO_ID if it is an input's.
uint32_t tsw_forecast_culprit(const ir_forecast *forecast, const int64_t *numbers);

// A shape and its size under `numbers`. False if they are not known.
bool tsw_shape_evaluate(const ir_shape *shape, const int64_t *numbers, tsw_shape *out_shape,
                        uint64_t *out_bytes);

#endif
