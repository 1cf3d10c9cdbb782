// What each method does with its steps, and how it chooses its target.
#include "plan/search/subsolver.h"

#include <string.h>

#include "plan/skyline.h"

// Problems with more items than this start with a core of those near the peak.
enum { WHOLE_CORE = 512 };
// A core whose items span more sections than this is too slow to search.
enum { MOST_SPANNED = 1 << 22 };

static void offer(tsw_subsolver *subsolver) {
    tsw_incumbent_offer(&subsolver->incumbent, subsolver->model, subsolver->packer.offsets);
    subsolver->meter.steps += subsolver->model->item_count;
}

// Adds to the core the items that first fit left above the target, and those in the fullest
// sections. What counts as full widens if that keeps happening.
static void grow_core(tsw_subsolver *subsolver) {
    const tsw_packing *model = subsolver->model;
    uint32_t count = model->item_count;
    uint32_t margin = TSW_FULL_PRESSURE / 64 << TSW_MIN(subsolver->growths / 3, 6);
    subsolver->growths++;
    for (uint32_t i = 0; i < count; i++) {
        const tsw_item *item = &model->items[i];
        bool joins =
            item->pressure + margin >= TSW_FULL_PRESSURE || !item->period ||
            (subsolver->search && subsolver->packer.offsets[i] + item->size > subsolver->target);
        subsolver->core_count += joins && !subsolver->core[i];
        subsolver->core[i] |= joins;
    }
    if (count <= WHOLE_CORE || subsolver->core_count > count / 2) {
        memset(subsolver->core, true, count);
        subsolver->core_count = count;
    }
    tsw_search_destroy(subsolver->search);
    subsolver->search = tsw_search_create(model, subsolver->core, tsw_random(&subsolver->random),
                                          subsolver->allocator);
    subsolver->meter.steps += 8 * (uint64_t)count + 64 * (uint64_t)subsolver->core_count;
    subsolver->finished = subsolver->search && tsw_search_spanned(subsolver->search) > MOST_SPANNED;
}

// The stride below the best plan grows with each success, and shrinks when one takes too long.
static void choose_target(tsw_subsolver *subsolver) {
    const tsw_incumbent *incumbent = &subsolver->incumbent;
    uint64_t low = tsw_incumbent_goal(incumbent);
    uint64_t gap = incumbent->arena - low, granule = subsolver->model->granule;
    if (subsolver->method == TSW_AT_GOAL) {
        // Once the first bound has been refuted, the next byte up is no likelier than any other.
        bool refuted = incumbent->bound > subsolver->model->bound;
        if (subsolver->target >= low && subsolver->target < incumbent->arena) return;
        subsolver->target = low;
        if (incumbent->capacity) return;
        if (refuted) subsolver->target += gap / 2 / granule * granule;
        // The last bytes of padding depend on what lies at the very top, so they are left for last.
        uint64_t whole = tsw_round_up(subsolver->target, subsolver->model->grain);
        if (whole < incumbent->arena) subsolver->target = whole;
        return;
    }
    bool met = subsolver->target >= incumbent->arena || subsolver->target < low;
    if (!met && subsolver->meter.steps < subsolver->retarget_at) return;
    if (!subsolver->stride) {
        subsolver->stride = gap / 2;
        subsolver->tenure = 8000 * (uint64_t)subsolver->core_count;
    }
    subsolver->stride = met ? subsolver->stride + subsolver->stride / 2 : subsolver->stride / 2;
    if (!met) subsolver->tenure += subsolver->tenure / 4;
    subsolver->stride = TSW_MIN(TSW_MAX(subsolver->stride, gap / 64 + 1), gap / 2 + 1);
    subsolver->target = TSW_MAX((incumbent->arena - subsolver->stride) / granule * granule, low);
    subsolver->retarget_at = subsolver->meter.steps + subsolver->tenure;
}

static tsw_outcome search_core(tsw_subsolver *subsolver) {
    const tsw_packing *model = subsolver->model;
    if (!subsolver->search) {
        grow_core(subsolver);
        return subsolver->search ? TSW_PAUSED : TSW_OUT_OF_MEMORY;
    }
    choose_target(subsolver);
    tsw_outcome outcome = tsw_search_run(subsolver->search, subsolver->target, &subsolver->meter,
                                         subsolver->packer.offsets);
    // The smallest arena is a multiple of the granule.
    if (outcome == TSW_EXHAUSTED)
        subsolver->incumbent.bound = tsw_round_up(subsolver->target + 1, model->granule);
    if (outcome != TSW_FOUND) return outcome;
    if (subsolver->core_count < model->item_count) {
        outcome =
            tsw_packer_run(&subsolver->packer, subsolver->core, TSW_MOST_BYTES, &subsolver->meter);
        if (outcome != TSW_FOUND) return outcome;
        if (subsolver->packer.arena > subsolver->target) grow_core(subsolver);
        if (!subsolver->search) return TSW_OUT_OF_MEMORY;
    }
    offer(subsolver);
    return TSW_FOUND;
}

// Goes on from the best plan, whoever found it, in short strides.
static tsw_outcome eject_and_insert(tsw_subsolver *subsolver) {
    const tsw_packing *model = subsolver->model;
    uint64_t *offsets = subsolver->packer.offsets;
    if (!subsolver->ejection || subsolver->shared->arena < subsolver->own_arena) {
        memcpy(offsets, subsolver->shared->offsets, model->item_count * sizeof *offsets);
        subsolver->own_arena = subsolver->shared->arena;
        tsw_ejection_destroy(subsolver->ejection);
        subsolver->ejection = tsw_ejection_create(model, offsets, tsw_random(&subsolver->random),
                                                  subsolver->allocator);
        if (!subsolver->ejection) return TSW_OUT_OF_MEMORY;
    }
    uint64_t arena = subsolver->own_arena, gap = arena - tsw_incumbent_goal(&subsolver->incumbent);
    uint64_t target = arena - TSW_MIN(gap, 1 + gap / 32 + arena / 1024);
    tsw_outcome outcome = tsw_ejection_step(subsolver->ejection, target, &subsolver->meter);
    if (outcome != TSW_FOUND) return outcome;
    offer(subsolver);
    subsolver->own_arena = subsolver->incumbent.arena;
    return TSW_FOUND;
}

// Makes the items more urgent that are alive where the last skyline stood highest.
static tsw_outcome boost(tsw_subsolver *subsolver) {
    const tsw_packing *model = subsolver->model;
    const tsw_item *items = model->items;
    uint32_t count = model->item_count;
    if (!subsolver->boosts)
        subsolver->boosts =
            TSW_NEW(subsolver->allocator, uint32_t, count + model->section_count + 1);
    if (!subsolver->boosts) return TSW_OUT_OF_MEMORY;
    uint64_t *offsets = subsolver->packer.offsets, goal = tsw_incumbent_goal(&subsolver->incumbent);
    tsw_outcome outcome = tsw_skyline_pack(model, subsolver->boosts, subsolver->allocator,
                                           &subsolver->meter, offsets);
    subsolver->finished = outcome == TSW_EXHAUSTED;
    if (outcome != TSW_FOUND) return outcome;
    uint64_t high = subsolver->incumbent.arena - (subsolver->incumbent.arena - goal) / 8;
    offer(subsolver);
    uint32_t *tall_before = subsolver->boosts + count; // Tall items that start before each section.
    memset(tall_before, 0, (model->section_count + 1) * sizeof *tall_before);
    for (uint32_t i = 0; i < count; i++)
        tall_before[items[i].first + 1] += offsets[i] + items[i].size > high;
    for (uint32_t s = 0; s < model->section_count; s++) tall_before[s + 1] += tall_before[s];
    for (uint32_t i = 0; i < count; i++) {
        uint32_t tall = tall_before[items[i].last + 1] - tall_before[items[i].first];
        subsolver->boosts[i] -= subsolver->boosts[i] / 16;
        if (tall)
            subsolver->boosts[i] += tsw_random_below(&subsolver->random, 16) + tsw_log2(tall) / 32;
    }
    return TSW_FOUND;
}

static tsw_outcome branch_on_overlap(tsw_subsolver *subsolver) {
    tsw_incumbent *incumbent = &subsolver->incumbent;
    uint64_t target = incumbent->capacity ? incumbent->capacity : incumbent->arena - 1;
    tsw_outcome outcome =
        tsw_disjunctive_step(&subsolver->disjunctive, subsolver->model, target,
                             subsolver->allocator, &subsolver->meter, subsolver->packer.offsets);
    if (outcome == TSW_FOUND) offer(subsolver);
    if (outcome == TSW_EXHAUSTED) incumbent->bound = target + 1;
    return outcome;
}

static bool prepare(tsw_subsolver *subsolver) {
    uint32_t count = subsolver->model->item_count;
    subsolver->incumbent.offsets = TSW_NEW(subsolver->allocator, uint64_t, count);
    subsolver->core = TSW_NEW(subsolver->allocator, bool, count);
    if (!tsw_packer_init(&subsolver->packer, subsolver->model, subsolver->allocator)) return false;
    tsw_packer_sort(&subsolver->packer, TSW_BY_SIZE);
    subsolver->meter.steps += 32 * (uint64_t)count;
    return subsolver->incumbent.offsets && subsolver->core;
}

void tsw_subsolver_run(tsw_subsolver *subsolver) {
    while (!subsolver->waiting && !subsolver->finished && !subsolver->out_of_memory &&
           !tsw_incumbent_is_final(&subsolver->incumbent) &&
           subsolver->meter.steps < subsolver->pause_at && tsw_meter_spend(&subsolver->meter, 16)) {
        tsw_outcome outcome = !subsolver->core
                                  ? (prepare(subsolver) ? TSW_PAUSED : TSW_OUT_OF_MEMORY)
                              : subsolver->method == TSW_EJECTION    ? eject_and_insert(subsolver)
                              : subsolver->method == TSW_BOOST       ? boost(subsolver)
                              : subsolver->method == TSW_DISJUNCTIVE ? branch_on_overlap(subsolver)
                                                                     : search_core(subsolver);
        subsolver->out_of_memory = outcome == TSW_OUT_OF_MEMORY;
    }
}

void tsw_subsolver_release(tsw_subsolver *subsolver) {
    tsw_packer_release(&subsolver->packer);
    tsw_search_destroy(subsolver->search);
    tsw_ejection_destroy(subsolver->ejection);
    tsw_free(subsolver->allocator, subsolver->disjunctive.precedences.items);
    tsw_free(subsolver->allocator, subsolver->incumbent.offsets);
    tsw_free(subsolver->allocator, subsolver->core);
    tsw_free(subsolver->allocator, subsolver->boosts);
}
