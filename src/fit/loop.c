// A stage as one WHILE, so that its operators' records and tables are in the arena only once.
//
// The body is a pipeline. Each turn, every layer computes its next few rows, running as far ahead
// of the last layer as the windows after it reach. Rows that a later turn reads again are carried:
//
//     kept ----------------+
//                          CONCATENATION --+-- slice --> kept, for the next turn
//     new rows --> PAD ----+               +-- GATHER --> window
//
// All turns run the same operators, so the first few only fill the pipeline, and layers compute
// rows that lie outside the image. Those are garbage. Where a window would read padding instead of
// them, the GATHER puts a row of the PAD's in their place. The last layer's rows go into the
// stage's output by DYNAMIC_UPDATE_SLICE; until they are real ones, at row 0.
//
// All that changes from turn to turn is the indices of the GATHERs and of the update. They come
// from a table in the file, a line for each turn, and the loop's counter is its place in that.
#include <stdlib.h>
#include <string.h>

#include "fit/tiler.h"

enum { MAX_CARRIED = 64, MAX_COLUMNS = 64, MAX_TABLE_ITEMS = 8192, MAX_ROW = 1 << 20 };

typedef enum column_kind {
    NEXT_LINE,
    POSITION, // Of the update.
    CLAMPED,  // Rows of a whole value. Any will do for those outside the image.
    MASK,     // Rows of a window, or the row after them for those outside the image.
} column_kind;

// A vector of indices, and what it holds in each turn.
typedef struct column {
    column_kind kind;
    int32_t first, count, pace, image_rows;
} column;

typedef struct loop {
    tsw_tiler *t;
    uint32_t first, last; // Layers.
    bool recomputes;      // Another stage runs some of its layers as well.
    int32_t first_turn, turns;
    uint32_t entry; // The node before the condition.
    uint32_t starts[MAX_CARRIED], carried[MAX_CARRIED], results[MAX_CARRIED], carried_count;
    column columns[MAX_COLUMNS];
    uint32_t vectors[MAX_COLUMNS], column_count;
} loop;

static bool has_gatherable_rows(const tsw_tiler *t, uint32_t value) {
    return t->tiled->values[value].spec.dtype != TSW_I16;
}

static bool pads_rows(const tsw_layer *layer) {
    return layer->padding[2 * layer->axis] || layer->padding[2 * layer->axis + 1];
}

static bool can_loop(const tsw_tiler *t, uint32_t index) {
    const tsw_layer *layer = &t->net->layers[index];
    uint32_t result = layer->op.outputs.ids[0];
    if (!tsw_layer_tiles(layer) || layer->kind == TSW_LAYER_UPSAMPLE) return false;
    // Padding cannot stand for what a pooling window leaves out.
    if (layer->kind == TSW_LAYER_WINDOW && !tsw_layer_convolves(layer) &&
        (pads_rows(layer) || tsw_layer_pads_sides(layer)))
        return false;
    if (layer->kind == TSW_LAYER_PAD &&
        !tsw_tflite_same_encoding(t->net->model, layer->op.inputs.ids[0], result))
        return false;
    for (uint32_t i = 0; i < layer->op.inputs.count; i++) {
        uint32_t id = layer->op.inputs.ids[i];
        if (id == TSW_NO_ID || t->tiled->values[id].kind == TSW_VALUE_CONSTANT) continue;
        if (t->net->values[id].apart || !t->net->values[id].bytes || !has_gatherable_rows(t, id))
            return false;
    }
    return !t->net->values[result].apart && has_gatherable_rows(t, result);
}

static bool is_inside(const loop *l, uint32_t value) {
    uint32_t producer = l->t->net->values[value].producer;
    return producer != TSW_NO_ID && l->t->streams[producer].joined;
}

// Tells the layer that writes `value` that a reader moves on by `pace` and needs the rows of `s`.
static void ask(loop *l, uint32_t value, const tsw_strip *s, int32_t pace) {
    uint32_t producer = l->t->net->values[value].producer;
    if (producer == TSW_NO_ID) return;
    tsw_looped_layer *stream = &l->t->streams[producer];
    if (!stream->pace) {
        *stream = (tsw_looped_layer){.pace = pace, .begin = s->in_begin, .strip.end = s->in_end};
    } else if (stream->pace != pace) {
        stream->pace = -1;
    }
    stream->readers++;
    stream->begin = TSW_MIN(stream->begin, s->in_begin);
    stream->strip.end = TSW_MAX(stream->strip.end, s->in_end);
}

// Whether a layer before those that are in the loop already can join them.
static bool can_join(const loop *l, uint32_t index) {
    const tsw_tiler *t = l->t;
    uint16_t flags = t->schedules[index].flags;
    if (t->streams[index].pace < 1 || !can_loop(t, index)) return false;
    uint32_t result = t->net->layers[index].op.outputs.ids[0];
    return (flags & TSW_LAZY || t->chain_ends[index] != TSW_NO_ID) && !t->progress[result].whole &&
           !t->progress[result].newest &&
           (flags & TSW_RECOMPUTE || t->streams[index].readers == t->net->values[result].readers);
}

// Settles which rows a layer computes, now that all its readers have asked, and asks in turn.
static void join(loop *l, uint32_t index) {
    tsw_tiler *t = l->t;
    const tsw_layer *layer = &t->net->layers[index];
    tsw_looped_layer *stream = &t->streams[index];
    int32_t end = stream->strip.end, first = end - stream->pace;
    int64_t stride = tsw_layer_stride(layer);
    t->failed |= (llabs(stream->begin) + llabs(end) + stream->pace) * stride > MAX_ROW;
    if (t->failed) return;
    // A PAD with one reader keeps nothing itself: what it reads is kept, and padded all the same.
    if (layer->kind == TSW_LAYER_PAD && stream->readers == 1)
        first = stream->begin;
    else if (first > 0)
        l->first_turn = TSW_MIN(l->first_turn, -((first + stream->pace - 1) / stream->pace));
    stream->begin = TSW_MIN(stream->begin, first);
    tsw_chain chain =
        tsw_chain_of(t, t->chain_ends[index] == TSW_NO_ID ? index : t->chain_ends[index]);
    stream->strip = tsw_strip_unbounded(layer, chain.widest, first, end);
    stream->joined = true;
    l->first = index;
    l->recomputes |=
        index != l->last && stream->readers < t->net->values[layer->op.outputs.ids[0]].readers;
    for (uint32_t i = 0; i < layer->op.inputs.count; i++) {
        uint32_t id = layer->op.inputs.ids[i];
        if (layer->row_inputs >> i & 1)
            ask(l, id, &stream->strip, stream->pace * (int32_t)stride);
        else if (id != TSW_NO_ID && t->net->values[id].producer != TSW_NO_ID)
            t->streams[t->net->values[id].producer].pace = -1; // It is needed whole.
    }
}

// The stage is the last layer, and the lazy ones that lead to it.
static void find_stage(loop *l) {
    tsw_tiler *t = l->t;
    int32_t rows = t->net->layers[l->last].rows, pace = TSW_MIN(t->schedules[l->last].pace, rows);
    while (rows % pace) pace--;
    memset(t->streams, 0, l->last * sizeof *t->streams);
    t->streams[l->last] = (tsw_looped_layer){.pace = pace, .strip.end = pace};
    t->failed |= !can_loop(t, l->last);
    if (!t->failed) join(l, l->last);
    for (uint32_t index = l->last; index-- && !t->failed;) {
        uint32_t chain_end = t->chain_ends[index];
        if (can_join(l, index))
            join(l, index);
        else // A chain runs in a loop altogether or not at all.
            t->failed |= chain_end <= l->last && t->streams[chain_end].joined;
    }
    l->turns = rows / pace - l->first_turn;
}

static uint32_t carry(loop *l, uint32_t start, uint32_t value, uint32_t result) {
    for (uint32_t i = 0; i < l->carried_count; i++)
        if (l->carried[i] == value) return value;
    l->t->failed |= l->carried_count == MAX_CARRIED;
    if (l->t->failed) return value;
    l->starts[l->carried_count] = start;
    l->carried[l->carried_count] = value;
    l->results[l->carried_count++] = result;
    return value;
}

static void write_over(tsw_tiler *t, uint32_t value, uint32_t carried) {
    t->tiled->tiles[value].alias = carried;
    t->tiled->value_bytes[value] = 0;
}

static uint32_t add_column(loop *l, column added) {
    l->t->failed |= l->column_count == MAX_COLUMNS;
    uint32_t vector = tsw_emit_vector(l->t, TSW_I32, (uint32_t)added.count);
    if (l->t->failed) return vector;
    l->columns[l->column_count] = added;
    return l->vectors[l->column_count++] = vector;
}

// `fresh` with the `count` rows before it in front, which earlier turns computed. `pace` of its
// rows are new.
static uint32_t remember(loop *l, uint32_t fresh, int32_t count, int32_t pace) {
    tsw_tiler *t = l->t;
    if (count <= 0) return fresh;
    int32_t begin = t->tiled->tiles[fresh].first_row - count;
    uint32_t kept = tsw_emit_rows(t, fresh, begin, count);
    uint32_t all = tsw_emit_rows(t, fresh, begin, count + tsw_tiler_rows(t, fresh));
    uint32_t start = tsw_emit_zeros(t, l->entry, kept);
    tsw_emit_concat(t, (const uint32_t[]){kept, fresh}, 2, all);
    uint32_t next = tsw_emit_slice(t, all, begin + pace, begin + pace + count);
    write_over(t, next, carry(l, start, kept, next));
    return all;
}

// What the current layer reads of `value` in a turn, padded if it pads.
static uint32_t read_rows(loop *l, uint32_t value) {
    tsw_tiler *t = l->t;
    const tsw_layer *layer = &t->net->layers[t->layer];
    const tsw_looped_layer *own = &t->streams[t->layer];
    int32_t begin = own->strip.in_begin, end = own->strip.in_end, missing = 0;
    column rows = {CLAMPED, begin, end - begin, own->pace * tsw_layer_stride(layer),
                   tsw_tiler_rows(t, value)};
    uint32_t result;
    if (is_inside(l, value)) {
        const tsw_looped_layer *source = &t->streams[t->net->values[value].producer];
        missing = TSW_MAX(t->tiled->tiles[source->value].first_row - begin, 0);
        result = tsw_emit_slice(t, source->value, begin + missing, end);
    } else {
        result = tsw_emit_rows(t, value, begin, rows.count);
        tsw_emit_gather(t, carry(l, value, value, value), add_column(l, rows), TSW_OP_OTHER,
                        result);
    }
    bool masks = pads_rows(layer);
    if (masks || own->strip.pads || layer->kind == TSW_LAYER_PAD)
        result = tsw_emit_pad(t, result, 0, masks);
    result = remember(l, result, missing, rows.pace);
    if (!masks) return result;
    // Each row stays where it is or becomes the last, which is not among them: safe in place.
    uint32_t masked = tsw_emit_rows(t, result, begin, rows.count);
    rows.kind = MASK;
    tsw_emit_gather(t, result, add_column(l, rows), TSW_OP_SLICE, masked);
    return masked;
}

static void read_inputs(loop *l, uint32_t *inputs) {
    const tsw_layer *layer = &l->t->net->layers[l->t->layer];
    for (uint32_t i = 0; i < layer->op.inputs.count; i++) {
        uint32_t id = inputs[i] = layer->op.inputs.ids[i];
        if (layer->row_inputs >> i & 1)
            inputs[i] = read_rows(l, id);
        else if (id != TSW_NO_ID && l->t->tiled->values[id].kind != TSW_VALUE_CONSTANT &&
                 layer->op.kind != TSW_OP_VIEW)
            carry(l, id, id, id);
    }
}

static uint32_t compute(loop *l, const uint32_t *inputs, tsw_channels channels) {
    tsw_tiler *t = l->t;
    tsw_looped_layer *stream = &t->streams[t->layer];
    if (t->net->layers[t->layer].kind != TSW_LAYER_PAD)
        return stream->value = tsw_emit_strip(t, inputs, &stream->strip, channels);
    // Reading has done a PAD's work, on rows that it counted as the input does.
    t->tiled->tiles[inputs[0]].first_row = stream->strip.begin;
    return stream->value = inputs[0];
}

// Adds a layer to the body, and with it the chain that it ends.
static void add_layer(loop *l, uint32_t index) {
    tsw_tiler *t = l->t;
    tsw_chain chain = tsw_chain_of(t, index);
    uint32_t first_inputs[TSW_MAX_CONCAT_INPUTS] = {0}, inputs[TSW_MAX_CONCAT_INPUTS] = {0};
    uint32_t parts[TSW_MAX_CONCAT_INPUTS] = {0};
    t->layer = chain.layers[0];
    read_inputs(l, first_inputs);
    for (uint32_t group = 0; group < chain.groups; group++) {
        for (uint32_t i = 0; i < chain.length && !t->failed; i++) {
            t->layer = chain.layers[i];
            if (i) read_inputs(l, inputs);
            parts[group] = compute(l, i ? inputs : first_inputs, tsw_chain_group(&chain, group));
        }
    }
    if (t->failed) return;
    tsw_looped_layer *stream = &t->streams[index];
    stream->value = tsw_emit_groups(t, parts, chain.groups, &stream->strip);
    // One reader keeps the rows itself, after it has padded them.
    if (stream->readers > 1)
        stream->value =
            remember(l, stream->value, stream->strip.begin - stream->begin, stream->pace);
}

static int32_t clamp(int32_t row, int32_t rows) { return TSW_MAX(TSW_MIN(row, rows - 1), 0); }

// How many bytes the output must start before `value`, so that no turn writes over rows that a
// later one reads. Negative unless the loop may overwrite the value.
static int64_t lead_over(const loop *l, uint32_t value, uint32_t output) {
    const tsw_tiler *t = l->t;
    const tsw_net_value *facts = &t->net->values[value];
    if (facts->is_view || tsw_tiler_is_planar(t, value) ||
        t->tiled->values[value].spec.dtype != t->tiled->values[output].spec.dtype)
        return -1;
    int64_t row_bytes = (int64_t)tsw_tiler_row_bytes(t, value), lead = 0;
    int64_t strip_bytes = t->streams[l->last].pace * (int64_t)tsw_tiler_row_bytes(t, output);
    uint32_t reads = 0;
    for (uint32_t index = l->first; index <= l->last; index++) {
        const tsw_layer *layer = &t->net->layers[index];
        const tsw_looped_layer *stream = &t->streams[index];
        for (uint32_t i = 0; t->streams[index].joined && i < layer->op.inputs.count; i++) {
            if (layer->op.inputs.ids[i] != value || !(layer->row_inputs >> i & 1)) continue;
            int64_t pace = (int64_t)stream->pace * tsw_layer_stride(layer);
            reads++;
            for (int32_t turn = l->first_turn + 1; turn < l->first_turn + l->turns; turn++) {
                int64_t unread = TSW_MAX(turn * pace + stream->strip.in_begin, 0);
                lead = TSW_MAX(lead, TSW_MAX(turn, 1) * strip_bytes - unread * row_bytes);
            }
        }
    }
    return reads == facts->readers ? lead : -1;
}

// A value of `bytes` bytes in rows of `unit`, encoded as `like` is.
static uint32_t add_flat(tsw_tiler *t, uint32_t like, uint64_t bytes, uint64_t unit) {
    uint32_t id = tsw_emit_rows(t, like, 0, 1);
    tsw_spec *spec = &t->tiled->values[id].spec;
    int64_t elements = (int64_t)(unit * 8 / tsw_dtype_bits(spec->dtype));
    *spec = tsw_spec_make(NULL, spec->dtype, TSW_SHAPE(1, (int64_t)(bytes / unit), elements, 1));
    t->tiled->tiles[id].axis = 1;
    t->tiled->value_bytes[id] = bytes;
    t->failed |= bytes > INT32_MAX;
    return id;
}

// Makes `blank` the start of some new bytes followed by those of `input`. The plan then lays the
// two over each other, and nothing is copied. Where it cannot, they are copied, and stay apart.
static void start_over(tsw_tiler *t, uint32_t blank, uint32_t input, uint64_t lead) {
    uint64_t bytes = t->tiled->value_bytes[input], wanted = t->tiled->value_bytes[blank];
    uint64_t unit = tsw_gcd(tsw_tiler_row_bytes(t, input), wanted);
    lead = TSW_MAX(lead, wanted - TSW_MIN(wanted, bytes));
    lead = tsw_round_up(lead, unit / tsw_gcd(unit, TFLM_ALIGNMENT) * TFLM_ALIGNMENT);
    uint32_t all = input;
    if (unit != tsw_tiler_row_bytes(t, input) && (lead || bytes != wanted))
        tsw_emit_reshape(t, input, all = add_flat(t, input, bytes, unit));
    if (lead) {
        int32_t rows = (int32_t)(lead / unit);
        uint32_t parts[] = {tsw_emit_zeros(t, t->last_node, tsw_emit_rows(t, all, 0, rows)), all};
        all = tsw_emit_rows(t, all, 0, rows + tsw_tiler_rows(t, all));
        tsw_emit_concat(t, parts, 2, all);
    }
    if (lead + bytes != wanted) all = tsw_emit_slice(t, all, 0, (int32_t)(wanted / unit));
    tsw_emit_reshape(t, all, blank);
}

// Computes what the stage reads, and returns the value that its output starts as.
static uint32_t prepare(loop *l, uint32_t output) {
    tsw_tiler *t = l->t;
    bool overwrites = t->schedules[l->last].flags & TSW_OVERWRITE && !l->recomputes;
    uint32_t largest = TSW_NO_ID;
    int64_t lead = 0;
    for (uint32_t index = l->first; index <= l->last; index++) {
        const tsw_layer *layer = &t->net->layers[index];
        for (uint32_t i = 0; t->streams[index].joined && i < layer->op.inputs.count; i++) {
            uint32_t id = layer->op.inputs.ids[i];
            if (id == TSW_NO_ID || is_inside(l, id)) continue;
            tsw_unroll(t, id);
            if (!overwrites || !(layer->row_inputs >> i & 1)) continue;
            if (largest != TSW_NO_ID && t->net->values[id].bytes <= t->net->values[largest].bytes)
                continue;
            int64_t own = lead_over(l, id, output);
            if (own >= 0) largest = id, lead = own;
        }
    }
    t->layer = l->last;
    uint32_t blank = tsw_emit_rows(t, output, 0, tsw_tiler_rows(t, output));
    if (t->failed) return blank;
    if (largest == TSW_NO_ID)
        tsw_emit_fill(t, t->last_node, blank);
    else
        start_over(t, blank, largest, (uint64_t)lead);
    return blank;
}

static int32_t item_of(const column *c, int32_t turn, int32_t i, int32_t next_line) {
    int32_t row = turn * c->pace + c->first + i;
    switch (c->kind) {
    case NEXT_LINE: return next_line;
    case POSITION: return i == c->first ? TSW_MAX(turn, 0) * c->pace : 0; // `first` is the axis.
    case CLAMPED: return clamp(row, c->image_rows);
    default: return row == clamp(row, c->image_rows) ? i : c->count;
    }
}

// Adds the condition, and the start of the body, which looks up the turn's indices.
static uint32_t add_table(loop *l) {
    tsw_tiler *t = l->t;
    int32_t counts[MAX_COLUMNS], width = 0;
    for (uint32_t i = 0; i < l->column_count; i++) width += counts[i] = l->columns[i].count;
    t->failed |= (int64_t)width * l->turns > MAX_TABLE_ITEMS;
    int32_t total = t->failed ? 0 : width * l->turns;
    int32_t *items = tsw_emit_room(t, (uint32_t)total), *at = items;
    if (!items) return t->value_limit;
    for (int32_t line = 0; line < l->turns; line++)
        for (const column *c = l->columns; c < l->columns + l->column_count; c++)
            for (int32_t i = 0; i < c->count; i++)
                *at++ = item_of(c, l->first_turn + line, i, (line + 1) * width);
    uint32_t table = tsw_emit_integers(t, items, (uint32_t)total),
             counter = l->carried[TSW_LOOP_COUNTER];
    uint32_t line = tsw_emit_vector(t, TSW_I32, (uint32_t)width);
    uint32_t goes_on = tsw_emit_vector(t, TSW_BOOL, 1), size = tsw_emit_integers(t, &width, 1);
    uint32_t end = tsw_emit_integers(t, &total, 1), axis = tsw_emit_integers(t, (int32_t[]){0}, 1);
    uint32_t sizes = tsw_emit_integers(t, counts, l->column_count);

    uint32_t after = l->entry; // The body follows the values that it starts with.
    while (!t->failed && !t->nodes[t->nodes[after].next].subgraph) after = t->nodes[after].next;
    t->layer = l->first;
    tsw_emit_op(t, after, TFL_SPLIT_V, TSW_OP_OTHER, TSW_IDS(line, sizes, axis),
                (tsw_ids){l->vectors, l->column_count})
        ->detail.option = (int32_t)l->column_count;
    tsw_emit_op(t, after, TFL_SLICE, TSW_OP_OTHER, TSW_IDS(table, counter, size), TSW_IDS(line));
    // For liveness, the condition also writes what starts as a constant, and reads the counter so.
    uint32_t writes[MAX_CARRIED + 1] = {goes_on}, write_count = 1;
    for (uint32_t i = 0; i < l->carried_count; i++)
        if (l->starts[i] != l->carried[i]) writes[write_count++] = l->carried[i];
    tsw_emit_op(t, after, TFL_LESS, TSW_OP_OTHER, TSW_IDS(l->starts[TSW_LOOP_COUNTER], end),
                (tsw_ids){writes, write_count})
        ->subgraph = t->subgraph - 1;
    return goes_on;
}

// For liveness, the WHILE keeps all that is carried alive. It reads what may share storage. What
// the body writes over it writes itself, a second time, which keeps that from sharing.
static void add_while(loop *l, uint32_t output, uint32_t goes_on) {
    tsw_tiler *t = l->t;
    uint32_t outputs[MAX_CARRIED] = {output}, reads[MAX_CARRIED] = {l->carried[TSW_LOOP_OUTPUT]};
    uint32_t writes[MAX_CARRIED] = {output}, read_count = 1, write_count = 1;
    uint64_t bytes = t->tiled->value_bytes[output];
    for (uint32_t i = 1; i < l->carried_count; i++) {
        uint32_t id = l->carried[i];
        outputs[i] = tsw_emit_rows(t, id, t->tiled->tiles[id].first_row, tsw_tiler_rows(t, id));
        write_over(t, outputs[i], id);
        *(l->results[i] == id ? &reads[read_count++] : &writes[write_count++]) = id;
        bytes += t->tiled->value_bytes[id];
    }
    t->layer = l->last;
    tsw_emit_op(t, t->last_node, TFL_WHILE, TSW_OP_VIEW, (tsw_ids){reads, read_count},
                (tsw_ids){writes, write_count})
        ->detail.option = (int32_t)t->tiled->loop_count;
    tsw_loop *record = &t->tiled->loops[t->tiled->loop_count++];
    record->starts = tsw_emit_ids(t, l->starts, l->carried_count);
    record->carried = tsw_emit_ids(t, l->carried, l->carried_count);
    record->results = tsw_emit_ids(t, l->results, l->carried_count);
    record->outputs = tsw_emit_ids(t, outputs, l->carried_count);
    record->goes_on = goes_on;
    record->carried_bytes = bytes * (uint64_t)l->turns;
}

void tsw_roll(tsw_tiler *t, uint32_t last) {
    loop l = {.t = t, .first = last, .last = last};
    uint32_t output = t->net->layers[last].op.outputs.ids[0];
    find_stage(&l);
    t->failed |= t->tiled->loop_count == TSW_MAX_LOOPS || l.turns > MAX_TABLE_ITEMS;
    uint32_t blank = t->failed ? 0 : prepare(&l, output), counter = tsw_emit_vector(t, TSW_I32, 1);
    if (t->failed) return;
    l.entry = t->last_node;
    t->subgraph = 2 + 2 * t->tiled->loop_count;
    t->turns = (uint32_t)l.turns;

    uint32_t updated = tsw_emit_rows(t, blank, 0, tsw_tiler_rows(t, blank));
    uint32_t next_line = add_column(&l, (column){.kind = NEXT_LINE, .count = 1});
    write_over(t, updated, carry(&l, blank, blank, updated));
    write_over(t, next_line,
               carry(&l, tsw_emit_integers(t, (int32_t[]){0}, 1), counter, next_line));
    for (uint32_t index = l.first; index <= last && !t->failed; index++) {
        if (!t->streams[index].joined) continue;
        if (t->chain_ends[index] == TSW_NO_ID) add_layer(&l, index);
        t->tiled->ran[index].pace = (uint16_t)TSW_MIN(t->streams[index].pace, UINT16_MAX);
    }
    if (t->failed) return;
    const tsw_layer *layer = &t->net->layers[last];
    uint32_t position = add_column(&l, (column){.kind = POSITION,
                                                .first = layer->axis,
                                                .count = (int32_t)layer->call.out.rank,
                                                .pace = t->streams[last].pace});
    tsw_emit_op(t, t->last_node, TFL_DYNAMIC_UPDATE_SLICE, TSW_OP_OTHER,
                TSW_IDS(blank, t->streams[last].value, position), TSW_IDS(updated));
    uint32_t goes_on = add_table(&l);
    t->subgraph = 0;
    t->turns = 1;
    if (!t->failed) add_while(&l, output, goes_on);
    t->progress[output].whole = true;
}
