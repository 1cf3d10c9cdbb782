#include "builder/schedule.h"

#include "base/error.h"

static tsw_backend *backend_of(const tsw_schedule *schedule, uint32_t version) {
    return schedule->backends[version % schedule->backend_count];
}

static tsw_operand *operand_of(const tsw_schedule *schedule, uint32_t version) {
    return version == TSW_NO_ID ? NULL : schedule->versions[version].operand;
}

// The version's tensor, if it has storage.
static tsw_status get(const tsw_schedule *schedule, uint32_t version, const tsw_tensor **out_tensor,
                      tsw_error *error) {
    const tsw_operand *operand = schedule->versions[version].operand;
    if (operand) {
        *out_tensor = &operand->tensor;
        return operand->ready
                   ? TSW_OK
                   : tsw_operand_check(backend_of(schedule, version)->builder, operand, error);
    }
    uint32_t value = version / schedule->backend_count;
    *out_tensor = tsw_backend_find(backend_of(schedule, version), value);
    if (*out_tensor) return TSW_OK;
    return tsw_operand_index_fail(value, TSW_ERR_NOT_FOUND, "is not in its tensor manager", error);
}

tsw_status tsw_schedule_copy(tsw_schedule *schedule, uint32_t to, uint32_t from, tsw_error *error) {
    const tsw_tensor *source, *target;
    TSW_TRY(get(schedule, from, &source, error));
    tsw_backend *backend = backend_of(schedule, to);
    tsw_layout layout = backend_of(schedule, from)->options.layout;
    tsw_operand *operand = schedule->versions[to].operand;
    tsw_shape shape = source->shape;
    tsw_layout_permute_shape(&shape, layout, backend->options.layout);
    if (operand) TSW_TRY(tsw_operand_resize(backend->builder, operand, &shape, error));
    TSW_TRY(get(schedule, to, &target, error));
    return tsw_layout_copy(target, backend->options.layout, source, layout, error);
}

// Finds storage for the outputs that have lost their slots. Open ones wait for their kernel.
static tsw_status prepare_outputs(tsw_schedule *schedule, const tsw_step *step, tsw_error *error) {
    bool shifted = false;
    for (uint32_t i = 0; step->has_parts && i < step->count; i++) {
        const tsw_operand *operand = operand_of(schedule, step->versions[i]);
        shifted |= operand && operand->reshaped;
    }
    for (uint32_t i = step->input_count; i < step->count; i++) {
        tsw_operand *operand = operand_of(schedule, step->versions[i]);
        if (!operand) continue;
        if (operand->tensor.read_only)
            return tsw_operand_fail(operand, TSW_ERR_MISMATCH, "it is read-only", error);
        tsw_builder *builder = backend_of(schedule, step->versions[i])->builder;
        if (shifted) tsw_operand_leave_family(builder, operand);
        if (operand->ready || (operand->open && operand->kind != TSW_VALUE_EXTERNAL)) continue;
        TSW_TRY(operand->buffer != TSW_NO_ID && builder->placed
                    ? tsw_operand_resize(builder, operand, &operand->tensor.shape, error)
                    : tsw_operand_check(builder, operand, error));
    }
    return TSW_OK;
}

static tsw_status check(const tsw_schedule *schedule, const uint32_t *versions, uint32_t count,
                        tsw_error *error) {
    const tsw_tensor *tensor;
    for (uint32_t i = 0; i < count; i++)
        if (versions[i] != TSW_NO_ID) TSW_TRY(get(schedule, versions[i], &tensor, error));
    return TSW_OK;
}

static tsw_status run_op(tsw_schedule *schedule, const tsw_step *step, tsw_kernel *kernel,
                         void *context, tsw_error *error) {
    TSW_TRY(check(schedule, step->versions, step->input_count, error));
    TSW_TRY(prepare_outputs(schedule, step, error));
    schedule->running = step;
    tsw_status status = kernel(context, step->op, schedule->backends[step->backend], error);
    schedule->running = NULL;
    TSW_TRY(status);
    return check(schedule, step->versions + step->input_count, step->count - step->input_count,
                 error);
}

tsw_status tsw_schedule_run(tsw_schedule *schedule, tsw_kernel *kernel, void *context,
                            tsw_error *error) {
    for (uint32_t index = 0; index < schedule->step_count; index++) {
        const tsw_step *step = &schedule->steps[index];
        bool copies = step->op == TSW_NO_ID;
        tsw_status status =
            copies ? tsw_schedule_copy(schedule, step->versions[1], step->versions[0], error)
                   : run_op(schedule, step, kernel, context, error);
        if (status || index + 1 == schedule->step_count || step[1].op == TSW_NO_ID ||
            step[1].backend != step->backend) {
            const tsw_memory *memory = schedule->backends[step->backend]->options.memory;
            tsw_status finished = tsw_memory_finish(memory, status ? NULL : error);
            if (!status) status = finished;
        }
        if (status && copies)
            return TSW_FAIL_IN(error, status, "copying operand %" PRIu32,
                               step->versions[0] / schedule->backend_count);
        if (status) return TSW_FAIL_IN(error, status, "operation %" PRIu32, step->op);
        for (uint32_t i = 0; i < step->count; i++) {
            uint32_t version = step->versions[i];
            if (version == TSW_NO_ID) continue;
            const tsw_version_info *info = &schedule->versions[version];
            if (info->last_step == index && info->operand && info->operand->pooled)
                tsw_builder_release(backend_of(schedule, version)->builder, info->operand->index);
        }
    }
    return TSW_OK;
}

tsw_status tsw_schedule_resize(tsw_schedule *schedule, uint32_t value, tsw_shape shape,
                               tsw_error *error) {
    const tsw_step *step = schedule->running;
    tsw_backend *backend = step ? schedule->backends[step->backend] : NULL;
    if (!backend || !tsw_backend_find_native(backend, value)) {
        uint32_t home = value < schedule->value_count ? schedule->homes[value] : TSW_NO_HOME;
        backend = home == TSW_NO_HOME ? NULL : schedule->backends[home];
    }
    if (!backend || !backend->builder)
        return tsw_operand_index_fail(value, TSW_ERR_NOT_FOUND, "is in no builder", error);
    TSW_TRY(tsw_builder_resize(backend->builder, value, shape, error));
    return step ? prepare_outputs(schedule, step, error) : TSW_OK;
}

tsw_status tsw_schedule_resolve(tsw_schedule *schedule, const int64_t *values, tsw_error *error) {
    for (uint32_t i = 0; i < schedule->backend_count; i++)
        if (schedule->backends[i]->builder)
            TSW_TRY(tsw_builder_resolve(schedule->backends[i]->builder, values, error));
    return TSW_OK;
}

const tsw_backend *tsw_schedule_backend(const tsw_schedule *schedule, uint32_t index) {
    return index < schedule->backend_count ? schedule->backends[index] : NULL;
}

tsw_builder *tsw_schedule_builder(const tsw_schedule *schedule, uint32_t index) {
    return index < schedule->backend_count ? schedule->backends[index]->builder : NULL;
}

uint32_t tsw_schedule_copy_count(const tsw_schedule *schedule) { return schedule->copy_count; }

void tsw_schedule_destroy(tsw_schedule *schedule) {
    if (!schedule) return;
    for (uint32_t i = 0; i < TSW_MAX_BACKENDS && schedule->backends[i]; i++) {
        tsw_builder_destroy(schedule->backends[i]->builder);
        tsw_backend_destroy(schedule->backends[i]);
    }
    tsw_region_release(&schedule->region);
    tsw_free(&schedule->region.allocator, schedule);
}
