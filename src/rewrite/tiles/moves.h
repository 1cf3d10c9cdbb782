// The operators that tiling adds to a graph. They move bytes and compute nothing.
#ifndef TENSTOW_REWRITE_TILES_MOVES_H
#define TENSTOW_REWRITE_TILES_MOVES_H

#include "tenstow/loader.h"

// Two types in TSW_STEP_DOMAIN, each with TSW_STEP_ATTRIBUTE, and any inputs and outputs. The first
// output of the second should have the bytes of the first input.
#define TSW_MOVE_TYPE "Move"
#define TSW_ALIAS_TYPE "Alias"

// One run of such an operator, as its engine presents it.
typedef struct tsw_move_call tsw_move_call;
struct tsw_move_call {
    int64_t index;
    tsw_status (*input)(tsw_move_call *call, uint32_t index, tsw_shape *out_shape, char **out_data,
                        tsw_error *error);
    // If `*data` is not NULL, the output's bytes are there already, in an input. The engine then
    // uses them in place if it can.
    tsw_status (*output)(tsw_move_call *call, uint32_t index, const tsw_shape *shape, char **data,
                         tsw_error *error);
    // Calls `work` for each share, on the engine's threads, and waits for them all.
    void (*share_out)(tsw_move_call *call, void (*work)(void *context, size_t share), void *context,
                      size_t shares);
};

// What a tiled program's operators are run by. It outlives the program.
typedef struct tsw_mover {
    const struct tile_study *study;
    const struct tile_tiling *tiling;
} tsw_mover;

// From any thread. Fails if a tensor has another shape than was foreseen.
tsw_status tsw_move_run(const tsw_mover *mover, tsw_move_call *call, tsw_error *error);

#endif
