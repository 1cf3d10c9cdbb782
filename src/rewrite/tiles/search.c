// Chooses the regions. A value never exists whole if its maker and all its readers are in one
// region. So the search takes the values from the largest down, and for each joins those nodes,
// their regions, and whatever lies on a path between them. A join stands if the result still has a
// dimension to cut. After each size of value it foresees the peak, and keeps the tiling if that has
// fallen enough. It does all this twice, first without streaming, which copies more.
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "rewrite/tiles/scratch.h"
#include "rewrite/tiles/tiling.h"

enum { JOINED = 1, BELOW = 2, ABOVE = 4, MOST_VISITS = 1 << 26, MANY_PARTS = 8 };

typedef struct sized_value {
    uint64_t bytes;
    uint32_t value;
} sized_value;

typedef struct tile_search {
    tile_surveyor surveyor;
    const tile_study *study;
    tile_grain grain;
    uint32_t node_count;
    uint32_t *groups; // By node: the first node of its region, or TSW_NO_ID.
    uint32_t *next;   // By node: the next of its region, or TSW_NO_ID.
    uint8_t *marks;   // By node.
    uint32_t *list;   // Of nodes.
    uint32_t listed;
    int64_t visits; // Left, since joins take time in the square of the graph's size.
    sized_value *values;
    size_t value_count;
    tile_tiling *best;
    uint64_t best_bytes;
} tile_search;

bool tsw_tiling_is_worth(uint64_t bytes, uint64_t other_bytes, tile_grain grain) {
    // A few MiB are little beside what the process takes anyway.
    double floor = 6.0 * (double)TSW_MIN(grain.piece_bytes, 1 << 20);
    return (double)bytes + floor < 0.87 * ((double)other_bytes + floor);
}

// Marks and lists a node, with all of its region.
static void mark(tile_search *s, uint32_t node, uint8_t bit) {
    if (node == TSW_NO_ID || s->marks[node] & bit) return;
    if (s->groups[node] != TSW_NO_ID) node = s->groups[node];
    for (; node != TSW_NO_ID; node = s->next[node]) {
        s->marks[node] |= bit;
        s->list[s->listed++] = node;
    }
}

static void mark_readers(tile_search *s, uint32_t value, uint8_t bit) {
    if (value == TSW_NO_ID) return;
    TSW_IR_EACH_USE(s->study->ir, value, use) {
        uint32_t reader = tsw_study_reader(s->study, use);
        if (!tsw_study_foretells(s->study, reader)) mark(s, reader, bit);
    }
}

// Marks all that follows the joined nodes, or all of that which precedes them.
static void flood(tile_search *s, uint8_t bit) {
    const tsw_ir *ir = s->study->ir;
    s->listed = 0;
    for (uint32_t node = 0; node < s->node_count; node++)
        if (s->marks[node] & JOINED) mark(s, node, bit);
    for (uint32_t at = 0; at < s->listed; at++) {
        uint32_t node = s->list[at];
        tsw_ids outputs = ir->ops.items[node].outputs;
        for (uint32_t i = 0; bit == BELOW && i < outputs.count; i++)
            mark_readers(s, outputs.ids[i], bit);
        for (uint32_t i = 0, value; bit == ABOVE && tsw_study_read(s->study, node, i, &value);
             i++) {
            uint32_t maker = tsw_ir_producer(ir, value);
            if (maker != TSW_NO_ID && s->marks[maker] & BELOW) mark(s, maker, bit);
        }
    }
}

static bool reads_few_weights(const tile_search *s, const tile_region *region) {
    const tile_study *study = s->study;
    uint64_t bytes = 0;
    for (size_t i = 0; study->most_weight_bytes && i < region->reads.count; i++) {
        const tile_read *read = &region->reads.items[i];
        if (study->ir->value_details.items[read->value].tensor != TSW_NO_ID &&
            !tsw_ir_has(study->ir, region->members.items[read->member].node, TRAIT_LOOKS_UP))
            bytes += tsw_study_bytes(study, read->value, s->surveyor.numbers);
    }
    return bytes <= study->most_weight_bytes;
}

// Whether the listed nodes are a region that this run would cut.
static bool is_region(tile_search *s) {
    tile_region region;
    tile_schedule *schedule = NULL;
    if (tsw_tile_region_describe(&s->surveyor, (tsw_ids){s->list, s->listed}, &region) &&
        reads_few_weights(s, &region))
        s->surveyor.failed =
            tsw_tile_schedule_create(s->study, &region, s->surveyor.numbers, s->grain, &schedule,
                                     NULL) == TSW_ERR_NO_MEMORY;
    bool is_cut = schedule && schedule->trips > 1;
    tsw_free(&s->study->allocator, schedule);
    tsw_tile_region_release(&region, &s->study->allocator);
    return is_cut;
}

// With `alone`, its maker does without its readers.
static bool join(tile_search *s, uint32_t value, bool alone) {
    uint32_t maker = tsw_ir_producer(s->study->ir, value);
    if ((!alone && tsw_study_is_output(s->study, value)) || s->visits < 0) return false;
    s->visits -= s->node_count;
    memset(s->marks, 0, s->node_count);
    s->listed = 0;
    mark(s, maker, JOINED);
    uint32_t own = s->listed;
    if (!alone) mark_readers(s, value, JOINED);
    if (alone ? s->groups[maker] != TSW_NO_ID ||
                    !tsw_score_bytes(s->study, maker, s->surveyor.numbers)
              : s->listed == own)
        return false;
    for (uint32_t i = 0; i < s->listed; i++)
        if (!tsw_surveyor_can_cut(&s->surveyor, s->list[i])) return false;
    flood(s, BELOW);
    flood(s, ABOVE);
    s->listed = 0;
    for (uint32_t node = 0; node < s->node_count; node++) {
        if (!(s->marks[node] & ABOVE)) continue;
        if (!tsw_surveyor_can_cut(&s->surveyor, node)) return false;
        s->list[s->listed++] = node;
    }
    s->visits -= (int64_t)s->listed * s->listed / 8;
    if (!is_region(s)) return false;
    for (uint32_t i = 0; i < s->listed; i++) {
        s->groups[s->list[i]] = s->list[0];
        s->next[s->list[i]] = i + 1 < s->listed ? s->list[i + 1] : TSW_NO_ID;
    }
    return true;
}

// A region may learn an extent from a value that none of its nodes reads, and that another region
// would otherwise only make in pieces.
static bool give_out_sources(const tile_search *s, tile_tiling *tiling) {
    tile_region *regions = tiling->regions.items;
    for (size_t reader = 0; reader < tiling->regions.count; reader++) {
        if (!regions[reader].has_witness) continue;
        for (size_t i = 0; i < regions[reader].sources.count; i++)
            for (size_t maker = 0; maker < tiling->regions.count; maker++)
                if (!tsw_tile_region_give_out(&regions[maker], s->study,
                                              regions[reader].sources.items[i]))
                    return false;
    }
    return true;
}

static tsw_status assemble(tile_search *s, tile_tiling *tiling, tsw_error *error) {
    for (uint32_t first = 0; first < s->node_count; first++) {
        if (s->groups[first] != first) continue;
        s->listed = 0;
        for (uint32_t node = first; node != TSW_NO_ID; node = s->next[node])
            s->list[s->listed++] = node;
        // It was described before, so only memory can be lacking.
        if (!TSW_PUSH(&s->study->allocator, tiling->regions, (tile_region){0}) ||
            !tsw_tile_region_describe(&s->surveyor, (tsw_ids){s->list, s->listed},
                                      &tiling->regions.items[tiling->regions.count - 1]))
            return tsw_no_memory(error);
    }
    return give_out_sources(s, tiling) ? TSW_OK : tsw_no_memory(error);
}

static tsw_status foresee(tile_search *s, tile_tiling *tiling, bool is_reversed,
                          tile_peak *out_peak, tsw_error *error) {
    TSW_TRY(tsw_tiling_order(s->study, tiling, is_reversed, error));
    return tsw_tiling_foresee(s->study, tiling, s->surveyor.numbers, s->grain, out_peak, error);
}

// Which of two branches runs first decides whose tensors wait for the other.
static tsw_status choose_order(tile_search *s, tile_tiling *tiling, tile_peak *out_peak,
                               tsw_error *error) {
    tile_peak reversed = {.bytes = UINT64_MAX};
    if (tiling->regions.count) TSW_TRY(foresee(s, tiling, true, &reversed, error));
    TSW_TRY(foresee(s, tiling, false, out_peak, error));
    return reversed.bytes < out_peak->bytes ? foresee(s, tiling, true, out_peak, error) : TSW_OK;
}

static tsw_status consider(tile_search *s, tsw_error *error) {
    tile_tiling tiling = {0};
    tile_peak peak;
    tsw_status status = assemble(s, &tiling, error);
    if (!status) status = choose_order(s, &tiling, &peak, error);
    if (!status &&
        (!s->best->steps.count || tsw_tiling_is_worth(peak.bytes, s->best_bytes, s->grain))) {
        tile_tiling worse = *s->best;
        *s->best = tiling;
        s->best_bytes = peak.bytes;
        tiling = worse;
    }
    tsw_tiling_release(&tiling, &s->study->allocator);
    return status;
}

static tsw_status descend(tile_search *s, bool streams, tsw_error *error) {
    s->surveyor.streams = streams;
    s->visits = MOST_VISITS;
    for (uint32_t node = 0; node < s->node_count; node++)
        s->groups[node] = s->next[node] = TSW_NO_ID;
    if (!streams) TSW_TRY(consider(s, error));
    for (size_t i = 0; i < s->value_count && s->values[i].bytes > s->best_bytes / 32;) {
        bool changed = false;
        uint64_t least = s->values[i].bytes - s->values[i].bytes / 8;
        for (; i < s->value_count && s->values[i].bytes >= least; i++)
            changed |= join(s, s->values[i].value, false) || join(s, s->values[i].value, true);
        if (s->surveyor.failed) return tsw_no_memory(error);
        if (changed) TSW_TRY(consider(s, error));
    }
    return TSW_OK;
}

static int largest_first(const void *left, const void *right) {
    const sized_value *a = left, *b = right;
    if (a->bytes != b->bytes) return a->bytes > b->bytes ? -1 : 1;
    return (a->value > b->value) - (a->value < b->value);
}

// How much it matters that a value is whole. Scores are cut with the attention's output, and the
// many parts of a joined value, such as a product that was cut by columns, are alive together.
static uint64_t bytes_at_stake(const tile_search *s, uint32_t value) {
    const tsw_ir *ir = s->study->ir;
    const int64_t *numbers = s->surveyor.numbers;
    uint64_t bytes = TSW_MAX(tsw_study_bytes(s->study, value, numbers),
                             tsw_score_bytes(s->study, tsw_ir_producer(ir, value), numbers));
    const ir_use *use = tsw_ir_use(ir, ir->value_details.items[value].first_use);
    if (!use || !tsw_ir_is(ir, use->node, OP_Concat)) return bytes;
    const tsw_op *concat = &ir->ops.items[use->node];
    if (concat->inputs.count < MANY_PARTS || !concat->outputs.count) return bytes;
    return TSW_MAX(bytes, tsw_study_bytes(s->study, concat->outputs.ids[0], numbers));
}

static tsw_status search(tile_search *s, tsw_error *error) {
    const tsw_ir *ir = s->study->ir;
    tsw_region *memory = &s->surveyor.memory;
    s->groups = tsw_region_alloc(memory, s->node_count, sizeof *s->groups);
    s->next = tsw_region_alloc(memory, s->node_count, sizeof *s->next);
    s->marks = tsw_region_alloc(memory, s->node_count, sizeof *s->marks);
    s->list = tsw_region_alloc(memory, s->node_count, sizeof *s->list);
    s->values = tsw_region_alloc(memory, ir->values.count, sizeof *s->values);
    if (s->surveyor.failed || !s->groups || !s->next || !s->marks || !s->list || !s->values)
        return tsw_no_memory(error);
    for (uint32_t value = 0; value < ir->values.count; value++) {
        const ir_value *details = &ir->value_details.items[value];
        if (details->subgraph || details->producer == TSW_NO_ID) continue;
        uint64_t bytes = bytes_at_stake(s, value);
        if (bytes > (uint64_t)s->grain.piece_bytes)
            s->values[s->value_count++] = (sized_value){bytes, value};
    }
    qsort(s->values, s->value_count, sizeof *s->values, largest_first);
    TSW_TRY(descend(s, false, error));
    return descend(s, true, error);
}

tsw_status tsw_tiling_search(tile_study *study, const int64_t *numbers, tile_grain grain,
                             tile_tiling *out_tiling, tsw_error *error) {
    enum { FIRST_LOOP_OPSET = 7 };
    *out_tiling = (tile_tiling){0};
    if (study->ir->opset < FIRST_LOOP_OPSET) return TSW_OK;
    // Each program would draw the same seeded numbers, where one goes on from run to run.
    for (uint32_t node = 0; node < study->ir->ops.count; node++)
        if (tsw_ir_attribute(study->ir, node, "seed")) return TSW_OK;
    tile_search s = {.study = study,
                     .grain = grain,
                     .node_count = (uint32_t)study->ir->ops.count,
                     .best = out_tiling};
    tsw_surveyor_init(&s.surveyor, study, numbers);
    tsw_status status = search(&s, error);
    tsw_region_release(&s.surveyor.memory);
    return status;
}
