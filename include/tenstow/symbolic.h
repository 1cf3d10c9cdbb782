// Memory plans for sizes that depend on a registry's symbols.
//
// Such a plan is an ordering: of two buffers that are alive together, one always lies below the
// other. That holds for any sizes, so new symbol values need no planning and no verifying.
#ifndef TENSTOW_SYMBOLIC_H
#define TENSTOW_SYMBOLIC_H

#include "tenstow/plan.h"
#include "tenstow/registry.h"

TSW_BEGIN_DECLS

// No call but create allocates. They share its scratch space, so use it from one thread at a time.
typedef struct tsw_symbolic tsw_symbolic;

// Buffer i has the size of the registry's tensor `tensors[i]`, or its own for TSW_NO_ID. The
// registry must outlive the plan, and not change meanwhile. The ordering is the best of several,
// planned at shapes spread over the symbols' ranges. They share the effort or time limit in
// `options`, which may be NULL and takes no capacity.
// A family is one block, alive from its first step to its last. Its root must be every member's
// parent. The alignment is the problem's, a power of two; pins and gaps are refused.
TSW_API tsw_status tsw_symbolic_create(const tsw_problem *problem, const tsw_registry *registry,
                                       const uint32_t *tensors, const tsw_plan_options *options,
                                       tsw_symbolic **out_plan, tsw_error *error);
TSW_API void tsw_symbolic_destroy(tsw_symbolic *plan); // Accepts NULL.

// Finds the offsets for these values in one pass over the buffers.
TSW_API tsw_status tsw_symbolic_resolve(tsw_symbolic *plan, const int64_t *values,
                                        uint64_t *out_arena_bytes, tsw_error *error);
// What the last resolve found. Borrowed until the next call that takes values.
TSW_API const uint64_t *tsw_symbolic_offsets(const tsw_symbolic *plan); // One for each buffer.
TSW_API const tsw_shape *tsw_symbolic_shape(const tsw_symbolic *plan,
                                            uint32_t buffer); // NULL if it has no tensor.

// The largest arena that any values can need. A symbol keeps its entry in `values`, or takes its
// whole range if that is TSW_UNSET or `values` is NULL. If the search runs out of effort, the
// result is a safe bound instead and `*out_exact`, which may be NULL, is false.
TSW_API tsw_status tsw_symbolic_max_bytes(tsw_symbolic *plan, const int64_t *values,
                                          uint64_t *out_bytes, bool *out_exact, tsw_error *error);

// The largest value of `symbol` that resolves within `capacity_bytes` while the other symbols have
// their `values`. Where a size can shrink as the symbol grows, a smaller value may not fit.
// Returns TSW_ERR_NO_FIT if none does, and TSW_ERR_LIMIT if the search runs out of effort.
TSW_API tsw_status tsw_symbolic_largest_value(tsw_symbolic *plan, const int64_t *values,
                                              uint32_t symbol, uint64_t capacity_bytes,
                                              int64_t *out_value, tsw_error *error);

TSW_SIZED(tsw_symbolic_create, tsw_plan_options,
          (const tsw_problem *problem, const tsw_registry *registry, const uint32_t *tensors,
           const tsw_plan_options *options, tsw_symbolic **out_plan, tsw_error *error),
          (problem, registry, tensors, options, out_plan, error))
#define tsw_symbolic_create tsw_symbolic_create_sized

TSW_END_DECLS
#endif
