// The walk that infers shapes, and the conditions that it gathers.
//
// Nodes are visited once, in an order in which they can run. A call visits its function's body
// anew, and an If visits the branch that it takes, or both if that is not known. Where a node's
// output is small, its elements are worked out too, and an integer that stays unknown becomes a
// variable, so that two tensors cut to one unknown length are still known to agree.
#include <string.h>

#include "base/error.h"
#include "base/names.h"
#include "graph/edit/shapes/elements.h"
#include "graph/edit/shapes/infer.h"

enum { DEEPEST_CALL = 64, STEPS_FOR_CALLS = 1 << 20, USUAL_MOST_SHARES = 64 };

static const ir_shape unknown_shape = {.rank = TSW_ANY};

const ir_shape *tsw_shapes_of(const ir_shapes *shapes, uint32_t value) {
    return value < shapes->value_count ? &shapes->of[value] : &unknown_shape;
}

ir_sym tsw_shapes_product(ir_shapes *shapes, const ir_shape *shape, int32_t first, int32_t end) {
    ir_sym product = SYM_ONE;
    for (int32_t axis = first; axis < end; axis++)
        product = tsw_sym_mul(&shapes->symbols, product, shape->dims[axis]);
    return product;
}

static bool is_known(ir_shapes *shapes, ir_sym a, ir_sym b) {
    if (tsw_sym_at_least(&shapes->symbols, a, b)) return true;
    ir_sym excess = tsw_sym_sub(&shapes->symbols, a, b);
    return excess < shapes->assumed.count && shapes->assumed.items[excess];
}

static bool could_assume(ir_shapes *shapes, ir_sym a, ir_sym b) {
    ir_symbols *s = &shapes->symbols;
    return !shapes->closed &&
           !(tsw_sym_marks(s, tsw_sym_sub(s, a, b)) & (MARK_DATA | MARK_INDEX)) &&
           !is_known(shapes, b, tsw_sym_affine(s, a, 1, 1));
}

bool tsw_shapes_at_least(ir_shapes *shapes, uint32_t node, ir_sym a, ir_sym b) {
    ir_symbols *s = &shapes->symbols;
    if (is_known(shapes, a, b)) return true;
    if (!could_assume(shapes, a, b)) return false;
    ir_sym excess = tsw_sym_sub(s, a, b);
    s->failed |= !TSW_RESERVE(&s->allocator, shapes->assumed, (size_t)excess + 1) ||
                 !TSW_PUSH(&s->allocator, shapes->conditions, (ir_condition){excess, node});
    if (s->failed) return false;
    while (shapes->assumed.count <= excess) shapes->assumed.items[shapes->assumed.count++] = false;
    shapes->assumed.items[excess] = true;
    tsw_sym_narrow(s, excess);
    return true;
}

bool tsw_shapes_equal(ir_shapes *shapes, uint32_t node, ir_sym a, ir_sym b) {
    if (a == b) return a != SYM_UNKNOWN;
    return (is_known(shapes, b, a) || could_assume(shapes, b, a)) &&
           tsw_shapes_at_least(shapes, node, a, b) && tsw_shapes_at_least(shapes, node, b, a);
}

static ir_sym read_stored(void *shapes, uint32_t value, const ir_sym *index) {
    return tsw_element_stored(shapes, value, index);
}

// Works out the elements of a small value: of an output of `n`, or else from `bytes`, if any.
static void find_contents(ir_shapes *shapes, uint32_t value, const shaped_node *n, uint32_t output,
                          const void *bytes) {
    ir_symbols *s = &shapes->symbols;
    ir_shape *y = &shapes->of[value];
    bool counts = y->dtype == TSW_I64 || y->dtype == TSW_I32;
    if (y->rank == TSW_ANY || (!counts && y->dtype != TSW_BOOL && y->dtype != TSW_F32)) return;
    int64_t count = 1, extents[TSW_MAX_RANK];
    for (int32_t axis = 0; axis < y->rank; axis++)
        if (!tsw_sym_is_number(s, y->dims[axis], &extents[axis]) ||
            extents[axis] > IR_MOST_CONTENTS || (count *= extents[axis]) > IR_MOST_CONTENTS)
            return;
    ir_sym found[IR_MOST_CONTENTS];
    for (int64_t i = 0; i < count; i++) {
        ir_sym index[TSW_MAX_RANK] = {0};
        for (int64_t axis = y->rank, rest = i; axis-- > 0; rest /= extents[axis])
            index[axis] = tsw_sym_number(s, rest % extents[axis]);
        found[i] = n ? tsw_element_compute(n, output, index, (element_source){read_stored, shapes})
                   : bytes ? tsw_element_of_bytes(s, y->dtype, bytes, (uint64_t)i)
                           : SYM_UNKNOWN;
        if (!found[i] && !counts) return;
        if (!found[i]) found[i] = tsw_sym_variable(s, MARK_DATA, INT64_MIN, INT64_MAX);
    }
    ir_sym *kept = tsw_region_alloc(&shapes->region, (uint64_t)count + 1, sizeof *kept);
    s->failed |= !kept;
    if (s->failed) return;
    y->contents = memcpy(kept, found, (size_t)count * sizeof *kept);
    y->content_count = (uint32_t)count;
}

// Stores a shape, with a variable for each extent that is not known.
static void set_shape(ir_shapes *shapes, uint32_t value, ir_shape y) {
    ir_symbols *s = &shapes->symbols;
    for (int32_t axis = 0; axis < TSW_MAX_RANK; axis++) {
        int64_t number;
        if (axis >= y.rank)
            y.dims[axis] = SYM_UNKNOWN;
        else if (!y.dims[axis] || (tsw_sym_is_number(s, y.dims[axis], &number) && number < 0))
            y.dims[axis] = tsw_sym_variable(s, MARK_DATA, 0, INT64_MAX);
    }
    shapes->of[value] = y;
}

static tsw_dtype output_type(const shaped_node *n, uint32_t output) {
    ir_opcode code = n->op->code;
    if (n->op->rule == AXES_UNKNOWN) return TSW_DTYPE_NONE;
    if (output && (code == OP_TopK || code == OP_MaxPool)) return TSW_I64;
    if (output && code == OP_Dropout) return TSW_BOOL;
    if (output && code == OP_LayerNormalization)
        return (tsw_dtype)tsw_node_int(n, "stash_type", TSW_F32);
    if (code == OP_ConstantOfShape) {
        const ir_attribute *value = tsw_ir_attribute(n->ir, n->id, "value");
        return value && value->tensors.count ? n->ir->tensors.items[value->tensors.first].dtype
                                             : TSW_F32;
    }
    int64_t named = tsw_node_int(n, code == OP_Cast ? "to" : "output_dtype", 0);
    if (named || (named = tsw_node_int(n, "dtype", 0))) return (tsw_dtype)named;
    if (n->op->dtype) return n->op->dtype;
    if (!tsw_node_has(n, n->op->like)) return code == OP_ms_QGemm ? TSW_F32 : TSW_U8;
    return tsw_node_input(n, n->op->like)->dtype;
}

static void infer_node(ir_shapes *shapes, uint32_t node) {
    shaped_node n = tsw_node_at(shapes, node);
    for (uint32_t i = 0; i < n.outputs.count; i++) {
        uint32_t value = n.outputs.ids[i];
        if (value == TSW_NO_ID || n.op->code == OP_Constant) continue;
        ir_shape y = {.dtype = output_type(&n, i), .rank = TSW_ANY};
        if (!i || n.op->code == OP_Split || i < TSW_MAX_RANK) tsw_infer_arrangement(&n, i, &y);
        set_shape(shapes, value, y);
        find_contents(shapes, value, &n, i, NULL);
    }
}

static void pass(ir_shapes *shapes, tsw_ids from, tsw_ids to) {
    shapes->steps -= to.count;
    for (uint32_t i = 0; i < to.count; i++) {
        uint32_t source = i < from.count ? from.ids[i] : TSW_NO_ID;
        if (to.ids[i] == TSW_NO_ID) continue;
        shapes->of[to.ids[i]] = *tsw_shapes_of(shapes, source);
        if (shapes->observer.pass)
            shapes->observer.pass(shapes->observer.context, source, to.ids[i]);
    }
}

static const tsw_subgraph *branch(const shaped_node *n, const char *name) {
    const ir_attribute *found = tsw_ir_attribute(n->ir, n->id, name);
    return found && found->bodies.count == 1 ? &n->ir->subgraphs.items[found->bodies.first] : NULL;
}

// The body that a node runs exactly once, or NULL. A test of the inputs' extents is taken to fail,
// since exporters write them for special cases such as an extent of 1.
static const tsw_subgraph *only_body(const shaped_node *n) {
    tsw_ids bodies = n->ir->ops.items[n->id].subgraphs;
    if (n->ir->nodes.items[n->id].shown.is_call) {
        const tsw_subgraph *body =
            bodies.count == 1 ? &n->ir->subgraphs.items[bodies.ids[0]] : NULL;
        // To the nodes within, an input that is left out would seem to be given.
        for (uint32_t i = 0; body && i < body->inputs.count; i++)
            if (!tsw_node_has(n, i)) return NULL;
        return body;
    }
    if (n->op->code != OP_If) return NULL;
    sym_list test = tsw_node_list(n, 0, NULL);
    if (test.count != 1) return NULL;
    if (tsw_shapes_at_least(n->shapes, n->id, SYM_ZERO, test.items[0]))
        return branch(n, "else_branch");
    return test.items[0] == SYM_ONE ? branch(n, "then_branch") : NULL;
}

static void walk(ir_shapes *shapes, const tsw_subgraph *graph, int depth);

// What the branches of an If agree on.
static void merge_branches(const shaped_node *n, int depth) {
    const tsw_subgraph *a = branch(n, "then_branch"), *b = branch(n, "else_branch");
    if (!a || !b || a->outputs.count != n->outputs.count || b->outputs.count != n->outputs.count)
        return;
    walk(n->shapes, a, depth);
    walk(n->shapes, b, depth);
    for (uint32_t i = 0; i < n->outputs.count; i++) {
        const ir_shape *x = tsw_shapes_of(n->shapes, a->outputs.ids[i]);
        const ir_shape *z = tsw_shapes_of(n->shapes, b->outputs.ids[i]);
        ir_shape y = {.dtype = x->dtype, .rank = x->rank == z->rank ? x->rank : TSW_ANY};
        for (int32_t axis = 0; axis < y.rank; axis++)
            if (x->dims[axis] == z->dims[axis]) y.dims[axis] = x->dims[axis];
        if (n->outputs.ids[i] != TSW_NO_ID) set_shape(n->shapes, n->outputs.ids[i], y);
    }
}

static void walk(ir_shapes *shapes, const tsw_subgraph *graph, int depth) {
    for (uint32_t node = graph->first_op; node < graph->first_op + graph->op_count; node++) {
        if (shapes->symbols.failed) return;
        shaped_node n = tsw_node_at(shapes, node);
        shapes->steps -= 1 + (int64_t)n.inputs.count + n.outputs.count;
        bool may_enter = depth < DEEPEST_CALL && shapes->steps > 0;
        const tsw_subgraph *body = may_enter ? only_body(&n) : NULL;
        if (body) {
            pass(shapes, n.op->code == OP_If ? (tsw_ids){0} : n.inputs, body->inputs);
            walk(shapes, body, depth + 1);
            pass(shapes, body->outputs, n.outputs);
            continue;
        }
        infer_node(shapes, node);
        if (may_enter && n.op->code == OP_If) merge_branches(&n, depth + 1);
        if (!shapes->observer.node || shapes->symbols.failed) continue;
        shapes->closed = true;
        shapes->observer.node(shapes->observer.context, node);
        shapes->closed = false;
    }
}

// Extents are taken to be positive, which proves more. But one along which an input is only joined
// to others is often zero, as a decoder's past is at first.
static int64_t least_extent(const tsw_ir *ir, uint32_t input, int32_t axis) {
    int32_t rank = ir->values.items[input].spec.rank;
    bool is_joined = false;
    TSW_IR_EACH_USE(ir, input, use) {
        if (use->node == TSW_NO_ID || tsw_ir_is(ir, use->node, OP_Shape)) continue;
        is_joined = tsw_ir_is(ir, use->node, OP_Concat) &&
                    tsw_axis_from_front(tsw_ir_axis(ir, use->node), rank) == axis;
        if (!is_joined) break;
    }
    return !is_joined;
}

// ONNX Runtime checks an input's rank and fixed extents, but not its named ones.
static bool declare_inputs(ir_shapes *shapes, tsw_names *names, ir_sym *by_name) {
    const tsw_ir *ir = shapes->ir;
    tsw_ids inputs = ir->view.subgraphs[0].inputs;
    for (uint32_t i = 0; i < inputs.count; i++) {
        const tsw_spec *spec = &ir->values.items[inputs.ids[i]].spec;
        if (ir->value_details.items[inputs.ids[i]].tensor != TSW_NO_ID) continue;
        ir_shape *x = &shapes->of[inputs.ids[i]];
        *x = (ir_shape){.dtype = spec->dtype, .rank = spec->rank};
        for (int32_t axis = 0; axis < spec->rank; axis++) {
            const char *name = spec->dims[axis].expression;
            ir_sym unnamed = SYM_UNKNOWN, *extent = &unnamed;
            if (name) {
                uint32_t id = tsw_names_intern(names, name, strlen(name));
                if (id == TSW_NO_ID) return false;
                extent = &by_name[id];
            } else if (spec->dims[axis].extent >= 0) {
                unnamed = tsw_sym_number(&shapes->symbols, spec->dims[axis].extent);
            }
            if (!*extent)
                *extent = tsw_sym_variable(&shapes->symbols, MARK_INPUT,
                                           least_extent(ir, inputs.ids[i], axis), INT64_MAX);
            x->dims[axis] = *extent;
        }
    }
    return true;
}

static void declare_constant(ir_shapes *shapes, uint32_t value) {
    const tsw_value *constant = &shapes->ir->values.items[value];
    const ir_value *details = &shapes->ir->value_details.items[value];
    tsw_shape shape;
    if (constant->kind != TSW_VALUE_CONSTANT || details->ambiguous ||
        (details->is_input && details->subgraph) || tsw_spec_shape(&constant->spec, &shape, NULL))
        return;
    ir_shape y = {.dtype = constant->spec.dtype, .rank = shape.rank};
    for (int32_t axis = 0; axis < y.rank; axis++)
        y.dims[axis] = tsw_sym_number(&shapes->symbols, shape.dims[axis]);
    set_shape(shapes, value, y);
    find_contents(shapes, value, NULL, 0, constant->data);
}

tsw_status tsw_shapes_init(ir_shapes *shapes, const tsw_ir *ir, const tsw_allocator *allocator,
                           tsw_error *error) {
    tsw_allocator kept = tsw_allocator_keep(allocator);
    *shapes =
        (ir_shapes){.ir = ir,
                    .symbols.allocator = kept,
                    .region.allocator = kept,
                    .of = TSW_NEW(allocator, ir_shape, ir->values.count),
                    .shares = USUAL_MOST_SHARES,
                    .steps = STEPS_FOR_CALLS +
                             (int64_t)(ir->uses.count + 2 * ir->values.count + ir->nodes.count)};
    tsw_symbols_init(&shapes->symbols);
    if (!shapes->of || shapes->symbols.failed) return tsw_no_memory(error);
    shapes->value_count = (uint32_t)ir->values.count;
    for (uint32_t value = 0; value < shapes->value_count; value++) {
        shapes->of[value] = unknown_shape;
        declare_constant(shapes, value);
    }
    tsw_names names = {.region.allocator = kept};
    ir_sym *by_name =
        TSW_NEW(allocator, ir_sym, (uint64_t)ir->view.subgraphs[0].inputs.count * TSW_MAX_RANK);
    bool done = by_name && declare_inputs(shapes, &names, by_name);
    tsw_free(allocator, by_name);
    tsw_names_release(&names);
    return done && !shapes->symbols.failed ? TSW_OK : tsw_no_memory(error);
}

tsw_status tsw_shapes_infer(ir_shapes *shapes, tsw_error *error) {
    const tsw_subgraph *graph = shapes->ir->view.subgraphs;
    for (uint32_t i = 0; i < graph->inputs.count; i++)
        if (!shapes->of[graph->inputs.ids[i]].contents)
            find_contents(shapes, graph->inputs.ids[i], NULL, 0, NULL);
    walk(shapes, graph, 0);
    shapes->closed = true;
    return shapes->symbols.failed ? tsw_no_memory(error) : TSW_OK;
}

void tsw_shapes_release(ir_shapes *shapes) {
    const tsw_allocator *allocator = &shapes->symbols.allocator;
    tsw_free(allocator, shapes->of);
    tsw_free(allocator, shapes->conditions.items);
    tsw_free(allocator, shapes->assumed.items);
    tsw_region_release(&shapes->region);
    tsw_symbols_release(&shapes->symbols);
}
