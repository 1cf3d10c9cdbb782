#include "run/row_check.h"

#include <assert.h>
#include <string.h>

#include "base/bytes.h"
#include "base/error.h"
#include "formats/onnx/model.h"
#include "graph/edit/proofs/rows.h"

struct tsw_row_check {
    const tsw_context *context;
    // These three are by input of the graph.
    uint32_t *ports; // TSW_NO_ID for one that cannot be set.
    rows_input *inputs;
    tsw_shape *shapes;
    uint32_t count;
    rows_proof general, special;
    tsw_bytes special_for, current; // What the special proof was given, and what the run is.
    TSW_ARRAY(int64_t) numbers;
};

static void describe_inputs(tsw_row_check *self, const bool *sliced, bool given) {
    const tsw_context *context = self->context;
    for (uint32_t i = 0; i < self->count; i++) {
        uint32_t port = self->ports[i];
        bool is_set = given && port != TSW_NO_ID && context->ports[port].input.dtype;
        self->inputs[i] = (rows_input){port < tsw_registry_count(context->registry) && sliced[port],
                                       is_set ? &context->ports[port].input : NULL};
    }
}

// Whether a proof could be made for more than the model declares.
static bool has_more_to_tell(const tsw_row_check *self) {
    const ir_forecast *forecast = &self->general.forecast;
    for (uint32_t i = 0; i < self->count; i++) {
        if (!self->inputs[i].sliced) return true;
        for (int32_t axis = 1; axis < forecast->inputs[i].rank; axis++)
            if (tsw_sym_marks(&forecast->symbols, forecast->inputs[i].dims[axis])) return true;
    }
    return false;
}

static tsw_status prove_in_general(tsw_row_check *self, const tsw_ir *ir, const bool *sliced,
                                   tsw_error *error) {
    const tsw_context *context = self->context;
    tsw_ids inputs = ir->view.subgraphs->inputs;
    self->count = inputs.count;
    self->ports = TSW_NEW(&context->allocator, uint32_t, self->count);
    self->inputs = TSW_NEW(&context->allocator, rows_input, self->count);
    self->shapes = TSW_NEW(&context->allocator, tsw_shape, self->count);
    if (!self->ports || !self->inputs || !self->shapes) return tsw_no_memory(error);
    for (uint32_t i = 0; i < self->count; i++) {
        self->ports[i] = TSW_NO_ID;
        for (uint32_t port = 0; port < context->port_count; port++)
            if (context->ports[port].is_input &&
                !strcmp(context->ports[port].name, ir->values.items[inputs.ids[i]].spec.name))
                self->ports[i] = port;
    }
    describe_inputs(self, sliced, false);
    TSW_TRY(tsw_rows_prove(ir, self->inputs, &context->allocator, &self->general, error));
    if (!*self->general.objection.text || (self->general.may_yield && has_more_to_tell(self)))
        return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "%s", self->general.objection.text);
}

tsw_status tsw_row_check_create(const tsw_context *context, const bool *sliced,
                                tsw_row_check **out_check, tsw_error *error) {
    tsw_row_check *self = *out_check = TSW_NEW(&context->allocator, tsw_row_check, 1);
    if (!self) return tsw_no_memory(error);
    self->context = context;
    self->special_for.allocator = self->current.allocator = context->allocator;
    tsw_onnx *onnx;
    TSW_TRY(tsw_model_read_graph(context->model, &onnx, error));
    tsw_status status = prove_in_general(self, &onnx->ir, sliced, error);
    tsw_onnx_destroy(onnx);
    return status;
}

void tsw_row_check_destroy(tsw_row_check *check) {
    if (!check) return;
    const tsw_allocator *allocator = &check->context->allocator;
    tsw_forecast_release(&check->general.forecast);
    tsw_forecast_release(&check->special.forecast);
    tsw_bytes_release(&check->special_for);
    tsw_bytes_release(&check->current);
    void *blocks[] = {check->ports, check->inputs, check->shapes, check->numbers.items, check};
    for (size_t i = 0; i < TSW_LENGTH(blocks); i++) tsw_free(allocator, blocks[i]);
}

// Whether a proof holds for `rows` rows and for every smaller number.
static bool holds(tsw_row_check *self, const rows_proof *proof, int64_t rows) {
    const ir_forecast *forecast = &proof->forecast;
    if (*proof->objection.text) return false;
    sym_marks marks = 0;
    for (uint32_t i = 0; i < forecast->condition_count; i++)
        marks |= tsw_sym_marks(&forecast->symbols, forecast->conditions[i].holds);
    for (int64_t slice = marks & MARK_CUT ? 1 : rows; slice <= rows; slice++) {
        for (uint32_t i = 0; i < self->count; i++) {
            rows_input input = self->inputs[i];
            bool pinned = proof == &self->special && !input.sliced;
            self->shapes[i] =
                input.given && !pinned ? input.given->shape : (tsw_shape){.rank = TSW_ANY};
            if (input.sliced) self->shapes[i].dims[0] = slice;
            // The general proof takes such an input to be sliced too.
            else if (!pinned &&
                     tsw_sym_marks(&forecast->symbols, forecast->inputs[i].dims[0]) == MARK_CUT)
                return false;
        }
        if (!tsw_forecast_evaluate(forecast, self->shapes, self->numbers.items)) return false;
    }
    return true;
}

static tsw_status reserve_numbers(tsw_row_check *self, const rows_proof *proof, tsw_error *error) {
    size_t count = proof->forecast.symbols.entries.count;
    return TSW_RESERVE(&self->context->allocator, self->numbers, count) ? TSW_OK
                                                                        : tsw_no_memory(error);
}

// Writes down all that a special proof depends on.
static tsw_status note_inputs(tsw_row_check *self, tsw_error *error) {
    self->current.size = 0;
    for (uint32_t i = 0; i < self->count; i++) {
        rows_input input = self->inputs[i];
        int64_t numbers[1 + TSW_MAX_RANK] = {input.given ? input.given->shape.rank : TSW_ANY};
        for (int32_t axis = 0; axis < numbers[0]; axis++)
            numbers[1 + axis] = !axis && input.sliced ? TSW_ANY : input.given->shape.dims[axis];
        tsw_bytes_append(&self->current, numbers, sizeof numbers);
        if (input.given && tsw_rows_reads_elements(input))
            tsw_bytes_append(&self->current, tsw_span_address(input.given->storage),
                             (size_t)tsw_tensor_bytes(input.given));
    }
    return tsw_bytes_status(&self->current, error);
}

static tsw_status prove_for_inputs(tsw_row_check *self, const tsw_ir *ir, int64_t rows,
                                   tsw_error *error) {
    rows_proof *proof = &self->special;
    self->special_for.size = 0;
    tsw_forecast_release(&proof->forecast);
    TSW_TRY(tsw_rows_prove(ir, self->inputs, &self->context->allocator, proof, error));
    TSW_TRY(reserve_numbers(self, proof, error));
    if (holds(self, proof, rows)) {
        tsw_bytes earlier = self->special_for;
        self->special_for = self->current;
        self->current = earlier;
        return TSW_OK;
    }
    if (*proof->objection.text)
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "%s", proof->objection.text);
    uint32_t node = tsw_forecast_culprit(&proof->forecast, self->numbers.items);
    assert(node != TSW_NO_ID); // The proof was made for these shapes.
    return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "%s",
                    tsw_objection_to(ir, node, "does not treat every number of rows alike").text);
}

tsw_status tsw_row_check_inputs(tsw_row_check *check, const bool *sliced, int64_t rows,
                                tsw_error *error) {
    describe_inputs(check, sliced, true);
    TSW_TRY(reserve_numbers(check, &check->general, error));
    if (holds(check, &check->general, rows)) return TSW_OK;
    TSW_TRY(note_inputs(check, error));
    size_t size = check->current.size;
    if (size == check->special_for.size &&
        !memcmp(check->current.data, check->special_for.data, size) &&
        holds(check, &check->special, rows))
        return TSW_OK;
    tsw_onnx *onnx;
    TSW_TRY(tsw_model_read_graph(check->context->model, &onnx, error));
    tsw_status status = prove_for_inputs(check, &onnx->ir, rows, error);
    tsw_onnx_destroy(onnx);
    return status;
}
