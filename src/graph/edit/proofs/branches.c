// Whether the branches of an If compute the same, as the two decoders in a merged export should.
//
// Each value gets a meaning, an expression that two values share only if they are equal: its
// formula if it has one, and otherwise its operator, attributes and the meanings of its inputs.
// An unknown meaning spreads to all that is made from it.
#include <string.h>

#include "base/error.h"
#include "base/names.h"
#include "graph/edit/proofs/decoder.h"

typedef struct value_meaning {
    ir_sym meaning;
    uint32_t cause; // Of an unknown meaning: an If, or TSW_NO_ID.
    bool is_formula;
} value_meaning;

typedef struct branch_comparison {
    ir_flow *flow;
    ir_symbols *symbols;
    ir_observer inner;
    value_meaning *of;
    tsw_names texts; // Of attributes and constants.
    ir_sym index[TSW_MAX_RANK];
} branch_comparison;

enum { OF_CONTENTS = -6, OF_FORMULA, OF_BYTES, OF_PLACE, OF_VALUE, OF_ABSENCE };

static ir_sym join(const branch_comparison *c, ir_sym a, ir_sym b) {
    return tsw_sym_apply(c->symbols, SYM_OPAQUE, a, b);
}

static ir_sym join_number(const branch_comparison *c, ir_sym a, int64_t number) {
    return join(c, a, tsw_sym_number(c->symbols, number));
}

static ir_sym join_bytes(branch_comparison *c, ir_sym a, const void *bytes, size_t size) {
    uint32_t id = tsw_names_intern(&c->texts, bytes, size);
    c->symbols->failed |= id == TSW_NO_ID;
    return join_number(c, a, id);
}

static ir_sym of_shape(const branch_comparison *c, int64_t kind, const ir_shape *shape) {
    ir_sym meaning =
        join_number(c, join_number(c, tsw_sym_number(c->symbols, kind), shape->dtype), shape->rank);
    for (int32_t axis = 0; axis < shape->rank; axis++)
        meaning = join(c, meaning, shape->dims[axis]);
    return meaning;
}

static ir_sym of_contents(const branch_comparison *c, const ir_shape *shape) {
    if (!shape->contents) return SYM_UNKNOWN;
    ir_sym meaning = of_shape(c, OF_CONTENTS, shape);
    for (uint32_t i = 0; i < shape->content_count; i++)
        meaning = join(c, meaning, shape->contents[i]);
    return tsw_sym_marks(c->symbols, meaning) & MARK_DATA ? SYM_UNKNOWN : meaning;
}

static ir_sym of_formula(const branch_comparison *c, uint32_t value) {
    const ir_shape *shape = &c->flow->shapes.of[value];
    ir_sym index[TSW_MAX_RANK] = {0};
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        index[axis] = shape->dims[axis] == SYM_ONE ? SYM_ZERO : c->index[axis];
        if (index[axis] != SYM_ZERO && c->symbols->fact_count < SYM_MOST_FACTS)
            c->symbols->facts[c->symbols->fact_count++] = tsw_sym_affine(
                c->symbols, tsw_sym_sub(c->symbols, shape->dims[axis], index[axis]), 1, -1);
    }
    ir_sym formula = tsw_flow_formula(c->flow, value, index);
    c->symbols->fact_count = 0;
    return join(c, of_shape(c, OF_FORMULA, shape), formula);
}

static value_meaning of_node(branch_comparison *c, const shaped_node *n, uint32_t output) {
    const ir_node *node = &n->ir->nodes.items[n->id];
    value_meaning y = {tsw_sym_number(n->symbols, (int64_t)n->op->code << 32 | output), TSW_NO_ID,
                       true};
    int32_t along = n->op->code == OP_Concat ? tsw_node_axis(n, tsw_node_output(n, 0)->rank) : -1;
    value_meaning x = {0};
    uint32_t count = 0;
    for (uint32_t i = 0; i < n->inputs.count; i++) {
        if (along >= 0 && tsw_node_input(n, i)->dims[along] == SYM_ZERO) continue;
        x = tsw_node_has(n, i)
                ? c->of[n->inputs.ids[i]]
                : (value_meaning){tsw_sym_number(n->symbols, OF_ABSENCE), TSW_NO_ID, true};
        y = (value_meaning){join(c, y.meaning, x.meaning), TSW_MIN(y.cause, x.cause),
                            y.is_formula && x.is_formula};
        count++;
    }
    if (count == 1 && (along >= 0 || n->op->code == OP_Identity)) return x;
    y.meaning = join_number(c, y.meaning, n->outputs.count);
    for (uint32_t i = 0; i < node->attribute_count; i++) {
        ir_bytes source = node->attributes[i].source;
        y.meaning = source.at
                        ? join_bytes(c, y.meaning, source.at, (size_t)(source.end - source.at))
                        : SYM_UNKNOWN;
    }
    if (n->op->code == OP_UNKNOWN || n->op->traits & TRAIT_RANDOM ||
        n->ir->ops.items[n->id].subgraphs.count)
        y.meaning = SYM_UNKNOWN;
    ir_sym formula = y.is_formula ? of_formula(c, n->outputs.ids[output]) : SYM_UNKNOWN;
    return (value_meaning){formula ? formula : y.meaning, y.cause, formula != SYM_UNKNOWN};
}

static value_meaning of_branches(const branch_comparison *c, const shaped_node *n,
                                 uint32_t output) {
    tsw_ids bodies = n->ir->ops.items[n->id].subgraphs;
    value_meaning given[2] = {{0}};
    for (uint32_t i = 0; i < 2 && bodies.count == 2; i++) {
        tsw_ids outputs = n->ir->subgraphs.items[bodies.ids[i]].outputs;
        if (output < outputs.count) given[i] = c->of[outputs.ids[output]];
    }
    return (value_meaning){given[0].meaning == given[1].meaning ? given[0].meaning : SYM_UNKNOWN,
                           n->id, false};
}

static void visit(void *context, uint32_t node) {
    branch_comparison *c = context;
    c->inner.node(c->inner.context, node);
    shaped_node n = tsw_node_at(&c->flow->shapes, node);
    for (uint32_t i = 0; n.op->code != OP_Constant && i < n.outputs.count; i++) {
        if (n.outputs.ids[i] == TSW_NO_ID) continue;
        value_meaning y = {of_contents(c, tsw_node_output(&n, i)), TSW_NO_ID, true};
        if (!y.meaning && n.op->code == OP_If)
            y = of_branches(c, &n, i);
        else if (!y.meaning && n.inputs.count <= IR_MOST_NEEDS)
            y = of_node(c, &n, i);
        c->of[n.outputs.ids[i]] = y;
    }
}

static void pass(void *context, uint32_t from, uint32_t to) {
    branch_comparison *c = context;
    c->inner.pass(c->inner.context, from, to);
    c->of[to] = from == TSW_NO_ID ? (value_meaning){SYM_UNKNOWN, TSW_NO_ID, false} : c->of[from];
}

// Each branch may have its own copy of a constant. External data is known by where it is.
static ir_sym of_constant(branch_comparison *c, uint32_t value) {
    enum { FEW_BYTES = 64 << 10 };
    const ir_shape *shape = &c->flow->shapes.of[value];
    const tsw_value *given = &c->flow->shapes.ir->values.items[value];
    const ir_storage *stored = tsw_ir_external(c->flow->shapes.ir, value);
    if (stored && stored->offset <= INT64_MAX)
        return join_bytes(c, join_number(c, of_shape(c, OF_PLACE, shape), (int64_t)stored->offset),
                          stored->location, strlen(stored->location));
    if (!given->data || given->data_bytes > FEW_BYTES) return SYM_UNKNOWN;
    return join_bytes(c, of_shape(c, OF_BYTES, shape), given->data, (size_t)given->data_bytes);
}

static value_meaning of_given(branch_comparison *c, uint32_t value) {
    const decoder_flow *decoder = (const decoder_flow *)c->flow;
    const ir_shape *shape = &c->flow->shapes.of[value];
    const tsw_value *given = &c->flow->shapes.ir->values.items[value];
    uint32_t input = decoder->input_of[value];
    decoder_feed feed = input == TSW_NO_ID ? FEED_SAME : decoder->inputs[input].feed;
    value_meaning x = {of_contents(c, shape), TSW_NO_ID, true};
    if (feed == FEED_HAS_PAST || x.meaning) return x;
    x.is_formula = feed == FEED_MASK || feed == FEED_POSITIONS ||
                   (given->data && given->data_bytes <= sizeof(double));
    if (input == TSW_NO_ID && shape->rank != TSW_ANY) x.meaning = of_constant(c, value);
    if (!x.meaning && (input != TSW_NO_ID || given->kind == TSW_VALUE_CONSTANT))
        x.meaning = join_number(c, tsw_sym_number(c->symbols, OF_VALUE), value);
    return x;
}

tsw_status tsw_branches_compare(ir_flow *flow, tsw_ids outputs, uint32_t *out_node,
                                tsw_error *error) {
    ir_shapes *shapes = &flow->shapes;
    const tsw_allocator *allocator = &shapes->symbols.allocator;
    branch_comparison c = {flow, &shapes->symbols, shapes->observer,
                           TSW_NEW(allocator, value_meaning, shapes->value_count),
                           .texts.region.allocator = *allocator};
    if (!c.of) return tsw_no_memory(error);
    for (int32_t axis = 0; axis < TSW_MAX_RANK; axis++)
        c.index[axis] = tsw_sym_variable(c.symbols, MARK_INDEX, 0, INT64_MAX);
    for (uint32_t value = 0; value < shapes->value_count; value++)
        c.of[value] = of_given(&c, value);
    shapes->observer = (ir_observer){visit, pass, &c};
    tsw_status status = tsw_shapes_infer(shapes, error);
    shapes->observer = c.inner;
    *out_node = TSW_NO_ID;
    for (uint32_t i = 0; i < outputs.count && *out_node == TSW_NO_ID; i++) {
        value_meaning y = c.of[outputs.ids[i]];
        if (!y.meaning)
            *out_node =
                y.cause != TSW_NO_ID ? y.cause : tsw_ir_producer(shapes->ir, outputs.ids[i]);
    }
    tsw_free(allocator, c.of);
    tsw_names_release(&c.texts);
    return status;
}
