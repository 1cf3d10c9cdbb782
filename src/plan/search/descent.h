// One depth-first descent of the exact search, and the state that restart.c prepares for it.
#ifndef TENSTOW_PLAN_DESCENT_H
#define TENSTOW_PLAN_DESCENT_H

#include "base/alloc.h"
#include "plan/meter.h"
#include "plan/model.h"
#include "plan/sort.h"

typedef enum tsw_box_kind {
    TSW_PIECE,
    TSW_RIGID, // Its parts lie at fixed offsets within it.
    TSW_STACK, // Its parts all have its sections, and lie on each other in any order.
} tsw_box_kind;

// A piece of an item, or for one descent a rectangle that pieces were merged into.
typedef struct tsw_box {
    uint64_t size; // Rounded up to the grain.
    uint64_t hash; // Equal for boxes that can change places.
    uint32_t first, last;
    uint8_t kind, part_count;
    uint8_t depth;           // Of the recursion that orders its parts.
    bool fixed;              // Its offset is settled, though the floor may not have reached it.
    bool limited;            // It is fixed, or cannot lie at the top of the arena.
    bool free;               // It may lie on any floor, and nothing moves with it.
    uint64_t offset;         // Where it lies, or would rest. In a part, from the whole's bottom.
    uint64_t least, highest; // It cannot lie outside these offsets.
    // Whether it can lie at an offset between those depends only on the offset modulo this. Zero
    // if there is no such number, as for a pin.
    uint64_t period;
    // Boxes that move as one, such as the pieces of an item, are linked in a ring. Their offsets
    // differ as their shifts do.
    uint64_t shift;
    uint32_t next;
    uint32_t urgency;
    uint32_t first_part, next_part; // A list that ends with TSW_NO_ID.

    // These describe the piece whose slot this is, or was, and never change.
    uint32_t slot, own_last;
    const tsw_item *item;
    const tsw_piece *piece;
} tsw_box;

typedef struct tsw_section {
    uint64_t floor;   // Unplaced boxes lie at or above this.
    uint64_t need;    // The floor plus their sizes.
    uint64_t closing; // The sizes of those that end here,
    uint64_t opening; // and the hashes of those that start here.
    // The least and second least limit of the unplaced limited boxes, and the hashes of them all.
    uint64_t roof, next_roof, limits;
    uint64_t inside; // Scratch, as are the next two.
    uint32_t options, solid_before;
    uint32_t first_box; // The first that starts at or after this section.
    uint32_t weight;    // Grows with each failure here, and fades at restarts.
} tsw_section;

// An inclusive range of sections.
typedef struct tsw_section_range {
    uint32_t first, last;
} tsw_section_range;

// A choice of what lies lowest in some section: each of its boxes in turn, then none of them.
typedef struct tsw_decision {
    uint64_t floor;
    uint64_t raised;           // The floor after choosing none, or zero if that is not possible.
    uint64_t key;              // For remembering its failure, or zero.
    tsw_section_range changed; // By the current option.
    tsw_section_range reason;  // The sections on which its failures so far depend.
    uint32_t section;
    uint32_t box;       // The current option, or TSW_NO_ID for none.
    uint32_t remaining; // Its untried boxes, which are on top of `untried`.
    bool anchors;       // The current option fixed the rest of its ring.
} tsw_decision;

// A box that a decision has yet to try.
typedef struct tsw_option {
    uint64_t offset;
    uint32_t box, rank;
} tsw_option;

// A state of `reason` that leads to no plan.
typedef struct tsw_failure {
    uint64_t hash;
    uint32_t check;
    tsw_section_range reason;
} tsw_failure;

typedef struct tsw_descent {
    const tsw_allocator *allocator;
    // A slot for each piece, in order of first section; then as many for parts that lost theirs.
    tsw_box *boxes;
    tsw_section *sections;
    uint8_t *solid;     // Of each section: its floor is the top of a box, or the ground.
    uint64_t *unplaced; // A bit for each box.
    // A tree of minima over the sections. Each valley has a leaf at the section that it would
    // branch on, with its score in the high half and that section in the low.
    uint64_t *scores;
    uint32_t *inside;  // Scratch, for a box in each slot.
    uint32_t *limited; // The boxes that are limited, in the order in which they became so.
    tsw_keyed *keys;   // Scratch.
    tsw_failure *failures;
    uint64_t *arrangements; // What merge.c remembers. There are as many as failures.
    uint32_t box_count, part_count, section_count, limited_count, failure_mask;
    uint64_t grain; // Divides every offset that needs to be tried.
    uint64_t capacity;
    uint64_t ceiling; // The capacity, rounded up to the grain.
    // In 4096ths: the share of the room above a floor that is kept for later waste.
    uint32_t holdback;
    bool proving; // Linked boxes are tried at every offset, and not only on floors.

    TSW_ARRAY(tsw_decision) decisions;
    TSW_ARRAY(tsw_option) untried;
    TSW_ARRAY(uint8_t) trail;   // What the decisions overwrote in `solid`.
    tsw_section_range conflict; // The reason for the latest failure,
    uint64_t conflict_floor;    // and the height at which it happened.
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

static inline bool is_linked(const tsw_descent *descent, const tsw_box *box) {
    return descent->boxes + box->next != box;
}

// The highest offset that an unplaced box can still have.
static inline uint64_t tsw_box_limit(const tsw_box *box) {
    return box->fixed ? box->offset : box->highest;
}

// Whether two boxes overlap when the second lies `distance` above the first, modulo 2^64.
static inline bool boxes_collide(const tsw_box *a, const tsw_box *b, uint64_t distance) {
    return a->first <= b->last && b->first <= a->last &&
           (distance < a->size || -distance < b->size);
}

static inline void widen(tsw_section_range *range, tsw_section_range other) {
    range->first = TSW_MIN(range->first, other.first);
    range->last = TSW_MAX(range->last, other.last);
}

// Places the unplaced boxes, or pauses after `patience` failures with no new depth between them.
// What it has placed stays in `decisions`.
tsw_outcome tsw_descend(tsw_descent *descent, uint64_t patience, tsw_meter *meter);

#endif
