#include "run/slicer.h"

#include "base/arith.h"
#include "base/error.h"
#include "memory/refusal.h"
#include "model/names.h"
#include "registry/registry.h"
#include "run/dimension.h"

tsw_status tsw_slicer_create(tsw_context *context, const char *split, uint64_t budget_bytes,
                             tsw_slicer **out_slicer, tsw_error *error) {
    const tsw_registry *registry = context->registry;
    tsw_slicer *self = *out_slicer = TSW_NEW(&context->allocator, tsw_slicer, 1);
    if (!self) return tsw_no_memory(error);
    self->allocator = context->allocator;
    self->context = context;

    self->budget_bytes = budget_bytes;
    self->count = tsw_registry_count(registry);
    self->has = TSW_NEW(&self->allocator, bool, self->count);
    self->sliced = TSW_NEW(&self->allocator, bool, self->count);
    self->columns = TSW_NEW(&self->allocator, slicer_column, self->count);
    if (!self->has || !self->sliced || !self->columns) return tsw_no_memory(error);
    if (split) {
        TSW_TRY(tsw_dimension_find_outer(registry, split, self->has, &self->name, error));
        tsw_status status = tsw_row_check_create(context, self->has, &self->check, error);
        return status ? TSW_FAIL_IN(error, status, "cannot split \"%s\"", self->name) : TSW_OK;
    }
    // A few rows are run only to see what all of them would need.
    if (tsw_dimension_find_outer(registry, TSW_ANY_BATCH, self->has, &self->name, NULL) != TSW_OK)
        self->name = NULL;
    return TSW_OK;
}

void tsw_slicer_destroy(tsw_slicer *slicer) {
    if (!slicer) return;
    tsw_row_check_destroy(slicer->check);
    tsw_free(&slicer->allocator, slicer->has);
    tsw_free(&slicer->allocator, slicer->sliced);
    tsw_free(&slicer->allocator, slicer->columns);
    tsw_free(&slicer->allocator, slicer);
}

// Counts the rows, and refuses to split them unless that is proved right.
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
    for (uint32_t id = 0; self->name && id < self->count; id++)
        self->sliced[id] =
            self->has[id] && tsw_shape_dim(&ports[id].input.shape, 0) == self->total_rows;
    return self->check && self->total_rows > 1
               ? tsw_row_check_inputs(self->check, self->sliced, self->total_rows, error)
               : TSW_OK;
}

// Drops the measurement unless the inputs have the shapes that it was made for.
static void compare_shapes(tsw_slicer *self, bool apart_from_rows) {
    for (uint32_t id = 0; id < self->count; id++) {
        if (!self->context->ports[id].is_input) continue;
        tsw_shape shape = self->context->ports[id].input.shape;
        if (apart_from_rows && self->sliced[id]) shape.dims[0] = TSW_ANY;
        self->measured &= tsw_shape_equal(&shape, &self->columns[id].shape);
        self->columns[id].shape = shape;
    }
}

tsw_status tsw_slicer_check_budget(const tsw_slicer *self, uint64_t needed, tsw_error *error) {
    self->context->stats.needed_bytes = needed;
    if (!self->budget_bytes || needed <= self->budget_bytes) return TSW_OK;
    tsw_error_over_budget(error, "the run", self->budget_bytes, needed);
    if (!self->check && self->total_rows > 2)
        tsw_error_append(error, ", unless it is split on \"%s\"", self->name);
    return TSW_ERR_NO_FIT;
}

// Plans the whole run from runs of one row and of two. A model that cannot run those is measured
// by the run itself.
static tsw_status foresee(tsw_slicer *self, tsw_error *error) {
    tsw_context *context = self->context;
    tsw_status status = tsw_slicer_try_rows(self, 1, error);
    if (status == TSW_OK) status = tsw_slicer_try_rows(self, 2, error);
    if (status != TSW_OK && status != TSW_ERR_ENGINE) return status;
    self->measured = status == TSW_OK &&
                     tsw_arena_foresee(context->arena, (uint64_t)self->total_rows, &context->stats);
    if (!self->measured) tsw_context_start_afresh(context);
    self->measured_bytes = tsw_slicer_planned_bytes(self);
    return TSW_OK;
}

static tsw_status run_whole(tsw_slicer *self, tsw_error *error) {
    tsw_context *context = self->context;
    context->stats.slice_rows = self->check ? (uint64_t)TSW_MAX(self->total_rows, 0) : 0;
    compare_shapes(self, false);
    if (!self->budget_bytes) return tsw_context_run(context, error);
    // A caller who keeps an output has later runs planned so, and they must need no more than this.
    tsw_arena_keep_outputs_outside(context->arena);
    if (!self->measured) {
        tsw_context_start_afresh(context);
        if (self->total_rows > 2) TSW_TRY(foresee(self, error));
    }
    if (self->measured) TSW_TRY(tsw_slicer_check_budget(self, self->measured_bytes, error));
    TSW_TRY(tsw_context_run(context, error));
    self->measured = true;
    self->measured_bytes = tsw_slicer_planned_bytes(self);
    return tsw_slicer_check_budget(self, self->measured_bytes, error);
}

tsw_status tsw_slicer_run(tsw_slicer *slicer, tsw_error *error) {
    tsw_context *context = slicer->context;
    for (uint32_t id = 0; id < slicer->count; id++)
        if (context->ports[id].is_input && !context->ports[id].input.dtype &&
            tsw_registry_is_paired(context->registry, id))
            return TSW_FAIL(
                error, TSW_ERR_UNSUPPORTED,
                "a split or a budget runs the model several times, which would spoil the state "
                "kept for \"%s\"; set that input, or use the budget of generation",
                context->ports[id].name);
    tsw_context_stage(context);
    TSW_TRY(tsw_context_check_inputs(context, error));
    tsw_status status = count_rows(slicer, error);
    if (status != TSW_OK && slicer->check)
        return TSW_FAIL_IN(error, status, "cannot split \"%s\"", slicer->name);
    if (status != TSW_OK) slicer->total_rows = 1;
    if (!slicer->check || slicer->total_rows < 2) return run_whole(slicer, error);

    compare_shapes(slicer, true);
    bool measured_earlier = slicer->measured;
    status = tsw_slicer_run_slices(slicer, error);
    if (!measured_earlier || (status != TSW_ERR_ENGINE && status != TSW_ERR_UNSUPPORTED))
        return status;
    // The outputs' shapes may follow from the values of an input that is not sliced.
    tsw_context_drop_outputs(context);
    slicer->measured = false;
    return tsw_slicer_run_slices(slicer, error);
}
