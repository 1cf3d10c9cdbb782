// Which of a registry's inputs have which dimension.
#ifndef TENSTOW_RUN_DIMENSION_H
#define TENSTOW_RUN_DIMENSION_H

#include "tenstow/registry.h"

// Whether the extent of an axis of tensor `id` depends on `symbol`.
bool tsw_dimension_uses(const tsw_registry *registry, uint32_t id, int32_t axis, uint32_t symbol);

// Sets `has[id]` for the inputs whose outer dimension is `name`, as tsw_runner_options.split reads
// it, and `*out_name` to the model's own name for it. Fails unless views can slice them all.
tsw_status tsw_dimension_find_outer(const tsw_registry *registry, const char *name, bool *has,
                                    const char **out_name, tsw_error *error);

// Fails with a list of the dimensions that there are.
tsw_status tsw_dimension_fail_unknown(const tsw_registry *registry, const char *name,
                                      tsw_status status, tsw_error *error);

// Adds a quoted name to the list that ends the message.
void tsw_error_list(tsw_error *error, bool first, const char *name);

#endif
