// An element of a tensor as an expression over its index. With numbers for the index, that gives
// the contents of the small tensors that exporters compute shapes with. With variables, it gives
// the formula of a mask or of a list of positions.
//
// A boolean is 0 or 1, and a float is the bits of a float32.
#ifndef TENSTOW_GRAPH_EDIT_SHAPES_ELEMENTS_H
#define TENSTOW_GRAPH_EDIT_SHAPES_ELEMENTS_H

#include "graph/edit/shapes/node.h"

typedef struct element_source {
    // An element of a value whose rank is known. `index` has an item for each axis.
    ir_sym (*read)(void *context, uint32_t value, const ir_sym *index);
    void *context;
} element_source;

// An element of a node's output, from those of its inputs. `place` is an index within the output.
ir_sym tsw_element_compute(const shaped_node *n, uint32_t output, const ir_sym *place,
                           element_source source);
// An element from a value's contents or its constant bytes, if the index is made of numbers.
ir_sym tsw_element_stored(ir_shapes *shapes, uint32_t value, const ir_sym *index);
// Item `at` of an array that may be unaligned.
ir_sym tsw_element_of_bytes(ir_symbols *symbols, tsw_dtype dtype, const void *bytes, uint64_t at);

// The result of an operator that works element by element, on one or two operands of `dtype`.
ir_sym tsw_element_arithmetic(const shaped_node *n, ir_opcode code, tsw_dtype dtype, ir_sym a,
                              ir_sym b);
ir_sym tsw_element_cast(const shaped_node *n, tsw_dtype from, tsw_dtype to, ir_sym a);
// `a` if `condition` is 1, and `b` if it is 0.
ir_sym tsw_element_choose(ir_symbols *symbols, ir_sym condition, ir_sym a, ir_sym b);

static inline bool tsw_dtype_is_real(tsw_dtype dtype) {
    return tsw_dtype_kind(dtype) == TSW_KIND_FLOAT;
}

#endif
