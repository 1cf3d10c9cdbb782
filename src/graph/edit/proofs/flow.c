#include "graph/edit/proofs/flow.h"

#include <stdio.h>

#include "base/error.h"

enum { READS_IN_ALL = 1 << 20 };

ir_objection tsw_objection_to(const tsw_ir *ir, uint32_t node, const char *cause) {
    ir_objection objection;
    const tsw_op *op = &ir->ops.items[node];
    bool named = op->name && *op->name;
    (void)snprintf(objection.text, sizeof objection.text, "%.40s%s%.80s%s %s", op->type,
                   named ? " \"" : "", named ? op->name : "", named ? "\"" : "", cause);
    return objection;
}

static flow_value flow_of(const ir_flow *flow, uint32_t value) {
    return value == TSW_NO_ID ? (flow_value){.kind = FLOW_FREE} : flow->of[value];
}

flow_value tsw_flow_input(const ir_flow *flow, const shaped_node *n, uint32_t input) {
    return flow_of(flow, tsw_ir_input(n->ir, n->id, input));
}

flow_value tsw_flow_mixed(const shaped_node *n, flow_fault fault) {
    return (flow_value){FLOW_MIXED, fault, .cause = n->id};
}

static sym_marks marks_of(const ir_flow *flow, const ir_sym *items, int64_t count) {
    sym_marks marks = 0;
    for (int64_t i = 0; i < count; i++) marks |= tsw_sym_marks(&flow->shapes.symbols, items[i]);
    return marks;
}

uint32_t tsw_flow_cut_axes(const ir_flow *flow, const ir_shape *shape) {
    uint32_t axes = 0;
    for (int32_t axis = 0; axis < shape->rank; axis++)
        if (marks_of(flow, &shape->dims[axis], 1) & MARK_CUT) axes |= 1U << axis;
    return axes;
}

static bool has_contents_without(const ir_flow *flow, const ir_shape *shape, sym_marks marks) {
    return shape->contents && !(marks_of(flow, shape->contents, shape->content_count) & marks);
}

bool tsw_flow_only_shapes(const ir_flow *flow, const shaped_node *n, uint32_t input) {
    return tsw_flow_input(flow, n, input).kind == FLOW_FREE ||
           has_contents_without(flow, tsw_node_input(n, input), MARK_DATA);
}

// Why a node that reads nothing mixed gives something that is.
static flow_fault fault_of(const ir_flow *flow, const shaped_node *n, const ir_shape *y) {
    if (n->op->traits & TRAIT_ONE_SCALE) return FAULT_ONE_SCALE;
    if (n->op->traits & TRAIT_SHAPE_ONLY) return FAULT_LENGTH;
    if (n->op->rule == AXES_UNKNOWN) return FAULT_UNKNOWN;
    bool vague = y->rank == TSW_ANY || marks_of(flow, y->dims, y->rank) & MARK_DATA;
    return vague || n->op->rule == AXES_RESHAPE ? FAULT_UNSHAPED : FAULT_ACROSS;
}

flow_value tsw_flow_by_rules(ir_flow *flow, const shaped_node *n, uint32_t output,
                             const uint32_t *settled, uint32_t settled_output) {
    const ir_shape *y = tsw_node_output(n, output);
    uint32_t along[IR_MOST_NEEDS] = {0}, lists = n->op->code == OP_CastLike ? 1U << 1 : 0;
    uint32_t axes = tsw_flow_cut_axes(flow, y);
    bool proved = axes && n->inputs.count <= IR_MOST_NEEDS;
    for (int32_t axis = 0; proved && axis < y->rank; axis++) {
        ir_cut cut;
        if (!((axes & ~settled_output) >> axis & 1)) continue;
        proved = tsw_axis_rule(n->shapes, n->id, output, axis, &cut) && cut.change == CHANGE_NONE;
        for (uint32_t i = 0; proved && i < n->inputs.count; i++) {
            ir_need need = cut.needs[i];
            if (need.kind == NEED_SAME) {
                along[i] |= 1U << need.axis;
                proved = tsw_node_input(n, i)->dims[need.axis] == y->dims[axis];
            } else if (need.kind == NEED_EXTENTS || need.kind == NEED_REPEATS) {
                lists |= (uint32_t)tsw_flow_only_shapes(flow, n, i) << i;
            } else {
                proved = need.kind == NEED_WHOLE;
            }
        }
    }
    for (uint32_t i = 0; i < n->inputs.count; i++) {
        flow_value x = tsw_flow_input(flow, n, i);
        if (x.kind == FLOW_FREE || (i < IR_MOST_NEEDS && lists >> i & 1)) continue;
        if (x.kind == FLOW_MIXED) return (flow_value){FLOW_MIXED, x.fault, .cause = x.cause};
        proved = proved && x.kind == FLOW_FOLLOWS &&
                 (along[i] | (settled ? settled[i] : 0)) ==
                     tsw_flow_cut_axes(flow, tsw_node_input(n, i));
    }
    return proved ? (flow_value){.kind = FLOW_FOLLOWS} : tsw_flow_mixed(n, fault_of(flow, n, y));
}

// Every run takes the same branch, but which is not known.
static flow_value judge_branches(ir_flow *flow, const shaped_node *n, uint32_t output) {
    tsw_ids bodies = n->ir->ops.items[n->id].subgraphs;
    if (tsw_flow_input(flow, n, 0).kind != FLOW_FREE) return tsw_flow_mixed(n, FAULT_BRANCH);
    const ir_shape *y = tsw_node_output(n, output);
    if (bodies.count != 2 || y->rank == TSW_ANY) return tsw_flow_mixed(n, FAULT_UNSHAPED);
    flow_value given[2];
    for (uint32_t i = 0; i < 2; i++) {
        uint32_t value = n->ir->subgraphs.items[bodies.ids[i]].outputs.ids[output];
        given[i] = flow_of(flow, value);
        if (given[i].kind == FLOW_MIXED) return given[i];
        if (tsw_flow_cut_axes(flow, tsw_shapes_of(n->shapes, value)) != tsw_flow_cut_axes(flow, y))
            return tsw_flow_mixed(n, FAULT_UNSHAPED);
    }
    bool alike = given[0].kind == given[1].kind && given[0].note == given[1].note;
    return alike ? given[0] : tsw_flow_mixed(n, FAULT_UNSHAPED);
}

static void visit(void *context, uint32_t node) {
    ir_flow *flow = context;
    shaped_node n = tsw_node_at(&flow->shapes, node);
    flow_kind most = FLOW_FREE;
    for (uint32_t i = 0; i < n.inputs.count; i++)
        most = TSW_MAX(most, tsw_flow_input(flow, &n, i).kind);
    flow->reads_in_all += 16;
    for (uint32_t i = 0; i < n.outputs.count; i++) {
        uint32_t value = n.outputs.ids[i];
        if (value == TSW_NO_ID) continue;
        // Its formula is read while it is judged.
        flow_value *y = &flow->of[value], found = {.kind = most};
        *y = (flow_value){FLOW_MIXED, .time = ++flow->time, .same_as = TSW_NO_ID};
        if (has_contents_without(flow, tsw_node_output(&n, i), MARK_DATA | MARK_CUT))
            found.kind = FLOW_FREE;
        else if (n.op->traits & TRAIT_RANDOM)
            found = tsw_flow_mixed(&n, FAULT_RANDOM);
        else if (n.op->code == OP_If)
            found = judge_branches(flow, &n, i);
        else if (n.ir->ops.items[node].subgraphs.count)
            found = tsw_flow_mixed(&n, FAULT_UNKNOWN);
        else if (most >= FLOW_FOLLOWS && flow->proof->judge)
            found = n.inputs.count > IR_MOST_NEEDS ? tsw_flow_mixed(&n, FAULT_UNKNOWN)
                                                   : flow->proof->judge(flow, &n, i);
        *y = (flow_value){found.kind, found.fault, found.cause, y->time, TSW_NO_ID, found.note};
    }
}

static void pass(void *context, uint32_t from, uint32_t to) {
    ir_flow *flow = context;
    flow->of[to] = flow_of(flow, from);
    flow->of[to].time = ++flow->time;
    flow->of[to].same_as = from;
}

tsw_status tsw_flow_init(ir_flow *flow, const tsw_ir *ir, const flow_proof *proof,
                         const tsw_allocator *allocator, tsw_error *error) {
    *flow = (ir_flow){.of = TSW_NEW(allocator, flow_value, ir->values.count),
                      .proof = proof,
                      .reads_in_all = READS_IN_ALL,
                      .scanned.value = TSW_NO_ID};
    TSW_TRY(tsw_shapes_init(&flow->shapes, ir, allocator, error));
    if (!flow->of) return tsw_no_memory(error);
    flow->shapes.observer = (ir_observer){visit, pass, flow};
    for (size_t value = 0; value < ir->values.count; value++) flow->of[value].same_as = TSW_NO_ID;
    return TSW_OK;
}

void tsw_flow_release(ir_flow *flow) {
    tsw_free(&flow->shapes.symbols.allocator, flow->of);
    tsw_shapes_release(&flow->shapes);
}
