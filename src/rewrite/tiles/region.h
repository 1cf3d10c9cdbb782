// A region is a set of nodes that one loop runs, a piece at a time.
//
// It is cut along up to three dimensions, such as batch, heads and rows. Each is an axis of every
// value that the region makes, so nothing is computed twice. Along the last, windows may slide, and
// the region is then streamed. Its nodes fall into phases: those of one phase make the same range
// in a trip, and each window starts a new phase, which lags behind. What one phase has made and a
// later one still needs waits in a ring.
#ifndef TENSTOW_REWRITE_TILES_REGION_H
#define TENSTOW_REWRITE_TILES_REGION_H

#include "rewrite/tiles/rules.h"

enum { TILE_MOST_DIMENSIONS = 3 };

typedef struct tile_axes {
    int8_t of[TILE_MOST_DIMENSIONS]; // For each dimension, an axis or TILE_UNCUT.
} tile_axes;

typedef struct tile_member {
    uint32_t node, phase;
    tile_axes axes; // Of its outputs.
    ir_bits bits[TILE_MOST_DIMENSIONS];
    ir_change change; // Along the last dimension.
    tsw_sliding window;
    ir_range reads;
} tile_member;

typedef enum tile_passage {
    PASS_WHOLE,   // From outside, as it is.
    PASS_TAKEN,   // From outside, a part for each trip.
    PASS_DIRECT,  // From the same phase.
    PASS_CARRIED, // From an earlier phase, through a ring.
} tile_passage;

// An input of a member.
typedef struct tile_read {
    uint32_t value, member, input;
    uint32_t maker; // The member that makes it, or TSW_NO_ID.
    tile_passage passage;
    tile_axes axes;
    tsw_sliding window;
    bool repeats_edge;
    uint8_t filling;
    bool is_last; // No later member reads it.
} tile_read;

// A value that is needed outside, and so is put together from its pieces.
typedef struct tile_sink {
    uint32_t value, member;
} tile_sink;

typedef struct tile_region {
    uint32_t dimension_count, phase_count;
    bool is_streamed;
    bool overwrites;  // Some member may write its result over an input, which must be a copy.
    bool has_witness; // Some source only tells an extent, and no member reads it.
    TSW_ARRAY(tile_member) members; // In an order in which they can run.
    TSW_ARRAY(tile_read) reads;     // In the order of the members.
    TSW_ARRAY(tile_sink) sinks;
    // The values from outside whose shapes a run checks, or learns from, before the loop.
    TSW_ARRAY(uint32_t) sources;
} tile_region;

// What describing regions needs, and keeps from one to the next.
typedef struct tile_surveyor {
    tile_study *study;
    const int64_t *numbers; // Of a run for which the regions should do well.
    bool streams;           // Whether regions may be streamed.
    bool failed;            // Memory ran out.
    tsw_region memory;
    tile_rule **rules; // By node, and then by axis.
    uint32_t *places;  // By node: its place among the members, or TSW_NO_ID.
    int8_t *axes;      // By place, for each of TSW_MAX_RANK candidates.
    int64_t *trial;    // Numbers.
} tile_surveyor;

// Release it with tsw_region_release on its `memory`.
void tsw_surveyor_init(tile_surveyor *surveyor, tile_study *study, const int64_t *numbers);
bool tsw_surveyor_can_cut(tile_surveyor *surveyor, uint32_t node); // Along any axis.

// Describes the region of `nodes`, which ascend, and between which no path leaves them. False if
// they share no dimension. Either way the caller releases `out_region`.
bool tsw_tile_region_describe(tile_surveyor *surveyor, tsw_ids nodes, tile_region *out_region);
// Makes `value` a sink, if a member makes it and it is not one yet. False when out of memory.
bool tsw_tile_region_give_out(tile_region *region, const tile_study *study, uint32_t value);
void tsw_tile_region_release(tile_region *region, const tsw_allocator *allocator);

// A member's first output.
static inline uint32_t tsw_member_value(const tile_study *study, const tile_member *member) {
    return study->ir->ops.items[member->node].outputs.ids[0];
}

#endif
