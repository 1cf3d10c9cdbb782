// Building a tiled net: what emit.c, unroll.c and loop.c share.
//
// Nothing here fails by itself. When there is no room, a call sets `failed` and gives a spare item,
// and the tiled net is discarded.
#ifndef TENSTOW_FIT_TILER_H
#define TENSTOW_FIT_TILER_H

#include "fit/strip.h"
#include "fit/tiled.h"
#include "graph/edit/edit.h"

enum { TSW_CONSTANT_SLOTS = 2048, TSW_MAX_GATHERED_ROWS = 512 };

// Operators form a list, since a slice goes in right after its source.
typedef struct tsw_node {
    tsw_op op;
    tfl_op detail;
    bool is_layer; // It is its layer's operator, as the net has it.
    uint32_t layer, subgraph, turns, next;
} tsw_node;

// Rows [begin, end) of one of the model's values are in `value`, which may hold spare rows too.
typedef struct tsw_held_rows {
    uint32_t value, older;
    int32_t begin, end;
} tsw_held_rows;

typedef struct tsw_layer_progress {
    uint32_t newest; // Piece.
    int32_t done;    // How many rows have been computed,
    bool upward;     // counting from the last if this is set.
    bool whole;      // The value itself exists.
} tsw_layer_progress;

// A layer in a loop. Its rows are those of turn 0, and move on by `pace` with each turn.
typedef struct tsw_looped_layer {
    bool joined;
    uint32_t readers; // In the loop.
    int32_t pace;     // Negative if its readers disagree, or one needs it whole.
    int32_t begin;    // Its readers need the rows [begin, strip.end).
    tsw_strip strip;
    uint32_t value; // Its rows. With several readers, those kept from earlier turns are in front.
} tsw_looped_layer;

typedef struct tsw_tiler {
    tsw_tiled_net *tiled;
    const tsw_net *net;
    const tsw_layer_schedule *schedules;
    bool failed;

    // What new operators belong to.
    uint32_t layer, subgraph, turns;

    tsw_node *nodes;  // The first is only the head of the list.
    uint32_t *makers; // By value: its node.
    uint32_t node_count, node_limit, last_node, value_limit;
    uint32_t *ids;     // The new operators' lists.
    int32_t *integers; // The new constants' data.
    uint32_t id_count, id_limit, integer_count, integer_limit;
    uint32_t constants[TSW_CONSTANT_SLOTS], constant_count; // A hash set of values.
    uint64_t most_sliced; // SLICE takes up to this many elements, and faster operators more.

    uint32_t *chain_ends; // By layer: the end of the chain that runs it in groups, or TSW_NO_ID.
    tsw_layer_progress *progress; // By the model's value.
    tsw_held_rows *pieces;
    uint32_t piece_count, depth;
    tsw_looped_layer *streams; // By layer.

    tsw_subgraph *subgraphs;
    tsw_ledger ledger; // This and the next count the model's other subgraphs.
    uint64_t mentions;
    uint8_t *in_main, *in_body; // By value: whether, and which last, has a tensor for it.
} tsw_tiler;

static inline uint16_t tsw_tiler_flags(const tsw_tiler *t) {
    return t->schedules ? t->schedules[t->layer].flags : 0;
}

static inline int32_t tsw_tiler_rows(const tsw_tiler *t, uint32_t value) {
    return (int32_t)t->tiled->values[value].spec.dims[t->tiled->tiles[value].axis].extent;
}

static inline uint64_t tsw_tiler_row_bytes(const tsw_tiler *t, uint32_t value) {
    return t->tiled->value_bytes[value] / (uint64_t)TSW_MAX(tsw_tiler_rows(t, value), 1);
}

// Whether a value has its channels first, so that its rows are not one run of bytes.
static inline bool tsw_tiler_is_planar(const tsw_tiler *t, uint32_t value) {
    return t->tiled->tiles[value].axis == 2 && t->tiled->values[value].spec.dims[1].extent > 1;
}

// Some of the channels of a chain. All zero stands for all of them.
typedef struct tsw_channels {
    int32_t first, count;
} tsw_channels;

// The layers that run together with one that ends a chain, or that one alone.
typedef struct tsw_chain {
    uint32_t layers[TSW_MAX_CHAIN], length; // In order.
    uint32_t groups;
    int32_t channels, unit; // Groups start at a multiple of `unit` channels.
    int32_t widest;         // The channels of the last group, or 0 if there is only one.
} tsw_chain;

tsw_chain tsw_chain_of(const tsw_tiler *t, uint32_t last);
tsw_channels tsw_chain_group(const tsw_chain *chain, uint32_t group);

// Values. New rows are rows of the origin of `like`, with its other extents.
uint32_t tsw_emit_rows(tsw_tiler *t, uint32_t like, int32_t first, int32_t rows);
uint32_t tsw_emit_vector(tsw_tiler *t, tsw_dtype dtype, uint32_t count);
// Constants. Equal ones are one value.
uint32_t tsw_emit_integers(tsw_tiler *t, const int32_t *integers, uint32_t count);
int32_t *tsw_emit_room(tsw_tiler *t,
                       uint32_t count); // For the next tsw_emit_integers. May be NULL.
tsw_ids tsw_emit_ids(tsw_tiler *t, const uint32_t *ids, uint32_t count);

// Operators. Each goes last, or after the node `after`. Most return their output.
tsw_node *tsw_emit_op(tsw_tiler *t, uint32_t after, int32_t code, tsw_op_kind kind, tsw_ids inputs,
                      tsw_ids outputs);
void tsw_emit_whole(tsw_tiler *t); // The current layer as it is.
// Rows [begin, end) of the origin of `from`, which holds them.
uint32_t tsw_emit_slice(tsw_tiler *t, uint32_t from, int32_t begin, int32_t end);
// The rows of `from` that the vector `indices` lists. `output` has as many.
void tsw_emit_gather(tsw_tiler *t, uint32_t from, uint32_t indices, tsw_op_kind kind,
                     uint32_t output);
void tsw_emit_concat(tsw_tiler *t, const uint32_t *parts, uint32_t count, uint32_t output);
void tsw_emit_reshape(tsw_tiler *t, uint32_t input, uint32_t output);
void tsw_emit_fill(tsw_tiler *t, uint32_t after, uint32_t output); // With zeros, outside any loop.
// Fills `like`, or if that is small gives a constant to stand for it.
uint32_t tsw_emit_zeros(tsw_tiler *t, uint32_t after, uint32_t like);
// With the current layer's padding, but `above` and `below` rows of it.
uint32_t tsw_emit_pad(tsw_tiler *t, uint32_t input, int32_t above, int32_t below);
// A strip of the current layer, from `inputs` that are padded already. Unless the strip is all of
// the layer's output, its output is new.
uint32_t tsw_emit_strip(tsw_tiler *t, const uint32_t *inputs, const tsw_strip *strip,
                        tsw_channels channels);
// Joins the groups of channels of a strip of the current layer.
uint32_t tsw_emit_groups(tsw_tiler *t, const uint32_t *parts, uint32_t count,
                         const tsw_strip *strip);

// Adds the operators that make one of the model's values whole, unless it is. Accepts TSW_NO_ID.
void tsw_unroll(tsw_tiler *t, uint32_t value);
// Adds the loop that ends in layer `last`, and before it what it reads.
void tsw_roll(tsw_tiler *t, uint32_t last);

#endif
