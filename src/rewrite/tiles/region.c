// Finds a region's dimensions. Each axis of its largest value is a candidate. The rules carry it to
// the neighbouring nodes, upstream and down, and it stands if it reaches all and they all agree.
#include "rewrite/tiles/region.h"

#include <assert.h>
#include <string.h>

void tsw_surveyor_init(tile_surveyor *s, tile_study *study, const int64_t *numbers) {
    size_t count = study->ir->ops.count;
    *s = (tile_surveyor){study, numbers, .memory.allocator = study->allocator};
    s->rules = tsw_region_alloc(&s->memory, count, sizeof(tile_rule *));
    s->places = tsw_region_alloc(&s->memory, count, sizeof *s->places);
    s->axes = tsw_region_alloc(&s->memory, count, TSW_MAX_RANK);
    s->trial = tsw_region_alloc(&s->memory, tsw_study_numbers(study), sizeof *s->trial);
    s->failed = !s->rules || !s->places || !s->axes || !s->trial;
    for (size_t i = 0; !s->failed && i < count; i++) s->places[i] = TSW_NO_ID;
}

static const ir_shape *shape_of(const tile_surveyor *s, uint32_t node) {
    tsw_ids outputs = s->study->ir->ops.items[node].outputs;
    return tsw_study_shape(s->study, outputs.count ? outputs.ids[0] : TSW_NO_ID);
}

// NULL if there is none that the search allows.
static const tile_rule *rule_of(tile_surveyor *s, uint32_t node, int32_t axis) {
    int32_t rank = shape_of(s, node)->rank;
    if (axis >= rank) return NULL;
    if (!s->rules[node]) {
        s->rules[node] = tsw_region_alloc(&s->memory, (uint64_t)rank, sizeof(tile_rule));
        s->failed |= !s->rules[node];
        if (!s->rules[node]) return NULL;
        for (int32_t i = 0; i < rank; i++) s->rules[node][i] = tsw_tile_rule(s->study, node, i);
    }
    const tile_rule *rule = &s->rules[node][axis];
    return rule->holds && (s->streams || !rule->change) ? rule : NULL;
}

bool tsw_surveyor_can_cut(tile_surveyor *s, uint32_t node) {
    for (int32_t axis = 0; axis < TSW_MAX_RANK; axis++)
        if (rule_of(s, node, axis)) return true;
    return false;
}

static uint32_t maker_of(const tile_surveyor *s, uint32_t value) {
    uint32_t node = tsw_ir_producer(s->study->ir, value);
    return node == TSW_NO_ID ? TSW_NO_ID : s->places[node];
}

// Gives a node the axis that its inputs have, and its inputs those that it needs. False if they
// cannot agree.
static bool spread(tile_surveyor *s, uint32_t node, int8_t *axes, uint32_t *reached) {
    tsw_ids inputs = s->study->ir->ops.items[node].inputs;
    int8_t *own = &axes[s->places[node]];
    for (uint32_t i = 0; *own == TILE_UNCUT && i < inputs.count; i++) {
        uint32_t maker = maker_of(s, inputs.ids[i]);
        if (maker == TSW_NO_ID || axes[maker] == TILE_UNCUT) continue;
        for (int8_t axis = 0; *own == TILE_UNCUT && axis < TSW_MAX_RANK; axis++) {
            const tile_rule *rule = rule_of(s, node, axis);
            if (rule && rule->axes[i] == axes[maker]) *own = axis;
        }
        if (*own == TILE_UNCUT) return false;
        ++*reached;
    }
    if (*own == TILE_UNCUT) return true;
    const tile_rule *rule = rule_of(s, node, *own);
    for (uint32_t i = 0; rule && i < inputs.count; i++) {
        uint32_t maker = maker_of(s, inputs.ids[i]);
        if (maker == TSW_NO_ID) continue;
        if (rule->axes[i] == TILE_UNCUT) return false;
        if (axes[maker] == TILE_UNCUT) {
            axes[maker] = rule->axes[i];
            ++*reached;
        }
        if (axes[maker] != rule->axes[i]) return false;
    }
    return rule != NULL;
}

static bool follow(tile_surveyor *s, tsw_ids nodes, uint32_t seed, int8_t axis, int8_t *axes) {
    memset(axes, TILE_UNCUT, nodes.count);
    axes[seed] = axis;
    uint32_t reached = 1;
    for (uint32_t before = 0; reached != before;) {
        before = reached;
        for (uint32_t i = 0; i < 2 * nodes.count; i++) {
            uint32_t place = i < nodes.count ? nodes.count - 1 - i : i - nodes.count;
            if (!spread(s, nodes.ids[place], axes, &reached)) return false;
        }
    }
    return reached == nodes.count;
}

// A phase with nothing to do in a trip runs on an empty batch. So all values must start with the
// same extent, which is 1 or else the first dimension.
static bool can_idle(const tile_surveyor *s, tsw_ids nodes, const int8_t *first,
                     const int8_t *streamed) {
    for (uint32_t i = 0; i < nodes.count; i++) {
        bool starts_well = first ? !first[i] : shape_of(s, nodes.ids[i])->dims[0] == SYM_ONE;
        if (!starts_well || !streamed[i]) return false;
    }
    return true;
}

static void choose_dimensions(tile_surveyor *s, tsw_ids nodes, tile_region *region,
                              const int8_t **out_axes) {
    const tsw_op *ops = s->study->ir->ops.items;
    uint32_t seed = 0, count = 0;
    uint64_t largest = 0;
    for (uint32_t i = 0; i < nodes.count; i++) {
        uint64_t bytes = tsw_study_bytes(s->study, ops[nodes.ids[i]].outputs.ids[0], s->numbers);
        if (bytes > largest) seed = i;
        largest = TSW_MAX(largest, bytes);
    }
    const ir_shape *shape = shape_of(s, nodes.ids[seed]);
    for (int8_t axis = 0; axis < shape->rank && count < TILE_MOST_DIMENSIONS; axis++) {
        int8_t *axes = s->axes + (size_t)axis * nodes.count;
        if (shape->dims[axis] == SYM_ONE || !follow(s, nodes, seed, axis, axes)) continue;
        bool slides = false, counts_pixels = false;
        for (uint32_t i = 0; i < nodes.count; i++) {
            const tile_rule *rule = rule_of(s, nodes.ids[i], axes[i]);
            slides |= rule->change != CHANGE_NONE;
            counts_pixels |= rule->bits.least_pixels > 1 && axes[i] >= 2;
        }
        if (slides) count = TSW_MIN(count, 1);
        if (slides && !can_idle(s, nodes, count ? out_axes[0] : NULL, axes)) break;
        out_axes[count++] = axes;
        region->is_streamed = slides;
        // A piece's pixels are reckoned with all of the other axes.
        if (slides || counts_pixels) break;
    }
    region->dimension_count = count;
}

static bool add_source(const tile_surveyor *s, tile_region *region, uint32_t value) {
    for (size_t i = 0; i < region->sources.count; i++)
        if (region->sources.items[i] == value) return true;
    return TSW_PUSH(&s->study->allocator, region->sources, value);
}

static bool add_member(tile_surveyor *s, tile_region *region, uint32_t node,
                       const int8_t *const *axes) {
    const tsw_ir *ir = s->study->ir;
    tsw_ids inputs = ir->ops.items[node].inputs;
    if (tsw_ir_has(ir, node, TRAIT_VIEW)) inputs.count = 1;
    uint32_t place = s->places[node], last = region->dimension_count - 1;
    tile_member member = {node, TSW_NO_ID, .reads.first = (uint32_t)region->reads.count};
    const tile_rule *rules[TILE_MOST_DIMENSIONS] = {0};
    for (uint32_t d = 0; d <= last; d++) {
        rules[d] = rule_of(s, node, member.axes.of[d] = axes[d][place]);
        member.bits[d] = rules[d]->bits;
        member.change = rules[d]->change;
        member.window = rules[d]->window;
    }
    assert(region->members.count == place);
    region->overwrites |= tsw_study_addend(s->study, node) != TSW_NO_ID;
    for (uint32_t i = 0; !member.change && i < inputs.count; i++) {
        uint32_t maker = maker_of(s, inputs.ids[i]);
        if (maker == TSW_NO_ID) continue;
        assert(maker < place);
        uint32_t phase = region->members.items[maker].phase;
        if (member.phase == TSW_NO_ID || phase > member.phase) member.phase = phase;
    }
    if (member.phase == TSW_NO_ID) member.phase = region->is_streamed ? region->phase_count : 0;
    region->phase_count = TSW_MAX(region->phase_count, member.phase + 1);

    for (uint32_t i = 0; i < inputs.count; i++) {
        if (inputs.ids[i] == TSW_NO_ID) continue;
        tile_read read = {inputs.ids[i], place, i, maker_of(s, inputs.ids[i]), .is_last = true};
        read.window = !i && member.change ? member.window : (tsw_sliding){1, 1, 0, false};
        for (uint32_t d = 0; d <= last; d++) {
            read.axes.of[d] = rules[d]->axes[i];
            read.repeats_edge = rules[d]->repeats_edge;
            read.filling = rules[d]->filling;
            if (read.axes.of[d] != TILE_UNCUT) read.passage = PASS_TAKEN;
        }
        if (read.maker != TSW_NO_ID)
            read.passage = region->members.items[read.maker].phase == member.phase ? PASS_DIRECT
                                                                                   : PASS_CARRIED;
        else if (ir->value_details.items[read.value].tensor == TSW_NO_ID &&
                 !add_source(s, region, read.value))
            return false;
        if (!TSW_PUSH(&s->study->allocator, region->reads, read)) return false;
        member.reads.count++;
    }
    region->members.items[region->members.count++] = member;
    return true;
}

static bool add_sinks(const tile_surveyor *s, tile_region *region, uint32_t place) {
    const tsw_ir *ir = s->study->ir;
    tsw_ids outputs = ir->ops.items[region->members.items[place].node].outputs;
    for (uint32_t i = 0; i < outputs.count; i++) {
        uint32_t value = outputs.ids[i], last_reader = 0;
        bool leaves = false;
        if (value == TSW_NO_ID) continue;
        TSW_IR_EACH_USE(ir, value, use) {
            uint32_t reader = tsw_study_reader(s->study, use);
            if (reader != TSW_NO_ID && s->places[reader] != TSW_NO_ID)
                last_reader = TSW_MAX(last_reader, s->places[reader]);
            else
                leaves |= !tsw_study_foretells(s->study, reader);
        }
        bool found = false;
        for (size_t r = region->reads.count; r-- > 0 && region->reads.items[r].member > place;) {
            tile_read *read = &region->reads.items[r];
            if (read->member > last_reader || read->value != value) continue;
            read->is_last = !found;
            found = true;
        }
        if (leaves && !TSW_PUSH(&s->study->allocator, region->sinks, (tile_sink){value, place}))
            return false;
    }
    return true;
}

static uint32_t count_unknown(const ir_shape *shape, const int64_t *numbers) {
    uint32_t count = 0;
    for (int32_t axis = 0; axis < shape->rank; axis++)
        count += numbers[shape->dims[axis]] == SYM_NO_VALUE;
    return count;
}

static void learn(tile_surveyor *s, uint32_t value) {
    const ir_shape *shape = tsw_study_shape(s->study, value);
    for (int32_t axis = 0; axis < shape->rank; axis++)
        s->trial[shape->dims[axis]] = s->numbers[shape->dims[axis]];
}

static bool knows_all(tile_surveyor *s, const tile_region *region) {
    tsw_symbols_evaluate(&s->study->forecast.symbols, s->trial);
    for (size_t i = 0; i < region->members.count; i++)
        if (count_unknown(shape_of(s, region->members.items[i].node), s->trial)) return false;
    return true;
}

// A run must know every extent before the loop starts. If one depends on the data and the sources
// do not tell it, some value upstream of them may.
static bool find_witness(tile_surveyor *s, tile_region *region) {
    const tile_study *study = s->study;
    if (!study->unknown.count) return true;
    for (ir_sym i = 0; i < tsw_study_numbers(study); i++)
        s->trial[i] =
            tsw_sym_marks(&study->forecast.symbols, i) & MARK_DATA ? SYM_NO_VALUE : s->numbers[i];
    for (size_t i = 0; i < region->sources.count; i++) learn(s, region->sources.items[i]);
    if (knows_all(s, region)) return true;
    enum { FARTHEST = 64 };
    uint32_t value = region->sources.count ? region->sources.items[0] : TSW_NO_ID;
    for (int steps = 0; steps < FARTHEST && value != TSW_NO_ID; steps++) {
        value = tsw_ir_input(study->ir, tsw_ir_producer(study->ir, value), 0);
        if (!count_unknown(tsw_study_shape(study, value), s->trial)) continue;
        learn(s, value);
        s->failed |= !add_source(s, region, value);
        region->has_witness = true;
        if (knows_all(s, region)) return true;
    }
    return false;
}

bool tsw_tile_region_describe(tile_surveyor *s, tsw_ids nodes, tile_region *out_region) {
    const int8_t *axes[TILE_MOST_DIMENSIONS] = {0};
    *out_region = (tile_region){
        .members = {TSW_NEW(&s->study->allocator, tile_member, nodes.count), 0, nodes.count}};
    s->failed |= !out_region->members.items;
    if (!out_region->members.items) return false;
    for (uint32_t i = 0; i < nodes.count; i++) s->places[nodes.ids[i]] = i;
    choose_dimensions(s, nodes, out_region, axes);
    for (uint32_t i = 0; out_region->dimension_count && !s->failed && i < nodes.count; i++)
        s->failed = !add_member(s, out_region, nodes.ids[i], axes);
    for (uint32_t i = 0; out_region->dimension_count && !s->failed && i < nodes.count; i++)
        s->failed = !add_sinks(s, out_region, i);
    for (uint32_t i = 0; i < nodes.count; i++) s->places[nodes.ids[i]] = TSW_NO_ID;
    return !s->failed && out_region->sinks.count && find_witness(s, out_region) && !s->failed;
}

bool tsw_tile_region_give_out(tile_region *region, const tile_study *study, uint32_t value) {
    uint32_t place = 0, maker = tsw_ir_producer(study->ir, value);
    while (place < region->members.count && region->members.items[place].node != maker) place++;
    size_t at = 0;
    for (; at < region->sinks.count && region->sinks.items[at].member <= place; at++)
        if (region->sinks.items[at].value == value) return true;
    if (place == region->members.count) return true;
    if (!TSW_PUSH(&study->allocator, region->sinks, (tile_sink){0})) return false;
    tile_sink *sinks = region->sinks.items;
    memmove(sinks + at + 1, sinks + at, (region->sinks.count - 1 - at) * sizeof *sinks);
    sinks[at] = (tile_sink){value, place};
    return true;
}

void tsw_tile_region_release(tile_region *region, const tsw_allocator *allocator) {
    tsw_free(allocator, region->members.items);
    tsw_free(allocator, region->reads.items);
    tsw_free(allocator, region->sinks.items);
    tsw_free(allocator, region->sources.items);
    *region = (tile_region){0};
}
