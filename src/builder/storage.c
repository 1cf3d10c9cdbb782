// What an operand's tensor points at from one moment to the next.
#include <string.h>

#include "base/error.h"
#include "builder/builder.h"
#include "builder/symbolic.h"
#include "tensor/dtype.h"

static tsw_operand *find(const tsw_builder *builder, uint32_t index, tsw_error *error) {
    tsw_operand *operand = tsw_backend_operand(builder->backend, index);
    if (!operand) tsw_operand_index_fail(index, TSW_ERR_NOT_FOUND, "is not this builder's", error);
    return operand;
}

tsw_status tsw_operand_check(const tsw_builder *builder, const tsw_operand *operand,
                             tsw_error *error) {
    if (operand->ready) return TSW_OK;
    const char *why = operand->kind == TSW_VALUE_EXTERNAL ? "used before it is bound"
                      : !builder->allocated               ? "used before the builder has allocated"
                      : operand->open || (builder->placed && operand->kind == TSW_VALUE_ACTIVATION)
                          ? "it is dynamic, and has no storage until it is resized"
                          : "used before the symbols are resolved";
    return tsw_operand_fail(operand, TSW_ERR_STATE, why, error);
}

tsw_status tsw_builder_tensor(const tsw_builder *builder, uint32_t operand,
                              const tsw_tensor **out_tensor, tsw_error *error) {
    *out_tensor = NULL;
    tsw_operand *found = find(builder, operand, error);
    if (!found) return TSW_ERR_NOT_FOUND;
    TSW_TRY(tsw_operand_check(builder, found, error));
    *out_tensor = &found->tensor;
    return TSW_OK;
}

static void vacate(tsw_builder *builder, tsw_operand *operand) {
    if (operand->pooled) tsw_dynamic_give(&builder->pool, operand->block);
    operand->pooled = operand->ready = false;
    operand->tensor.storage = (tsw_span){0};
}

static void occupy_slot(tsw_builder *builder, tsw_operand *operand) {
    operand->tensor.storage =
        tsw_span_part(builder->arena, operand->slot_offset, operand->slot_bytes);
    operand->ready = true;
}

void tsw_operand_settle(tsw_builder *builder, tsw_operand *operand) {
    vacate(builder, operand);
    if (!operand->dynamic && tsw_tensor_bytes(&operand->tensor) <= operand->slot_bytes)
        occupy_slot(builder, operand);
}

tsw_status tsw_builder_bind(tsw_builder *builder, uint32_t operand, const tsw_tensor *user,
                            tsw_error *error) {
    tsw_operand *found = find(builder, operand, error);
    if (!found) return TSW_ERR_NOT_FOUND;
    if (found->kind != TSW_VALUE_EXTERNAL)
        return tsw_operand_fail(found, TSW_ERR_ARGUMENT, "it is not an external tensor", error);
    tsw_tensor *tensor = &found->tensor;
    if (!user) {
        vacate(builder, found);
        return TSW_OK;
    }
    // Other backends borrowed the tensor on the strength of the builder's memory.
    const tsw_memory *memory = builder->pool.memory;
    if (!tsw_device_reaches(memory->device, memory, user->memory) || user->dtype != tensor->dtype ||
        (!found->open && found->symbolic == TSW_NO_ID &&
         !tsw_shape_equal(&user->shape, &tensor->shape))) {
        tsw_error_set(error, TSW_ERR_MISMATCH,
                      "expected %s %s on the builder's %s memory but found %s %s on %s",
                      tsw_dtype_name(tensor->dtype), tsw_shape_format(&tensor->shape).text,
                      tsw_device_name(memory->device), tsw_dtype_name(user->dtype),
                      tsw_shape_format(&user->shape).text,
                      tsw_device_name(user->memory ? user->memory->device : 0));
        return tsw_operand_fail(found, TSW_ERR_MISMATCH, NULL, error);
    }
    tensor->memory = user->memory;
    tensor->storage = user->storage;
    tensor->shape = user->shape;
    tensor->read_only = user->read_only;
    found->ready = true;
    return TSW_OK;
}

static tsw_status clear(const tsw_memory *memory, tsw_span span, tsw_error *error) {
    tsw_mapping mapping;
    TSW_TRY(tsw_memory_map(memory, span, TSW_WRITE, &mapping, error));
    if (span.bytes) memset(mapping.data, 0, (size_t)span.bytes);
    return tsw_memory_unmap(&mapping, error);
}

tsw_status tsw_operand_house(tsw_builder *builder, tsw_operand *operand, const tsw_shape *shape,
                             tsw_error *error) {
    tsw_dynamic_pool *pool = &builder->pool;
    tsw_tensor *tensor = &operand->tensor;
    tsw_span held = tensor->storage, kept = operand->resident ? tsw_tensor_span(tensor) : held;
    uint64_t bytes;
    TSW_TRY(tsw_shape_bytes(shape, tensor->dtype, &bytes, error));
    if (!operand->resident || bytes > held.bytes) {
        tsw_span larger;
        TSW_TRY(
            tsw_dynamic_allocate(pool, bytes, operand->resident ? held.bytes : 0, &larger, error));
        const tsw_memory *source = operand->resident ? pool->memory : tsw_memory_cpu();
        tsw_status status = tsw_memory_finish(source, error);
        if (!status) status = tsw_memory_copy(pool->memory, larger, source, kept, error);
        if (status || operand->resident) tsw_dynamic_free(pool, status ? &larger : &held);
        TSW_TRY(status);
        tensor->storage = larger;
    }
    // Should clearing fail, a second try starts from the same place.
    if (!operand->ready) kept.bytes = operand->kind == TSW_VALUE_CONSTANT ? bytes : 0;
    operand->resident = true;
    if (bytes > kept.bytes)
        TSW_TRY(clear(pool->memory, tsw_span_part(tensor->storage, kept.bytes, bytes - kept.bytes),
                      error));
    operand->ready = true;
    return TSW_OK;
}

// Those that come later were placed on the assumption that this operand keeps its shape.
void tsw_operand_leave_family(tsw_builder *builder, tsw_operand *operand) {
    if (operand->dynamic || operand->relative == operand) return;
    for (tsw_operand *other = operand; other;
         other = other->relative == operand ? NULL : other->relative) {
        if (other->first < operand->first || other->dynamic) continue;
        other->dynamic = true;
        vacate(builder, other);
    }
}

static tsw_status resize_activation(tsw_builder *builder, tsw_operand *operand, uint64_t bytes,
                                    tsw_error *error) {
    vacate(builder, operand);
    if (!operand->dynamic && bytes <= operand->slot_bytes) {
        occupy_slot(builder, operand);
        return TSW_OK;
    }
    bool stays = operand->first && !operand->last;
    TSW_TRY(tsw_dynamic_take(&builder->pool, &operand->block, bytes, stays, error));
    operand->tensor.storage = operand->block->span;
    operand->pooled = operand->ready = true;
    return TSW_OK;
}

static tsw_status resize(tsw_builder *builder, tsw_operand *operand, const tsw_shape *shape,
                         tsw_error *error) {
    tsw_tensor *tensor = &operand->tensor;
    uint64_t bytes;
    TSW_TRY(tsw_shape_bytes(shape, tensor->dtype, &bytes, error));
    if (!tsw_shape_equal(shape, &tensor->shape)) {
        operand->reshaped = true;
        tsw_operand_leave_family(builder, operand);
    }
    if (operand->kind == TSW_VALUE_EXTERNAL)
        return operand->ready ? tsw_shape_fits(shape, tensor->dtype, tensor->storage.bytes, error)
                              : TSW_OK;
    if (operand->kind == TSW_VALUE_CONSTANT)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "a constant cannot be resized");
    if (operand->kind == TSW_VALUE_VARIABLE)
        return tsw_operand_house(builder, operand, shape, error);
    return resize_activation(builder, operand, bytes, error);
}

tsw_status tsw_operand_resize(tsw_builder *builder, tsw_operand *operand, const tsw_shape *shape,
                              tsw_error *error) {
    if (operand->kind != TSW_VALUE_EXTERNAL &&
        !(operand->buffer == TSW_NO_ID ? builder->allocated : builder->placed))
        return tsw_operand_fail(operand, TSW_ERR_STATE,
                                builder->allocated ? "resized before the symbols are resolved"
                                                   : "resized before the builder has allocated",
                                error);
    TSW_TRY(tsw_operand_fail(operand, resize(builder, operand, shape, error), NULL, error));
    operand->tensor.shape = *shape;
    return TSW_OK;
}

tsw_status tsw_builder_resize(tsw_builder *builder, uint32_t operand, tsw_shape shape,
                              tsw_error *error) {
    tsw_operand *found = find(builder, operand, error);
    return found ? tsw_operand_resize(builder, found, &shape, error) : TSW_ERR_NOT_FOUND;
}

void tsw_builder_release(tsw_builder *builder, uint32_t operand) {
    tsw_operand *found = tsw_backend_operand(builder->backend, operand);
    if (found && found->pooled) vacate(builder, found);
}

void tsw_builder_trim(tsw_builder *builder) { tsw_dynamic_trim(&builder->pool); }

// Variables and external tensors, which have no slot.
static tsw_status resolve_others(tsw_builder *builder, const int64_t *values, tsw_error *error) {
    for (tsw_operand *operand = builder->operands; operand; operand = operand->next) {
        if (operand->symbolic == TSW_NO_ID || operand->buffer != TSW_NO_ID) continue;
        tsw_shape shape;
        TSW_TRY(tsw_registry_resolve(builder->options.registry, operand->symbolic, values, &shape,
                                     error));
        tsw_layout_permute_shape(&shape, operand->shape_layout, builder->backend->options.layout);
        TSW_TRY(tsw_operand_resize(builder, operand, &shape, error));
    }
    return TSW_OK;
}

tsw_status tsw_builder_resolve(tsw_builder *builder, const int64_t *values, tsw_error *error) {
    if (!builder->allocated)
        return TSW_FAIL(error, TSW_ERR_STATE, "resolved before the builder has allocated");
    tsw_symbolic *plan = builder->symbolic;
    uint64_t bytes = 0;
    if (plan) TSW_TRY(tsw_symbolic_resolve(plan, values, &bytes, error));
    if (bytes > builder->arena.bytes)
        return TSW_FAIL(error, TSW_ERR_NO_FIT, "these values need %s bytes but the arena holds %s",
                        TSW_COUNT(bytes), TSW_COUNT(builder->arena.bytes));
    TSW_TRY(resolve_others(builder, values, error));
    if (!plan) return TSW_OK;
    builder->placed = true;
    const uint64_t *offsets = tsw_symbolic_offsets(plan);
    for (tsw_operand *operand = builder->operands; operand; operand = operand->next) {
        if (operand->buffer == TSW_NO_ID) continue;
        operand->slot_offset = offsets[operand->buffer];
        if (operand->symbolic == TSW_NO_ID) {
            tsw_operand_settle(builder, operand);
            continue;
        }
        tsw_tensor *tensor = &operand->tensor;
        tensor->shape = *tsw_symbolic_shape(plan, operand->buffer);
        if (operand->shape_layout != builder->backend->options.layout)
            tsw_layout_permute_shape(&tensor->shape, operand->shape_layout,
                                     builder->backend->options.layout);
        operand->slot_bytes = plan->bytes[plan->sizes[operand->buffer]];
        operand->dynamic = false;
        vacate(builder, operand);
        occupy_slot(builder, operand);
    }
    return TSW_OK;
}
