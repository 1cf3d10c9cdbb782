// What is known of a problem so far: the best plan, and the best bound.
#ifndef TENSTOW_PLAN_STANDING_H
#define TENSTOW_PLAN_STANDING_H

#include "plan/model.h"

typedef struct tsw_standing {
    uint64_t *offsets; // Of each item, in the best plan.
    uint64_t arena;    // Its size, or more than TSW_MOST_BYTES while there is none.
    uint64_t bound;    // Proved.
    uint64_t capacity; // Or zero.
} tsw_standing;

// A plan this small ends the work.
static inline uint64_t tsw_standing_goal(const tsw_standing *standing) {
    return TSW_MAX(standing->bound, standing->capacity);
}

static inline bool tsw_standing_is_final(const tsw_standing *standing) {
    return standing->arena <= tsw_standing_goal(standing) ||
           (standing->capacity && standing->bound > standing->capacity);
}

// Takes a plan if it is better.
void tsw_standing_offer(tsw_standing *standing, const tsw_model *model, const uint64_t *offsets);

#endif
