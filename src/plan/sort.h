// The planner's one sort. It is stable, so plans do not depend on the C library's qsort.
#ifndef TENSTOW_PLAN_SORT_H
#define TENSTOW_PLAN_SORT_H

#include <stdint.h>

typedef struct tsw_keyed {
    uint64_t key;
    uint32_t index;
} tsw_keyed;

// Sorts `count` entries by key, in linear time. `spare` has room for as many.
void tsw_sort(tsw_keyed *entries, tsw_keyed *spare, uint32_t count);

// Keys that sort as the steps do.
static inline uint64_t tsw_step_key(int64_t step) { return (uint64_t)step ^ (UINT64_C(1) << 63); }
static inline int64_t tsw_key_step(uint64_t key) { return (int64_t)(key ^ (UINT64_C(1) << 63)); }

#endif
