// A tiling is the regions of a graph that run in loops. It serves every shape.
#ifndef TENSTOW_REWRITE_TILES_TILING_H
#define TENSTOW_REWRITE_TILES_TILING_H

#include "rewrite/tiles/schedule.h"

// A value, and the steps over which it is alive.
typedef struct tile_life {
    uint32_t value, first, last;
} tile_life;

typedef enum tile_move_kind {
    MOVE_EXTENTS, // (numbers) -> what a Shape would give.
    MOVE_BEGIN,   // (numbers, sources...) -> trips, frame, room for each sink.
    MOVE_TAKE,    // (source, frame, trip) -> the part that a read needs.
    MOVE_CARRY,   // (piece, frame, trip) -> the same, from the piece and the ring.
    MOVE_CROP,    // (a window's result, frame, trip) -> the member's piece.
    MOVE_VIEW,    // (piece, frame, trip) -> the same bytes, in the shape of the member's piece.
    MOVE_PUT,     // (piece, frame, trip, sink) -> true. It writes into the sink.
    MOVE_END,     // (sink, the loop's result) -> the same bytes, now that they are all there.
} tile_move_kind;

// An operator of ours in the tiled graph. A frame holds a schedule and its rings.
typedef struct tile_move {
    tile_move_kind kind;
    uint32_t region;
    uint32_t item; // A read, a member or a sink of the region. For extents, a value.
} tile_move;

// Start from all zero.
typedef struct tile_tiling {
    TSW_ARRAY(tile_region) regions;
    // In the order in which the engine is expected to run them. A region is its last node.
    TSW_ARRAY(uint32_t) steps;
    TSW_ARRAY(uint32_t) step_regions; // Or TSW_NO_ID.
    bool is_reversed;                 // The nodes are written last first, which gives that order.
    TSW_ARRAY(tile_life) lives;
    TSW_ARRAY(tile_move) moves; // By their attribute, once the graph is rewritten.
} tile_tiling;

void tsw_tiling_release(tile_tiling *tiling, const tsw_allocator *allocator);

// Lists the steps and the lives, once the regions are there. With none, that is the whole graph.
tsw_status tsw_tiling_order(const tile_study *study, tile_tiling *tiling, bool is_reversed,
                            tsw_error *error);

typedef struct tile_peak {
    uint64_t bytes; // The most that are alive at once, outputs included.
    uint32_t value; // The largest that is whole then, or TSW_NO_ID.
} tile_peak;

// TSW_ERR_UNSUPPORTED if the shapes do not suit some region.
tsw_status tsw_tiling_foresee(const tile_study *study, const tile_tiling *tiling,
                              const int64_t *numbers, tile_grain grain, tile_peak *out_peak,
                              tsw_error *error);

// Whether a peak of `bytes` is enough below `other_bytes` to be worth more loops.
bool tsw_tiling_is_worth(uint64_t bytes, uint64_t other_bytes, tile_grain grain);

// The simplest tiling that has nearly the lowest peak for these numbers. It may have no region.
// Release it even after a failure.
tsw_status tsw_tiling_search(tile_study *study, const int64_t *numbers, tile_grain grain,
                             tile_tiling *out_tiling, tsw_error *error);

// Rewrites `ir`, a second copy of the study's graph, and lists the moves. It gets one more input,
// `*out_input`: the numbers of a run, followed by a tile_grain.
tsw_status tsw_rewrite_tiles(tile_study *study, tile_tiling *tiling, tsw_ir *ir,
                             uint32_t *out_input, tsw_error *error);

// The last step of that, in strip.c.
void tsw_strip_graph(const tile_study *study, bool reverses, tsw_ir *ir);

#endif
