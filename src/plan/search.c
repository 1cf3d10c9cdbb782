// What happens between descents. A restart usually keeps most of what was placed, and takes out
// only the bricks around the latest conflict and those above them. It also draws a new order of
// preference, and may stack bricks that have the same sections into one. Only a descent that
// starts from nothing, with nothing stacked, can prove that no plan exists.
#include "plan/search.h"

#include <string.h>

#include "plan/descent.h"
#include "plan/sort.h"

enum { LEAST_BLAME = 16, PATIENCE = 30 };

struct tsw_search {
    tsw_descent descent;
    tsw_region region;
    const tsw_model *model;
    uint32_t *kept; // Placed bricks, each after all that lie beneath it.
    uint32_t kept_count;
    uint32_t restarts, luby; // Luby's sequence 1, 1, 2, 1, 1, 2, 4, ... by Knuth's doubling.
    uint32_t plain_runs;     // Of the coming descents, how many stack nothing.
    uint64_t random;
};

static uint32_t random_below(tsw_search *search, uint32_t limit) {
    return (uint32_t)((tsw_random(&search->random) >> 32) * limit >> 32);
}

// Numbers the sections anew for the chosen items alone, and lists the bricks in order.
static void make_bricks(tsw_search *search, const bool *chosen, uint32_t *marks, tsw_keyed *keys) {
    enum { STARTS = 1, ENDS = 2 };
    const tsw_model *model = search->model;
    tsw_descent *d = &search->descent;
    for (uint32_t i = 0; i < model->item_count; i++) {
        if (!chosen[i]) continue;
        const tsw_item *item = &model->items[i];
        marks[item->first] |= STARTS;
        marks[item->last] |= ENDS;
        // In a stack, the item that really lasts longest lies lowest.
        uint64_t length = item->last - item->first;
        keys[d->brick_count++] = (tsw_keyed){~(length << 16 | tsw_log2(item->size)), i};
    }
    bool ended = false;
    for (uint32_t at = 0; at < model->section_count; at++) {
        if (ended && marks[at] & STARTS) {
            d->section_count++;
            ended = false;
        }
        ended |= marks[at] >= ENDS;
        marks[at] = d->section_count;
    }
    d->section_count++;
    tsw_sort(keys, keys + d->brick_count, d->brick_count);
    for (uint32_t i = 0; i < d->brick_count; i++) {
        const tsw_item *item = &model->items[keys[i].index];
        keys[i].key = (uint64_t)marks[item->first] << 32 | marks[item->last];
    }
    tsw_sort(keys, keys + d->brick_count, d->brick_count);
}

static bool allocate(tsw_search *search, const tsw_keyed *keys) {
    tsw_descent *d = &search->descent;
    tsw_region *region = &search->region;
    uint32_t count = d->brick_count, sections = d->section_count + 1;
    d->failure_mask = (uint32_t)TSW_MIN(UINT32_MAX >> __builtin_clz(count), 1023) * 16 + 15;
    d->bricks = tsw_region_alloc(region, count, sizeof *d->bricks);
    d->sections = tsw_region_alloc(region, sections, sizeof *d->sections);
    d->solid = tsw_region_alloc(region, sections, 1);
    d->scores = tsw_region_alloc(region, 2 * sections + count / 64 + 1, sizeof *d->scores);
    d->inside = tsw_region_alloc(region, 3 * count, sizeof *d->inside);
    d->failures = tsw_region_alloc(region, d->failure_mask + 1, sizeof *d->failures);
    if (!d->bricks || !d->sections || !d->solid || !d->scores || !d->inside || !d->failures)
        return false;
    d->unplaced = d->scores + 2 * sections;
    d->pins = d->inside + count;
    search->kept = d->pins + count;
    d->uniform = true;
    for (uint32_t i = 0; i < count; i++) {
        const tsw_item *item = &search->model->items[keys[i].index];
        d->bricks[i] = (tsw_brick){
            .item = item, .first = (uint32_t)(keys[i].key >> 32), .last = (uint32_t)keys[i].key};
        d->sections[d->bricks[i].first + 1].first_brick++;
        d->uniform &= item->period == search->model->grain && !item->least;
        if (!item->period) d->pins[d->pin_count++] = i;
    }
    for (uint32_t at = 1; at < sections; at++)
        d->sections[at].first_brick += d->sections[at - 1].first_brick;
    return true;
}

tsw_search *tsw_search_create(const tsw_model *model, const bool *chosen, uint64_t seed,
                              const tsw_allocator *allocator) {
    tsw_search *search = TSW_NEW(allocator, tsw_search, 1);
    uint32_t *marks = TSW_NEW(allocator, uint32_t, model->section_count);
    tsw_keyed *keys = TSW_NEW(allocator, tsw_keyed, 2 * model->item_count);
    bool ready = search && marks && keys;
    if (search) {
        search->descent.allocator = allocator;
        search->region.allocator = tsw_allocator_keep(allocator);
        search->model = model;
        search->random = seed;
        search->restarts = search->luby = 1;
    }
    if (ready) make_bricks(search, chosen, marks, keys);
    ready = ready && allocate(search, keys);
    tsw_free(allocator, marks);
    tsw_free(allocator, keys);
    if (ready) return search;
    tsw_search_destroy(search);
    return NULL;
}

void tsw_search_destroy(tsw_search *search) {
    if (!search) return;
    const tsw_allocator *allocator = search->descent.allocator;
    tsw_free(allocator, search->descent.choices.items);
    tsw_free(allocator, search->descent.untried.items);
    tsw_free(allocator, search->descent.trail.items);
    tsw_region_release(&search->region);
    tsw_free(allocator, search);
}

static uint64_t padded_size(const tsw_search *search, const tsw_brick *brick) {
    return tsw_round_up(brick->item->size, search->model->grain);
}

static uint64_t random_height(tsw_search *search, uint64_t limit) {
    return limit / 256 * random_below(search, 256);
}

// Rebuilds the floor from the kept bricks, less those above a random height where the last descent
// failed or where they overrun a smaller capacity, and less all that lie above those.
static void rebuild_floor(tsw_search *search) {
    tsw_descent *d = &search->descent;
    uint64_t cut = random_height(search, d->conflict_floor);
    for (uint32_t at = 0; at <= d->section_count; at++) {
        tsw_section *s = &d->sections[at];
        // `inside` holds the height above which bricks come out.
        s->inside = s->need > d->ceiling ? random_height(search, d->ceiling) : UINT64_MAX;
        if (at >= d->conflict.first && at <= d->conflict.last) s->inside = cut;
        s->floor = s->need = s->closing = s->opening = 0;
        s->blame = LEAST_BLAME + s->blame - TSW_MIN(s->blame, LEAST_BLAME + s->blame / 4);
    }
    memset(d->solid, 1, d->section_count);
    memset(d->unplaced, 0xFF, (d->brick_count / 64 + 1) * sizeof *d->unplaced);
    uint32_t count = 0;
    for (uint32_t i = 0; i < search->kept_count; i++) {
        uint32_t index = search->kept[i];
        const tsw_brick *brick = &d->bricks[index];
        tsw_section *first = d->sections + brick->first, *last = d->sections + brick->last, *s;
        uint64_t top = brick->offset + padded_size(search, brick);
        bool stays = brick->offset + brick->item->size <= d->capacity;
        for (s = first; s <= last; s++) stays &= top <= s->inside;
        for (s = first; s <= last; s++) *(stays ? &s->floor : &s->inside) = stays ? top : 0;
        d->work += 8 + brick->last - brick->first;
        if (!stays) continue;
        search->kept[count++] = index;
        d->unplaced[index / 64] ^= UINT64_C(1) << index % 64;
    }
    search->kept_count = count;
}

static bool is_unplaced(const tsw_descent *d, uint32_t index) {
    return d->unplaced[index / 64] >> index % 64 & 1;
}

static bool can_stack(const tsw_brick *lower, const tsw_brick *upper, uint64_t grain) {
    return lower->first == upper->first && lower->last == upper->last &&
           lower->item->period == grain && upper->item->period == grain;
}

// Sizes and ranks the unplaced bricks. Returns whether it stacked any.
static bool prepare_bricks(tsw_search *search, bool may_stack) {
    tsw_descent *d = &search->descent;
    uint32_t size_weight = random_below(search, 256);
    uint32_t pressure_weight = random_below(search, 2) * random_below(search, 40);
    bool stacked = false;
    for (uint32_t i = 0; i < d->brick_count; i++) {
        if (!is_unplaced(d, i)) continue;
        tsw_brick *brick = &d->bricks[i], *top = brick;
        const tsw_item *item = brick->item;
        brick->size = 0;
        for (; may_stack && i + 1 < d->brick_count && is_unplaced(d, i + 1) &&
               can_stack(top, top + 1, search->model->grain) &&
               brick->size + padded_size(search, top) <= d->capacity - top[1].item->size;
             top++) {
            i++;
            d->unplaced[i / 64] ^= UINT64_C(1) << i % 64;
            brick->size += padded_size(search, top);
            stacked = top->carries_next = true;
        }
        top->carries_next = false;
        uint64_t extent = brick->size + top->item->size;
        brick->size += padded_size(search, top);
        brick->highest = d->capacity - extent;
        brick->hash = tsw_mix(tsw_mix(tsw_mix(extent) + item->least) + item->period);
        brick->hash = tsw_mix(brick->hash + ((uint64_t)brick->first << 32 | brick->last));
        brick->urgency =
            1 + tsw_log2(item->last - item->first + 1) + tsw_log2(extent) * size_weight / 256 +
            item->pressure * pressure_weight / TSW_LOG2_ONE + random_below(search, TSW_LOG2_ONE);
        d->sections[brick->first].opening += brick->hash;
        d->sections[brick->first].need += brick->size;
        d->sections[brick->last].closing += brick->size;
        d->work += 24;
    }
    uint64_t load = 0;
    for (tsw_section *s = d->sections; s < d->sections + d->section_count; s++) {
        load += s->need;
        s->need = s->floor + load;
        load -= s->closing;
    }
    d->work += 4 * (uint64_t)d->section_count + d->brick_count;
    return stacked;
}

static void keep_placed(tsw_search *search) {
    tsw_descent *d = &search->descent;
    for (size_t i = 0; i < d->choices.count; i++) {
        uint32_t index = d->choices.items[i].brick;
        if (index == TSW_NO_ID) continue;
        for (tsw_brick *brick = &d->bricks[index]; brick->carries_next; brick++) {
            brick[1].offset = brick->offset + padded_size(search, brick);
            search->kept[search->kept_count++] = index++;
        }
        search->kept[search->kept_count++] = index;
    }
}

tsw_outcome tsw_search_run(tsw_search *search, uint64_t capacity, tsw_meter *meter,
                           uint64_t *offsets) {
    tsw_descent *d = &search->descent;
    const tsw_model *model = search->model;
    d->capacity = capacity - capacity % model->granule;
    d->ceiling = tsw_round_up(d->capacity, model->grain);
    if (!random_below(search, 10)) search->kept_count = 0;
    rebuild_floor(search);
    bool fresh = !search->kept_count;
    if (fresh && search->restarts > 1 && !random_below(search, 4)) search->plain_runs = 4;
    bool stacked = prepare_bricks(search, !search->plain_runs);
    search->plain_runs -= search->plain_runs > 0;

    tsw_outcome outcome = tsw_descend(d, (uint64_t)PATIENCE * search->luby, meter);
    bool wraps = (search->restarts & -search->restarts) == search->luby;
    search->restarts += wraps;
    search->luby = wraps ? 1 : 2 * search->luby;
    keep_placed(search);
    if (outcome == TSW_EXHAUSTED && fresh && stacked) search->plain_runs = 16;
    if (outcome == TSW_EXHAUSTED && (!fresh || stacked)) return TSW_PAUSED;
    if (outcome != TSW_FOUND) return outcome;
    d->conflict = (tsw_span){1, 0};
    for (uint32_t i = 0; i < d->brick_count; i++)
        offsets[d->bricks[i].item - model->items] = d->bricks[i].offset;
    return TSW_FOUND;
}
