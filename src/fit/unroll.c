// Stages with operators of their own for each strip. Asking for rows of a value runs its layer
// until they exist, and that asks for the rows of its inputs in turn.
#include <string.h>

#include "fit/tiler.h"

enum { MAX_PULL_DEPTH = 256 };

static void add_piece(tsw_tiler *t, uint32_t source, uint32_t value, int32_t begin, int32_t end) {
    tsw_layer_progress *state = &t->progress[source];
    state->whole |= value == source;
    if (t->failed) return;
    t->pieces[t->piece_count] = (tsw_held_rows){value, state->newest, begin, end};
    state->newest = t->piece_count++;
}

static uint32_t concatenate(tsw_tiler *t, uint32_t source, const uint32_t *parts, uint32_t count) {
    if (count == 1) return parts[0];
    int32_t begin = t->tiled->tiles[parts[0]].first_row, rows = 0;
    for (uint32_t i = 0; i < count; i++) rows += tsw_tiler_rows(t, parts[i]);
    uint32_t output =
        rows == tsw_tiler_rows(t, source) ? source : tsw_emit_rows(t, source, begin, rows);
    tsw_emit_concat(t, parts, count, output);
    add_piece(t, source, output, begin, begin + rows);
    return output;
}

// A value with exactly rows [begin, end) of `source`, which have been computed.
static uint32_t assemble(tsw_tiler *t, uint32_t source, int32_t begin, int32_t end) {
    if (t->progress[source].whole) return tsw_emit_slice(t, source, begin, end);
    uint32_t parts[TSW_MAX_CONCAT_INPUTS] = {0}, count = 0;
    for (int32_t row = begin; row < end && !t->failed;) {
        tsw_held_rows best = {.end = row};
        for (uint32_t at = t->progress[source].newest; at && best.end < end;) {
            const tsw_held_rows *next = &t->pieces[at];
            if (next->begin <= row && next->end > best.end) best = *next;
            at = next->older;
        }
        if (count == TSW_MAX_CONCAT_INPUTS) {
            parts[0] = concatenate(t, source, parts, count);
            count = 1;
        }
        t->failed |= best.end == row; // The model reads the value before it writes it.
        if (!t->failed) parts[count++] = tsw_emit_slice(t, best.value, row, TSW_MIN(best.end, end));
        row = best.end;
    }
    return t->failed ? source : concatenate(t, source, parts, count);
}

static void pull(tsw_tiler *t, uint32_t value, int32_t begin, int32_t end, bool upward);

void tsw_unroll(tsw_tiler *t, uint32_t value) {
    if (value == TSW_NO_ID || t->progress[value].whole) return;
    uint32_t asking = t->layer;
    t->layer = t->net->values[value].producer;
    pull(t, value, 0, tsw_tiler_rows(t, value), tsw_tiler_flags(t) & TSW_UPWARD);
    t->layer = t->net->values[value].producer;
    if (!t->progress[value].whole) assemble(t, value, 0, tsw_tiler_rows(t, value));
    t->layer = asking;
}

// Computes what a strip of a layer reads, and sets `inputs` to it.
static void gather_inputs(tsw_tiler *t, uint32_t index, const tsw_strip *s, bool upward,
                          uint32_t *inputs) {
    const tsw_layer *layer = &t->net->layers[index];
    tsw_ids sources = layer->op.inputs;
    t->layer = index;
    // The longest branch goes first, because it looks furthest ahead in what the branches share.
    uint32_t latest = TSW_NO_ID;
    for (uint32_t i = 0; i < sources.count; i++) {
        uint32_t id = sources.ids[i];
        if (!(layer->row_inputs >> i & 1))
            tsw_unroll(t, id);
        else if (latest == TSW_NO_ID ||
                 t->net->values[id].producer + 1 > t->net->values[latest].producer + 1)
            latest = id;
    }
    pull(t, latest, s->in_begin, s->in_end, upward);
    for (uint32_t i = 0; i < sources.count; i++)
        if (layer->row_inputs >> i & 1) pull(t, sources.ids[i], s->in_begin, s->in_end, upward);
    t->layer = index;
    for (uint32_t i = 0; i < sources.count; i++)
        inputs[i] = layer->row_inputs >> i & 1 ? assemble(t, sources.ids[i], s->in_begin, s->in_end)
                                               : sources.ids[i];
    if (s->pads) inputs[0] = tsw_emit_pad(t, inputs[0], s->above, s->below);
}

// Runs a chain on one group of channels. Nothing inside it is kept for the next strip.
static uint32_t run_group(tsw_tiler *t, const tsw_chain *chain, const tsw_strip *strips,
                          const uint32_t *first_inputs, tsw_channels channels) {
    t->layer = chain->layers[0];
    uint32_t value = tsw_emit_strip(t, first_inputs, &strips[0], channels);
    for (uint32_t i = 1; i < chain->length; i++) {
        const tsw_strip *s = &strips[i];
        tsw_ids sources = t->net->layers[t->layer = chain->layers[i]].op.inputs;
        uint32_t inputs[TSW_MAX_CONCAT_INPUTS];
        memcpy(inputs, sources.ids, sources.count * sizeof *inputs);
        inputs[0] = tsw_emit_slice(t, value, s->in_begin, s->in_end);
        if (s->pads) inputs[0] = tsw_emit_pad(t, inputs[0], s->above, s->below);
        value = tsw_emit_strip(t, inputs, s, channels);
    }
    return value;
}

// Adds the operators that compute at least rows [begin, end) of a layer's output.
static void run(tsw_tiler *t, uint32_t index, int32_t begin, int32_t end) {
    const tsw_layer *layer = &t->net->layers[index];
    tsw_chain chain = tsw_chain_of(t, index);
    tsw_strip strips[TSW_MAX_CHAIN] = {{0}};
    for (uint32_t i = chain.length; i--;) {
        bool pad_first = t->schedules[chain.layers[i]].flags & TSW_PAD_FIRST;
        strips[i] =
            tsw_strip_of(&t->net->layers[chain.layers[i]], chain.widest, begin, end, pad_first);
        begin = strips[i].in_begin;
        end = strips[i].in_end;
    }
    const tsw_strip *s = &strips[chain.length - 1];
    uint32_t result = layer->op.outputs.ids[0], output = result;
    uint32_t inputs[TSW_MAX_CONCAT_INPUTS] = {0}, parts[TSW_MAX_CONCAT_INPUTS] = {0};
    tsw_layer_progress *state = &t->progress[result];
    gather_inputs(t, chain.layers[0], &strips[0], state->upward, inputs);
    if (t->failed) return;

    if (s->end - s->begin == layer->rows && !s->pads && chain.groups == 1) {
        tsw_emit_whole(t);
    } else {
        for (uint32_t group = 0; group < chain.groups; group++)
            parts[group] = run_group(t, &chain, strips, inputs, tsw_chain_group(&chain, group));
        output = tsw_emit_groups(t, parts, chain.groups, s);
    }
    add_piece(t, result, output, s->begin, s->end);
    state->done = state->upward ? layer->rows - s->begin : s->end;
    tsw_layer_schedule *ran = &t->tiled->ran[index];
    if (state->done < layer->rows && ran->cut_count < TSW_MAX_CUTS)
        ran->cuts[ran->cut_count++] = (uint16_t)state->done;
}

// Sees to it that rows [begin, end) of `value` exist. The first to ask sets the direction.
static void pull(tsw_tiler *t, uint32_t value, int32_t begin, int32_t end, bool upward) {
    tsw_layer_progress *state = &t->progress[value];
    if (state->whole) return;
    if (!state->done) state->upward = upward;
    uint32_t index = t->net->values[value].producer, cut = 0;
    const tsw_layer_schedule *schedule = &t->schedules[index];
    int32_t rows = tsw_tiler_rows(t, value);
    int32_t first = state->upward ? rows - end : begin, goal = state->upward ? rows - begin : end;
    t->failed |= ++t->depth > MAX_PULL_DEPTH;
    while (state->done < goal && !t->failed) {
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
