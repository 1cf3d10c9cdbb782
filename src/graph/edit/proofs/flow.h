// Follows some extents through a graph, to prove that it can be run on pieces of them unchanged.
//
// The extents are variables with MARK_CUT, and an axis whose extent has that mark is a cut axis. A
// value follows the cut if a run on a piece gives just that piece of it. The axis rules prove that
// node by node. Where they cannot, the value's formula may: a mask can be made from lengths and
// still not depend on them. A value that is mixed does no harm unless it reaches an output.
#ifndef TENSTOW_GRAPH_EDIT_PROOFS_FLOW_H
#define TENSTOW_GRAPH_EDIT_PROOFS_FLOW_H

#include "graph/edit/axes/axes.h"
#include "graph/edit/shapes/band.h"
#include "graph/edit/shapes/elements.h"

typedef enum flow_kind {
    FLOW_FREE, // The same in every run.
    FLOW_LAST, // Made from the last position and free values alone.
    FLOW_FOLLOWS,
    FLOW_MIXED,
} flow_kind;

typedef enum flow_fault {
    FAULT_UNKNOWN,   // The operator has no rules.
    FAULT_UNSHAPED,  // Too little is known of a shape.
    FAULT_ACROSS,    // It combines or moves what lies at several places of a cut axis.
    FAULT_LENGTH,    // It uses a cut extent, or a place within it, as a number.
    FAULT_ONE_SCALE, // See TRAIT_ONE_SCALE.
    FAULT_BRANCH,
    FAULT_RANDOM,
    FAULT_LOOKS_AHEAD,
} flow_fault;

typedef struct flow_value {
    flow_kind kind;
    flow_fault fault; // If it is mixed: how,
    uint32_t cause;   // and by which node.
    uint32_t time;    // When it was last written. Each call writes a function's values anew.
    uint32_t same_as; // The value that a call or branch passed on to it, or TSW_NO_ID.
    uint32_t note;    // The proof's own.
} flow_value;

typedef struct ir_flow ir_flow;

// What one proof adds to the walk.
typedef struct flow_proof {
    // Judges an output that is not free. It may call tsw_flow_by_rules and tsw_flow_formula.
    // It is NULL if only formulas are wanted.
    flow_value (*judge)(ir_flow *flow, const shaped_node *n, uint32_t output);
    // Gives true for an element that it knows, or knows to be unknown. May be NULL.
    bool (*element)(ir_flow *flow, uint32_t value, const ir_sym *index, ir_sym *out_element);
    // An index along a cut axis of a value that follows, as an index of the whole. If this is NULL,
    // no element is opaque.
    ir_sym (*place)(ir_flow *flow, ir_sym extent, ir_sym index);
} flow_proof;

struct ir_flow {
    ir_shapes shapes;
    flow_value *of;
    const flow_proof *proof;
    uint32_t time;
    int64_t reads, reads_in_all; // Left for one formula, and for all of them.
    int depth;
    // The constant that a formula last read, since finding its band takes a pass over it.
    struct {
        uint32_t value;
        bool is_band;
        ir_band band;
    } scanned;
};

// After this, set the inputs' shapes and kinds and call tsw_shapes_infer. Release the flow even
// after a failure, and do not move it.
tsw_status tsw_flow_init(ir_flow *flow, const tsw_ir *ir, const flow_proof *proof,
                         const tsw_allocator *allocator, tsw_error *error);
void tsw_flow_release(ir_flow *flow);

flow_value tsw_flow_input(const ir_flow *flow, const shaped_node *n, uint32_t input);
flow_value tsw_flow_mixed(const shaped_node *n, flow_fault fault);
// A bit for each cut axis.
uint32_t tsw_flow_cut_axes(const ir_flow *flow, const ir_shape *shape);
// Whether an input that lists extents acts only through the shape that was inferred from it.
bool tsw_flow_only_shapes(const ir_flow *flow, const shaped_node *n, uint32_t input);

// The output follows if every cut axis of every input runs along one of its own. `settled` has, by
// input, the axes that the caller answers for, and `settled_output` the output's. It may be NULL.
flow_value tsw_flow_by_rules(ir_flow *flow, const shaped_node *n, uint32_t output,
                             const uint32_t *settled, uint32_t settled_output);

// An element of a value, under the facts of the symbols. Elements of free and following values that
// have no formula stand in it as opaque functions of their place in the whole.
ir_sym tsw_flow_formula(ir_flow *flow, uint32_t value, const ir_sym *index);
// A new index for an axis, with the fact that it lies within the extent, if there is room for that.
ir_sym tsw_flow_any_index(ir_flow *flow, ir_sym extent, sym_marks marks);

typedef struct ir_objection {
    char text[200]; // Empty if there is none.
} ir_objection;

// "Softmax node "name" " and then `cause`.
ir_objection tsw_objection_to(const tsw_ir *ir, uint32_t node, const char *cause);

#endif
