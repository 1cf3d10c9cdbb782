// The editable graph, or intermediate representation, of an ONNX model. This header is for reading
// it; edit.h changes it. docs/internals-graph.md tells how the parts fit.
//
// Its values, operations and subgraphs are the very arrays that `view` shows, each with a parallel
// array of details. Ids index both. The fields marked "settled" hold from tsw_ir_settle to the next
// edit; all others always hold. An edit may move any array, so keep ids across it, not pointers.
#ifndef TENSTOW_GRAPH_EDIT_IR_H
#define TENSTOW_GRAPH_EDIT_IR_H

#include "base/names.h"
#include "graph/edit/operators.h"
#include "tenstow/graph.h"

// Borrowed bytes. All zero is empty. As a `source`, they are the message that an item was read
// from, out of which a writer copies whatever the graph does not model.
typedef struct ir_bytes {
    const uint8_t *at, *end;
} ir_bytes;

typedef struct ir_range {
    uint32_t first, count; // Consecutive ids.
} ir_range;

typedef enum ir_place {
    IR_ENCODED,  // Only in its source, as varints or strings, or with a size that is wrong.
    IR_MEMORY,   // Raw and little-endian, at `data`.
    IR_EXTERNAL, // Raw and little-endian, at `offset` of the file `location`.
} ir_place;

#define IR_NOT_A_NUMBER UINT64_MAX // An offset that a model spells wrongly.

// Where a tensor's bytes are.
typedef struct ir_storage {
    ir_place place;
    const void *data;     // May be unaligned.
    const char *location; // "" if the model gives no usable name.
    uint64_t offset;
    uint64_t length; // What the model claims for external data. Zero if it claims nothing.
    // A strided view: rows of `row_bytes` that start `stride_bytes` apart. Both are zero if the
    // bytes are consecutive.
    uint64_t row_bytes, stride_bytes;
} ir_storage;

// A stored tensor: an initializer, or a part of an attribute or of a sparse initializer.
typedef struct ir_tensor {
    tsw_dtype dtype;
    uint64_t bytes; // What its type and shape call for. Zero if that is unknown.
    ir_storage storage;
    // The value that an initializer or a Constant node gives. Otherwise TSW_NO_ID.
    uint32_t value;
    uint32_t subgraph;
    uint32_t next; // The next initializer of its subgraph, removed or not.
    bool relocated, removed;
    ir_bytes source;
    const void *decoded; // The raw bytes of a single number that is IR_ENCODED, or NULL.
} ir_tensor;

typedef enum ir_attribute_kind {
    IR_OPAQUE, // Any other kind, or a reference to an attribute of the enclosing function.
    IR_INT,
    IR_INTS,
    IR_FLOAT,
    IR_FLOATS,
    IR_STRING,
    IR_TENSOR,
    IR_GRAPH,
} ir_attribute_kind;

typedef struct ir_attribute {
    const char *name;
    ir_attribute_kind kind;
    uint32_t count;
    const void *items;        // `count` int64_t, floats, or characters with no NUL after them.
    ir_range tensors, bodies; // All that it holds, whatever its kind, in the order of its source.
    ir_bytes source;
} ir_attribute;

// One read of a value: a link in that value's list.
typedef struct ir_use {
    uint32_t node;  // Which may be in a body. TSW_NO_ID if the value is an output of a subgraph.
    uint32_t index; // Among the node's inputs. For an output, the subgraph.
    uint32_t previous, next;
} ir_use;

typedef struct ir_value {
    const char *obstacle; // Why no spec describes it, or NULL.
    const char *part_of;  // For reports: the tensor that a pass has made it a piece of, or NULL.
    uint32_t subgraph;
    uint32_t producer; // A node, or TSW_NO_ID.
    uint32_t tensor;   // That an initializer or a Constant node gives it, or TSW_NO_ID.
    uint32_t first_use, use_count;
    bool is_input; // Of its subgraph. With a tensor too, that is a default which a run may replace.
    // The main graph gives this name several tensors. Which one ONNX Runtime takes depends on how
    // each is stored, so they all stay as they are, and the value has no `data`.
    bool ambiguous;
    bool read_at_load; // Settled. It reaches one of an operator's `load_inputs`.
    bool retyped;      // Its spec replaces what the model declared.
    bool removed;
} ir_value;

typedef struct ir_node {
    struct {
        const char *domain;  // "" for the standard one.
        bool is_call;        // Of a local function.
        tsw_ids outer_reads; // Once settled: the values of its graph that its bodies read.
    } shown;
    const ir_operator *op;
    ir_attribute *attributes;
    uint32_t attribute_count;
    uint32_t subgraph;       // TSW_NO_ID once it is removed.
    uint32_t previous, next; // In the order of the file, which need not be one that can run.
    uint32_t first_use;      // Input N is use `first_use + N`.
    ir_bytes source;
} ir_node;

// A value as a subgraph lists it.
typedef struct ir_declaration {
    uint32_t value; // TSW_NO_ID for a hint that names no value.
    ir_bytes source;
} ir_declaration;

typedef TSW_ARRAY(ir_declaration) ir_declarations;

typedef struct ir_subgraph {
    uint32_t owner; // The node whose body it is, or TSW_NO_ID.
    bool is_function;
    uint32_t first_node, last_node;
    uint32_t first_initializer, last_initializer;
    ir_declarations inputs, outputs;
    ir_declarations hints; // The types that it gives for other values.
    uint32_t first_use;    // Output N is use `first_use + N`.
    // The tensors of its sparse initializers, or of a function's default attributes.
    ir_range other_tensors;
    ir_bytes source;
} ir_subgraph;

typedef struct tsw_ir {
    tsw_region region; // Holds the allocator.
    tsw_graph view;    // Settled, as is the whole of each tsw_subgraph.
    int64_t opset;     // Of the standard domain.
    bool failed;       // An edit ran out of memory. The graph can then only be released.
    TSW_ARRAY(tsw_value) values;
    TSW_ARRAY(ir_value) value_details;
    TSW_ARRAY(tsw_op) ops;
    TSW_ARRAY(ir_node) nodes;
    TSW_ARRAY(tsw_subgraph) subgraphs;
    TSW_ARRAY(ir_subgraph) subgraph_details;
    TSW_ARRAY(ir_tensor) tensors;
    TSW_ARRAY(ir_use) uses;
    tsw_names names;
    TSW_ARRAY(uint32_t) main_values; // By name.
    uint32_t *settled_ids;           // Holds the lists that settling makes.
    uint32_t fresh_names;            // How many have needed a number.
} tsw_ir;

// Starts a graph with no subgraph. The first that is added is the main one.
void tsw_ir_init(tsw_ir *ir, const tsw_allocator *allocator);
void tsw_ir_release(tsw_ir *ir);

// Every question below takes TSW_NO_ID for its node or value, so that they can be chained.

// A value of the main graph by name, or TSW_NO_ID.
uint32_t tsw_ir_find_value(const tsw_ir *ir, const char *name);

static inline const ir_operator *tsw_ir_operator(const tsw_ir *ir, uint32_t node) {
    return node == TSW_NO_ID ? tsw_operator_get(OP_UNKNOWN) : ir->nodes.items[node].op;
}

static inline bool tsw_ir_is(const tsw_ir *ir, uint32_t node, ir_opcode code) {
    return tsw_ir_operator(ir, node)->code == code;
}

// Whether the node's operator has any of `traits`.
static inline bool tsw_ir_has(const tsw_ir *ir, uint32_t node, ir_traits traits) {
    return tsw_ir_operator(ir, node)->traits & traits;
}

// Whether an input is among the operator's `local_inputs`.
static inline bool tsw_ir_wants_local(const tsw_ir *ir, uint32_t node, uint32_t index) {
    return index < 16 && tsw_ir_operator(ir, node)->local_inputs >> index & 1;
}

// TSW_NO_ID for an input that is left out.
static inline uint32_t tsw_ir_input(const tsw_ir *ir, uint32_t node, uint32_t index) {
    if (node == TSW_NO_ID || index >= ir->ops.items[node].inputs.count) return TSW_NO_ID;
    return ir->ops.items[node].inputs.ids[index];
}

static inline uint32_t tsw_ir_producer(const tsw_ir *ir, uint32_t value) {
    return value == TSW_NO_ID ? TSW_NO_ID : ir->value_details.items[value].producer;
}

// Reads by nodes at any depth, and as an output.
static inline uint32_t tsw_ir_use_count(const tsw_ir *ir, uint32_t value) {
    return value == TSW_NO_ID ? 0 : ir->value_details.items[value].use_count;
}

// Steps through a value's uses, the latest first: TSW_IR_EACH_USE(ir, value, use) { use->node }.
// The loop's body makes no edit.
#define TSW_IR_EACH_USE(ir, value, use)                                                            \
    for (const ir_use *use = /* NOLINT(bugprone-macro-parentheses) */                              \
         tsw_ir_use(ir, (ir)->value_details.items[value].first_use);                               \
         (use); (use) = tsw_ir_use(ir, (use)->next))

static inline const ir_use *tsw_ir_use(const tsw_ir *ir, uint32_t id) {
    return id == TSW_NO_ID ? NULL : &ir->uses.items[id];
}

// Where a constant is, if it is external data that no run can replace. Otherwise NULL.
const ir_storage *tsw_ir_external(const tsw_ir *ir, uint32_t value);

// The subgraph that holds the owner of `subgraph`, or TSW_NO_ID.
uint32_t tsw_ir_parent(const tsw_ir *ir, uint32_t subgraph);
// The main graph or the function that `subgraph` lies in.
uint32_t tsw_ir_root(const tsw_ir *ir, uint32_t subgraph);

// The last attribute of that name, which is the one that counts, or NULL.
const ir_attribute *tsw_ir_attribute(const tsw_ir *ir, uint32_t node, const char *name);

// The lists store up to `capacity` integers and return how many there are. They return -1 for an
// attribute that is absent or of another kind, and for a value that is not an integer or boolean
// constant with `data`: one in the model's file that is raw or has at most 1,024 elements.
int64_t tsw_ir_attribute_ints(const tsw_ir *ir, uint32_t node, const char *name, int64_t *out_ints,
                              size_t capacity);
int64_t tsw_ir_attribute_int(const tsw_ir *ir, uint32_t node, const char *name, int64_t fallback);
int64_t tsw_ir_constant_ints(const tsw_ir *ir, uint32_t value, int64_t *out_ints, size_t capacity);

// The attribute "axis", or the operator's default. It may count from the back.
int64_t tsw_ir_axis(const tsw_ir *ir, uint32_t node);

#endif
