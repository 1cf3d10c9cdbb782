// Foresees the peak of a run from the order in which ONNX Runtime takes nodes: depth first from the
// leaves, and among leaves or a node's inputs, the one that is latest in the file first.
#include "base/error.h"
#include "rewrite/tiles/scratch.h"
#include "rewrite/tiles/tiling.h"

typedef struct node_order {
    uint32_t region, step;
    bool seen, is_read;
} node_order;

typedef struct ordering {
    const tile_study *study;
    tile_tiling *tiling;
    node_order *nodes;
    uint32_t *stack;
    uint32_t *lives; // By value: one more than the index of the life of its bytes.
} ordering;

// The node that stands for `node` among the steps.
static uint32_t leader(const ordering *o, uint32_t node) {
    if (node == TSW_NO_ID || o->nodes[node].region == TSW_NO_ID) return node;
    const tile_region *region = &o->tiling->regions.items[o->nodes[node].region];
    return region->members.items[region->members.count - 1].node;
}

static bool step_read(const ordering *o, uint32_t node, uint32_t index, uint32_t *out_value) {
    if (o->nodes[node].region == TSW_NO_ID) return tsw_study_read(o->study, node, index, out_value);
    const tile_region *region = &o->tiling->regions.items[o->nodes[node].region];
    if (index < region->sources.count) *out_value = region->sources.items[index];
    return index < region->sources.count;
}

static bool add_life(ordering *o, uint32_t value, uint32_t step) {
    if (value == TSW_NO_ID) return true;
    o->lives[value] = (uint32_t)o->tiling->lives.count + 1;
    return TSW_PUSH(&o->study->allocator, o->tiling->lives, (tile_life){value, step, step});
}

static bool add_step(ordering *o, uint32_t node) {
    const tsw_ir *ir = o->study->ir;
    tile_tiling *tiling = o->tiling;
    uint32_t step = (uint32_t)tiling->steps.count, region = o->nodes[node].region;
    for (uint32_t i = 0, value; step_read(o, node, i, &value); i++)
        if (value != TSW_NO_ID && o->lives[value])
            tiling->lives.items[o->lives[value] - 1].last = step;
    bool fine = TSW_PUSH(&o->study->allocator, tiling->steps, node) &&
                TSW_PUSH(&o->study->allocator, tiling->step_regions, region);
    tsw_ids outputs = ir->ops.items[node].outputs;
    uint32_t input = tsw_ir_input(ir, node, 0);
    if (region != TSW_NO_ID) {
        for (size_t i = 0; i < tiling->regions.items[region].sinks.count; i++)
            fine = fine && add_life(o, tiling->regions.items[region].sinks.items[i].value, step);
    } else if (tsw_ir_has(ir, node, TRAIT_VIEW) && input != TSW_NO_ID && outputs.count == 1 &&
               outputs.ids[0] != TSW_NO_ID && !tsw_study_is_output(o->study, outputs.ids[0])) {
        o->lives[outputs.ids[0]] = o->lives[input];
    } else {
        for (uint32_t i = 0; i < outputs.count; i++)
            fine = fine && add_life(o, outputs.ids[i], step);
    }
    return fine;
}

static bool visit(ordering *o, uint32_t root) {
    size_t depth = 0;
    o->nodes[o->stack[depth++] = root].seen = true;
    while (depth) {
        uint32_t node = o->stack[depth - 1], next = TSW_NO_ID;
        for (uint32_t i = 0, value; step_read(o, node, i, &value); i++) {
            uint32_t maker = leader(o, tsw_ir_producer(o->study->ir, value));
            if (maker != TSW_NO_ID && !o->nodes[maker].seen &&
                (next == TSW_NO_ID || (o->tiling->is_reversed ? maker < next : maker > next)))
                next = maker;
        }
        if (next != TSW_NO_ID)
            o->nodes[o->stack[depth++] = next].seen = true;
        else if (!add_step(o, o->stack[--depth]))
            return false;
    }
    return true;
}

static bool order(ordering *o) {
    const tsw_ir *ir = o->study->ir;
    tile_tiling *tiling = o->tiling;
    for (size_t node = 0; node < ir->ops.count; node++) o->nodes[node].region = TSW_NO_ID;
    for (uint32_t r = 0; r < tiling->regions.count; r++)
        for (size_t i = 0; i < tiling->regions.items[r].members.count; i++)
            o->nodes[tiling->regions.items[r].members.items[i].node].region = r;
    uint32_t count = (uint32_t)ir->ops.count;
    for (uint32_t node = 0; node < count; node++) {
        if (ir->nodes.items[node].subgraph || leader(o, node) != node) continue;
        for (uint32_t i = 0, value; step_read(o, node, i, &value); i++)
            if (tsw_ir_producer(ir, value) != TSW_NO_ID)
                o->nodes[leader(o, tsw_ir_producer(ir, value))].is_read = true;
    }
    for (uint32_t i = 0; i < count; i++) {
        uint32_t node = tiling->is_reversed ? i : count - 1 - i;
        bool is_leaf =
            !ir->nodes.items[node].subgraph && leader(o, node) == node && !o->nodes[node].is_read;
        if (is_leaf && !visit(o, node)) return false;
    }
    tsw_ids outputs = ir->subgraphs.items[0].outputs;
    for (uint32_t i = 0; i < outputs.count; i++)
        if (o->lives[outputs.ids[i]])
            tiling->lives.items[o->lives[outputs.ids[i]] - 1].last =
                (uint32_t)tiling->steps.count - 1;
    return true;
}

tsw_status tsw_tiling_order(const tile_study *study, tile_tiling *tiling, bool is_reversed,
                            tsw_error *error) {
    const tsw_allocator *allocator = &study->allocator;
    tiling->is_reversed = is_reversed;
    tiling->steps.count = tiling->step_regions.count = tiling->lives.count = 0;
    ordering o = {study, tiling, TSW_NEW(allocator, node_order, study->ir->ops.count),
                  TSW_NEW(allocator, uint32_t, study->ir->ops.count),
                  TSW_NEW(allocator, uint32_t, study->ir->values.count)};
    bool fine = o.nodes && o.stack && o.lives && order(&o);
    tsw_free(allocator, o.nodes);
    tsw_free(allocator, o.stack);
    tsw_free(allocator, o.lives);
    return fine ? TSW_OK : tsw_no_memory(error);
}

static tsw_status working_bytes(const tile_study *study, const tile_tiling *tiling, size_t step,
                                const int64_t *numbers, tile_grain grain, uint64_t *out_bytes,
                                tsw_error *error) {
    uint32_t node = tiling->steps.items[step], index = tiling->step_regions.items[step];
    if (index == TSW_NO_ID) {
        *out_bytes = tsw_scratch_bytes(study, node, numbers, UINT64_MAX);
        return TSW_OK;
    }
    const tile_region *region = &tiling->regions.items[index];
    tile_schedule *schedule;
    TSW_TRY(tsw_tile_schedule_create(study, region, numbers, grain, &schedule, error));
    *out_bytes = tsw_tile_working_bytes(study, region, schedule);
    tsw_free(&study->allocator, schedule);
    return TSW_OK;
}

// Whether the step is a region, every piece of which needs all of `value` along its last dimension.
static bool is_read_whole(const tile_tiling *tiling, size_t step, uint32_t value) {
    uint32_t index = tiling->step_regions.items[step];
    const tile_region *region = index == TSW_NO_ID ? NULL : &tiling->regions.items[index];
    for (size_t i = 0; region && i < region->reads.count; i++) {
        const tile_read *read = &region->reads.items[i];
        if (read->value == value && read->axes.of[region->dimension_count - 1] == TILE_UNCUT)
            return true;
    }
    return false;
}

tsw_status tsw_tiling_foresee(const tile_study *study, const tile_tiling *tiling,
                              const int64_t *numbers, tile_grain grain, tile_peak *out_peak,
                              tsw_error *error) {
    uint64_t *changes = TSW_NEW(&study->allocator, uint64_t, tiling->steps.count + 1);
    if (!changes) return tsw_no_memory(error);
    for (size_t i = 0; i < tiling->lives.count; i++) {
        const tile_life *life = &tiling->lives.items[i];
        uint64_t bytes = tsw_study_bytes(study, life->value, numbers);
        changes[life->first] += bytes;
        changes[life->last + 1] -= bytes;
    }
    tsw_status status = TSW_OK;
    uint64_t alive = 0, working = 0, largest = 0;
    size_t peak_step = 0;
    *out_peak = (tile_peak){0, TSW_NO_ID};
    for (size_t step = 0; !status && step < tiling->steps.count; step++) {
        alive += changes[step];
        status = working_bytes(study, tiling, step, numbers, grain, &working, error);
        if (alive + working <= out_peak->bytes) continue;
        out_peak->bytes = alive + working;
        peak_step = step;
    }
    tsw_free(&study->allocator, changes);
    for (size_t i = 0; i < tiling->lives.count && tiling->lives.items[i].first <= peak_step; i++) {
        const tile_life *life = &tiling->lives.items[i];
        uint64_t bytes = life->last < peak_step ? 0 : tsw_study_bytes(study, life->value, numbers);
        // Of equal tensors, keys or values say more about the peak than what merely waits.
        if (bytes) bytes = 2 * bytes + is_read_whole(tiling, peak_step, life->value);
        if (bytes > largest) out_peak->value = life->value;
        largest = TSW_MAX(largest, bytes);
    }
    return status;
}

void tsw_tiling_release(tile_tiling *tiling, const tsw_allocator *allocator) {
    for (size_t i = 0; i < tiling->regions.count; i++)
        tsw_tile_region_release(&tiling->regions.items[i], allocator);
    tsw_free(allocator, tiling->regions.items);
    tsw_free(allocator, tiling->steps.items);
    tsw_free(allocator, tiling->step_regions.items);
    tsw_free(allocator, tiling->lives.items);
    tsw_free(allocator, tiling->moves.items);
    *tiling = (tile_tiling){0};
}
