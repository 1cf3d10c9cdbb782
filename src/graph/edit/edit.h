// Changing an editable graph. Each edit costs about as much as the items that it names.
//
// Edit freely, then call tsw_ir_settle once. An edit that runs out of memory marks the graph as
// failed. From then on every edit does nothing and returns TSW_NO_ID, and settling tells.
//
// Lists, texts and specs are copied. Only the `data` of a storage is borrowed.
#ifndef TENSTOW_GRAPH_EDIT_EDIT_H
#define TENSTOW_GRAPH_EDIT_EDIT_H

#include "graph/edit/ir.h"

// A list of values: TSW_IDS(x, y).
#define TSW_IDS(...)                                                                               \
    ((tsw_ids){(const uint32_t[]){__VA_ARGS__},                                                    \
               (uint32_t)(sizeof((const uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t))})

// Makes the graph's view and its other settled fields true again, in time linear in its size. It
// puts each subgraph's nodes in an order in which they can run, which gives nodes new ids; values,
// tensors and subgraphs keep theirs. The order of the file does not change. Fails if an edit ran
// out of memory, if nodes form a cycle, or if a node reads a value that it cannot see.
// A graph that has failed to settle can only be released.
tsw_status tsw_ir_settle(tsw_ir *ir, tsw_error *error);

// Zeroed memory that the graph owns, for the bytes of a new constant. NULL if the graph has failed.
void *tsw_ir_alloc(tsw_ir *ir, uint64_t count, size_t item_bytes);

// Values

// A value of unknown type. Its name is `stem`, with a number after it if the model has that name.
uint32_t tsw_ir_add_value(tsw_ir *ir, uint32_t subgraph, const char *stem);
// Gives such a name to a value of the main graph that no subgraph lists among its ends or hints.
void tsw_ir_rename_value(tsw_ir *ir, uint32_t value, const char *stem);
// Declares a value's type and shape, in place of what the model said. The name in `spec` is unused.
void tsw_ir_set_type(tsw_ir *ir, uint32_t value, const tsw_spec *spec);
// Removes a value that nothing reads or writes, and its initializer if it has one.
void tsw_ir_remove_value(tsw_ir *ir, uint32_t value);

// Nodes

// A node that comes before the node `before` in the file, or last if that is TSW_NO_ID. Its outputs
// are values of `subgraph` that have no producer. The model must import the operator's domain.
uint32_t tsw_ir_add_node(tsw_ir *ir, uint32_t subgraph, uint32_t before, ir_opcode code,
                         tsw_ids inputs, tsw_ids outputs);
// The same, with the operator and the attributes of `model`, which hold no tensor or body.
uint32_t tsw_ir_add_node_like(tsw_ir *ir, uint32_t subgraph, uint32_t before, uint32_t model,
                              tsw_ids inputs, tsw_ids outputs);
// Moves a node and its outputs to another place. It holds no tensor.
void tsw_ir_move_node(tsw_ir *ir, uint32_t node, uint32_t subgraph, uint32_t before);
// Removes a node and its bodies. Its outputs stay, for another node to write or to be removed.
void tsw_ir_remove_node(tsw_ir *ir, uint32_t node);
// Removes `value` if nothing reads it, its producer if that leaves it no use, and so on upwards.
// Inputs of subgraphs stay.
void tsw_ir_remove_if_dead(tsw_ir *ir, uint32_t value);

// A file refers to values by name, so no body on the way to the reader may hide that of `value`.
void tsw_ir_set_input(tsw_ir *ir, uint32_t node, uint32_t index, uint32_t value);
// Has every node that reads `from` read `to`. Where `from` is an output of a subgraph, it stays.
void tsw_ir_replace_reads(tsw_ir *ir, uint32_t from, uint32_t to);

// Adds an attribute, or replaces the one of that name, which must hold no tensor or body. Give the
// `name` and `kind`, with `items` and `count` for numbers and strings, or one of
// tsw_ir_add_subgraph in `bodies`. It holds no tensor.
void tsw_ir_set_attribute(tsw_ir *ir, uint32_t node, ir_attribute attribute);
void tsw_ir_set_int(tsw_ir *ir, uint32_t node, const char *name, int64_t number);

// Subgraphs

// An empty subgraph, which becomes a body when an attribute names it.
uint32_t tsw_ir_add_subgraph(tsw_ir *ir);
// Replaces the inputs or the outputs of a subgraph.
void tsw_ir_set_ends(tsw_ir *ir, uint32_t subgraph, tsw_io io, tsw_ids values);

// Constants

// A new initializer, named as by tsw_ir_add_value. Returns its value. A function can have none.
uint32_t tsw_ir_add_constant(tsw_ir *ir, uint32_t subgraph, const char *stem, tsw_dtype dtype,
                             tsw_shape shape, ir_storage storage);
// The same for a list of int64, which is copied.
uint32_t tsw_ir_add_ints(tsw_ir *ir, uint32_t subgraph, const char *stem, const int64_t *ints,
                         uint32_t count);
// Says that the same bytes are now at `storage`, which is not IR_ENCODED.
void tsw_ir_relocate(tsw_ir *ir, uint32_t tensor, ir_storage storage);

// A new initializer of `subgraph`, with the bytes of the constant `value` and a name like its own.
uint32_t tsw_ir_copy_constant(tsw_ir *ir, uint32_t subgraph, uint32_t value);

// Whether `tensor` is a constant of a body that can become an initializer of the main graph. One in
// a function cannot, since a function sees only its arguments. Nor can one that is read two bodies
// deep: ONNX Runtime packs a weight only for its own graph and the next one in, and an unpacked
// weight gives other bits.
bool tsw_ir_can_hoist(const tsw_ir *ir, uint32_t tensor);
// Does that, under a fresh name. Removes `tensor` and returns the new one, which is the last.
// Some of ONNX Runtime's optimisations pass over outer constants, so to keep the bits, hoist in a
// graph that it has optimised already.
uint32_t tsw_ir_hoist(tsw_ir *ir, uint32_t tensor);

#endif
