// Those of the axis rules that a loop can follow, in short. The body of a loop has one copy of each
// node, so a rule will do only if the node is the same for every piece.
#ifndef TENSTOW_REWRITE_TILES_RULES_H
#define TENSTOW_REWRITE_TILES_RULES_H

#include "graph/edit/axes/axes.h"
#include "rewrite/tiles/study.h"

enum { TILE_MOST_INPUTS = IR_MOST_NEEDS, TILE_UNCUT = -1 };

// For one axis of all of a node's outputs.
typedef struct tile_rule {
    bool holds;
    int8_t axes[TILE_MOST_INPUTS]; // Of each input, or TILE_UNCUT.
    // With CHANGE_NONE, every input gives the output's own range. With any other, input 0 gives
    // what `window` reaches, and is padded before the node sees it.
    ir_change change;
    tsw_sliding window;
    bool repeats_edge; // The padding repeats the nearest position.
    uint8_t filling;   // Otherwise it is this byte.
    ir_bits bits;
} tile_rule;

tile_rule tsw_tile_rule(tile_study *study, uint32_t node, int32_t axis);

// The pads that a convolution or pool has in a loop, with none on `axis`: those before each spatial
// axis, and then those after. False if they are not fixed numbers.
bool tsw_tile_pads(tile_study *study, uint32_t node, int32_t axis, int64_t *out_pads,
                   bool *out_was_padded);

#endif
