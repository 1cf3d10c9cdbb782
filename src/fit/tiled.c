#include "fit/tiled.h"

#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "fit/strip.h"

enum {
    CONSTANT_SLOTS = 1024,
    MAX_PULL_DEPTH = 256,
    OPERATOR_WORK = 500, // What starting an operator costs, in multiply-accumulates.
    ELEMENT_WORK = 2,    // And writing a byte.
};

// Rows [begin, end) of one of the model's values are in `value`, which may hold spare rows too.
typedef struct piece {
    uint32_t value, older;
    int32_t begin, end;
} piece;

typedef struct progress {
    uint32_t newest; // Piece.
    int32_t done;    // How many rows have been computed,
    bool upward;     // counting from the last if this is set.
    bool whole;      // The value itself exists.
} progress;

// Operators form a list, since a slice goes in right after its source.
typedef struct node {
    tsw_op op;
    const tfl_op *detail;
    bool edited, valid;
    uint32_t layer, next;
    uint32_t ids[TSW_MAX_CONCAT_INPUTS + 1];
} node;

typedef struct tsw_tiler {
    tsw_tiled_net *tiled;
    const tsw_net *net;
    const tsw_schedule *schedules;
    tsw_subgraph *subgraphs;
    tsw_ledger ledger; // This and the next count the other subgraphs.
    uint64_t mentions;
    node *nodes; // The first is only the head of the list.
    piece *pieces;
    progress *progress;     // By the model's value.
    uint32_t *makers;       // By value: its node.
    int32_t (*integers)[8]; // By new value.
    uint32_t constants[CONSTANT_SLOTS];
    uint32_t node_count, node_limit, last_node, piece_count, value_limit, constant_count, depth;
    uint32_t layer; // Whose flags apply.
    bool full;
} tiler;

static const tfl_op slice_detail = {.code = TFL_SLICE}, pad_detail = {.code = TFL_PAD},
                    concat_detail = {.code = TFL_CONCATENATION};

static uint8_t flags_of(const tiler *t) { return t->schedules ? t->schedules[t->layer].flags : 0; }

static int32_t rows_of(const tiler *t, uint32_t value) {
    return (int32_t)t->tiled->values[value].spec.dims[1].extent;
}

static uint64_t row_bytes(const tiler *t, uint32_t value) {
    return t->tiled->value_bytes[value] / (uint64_t)rows_of(t, value);
}

// When there is no room, this and add_node() give the last item again and the tiled net is
// discarded.
static uint32_t add_value(tiler *t) {
    tsw_graph *graph = &t->tiled->graph;
    t->full |= graph->value_count == t->value_limit;
    return t->full ? t->value_limit : graph->value_count++;
}

// A new value for `rows` rows of `like`, from row `first` of the model's value that it stands for.
static uint32_t add_strip(tiler *t, uint32_t like, int32_t first, int32_t rows) {
    tsw_tiled_net *tiled = t->tiled;
    uint64_t bytes = row_bytes(t, like) * (uint64_t)rows;
    uint32_t id = add_value(t);
    tiled->values[id] = tiled->values[like];
    tiled->values[id].spec.dims[1].extent = rows;
    tiled->value_bytes[id] = bytes;
    tiled->sources[id] = tiled->sources[like];
    tiled->first_rows[id] = first;
    return id;
}

// Paddings are [4,2], and anything shorter is a list.
static uint32_t add_constant(tiler *t, const int32_t integers[8], uint32_t count) {
    tsw_tiled_net *tiled = t->tiled;
    uint32_t first_new = t->net->model->graph.value_count, slot = count;
    for (uint32_t i = 0; i < count; i++) slot = slot * 31 + (uint32_t)integers[i];
    for (slot = (uint32_t)tsw_mix(slot); t->constants[slot %= CONSTANT_SLOTS]; slot++) {
        const tsw_value *known = &tiled->values[t->constants[slot]];
        if (known->data_bytes == 4 * count && !memcmp(known->data, integers, 4 * count))
            return t->constants[slot];
    }
    t->full |= ++t->constant_count == CONSTANT_SLOTS / 2;
    uint32_t id = add_value(t);
    if (t->full) return id;
    tiled->values[id] = (tsw_value){
        .spec = {.dtype = TSW_I32,
                 .rank = count == 8 ? 2 : 1,
                 .dims = {{.extent = TSW_MIN(count, 4)}, {.extent = 2}}},
        .kind = TSW_VALUE_CONSTANT,
        .data = memcpy(t->integers[id - first_new], integers, 4 * count),
        .data_bytes = 4 * count,
    };
    tiled->value_bytes[id] = 0;
    tiled->sources[id] = TSW_NO_ID;
    return t->constants[slot] = id;
}

static node *add_node(tiler *t, uint32_t after, const tsw_op *op, const tfl_op *detail) {
    t->full |= t->node_count == t->node_limit;
    uint32_t index = t->full ? t->node_limit : t->node_count++;
    node *added = &t->nodes[index];
    added->op = *op;
    added->detail = detail;
    added->edited = detail->edited;
    added->valid = detail->window.valid;
    added->layer = t->layer;
    added->next = t->nodes[after].next;
    t->nodes[after].next = index;
    if (after == t->last_node) t->last_node = index;
    for (uint32_t i = 0; i < op->outputs.count; i++)
        if (op->outputs.ids[i] != TSW_NO_ID) t->makers[op->outputs.ids[i]] = index;
    return added;
}

// Adds an operator whose lists of tensors the node has to hold.
static node *add_op(tiler *t, uint32_t after, tsw_op op, const tfl_op *detail, uint32_t output) {
    op.outputs = (tsw_ids){&output, 1};
    node *added = add_node(t, after, &op, detail);
    added->edited = true;
    added->ids[0] = output;
    memcpy(added->ids + 1, op.inputs.ids, op.inputs.count * sizeof output);
    added->op.outputs.ids = added->ids;
    added->op.inputs.ids = added->ids + 1;
    return added;
}

// Rows [begin, end) of the model's value, which `from` holds.
static uint32_t slice(tiler *t, uint32_t from, int32_t begin, int32_t end) {
    int32_t skipped = begin - t->tiled->first_rows[from];
    if (end - begin == rows_of(t, from)) return from;
    uint32_t inputs[] = {from, add_constant(t, (int32_t[8]){0, skipped, 0, 0}, 4),
                         add_constant(t, (int32_t[8]){-1, end - begin, -1, -1}, 4)};
    tsw_op op = {.type = "SLICE",
                 .kind = flags_of(t) & TSW_COPY_SLICES ? TSW_OP_OTHER : TSW_OP_SLICE,
                 .inputs = {inputs, 3},
                 .offset_bytes = (uint64_t)skipped * row_bytes(t, from)};
    uint32_t output = add_strip(t, from, begin, end - begin);
    // Taken early, slices let the rest of their source die.
    add_op(t, flags_of(t) & TSW_SLICE_LATE ? t->last_node : t->makers[from], op, &slice_detail,
           output);
    return output;
}

static void add_piece(tiler *t, uint32_t source, uint32_t value, int32_t begin, int32_t end) {
    progress *state = &t->progress[source];
    state->whole |= value == source;
    if (t->full) return;
    t->pieces[t->piece_count] = (piece){value, state->newest, begin, end};
    state->newest = t->piece_count++;
}

static uint32_t concatenate(tiler *t, uint32_t source, const uint32_t *parts, uint32_t count) {
    if (count == 1) return parts[0];
    int32_t begin = t->tiled->first_rows[parts[0]], rows = 0;
    for (uint32_t i = 0; i < count; i++) rows += rows_of(t, parts[i]);
    uint32_t output = rows == rows_of(t, source) ? source : add_strip(t, source, begin, rows);
    tsw_op op = {.type = "CONCATENATION",
                 .kind = flags_of(t) & TSW_COPY_PARTS ? TSW_OP_OTHER : TSW_OP_CONCAT,
                 .inputs = {parts, count}};
    add_op(t, t->last_node, op, &concat_detail, output);
    add_piece(t, source, output, begin, begin + rows);
    return output;
}

// A value with exactly rows [begin, end) of `source`, which have been computed.
static uint32_t assemble(tiler *t, uint32_t source, int32_t begin, int32_t end) {
    if (t->progress[source].whole) return slice(t, source, begin, end);
    uint32_t parts[TSW_MAX_CONCAT_INPUTS] = {0}, count = 0;
    for (int32_t row = begin; row < end && !t->full;) {
        piece best = {.end = row};
        for (uint32_t at = t->progress[source].newest; at && best.end < end;) {
            const piece *next = &t->pieces[at];
            if (next->begin <= row && next->end > best.end) best = *next;
            at = next->older;
        }
        if (count == TSW_MAX_CONCAT_INPUTS) {
            parts[0] = concatenate(t, source, parts, count);
            count = 1;
        }
        t->full |= best.end == row; // The model reads the value before it writes it.
        if (!t->full) parts[count++] = slice(t, best.value, row, TSW_MIN(best.end, end));
        row = best.end;
    }
    return t->full ? source : concatenate(t, source, parts, count);
}

static uint32_t output_size(tiler *t, const tsw_layer *layer, uint32_t output) {
    const tsw_dim *dims = t->tiled->values[output].spec.dims;
    int32_t rows = (int32_t)dims[1].extent, columns = (int32_t)dims[2].extent;
    if (layer->detail.code != TFL_TRANSPOSE_CONV)
        return add_constant(t, (int32_t[8]){rows, columns}, 2);
    return add_constant(t, (int32_t[8]){1, rows, columns, (int32_t)dims[3].extent}, 4);
}

static uint32_t paddings(tiler *t, const tsw_layer *layer, const tsw_strip *s) {
    int32_t integers[8];
    memcpy(integers, layer->padding, sizeof integers);
    integers[2] = s->above;
    integers[3] = s->below;
    return add_constant(t, integers, 8);
}

static uint32_t pad(tiler *t, const tsw_layer *layer, const tsw_strip *s, uint32_t input) {
    uint32_t inputs[] = {input, paddings(t, layer, s)};
    uint32_t output =
        add_strip(t, input, s->in_begin - s->above, s->in_end - s->in_begin + s->above + s->below);
    int64_t *width = &t->tiled->values[output].spec.dims[2].extent;
    uint64_t *bytes = &t->tiled->value_bytes[output];
    *bytes /= (uint64_t)*width;
    *width += layer->padding[4] + layer->padding[5];
    t->full |= !TSW_MUL(*bytes, *width, bytes) || *bytes > INT32_MAX;
    add_op(t, t->last_node, (tsw_op){.type = "PAD", .inputs = {inputs, 2}}, &pad_detail, output);
    return output;
}

static void pull(tiler *t, uint32_t value, int32_t begin, int32_t end, bool upward);

static void make_whole(tiler *t, uint32_t value) {
    if (value == TSW_NO_ID || t->progress[value].whole) return;
    uint32_t asking = t->layer;
    t->layer = t->net->values[value].producer;
    pull(t, value, 0, rows_of(t, value), flags_of(t) & TSW_UPWARD);
    t->layer = t->net->values[value].producer;

    if (!t->progress[value].whole) assemble(t, value, 0, rows_of(t, value));
    t->layer = asking;
}

// Adds the operators that compute at least rows [begin, end) of a layer's output.
static void run(tiler *t, uint32_t index, int32_t begin, int32_t end) {
    const tsw_layer *layer = &t->net->layers[index];
    tsw_ids sources = layer->op.inputs;
    uint32_t result = layer->op.outputs.ids[0], inputs[TSW_MAX_CONCAT_INPUTS] = {0};

    t->layer = index;
    tsw_strip s = tsw_strip_of(layer, begin, end, flags_of(t) & TSW_PAD_FIRST);
    // The longest branch goes first, because it looks furthest ahead in what the branches share.
    uint32_t latest = TSW_NO_ID;
    for (uint32_t i = 0; i < sources.count; i++) {
        uint32_t id = sources.ids[i];
        if (!(layer->row_inputs >> i & 1))
            make_whole(t, id);
        else if (latest == TSW_NO_ID ||
                 t->net->values[id].producer + 1 > t->net->values[latest].producer + 1)
            latest = id;
    }
    progress *state = &t->progress[result];
    pull(t, latest, s.in_begin, s.in_end, state->upward);
    for (uint32_t i = 0; i < sources.count; i++)
        if (layer->row_inputs >> i & 1)
            pull(t, sources.ids[i], s.in_begin, s.in_end, state->upward);
    t->layer = index;
    for (uint32_t i = 0; i < sources.count; i++)
        inputs[i] = layer->row_inputs >> i & 1 ? assemble(t, sources.ids[i], s.in_begin, s.in_end)
                                               : sources.ids[i];
    if (t->full) return;

    bool whole = s.end - s.begin == layer->rows;
    uint32_t output = whole ? result : add_strip(t, result, s.out_first, s.out_rows);
    tsw_op op = layer->op;
    if (flags_of(t) & TSW_COPY_RESULT) op.kind = TSW_OP_OTHER;
    if (whole && !s.pads) {
        add_node(t, t->last_node, &op, &layer->detail);
    } else {
        if (s.pads) inputs[0] = pad(t, layer, &s, inputs[0]);
        if (layer->kind == TSW_LAYER_PAD) inputs[1] = paddings(t, layer, &s);
        if (layer->kind == TSW_LAYER_UPSAMPLE)
            inputs[layer->detail.code == TFL_TRANSPOSE_CONV ? 0 : 1] =
                output_size(t, layer, output);
        op.inputs.ids = inputs;
        add_op(t, t->last_node, op, &layer->detail, output)->valid = s.valid;
    }
    add_piece(t, result, output, s.begin, s.end);
    state->done = state->upward ? layer->rows - s.begin : s.end;
    tsw_schedule *ran = &t->tiled->ran[index];
    if (state->done < layer->rows && ran->cut_count < TSW_MAX_CUTS)
        ran->cuts[ran->cut_count++] = (uint16_t)state->done;
}

// Sees to it that rows [begin, end) of `value` exist. The first to ask sets the direction.
static void pull(tiler *t, uint32_t value, int32_t begin, int32_t end, bool upward) {
    progress *state = &t->progress[value];
    if (state->whole) return;
    if (!state->done) state->upward = upward;
    uint32_t index = t->net->values[value].producer, cut = 0;
    const tsw_schedule *schedule = &t->schedules[index];
    int32_t rows = rows_of(t, value);
    int32_t first = state->upward ? rows - end : begin, goal = state->upward ? rows - begin : end;
    t->full |= ++t->depth > MAX_PULL_DEPTH;
    while (state->done < goal && !t->full) {
        int32_t from = state->done, to = goal;
        while (cut < schedule->cut_count && schedule->cuts[cut] <= from) cut++;
        if (schedule->cut_count)
            to = cut < schedule->cut_count ? schedule->cuts[cut] : rows;
        else if (schedule->flags & TSW_RECOMPUTE)
            from = TSW_MIN(first, from);
        run(t, index, state->upward ? rows - to : from, state->upward ? rows - from : to);
    }
    t->depth--;
}

static bool touches_apart(const tsw_tiled_net *tiled, tsw_ids ids) {
    uint32_t count = tiled->net->model->graph.value_count;
    for (uint32_t i = 0; i < ids.count; i++)
        if (ids.ids[i] < count && tiled->net->values[ids.ids[i]].apart) return true;
    return false;
}

// Enters operation `id`, which is in place, in the accounts.
static void account(tsw_tiled_net *tiled, uint32_t id, uint32_t layer, tsw_ledger *ledger) {
    tsw_op *op = &tiled->ops[id];
    tsw_op_cost cost = tsw_op_cost_of(tiled->net->model, tiled->net->kernels, tiled->values, op,
                                      &tiled->details[id]);
    ledger->model_bytes += cost.persistent_bytes;
    ledger->scratch_buffers += cost.scratch_count;
    tiled->mentions += op->inputs.count + op->outputs.count;
    tiled->notes[id] = (tsw_tiled_op){.layer = layer};
    for (uint32_t i = 0; i < cost.scratch_count; i++)
        tiled->notes[id].scratch_bytes += cost.scratch_bytes[i];
    if (op->kind && (touches_apart(tiled, op->inputs) || touches_apart(tiled, op->outputs)))
        op->kind = TSW_OP_OTHER;
}

// The other subgraphs' operations come first, and never change.
static void lay_out(tiler *t) {
    tsw_tiled_net *tiled = t->tiled;
    uint32_t id = t->subgraphs[0].first_op;
    tiled->mentions = t->mentions;
    tiled->ledger = t->ledger;
    tiled->ledger.tensors = tiled->graph.value_count;
    tiled->macs = tiled->work = 0;
    for (const node *at = t->nodes; at->next; id++) {
        at = &t->nodes[at->next];
        tiled->ops[id] = at->op;
        tiled->details[id] = *at->detail;
        tiled->details[id].edited = at->edited;
        tiled->details[id].window.valid = at->valid;
        account(tiled, id, at->layer, &tiled->ledger);
        tiled->macs += tsw_op_macs(tiled->values, &at->op, at->detail);
        uint32_t output = tfl_id(at->op.outputs, 0);
        tiled->work +=
            OPERATOR_WORK + (output == TSW_NO_ID ? 0 : ELEMENT_WORK * tiled->value_bytes[output]);
    }
    tiled->work += tiled->macs;
    tiled->graph.op_count = id;
    t->subgraphs[0].op_count = id - t->subgraphs[0].first_op;
}

bool tsw_tiled_net_build(tsw_tiled_net *tiled, const tsw_schedule *schedules) {
    tiler *t = tiled->tiler;
    const tsw_net *net = tiled->net;
    t->schedules = schedules;
    t->node_count = t->piece_count = 1;
    t->nodes[0].next = t->last_node = t->constant_count = 0;
    t->full = false;
    memset(t->constants, 0, sizeof t->constants);
    tiled->graph.value_count = net->model->graph.value_count;
    for (uint32_t id = 0; id < tiled->graph.value_count; id++) {
        t->progress[id] = (progress){.whole = net->values[id].producer == TSW_NO_ID};
        t->makers[id] = 0;
    }
    for (uint32_t index = 0; index < net->layer_count && !t->full; index++) {
        const tsw_layer *layer = &net->layers[index];
        t->layer = index;
        tiled->ran[index].cut_count = 0;
        if (layer->kind == TSW_LAYER_WHOLE) {
            for (uint32_t i = 0; i < layer->op.inputs.count; i++)
                make_whole(t, layer->op.inputs.ids[i]);
            add_node(t, t->last_node, &layer->op, &layer->detail);
        } else if (tsw_layer_tiles(layer) && !(flags_of(t) & TSW_LAZY)) {
            make_whole(t, layer->op.outputs.ids[0]);
        }
    }
    tsw_ids outputs = t->subgraphs[0].outputs;
    for (uint32_t i = 0; i < outputs.count; i++) make_whole(t, outputs.ids[i]);
    if (!t->full) lay_out(t);
    return !t->full;
}

// One more than `count`, for the item that stands in when there is no room.
#define TAKE(field, count)                                                                         \
    ((field) = tsw_region_alloc(region, (uint64_t)(count) + 1, sizeof *(field)))

tsw_status tsw_tiled_net_init(tsw_tiled_net *tiled, const tsw_net *net, uint32_t extra,
                              tsw_region *region, tsw_error *error) {
    const tsw_tflite *model = net->model;
    const tsw_graph *graph = &model->graph;
    uint32_t ops = graph->op_count + extra, values = graph->value_count + 2 * extra;
    *tiled = (tsw_tiled_net){.net = net};
    tiler *t = tiled->tiler = tsw_region_alloc(region, 1, sizeof *t);
    if (!t || !TAKE(tiled->values, values) || !TAKE(tiled->value_bytes, values) ||
        !TAKE(tiled->sources, values) || !TAKE(tiled->first_rows, values) ||
        !TAKE(tiled->ops, ops) || !TAKE(tiled->details, ops) || !TAKE(tiled->notes, ops) ||
        !TAKE(tiled->ran, net->layer_count) || !TAKE(t->subgraphs, graph->subgraph_count) ||
        !TAKE(t->nodes, ops + 1) || !TAKE(t->pieces, ops + 1) || !TAKE(t->makers, values) ||
        !TAKE(t->progress, graph->value_count) || !TAKE(t->integers, 2 * extra))
        return tsw_no_memory(error);
    t->tiled = tiled;
    t->net = net;
    t->ledger = net->ledger;
    t->node_limit = net->layer_count + extra + 1;
    t->value_limit = values;
    tiled->graph = (tsw_graph){.values = tiled->values,
                               .ops = tiled->ops,
                               .subgraphs = t->subgraphs,
                               .subgraph_count = graph->subgraph_count};
    for (uint32_t id = 0; id < graph->value_count; id++) {
        tiled->values[id] = graph->values[id];
        tiled->value_bytes[id] = net->values[id].bytes;
        tiled->sources[id] = id;
    }
    uint32_t others = graph->op_count - net->layer_count;
    for (uint32_t id = 0; id < others; id++) {
        tiled->ops[id] = graph->ops[net->layer_count + id];
        tiled->details[id] = model->ops[net->layer_count + id];
        account(tiled, id, TSW_NO_ID, &t->ledger);
    }
    t->mentions = tiled->mentions;
    for (uint32_t id = 0; id < graph->subgraph_count; id++) {
        t->subgraphs[id] = graph->subgraphs[id];
        t->subgraphs[id].first_op = id ? graph->subgraphs[id].first_op - net->layer_count : others;
    }
    return TSW_OK;
}
