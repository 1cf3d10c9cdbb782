// Sets a decoder's inputs for the walk in positions.c, and judges its outputs.
//
// A merged decoder has one branch for the first run and another for the rest. The proof is made for
// the second, with a past that may be empty. Then branches.c shows that the first gives the same.
#include <stdio.h>

#include "base/error.h"
#include "graph/edit/proofs/decoder.h"

enum { MOST_POSITIONS = 1 << 28 }; // So that a sum of a few fits 32 bits.

static const char *const causes[] = {
    [FAULT_UNKNOWN] = "is not known to treat each position alike",
    [FAULT_UNSHAPED] = "gives a shape in which the positions cannot be followed",
    [FAULT_ACROSS] = "works across positions",
    [FAULT_LENGTH] = "gives the prompt's length, and a result depends on that",
    [FAULT_ONE_SCALE] = "quantizes all positions with one scale",
    [FAULT_BRANCH] = "branches on the prompt or its length",
    [FAULT_RANDOM] = "draws random numbers",
    [FAULT_LOOKS_AHEAD] = "is not proved to hide later positions from earlier ones",
};

static void set_input(decoder_flow *self, uint32_t index, uint32_t value) {
    static const ir_sym one[] = {SYM_ONE};
    ir_shapes *shapes = &self->flow.shapes;
    const decoder_input *input = &self->inputs[index];
    ir_shape *x = &shapes->of[value];
    self->input_of[value] = index;

    *x = (ir_shape){.dtype = x->dtype, .rank = input->shape.rank};
    for (int32_t axis = 0; axis < x->rank; axis++)
        x->dims[axis] = axis == input->axis ? (input->feed == FEED_PAST   ? self->past
                                               : input->feed == FEED_MASK ? self->total
                                                                          : self->count)
                        : input->shape.dims[axis] >= 0
                            ? tsw_sym_number(&shapes->symbols, input->shape.dims[axis])
                            : tsw_sym_variable(&shapes->symbols, MARK_DATA, 0, INT64_MAX);
    if (x->dtype != TSW_F32 &&
        (input->feed == FEED_ONE || (input->feed == FEED_HAS_PAST && self->past != SYM_ZERO))) {
        x->contents = one;
        x->content_count = 1;
    }
    if (input->axis < 0 || self->past == SYM_ZERO) return;
    self->flow.of[value].kind = FLOW_FOLLOWS;
    if (input->feed == FEED_PAST) self->flow.of[value].note = NOTE_PAST + 2 * index;
}

static tsw_status start(decoder_flow *self, const tsw_ir *ir, bool first_run,
                        const tsw_allocator *allocator, tsw_error *error) {
    static const flow_proof formulas_alone = {.element = tsw_decoder_element};
    tsw_ids inputs = ir->view.subgraphs->inputs;
    TSW_TRY(tsw_flow_init(&self->flow, ir, first_run ? &formulas_alone : &tsw_positions_proof,
                          allocator, error));
    self->input_of = TSW_NEW(allocator, uint32_t, ir->values.count);
    self->appended = TSW_NEW(allocator, bool, inputs.count);
    if (!self->input_of || !self->appended) return tsw_no_memory(error);
    for (size_t value = 0; value < ir->values.count; value++) self->input_of[value] = TSW_NO_ID;
    ir_symbols *s = &self->flow.shapes.symbols;
    self->past = first_run ? SYM_ZERO : tsw_sym_variable(s, MARK_CUT, 0, MOST_POSITIONS);
    self->count = tsw_sym_variable(s, MARK_CUT, 1, MOST_POSITIONS);
    self->total = tsw_sym_add(s, self->past, self->count);
    self->query = tsw_sym_variable(s, MARK_INDEX, 0, 2 * MOST_POSITIONS);
    self->key = tsw_sym_variable(s, MARK_INDEX, 0, 2 * MOST_POSITIONS);
    for (uint32_t i = 0; i < inputs.count; i++) set_input(self, i, inputs.ids[i]);
    return s->failed ? tsw_no_memory(error) : TSW_OK;
}

static void check_output(const decoder_flow *self, uint32_t value, bool right,
                         const char *otherwise, ir_objection *objection) {
    const tsw_ir *ir = self->flow.shapes.ir;
    flow_value y = self->flow.of[value];
    if (*objection->text || (right && y.kind != FLOW_MIXED)) return;
    if (y.kind == FLOW_MIXED)
        *objection = tsw_objection_to(ir, y.cause, causes[y.fault]);
    else
        (void)snprintf(objection->text, sizeof objection->text, "output \"%.80s\" %s",
                       ir->values.items[value].spec.name, otherwise);
}

static tsw_status prove_later_runs(decoder_flow *self, uint32_t logits, ir_objection *objection,
                                   tsw_error *error) {
    ir_shapes *shapes = &self->flow.shapes;
    TSW_TRY(tsw_shapes_infer(shapes, error));
    const ir_shape *y = &shapes->of[logits];
    bool by_position = y->rank >= 2 && y->dims[y->rank - 2] == self->count &&
                       tsw_flow_cut_axes(&self->flow, y) == 1U << (y->rank - 2);
    check_output(self, logits, by_position || self->flow.of[logits].kind != FLOW_FOLLOWS,
                 "has no row for each position", objection);
    for (uint32_t i = 0; i < shapes->ir->view.subgraphs->inputs.count; i++) {
        uint32_t present = self->inputs[i].present;
        if (self->inputs[i].feed == FEED_PAST)
            check_output(self, present, self->flow.of[present].note == NOTE_PAST + 2 * i + 1,
                         "is not its past with the new positions after it", objection);
    }
    return TSW_OK;
}

static tsw_status prove_first_run(decoder_flow *self, uint32_t logits, ir_objection *objection,
                                  tsw_error *error) {
    const ir_shapes *shapes = &self->flow.shapes;
    uint32_t inputs = shapes->ir->view.subgraphs->inputs.count, count = 0, node;
    uint32_t *outputs = TSW_NEW(&shapes->symbols.allocator, uint32_t, (uint64_t)inputs + 1);
    if (!outputs) return tsw_no_memory(error);
    outputs[count++] = logits;
    for (uint32_t i = 0; i < inputs; i++)
        if (self->inputs[i].feed == FEED_PAST) outputs[count++] = self->inputs[i].present;
    tsw_status status = tsw_branches_compare(&self->flow, (tsw_ids){outputs, count}, &node, error);
    tsw_free(&shapes->symbols.allocator, outputs);
    if (!status && node != TSW_NO_ID)
        *objection = tsw_objection_to(
            shapes->ir, node, "is not proved to give the first run what it gives later ones");
    return status;
}

tsw_status tsw_chunks_prove(const tsw_ir *ir, const decoder_input *inputs, uint32_t logits,
                            const tsw_allocator *allocator, chunks_proof *out_proof,
                            tsw_error *error) {
    *out_proof = (chunks_proof){0};
    uint32_t passes = 1;
    for (uint32_t i = 0; i < ir->view.subgraphs->inputs.count; i++)
        if (inputs[i].feed == FEED_HAS_PAST) passes = 2;
    tsw_status status = TSW_OK;
    for (uint32_t first_run = 0; first_run < passes && !status && !*out_proof->objection.text;
         first_run++) {
        decoder_flow self = {.inputs = inputs};
        status = start(&self, ir, first_run, allocator, error);
        if (!status)
            status = (first_run ? prove_first_run : prove_later_runs)(&self, logits,
                                                                      &out_proof->objection, error);
        chunk_conditions *conditions = &out_proof->conditions[first_run];
        *conditions =
            (chunk_conditions){.past = first_run ? SYM_UNKNOWN : self.past, .count = self.count};
        if (!status) status = tsw_forecast_init(&conditions->forecast, &self.flow.shapes, error);
        tsw_free(allocator, self.input_of);
        tsw_free(allocator, self.appended);
        tsw_flow_release(&self.flow);
    }
    return status;
}

void tsw_chunks_release(chunks_proof *proof) {
    for (size_t i = 0; i < TSW_LENGTH(proof->conditions); i++)
        tsw_forecast_release(&proof->conditions[i].forecast);
    *proof = (chunks_proof){0};
}

tsw_status tsw_chunks_check(const chunks_proof *proof, int64_t past, int64_t count,
                            uint32_t *out_node, tsw_error *error) {
    *out_node = TSW_NO_ID;
    if (past > MOST_POSITIONS || count > MOST_POSITIONS)
        return TSW_FAIL(error, TSW_ERR_LIMIT, "a sequence of more than %s positions",
                        TSW_COUNT(MOST_POSITIONS));
    for (int i = 0; i < (past ? 1 : 2) && *out_node == TSW_NO_ID; i++) {
        const chunk_conditions *conditions = &proof->conditions[i];
        const ir_symbols *symbols = &conditions->forecast.symbols;
        if (!conditions->forecast.condition_count) continue;
        int64_t *numbers = TSW_NEW(&symbols->allocator, int64_t, symbols->entries.count);
        if (!numbers) return tsw_no_memory(error);
        for (size_t id = 0; id < symbols->entries.count; id++) numbers[id] = SYM_NO_VALUE;
        numbers[conditions->past] = past;
        numbers[conditions->count] = count;
        tsw_symbols_evaluate(symbols, numbers);
        *out_node = tsw_forecast_culprit(&conditions->forecast, numbers);
        tsw_free(&symbols->allocator, numbers);
    }
    return TSW_OK;
}
