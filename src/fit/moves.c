// The small random changes that the search tries.
#include <string.h>

#include "base/arith.h"
#include "fit/search.h"

enum { STYLE = TSW_RECOMPUTE | TSW_PAD_FIRST | TSW_UPWARD };

static uint32_t below(tsw_move_scope *m, uint64_t bound) {
    return (uint32_t)(tsw_random(&m->random) % bound);
}

static bool one_in(tsw_move_scope *m, uint32_t odds) { return !below(m, odds); }

// Below `bound`, and as likely to be in one octave as in the next.
static uint32_t mostly_small(tsw_move_scope *m, uint32_t bound) {
    uint32_t octaves = 1;
    while (1u << octaves < bound) octaves++;
    uint32_t top = 2u << below(m, octaves);
    return below(m, TSW_MIN(top, bound));
}

static bool tiles(const tsw_move_scope *m, int64_t layer) {
    return layer >= 0 && layer < m->net->layer_count && tsw_layer_tiles(&m->net->layers[layer]);
}

// The layer up to `count` from this one in `direction`, stopping before one that is WHOLE.
static uint32_t walk(const tsw_move_scope *m, uint32_t layer, int direction, uint32_t count) {
    for (int64_t at = (int64_t)layer + direction; count; at += direction) {
        if (at < 0 || at == m->net->layer_count || m->net->layers[at].kind == TSW_LAYER_WHOLE)
            break;
        if (tiles(m, at)) layer = (uint32_t)at, count--;
    }
    return layer;
}

static bool is_tiled(const tsw_layer_schedule *schedule) {
    return schedule->cut_count || schedule->pace || schedule->groups || schedule->flags & TSW_LAZY;
}

// A random layer that is near the peak, or else one that is tiled. TSW_NO_ID if there is none.
static uint32_t pick(tsw_move_scope *m, const tsw_layer_schedule *schedules, bool hot) {
    uint64_t peak = 0;
    uint32_t count = 0, chosen = TSW_NO_ID;
    for (uint32_t i = 0; i < m->net->layer_count; i++) peak = TSW_MAX(peak, m->peaks[i]);
    peak -= peak * mostly_small(m, 64) / 128;
    for (uint32_t i = 0; i < m->net->layer_count; i++)
        if (tiles(m, i) && (hot ? m->peaks[i] >= peak : is_tiled(&schedules[i])) &&
            one_in(m, ++count))
            chosen = i;
    return chosen;
}

static void add_cut(tsw_layer_schedule *schedule, int64_t row, int32_t rows) {
    int64_t last = schedule->cut_count ? schedule->cuts[schedule->cut_count - 1] : 0;
    if (row > last && row < rows && schedule->cut_count < TSW_MAX_CUTS)
        schedule->cuts[schedule->cut_count++] = (uint16_t)row;
}

// Strips that grow evenly down the image, or shrink: `slope` is between -16 and 16.
static void cut_evenly(tsw_layer_schedule *schedule, int32_t rows, int64_t strips, int64_t slope) {
    schedule->cut_count = 0;
    for (int64_t i = 1; i < strips; i++) {
        int64_t scale = 16 * strips * strips, share = 16 * i * strips - slope * i * (strips - i);
        add_cut(schedule, (rows * share + scale / 2) / scale, rows);
    }
}

static void cut_at_random(tsw_move_scope *m, tsw_layer_schedule *schedule, int32_t rows,
                          uint32_t strips) {
    cut_evenly(schedule, rows, strips, one_in(m, 2) ? 0 : (int64_t)below(m, 33) - 16);
}

// `strips` strips that are large and small where those of `from` are.
static void resample(tsw_layer_schedule *schedule, int32_t rows, tsw_layer_schedule from,
                     int32_t from_rows, int64_t strips) {
    int64_t old_strips = from.cut_count + 1;
    schedule->cut_count = 0;
    for (int64_t i = 1; i < strips; i++) {
        int64_t index = i * old_strips / strips, rest = i * old_strips % strips;
        int64_t low = index ? from.cuts[index - 1] : 0;
        int64_t high = index < from.cut_count ? from.cuts[index] : from_rows;
        int64_t scale = strips * from_rows;
        add_cut(schedule, ((low * strips + (high - low) * rest) * rows + scale / 2) / scale, rows);
    }
}

static int32_t rows_of(const tsw_move_scope *m, uint32_t layer) {
    return m->net->layers[layer].rows;
}

// Makes a layer end a stage, with the strips that it had inside one.
static void end_stage(const tsw_move_scope *m, tsw_layer_schedule *schedules, uint32_t layer) {
    tsw_layer_schedule old = schedules[layer];
    schedules[layer] = m->ran[layer];
    schedules[layer].flags = old.flags & ~TSW_LAZY;
    schedules[layer].groups = old.groups;
}

static void follow(tsw_layer_schedule *schedule) {
    schedule->flags |= TSW_LAZY;
    schedule->pace = schedule->cut_count = 0;
}

// Makes the stage that a layer ends a loop of about `turns` turns.
static void roll(tsw_move_scope *m, tsw_layer_schedule *schedule, int32_t rows, uint32_t turns) {
    schedule->flags &= ~(TSW_LAZY | TSW_OVERWRITE);
    if (one_in(m, 2)) schedule->flags |= TSW_OVERWRITE;
    schedule->pace = (uint16_t)TSW_MAX((uint32_t)rows / turns, 1);
    schedule->cut_count = 0;
}

static void change_loop(tsw_move_scope *m, tsw_layer_schedule *schedule, int32_t rows) {
    uint32_t kind = below(m, 8);
    int32_t pace = TSW_MIN(schedule->pace, rows), by = kind % 2 ? 1 : -1;
    if (kind < 4) { // The next divisor of the rows.
        while (rows % pace) pace--;
        for (pace += by; pace > 0 && pace < rows && rows % pace;) pace += by;
        if (pace > 0 && pace < rows) schedule->pace = (uint16_t)pace;
    } else if (kind < 7) {
        schedule->flags ^= TSW_OVERWRITE;
    } else {
        schedule->pace = 0;
        cut_at_random(m, schedule, rows, 2 + mostly_small(m, (uint32_t)(rows / pace)));
    }
}

// Splits a chain that runs through the layer into more or fewer groups of channels.
static void regroup(tsw_move_scope *m, tsw_layer_schedule *schedules, uint32_t layer) {
    const tsw_layer *layers = m->net->layers;
    for (uint32_t next; (next = walk(m, layer, 1, 1)) != layer && !schedules[layer].groups &&
                        layers[next].chain_length > 1 && !one_in(m, 4);)
        layer = next;
    if (!layers[layer].chain_length) return;
    uint32_t groups = TSW_MAX(schedules[layer].groups, 1);
    groups = one_in(m, 2) ? groups + 1 - 2 * below(m, 2) : 1u << below(m, 4);
    schedules[layer].groups = groups < 2 ? 0 : (uint8_t)TSW_MIN(groups, TSW_MAX_CONCAT_INPUTS);
}

static void make_stage(tsw_move_scope *m, tsw_layer_schedule *schedules, uint32_t layer) {
    uint32_t first = walk(m, layer, -1, mostly_small(m, 32));
    uint32_t last = walk(m, layer, 1, mostly_small(m, 32)), before = walk(m, first, -1, 1);
    uint8_t style = (uint8_t)(below(m, 256) & STYLE);
    bool restyle = one_in(m, 2);
    for (uint32_t i = first; i <= last; i++) {
        if (!tiles(m, i)) continue;
        if (restyle || !is_tiled(&schedules[i])) schedules[i].flags = style;
        follow(&schedules[i]);
    }
    schedules[last].flags &= ~TSW_LAZY;
    if (m->loops && one_in(m, 3))
        roll(m, &schedules[last], rows_of(m, last), 8 + mostly_small(m, 120));
    else
        cut_at_random(m, &schedules[last], rows_of(m, last), 2 + mostly_small(m, 24));
    if (before != first && schedules[before].flags & TSW_LAZY && !one_in(m, 4))
        end_stage(m, schedules, before);
}

// The layer whose cuts this one follows.
static uint32_t leader_of(const tsw_move_scope *m, const tsw_layer_schedule *schedules,
                          uint32_t layer) {
    while (!schedules[layer].cut_count && schedules[layer].flags & TSW_LAZY) {
        uint32_t next = walk(m, layer, 1, 1);
        if (next == layer) break;
        layer = next;
    }
    return layer;
}

static void recut(tsw_move_scope *m, tsw_layer_schedule *schedule, int32_t rows) {
    tsw_layer_schedule old = *schedule;
    uint32_t strips = old.cut_count + 1u, kind = below(m, 8);
    if (kind < 3 || strips == 1) {
        strips = kind == 0 ? strips - 1 : strips + 1;
        if (one_in(m, 2))
            resample(schedule, rows, old, rows, strips);
        else
            cut_at_random(m, schedule, rows, strips - one_in(m, 3) * (strips > 2));
        return;
    }
    // Moves a run of cuts, which takes rows from one strip and gives them to another.
    uint32_t first = below(m, old.cut_count), last = first;
    int32_t by = (one_in(m, 2) ? 1 : -1) * (1 + (int32_t)below(m, 1 + (uint32_t)rows / strips / 4));
    if (kind == 4) first = 0;
    if (kind == 5) last = old.cut_count;
    if (kind == 6) last += below(m, old.cut_count - first);
    schedule->cut_count = 0;
    for (uint32_t i = 0; i < old.cut_count; i++)
        add_cut(schedule, old.cuts[i] + (i >= first && i <= last ? by : 0), rows);
}

// Hands a layer's cuts to one nearby, which lengthens or shortens its stage.
static void move_end(tsw_move_scope *m, tsw_layer_schedule *schedules, uint32_t end) {
    uint32_t to = walk(m, end, one_in(m, 2) ? 1 : -1, 1 + mostly_small(m, 8));
    tsw_layer_schedule old = schedules[end];
    if (to < end) {
        end_stage(m, schedules, to);
        uint32_t next = walk(m, end, 1, 1);
        bool joins_next = next != end && is_tiled(&schedules[next]) && !one_in(m, 4);
        for (uint32_t i = to + 1; i <= end; i++) {
            if (joins_next && tiles(m, i))
                follow(&schedules[i]);
            else
                schedules[i] = (tsw_layer_schedule){0};
        }
    } else {
        for (uint32_t i = end; i <= to; i++) {
            if (!is_tiled(&schedules[i])) schedules[i].flags = old.flags & STYLE;
            if (tiles(m, i)) follow(&schedules[i]);
        }
        resample(&schedules[to], rows_of(m, to), old, rows_of(m, end), old.cut_count + 1);
        int64_t pace = (int64_t)old.pace * rows_of(m, to) / rows_of(m, end);
        if (old.pace) schedules[to].pace = (uint16_t)TSW_MAX(pace, 1);
    }
    uint16_t own = TSW_LAZY | TSW_OVERWRITE;
    schedules[to].flags = (uint16_t)((schedules[to].flags & ~own) | (old.flags & own));
}

// Lets a layer inside a stage run in fewer or more strips than those after it.
static void change_pace(tsw_move_scope *m, tsw_layer_schedule *schedule,
                        const tsw_layer_schedule *ran, int32_t rows) {
    uint32_t every = 1 + below(m, 3), phase = below(m, every);
    if (one_in(m, 3)) {
        resample(schedule, rows, *ran, rows, (ran->cut_count + 1) * (2 + one_in(m, 4)));
        return;
    }
    schedule->cut_count = 0;
    for (uint32_t i = phase; i < ran->cut_count; i += every) add_cut(schedule, ran->cuts[i], rows);
}

static void toggle(tsw_move_scope *m, tsw_layer_schedule *schedules, uint32_t layer) {
    static const uint8_t flags[] = {TSW_RECOMPUTE,  TSW_RECOMPUTE,  TSW_RECOMPUTE,
                                    TSW_PAD_FIRST,  TSW_PAD_FIRST,  TSW_COPY_SLICES,
                                    TSW_SLICE_LATE, TSW_COPY_PARTS, TSW_COPY_RESULT};
    uint16_t flag = flags[below(m, sizeof flags)], set = ~schedules[layer].flags & flag;
    uint32_t first = walk(m, layer, -1, one_in(m, 2) ? 0 : mostly_small(m, 16));
    for (uint32_t i = first; i <= layer; i++)
        schedules[i].flags = (schedules[i].flags & ~flag) | set;
}

static bool reads(const tsw_layer *layer, uint32_t value) {
    for (uint32_t i = 0; i < layer->op.inputs.count; i++)
        if (layer->op.inputs.ids[i] == value) return true;
    return false;
}

// Lets each reader of a layer's output compute it anew, in a loop of its own, so that it is never
// whole while what lies between the readers runs.
static void recompute(tsw_move_scope *m, tsw_layer_schedule *schedules, uint32_t layer) {
    uint32_t value = m->net->layers[layer].op.outputs.ids[0];
    for (uint32_t i = walk(m, layer, -1, below(m, 3)); i <= layer; i++) {
        if (!tiles(m, i)) continue;
        follow(&schedules[i]);
        schedules[i].flags |= TSW_RECOMPUTE;
    }
    for (uint32_t reader = layer + 1; reader < m->net->layer_count; reader++) {
        if (!tiles(m, reader) || !reads(&m->net->layers[reader], value)) continue;
        uint32_t last = walk(m, reader, 1, 1 + below(m, 2));
        for (; reader < last; reader++)
            if (tiles(m, reader)) follow(&schedules[reader]);
        roll(m, &schedules[last], rows_of(m, last), 8 + mostly_small(m, 120));
    }
}

void tsw_fit_move(tsw_move_scope *m, tsw_layer_schedule *schedules) {
    uint32_t layer = pick(m, schedules, one_in(m, 2)), kind = below(m, 22);
    if (layer == TSW_NO_ID) return;
    uint32_t leader = leader_of(m, schedules, layer);
    const tsw_net_value *result = &m->net->values[m->net->layers[layer].op.outputs.ids[0]];
    if (kind == 20 && m->loops && result->readers > 1) {
        recompute(m, schedules, layer);
    } else if (kind >= 20) {
        regroup(m, schedules, layer);
    } else if (kind < 4 && one_in(m, 8)) {
        uint32_t last = layer;
        while (schedules[last].flags & TSW_LAZY && walk(m, last, 1, 1) != last)
            last = walk(m, last, 1, 1);
        schedules[last].flags ^= TSW_UPWARD;
    } else if (kind < 4) {
        toggle(m, schedules, layer);
    } else if (kind < 6 || !is_tiled(&schedules[layer])) {
        make_stage(m, schedules, layer);
    } else if (kind < 10 && schedules[leader].pace) {
        change_loop(m, &schedules[leader], rows_of(m, leader));
    } else if (kind == 6 && m->loops && one_in(m, 2)) {
        uint32_t strips = m->ran[leader].cut_count + 1u;
        roll(m, &schedules[leader], rows_of(m, leader), strips << below(m, 4));
    } else if (kind < 13 && !schedules[leader].pace) {
        recut(m, &schedules[leader], rows_of(m, leader));
    } else if (kind < 15) {
        move_end(m, schedules, leader);
    } else if (kind == 15) {
        change_pace(m, &schedules[layer], &m->ran[layer], rows_of(m, layer));
    } else if (kind == 16) { // Splits a stage in two, or joins it to the next.
        if (one_in(m, 2))
            end_stage(m, schedules, layer);
        else if (one_in(m, 2))
            follow(&schedules[leader]);
        else
            schedules[leader].flags ^= TSW_LAZY;
    } else if (kind == 17) { // Starts the stage earlier.
        uint32_t first = layer;
        while (walk(m, first, -1, 1) != first && schedules[walk(m, first, -1, 1)].flags & TSW_LAZY)
            first = walk(m, first, -1, 1);
        uint32_t to = walk(m, first, -1, 1 + mostly_small(m, 4));
        for (uint32_t i = to; i < first; i++)
            if (tiles(m, i)) follow(&schedules[i]);
    } else { // Leaves the start of the stage, or all of it, as it was.
        uint32_t last = kind == 18 ? layer : leader;
        do schedules[last] = (tsw_layer_schedule){0};
        while (last-- &&
               (schedules[last].flags & TSW_LAZY || m->net->layers[last].kind == TSW_LAYER_FOLDED));
    }
}

bool tsw_fit_undo(tsw_layer_schedule *schedule, uint32_t kind) {
    tsw_layer_schedule old = *schedule;
    if (kind == 0) schedule->groups = 0;
    if (kind == 1 && schedule->groups > 2) schedule->groups--;
    if (kind == 2) schedule->flags &= ~TSW_OVERWRITE;
    if (kind == 3) schedule->flags &= ~TSW_QUIRKS;
    return schedule->groups != old.groups || schedule->flags != old.flags;
}
