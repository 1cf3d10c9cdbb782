#include "plan/search/lane.h"

#include <string.h>

#include "plan/skyline.h"

// Problems with more items than this start with a core of those near the peak.
enum { WHOLE_CORE = 512 };
// A core whose items span more sections than this is too slow to search.
enum { MOST_SPANNED = 1 << 22 };

static void offer(tsw_lane *lane) {
    tsw_standing_offer(&lane->standing, lane->model, lane->packer.offsets);
    lane->meter.steps += lane->model->item_count;
}

// Adds to the core the items that first fit left above the target, and those in the fullest
// sections. What counts as full widens if that keeps happening.
static void grow_core(tsw_lane *lane) {
    const tsw_model *model = lane->model;
    uint32_t count = model->item_count;
    uint32_t margin = TSW_FULL_PRESSURE / 64 << TSW_MIN(lane->growths / 3, 6);
    lane->growths++;
    for (uint32_t i = 0; i < count; i++) {
        const tsw_item *item = &model->items[i];
        bool joins = item->pressure + margin >= TSW_FULL_PRESSURE || !item->period ||
                     (lane->search && lane->packer.offsets[i] + item->size > lane->target);
        lane->core_count += joins && !lane->core[i];
        lane->core[i] |= joins;
    }
    if (count <= WHOLE_CORE || lane->core_count > count / 2) {
        memset(lane->core, true, count);
        lane->core_count = count;
    }
    tsw_search_destroy(lane->search);
    lane->search = tsw_search_create(model, lane->core, tsw_random(&lane->random), lane->allocator);
    lane->meter.steps += 8 * (uint64_t)count + 64 * (uint64_t)lane->core_count;
    lane->finished = lane->search && tsw_search_spanned(lane->search) > MOST_SPANNED;
}

// The stride below the best plan grows with each success, and shrinks when one takes too long.
static void choose_target(tsw_lane *lane) {
    const tsw_standing *standing = &lane->standing;
    uint64_t low = TSW_MAX(tsw_standing_goal(standing), lane->out_of_reach);
    lane->finished = low >= standing->arena;
    if (lane->finished) return;
    uint64_t gap = standing->arena - low, granule = lane->model->granule;
    if (lane->method == TSW_AT_GOAL) {
        // Once the first bound has been refuted, the next byte up is no likelier than any other.
        bool refuted = lane->out_of_reach || standing->bound > lane->model->bound;
        if (lane->target >= low && lane->target < standing->arena) return;
        lane->target = low;
        if (standing->capacity) return;
        if (refuted) lane->target += gap / 2 / granule * granule;
        // The last bytes of padding depend on what lies at the very top, so they are left for last.
        uint64_t whole = tsw_round_up(lane->target, lane->model->grain);
        if (whole < standing->arena) lane->target = whole;
        return;
    }
    bool met = lane->target >= standing->arena || lane->target < low;
    if (!met && lane->meter.steps < lane->retarget_at) return;
    if (!lane->stride) {
        lane->stride = gap / 2;
        lane->tenure = 8000 * (uint64_t)lane->core_count;
    }
    lane->stride = met ? lane->stride + lane->stride / 2 : lane->stride / 2;
    if (!met) lane->tenure += lane->tenure / 4;
    lane->stride = TSW_MIN(TSW_MAX(lane->stride, gap / 64 + 1), gap / 2 + 1);
    lane->target = TSW_MAX((standing->arena - lane->stride) / granule * granule, low);
    lane->retarget_at = lane->meter.steps + lane->tenure;
}

static tsw_outcome search_core(tsw_lane *lane) {
    const tsw_model *model = lane->model;
    if (!lane->search) {
        grow_core(lane);
        return lane->search ? TSW_PAUSED : TSW_OUT_OF_MEMORY;
    }
    choose_target(lane);
    if (lane->finished) return TSW_PAUSED;
    tsw_outcome outcome =
        tsw_search_run(lane->search, lane->target, &lane->meter, lane->packer.offsets);
    if (outcome == TSW_EXHAUSTED) {
        // The smallest arena is a multiple of the granule.
        lane->out_of_reach = tsw_round_up(lane->target + 1, model->granule);
        if (!model->shaped) lane->standing.bound = lane->out_of_reach;
    }
    if (outcome != TSW_FOUND) return outcome;
    if (lane->core_count < model->item_count) {
        outcome = tsw_packer_run(&lane->packer, lane->core, TSW_MOST_BYTES, &lane->meter);
        if (outcome != TSW_FOUND) return outcome;
        if (lane->packer.arena > lane->target) grow_core(lane);
        if (!lane->search) return TSW_OUT_OF_MEMORY;
    }
    offer(lane);
    return TSW_FOUND;
}

static void move_item(tsw_keyed *order, uint32_t from, uint32_t to) {
    tsw_keyed moved = order[from];
    for (; from > to; from--) order[from] = order[from - 1];
    for (; from < to; from++) order[from] = order[from + 1];
    order[to] = moved;
}

// Most often moves an item that ended above the goal to an earlier place, or one that is alive with
// it to any place.
static uint32_t choose_move(tsw_lane *lane, uint32_t *out_to) {
    const tsw_keyed *order = lane->packer.order;
    const tsw_item *items = lane->model->items;
    uint32_t count = lane->model->item_count, from = tsw_random_below(&lane->random, count);
    for (uint32_t tries = tsw_random_below(&lane->random, 4) ? count : 0; tries && !order[from].key;
         tries--)
        from = from ? from - 1 : count - 1;
    bool itself = order[from].key && tsw_random_below(&lane->random, 2);
    *out_to = tsw_random_below(&lane->random, itself ? from + 1 : count);
    const tsw_item *culprit = &items[order[from].index];
    for (uint32_t tries = itself ? 0 : count; tries; tries--) {
        uint32_t place = tsw_random_below(&lane->random, count);
        const tsw_item *item = &items[order[place].index];
        if (item->first <= culprit->last && culprit->first <= item->last) return place;
    }
    return from;
}

// Moves one item in the order, and keeps the move unless it leaves more bytes above the goal.
static tsw_outcome reorder(tsw_lane *lane) {
    const tsw_model *model = lane->model;
    tsw_keyed *order = lane->packer.order; // Each key says whether that item ends above the goal.
    uint32_t count = model->item_count, to, from = choose_move(lane, &to);
    uint64_t goal = tsw_standing_goal(&lane->standing);
    move_item(order, from, to);
    tsw_outcome outcome = tsw_packer_run(&lane->packer, NULL, TSW_MOST_BYTES, &lane->meter);
    uint64_t excess = outcome == TSW_FOUND ? 0 : UINT64_MAX;
    if (outcome == TSW_FOUND) offer(lane);
    for (uint32_t i = 0; outcome == TSW_FOUND && i < count; i++) {
        uint64_t end = lane->packer.offsets[i] + model->items[i].size;
        if (end > goal) excess += (end - goal) / count + 1;
    }
    if (lane->excess && excess > lane->excess) {
        move_item(order, to, from);
        // Lowering the bar lets the order drift out of a dead end.
        lane->excess += lane->excess / 16 + 1;
    } else if (outcome == TSW_FOUND) {
        lane->excess = excess;
        for (uint32_t i = 0; i < count; i++)
            order[i].key =
                lane->packer.offsets[order[i].index] + model->items[order[i].index].size > goal;
    }
    return outcome;
}

// Makes the items more urgent that are alive where the last skyline stood highest.
static tsw_outcome boost(tsw_lane *lane) {
    const tsw_model *model = lane->model;
    const tsw_item *items = model->items;
    uint32_t count = model->item_count;
    if (!lane->boosts)
        lane->boosts = TSW_NEW(lane->allocator, uint32_t, count + model->section_count + 1);
    if (!lane->boosts) return TSW_OUT_OF_MEMORY;
    uint64_t *offsets = lane->packer.offsets, goal = tsw_standing_goal(&lane->standing);
    tsw_outcome outcome =
        tsw_skyline_pack(model, lane->boosts, lane->allocator, &lane->meter, offsets);
    lane->finished = outcome == TSW_EXHAUSTED;
    if (outcome != TSW_FOUND) return outcome;
    uint64_t high = lane->standing.arena - (lane->standing.arena - goal) / 8;
    offer(lane);
    uint32_t *tall_before = lane->boosts + count; // Tall items that start before each section.
    memset(tall_before, 0, (model->section_count + 1) * sizeof *tall_before);
    for (uint32_t i = 0; i < count; i++)
        tall_before[items[i].first + 1] += offsets[i] + items[i].size > high;
    for (uint32_t s = 0; s < model->section_count; s++) tall_before[s + 1] += tall_before[s];
    for (uint32_t i = 0; i < count; i++) {
        uint32_t tall = tall_before[items[i].last + 1] - tall_before[items[i].first];
        lane->boosts[i] -= lane->boosts[i] / 16;
        if (tall) lane->boosts[i] += tsw_random_below(&lane->random, 16) + tsw_log2(tall) / 32;
    }
    return TSW_FOUND;
}

static tsw_outcome untangle(tsw_lane *lane) {
    tsw_standing *standing = &lane->standing;
    uint64_t target = standing->capacity ? standing->capacity : standing->arena - 1;
    tsw_outcome outcome = tsw_untangle(&lane->untangler, lane->model, target, lane->allocator,
                                       &lane->meter, lane->packer.offsets);
    if (outcome == TSW_FOUND) offer(lane);
    if (outcome == TSW_EXHAUSTED) standing->bound = target + 1;
    return outcome;
}

static bool prepare(tsw_lane *lane) {
    uint32_t count = lane->model->item_count;
    lane->standing.offsets = TSW_NEW(lane->allocator, uint64_t, count);
    lane->core = TSW_NEW(lane->allocator, bool, count);
    if (!tsw_packer_init(&lane->packer, lane->model, lane->allocator)) return false;
    tsw_packer_sort(&lane->packer, TSW_BY_SIZE);
    lane->meter.steps += 32 * (uint64_t)count;
    return lane->standing.offsets && lane->core;
}

void tsw_lane_run(tsw_lane *lane) {
    while (!lane->waiting && !lane->finished && !lane->out_of_memory &&
           !tsw_standing_is_final(&lane->standing) && lane->meter.steps < lane->pause_at &&
           tsw_meter_spend(&lane->meter, 16)) {
        tsw_outcome outcome = !lane->core ? (prepare(lane) ? TSW_PAUSED : TSW_OUT_OF_MEMORY)
                              : lane->method == TSW_REORDER  ? reorder(lane)
                              : lane->method == TSW_BOOST    ? boost(lane)
                              : lane->method == TSW_UNTANGLE ? untangle(lane)
                                                             : search_core(lane);
        lane->out_of_memory = outcome == TSW_OUT_OF_MEMORY;
    }
}

void tsw_lane_release(tsw_lane *lane) {
    tsw_packer_release(&lane->packer);
    tsw_search_destroy(lane->search);
    tsw_free(lane->allocator, lane->untangler.rulings.items);
    tsw_free(lane->allocator, lane->standing.offsets);
    tsw_free(lane->allocator, lane->core);
    tsw_free(lane->allocator, lane->boosts);
}
