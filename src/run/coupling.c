#include "run/coupling.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "formats/onnx/model.h"

enum { UNKNOWN = TSW_ANY, MAX_DEPTH = 2 * TSW_ONNX_MAX_NESTING };

typedef struct fact {
    bool has_rows; // Its elements, and not just its shape, depend on the batch.
    int8_t axis;   // That the rows lie along, or UNKNOWN.
    int8_t rank;   // Or UNKNOWN.
} fact;

static const fact lost = {false, UNKNOWN, UNKNOWN};

typedef struct row_walk {
    const tsw_ir *ir;
    const tsw_graph *graph;
    fact *facts;
    bool *visited; // For each subgraph.
} row_walk;

static fact input(const row_walk *self, uint32_t op, uint32_t index) {
    uint32_t value = tsw_ir_input(self->ir, op, index);
    return value == TSW_NO_ID ? (fact){false, UNKNOWN, 0} : self->facts[value];
}

// An axis counted from the front, or UNKNOWN.
static int64_t from_front(int64_t axis, fact x) {
    if (axis >= 0) return axis;
    return x.rank == UNKNOWN || axis < -x.rank ? UNKNOWN : axis + x.rank;
}

// Whether the operator's axes include the row axis. With none given, it takes them all.
static bool folds_rows(const row_walk *self, uint32_t op) {
    fact x = input(self, op, 0);
    int64_t axes[TSW_MAX_RANK], count = tsw_ir_axes(self->ir, op, axes, TSW_MAX_RANK);
    for (int64_t i = 0; i < count && count <= TSW_MAX_RANK; i++)
        if (x.axis != UNKNOWN && from_front(axes[i], x) == x.axis) return true;
    return count == 0 && !tsw_ir_attribute_int(self->ir, op, "noop_with_empty_axes", 0);
}

// Whether the row axis is `axis` or, with `onward`, any axis from that one on.
static bool is_row_axis(fact x, int64_t axis, bool onward) {
    axis = from_front(axis, x);
    return x.axis != UNKNOWN && axis != UNKNOWN && (onward ? axis <= x.axis : axis == x.axis);
}

static bool works_across_rows(const row_walk *self, uint32_t op) {
    enum { ONE_AXIS_SOFTMAX_OPSET = 13 };
    const tsw_ir *ir = self->ir;
    fact x = input(self, op, 0);
    switch (tsw_ir_operator(ir, op)->rule) {
    case AXES_REDUCE:
    case AXES_CUMULATIVE: return folds_rows(self, op);
    case AXES_SOFTMAX:
        return ir->opset < ONE_AXIS_SOFTMAX_OPSET
                   ? is_row_axis(x, tsw_ir_attribute_int(ir, op, "axis", 1), true)
                   : is_row_axis(x, tsw_ir_axis(ir, op), false);
    case AXES_ONWARD: return is_row_axis(x, tsw_ir_axis(ir, op), true);
    case AXES_ALONG:
    case AXES_ARG_REDUCE: return is_row_axis(x, tsw_ir_axis(ir, op), false);
    case AXES_RECURRENT: return x.axis == tsw_ir_attribute_int(ir, op, "layout", 0);
    default: return false;
    }
}

// How the operator mixes rows, or NULL if it is not known to.
static const char *coupling(const row_walk *self, uint32_t op) {
    const tsw_ir *ir = self->ir;
    if (!input(self, op, 0).has_rows) return NULL;
    if (tsw_ir_has(ir, op, TRAIT_ONE_SCALE))
        return "quantizes dynamically, with one scale for all rows";
    if (tsw_ir_is(ir, op, OP_If)) return "takes one branch for all rows";
    if (tsw_ir_is(ir, op, OP_BatchNormalization) &&
        tsw_ir_attribute_int(ir, op, "training_mode", 0))
        return "normalizes by the statistics of the batch";
    return works_across_rows(self, op) ? "works across rows" : NULL;
}

static fact after_broadcast(const row_walk *self, uint32_t op) {
    fact result = {false, UNKNOWN, 0};
    int from_back = UNKNOWN;
    for (uint32_t i = 0; i < self->graph->ops[op].inputs.count; i++) {
        fact x = input(self, op, i);
        if (x.rank == UNKNOWN) return lost;
        result.rank = TSW_MAX(result.rank, x.rank);
        if (x.axis != UNKNOWN) from_back = x.rank - x.axis;
    }
    if (from_back != UNKNOWN) result.axis = (int8_t)(result.rank - from_back);
    return result;
}

static fact after_transpose(const row_walk *self, uint32_t op) {
    fact x = input(self, op, 0);
    int64_t order[TSW_MAX_RANK];
    int64_t count = tsw_ir_attribute_ints(self->ir, op, "perm", order, TSW_MAX_RANK);
    for (int64_t i = 0; x.axis != UNKNOWN && i < count && count <= TSW_MAX_RANK; i++)
        if (order[i] == x.axis) return (fact){true, (int8_t)i, x.rank};
    return lost;
}

// The row axis and rank of the first output, where they are simple to tell.
static fact follow(const row_walk *self, uint32_t op) {
    const tsw_ir *ir = self->ir;
    fact x = input(self, op, 0), y = input(self, op, 1);
    switch (tsw_ir_operator(ir, op)->rule) {
    case AXES_POINTWISE:
    case AXES_ALONG:
    case AXES_ONWARD:
    case AXES_SOFTMAX:
    case AXES_CUMULATIVE:
    case AXES_CHANNELS:
    case AXES_CONV:
    case AXES_POOL:
    case AXES_CONCAT:
    case AXES_SLICE:
    case AXES_PAD:
    case AXES_RESIZE: return x;
    case AXES_BROADCAST: return after_broadcast(self, op);
    case AXES_TRANSPOSE: return after_transpose(self, op);
    case AXES_REDUCE: return tsw_ir_attribute_int(ir, op, "keepdims", 1) ? x : lost;
    case AXES_MATMUL: return x.axis == 0 && x.rank >= 2 && y.rank == 2 ? x : lost;
    case AXES_GEMM: return x.axis == 0 && !tsw_ir_attribute_int(ir, op, "transA", 0) ? x : lost;
    case AXES_RESHAPE:
        return x.axis == 0 && tsw_ir_is(ir, op, OP_Flatten) && tsw_ir_axis(ir, op) > 0
                   ? (fact){true, 0, 2}
                   : lost;
    case AXES_GATHER:
        return !x.has_rows && x.rank > 0 && y.rank != UNKNOWN && x.rank + y.rank <= TSW_MAX_RANK &&
                       tsw_ir_axis(ir, op) == 0
                   ? (fact){true, y.axis, (int8_t)(x.rank + y.rank - 1)}
                   : lost;
    default: return lost;
    }
}

static bool any_has_rows(const row_walk *self, tsw_ids values) {
    for (uint32_t i = 0; i < values.count; i++)
        if (values.ids[i] != TSW_NO_ID && self->facts[values.ids[i]].has_rows) return true;
    return false;
}

static void mark(const row_walk *self, tsw_ids values) {
    for (uint32_t i = 0; i < values.count; i++)
        if (values.ids[i] != TSW_NO_ID) self->facts[values.ids[i]].has_rows = true;
}

static tsw_status visit(const row_walk *self, uint32_t subgraph, int depth, tsw_error *error) {
    const tsw_subgraph *body = &self->graph->subgraphs[subgraph];
    if (self->visited[subgraph]) return TSW_OK;
    if (depth > MAX_DEPTH)
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "its functions nest too deeply to check");
    self->visited[subgraph] = true;
    if (depth) mark(self, body->inputs);
    for (uint32_t id = body->first_op; id < body->first_op + body->op_count; id++) {
        const tsw_op *op = &self->graph->ops[id];
        if (tsw_ir_has(self->ir, id, TRAIT_SHAPE_ONLY)) continue;
        if (!any_has_rows(self, op->inputs) &&
            !any_has_rows(self, self->ir->nodes.items[id].shown.outer_reads))
            continue;
        const char *cause = coupling(self, id);
        if (cause) {
            bool named = op->name && *op->name;
            return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "%s%s%s%s %s", op->type, named ? " \"" : "",
                            named ? op->name : "", named ? "\"" : "", cause);
        }
        for (uint32_t i = 0; i < op->subgraphs.count; i++)
            TSW_TRY(visit(self, op->subgraphs.ids[i], depth + 1, error));
        if (op->outputs.count && op->outputs.ids[0] != TSW_NO_ID)
            self->facts[op->outputs.ids[0]] = follow(self, id);
        mark(self, op->outputs);
    }
    return TSW_OK;
}

tsw_status tsw_coupling_check(const tsw_onnx *onnx, tsw_ids inputs, const tsw_allocator *allocator,
                              tsw_error *error) {
    const tsw_graph *graph = tsw_onnx_graph(onnx);
    row_walk self = {&onnx->ir, graph, TSW_NEW(allocator, fact, graph->value_count),
                     TSW_NEW(allocator, bool, graph->subgraph_count)};
    tsw_status status = self.facts && self.visited ? TSW_OK : tsw_no_memory(error);
    if (status == TSW_OK) {
        for (uint32_t i = 0; i < graph->value_count; i++)
            self.facts[i] = (fact){false, UNKNOWN, (int8_t)graph->values[i].spec.rank};
        mark(&self, inputs);
        for (uint32_t i = 0; i < inputs.count; i++) self.facts[inputs.ids[i]].axis = 0;
        status = visit(&self, 0, 0, error);
    }
    tsw_free(allocator, self.facts);
    tsw_free(allocator, self.visited);
    return status;
}
