// Which piece each node of a region makes in each trip of its loop, for the shapes of one run.
#ifndef TENSTOW_REWRITE_TILES_SCHEDULE_H
#define TENSTOW_REWRITE_TILES_SCHEDULE_H

#include "rewrite/tiles/region.h"

// How finely a run is cut. Pieces are never smaller than keeps the bits.
typedef struct tile_grain {
    int64_t piece_bytes; // For the largest value of each region.
    // Pieces are larger if need be, to do this many multiply-adds for each element that every trip
    // reads again, such as a weight.
    int64_t reuse;
} tile_grain;

typedef struct tile_span {
    int64_t begin, end;
} tile_span;

typedef struct tile_ring {
    int64_t positions, offset_bytes;
} tile_ring;

typedef struct tile_limit {
    int64_t extent, least, multiple;
} tile_limit;

// One block with no pointers, so that it can be copied into a tensor.
typedef struct tile_schedule {
    size_t bytes; // Of this block.
    int64_t trips, ring_bytes;
    tile_limit limits[TILE_MOST_DIMENSIONS];
    int64_t parts[TILE_MOST_DIMENSIONS];
    size_t number_count;
    // The numbers, then a tile_ring for each read, and then, if the region is streamed, how far
    // each phase has come before each part of the last dimension and after the last.
    int64_t items[];
} tile_schedule;

// TSW_ERR_UNSUPPORTED if these shapes do not suit the region. Free it with the study's allocator.
tsw_status tsw_tile_schedule_create(const tile_study *study, const tile_region *region,
                                    const int64_t *numbers, tile_grain grain,
                                    tile_schedule **out_schedule, tsw_error *error);

static inline const tile_ring *tsw_tile_rings(const tile_schedule *schedule) {
    return (const tile_ring *)(schedule->items + schedule->number_count);
}

// What `phase` makes of a dimension in a trip. It is empty if the phase has to wait.
tile_span tsw_tile_span(const tile_schedule *schedule, const tile_region *region, uint32_t phase,
                        uint32_t dimension, int64_t trip);

// The first position of its input, of `extent`, that a read needs once its node has made `done`.
int64_t tsw_read_next(const tile_read *read, int64_t done, int64_t extent);

// About the most bytes that the loop holds at once, without its sources and sinks.
uint64_t tsw_tile_working_bytes(const tile_study *study, const tile_region *region,
                                const tile_schedule *schedule);

#endif
