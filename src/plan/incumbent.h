// What is known of a problem so far: the best plan, and the best bound.
#ifndef TENSTOW_PLAN_INCUMBENT_H
#define TENSTOW_PLAN_INCUMBENT_H

#include "plan/model.h"

typedef struct tsw_incumbent {
    uint64_t *offsets; // Of each item, in the best plan.
    uint64_t arena;    // Its size, or more than TSW_MOST_BYTES while there is none.
    uint64_t bound;    // Proved.
    uint64_t capacity; // Or zero.
} tsw_incumbent;

// A plan this small ends the work.
static inline uint64_t tsw_incumbent_goal(const tsw_incumbent *incumbent) {
    return TSW_MAX(incumbent->bound, incumbent->capacity);
}

static inline bool tsw_incumbent_is_final(const tsw_incumbent *incumbent) {
    return incumbent->arena <= tsw_incumbent_goal(incumbent) ||
           (incumbent->capacity && incumbent->bound > incumbent->capacity);
}

// Takes a plan if it is better.
void tsw_incumbent_offer(tsw_incumbent *incumbent, const tsw_packing *model,
                         const uint64_t *offsets);

#endif
