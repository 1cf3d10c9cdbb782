// Small random problems with every feature, and brute-force answers that share no code with the
// planner: a step of an arena is one 64-bit mask, and every offset is tried.
#ifndef TENSTOW_TESTS_PLAN_ORACLE_H
#define TENSTOW_TESTS_PLAN_ORACLE_H

#include "tenstow/plan.h"

enum { SAMPLE_BUFFERS = 16, SAMPLE_STEPS = 8, ORACLE_BYTES = 63 };

enum {
    WITH_ALIGNMENT = 1,
    WITH_PINS = 2,
    WITH_GAPS = 4,
    WITH_FAMILIES = 8,
    WITH_EMPTY = 16,
    WITH_EVERYTHING = 31,
};

typedef struct sample {
    tsw_problem problem;
    tsw_buffer buffers[SAMPLE_BUFFERS];
    tsw_gap gaps[2 * SAMPLE_BUFFERS];
} sample;

uint32_t random_below(uint64_t *seed, uint32_t limit);
// TENSTOW_ROUNDS multiplies the number of problems, for a longer run after a change to the search.
int sample_rounds(int usual);
void sample_make(sample *out, uint64_t *seed, uint32_t buffer_count, unsigned features);
// Rectangles that keep the arena nearly full at every step. None is empty.
void sample_make_full(sample *out, uint64_t *seed, unsigned features);

uint64_t oracle_peak(const tsw_problem *problem, int64_t *out_step);
bool oracle_is_valid(const tsw_problem *problem, const uint64_t *offsets);
// Whether any plan fits `capacity`, which is at most ORACLE_BYTES.
bool oracle_fits(const tsw_problem *problem, uint64_t capacity);

#endif
