// One depth-first descent of the exact search, and the state that restart.c prepares for it.
#ifndef TENSTOW_PLAN_DESCENT_H
#define TENSTOW_PLAN_DESCENT_H

#include "base/alloc.h"
#include "plan/meter.h"
#include "plan/model.h"

// An item, or for one descent a rectangle of items merged together.
typedef struct tsw_box {
    uint64_t size;    // Rounded up to the model's grain.
    uint64_t highest; // The highest offset at which it ends within the capacity.
    uint64_t offset;
    uint64_t hash; // Equal for boxes that can change places.
    const tsw_item *item;
    uint32_t first, last;
    uint32_t urgency;
    uint32_t own_last; // Of its item alone.
    uint32_t host;     // The box that it is merged to, from which `offset` then counts.
} tsw_box;

typedef struct tsw_section {
    uint64_t floor;   // Unplaced boxes lie at or above this.
    uint64_t need;    // The floor plus their sizes.
    uint64_t closing; // The sizes of those that end here,
    uint64_t opening; // and the hashes of those that start here.
    uint64_t inside;  // Scratch, for the valley being looked at; so are the next two.
    uint32_t options, solid_before;
    uint32_t first_box; // The first that starts at or after this section.
    uint32_t weight;    // Grows with each failure here, and fades at restarts.
} tsw_section;

// An inclusive range of sections.
typedef struct tsw_section_range {
    uint32_t first, last;
} tsw_section_range;

// A decision of what lies lowest in some section: each of its boxes in turn, then none of them.
typedef struct tsw_decision {
    uint64_t floor;
    uint64_t raised;           // The floor after choosing none, or zero if that is not possible.
    uint64_t key;              // For remembering its failure, or zero.
    tsw_section_range changed; // By the current option.
    tsw_section_range reason;  // The sections on which its failures so far depend.
    uint32_t section;
    uint32_t box;       // The current option, or TSW_NO_ID for none.
    uint32_t remaining; // Its untried boxes, which are on top of `untried`.
} tsw_decision;

// A state of `reason` that leads to no plan.
typedef struct tsw_failure {
    uint64_t hash;
    uint32_t check;
    tsw_section_range reason;
} tsw_failure;

typedef struct tsw_descent {
    const tsw_allocator *allocator;
    tsw_box *boxes; // In order of first section.
    tsw_section *sections;
    uint8_t *solid;     // Of each section: its floor is the top of a box, or the ground.
    uint64_t *unplaced; // A bit for each box.
    // A tree of minima over the sections. Each valley has a leaf at the section that it would
    // branch on, with its score in the high half and that section in the low.
    uint64_t *scores;
    uint32_t *inside; // Scratch: the boxes within a valley.
    uint32_t *pins;
    tsw_failure *failures;
    uint32_t box_count, section_count, pin_count, failure_mask;
    uint64_t capacity;
    uint64_t ceiling; // The capacity, rounded up to the grain.
    uint32_t
        holdback; // In 4096ths: the share of the room above a floor that is kept for later waste.
    bool uniform; // Every box may lie at every multiple of the grain.

    TSW_ARRAY(tsw_decision) decisions;
    TSW_ARRAY(uint64_t) untried; // Rank in the high half, box in the low.
    TSW_ARRAY(uint8_t) trail;    // What the decisions overwrote in `solid`.
    tsw_section_range conflict;  // The reason for the latest failure,
    uint64_t conflict_floor;     // and the height at which it happened.
    uint64_t work;
} tsw_descent;

static inline uint64_t in_4096ths(uint64_t value, uint32_t parts) {
    return value / 4096 * parts + value % 4096 * parts / 4096;
}

// The top `bits` of a value that is at most the ceiling.
static inline uint32_t share_of_ceiling(const tsw_descent *descent, uint64_t value, unsigned bits) {
    return (uint32_t)(value << __builtin_clzll(descent->ceiling) >> (64 - bits));
}

static inline bool is_unplaced(const tsw_descent *descent, uint32_t box) {
    return descent->unplaced[box / 64] >> box % 64 & 1;
}

static inline void flip_unplaced(tsw_descent *descent, uint32_t box) {
    descent->unplaced[box / 64] ^= UINT64_C(1) << box % 64;
}

// Places the unplaced boxes, or pauses after `patience` failures with no new depth between them.
// What it has placed stays in `decisions`.
tsw_outcome tsw_descend(tsw_descent *descent, uint64_t patience, tsw_meter *meter);

#endif
