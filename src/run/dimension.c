#include "run/dimension.h"

#include <string.h>

#include "base/error.h"
#include "memory/refusal.h"
#include "model/names.h"
#include "registry/registry.h"

void tsw_error_list(tsw_error *error, bool first, const char *name) {
    tsw_error_append(error, "%s \"%s\"", first ? "" : ",", name);
}

tsw_status tsw_dimension_fail_unknown(const tsw_registry *registry, const char *name,
                                      tsw_status status, tsw_error *error) {
    uint32_t count = tsw_registry_symbol_count(registry);
    tsw_error_set(error, status, "the model has no dimension \"%s\"%s", name,
                  count ? "; it has" : "");
    for (uint32_t i = 0; i < count; i++)
        tsw_error_list(error, i == 0, tsw_registry_symbol(registry, i).name);
    return status;
}

bool tsw_dimension_uses(const tsw_registry *registry, uint32_t id, int32_t axis, uint32_t symbol) {
    uint32_t index = tsw_registry_template_of(registry, id)->expressions[axis];
    if (index == TSW_NO_ID) return false;
    tsw_expression expression = tsw_registry_expression(registry, index);
    for (size_t i = 0; i < expression.length; i++)
        if (expression.code[i].opcode == TSW_CODE_SYMBOL && expression.code[i].operand == symbol)
            return true;
    return false;
}

// The one name that the inputs give their outer dimension, or "" if they give it none. NULL if they
// give several, or if every one is fixed.
static const char *common_outer_name(const tsw_registry *registry) {
    const char *name = NULL;
    for (uint32_t id = 0; id < tsw_registry_count(registry); id++) {
        const tsw_spec *spec = &tsw_registry_template_of(registry, id)->spec;
        if (spec->io != TSW_INPUT || spec->rank < 1) continue;
        const char *own = spec->dims[0].expression;
        if (own && name && *name && strcmp(own, name) != 0) return NULL;
        if (own || (!name && spec->dims[0].extent == TSW_ANY)) name = own ? own : "";
    }
    return name;
}

tsw_status tsw_dimension_find_outer(const tsw_registry *registry, const char *name, bool *has,
                                    const char **out_name, tsw_error *error) {
    uint32_t symbol = tsw_registry_find_symbol(registry, name);
    const char *common = strcmp(name, TSW_ANY_BATCH) == 0 ? common_outer_name(registry) : NULL;
    if (symbol == TSW_NO_ID && !common)
        return tsw_dimension_fail_unknown(registry, name, TSW_ERR_NOT_FOUND, error);
    if (common) symbol = tsw_registry_find_symbol(registry, common);
    *out_name = name =
        symbol == TSW_NO_ID ? TSW_ANY_BATCH : tsw_registry_symbol(registry, symbol).name;

    bool found = false;
    for (uint32_t id = 0; id < tsw_registry_count(registry); id++) {
        const tsw_spec *spec = &tsw_registry_template_of(registry, id)->spec;
        if (spec->io != TSW_INPUT || spec->rank < 1) continue;
        tsw_dim outer = spec->dims[0];
        has[id] = outer.expression ? strcmp(outer.expression, name) == 0
                                   : common && outer.extent == TSW_ANY;
        found |= has[id];
        for (int32_t axis = has[id]; axis < spec->rank; axis++)
            if (tsw_dimension_uses(registry, id, axis, symbol))
                return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                                "cannot split \"%s\": input \"%s\" is %s, and only a whole outer "
                                "dimension can be sliced",
                                name, spec->name, tsw_spec_format_shape(spec).text);
    }
    if (found) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "cannot split \"%s\": no input has it", name);
}
