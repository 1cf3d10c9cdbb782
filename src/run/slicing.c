#include "run/slicing.h"

#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "model/names.h"
#include "registry/registry.h"
#include "run/coupling.h"
#include "run/dimension.h"
#include "run/slice_size.h"
#include "system/clock.h"

// What is known of one of the registry's tensors.
typedef struct column {
    tsw_shape shape; // An input's when it was measured, or an output's for one row.
    bool varied;     // The rows of this input differed in a trial.
    bool in_place;   // The engine writes this output straight into the whole.
    tsw_tensor pair; // During a trial, this output for both rows at once.
} column;

struct tsw_slicer {
    tsw_allocator allocator;
    tsw_context *context;
    const char *name; // Of the dimension. NULL if there is none.
    bool split, threaded;
    uint64_t budget_bytes;
    uint32_t count;
    bool *has; // For each tensor, whether it is an input with the dimension.
    column *columns;
    bool tried, measured;
    bool rounded;            // A trial's results were close, but not the same bits.
    uint64_t measured_bytes; // For one row when splitting, and otherwise for the whole run.
    tsw_slice_search search;

    // Of the run in progress.
    int64_t total_rows;
};

static tsw_status check_graph(const tsw_slicer *self, tsw_error *error) {
    const tsw_registry *registry = self->context->registry;
    tsw_onnx *onnx = NULL;
    uint32_t *values = TSW_NEW(&self->allocator, uint32_t, self->count), count = 0;
    tsw_status status =
        values ? tsw_model_read_graph(self->context->model, &onnx, error) : tsw_no_memory(error);
    for (uint32_t id = 0; !status && id < self->count; id++)
        if (self->has[id])
            values[count++] = tsw_onnx_find_value(onnx, tsw_registry_name(registry, id));
    if (!status)
        status = tsw_coupling_check(onnx, (tsw_ids){values, count}, &self->allocator, error);
    tsw_onnx_destroy(onnx);
    tsw_free(&self->allocator, values);
    return status == TSW_OK ? TSW_OK
                            : TSW_FAIL_IN(error, status, "cannot split \"%s\"", self->name);
}

tsw_status tsw_slicer_create(tsw_context *context, const char *split, uint64_t budget_bytes,
                             tsw_slicer **out_slicer, tsw_error *error) {
    const tsw_registry *registry = context->registry;
    tsw_slicer *self = *out_slicer = TSW_NEW(&context->allocator, tsw_slicer, 1);
    if (!self) return tsw_no_memory(error);
    self->allocator = context->allocator;
    self->context = context;
    self->split = split != NULL;
    self->threaded = context->model->threads > 1;
    self->budget_bytes = budget_bytes;
    self->count = tsw_registry_count(registry);
    self->has = TSW_NEW(&self->allocator, bool, self->count);
    self->columns = TSW_NEW(&self->allocator, column, self->count);
    if (!self->has || !self->columns) return tsw_no_memory(error);
    if (self->split) {
        TSW_TRY(tsw_dimension_find_outer(registry, split, self->has, &self->name, error));
        return check_graph(self, error);
    }
    // A few rows are run only to see what all of them would need.
    if (tsw_dimension_find_outer(registry, TSW_ANY_BATCH, self->has, &self->name, NULL) != TSW_OK)
        self->name = NULL;
    return TSW_OK;
}

void tsw_slicer_destroy(tsw_slicer *slicer) {
    if (!slicer) return;
    tsw_free(&slicer->allocator, slicer->has);
    tsw_free(&slicer->allocator, slicer->columns);
    tsw_free(&slicer->allocator, slicer);
}

// An input of one row beside inputs of more is broadcast, and goes whole to every slice.
static bool is_sliced(const tsw_slicer *self, uint32_t id) {
    return self->name && self->has[id] &&
           tsw_shape_dim(&self->context->ports[id].input.shape, 0) == self->total_rows;
}

static tsw_status count_rows(tsw_slicer *self, tsw_error *error) {
    const tsw_port *ports = self->context->ports, *first = NULL;
    self->total_rows = 1;
    for (uint32_t id = 0; self->name && id < self->count; id++) {
        int64_t rows = self->has[id] ? tsw_shape_dim(&ports[id].input.shape, 0) : 1;
        if (rows == 1 || (first && rows == self->total_rows)) continue;
        if (first)
            return TSW_FAIL(error, TSW_ERR_MISMATCH,
                            "\"%s\" has %" PRId64 " rows but \"%s\" has %" PRId64, first->name,
                            self->total_rows, ports[id].name, rows);
        first = &ports[id];
        self->total_rows = rows;
    }
    return TSW_OK;
}

// Drops the measurement unless the inputs have the shapes that it was made for.
static void compare_shapes(tsw_slicer *self, bool apart_from_rows) {
    for (uint32_t id = 0; id < self->count; id++) {
        if (!self->context->ports[id].is_input) continue;
        tsw_shape shape = self->context->ports[id].input.shape;
        if (apart_from_rows && is_sliced(self, id)) shape.dims[0] = TSW_ANY;
        self->measured &= tsw_shape_equal(&shape, &self->columns[id].shape);
        self->columns[id].shape = shape;
    }
}

static tsw_status execute(tsw_context *context, tsw_error *error) {
    TSW_TRY(tsw_context_bind(context, error));
    tsw_status status = tsw_context_run_engine(context, error);
    tsw_tables_discard(&context->model->loaded->tables);
    return status;
}

static uint64_t planned_bytes(const tsw_context *context) {
    return context->stats.arena_bytes + context->stats.outside_bytes;
}

static tsw_status stage_rows(const tsw_slicer *self, int64_t first, int64_t rows,
                             tsw_error *error) {
    tsw_context *context = self->context;
    tsw_context_stage(context);
    for (uint32_t id = 0; id < self->count; id++)
        if (is_sliced(self, id))
            TSW_TRY(tsw_tensor_slice(&context->ports[id].input, first, rows, &context->tensors[id],
                                     error));
    return TSW_OK;
}

// Leaves the outputs in the context's `tensors`.
static tsw_status try_rows(const tsw_slicer *self, int64_t first, int64_t rows, tsw_error *error) {
    TSW_TRY(stage_rows(self, first, rows, error));
    tsw_status status = execute(self->context, error);
    if (status != TSW_ERR_ENGINE) return status;
    return TSW_FAIL_IN(error, status, "with %s = %" PRId64, self->name, rows);
}

static tsw_status check_budget(const tsw_slicer *self, uint64_t needed, tsw_error *error) {
    self->context->stats.needed_bytes = needed;
    if (!self->budget_bytes || needed <= self->budget_bytes) return TSW_OK;
    bool could_split = !self->split && self->total_rows > 2;
    return TSW_FAIL(error, TSW_ERR_NO_FIT,
                    "the run does not fit in %s bytes; the smallest budget that would do is %s "
                    "bytes (%s)%s%s%s",
                    TSW_COUNT(self->budget_bytes), TSW_COUNT(needed), tsw_size_label(needed).text,
                    could_split ? ", unless it is split on \"" : "", could_split ? self->name : "",
                    could_split ? "\"" : "");
}

// Plans the whole run from runs of one row and of two. A model that cannot run those is measured
// by the run itself.
static tsw_status foresee(tsw_slicer *self, tsw_error *error) {
    tsw_context *context = self->context;
    tsw_status status = try_rows(self, 0, 1, error);
    if (status == TSW_OK) status = try_rows(self, 0, 2, error);
    if (status != TSW_OK && status != TSW_ERR_ENGINE) return status;
    self->measured = status == TSW_OK &&
                     tsw_arena_foresee(context->arena, (uint64_t)self->total_rows, &context->stats);
    if (!self->measured) tsw_context_start_afresh(context);
    self->measured_bytes = planned_bytes(context);
    return TSW_OK;
}

static tsw_status run_whole(tsw_slicer *self, tsw_error *error) {
    tsw_context *context = self->context;
    context->stats.slice_rows = self->split ? (uint64_t)TSW_MAX(self->total_rows, 0) : 0;
    compare_shapes(self, false);
    if (!self->budget_bytes) return tsw_context_run(context, error);
    if (!self->measured) {
        tsw_context_start_afresh(context);
        if (self->total_rows > 2) TSW_TRY(foresee(self, error));
    }
    if (self->measured) TSW_TRY(check_budget(self, self->measured_bytes, error));
    TSW_TRY(tsw_context_run(context, error));
    self->measured = true;
    self->measured_bytes = planned_bytes(context);
    return check_budget(self, self->measured_bytes, error);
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
    TSW_TRY(try_rows(self, 0, 1, error));
    for (uint32_t id = 0; id < self->count; id++) {
        if (!is_gathered(self, id)) continue;
        self->columns[id].shape = self->context->tensors[id].shape;
        if (!self->columns[id].shape.rank)
            return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                            "cannot split \"%s\": output \"%s\" is a scalar, and not made of rows",
                            self->name, self->context->ports[id].name);
        self->columns[id].in_place = can_bind(self, id);
    }
    self->measured = true;
    self->measured_bytes = TSW_MAX(planned_bytes(self->context), 1);
    self->search = (tsw_slice_search){0};
    return TSW_OK;
}

// Allocates the whole outputs, if the budget also has room for a trial's two rows.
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
    TSW_TRY(check_budget(self, *out_bytes + 2 * self->measured_bytes, error));
    for (uint32_t id = 0; id < self->count; id++)
        if (is_gathered(self, id))
            TSW_TRY(tsw_context_allocate(context, &context->ports[id].output,
                                         context->ports[id].dtype,
                                         shape_for(self, id, self->total_rows), error));
    return TSW_OK;
}

// The first row of an input that differs from the next, or -1.
static int64_t first_change(const tsw_tensor *input) {
    const char *data = tsw_span_address(input->storage);
    int64_t rows = input->shape.dims[0];
    size_t bytes = (size_t)tsw_tensor_bytes(input) / (size_t)rows;
    for (int64_t row = 0; bytes && row + 1 < rows; row++, data += bytes)
        if (memcmp(data, data + bytes, bytes) != 0) return row;
    return -1;
}

static bool same_bits(const tsw_tensor *a, const tsw_tensor *b) {
    size_t bytes = (size_t)tsw_tensor_bytes(a);
    return !bytes || memcmp(tsw_span_address(a->storage), tsw_span_address(b->storage), bytes) == 0;
}

// An engine may sum in another order for another number of rows, so floats may differ by rounding:
// by a small fraction of the largest of them.
static bool only_rounding_differs(const tsw_tensor *a, const tsw_tensor *b) {
    const void *x = tsw_span_address(a->storage), *y = tsw_span_address(b->storage);
    uint64_t count = tsw_tensor_element_count(a);
    double rounding = a->dtype == TSW_F64    ? 0x1p-45
                      : a->dtype == TSW_F32  ? 0x1p-16
                      : a->dtype == TSW_F16  ? 0x1p-8
                      : a->dtype == TSW_BF16 ? 0x1p-6
                                             : 0;
    if (!rounding) return false;
    double largest = 0, difference = 0;
    for (uint64_t i = 0; i < count; i++) {
        double p = tsw_dtype_read(a->dtype, x, i), q = tsw_dtype_read(a->dtype, y, i);
        if (isfinite(p) && isfinite(q)) {
            largest = fmax(largest, fabs(p));
            difference = fmax(difference, fabs(p - q));
        } else if (p != q && !(isnan(p) && isnan(q))) {
            return false;
        }
    }
    return difference <= rounding * largest;
}

// Runs two rows together and apart. `*done` counts the rows from the first that are in the outputs.
static tsw_status run_trial(tsw_slicer *self, int64_t row, int64_t *done, tsw_error *error) {
    tsw_context *context = self->context;
    tsw_context_start_afresh(context);
    TSW_TRY(try_rows(self, row, 2, error));
    for (uint32_t id = 0; id < self->count; id++) {
        if (!is_gathered(self, id)) continue;
        TSW_TRY(check_shape(self, id, &context->tensors[id], 2, error));
        TSW_TRY(tsw_context_own(context, &context->tensors[id], &self->columns[id].pair, error));
    }
    tsw_context_start_afresh(context);
    for (int64_t at = TSW_MAX(row, *done); at < row + 2; at++) {
        TSW_TRY(run_slice(self, at, 1, error));
        *done += at == *done;
    }
    for (uint32_t id = 0; id < self->count; id++) {
        if (!is_gathered(self, id)) continue;
        tsw_tensor apart;
        TSW_TRY(part_of_output(self, id, row, 2, &apart, error));
        const tsw_tensor *together = &self->columns[id].pair;
        if (same_bits(together, &apart)) continue;
        self->rounded = true;
        if (!only_rounding_differs(together, &apart))
            return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                            "cannot split \"%s\": in a trial, rows %" PRId64 " and %" PRId64
                            " gave another \"%s\" apart than together",
                            self->name, row, row + 1, context->ports[id].name);
    }
    return TSW_OK;
}

static tsw_status trial(tsw_slicer *self, int64_t row, int64_t *done, tsw_error *error) {
    tsw_status status = run_trial(self, row, done, error);
    for (uint32_t id = 0; id < self->count; id++) tsw_tensor_release(&self->columns[id].pair);
    self->tried |= status == TSW_OK;
    return status;
}

// Equal rows cannot show how one affects another, so each input gets its trial in the first run in
// which its rows differ.
static tsw_status run_trials(tsw_slicer *self, int64_t *done, tsw_error *error) {
    int64_t tried_row = -1;
    for (uint32_t id = 0; id < self->count; id++) {
        if (!is_sliced(self, id) || self->columns[id].varied) continue;
        int64_t row = first_change(&self->context->ports[id].input);
        if (row < 0) continue;
        if (row != tried_row) TSW_TRY(trial(self, row, done, error));
        tried_row = row;
        self->columns[id].varied = true;
    }
    return self->tried ? TSW_OK : trial(self, 0, done, error);
}

static tsw_status run_slices(tsw_slicer *self, int64_t done, uint64_t output_bytes,
                             tsw_error *error) {
    tsw_context *context = self->context;
    tsw_slice_search *search = &self->search;
    uint64_t total = (uint64_t)self->total_rows;
    uint64_t room = self->budget_bytes ? self->budget_bytes - output_bytes : UINT64_MAX;
    uint64_t most = room / self->measured_bytes;
    if (!self->budget_bytes || !search->rows || search->rows > most) {
        uint64_t rows =
            TSW_MIN(tsw_slice_size_default(total, self->measured_bytes, self->threaded), most);
        *search = (tsw_slice_search){.rows = rows, .settled = !self->budget_bytes};
    }
    if (planned_bytes(context) > room) tsw_context_start_afresh(context);

    // Rows that were run alone are run again if a slice would round them otherwise.
    uint64_t first = (uint64_t)done - (uint64_t)done % search->rows;
    if (self->rounded && search->rows > 1) first = 0;
    tsw_runner_stats last = context->stats;
    while (first < total) {
        uint64_t rows = TSW_MIN(search->rows, total - first);
        uint64_t unplanned = context->stats.unplanned_allocations;
        double start = tsw_clock_seconds(CLOCK_MONOTONIC);
        TSW_TRY(run_slice(self, (int64_t)first, (int64_t)rows, error));
        first += rows;
        last = context->stats;
        if (planned_bytes(context) > room) {
            // These rows needed more than the one that was measured.
            self->measured_bytes = planned_bytes(context) / rows + 1;
            TSW_TRY(check_budget(self, output_bytes + 2 * self->measured_bytes, error));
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

static tsw_status run_split(tsw_slicer *self, tsw_error *error) {
    int64_t done = !self->measured;
    uint64_t output_bytes;
    self->context->stats.outside_bytes = 0;
    if (done) TSW_TRY(measure(self, error));
    TSW_TRY(allocate_outputs(self, &output_bytes, error));
    if (done) TSW_TRY(gather(self, 0, 1, true, error));
    TSW_TRY(run_trials(self, &done, error));
    TSW_TRY(run_slices(self, done, output_bytes, error));
    tsw_context_stage(self->context);
    return tsw_context_publish(self->context, error);
}

tsw_status tsw_slicer_run(tsw_slicer *slicer, tsw_error *error) {
    tsw_context *context = slicer->context;
    for (uint32_t id = 0; id < slicer->count; id++)
        if (context->ports[id].is_input && !context->ports[id].input.dtype &&
            tsw_registry_state_partner(context->registry, id) != TSW_NO_ID)
            return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                            "a split or a budget needs trial runs, which would spoil the state "
                            "kept for \"%s\"; set that input, or use the budget of generation",
                            context->ports[id].name);
    tsw_context_stage(context);
    TSW_TRY(tsw_context_check_inputs(context, error));
    tsw_status status = count_rows(slicer, error);
    if (status != TSW_OK && slicer->split)
        return TSW_FAIL_IN(error, status, "cannot split \"%s\"", slicer->name);
    if (status != TSW_OK) slicer->total_rows = 1;
    if (!slicer->split || slicer->total_rows < 2) return run_whole(slicer, error);

    compare_shapes(slicer, true);
    bool measured_earlier = slicer->measured;
    status = run_split(slicer, error);
    if (!measured_earlier || (status != TSW_ERR_ENGINE && status != TSW_ERR_UNSUPPORTED))
        return status;
    // The outputs' shapes may follow from the values of an input that is not sliced.
    tsw_context_drop_outputs(context);
    slicer->measured = false;
    return run_split(slicer, error);
}
