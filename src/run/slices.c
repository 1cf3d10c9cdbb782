// Runs a batch in slices of rows, and puts the outputs together.
#include "base/arith.h"
#include "base/error.h"
#include "registry/registry.h"
#include "run/slicer.h"
#include "system/clock.h"

static tsw_status execute(tsw_context *context, tsw_error *error) {
    TSW_TRY(tsw_context_bind(context, error));
    tsw_status status = tsw_context_run_engine(context, error);
    tsw_loaded_discard_tables(context->model->loaded);
    return status;
}

static tsw_status stage_rows(const tsw_slicer *self, int64_t first, int64_t rows,
                             tsw_error *error) {
    tsw_context *context = self->context;
    tsw_context_stage(context);
    for (uint32_t id = 0; id < self->count; id++)
        if (self->sliced[id])
            TSW_TRY(tsw_tensor_slice(&context->ports[id].input, first, rows, &context->tensors[id],
                                     error));
    return TSW_OK;
}

tsw_status tsw_slicer_try_rows(const tsw_slicer *self, int64_t rows, tsw_error *error) {
    TSW_TRY(stage_rows(self, 0, rows, error));
    tsw_status status = execute(self->context, error);
    if (status != TSW_ERR_ENGINE) return status;
    return TSW_FAIL_IN(error, status, "with %s = %" PRId64, self->name, rows);
}

// Whether output `id` is put together from the slices. Any other repeats an input.
static bool is_gathered(const tsw_slicer *self, uint32_t id) {
    return !self->context->ports[id].is_input;
}

// The shape that an output has for `rows` rows.
static tsw_shape shape_for(const tsw_slicer *self, uint32_t id, int64_t rows) {
    tsw_shape shape = self->columns[id].shape;
    if (!TSW_MUL(shape.dims[0], rows, &shape.dims[0])) shape.dims[0] = INT64_MAX;
    return shape;
}

static tsw_status check_shape(const tsw_slicer *self, uint32_t id, const tsw_tensor *found,
                              int64_t rows, tsw_error *error) {
    tsw_shape expected = shape_for(self, id, rows);
    if (expected.rank > 0 && tsw_shape_equal(&expected, &found->shape)) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                    "cannot split \"%s\": output \"%s\" is not made of rows: it is %s for one row "
                    "and %s for %s",
                    self->name, self->context->ports[id].name,
                    tsw_shape_format(&self->columns[id].shape).text,
                    tsw_shape_format(&found->shape).text, rows == 1 ? "another" : TSW_COUNT(rows));
}

static tsw_status part_of_output(const tsw_slicer *self, uint32_t id, int64_t first, int64_t rows,
                                 tsw_tensor *out_view, tsw_error *error) {
    int64_t each = self->columns[id].shape.dims[0];
    return tsw_tensor_slice(&self->context->ports[id].output, first * each, rows * each, out_view,
                            error);
}

// Copies into the whole outputs whatever the engine did not write there.
static tsw_status gather(const tsw_slicer *self, int64_t first, int64_t rows, bool all,
                         tsw_error *error) {
    for (uint32_t id = 0; id < self->count; id++) {
        if (!is_gathered(self, id) || (self->columns[id].in_place && !all)) continue;
        tsw_tensor part;
        TSW_TRY(check_shape(self, id, &self->context->tensors[id], rows, error));
        TSW_TRY(part_of_output(self, id, first, rows, &part, error));
        TSW_TRY(tsw_tensor_copy(&part, &self->context->tensors[id], error));
    }
    return TSW_OK;
}

static tsw_status run_slice(const tsw_slicer *self, int64_t first, int64_t rows, tsw_error *error) {
    TSW_TRY(stage_rows(self, first, rows, error));
    for (uint32_t id = 0; id < self->count; id++)
        if (self->columns[id].in_place)
            TSW_TRY(part_of_output(self, id, first, rows, &self->context->tensors[id], error));
    tsw_status status = execute(self->context, error);
    if (status == TSW_ERR_ENGINE)
        return TSW_FAIL_IN(error, status, "in the slice of \"%s\" from row %" PRId64, self->name,
                           first);
    TSW_TRY(status);
    return gather(self, first, rows, false, error);
}

// An output can be bound only if its declared shape, which may be wrong, allows every slice's.
static bool can_bind(const tsw_slicer *self, uint32_t id) {
    const tsw_context *context = self->context;
    tsw_engine_tensor about;
    context->engine->ops->describe(context->engine, context->ports[id].engine_index, &about);
    const tsw_spec *declared = &tsw_registry_template_of(context->registry, id)->spec;
    for (int64_t rows = 1; rows <= 2; rows++) {
        tsw_shape shape = shape_for(self, id, rows);
        if (tsw_spec_admits(declared, &shape, NULL) || tsw_spec_admits(&about.spec, &shape, NULL))
            return false;
    }
    return true;
}

// Runs the first row, to learn what a row needs and what it gives.
static tsw_status measure(tsw_slicer *self, tsw_error *error) {
    tsw_context_start_afresh(self->context);
    TSW_TRY(tsw_slicer_try_rows(self, 1, error));
    for (uint32_t id = 0; id < self->count; id++) {
        if (!is_gathered(self, id)) continue;
        self->columns[id].shape = self->context->tensors[id].shape;

        self->columns[id].in_place = can_bind(self, id);
    }
    self->measured = true;
    self->measured_bytes = TSW_MAX(tsw_slicer_planned_bytes(self), 1);
    self->search = (tsw_slice_search){0};
    return TSW_OK;
}

// Allocates the whole outputs, if the budget also has room for one row.
static tsw_status allocate_outputs(const tsw_slicer *self, uint64_t *out_bytes, tsw_error *error) {
    tsw_context *context = self->context;
    *out_bytes = 0;
    for (uint32_t id = 0; id < self->count; id++) {
        if (!is_gathered(self, id)) continue;
        tsw_shape shape = shape_for(self, id, self->total_rows);
        uint64_t bytes;
        TSW_TRY(tsw_shape_bytes(&shape, context->ports[id].dtype, &bytes, error));
        *out_bytes += bytes;
    }
    TSW_TRY(tsw_slicer_check_budget(self, *out_bytes + self->measured_bytes, error));
    for (uint32_t id = 0; id < self->count; id++)
        if (is_gathered(self, id))
            TSW_TRY(tsw_context_allocate(context, &context->ports[id].output,
                                         context->ports[id].dtype,
                                         shape_for(self, id, self->total_rows), error));
    return TSW_OK;
}

static tsw_status run_slices(tsw_slicer *self, int64_t done, uint64_t output_bytes,
                             tsw_error *error) {
    tsw_context *context = self->context;
    tsw_slice_search *search = &self->search;
    uint64_t total = (uint64_t)self->total_rows;
    uint64_t room = self->budget_bytes ? self->budget_bytes - output_bytes : UINT64_MAX;
    uint64_t most = room / self->measured_bytes;
    if (!self->budget_bytes || !search->rows || search->rows > most) {
        uint64_t rows = TSW_MIN(
            tsw_slice_size_default(total, self->measured_bytes, context->model->threads > 1), most);
        *search = (tsw_slice_search){.rows = rows, .settled = !self->budget_bytes};
    }
    if (tsw_slicer_planned_bytes(self) > room) tsw_context_start_afresh(context);

    // The row that was run alone is run again if slices are larger, as in every later run.
    uint64_t first = (uint64_t)done - (uint64_t)done % search->rows;

    tsw_runner_stats last = context->stats;
    while (first < total) {
        uint64_t rows = TSW_MIN(search->rows, total - first);
        uint64_t unplanned = context->stats.unplanned_allocations;
        double start = tsw_clock_seconds(CLOCK_MONOTONIC);
        TSW_TRY(run_slice(self, (int64_t)first, (int64_t)rows, error));
        first += rows;
        last = context->stats;
        if (tsw_slicer_planned_bytes(self) > room) {
            // These rows needed more than the one that was measured.
            self->measured_bytes = tsw_slicer_planned_bytes(self) / rows + 1;
            TSW_TRY(tsw_slicer_check_budget(self, output_bytes + self->measured_bytes, error));
            *search = (tsw_slice_search){.rows = room / self->measured_bytes, .settled = true};
            tsw_context_start_afresh(context);
        } else if (rows == search->rows && unplanned == context->stats.unplanned_allocations &&
                   tsw_slice_search_note(search, tsw_clock_seconds(CLOCK_MONOTONIC) - start,
                                         TSW_MIN(most, total))) {
            tsw_context_start_afresh(context);
        }
    }
    // Moving on to another size of slice drops the plan, but not what the last slice needed.
    context->stats.arena_bytes = last.arena_bytes;
    context->stats.lower_bound_bytes = last.lower_bound_bytes;
    context->stats.slice_rows = TSW_MIN(search->rows, total);
    context->stats.outside_bytes += output_bytes;
    return TSW_OK;
}

tsw_status tsw_slicer_run_slices(tsw_slicer *self, tsw_error *error) {
    int64_t done = !self->measured;
    uint64_t output_bytes;
    self->context->stats.outside_bytes = 0;
    if (done) TSW_TRY(measure(self, error));
    TSW_TRY(allocate_outputs(self, &output_bytes, error));
    if (done) TSW_TRY(gather(self, 0, 1, true, error));

    TSW_TRY(run_slices(self, done, output_bytes, error));
    tsw_context_stage(self->context);
    return tsw_context_publish(self->context, error);
}
