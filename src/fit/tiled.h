// The graph that a schedule for each layer turns a model into.
//
// A layer computes its output in strips of rows. A lazy layer computes a strip only when a later
// one asks for those rows, so a run of lazy layers that ends in an eager one is a stage: none of
// its inner tensors ever exists whole. If the eager layer has cuts, the stage is unrolled, with
// operators of its own for each strip (unroll.c). If it has a pace, the stage is a loop (loop.c).
//
// Here a loop's operators stand once in the main subgraph, followed by its WHILE, so that liveness
// sees what one turn needs. Only the file has them in subgraphs (nest.c).
#ifndef TENSTOW_FIT_TILED_H
#define TENSTOW_FIT_TILED_H

#include "fit/net.h"

enum { TSW_MAX_CUTS = 62, TSW_MAX_LOOPS = 32 };

enum {
    TSW_LAZY = 1,         // Without cuts, it computes exactly the rows asked for.
    TSW_RECOMPUTE = 2,    // Rows asked for twice are computed twice, even by two stages.
    TSW_PAD_FIRST = 4,    // SAME becomes PAD and VALID, instead of spare rows that are dropped.
    TSW_COPY_SLICES = 8,  // The slices that it reads are copies, not views.
    TSW_SLICE_LATE = 16,  // They are taken when it runs, not as soon as their source exists.
    TSW_COPY_PARTS = 32,  // The parts of what it concatenates lie outside the result.
    TSW_COPY_RESULT = 64, // It does not work in place.
    // An eager layer, and the lazy ones that it starts, go from the last row to the first. Memory
    // then drifts the other way, which can keep the free space in one piece.
    TSW_UPWARD = 128,
    TSW_OVERWRITE = 256, // The loop that it ends writes over the rows of its input that are done.
};

// All zero leaves a layer as it is.
typedef struct tsw_layer_schedule {
    uint16_t flags;
    uint16_t pace;  // The rows that a turn of its loop computes, or the next divisor below.
    uint8_t groups; // Above 1, the chain that it ends runs in this many groups of channels.
    uint8_t cut_count;
    uint16_t cuts[TSW_MAX_CUTS]; // How many rows are done after each strip but the last.
} tsw_layer_schedule;

// What a value is of the model's value that is its origin.
typedef struct tsw_tile {
    int32_t axis, first_row;
    bool moves;     // With each turn of a loop. Its rows are those of turn 0.
    uint32_t alias; // The value that it is written over, or TSW_NO_ID. It then has no bytes.
} tsw_tile;

typedef struct tsw_tiled_op {
    uint64_t scratch_bytes;
    uint32_t layer;    // That it works for, or TSW_NO_ID in another of the model's subgraphs.
    uint32_t subgraph; // 0, or 1 + 2n for the condition of loop n, and 2 + 2n for its body.
} tsw_tiled_op;

enum { TSW_LOOP_OUTPUT, TSW_LOOP_COUNTER }; // The first two values that a loop carries.

// The lists of a WHILE, which have one length.
typedef struct tsw_loop {
    tsw_ids starts;  // Its inputs: what it carries, or constants for that.
    tsw_ids carried; // The inputs of its condition and body.
    tsw_ids results; // Of its body.
    tsw_ids outputs;
    uint32_t goes_on;       // The result of its condition.
    uint64_t carried_bytes; // Summed over its turns.
} tsw_loop;

// Built again and again in the same memory. The model's values keep their ids.
typedef struct tsw_tiled_net {
    const tsw_net *net;
    tsw_graph graph;
    tsw_value *values;
    uint64_t *value_bytes;
    tfl_origin *origins; // By value.
    tsw_tile *tiles;     // By value.
    tsw_op *ops;
    tfl_op *details;
    tsw_tiled_op *notes;
    tsw_loop loops[TSW_MAX_LOOPS];
    uint32_t loop_count;
    tsw_layer_schedule *ran; // By layer: the strips, pace and groups that it did run in.
    tsw_ledger ledger;
    uint64_t macs, work, copied_bytes; // Of the main subgraph. For the work's unit, see work.h.
    uint64_t constant_bytes;           // That it adds to the file.
    uint64_t mentions;                 // Of values, by all operations.
    struct tsw_tiler *tiler;
} tsw_tiled_net;

// All of the tiled net is in `region`. It has room for `extra` more operators than the model.
tsw_status tsw_tiled_net_init(tsw_tiled_net *tiled, const tsw_net *net, uint32_t extra,
                              tsw_region *region, tsw_error *error);
// `schedules` may be NULL if every layer is WHOLE. False if there is no room, if a loop is not
// possible, or if a kernel library would get a new operator wrong.
bool tsw_tiled_net_build(tsw_tiled_net *tiled, const tsw_layer_schedule *schedules);

// Names the new values, and gives the graph as the file will have it, but without offsets.
// "t7[8:12]" is rows 8 to 11 of tensor 7, "t7[8:12,0:16]" is 16 channels of those, and "t7[+8:+12]"
// moves on with each turn of a loop. The edit is in `region`.
tsw_status tsw_tiled_net_nest(tsw_tiled_net *tiled, tsw_region *region, tfl_edit *out_edit,
                              tsw_error *error);

#endif
