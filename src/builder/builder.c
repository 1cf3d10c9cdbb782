#include "builder/builder.h"

#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "tensor/dtype.h"

TSW_OPTIONS_FROZEN(tsw_plan_options, allocator);
TSW_OPTIONS_FROZEN(tsw_builder_options, plan);
TSW_OPTIONS_FROZEN(tsw_backend_options, allocator);

#undef tsw_builder_create
tsw_status tsw_builder_create(tsw_backend *backend, const tsw_builder_options *options,
                              tsw_builder **out_builder, tsw_error *error) {
    *out_builder = NULL;
    if (backend->builder || backend->options.find)
        return TSW_FAIL(error, TSW_ERR_STATE, "the backend has a tensor manager already");
    tsw_builder *builder = TSW_NEW(&backend->allocator, tsw_builder, 1);
    if (!builder) return tsw_no_memory(error);
    builder->backend = backend;
    builder->end = &builder->operands;
    builder->region.allocator = backend->allocator;
    builder->pool.memory = backend->options.memory;
    builder->pool.region = &builder->region;
    tsw_status status = TSW_OPTIONS_READ(&builder->options, plan, options, error);
    if (!status) status = TSW_OPTIONS_READ(&builder->plan, allocator, builder->options.plan, error);
    if (status) {
        tsw_builder_destroy(builder);
        return status;
    }
    builder->plan_allocator =
        builder->plan.allocator ? *builder->plan.allocator : backend->allocator;
    builder->plan.allocator = &builder->plan_allocator;
    *out_builder = backend->builder = builder;
    return TSW_OK;
}

void tsw_builder_destroy(tsw_builder *builder) {
    if (!builder) return;
    tsw_backend *backend = builder->backend;
    for (tsw_operand *operand = builder->operands; operand; operand = operand->next) {
        if (operand->resident) tsw_dynamic_free(&builder->pool, &operand->tensor.storage);
        if (operand->pooled) tsw_dynamic_give(&builder->pool, operand->block);
        backend->entries.items[operand->index].tenure = TSW_ABSENT;
    }
    tsw_dynamic_trim(&builder->pool);
    tsw_memory_free(builder->pool.memory, builder->arena);
    tsw_symbolic_destroy(builder->symbolic);
    tsw_region_release(&builder->region);
    backend->builder = NULL;
    tsw_free(&backend->allocator, builder->roots.items);
    tsw_free(&backend->allocator, builder);
}

tsw_status tsw_operand_fail(const tsw_operand *operand, tsw_status status, const char *why,
                            tsw_error *error) {
    if (!status) return TSW_OK;
    const char *name = operand->tensor.name;
    if (why) tsw_error_set(error, status, "%s", why);
    return TSW_FAIL_IN(error, status,
                       *name ? "operand %" PRIu32 " (\"%s\")" : "operand %" PRIu32 "%s",
                       operand->index, name);
}

static tsw_status check_open(const tsw_builder *builder, const tsw_operand *operand,
                             tsw_error *error) {
    return tsw_operand_fail(operand, builder->allocated ? TSW_ERR_STATE : TSW_OK,
                            "the builder has allocated already", error);
}

bool tsw_spec_is_symbolic(const tsw_spec *spec) {
    bool symbolic = false;
    for (int32_t i = 0; i < spec->rank && i < TSW_MAX_RANK; i++) {
        if (spec->dims[i].expression)
            symbolic = true;
        else if (spec->dims[i].extent == TSW_ANY)
            return false;
    }
    return symbolic;
}

// Until a shape is given, each extent that is not fixed is zero.
static tsw_status read_spec(const tsw_builder *builder, tsw_operand *operand, const tsw_spec *spec,
                            tsw_error *error) {
    tsw_shape *shape = &operand->tensor.shape;
    operand->open = spec->rank == TSW_ANY;
    shape->rank = operand->open ? 1 : spec->rank;
    for (int32_t i = 0; i < spec->rank && i < TSW_MAX_RANK; i++) {
        if (spec->dims[i].expression) continue;
        if (spec->dims[i].extent == TSW_ANY)
            operand->open = true;
        else
            shape->dims[i] = spec->dims[i].extent;
    }
    operand->dynamic = operand->open;
    tsw_layout_permute_shape(shape, operand->shape_layout, builder->backend->options.layout);
    TSW_TRY(tsw_shape_bytes(shape, spec->dtype, &operand->slot_bytes, error));
    if (!tsw_spec_is_symbolic(spec)) return TSW_OK;
    const tsw_registry *registry = builder->options.registry;
    if (registry) operand->symbolic = tsw_registry_find(registry, operand->tensor.name);
    if (operand->symbolic != TSW_NO_ID) {
        tsw_spec known = tsw_registry_spec(registry, operand->symbolic);
        known.io = spec->io;
        if (tsw_spec_equal(&known, spec)) return TSW_OK;
    }
    return TSW_FAIL(error, TSW_ERR_NOT_FOUND,
                    "its shape has expressions, but the builder's registry has no such tensor");
}

static tsw_status read_value(tsw_builder *builder, tsw_operand *operand, const tsw_value *value,
                             tsw_error *error) {
    TSW_TRY(read_spec(builder, operand, &value->spec, error));
    if (value->kind > TSW_VALUE_EXTERNAL) return TSW_FAIL(error, TSW_ERR_ARGUMENT, "unknown kind");
    if (value->kind != TSW_VALUE_CONSTANT) return TSW_OK;
    bool fixed = !operand->open && operand->symbolic == TSW_NO_ID;
    if (!value->data && (!fixed || operand->slot_bytes)) {
        operand->kind = TSW_VALUE_EXTERNAL;
        return TSW_OK;
    }
    if (!fixed || value->data_bytes != operand->slot_bytes)
        return TSW_FAIL(error, TSW_ERR_MISMATCH, "%s bytes of data do not match the shape %s",
                        TSW_COUNT(value->data_bytes), tsw_spec_format_shape(&value->spec).text);
    operand->tensor.storage = (tsw_span){(void *)value->data, 0, value->data_bytes};
    operand->tensor.read_only = true;
    operand->ready = builder->pool.memory->device == TSW_DEVICE_CPU &&
                     (uintptr_t)value->data % tsw_dtype_alignment(value->spec.dtype) == 0;
    return TSW_OK;
}

tsw_status tsw_builder_add(tsw_builder *builder, uint32_t operand, const tsw_value *value,
                           tsw_layout layout, tsw_error *error) {
    const char *name = value->spec.name ? value->spec.name : "";
    size_t name_bytes = strlen(name) + 1;
    tsw_operand *added = tsw_region_alloc(&builder->region, sizeof *added + name_bytes, 1);
    if (!added) return tsw_no_memory(error);
    added->tensor.name = memcpy(added + 1, name, name_bytes);
    added->tensor.memory = builder->pool.memory;
    added->tensor.dtype = value->spec.dtype;
    added->kind = (uint8_t)value->kind;
    added->shape_layout = (uint8_t)layout;
    added->index = operand;
    added->symbolic = added->buffer = TSW_NO_ID;
    added->relative = added;
    TSW_TRY(check_open(builder, added, error));
    TSW_TRY(tsw_operand_fail(added, read_value(builder, added, value, error), NULL, error));
    if (!TSW_RESERVE(&builder->backend->allocator, builder->roots, builder->roots.count + 1))
        return tsw_no_memory(error);
    TSW_TRY(tsw_backend_set(builder->backend, operand, &added->tensor, TSW_BUILT, error));
    if (added->kind == TSW_VALUE_ACTIVATION && !added->open) {
        added->buffer = (uint32_t)builder->roots.count++;
        builder->roots.items[added->buffer] = (tsw_root){0, added->buffer};
    }
    *builder->end = added;
    builder->end = &added->next;
    return TSW_OK;
}

tsw_status tsw_builder_register(tsw_builder *builder, uint32_t operand, const tsw_value *value,
                                tsw_error *error) {
    return tsw_builder_add(builder, operand, value, builder->backend->options.layout, error);
}

static tsw_status notice(tsw_builder *builder, uint32_t index, bool last, tsw_error *error) {
    tsw_operand *operand = tsw_backend_operand(builder->backend, index);
    if (!operand || operand->kind != TSW_VALUE_ACTIVATION) return TSW_OK;
    TSW_TRY(check_open(builder, operand, error));
    uint32_t *number = last ? &operand->last : &operand->first;
    const char *why = last && !operand->first ? "released before it was claimed"
                      : !*number              ? NULL
                      : last                  ? "released twice"
                                              : "claimed twice";
    if (why) return tsw_operand_fail(operand, TSW_ERR_STATE, why, error);
    *number = ++builder->notices;
    return TSW_OK;
}

tsw_status tsw_builder_first_use(tsw_builder *builder, uint32_t operand, tsw_error *error) {
    return notice(builder, operand, false, error);
}

tsw_status tsw_builder_last_use(tsw_builder *builder, uint32_t operand, tsw_error *error) {
    return notice(builder, operand, true, error);
}

tsw_status tsw_builder_share(tsw_builder *builder, uint32_t operand, uint32_t parent,
                             uint64_t offset_bytes, tsw_error *error) {
    tsw_operand *inner = tsw_backend_operand(builder->backend, operand);
    tsw_operand *outer = tsw_backend_operand(builder->backend, parent);
    if (!inner || !outer || inner->buffer == TSW_NO_ID || outer->buffer == TSW_NO_ID) return TSW_OK;
    TSW_TRY(check_open(builder, inner, error));
    const tsw_memory *memory = builder->pool.memory;
    uint64_t alignment = memory->device == TSW_DEVICE_CPU ? tsw_dtype_alignment(inner->tensor.dtype)
                                                          : memory->alignment;
    const char *why = NULL;
    if (offset_bytes & (alignment - 1)) why = "it would be misaligned inside its parent";
    if (offset_bytes > INT64_MAX ||
        (outer->symbolic == TSW_NO_ID && offset_bytes + inner->slot_bytes > outer->slot_bytes))
        why = "it would overhang its parent";
    if (!why && !tsw_root_attach(builder->roots.items, inner->buffer, outer->buffer, offset_bytes))
        why = "it lies inside another already, or would lie inside itself";
    if (why) return tsw_operand_fail(inner, TSW_ERR_ARGUMENT, why, error);
    tsw_operand *relative = inner->relative;
    inner->relative = outer->relative;
    outer->relative = relative;
    return TSW_OK;
}

static tsw_status allocate_arena(tsw_builder *builder, uint64_t bytes, const uint64_t *offsets,
                                 tsw_error *error) {
    TSW_TRY(tsw_memory_allocate(builder->pool.memory, bytes, &builder->arena, error));
    builder->allocated = true;
    builder->placed = !builder->symbolic;
    for (tsw_operand *operand = builder->operands; operand && offsets; operand = operand->next) {
        if (operand->buffer == TSW_NO_ID) continue;
        operand->slot_offset = offsets[operand->buffer];
        tsw_operand_settle(builder, operand);
    }
    return TSW_OK;
}

static tsw_status plan_fixed(tsw_builder *builder, const tsw_problem *problem, tsw_error *error) {
    tsw_plan *plan;
    if (builder->options.capacity_bytes)
        builder->plan.capacity_bytes = builder->options.capacity_bytes;
    tsw_status status = tsw_plan_create(problem, &builder->plan, &plan, error);
    if (!status)
        status = allocate_arena(builder, tsw_plan_arena_bytes(plan), tsw_plan_offsets(plan), error);
    tsw_plan_destroy(plan);
    return status;
}

static tsw_status plan_symbolic(tsw_builder *builder, const tsw_problem *problem,
                                const uint32_t *tensors, tsw_error *error) {
    TSW_TRY(tsw_symbolic_create(problem, builder->options.registry, tensors, &builder->plan,
                                &builder->symbolic, error));
    uint64_t bytes, capacity = builder->options.capacity_bytes;
    tsw_status status =
        tsw_symbolic_max_bytes(builder->symbolic, NULL, &bytes, NULL, capacity ? NULL : error);
    if (capacity && (status || bytes > capacity)) {
        bytes = capacity;
        status = TSW_OK;
    }
    if (!status) status = allocate_arena(builder, bytes, NULL, error);
    if (!status) return TSW_OK;
    tsw_symbolic_destroy(builder->symbolic);
    builder->symbolic = NULL;
    return TSW_FAIL_IN(error, status, "the arena for the symbols' ranges");
}

static tsw_status plan(tsw_builder *builder, tsw_buffer *buffers, uint32_t *tensors,
                       tsw_error *error) {
    bool symbolic = false;
    for (tsw_operand *operand = builder->operands; operand; operand = operand->next) {
        if (operand->kind != TSW_VALUE_ACTIVATION && operand->kind != TSW_VALUE_EXTERNAL &&
            !operand->ready && !operand->open && operand->symbolic == TSW_NO_ID)
            TSW_TRY(tsw_operand_house(builder, operand, &operand->tensor.shape, error));
        if (operand->buffer == TSW_NO_ID) continue;
        if (!operand->first)
            return tsw_operand_fail(operand, TSW_ERR_STATE, "it was never claimed", error);
        tsw_buffer *buffer = &buffers[operand->buffer];
        buffer->lower = operand->first;
        buffer->upper = operand->last ? operand->last : builder->notices + 1;
        buffer->size_bytes = operand->slot_bytes;
        tsw_root root = tsw_root_find(builder->roots.items, operand->buffer);
        buffer->parent = root.id;
        buffer->offset = root.offset;
        if (root.id != operand->buffer) buffer->placement = TSW_PLACE_INSIDE;
        tensors[operand->buffer] = operand->symbolic;
        symbolic |= operand->symbolic != TSW_NO_ID;
    }
    tsw_problem problem = {.buffers = buffers,
                           .buffer_count = (uint32_t)builder->roots.count,
                           .alignment = builder->pool.memory->alignment};
    return symbolic ? plan_symbolic(builder, &problem, tensors, error)
                    : plan_fixed(builder, &problem, error);
}

tsw_status tsw_builder_allocate(tsw_builder *builder, tsw_error *error) {
    if (builder->allocated)
        return TSW_FAIL(error, TSW_ERR_STATE, "the builder has allocated already");
    const tsw_allocator *allocator = &builder->backend->allocator;
    uint32_t count = (uint32_t)builder->roots.count;
    tsw_buffer *buffers = tsw_alloc(allocator, count, sizeof *buffers + sizeof(uint32_t));
    if (!buffers) return tsw_no_memory(error);
    tsw_status status = plan(builder, buffers, (uint32_t *)(buffers + count), error);
    tsw_free(allocator, buffers);
    return status;
}

bool tsw_builder_is_registered(const tsw_builder *builder, uint32_t operand) {
    return tsw_backend_find(builder->backend, operand) != NULL;
}

const tsw_tensor *tsw_builder_find(const tsw_builder *builder, uint32_t operand) {
    return tsw_backend_get(builder->backend, operand, TSW_BUILT);
}

tsw_symbolic *tsw_builder_symbolic(const tsw_builder *builder) { return builder->symbolic; }
tsw_span tsw_builder_arena(const tsw_builder *builder) { return builder->arena; }
uint64_t tsw_builder_pool_bytes(const tsw_builder *builder) { return builder->pool.bytes; }
