#include "run/coupling.h"

#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"

enum { UNKNOWN = TSW_ANY, MAX_DEPTH = 2 * TSW_ONNX_MAX_NESTING };

typedef struct fact {
    bool has_rows; // Its elements, and not just its shape, depend on the batch.
    int8_t axis;   // That the rows lie along, or UNKNOWN.
    int8_t rank;   // Or UNKNOWN.
} fact;

typedef struct walk {
    const tsw_onnx *onnx;
    const tsw_graph *graph;
    fact *facts;
    bool *visited; // For each subgraph.
} walk;

static const char same_shape[] =
    "Abs Cast Celu Clip Cos CumSum Dropout Elu Erf Exp FastGelu Gelu HardSigmoid HardSwish Hardmax "
    "Identity LeakyRelu Log LogSoftmax Mish Neg Not Reciprocal Relu Selu Sigmoid Sign Sin Softmax "
    "Softplus Sqrt Tanh QuantizeLinear DequantizeLinear LayerNormalization RMSNormalization "
    "LpNormalization";
static const char same_axes[] =
    "AveragePool BatchNormalization Concat Conv ConvTranspose GlobalAveragePool GlobalMaxPool "
    "GroupNormalization InstanceNormalization LRN MaxPool Pad Resize Slice Split";
static const char broadcasting[] =
    "Add And Div Equal Greater Less Max Mean Min Mul Or PRelu Pow Sub Sum Where";
static const char reductions[] = "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax "
                                 "ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare";

static fact input(const walk *self, uint32_t op, uint32_t index) {
    tsw_ids inputs = self->graph->ops[op].inputs;
    bool given = index < inputs.count && inputs.ids[index] != TSW_NO_ID;
    return given ? self->facts[inputs.ids[index]] : (fact){false, UNKNOWN, 0};
}

// An axis counted from the front, or UNKNOWN.
static int64_t from_front(int64_t axis, fact x) {
    if (axis >= 0) return axis;
    return x.rank == UNKNOWN || axis < -x.rank ? UNKNOWN : axis + x.rank;
}

typedef struct axes {
    int64_t items[TSW_MAX_RANK];
    int64_t count; // Zero if none are given; negative if only a run would tell.
} axes;

// From the attribute "axes" or, in later opsets, the second input.
static axes read_axes(const walk *self, uint32_t op) {
    axes found;
    tsw_ids inputs = self->graph->ops[op].inputs;
    if (inputs.count > 1 && inputs.ids[1] != TSW_NO_ID)
        found.count = tsw_onnx_constant_ints(self->onnx, inputs.ids[1], found.items, TSW_MAX_RANK);
    else if ((found.count =
                  tsw_onnx_attribute_ints(self->onnx, op, "axes", found.items, TSW_MAX_RANK)) < 0)
        found.count = 0;
    if (found.count > TSW_MAX_RANK) found.count = -1;
    return found;
}

static bool has_row_axis(const axes *list, fact x) {
    for (int64_t i = 0; i < list->count; i++)
        if (x.axis != UNKNOWN && from_front(list->items[i], x) == x.axis) return true;
    return false;
}

// Whether the operator works along the row axis, as its attribute "axis" or, with `onward`, as any
// axis from that one on.
static bool works_along_rows(const walk *self, uint32_t op, int64_t fallback, bool onward) {
    fact x = input(self, op, 0);
    int64_t axis = from_front(tsw_onnx_attribute_int(self->onnx, op, "axis", fallback), x);
    return x.axis != UNKNOWN && axis != UNKNOWN && (onward ? axis <= x.axis : axis == x.axis);
}

// How the operator mixes rows, or NULL if it is not known to.
static const char *coupling(const walk *self, uint32_t op) {
    const tsw_onnx *onnx = self->onnx;
    fact x = input(self, op, 0);
    if (!x.has_rows) return NULL;
    if (tsw_onnx_op_is(onnx, op, "DynamicQuantizeLinear DynamicQuantizeMatMul DynamicQuantizeLSTM"))
        return "quantizes dynamically, with one scale for all rows";
    if (tsw_onnx_op_is(onnx, op, "If")) return "takes one branch for all rows";
    if (tsw_onnx_op_is(onnx, op, "BatchNormalization") &&
        tsw_onnx_attribute_int(onnx, op, "training_mode", 0))
        return "normalizes by the statistics of the batch";

    bool mixes = false;
    if (tsw_onnx_op_is(onnx, op, reductions) || tsw_onnx_op_is(onnx, op, "CumSum")) {
        axes list = read_axes(self, op);
        mixes = has_row_axis(&list, x) ||
                (list.count == 0 && !tsw_onnx_attribute_int(onnx, op, "noop_with_empty_axes", 0));
    } else if (tsw_onnx_op_is(onnx, op, "Softmax LogSoftmax Hardmax")) {
        bool old = tsw_onnx_get_info(onnx)->opset < 13;
        mixes = works_along_rows(self, op, old ? 1 : -1, old);
    } else if (tsw_onnx_op_is(onnx, op, "LayerNormalization RMSNormalization")) {
        mixes = works_along_rows(self, op, -1, true);
    } else if (tsw_onnx_op_is(onnx, op, "TopK LpNormalization")) {
        mixes = works_along_rows(self, op, -1, false);
    } else if (tsw_onnx_op_is(onnx, op, "ArgMax ArgMin")) {
        mixes = works_along_rows(self, op, 0, false);
    } else if (tsw_onnx_op_is(onnx, op, "LSTM GRU RNN")) {
        mixes = x.axis == tsw_onnx_attribute_int(onnx, op, "layout", 0);
    }
    return mixes ? "works across rows" : NULL;
}

static fact after_broadcast(const walk *self, uint32_t op) {
    fact result = {false, UNKNOWN, 0};
    int from_back = UNKNOWN;
    for (uint32_t i = 0; i < self->graph->ops[op].inputs.count; i++) {
        fact x = input(self, op, i);
        if (x.rank == UNKNOWN) return (fact){false, UNKNOWN, UNKNOWN};
        result.rank = TSW_MAX(result.rank, x.rank);
        if (x.axis != UNKNOWN) from_back = x.rank - x.axis;
    }
    if (from_back != UNKNOWN) result.axis = (int8_t)(result.rank - from_back);
    return result;
}

// The row axis and rank of the first output, where they are simple to tell.
static fact follow(const walk *self, uint32_t op) {
    const tsw_onnx *onnx = self->onnx;
    fact x = input(self, op, 0), y = input(self, op, 1);
    if (tsw_onnx_op_is(onnx, op, same_shape) || tsw_onnx_op_is(onnx, op, same_axes)) return x;
    if (tsw_onnx_op_is(onnx, op, broadcasting)) return after_broadcast(self, op);
    if (tsw_onnx_op_is(onnx, op, reductions) && tsw_onnx_attribute_int(onnx, op, "keepdims", 1))
        return x;
    if (x.axis == 0) {
        if (tsw_onnx_op_is(onnx, op, "MatMul") && x.rank >= 2 && y.rank == 2) return x;
        if (tsw_onnx_op_is(onnx, op, "Gemm") && !tsw_onnx_attribute_int(onnx, op, "transA", 0))
            return x;
        if (tsw_onnx_op_is(onnx, op, "Flatten") && tsw_onnx_attribute_int(onnx, op, "axis", 1) > 0)
            return (fact){true, 0, 2};
    }
    if (tsw_onnx_op_is(onnx, op, "Gather") && !x.has_rows && x.rank > 0 && y.rank != UNKNOWN &&
        x.rank + y.rank <= TSW_MAX_RANK && tsw_onnx_attribute_int(onnx, op, "axis", 0) == 0)
        return (fact){true, y.axis, (int8_t)(x.rank + y.rank - 1)};
    if (tsw_onnx_op_is(onnx, op, "Transpose") && x.axis != UNKNOWN) {
        int64_t order[TSW_MAX_RANK];
        int64_t count = tsw_onnx_attribute_ints(onnx, op, "perm", order, TSW_MAX_RANK);
        for (int64_t i = 0; i < count && count <= TSW_MAX_RANK; i++)
            if (order[i] == x.axis) return (fact){true, (int8_t)i, x.rank};
    }
    return (fact){false, UNKNOWN, UNKNOWN};
}

static bool any_has_rows(const walk *self, tsw_ids values) {
    for (uint32_t i = 0; i < values.count; i++)
        if (values.ids[i] != TSW_NO_ID && self->facts[values.ids[i]].has_rows) return true;
    return false;
}

static void mark(const walk *self, tsw_ids values) {
    for (uint32_t i = 0; i < values.count; i++)
        if (values.ids[i] != TSW_NO_ID) self->facts[values.ids[i]].has_rows = true;
}

static tsw_status visit(const walk *self, uint32_t subgraph, int depth, tsw_error *error) {
    const tsw_subgraph *body = &self->graph->subgraphs[subgraph];
    if (self->visited[subgraph]) return TSW_OK;
    if (depth > MAX_DEPTH)
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "its functions nest too deeply to check");
    self->visited[subgraph] = true;
    if (depth) mark(self, body->inputs);
    for (uint32_t id = body->first_op; id < body->first_op + body->op_count; id++) {
        const tsw_op *op = &self->graph->ops[id];
        if (tsw_onnx_op_is(self->onnx, id, "Shape Size")) continue;
        if (!any_has_rows(self, op->inputs) &&
            !any_has_rows(self, tsw_onnx_get_node(self->onnx, id)->outer_reads))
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
    walk self = {onnx, graph, TSW_NEW(allocator, fact, graph->value_count),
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
