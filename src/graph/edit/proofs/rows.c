// A value that follows the batch has one cut axis, of extent outer * batch * inner, with the rows
// in the middle. A Reshape can leave them there, as when [tokens, batch, width] becomes a matrix.
// The value's note is `outer`, and an output must have the rows outermost.
#include "graph/edit/proofs/rows.h"

#include <stdio.h>

#include "base/error.h"

typedef struct rows_flow {
    ir_flow flow; // First, so that one pointer is both.
    ir_sym batch;
    ir_sym row; // The index whose formula is being read.
} rows_flow;

static const char *const causes[] = {
    [FAULT_UNKNOWN] = "is not known to treat each row by itself",
    [FAULT_UNSHAPED] = "gives a shape in which the rows cannot be followed",
    [FAULT_ACROSS] = "works across rows",
    [FAULT_LENGTH] = "counts the rows, and a result depends on that",
    [FAULT_ONE_SCALE] = "quantizes dynamically, with one scale for all rows",
    [FAULT_BRANCH] = "takes one branch for all rows",
    [FAULT_RANDOM] = "draws random numbers, which slices would draw otherwise",
};

// The only cut axis, if its extent is a multiple of the batch. Otherwise -1.
static int32_t row_axis(rows_flow *self, const ir_shape *shape, ir_sym *out_each) {
    uint32_t axes = tsw_flow_cut_axes(&self->flow, shape);
    if (!axes || axes & (axes - 1)) return -1;
    int32_t axis = __builtin_ctz(axes);
    *out_each = tsw_sym_divide(&self->flow.shapes.symbols, shape->dims[axis], self->batch);
    return tsw_sym_marks(&self->flow.shapes.symbols, *out_each) & (MARK_CUT | MARK_DATA) ? -1
                                                                                         : axis;
}

// A view keeps the number of runs that each row's elements lie in.
static ir_sym outer_after_view(rows_flow *self, const shaped_node *n, int32_t axis, ir_sym each) {
    const ir_shape *x = tsw_node_input(n, 0);
    flow_value from = tsw_flow_input(&self->flow, n, 0);
    if (from.kind != FLOW_FOLLOWS || !tsw_flow_only_shapes(&self->flow, n, 1)) return SYM_UNKNOWN;
    ir_sym unused, before = tsw_shapes_product(n->shapes, x, 0, row_axis(self, x, &unused));
    ir_sym outer = tsw_sym_divide(n->symbols, tsw_sym_mul(n->symbols, from.note, before),
                                  tsw_shapes_product(n->shapes, tsw_node_output(n, 0), 0, axis));
    return tsw_sym_divide(n->symbols, each, outer) ? outer : SYM_UNKNOWN;
}

static ir_sym common_outer(const rows_flow *self, const shaped_node *n) {
    ir_sym outer = SYM_UNKNOWN;
    for (uint32_t i = 0; i < n->inputs.count; i++) {
        flow_value x = tsw_flow_input(&self->flow, n, i);
        if (x.kind != FLOW_FOLLOWS) continue;
        if (outer && outer != x.note) return SYM_UNKNOWN;
        outer = x.note;
    }
    return outer ? outer : SYM_ONE;
}

// Exporters number the rows only to pick from each its own elements.
static bool follows_by_formula(rows_flow *self, uint32_t value, int32_t along) {
    ir_flow *flow = &self->flow;
    const ir_shape *y = &flow->shapes.of[value];
    ir_sym index[TSW_MAX_RANK] = {0};
    for (int32_t axis = 0; axis < y->rank; axis++)
        index[axis] = tsw_flow_any_index(flow, y->dims[axis], axis == along ? MARK_CUT : 0);
    self->row = index[along];
    ir_sym element = tsw_flow_formula(flow, value, index);
    flow->shapes.symbols.fact_count = 0;
    return !(tsw_sym_marks(&flow->shapes.symbols, element) & (MARK_CUT | MARK_DATA));
}

// A formula may read its own row, and no other.
static ir_sym place(ir_flow *flow, ir_sym extent, ir_sym index) {
    const rows_flow *self = (const rows_flow *)flow;
    return extent == self->batch && index == self->row ? SYM_ZERO : SYM_UNKNOWN;
}

static flow_value judge(ir_flow *flow, const shaped_node *n, uint32_t output) {
    rows_flow *self = (rows_flow *)flow;
    ir_sym each = SYM_UNKNOWN;
    int32_t axis = row_axis(self, tsw_node_output(n, output), &each);
    flow_value found = tsw_flow_by_rules(flow, n, output, NULL, 0);
    ir_sym outer = axis < 0                      ? SYM_UNKNOWN
                   : n->op->rule == AXES_RESHAPE ? outer_after_view(self, n, axis, each)
                   : found.kind == FLOW_FOLLOWS  ? common_outer(self, n)
                                                 : SYM_UNKNOWN;
    if (!outer && each == SYM_ONE && follows_by_formula(self, n->outputs.ids[output], axis))
        outer = SYM_ONE;
    if (outer) return (flow_value){FLOW_FOLLOWS, .note = outer};
    return found.kind == FLOW_MIXED ? found : tsw_flow_mixed(n, FAULT_ACROSS);
}

bool tsw_rows_reads_elements(rows_input input) {
    const tsw_tensor *given = input.given;
    return given && !input.sliced && tsw_tensor_element_count(given) <= IR_MOST_CONTENTS &&
           (given->dtype == TSW_I64 || given->dtype == TSW_I32 || given->dtype == TSW_BOOL);
}

static bool set_input(rows_flow *self, uint32_t value, rows_input input) {
    ir_shapes *shapes = &self->flow.shapes;
    ir_shape *x = &shapes->of[value];
    if (input.given) {
        *x = (ir_shape){.dtype = input.given->dtype, .rank = input.given->shape.rank};
        for (int32_t axis = 0; axis < x->rank; axis++)
            x->dims[axis] = tsw_sym_number(&shapes->symbols, input.given->shape.dims[axis]);
    }
    if (input.sliced && x->rank > 0) {
        x->dims[0] = self->batch;
        self->flow.of[value].kind = FLOW_FOLLOWS;
        self->flow.of[value].note = SYM_ONE;
    }
    if (!tsw_rows_reads_elements(input)) return true;
    ir_sym *contents = tsw_region_alloc(&shapes->region, IR_MOST_CONTENTS, sizeof *contents);
    x->contents = contents;
    x->content_count = (uint32_t)tsw_tensor_element_count(input.given);
    for (uint32_t i = 0; contents && i < x->content_count; i++)
        contents[i] = tsw_element_of_bytes(&shapes->symbols, x->dtype,
                                           tsw_span_address(input.given->storage), i);
    return contents;
}

static void check_output(rows_flow *self, uint32_t value, rows_proof *proof) {
    const tsw_ir *ir = self->flow.shapes.ir;
    flow_value y = self->flow.of[value];
    if (y.kind == FLOW_MIXED) {
        proof->objection = tsw_objection_to(ir, y.cause, causes[y.fault]);
        proof->may_yield = y.fault == FAULT_UNSHAPED;
        return;
    }
    uint32_t node = tsw_ir_producer(ir, value);
    bool has_rows = y.kind == FLOW_FOLLOWS && y.note == SYM_ONE &&
                    tsw_flow_cut_axes(&self->flow, &self->flow.shapes.of[value]) == 1;
    // An output that repeats an input is not put together from slices.
    if (has_rows || ir->value_details.items[value].is_input) return;
    char cause[120];
    (void)snprintf(cause, sizeof cause, "gives output \"%.60s\", which is not made of rows",
                   ir->values.items[value].spec.name);
    if (node != TSW_NO_ID)
        proof->objection = tsw_objection_to(ir, node, cause);
    else
        (void)snprintf(proof->objection.text, sizeof proof->objection.text, "a constant %s", cause);
}

static tsw_status prove(rows_flow *self, const rows_input *inputs, rows_proof *proof,
                        tsw_error *error) {
    ir_shapes *shapes = &self->flow.shapes;
    const tsw_subgraph *graph = shapes->ir->view.subgraphs;
    self->batch = tsw_sym_variable(&shapes->symbols, MARK_CUT, 1, INT64_MAX);
    for (uint32_t i = 0; i < graph->inputs.count; i++)
        if (!set_input(self, graph->inputs.ids[i], inputs[i])) return tsw_no_memory(error);
    TSW_TRY(tsw_shapes_infer(shapes, error));
    for (uint32_t i = 0; i < graph->outputs.count && !*proof->objection.text; i++)
        check_output(self, graph->outputs.ids[i], proof);
    return tsw_forecast_init(&proof->forecast, shapes, error);
}

tsw_status tsw_rows_prove(const tsw_ir *ir, const rows_input *inputs,
                          const tsw_allocator *allocator, rows_proof *out_proof, tsw_error *error) {
    static const flow_proof hooks = {.judge = judge, .place = place};
    rows_flow self;
    *out_proof = (rows_proof){0};
    tsw_status status = tsw_flow_init(&self.flow, ir, &hooks, allocator, error);
    if (!status) status = prove(&self, inputs, out_proof, error);
    tsw_flow_release(&self.flow);
    return status;
}
