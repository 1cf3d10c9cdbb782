// A model's tensors, described once: specs whose dimensions are expressions over named symbols.
//
// Tensors and symbols have ids that count from 0 in the order they were added. Symbol values
// travel as `int64_t values[tsw_registry_symbol_count()]`, indexed by id.
// Threads may share a registry while nobody adds to it. A failed call adds nothing.
#ifndef TENSTOW_REGISTRY_H
#define TENSTOW_REGISTRY_H

#include "tenstow/spec.h"

// The value of a symbol that has none yet.
#define TSW_UNSET (-1)
#define TSW_MAX_TENSORS 1000000
#define TSW_MAX_EXPRESSION_BYTES 4096
#define TSW_MAX_EXPRESSION_TERMS 1000000 // In all of a registry's distinct expressions.

TSW_BEGIN_DECLS

typedef struct tsw_registry tsw_registry;

typedef struct tsw_symbol {
    const char *name;
    int64_t min, max; // Inclusive.
    bool referenced;  // Some tensor's shape uses it.
} tsw_symbol;

TSW_API tsw_status tsw_registry_create(const tsw_allocator *allocator, tsw_registry **out_registry,
                                       tsw_error *error);
TSW_API void tsw_registry_destroy(tsw_registry *registry); // Accepts NULL.

// Adds a symbol, or sets the range of one that exists. A symbol that an expression mentions first
// has the range [0, INT64_MAX]. Any text can be a name; one that is no identifier can only be a
// whole dimension. `out_id` may be NULL.
TSW_API tsw_status tsw_registry_add_symbol(tsw_registry *registry, const char *name, int64_t min,
                                           int64_t max, uint32_t *out_id, tsw_error *error);

// Copies `spec`, as one tensor for each layer. `out_id`, which may be NULL, gets the first id.
TSW_API tsw_status tsw_registry_add(tsw_registry *registry, const tsw_spec *spec, uint32_t *out_id,
                                    tsw_error *error);

// Declares that an output becomes an input on the next step. Names with "%d" pair every layer.
TSW_API tsw_status tsw_registry_add_state(tsw_registry *registry, const char *output,
                                          const char *input, tsw_error *error);

TSW_API uint32_t tsw_registry_count(const tsw_registry *registry); // After expansion.
TSW_API uint32_t tsw_registry_find(const tsw_registry *registry, const char *name); // Or TSW_NO_ID.
TSW_API bool tsw_registry_contains(const tsw_registry *registry, const char *name);
// Strings that come from a registry last as long as it does. `id` must be in range.
TSW_API const char *tsw_registry_name(const tsw_registry *registry, uint32_t id);
TSW_API tsw_spec tsw_registry_spec(const tsw_registry *registry, uint32_t id); // Expanded.
// The other end of a tensor's state pair, or TSW_NO_ID.
TSW_API uint32_t tsw_registry_state_partner(const tsw_registry *registry, uint32_t id);

// The specs as they were added, before expansion.
TSW_API uint32_t tsw_registry_template_count(const tsw_registry *registry);
TSW_API tsw_spec tsw_registry_template(const tsw_registry *registry, uint32_t index);

TSW_API uint32_t tsw_registry_symbol_count(const tsw_registry *registry);
TSW_API uint32_t tsw_registry_find_symbol(const tsw_registry *registry, const char *name);
TSW_API tsw_symbol tsw_registry_symbol(const tsw_registry *registry, uint32_t id);

// Makes every value TSW_UNSET.
TSW_API void tsw_registry_clear_values(const tsw_registry *registry, int64_t *values);
// Sets one value by name, within its symbol's range.
TSW_API tsw_status tsw_registry_set_value(const tsw_registry *registry, int64_t *values,
                                          const char *name, int64_t value, tsw_error *error);

// The shape of tensor `id`. Allocates nothing. Returns TSW_ERR_NOT_FOUND if it needs a symbol that
// is unset, or has a dimension of TSW_ANY.
TSW_API tsw_status tsw_registry_resolve(const tsw_registry *registry, uint32_t id,
                                        const int64_t *values, tsw_shape *out_shape,
                                        tsw_error *error);

// The same for a template that is not in the registry. It may use only symbols that are.
TSW_API tsw_status tsw_registry_resolve_spec(const tsw_registry *registry, const tsw_spec *spec,
                                             const int64_t *values, tsw_shape *out_shape,
                                             tsw_error *error);

// Fills the unset values that follow from the shapes of `count` tensors, and checks those shapes
// against the values. A symbol that several values would satisfy, as in `n // 8`, stays unset.
// On failure `values` may be partly filled.
TSW_API tsw_status tsw_registry_solve(const tsw_registry *registry, const uint32_t *ids,
                                      const tsw_shape *shapes, size_t count, int64_t *values,
                                      tsw_error *error);

TSW_END_DECLS
#endif
