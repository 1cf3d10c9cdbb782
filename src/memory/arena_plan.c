#include "memory/arena_plan.h"

#include <string.h>

#include "base/arith.h"
#include "base/error.h"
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
static uint64_t slot_bytes(uint64_t needed, uint64_t before, bool headroom, uint64_t alignment) {
    if (needed <= before) return before;
    if (headroom && needed - before <= needed / 8 + alignment) needed += needed / 4;
    return tsw_round_up(needed, alignment);
}

// Gives the slots of the problem's buffers their offsets.
static tsw_status place(tsw_arena_plan *plan, tsw_error *error) {
    tsw_plan_options options = {
        .strategy = TSW_STRATEGY_QUICK, .threads = 1, .allocator = &plan->region.allocator};
    tsw_plan *packing;
    TSW_TRY(tsw_plan_create(&plan->problem, &options, &packing, error));
    const uint64_t *offsets = tsw_plan_offsets(packing);
    for (uint32_t i = 0, buffer = 0; i < plan->slot_count; i++) {
        if (plan->slots[i].offset == TSW_OUTSIDE) continue;
        plan->slots[i].offset = plan->offsets[buffer] = offsets[buffer];
        buffer++;
    }
    plan->arena_bytes = tsw_plan_arena_bytes(packing);
    plan->lower_bound_bytes = tsw_plan_lower_bound_bytes(packing);
    tsw_plan_destroy(packing);
    return TSW_OK;
}

static tsw_status make(tsw_arena_plan *plan, const tsw_arena_plan *old,
                       const tsw_recording *recording, tsw_arena_plan_options options,
                       tsw_error *error) {
    const tsw_record *records = recording->records.items;
    uint32_t count = plan->slot_count = (uint32_t)recording->records.count;
    uint32_t steps = plan->steps = recording->steps;
    tsw_buffer *buffers = tsw_region_alloc(&plan->region, count, sizeof *buffers);
    plan->slots = tsw_region_alloc(&plan->region, count, sizeof *plan->slots);
    plan->offsets = tsw_region_alloc(&plan->region, count, sizeof *plan->offsets);
    plan->order = tsw_region_alloc(&plan->region, steps, sizeof *plan->order);
    if (!buffers || !plan->slots || !plan->offsets || !plan->order) return tsw_no_memory(error);

    for (uint32_t i = 0; i < count; i++) {
        plan->order[records[i].born] = i;
        if (records[i].died != TSW_ALIVE) plan->order[records[i].died] = i;
    }
    bool same_order = old->order && old->steps == steps &&
                      memcmp(old->order, plan->order, steps * sizeof *old->order) == 0;
    plan->problem = (tsw_problem){.buffers = buffers, .alignment = options.alignment};
    for (uint32_t i = 0; i < count; i++) {
        tsw_slot *slot = &plan->slots[i];
        slot->bytes = slot_bytes(records[i].bytes, same_order ? old->slots[i].bytes : 0,
                                 same_order && options.headroom, options.alignment);
        if (records[i].died == TSW_ALIVE && options.survivors_outside)
            *slot = (tsw_slot){TSW_OUTSIDE, 0};
        else
            buffers[plan->problem.buffer_count++] =
                (tsw_buffer){.lower = records[i].born,
                             .upper = TSW_MIN(records[i].died, steps),
                             .size_bytes = slot->bytes};
        plan->total_bytes += slot->bytes;
    }
    return place(plan, error);
}

tsw_status tsw_arena_plan_remake(tsw_arena_plan *plan, const tsw_recording *recording,
                                 tsw_arena_plan_options options, tsw_error *error) {
    tsw_arena_plan next = {.region.allocator = plan->region.allocator};
    tsw_status status = make(&next, plan, recording, options, error);
    tsw_arena_plan_clear(status == TSW_OK ? plan : &next);
    if (status == TSW_OK) *plan = next;
    return status;
}

void tsw_arena_plan_clear(tsw_arena_plan *plan) {
    tsw_region_release(&plan->region);
    *plan = (tsw_arena_plan){.region.allocator = plan->region.allocator};
}
