// From symbol values to shapes, and from shapes back to symbol values.
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "registry/registry.h"

void tsw_registry_clear_values(const tsw_registry *registry, int64_t *values) {
    for (size_t i = 0; i < registry->symbols.count; i++) values[i] = TSW_UNSET;
}

static tsw_status find_symbol(void *context, const char *name, size_t length, uint32_t *out_id,
                              tsw_error *error) {
    const tsw_registry *registry = context;
    *out_id = tsw_names_find(&registry->symbol_names, name, length);
    if (*out_id != TSW_NO_ID) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_NOT_FOUND, "there is no symbol \"%.*s\"", (int)length, name);
}

tsw_status tsw_registry_set_value(const tsw_registry *registry, int64_t *values, const char *name,
                                  int64_t value, tsw_error *error) {
    uint32_t id;
    TSW_TRY(find_symbol((void *)registry, name, strlen(name), &id, error));
    TSW_TRY(tsw_symbol_check(&registry->symbols.items[id], value, error));
    values[id] = value;
    return TSW_OK;
}

static tsw_status evaluate(const tsw_registry *registry, tsw_expression expression,
                           const char *text, const int64_t *values, int64_t *out_extent,
                           tsw_error *error) {
    tsw_status status =
        tsw_expression_evaluate(expression, registry->symbols.items, values, out_extent, error);
    return status && expression.length > 1 ? TSW_FAIL_IN(error, status, "in \"%s\"", text) : status;
}

tsw_status tsw_registry_extent(const tsw_registry *registry, const tsw_template *pattern,
                               int32_t axis, const int64_t *values, int64_t *out_extent,
                               tsw_error *error) {
    return evaluate(registry, tsw_registry_expression(registry, pattern->expressions[axis]),
                    pattern->spec.dims[axis].expression, values, out_extent, error);
}

tsw_status tsw_registry_resolve(const tsw_registry *registry, uint32_t id, const int64_t *values,
                                tsw_shape *out_shape, tsw_error *error) {
    const tsw_template *pattern = tsw_registry_template_of(registry, id);
    tsw_spec spec = tsw_registry_spec(registry, id);
    for (int32_t i = 0; i < spec.rank; i++) {
        if (!spec.dims[i].expression) continue;
        spec.dims[i].expression = NULL;
        tsw_status status =
            tsw_registry_extent(registry, pattern, i, values, &spec.dims[i].extent, error);
        if (status) return TSW_FAIL_IN(error, status, "tensor \"%s\"", spec.name);
    }
    return tsw_spec_shape(&spec, out_shape, error);
}

tsw_status tsw_registry_resolve_spec(const tsw_registry *registry, const tsw_spec *spec,
                                     const int64_t *values, tsw_shape *out_shape,
                                     tsw_error *error) {
    tsw_spec fixed = *spec;
    tsw_code code = {0};
    tsw_status status = TSW_OK;
    for (int32_t i = 0; !status && i < spec->rank && i < TSW_MAX_RANK; i++) {
        const char *text = spec->dims[i].expression;
        if (!text) continue;
        fixed.dims[i].expression = NULL;
        code.count = 0;
        status = tsw_registry_compile(registry, text, find_symbol, (void *)registry, &code, error);
        if (status) break;
        status = evaluate(registry, (tsw_expression){code.items, code.count}, text, values,
                          &fixed.dims[i].extent, error);
    }
    tsw_free(&registry->allocator, code.items);
    return status ? status : tsw_spec_shape(&fixed, out_shape, error);
}

void tsw_registry_bound_bytes(const tsw_registry *registry, uint32_t id, const int64_t *lows,
                              const int64_t *highs, uint64_t *out_least, uint64_t *out_most) {
    const tsw_template *pattern = tsw_registry_template_of(registry, id);
    tsw_shape least = {.rank = pattern->spec.rank}, most = least;
    for (int32_t i = 0; i < pattern->spec.rank; i++) {
        int64_t extent = pattern->spec.dims[i].extent;
        tsw_range range =
            extent == TSW_ANY ? (tsw_range){0, INT64_MAX} : (tsw_range){extent, extent};
        if (pattern->expressions[i] != TSW_NO_ID)
            range = tsw_expression_bounds(
                tsw_registry_expression(registry, pattern->expressions[i]), lows, highs);
        most.dims[i] = TSW_MAX(range.max, 0);
        least.dims[i] = TSW_MIN(range.min, most.dims[i]);
    }
    *out_least = least.rank == TSW_ANY ? 0 : INT64_MAX;
    *out_most = INT64_MAX;
    (void)tsw_shape_bytes(&least, pattern->spec.dtype, out_least, NULL);
    (void)tsw_shape_bytes(&most, pattern->spec.dtype, out_most, NULL);
}

tsw_status tsw_spec_admits(const tsw_spec *spec, const tsw_shape *shape, tsw_error *error) {
    bool admits = spec->rank == TSW_ANY || spec->rank == shape->rank;
    for (int32_t i = 0; admits && i < spec->rank; i++) {
        const tsw_dim *dim = &spec->dims[i];
        admits = dim->expression || dim->extent == TSW_ANY || dim->extent == shape->dims[i];
    }
    if (admits) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_MISMATCH, "expected the shape %s but found %s",
                    tsw_spec_format_shape(spec).text, tsw_shape_format(shape).text);
}

// Finds the values of one symbol that give an expression a wanted extent, by halving its range
// and dropping the parts whose bounds exclude that extent.
typedef struct search {
    const tsw_registry *registry;
    int64_t *values, *highs; // Equal, but for the symbol sought.
    tsw_expression expression;
    uint32_t symbol;
    int64_t extent, found;
    int solutions; // Two also stands for giving up.
    int steps_left;
} search;

enum { SEARCH_STEPS = 2048 }; // A monotone expression needs about 130.

static void search_range(search *s, int64_t low, int64_t high) {
    if (s->steps_left-- <= 0) s->solutions = 2;
    if (s->solutions > 1) return;
    s->values[s->symbol] = low;
    s->highs[s->symbol] = high;
    if (low == high) {
        int64_t extent;
        if (tsw_expression_evaluate(s->expression, s->registry->symbols.items, s->values, &extent,
                                    NULL) ||
            extent != s->extent)
            return;
        s->found = low;
        s->solutions++;
        return;
    }
    tsw_range reach = tsw_expression_bounds(s->expression, s->values, s->highs);
    if (s->extent < reach.min || s->extent > reach.max) return;
    int64_t middle = low + (high - low) / 2;
    search_range(s, low, middle);
    search_range(s, middle + 1, high);
}

// Checks one dimension if its symbols are all set, and tries to solve it if just one is not.
static tsw_status solve_dim(search *s, const tsw_template *pattern, int32_t axis, int64_t extent,
                            bool may_search, bool *progress, tsw_error *error) {
    const char *text = pattern->spec.dims[axis].expression;
    s->expression = tsw_registry_expression(s->registry, pattern->expressions[axis]);
    s->symbol = TSW_NO_ID;
    for (size_t i = 0; i < s->expression.length; i++) {
        if (s->expression.code[i].opcode != TSW_CODE_SYMBOL) continue;
        uint32_t id = (uint32_t)s->expression.code[i].operand;
        s->highs[id] = s->values[id];
        if (s->values[id] != TSW_UNSET) {
            TSW_TRY(tsw_symbol_check(&s->registry->symbols.items[id], s->values[id], error));
            continue;
        }
        if (s->symbol != TSW_NO_ID && s->symbol != id) return TSW_OK;
        s->symbol = id;
    }
    if (s->symbol == TSW_NO_ID) {
        int64_t expected;
        TSW_TRY(tsw_registry_extent(s->registry, pattern, axis, s->values, &expected, error));
        if (expected == extent) return TSW_OK;
        return TSW_FAIL(error, TSW_ERR_MISMATCH, "dimension %d is %lld but %s = %lld", (int)axis,
                        (long long)extent, text, (long long)expected);
    }
    const tsw_symbol *symbol = &s->registry->symbols.items[s->symbol];
    if (s->expression.length == 1) {
        TSW_TRY(tsw_symbol_check(symbol, extent, error));
        s->values[s->symbol] = extent;
        *progress = true;
    } else if (may_search) {
        s->extent = extent;
        s->solutions = 0;
        s->steps_left = SEARCH_STEPS;
        search_range(s, symbol->min, symbol->max);
        s->values[s->symbol] = s->solutions == 1 ? s->found : TSW_UNSET;
        *progress |= s->solutions == 1;
        if (!s->solutions)
            return TSW_FAIL(error, TSW_ERR_MISMATCH,
                            "dimension %d is %lld, which %s is not for any %s in its range",
                            (int)axis, (long long)extent, text, symbol->name);
    }
    return TSW_OK;
}

static tsw_status solve_tensor(search *s, uint32_t id, const tsw_shape *shape, bool may_search,
                               bool *progress, tsw_error *error) {
    const tsw_template *pattern = tsw_registry_template_of(s->registry, id);
    uint64_t count;
    TSW_TRY(tsw_shape_volume(shape, &count, error));
    TSW_TRY(tsw_spec_admits(&pattern->spec, shape, error));
    for (int32_t i = 0; i < pattern->spec.rank; i++)
        if (pattern->spec.dims[i].expression)
            TSW_TRY(solve_dim(s, pattern, i, shape->dims[i], may_search, progress, error));
    return TSW_OK;
}

tsw_status tsw_registry_solve(const tsw_registry *registry, const uint32_t *ids,
                              const tsw_shape *shapes, size_t count, int64_t *values,
                              tsw_error *error) {
    for (size_t i = 0; i < count; i++)
        if (ids[i] >= registry->tensors.count)
            return TSW_FAIL(error, TSW_ERR_NOT_FOUND, "there is no tensor %" PRIu32, ids[i]);
    int64_t few[16];
    search s = {.registry = registry, .values = values, .highs = few};
    if (registry->symbols.count > sizeof few / sizeof *few)
        s.highs = TSW_NEW(&registry->allocator, int64_t, registry->symbols.count);
    if (!s.highs) return tsw_no_memory(error);
    // The first pass takes only plain symbols, which usually leaves nothing to search for. The last
    // one finds nothing new, and so has checked everything. They alternate in direction so that a
    // chain of symbols unwinds in one, whichever way it runs.
    tsw_status status = TSW_OK;
    bool progress = true;
    for (size_t pass = 0; progress && !status; pass++) {
        progress = pass == 0;
        for (size_t n = 0; n < count && !status; n++) {
            size_t i = pass % 2 ? count - 1 - n : n;
            status = solve_tensor(&s, ids[i], &shapes[i], pass > 0, &progress, error);
            if (status)
                tsw_error_prefix(error, status, "tensor \"%s\"",
                                 tsw_registry_name(registry, ids[i]));
        }
    }
    if (s.highs != few) tsw_free(&registry->allocator, s.highs);
    return status;
}
