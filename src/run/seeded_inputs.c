// tsw_runner_fill_inputs: shapes from names and extents, and data from a seed.
#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "base/names.h"
#include "model/names.h"
#include "run/context.h"
#include "run/dimension.h"

typedef struct filling {
    tsw_context *context;
    const tsw_extent *extents;
    size_t count;
    int64_t *values;
} filling;

static bool needs_data(const tsw_context *context, uint32_t id) {
    return context->ports[id].is_input && !context->ports[id].input.dtype;
}

static bool is_unnamed(tsw_dim dim) { return !dim.expression && dim.extent == TSW_ANY; }

// The axis if `name` is "INPUT:AXIS" for this input, or else -1.
static int32_t named_axis(const char *name, const tsw_spec *spec) {
    size_t length = strlen(spec->name);
    if (strncmp(name, spec->name, length) != 0 || name[length] != ':') return -1;
    int32_t axis = name[length + 1] - '0';
    return axis >= 0 && axis < spec->rank && !name[length + 2] && is_unnamed(spec->dims[axis])
               ? axis
               : -1;
}

// The input's spec, with the extents of its unnamed dimensions filled in where they were given.
static tsw_spec given_spec(const filling *self, uint32_t id) {
    const tsw_spec declared = tsw_registry_spec(self->context->registry, id);
    tsw_spec spec = declared;
    for (size_t i = 0; i < self->count; i++) {
        int32_t axis = named_axis(self->extents[i].name, &declared);
        if (axis >= 0) spec.dims[axis].extent = self->extents[i].value;
    }
    return spec;
}

static tsw_status set_extent(const filling *self, tsw_extent extent, tsw_error *error) {
    const tsw_registry *registry = self->context->registry;
    if (extent.value < 0)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "dimension \"%s\" is negative", extent.name);
    uint32_t symbol = tsw_registry_find_symbol(registry, extent.name);
    for (uint32_t id = 0; id < tsw_registry_count(registry); id++) {
        tsw_spec spec = tsw_registry_spec(registry, id);
        for (int32_t axis = 0; spec.io == TSW_INPUT && axis < spec.rank; axis++)
            if (tsw_dimension_uses(registry, id, axis, symbol))
                return tsw_registry_set_value(registry, self->values, extent.name, extent.value,
                                              error);
        if (needs_data(self->context, id) && named_axis(extent.name, &spec) >= 0) return TSW_OK;
    }
    if (symbol == TSW_NO_ID)
        return tsw_dimension_fail_unknown(registry, extent.name, TSW_ERR_ARGUMENT, error);
    return TSW_FAIL(error, TSW_ERR_ARGUMENT,
                    "no input has dimension \"%s\", so only the run decides it", extent.name);
}

// Plain ONNX Runtime does not hold inputs to their dimensions' names, so where two inputs disagree
// the first counts. Only a given extent that an input contradicts is an error.
static tsw_status solve(const filling *self, int64_t *trial, tsw_error *error) {
    const tsw_registry *registry = self->context->registry;
    size_t bytes = tsw_registry_symbol_count(registry) * sizeof *trial;
    for (int given_only = 1; given_only >= 0; given_only--) {
        for (uint32_t id = 0; id < tsw_registry_count(registry); id++) {
            const tsw_tensor *input = tsw_context_input(self->context, id);
            if (!input) continue;
            tsw_registry_clear_values(registry, trial);
            if (tsw_registry_solve(registry, &id, &input->shape, 1, trial, NULL) != TSW_OK)
                continue;
            memcpy(trial, self->values, bytes);
            tsw_status status = tsw_registry_solve(registry, &id, &input->shape, 1, trial,
                                                   given_only ? error : NULL);
            if (given_only)
                TSW_TRY(status);
            else if (status == TSW_OK)
                memcpy(self->values, trial, bytes);
        }
    }
    return TSW_OK;
}

// Fails if some input to fill lacks an extent, and lists them all. Marks the symbols as it goes.
static tsw_status check_missing(const filling *self, tsw_error *error) {
    const tsw_registry *registry = self->context->registry;
    tsw_error list = {TSW_ERR_NOT_FOUND, "no extent was given for"};
    bool first = true;
    for (uint32_t id = 0; id < tsw_registry_count(registry); id++) {
        if (!needs_data(self->context, id)) continue;
        tsw_spec spec = given_spec(self, id);
        if (spec.rank == TSW_ANY)
            return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                            "input \"%s\" declares no shape, so it must be given", spec.name);
        for (int32_t axis = 0; axis < spec.rank; axis++) {
            if (is_unnamed(spec.dims[axis])) {
                char name[sizeof list.message];
                (void)snprintf(name, sizeof name, "%s:%d", spec.name, (int)axis);
                tsw_error_list(&list, first, name);
                first = false;
            }
            for (uint32_t i = 0; i < tsw_registry_symbol_count(registry); i++) {
                if (self->values[i] != TSW_UNSET || !tsw_dimension_uses(registry, id, axis, i))
                    continue;
                tsw_error_list(&list, first, tsw_registry_symbol(registry, i).name);
                first = false;
                self->values[i] = 0;
            }
        }
    }
    if (first) return TSW_OK;
    if (error) *error = list;
    return list.status;
}

// The bits of a number of each float type that lies in [-1, 1), given random ones.
static uint64_t float_bits(tsw_dtype dtype, uint64_t random) {
    double value = (double)(random >> 40) / (1 << 23) - 1;
    float single = (float)value;
    uint64_t wide;
    uint32_t narrow;
    memcpy(&wide, &value, sizeof wide);
    memcpy(&narrow, &single, sizeof narrow);
    switch (dtype) {
    case TSW_F64:
    case TSW_C128: return wide;
    case TSW_F32:
    case TSW_C64: return narrow;
    case TSW_BF16: return narrow >> 16;
    // Any sign and fraction, with an exponent below that of 1.
    case TSW_F16: return 0x3000 + (random & 0x87FF);
    case TSW_F8E8M0: return 0x7C + random % 3;
    case TSW_F4E2M1: return random & 0x99;
    default: return 0x28 + (random & 0x8F);
    }
}

static void fill(const tsw_tensor *tensor, const char *name, uint64_t seed) {
    char kind = tsw_dtype_kind(tensor->dtype);
    size_t width = (tsw_dtype_bits(tensor->dtype) + 7) / 8 / (kind == TSW_KIND_COMPLEX ? 2 : 1);
    bool is_float = kind == TSW_KIND_FLOAT || kind == TSW_KIND_COMPLEX;
    bool is_mask = !is_float && tsw_guess_is_mask(name);
    uint64_t range = kind == TSW_KIND_BOOL || width >= 4 ? 1 : UINT64_MAX;
    uint64_t state = seed ^ tsw_hash(name, strlen(name));
    char *data = tsw_span_address(tensor->storage);
    for (uint64_t at = 0, end = tsw_tensor_bytes(tensor); at < end; at += width) {
        uint64_t random = tsw_random(&state);
        uint64_t bits = is_float ? float_bits(tensor->dtype, random) : is_mask ? 1 : random & range;
        switch (width) {
        case 1: data[at] = (char)bits; break;
        case 2: *(uint16_t *)(data + at) = (uint16_t)bits; break;
        case 4: *(uint32_t *)(data + at) = (uint32_t)bits; break;
        default: *(uint64_t *)(data + at) = bits;
        }
    }
}

static tsw_status fill_input(const filling *self, uint32_t id, uint64_t seed, tsw_error *error) {
    tsw_spec spec = given_spec(self, id);
    tsw_shape shape;
    tsw_tensor tensor;
    TSW_TRY(tsw_registry_resolve_spec(self->context->registry, &spec, self->values, &shape, error));
    tsw_status status = tsw_context_allocate(self->context, &tensor, spec.dtype, shape, error);
    if (status != TSW_OK) return TSW_FAIL_IN(error, status, "input \"%s\"", spec.name);
    fill(&tensor, spec.name, seed);
    status = tsw_context_set_input(self->context, id, &tensor, error);
    tsw_tensor_release(&tensor);
    return status;
}

static tsw_status fill_all(const filling *self, int64_t *trial, uint64_t seed, tsw_error *error) {
    const tsw_registry *registry = self->context->registry;
    tsw_registry_clear_values(registry, self->values);
    for (size_t i = 0; i < self->count; i++) {
        for (size_t j = 0; j < i; j++)
            if (strcmp(self->extents[i].name, self->extents[j].name) == 0)
                return TSW_FAIL(error, TSW_ERR_ARGUMENT, "dimension \"%s\" is given twice",
                                self->extents[i].name);
        TSW_TRY(set_extent(self, self->extents[i], error));
    }
    TSW_TRY(solve(self, trial, error));
    TSW_TRY(check_missing(self, error));
    for (uint32_t id = 0; id < tsw_registry_count(registry); id++)
        if (needs_data(self->context, id)) TSW_TRY(fill_input(self, id, seed, error));
    return TSW_OK;
}

tsw_status tsw_context_fill_inputs(tsw_context *context, const tsw_extent *extents, size_t count,
                                   uint64_t seed, tsw_error *error) {
    uint32_t symbols = tsw_registry_symbol_count(context->registry);
    filling self = {context, extents, count, TSW_NEW(&context->allocator, int64_t, 2ull * symbols)};
    if (!self.values) return tsw_no_memory(error);
    tsw_status status = fill_all(&self, self.values + symbols, seed, error);
    tsw_free(&context->allocator, self.values);
    return status;
}
