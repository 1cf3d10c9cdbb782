// Inside a registry, for this layer and for symbolic plans.
#ifndef TENSTOW_REGISTRY_REGISTRY_H
#define TENSTOW_REGISTRY_REGISTRY_H

#include "base/names.h"
#include "registry/expression.h"

// A spec as it was added. Its strings are the registry's.
typedef struct tsw_template {
    tsw_spec spec;
    // For each dimension, TSW_NO_ID or its expression's id. Equal texts have equal ids.
    uint32_t expressions[TSW_MAX_RANK];
} tsw_template;

typedef struct tsw_registry_entry {
    uint32_t template_index, state_partner;
} tsw_registry_entry;

// Each set of names is numbered like the array after it.
struct tsw_registry {
    tsw_allocator allocator;
    tsw_names tensor_names;
    TSW_ARRAY(tsw_registry_entry) tensors;
    tsw_names symbol_names;
    TSW_ARRAY(tsw_symbol) symbols;
    tsw_names expression_texts;
    TSW_ARRAY(uint32_t) expression_ends; // In `code`.
    tsw_code code;
    TSW_ARRAY(tsw_template) templates;
    uint64_t text_bytes; // Of every tensor's name and every expression.
};

static inline const tsw_template *tsw_registry_template_of(const tsw_registry *registry,
                                                           uint32_t id) {
    return &registry->templates.items[registry->tensors.items[id].template_index];
}

// Valid until the registry next grows.
static inline tsw_expression tsw_registry_expression(const tsw_registry *registry,
                                                     uint32_t expression_id) {
    const uint32_t *ends = registry->expression_ends.items;
    uint32_t begin = expression_id ? ends[expression_id - 1] : 0;
    return (tsw_expression){registry->code.items + begin, ends[expression_id] - begin};
}

// Compiles `text` over the registry's symbols. A text that is a symbol's whole name is that symbol.
tsw_status tsw_registry_compile(const tsw_registry *registry, const char *text,
                                tsw_symbol_finder *find, void *context, tsw_code *code,
                                tsw_error *error);

// The extent of one dimension that has an expression. The message quotes it, but names no tensor.
tsw_status tsw_registry_extent(const tsw_registry *registry, const tsw_template *pattern,
                               int32_t axis, const int64_t *values, int64_t *out_extent,
                               tsw_error *error);

// Bounds the bytes of tensor `id`, as tsw_expression_bounds does its extents. Saturates at
// INT64_MAX.
void tsw_registry_bound_bytes(const tsw_registry *registry, uint32_t id, const int64_t *lows,
                              const int64_t *highs, uint64_t *out_least, uint64_t *out_most);

// Fails unless `shape` has the rank and the fixed extents of `spec`. Names no tensor.
tsw_status tsw_spec_admits(const tsw_spec *spec, const tsw_shape *shape, tsw_error *error);

static inline bool tsw_registry_is_paired(const tsw_registry *registry, uint32_t id) {
    return tsw_registry_state_partner(registry, id) != TSW_NO_ID;
}

#endif
