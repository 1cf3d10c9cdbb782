#include "runner/recording.h"

#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "engines/onnxruntime.h"
#include "tenstow/plan.h"

bool tsw_recording_same_order(const tsw_recording *a, const tsw_recording *b) {
    if (a->steps != b->steps || a->records.count != b->records.count) return false;
    for (size_t i = 0; i < a->records.count; i++) {
        const tsw_record *x = &a->records.items[i], *y = &b->records.items[i];
        if (x->born != y->born || x->died != y->died) return false;
    }
    return true;
}

void tsw_recording_extend(tsw_recording *two, const tsw_recording *one, uint64_t rows) {
    const uint64_t beyond_any_machine = (uint64_t)1 << 44;
    for (size_t i = 0; i < two->records.count; i++) {
        uint64_t first = one->records.items[i].bytes, *bytes = &two->records.items[i].bytes, growth;
        if (*bytes <= first) continue;
        if (!TSW_MUL(*bytes - first, rows - 1, &growth)) growth = beyond_any_machine;
        *bytes = first + TSW_MIN(growth, beyond_any_machine);
    }
}

// A block that grows a little on every run, as a decoder's do, would otherwise need a plan a run.
static uint64_t slot_bytes(uint64_t needed, uint64_t before, bool headroom) {
    if (needed <= before) return before;
    if (headroom && needed - before <= needed / 8 + TSW_ORT_ALIGNMENT) needed += needed / 4;
    return tsw_round_up(needed, TSW_ORT_ALIGNMENT);
}

// Gives the slots of the problem's buffers their offsets.
static tsw_status place(tsw_layout *layout, tsw_error *error) {
    tsw_plan_options options = {
        .strategy = TSW_STRATEGY_QUICK, .threads = 1, .allocator = &layout->region.allocator};
    tsw_plan *plan;
    TSW_TRY(tsw_plan_create(&layout->problem, &options, &plan, error));
    const uint64_t *offsets = tsw_plan_offsets(plan);
    for (uint32_t i = 0, buffer = 0; i < layout->slot_count; i++) {
        if (layout->slots[i].offset == TSW_OUTSIDE) continue;
        layout->slots[i].offset = layout->offsets[buffer] = offsets[buffer];
        buffer++;
    }
    layout->arena_bytes = tsw_plan_arena_bytes(plan);
    layout->lower_bound_bytes = tsw_plan_lower_bound_bytes(plan);
    tsw_plan_destroy(plan);
    return TSW_OK;
}

static tsw_status make(tsw_layout *layout, const tsw_layout *old, const tsw_recording *recording,
                       tsw_layout_options options, tsw_error *error) {
    const tsw_record *records = recording->records.items;
    uint32_t count = layout->slot_count = (uint32_t)recording->records.count;
    uint32_t steps = layout->steps = recording->steps;
    tsw_buffer *buffers = tsw_region_alloc(&layout->region, count, sizeof *buffers);
    layout->slots = tsw_region_alloc(&layout->region, count, sizeof *layout->slots);
    layout->offsets = tsw_region_alloc(&layout->region, count, sizeof *layout->offsets);
    layout->order = tsw_region_alloc(&layout->region, steps, sizeof *layout->order);
    if (!buffers || !layout->slots || !layout->offsets || !layout->order)
        return tsw_no_memory(error);

    for (uint32_t i = 0; i < count; i++) {
        layout->order[records[i].born] = i;
        if (records[i].died != TSW_ALIVE) layout->order[records[i].died] = i;
    }
    bool same_order = old->order && old->steps == steps &&
                      memcmp(old->order, layout->order, steps * sizeof *old->order) == 0;
    layout->problem = (tsw_problem){.buffers = buffers, .alignment = TSW_ORT_ALIGNMENT};
    for (uint32_t i = 0; i < count; i++) {
        tsw_slot *slot = &layout->slots[i];
        slot->bytes = slot_bytes(records[i].bytes, same_order ? old->slots[i].bytes : 0,
                                 same_order && options.headroom);
        if (records[i].died == TSW_ALIVE && options.survivors_outside)
            *slot = (tsw_slot){TSW_OUTSIDE, 0};
        else
            buffers[layout->problem.buffer_count++] =
                (tsw_buffer){.lower = records[i].born,
                             .upper = TSW_MIN(records[i].died, steps),
                             .size_bytes = slot->bytes};
    }
    return place(layout, error);
}

tsw_status tsw_layout_remake(tsw_layout *layout, const tsw_recording *recording,
                             tsw_layout_options options, tsw_error *error) {
    tsw_layout next = {.region.allocator = layout->region.allocator};
    tsw_status status = make(&next, layout, recording, options, error);
    tsw_layout_clear(status == TSW_OK ? layout : &next);
    if (status == TSW_OK) *layout = next;
    return status;
}

void tsw_layout_clear(tsw_layout *layout) {
    tsw_region_release(&layout->region);
    *layout = (tsw_layout){.region.allocator = layout->region.allocator};
}
