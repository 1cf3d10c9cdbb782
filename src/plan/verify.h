// The verifier. It works from the caller's problem, and knows nothing of the planner's model.
#ifndef TENSTOW_PLAN_VERIFY_H
#define TENSTOW_PLAN_VERIFY_H

#include "plan/input.h"

// tsw_problem_verify, for a problem that has been read and with no capacity.
tsw_status tsw_verify(const tsw_input *input, const uint64_t *offsets,
                      const tsw_allocator *allocator, uint64_t *out_arena_bytes, tsw_error *error);

#endif
