// The problem as the planner sees it. Families and gaps become rigid items made of rectangles, and
// steps become sections: one for each largest set of rectangles that are alive together.
#ifndef TENSTOW_PLAN_MODEL_H
#define TENSTOW_PLAN_MODEL_H

#include "base/arith.h"
#include "plan/input.h"

enum { TSW_FULL_PRESSURE = 1 << 16, TSW_LOG2_ONE = 256 };

// The bytes [begin, end) of an item, during the sections [first, last].
typedef struct tsw_piece {
    uint64_t begin, end;
    uint32_t first, last;
} tsw_piece;

// What moves as one. Its pieces do not overlap, and it has at least one.
typedef struct tsw_item {
    uint64_t size;
    // Its offset is `least` plus a multiple of `period`. A pinned item's period is zero.
    uint64_t least, period;
    uint32_t first, last; // The sections that its pieces span.
    uint32_t first_piece, piece_count;
    uint32_t buffer;   // The root of its family.
    uint32_t pressure; // The largest load that it meets, where the peak is TSW_FULL_PRESSURE.
} tsw_item;

typedef struct tsw_packing {
    tsw_item *items; // In order of first step, then of buffer.
    tsw_piece *pieces;
    uint32_t item_count, piece_count, section_count;
    uint64_t peak_bytes; // The most bytes alive in a section,
    int64_t peak_step;   // and the first step that has it.
    uint64_t bound;      // No arena is smaller. Unlike the peak, it counts pins and some padding.
    uint64_t grain;      // Divides every offset that a piece may have.
    uint64_t granule;    // Divides the size of the smallest arena, unless that is `bound`.
    uint64_t spanned; // The sections of all items together, which is what makes a problem costly.
    bool pinned;      // Some item is pinned.
    bool shaped;      // Some item is not one rectangle of its whole size.
    bool constrained; // Some item is shaped, pinned or more strictly aligned than the rest.
    bool full;        // Nearly every section is as full as the fullest.
} tsw_packing;

// Sets the `offsets`, if not NULL, of the roots that never hold a byte and so become no item.
// Release the model even after a failure.
tsw_status tsw_packing_build(tsw_packing *model, const tsw_input *input, uint64_t *offsets,
                             const tsw_allocator *allocator, tsw_error *error);
void tsw_packing_release(tsw_packing *model, const tsw_allocator *allocator);

// No piece needs an offset that is not a multiple of this.
static inline uint64_t tsw_packing_unit(const tsw_packing *model) {
    return TSW_MAX(model->grain, model->granule);
}

// The lowest offset that an item may have at or above `floor`, which is at most TSW_MOST_BYTES.
// The result is above TSW_MOST_BYTES - size if there is none, and adding the size cannot wrap.
static inline uint64_t tsw_item_lift(const tsw_item *item, uint64_t floor) {
    if (floor <= item->least) return item->least;
    if (item->period == 1) return floor;
    if (!item->period) return TSW_MOST_BYTES;
    uint64_t offset = item->least + tsw_round_up(floor - item->least, item->period);
    return TSW_MIN(offset, TSW_MOST_BYTES);
}

static inline uint32_t tsw_random_below(uint64_t *state, uint32_t limit) {
    return (uint32_t)((tsw_random(state) >> 32) * limit >> 32);
}

// The logarithm of a nonzero value, roughly, in units of 1 / TSW_LOG2_ONE. Integers keep plans the
// same on every machine.
uint32_t tsw_log2(uint64_t value);

#endif
