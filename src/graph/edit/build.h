// The steps that edits are made of, for them and for a format's reader, which keeps a model's own
// names and meets a node's outputs before its inputs. They fail as edits do.
#ifndef TENSTOW_GRAPH_EDIT_BUILD_H
#define TENSTOW_GRAPH_EDIT_BUILD_H

#include <assert.h>

#include "graph/edit/edit.h"

// Appends to one of the graph's arrays. False if the graph has failed, now or before.
#define TSW_IR_PUSH(ir, array, ...)                                                                \
    (!((ir)->failed = (ir)->failed || !TSW_PUSH(&(ir)->region.allocator, array, __VA_ARGS__)))

// Makes room for this many items in all, so that a large graph is not copied as it grows.
void tsw_ir_reserve(tsw_ir *ir, size_t values, size_t nodes, size_t subgraphs);

// The id of a text among the graph's names.
uint32_t tsw_ir_intern(tsw_ir *ir, const char *text, size_t length);
// The graph's own copy of a text. "" if the graph has failed.
const char *tsw_ir_keep_text(tsw_ir *ir, const char *text, size_t length);

// A value whose name has the id `name`.
uint32_t tsw_ir_define_value(tsw_ir *ir, uint32_t subgraph, uint32_t name);

// A node with no inputs yet. `domain` and `type` last as long as the graph.
uint32_t tsw_ir_define_node(tsw_ir *ir, uint32_t subgraph, uint32_t before, const char *domain,
                            const char *type, tsw_ids outputs);
void tsw_ir_connect_node(tsw_ir *ir, uint32_t node, tsw_ids inputs);
// Makes the node a call of `function`, and so of no operator.
void tsw_ir_set_call(tsw_ir *ir, uint32_t node, uint32_t function);
// Makes the node the owner of more bodies.
void tsw_ir_adopt_bodies(tsw_ir *ir, uint32_t node, ir_range bodies);

// Adds `tensor`. With `is_initializer`, it goes last among those of its subgraph.
uint32_t tsw_ir_define_tensor(tsw_ir *ir, ir_tensor tensor, bool is_initializer);

#endif
