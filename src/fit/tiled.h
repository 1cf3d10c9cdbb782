// The graph that a schedule for each layer turns a model into.
//
// A layer computes its output in strips of rows. A lazy layer computes a strip only when a later
// one asks for those rows, so a run of lazy layers that ends in an eager one with cuts is a stage:
// none of its inner tensors ever exists whole.
#ifndef TENSTOW_FIT_TILED_H
#define TENSTOW_FIT_TILED_H

#include "fit/net.h"

enum { TSW_MAX_CUTS = 63 };

enum {
    TSW_LAZY = 1,         // Without cuts, it computes exactly the rows asked for.
    TSW_RECOMPUTE = 2,    // Rows asked for twice are computed twice, instead of being kept.
    TSW_PAD_FIRST = 4,    // SAME becomes PAD and VALID, instead of spare rows that are dropped.
    TSW_COPY_SLICES = 8,  // The slices that it reads are copies, not views.
    TSW_SLICE_LATE = 16,  // They are taken when it runs, not as soon as their source exists.
    TSW_COPY_PARTS = 32,  // The parts of what it concatenates lie outside the result.
    TSW_COPY_RESULT = 64, // It does not work in place.
    // An eager layer, and the lazy ones that it starts, go from the last row to the first. Memory
    // then drifts the other way, which can keep the free space in one piece.
    TSW_UPWARD = 128,
};

// All zero leaves a layer as it is.
typedef struct tsw_schedule {
    uint8_t flags, cut_count;
    uint16_t cuts[TSW_MAX_CUTS]; // How many rows are done after each strip but the last.
} tsw_schedule;

typedef struct tsw_tiled_op {
    uint64_t scratch_bytes;
    uint32_t layer; // That it works for, or TSW_NO_ID in another subgraph.
} tsw_tiled_op;

// Built again and again in the same memory. The model's values keep their ids.
typedef struct tsw_tiled_net {
    const tsw_net *net;
    tsw_graph graph;
    tsw_value *values;
    uint64_t *value_bytes;
    uint32_t *sources; // By value: the model's value that it is rows of, or TSW_NO_ID.
    int32_t *first_rows;
    tsw_op *ops;
    tfl_op *details;
    tsw_tiled_op *notes;
    tsw_schedule *ran; // By layer: its cuts are where the layer's strips did end.
    tsw_ledger ledger; // Counts the operators, and all tensors as if none were replaced.
    uint64_t macs;
    uint64_t work;     // Roughly in multiply-accumulates, with copies and overheads.
    uint64_t mentions; // Of values, by all operations.
    struct tsw_tiler *tiler;
} tsw_tiled_net;

// All of the tiled net is in `region`. It has room for `extra` more operators than the model.
tsw_status tsw_tiled_net_init(tsw_tiled_net *tiled, const tsw_net *net, uint32_t extra,
                              tsw_region *region, tsw_error *error);
// `schedules` may be NULL if every layer is WHOLE. False if there is no room.
bool tsw_tiled_net_build(tsw_tiled_net *tiled, const tsw_schedule *schedules);

#endif
