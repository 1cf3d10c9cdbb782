// Rewrites each region as a Loop. Before it, a move makes the schedule and room for the sinks. In
// it, moves cut the sources and write each piece into its sink, which the body sees as an outer
// value. After it, a move hands each sink on, so that its readers wait for the loop.
//
// Weights stay in the main graph. One body deep, ONNX Runtime packs them as it did before, if
// the few constants that it packs them with are in the body.
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "formats/onnx/constants.h"
#include "graph/edit/build.h"
#include "rewrite/tiles/moves.h"
#include "rewrite/tiles/tiling.h"

typedef struct looping {
    tile_study *study;
    tile_tiling *tiling;
    tsw_ir *ir;
    uint32_t numbers;
    uint32_t *finished; // By value of the study: what stands for a sink after its loop, or itself.
    uint32_t *pieces;   // By value of the study.
    // Of the region at hand.
    uint32_t index, body, frame, trip;
} looping;

static void declare(tsw_ir *ir, uint32_t value, tsw_dtype dtype, int32_t rank) {
    tsw_ir_set_type(ir, value, &(tsw_spec){.dtype = dtype, .rank = rank});
}

static uint32_t add_value(tsw_ir *ir, uint32_t subgraph, tsw_dtype dtype, int32_t rank) {
    uint32_t value = tsw_ir_add_value(ir, subgraph, "tile");
    declare(ir, value, dtype, rank);
    return value;
}

static uint32_t add_like(const looping *l, uint32_t subgraph, uint32_t value) {
    uint32_t part = add_value(l->ir, subgraph, tsw_study_shape(l->study, value)->dtype, TSW_ANY);
    if (!l->ir->failed) l->ir->value_details.items[part].part_of = tsw_study_label(l->study, value);
    return part;
}

// ONNX Runtime adds a convolution to a tensor in place only if it sees that the two have one shape.
// `member` is NULL outside a loop. Inside, each phase has its own extents.
static void declare_alike(looping *l, uint32_t node, const tile_member *member, tsw_ids values) {
    const ir_shape *shape = tsw_study_shape(l->study, l->study->ir->ops.items[node].outputs.ids[0]);
    if (l->ir->failed || !shape->dtype || shape->rank == TSW_ANY) return;
    tsw_spec spec = {.dtype = shape->dtype, .rank = shape->rank};
    char names[TSW_MAX_RANK][48];
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        bool varies = member && !axis;
        for (uint32_t d = 0; member && d < l->tiling->regions.items[l->index].dimension_count; d++)
            varies |= member->axes.of[d] == axis;
        if (!varies && tsw_sym_is_number(&l->study->shapes.symbols, shape->dims[axis],
                                         &spec.dims[axis].extent))
            continue;
        (void)snprintf(names[axis], sizeof *names, "tile %" PRIu32 " %" PRId32 " %" PRIu32,
                       shape->dims[axis], axis, varies ? member->phase : TSW_NO_ID);
        spec.dims[axis] = (tsw_dim){.extent = TSW_ANY, .expression = names[axis]};
    }
    for (uint32_t i = 0; i < values.count; i++) tsw_ir_set_type(l->ir, values.ids[i], &spec);
}

static void keep_sums_in_place(looping *l) {
    for (uint32_t node = 0; node < l->study->ir->ops.count; node++) {
        uint32_t addend = tsw_study_addend(l->study, node);
        if (tsw_ir_producer(l->study->ir, addend) == TSW_NO_ID || l->ir->nodes.items[node].subgraph)
            continue;
        uint32_t result = l->ir->ops.items[node].outputs.ids[0];
        if (!tsw_study_is_output(l->study, addend) && !tsw_study_is_output(l->study, result))
            declare_alike(l, node, NULL, TSW_IDS(l->finished[addend], result));
    }
}

static void add_move(looping *l, uint32_t subgraph, uint32_t before, tile_move_kind kind,
                     uint32_t item, tsw_ids inputs, tsw_ids outputs) {
    tsw_ir *ir = l->ir;
    const char *type = kind == MOVE_VIEW || kind == MOVE_END ? TSW_ALIAS_TYPE : TSW_MOVE_TYPE;
    if (!TSW_IR_PUSH(ir, l->tiling->moves, (tile_move){kind, l->index, item})) return;
    uint32_t node = tsw_ir_define_node(ir, subgraph, before, TSW_STEP_DOMAIN, type, outputs);
    tsw_ir_connect_node(ir, node, inputs);
    tsw_ir_set_int(ir, node, TSW_STEP_ATTRIBUTE, (int64_t)l->tiling->moves.count - 1);
}

// A move in the body from `input` to a piece of `value`.
static uint32_t move_piece(looping *l, tile_move_kind kind, uint32_t item, uint32_t input,
                           uint32_t value) {
    uint32_t piece = add_like(l, l->body, value);
    // Of a node's inputs, ONNX Runtime makes last the one that is first in the file.
    bool is_first = kind == MOVE_TAKE && !l->ir->failed;
    uint32_t before = is_first ? l->ir->subgraph_details.items[l->body].first_node : TSW_NO_ID;
    add_move(l, l->body, before, kind, item, TSW_IDS(input, l->frame, l->trip), TSW_IDS(piece));
    return piece;
}

static void remove_padding(looping *l, const tile_member *member, int32_t axis, uint32_t node) {
    tsw_ir *ir = l->ir;
    int64_t items[2 * TSW_MAX_RANK];
    bool was_padded;
    uint32_t count =
        (uint32_t)tsw_study_shape(l->study, tsw_member_value(l->study, member))->rank - 2;
    ir->failed |= !tsw_tile_pads(l->study, member->node, axis, items, &was_padded);
    if (ir->failed) return;
    tsw_ir_set_attribute(ir, node, (ir_attribute){"pads", IR_INTS, 2 * count, .items = items});
    tsw_ir_set_attribute(ir, node, (ir_attribute){"auto_pad", IR_STRING, 6, .items = "NOTSET"});
    if (ir->failed || tsw_ir_attribute_ints(ir, node, "output_padding", items, count) != count)
        return;
    items[axis - 2] = 0;
    tsw_ir_set_attribute(ir, node,
                         (ir_attribute){"output_padding", IR_INTS, count, .items = items});
}

// The body's own copy of a constant, or else `value`.
static uint32_t bring_in(looping *l, uint32_t value) {
    tsw_ir *ir = l->ir;
    const ir_value *details = &ir->value_details.items[value];
    if (details->tensor == TSW_NO_ID || details->is_input) return value;
    uint32_t copy = tsw_ir_copy_constant(ir, l->body, value);
    const ir_storage *stored = tsw_ir_external(ir, copy);
    if (stored)
        tsw_ir_relocate(
            ir, ir->value_details.items[copy].tensor,
            (ir_storage){IR_EXTERNAL, .location = TSW_NOWHERE_IN_A_BODY, .offset = stored->offset});
    return copy;
}

static void add_member(looping *l, const tile_region *region, uint32_t place) {
    tsw_ir *ir = l->ir;
    const tile_member *member = &region->members.items[place];
    const tsw_op *op = &l->study->ir->ops.items[member->node];
    uint32_t inputs[TILE_MOST_INPUTS], value = op->outputs.ids[0];
    memset(inputs, 0xFF, sizeof inputs);
    for (uint32_t i = member->reads.first; i < member->reads.first + member->reads.count; i++) {
        const tile_read *read = &region->reads.items[i];
        uint32_t *input = &inputs[read->input];
        *input = (read->maker == TSW_NO_ID ? l->finished : l->pieces)[read->value];
        if (read->passage == PASS_TAKEN || read->passage == PASS_CARRIED)
            *input = move_piece(l, read->passage == PASS_TAKEN ? MOVE_TAKE : MOVE_CARRY, i, *input,
                                read->value);
        else if (!ir->failed && tsw_ir_wants_local(l->study->ir, member->node, read->input))
            *input = bring_in(l, *input);
    }
    if (tsw_ir_has(l->study->ir, member->node, TRAIT_VIEW)) {
        l->pieces[value] = move_piece(l, MOVE_VIEW, place, inputs[0], value);
        return;
    }
    uint32_t *outputs = tsw_ir_alloc(ir, op->outputs.count, sizeof *outputs);
    for (uint32_t i = 0; outputs && i < op->outputs.count; i++) {
        outputs[i] = op->outputs.ids[i];
        if (outputs[i] != TSW_NO_ID)
            outputs[i] = l->pieces[op->outputs.ids[i]] = add_like(l, l->body, outputs[i]);
    }
    uint32_t node = tsw_ir_add_node_like(ir, l->body, TSW_NO_ID, member->node,
                                         (tsw_ids){inputs, op->inputs.count},
                                         (tsw_ids){outputs, op->outputs.count});
    uint32_t addend = tsw_study_addend(l->study, member->node);
    if (addend != TSW_NO_ID && !ir->failed &&
        ir->value_details.items[inputs[TILE_ADDEND]].subgraph == l->body)
        declare_alike(l, member->node, member, TSW_IDS(inputs[TILE_ADDEND], l->pieces[value]));
    if (member->change == CHANGE_PADS || member->change == CHANGE_TRANSPOSED_PADS)
        remove_padding(l, member, member->axes.of[region->dimension_count - 1], node);
    if (member->change && member->window.transposed)
        l->pieces[value] = move_piece(l, MOVE_CROP, place, l->pieces[value], value);
}

static void add_body(looping *l, const tile_region *region) {
    tsw_ir *ir = l->ir;
    l->body = tsw_ir_add_subgraph(ir);
    l->trip = add_value(ir, l->body, TSW_I64, 0);
    uint32_t goes_on = add_value(ir, l->body, TSW_BOOL, 0), done = TSW_NO_ID;
    uint32_t carried = add_value(ir, l->body, TSW_I64, 0);
    tsw_ir_set_ends(ir, l->body, TSW_INPUT, TSW_IDS(l->trip, goes_on, carried));
    for (uint32_t place = 0, i = 0; place < region->members.count && !ir->failed; place++) {
        add_member(l, region, place);
        for (; i < region->sinks.count && region->sinks.items[i].member == place; i++) {
            uint32_t sink = region->sinks.items[i].value;
            done = add_value(ir, l->body, TSW_BOOL, 0);
            add_move(l, l->body, TSW_NO_ID, MOVE_PUT, i,
                     TSW_IDS(l->pieces[sink], l->frame, l->trip, sink), TSW_IDS(done));
        }
    }
    // A Loop must give something, so it hands on the count of its trips.
    tsw_ir_set_ends(ir, l->body, TSW_OUTPUT, TSW_IDS(done, carried));
}

static void add_loop(looping *l, const tile_region *region) {
    tsw_ir *ir = l->ir;
    uint32_t trips = add_value(ir, 0, TSW_I64, 0), result = add_value(ir, 0, TSW_I64, 0);
    l->frame = add_value(ir, 0, TSW_U8, TSW_ANY);
    add_body(l, region);
    uint32_t source_count = (uint32_t)region->sources.count,
             sink_count = (uint32_t)region->sinks.count;
    uint32_t *inputs = tsw_ir_alloc(ir, source_count + 1, sizeof *inputs);
    uint32_t *outputs = tsw_ir_alloc(ir, sink_count + 2, sizeof *outputs);
    if (ir->failed) return;
    uint32_t after = region->members.items[region->members.count - 1].node;
    for (size_t i = 0; i < region->members.count; i++) {
        uint32_t node = region->members.items[i].node;
        if (node == after) after = ir->nodes.items[node].next;
        tsw_ir_remove_node(ir, node);
    }
    inputs[0] = l->numbers;
    for (uint32_t i = 0; i < source_count; i++)
        inputs[i + 1] = l->finished[region->sources.items[i]];
    outputs[0] = trips;
    outputs[1] = l->frame;
    for (uint32_t i = 0; i < sink_count; i++) outputs[i + 2] = region->sinks.items[i].value;
    add_move(l, 0, after, MOVE_BEGIN, 0, (tsw_ids){inputs, source_count + 1},
             (tsw_ids){outputs, sink_count + 2});
    uint32_t loop =
        tsw_ir_add_node(ir, 0, after, OP_Loop, TSW_IDS(trips, TSW_NO_ID, trips), TSW_IDS(result));
    tsw_ir_set_attribute(ir, loop, (ir_attribute){"body", IR_GRAPH, .bodies = {l->body, 1}});
    // The loop has work to do even if nothing reads its result, so that must never seem dead.
    if (!ir->failed) ir->value_details.items[result].use_count++;
    for (uint32_t i = 0; i < sink_count; i++) {
        uint32_t sink = region->sinks.items[i].value;
        add_move(l, 0, after, MOVE_END, i, TSW_IDS(sink, result), TSW_IDS(l->finished[sink]));
    }
}

// A Shape must not keep a value whole, so those that can be foreseen read the run's numbers.
static void foretell(looping *l, uint32_t node) {
    uint32_t list = l->ir->ops.items[node].outputs.ids[0], after = l->ir->nodes.items[node].next;
    tsw_ir_remove_node(l->ir, node);
    // ONNX's inference takes a list of unknown length for an empty one.
    tsw_spec spec =
        tsw_spec_make(NULL, TSW_I64, TSW_SHAPE(tsw_study_shape(l->study, list)->content_count));
    if (!tsw_study_is_output(l->study, list)) tsw_ir_set_type(l->ir, list, &spec);
    add_move(l, 0, after, MOVE_EXTENTS, list, TSW_IDS(l->numbers), TSW_IDS(list));
}

static void add_input(looping *l) {
    tsw_ir *ir = l->ir;
    l->numbers = add_value(ir, 0, TSW_I64, TSW_ANY);
    if (TSW_IR_PUSH(ir, ir->subgraph_details.items[0].inputs,
                    (ir_declaration){.value = l->numbers}))
        ir->value_details.items[l->numbers].is_input = true;
}

tsw_status tsw_rewrite_tiles(tile_study *study, tile_tiling *tiling, tsw_ir *ir,
                             uint32_t *out_input, tsw_error *error) {
    uint32_t value_count = (uint32_t)ir->values.count, node_count = (uint32_t)ir->ops.count;
    assert(value_count == study->ir->values.count && node_count == study->ir->ops.count);
    looping l = {study, tiling, .ir = ir};
    l.finished = tsw_ir_alloc(ir, value_count, sizeof *l.finished);
    l.pieces = tsw_ir_alloc(ir, value_count, sizeof *l.pieces);
    add_input(&l);
    if (ir->failed) return tsw_no_memory(error);
    *out_input = l.numbers;
    for (uint32_t value = 0; value < value_count; value++) l.finished[value] = value;
    for (uint32_t node = 0; node < node_count && !ir->failed; node++)
        if (tsw_study_foretells(study, node)) foretell(&l, node);
    for (size_t r = 0; r < tiling->regions.count; r++) {
        for (size_t i = 0; i < tiling->regions.items[r].sinks.count; i++) {
            uint32_t sink = tiling->regions.items[r].sinks.items[i].value;
            tsw_ir_replace_reads(ir, sink, l.finished[sink] = add_like(&l, 0, sink));
            if (!tsw_study_is_output(study, sink))
                declare(ir, sink, tsw_study_shape(study, sink)->dtype, TSW_ANY);
        }
    }
    for (l.index = 0; l.index < tiling->regions.count && !ir->failed; l.index++)
        add_loop(&l, &tiling->regions.items[l.index]);
    // The lists of extents that views no longer read go.
    for (uint32_t value = 0; value < value_count; value++)
        if (l.finished[value] == value) tsw_ir_remove_if_dead(ir, value);
    if (!ir->failed) keep_sums_in_place(&l);
    tsw_strip_graph(study, tiling->is_reversed, ir);
    return tsw_ir_settle(ir, error);
}
