// What happens between descents. A restart usually keeps most of what was placed, and takes out
// only the boxes around the latest conflict and those above them. It also draws a new order of
// preference, and may merge boxes together into larger ones. Only a descent that
// starts from nothing, with nothing merged and no holdback, can prove that no plan exists.
#include "plan/search/restart.h"

#include <string.h>

#include "plan/search/descent.h"
#include "plan/sort.h"

enum {
    LEAST_WEIGHT = 16,
    PATIENCE = 16, // Failures before a restart.
    REACH = 24,    // How many sections beyond a conflict a restart may clear.
    ALWAYS = 16,   // Odds are out of this.
    MOST_MERGE_STEPS = 1 << 22,
};

// Some boxes, placed.
typedef struct layout {
    tsw_keyed *boxes; // Keyed by offset. Each comes after all that lie beneath it.
    uint32_t count;
    uint64_t area;
    tsw_section_range conflict; // Where the descent that made it failed,
    uint64_t conflict_floor;    // and just above what height. Zero if it did not fail.
} layout;

struct tsw_search {
    tsw_descent descent;
    tsw_region region;
    const tsw_model *model;
    layout kept, best;
    uint64_t record;  // The largest area since starting from nothing.
    uint32_t stalled; // Restarts since that record.
    uint32_t cycles, luby;
    uint64_t descents, next_proof;
    uint32_t *merged; // Boxes that have a host, in the order in which they got it.
    uint32_t merged_count;
    uint64_t random;
};

// Numbers the sections anew for the chosen items alone, and lists the boxes in order.
static void make_boxes(tsw_search *search, const bool *chosen, uint32_t *marks, tsw_keyed *keys) {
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
        keys[d->box_count++] = (tsw_keyed){~(length << 16 | tsw_log2(item->size)), i};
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
    tsw_sort(keys, keys + d->box_count, d->box_count);
    for (uint32_t i = 0; i < d->box_count; i++) {
        const tsw_item *item = &model->items[keys[i].index];
        keys[i].key = (uint64_t)marks[item->first] << 32 | marks[item->last];
    }
    tsw_sort(keys, keys + d->box_count, d->box_count);
}

static bool allocate(tsw_search *search, const tsw_keyed *keys) {
    tsw_descent *d = &search->descent;
    tsw_region *region = &search->region;
    uint32_t count = d->box_count, sections = d->section_count + 1;
    d->failure_mask = (uint32_t)TSW_MIN(UINT32_MAX >> __builtin_clz(count), 511) * 32 + 31;
    d->boxes = tsw_region_alloc(region, count, sizeof *d->boxes);
    d->sections = tsw_region_alloc(region, sections, sizeof *d->sections);
    d->solid = tsw_region_alloc(region, sections, 1);
    d->scores = tsw_region_alloc(region, 2 * sections + count / 64 + 1, sizeof *d->scores);
    d->inside = tsw_region_alloc(region, 3 * count, sizeof *d->inside);
    d->failures = tsw_region_alloc(region, d->failure_mask + 1, sizeof *d->failures);
    search->best.boxes = tsw_region_alloc(region, 3 * count, sizeof(tsw_keyed));
    if (!search->best.boxes || !d->boxes || !d->sections || !d->solid || !d->scores || !d->inside ||
        !d->failures)
        return false;
    d->unplaced = d->scores + 2 * sections;
    d->pins = d->inside + count;
    search->merged = d->pins + count;
    search->kept.boxes = search->best.boxes + count;
    d->uniform = true;
    for (uint32_t i = 0; i < count; i++) {
        const tsw_item *item = &search->model->items[keys[i].index];
        d->boxes[i] = (tsw_box){.item = item,
                                .first = (uint32_t)(keys[i].key >> 32),
                                .own_last = (uint32_t)keys[i].key};
        d->sections[d->boxes[i].first + 1].first_box++;
        d->uniform &= item->period == search->model->grain && !item->least;
        if (!item->period) d->pins[d->pin_count++] = i;
    }
    for (uint32_t at = 1; at < sections; at++)
        d->sections[at].first_box += d->sections[at - 1].first_box;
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
        search->cycles = search->luby = 1;
    }
    if (ready) make_boxes(search, chosen, marks, keys);
    ready = ready && allocate(search, keys);
    tsw_free(allocator, marks);
    tsw_free(allocator, keys);
    if (ready) return search;
    tsw_search_destroy(search);
    return NULL;
}

uint64_t tsw_search_spanned(const tsw_search *search) {
    const tsw_descent *d = &search->descent;
    uint64_t spanned = 0;
    for (uint32_t i = 0; i < d->box_count; i++)
        spanned += d->boxes[i].own_last - d->boxes[i].first + 1;
    return spanned;
}

void tsw_search_destroy(tsw_search *search) {
    if (!search) return;
    const tsw_allocator *allocator = search->descent.allocator;
    tsw_free(allocator, search->descent.decisions.items);
    tsw_free(allocator, search->descent.untried.items);
    tsw_free(allocator, search->descent.trail.items);
    tsw_region_release(&search->region);
    tsw_free(allocator, search);
}

static uint64_t padded_size(const tsw_search *search, const tsw_box *box) {
    return tsw_round_up(box->item->size, search->model->grain);
}

static uint64_t random_height(tsw_search *search, uint64_t limit) {
    return in_4096ths(limit, tsw_random_below(&search->random, 4096));
}

static uint64_t area_of(const tsw_descent *d, const tsw_box *box) {
    uint64_t share = share_of_ceiling(d, box->item->size, 24);
    return (share + 1) * (box->own_last - box->first + 1);
}

// Rebuilds the floor from the kept boxes, less those above a random height where the last descent
// failed or where they overrun a smaller capacity, and less all that lie above those.
static void rebuild_floor(tsw_search *search) {
    tsw_descent *d = &search->descent;
    layout *kept = &search->kept;
    uint64_t cut = random_height(search, kept->conflict_floor);

    uint32_t reach = tsw_random_below(&search->random, REACH);
    for (uint32_t at = 0; at <= d->section_count; at++) {
        tsw_section *s = &d->sections[at];
        // `inside` holds the height above which boxes come out.
        s->inside = s->need > d->ceiling && !search->record ? random_height(search, d->ceiling)
                                                            : d->ceiling;
        if (kept->conflict_floor && at + reach >= kept->conflict.first &&
            at <= kept->conflict.last + reach)
            s->inside = cut;
        s->floor = s->need = s->closing = s->opening = 0;
        s->weight = LEAST_WEIGHT + s->weight - TSW_MIN(s->weight, LEAST_WEIGHT + s->weight / 16);
    }
    memset(d->solid, 1, d->section_count);
    memset(d->unplaced, 0xFF, (d->box_count / 64 + 1) * sizeof *d->unplaced);
    uint32_t count = kept->count;
    kept->area = kept->count = 0;
    for (uint32_t i = 0; i < count; i++) {
        tsw_keyed placed = kept->boxes[i];
        tsw_box *box = &d->boxes[placed.index];
        tsw_section *first = d->sections + box->first, *last = d->sections + box->own_last, *s;
        uint64_t top = placed.key + padded_size(search, box);
        bool stays = placed.key + box->item->size <= d->capacity;
        for (s = first; s <= last; s++) stays &= top <= s->inside;
        for (s = first; s <= last; s++) *(stays ? &s->floor : &s->inside) = stays ? top : 0;
        d->work += 8 + box->own_last - box->first;
        if (!stays) continue;
        box->offset = placed.key;
        kept->boxes[kept->count++] = placed;
        kept->area += area_of(d, box);
        flip_unplaced(d, placed.index);
    }
}

// Merges `part` on top of `host` if they have the same sections, or after it if they have the same
// size and `part` starts where `host` ends.
static bool try_merge(tsw_search *search, uint32_t host, uint32_t part, uint32_t chain_odds) {
    tsw_descent *d = &search->descent;
    tsw_box *a = &d->boxes[host], *b = &d->boxes[part];
    bool on_top = a->first == b->first;
    if (on_top ? a->last != b->last || b->highest < a->size : a->size != b->size) return false;
    if (host == part || !is_unplaced(d, part) || b->item->period != search->model->grain ||
        (!on_top && tsw_random_below(&search->random, ALWAYS) >= chain_odds))
        return false;
    b->host = host;
    b->offset = on_top ? a->size : 0;
    a->highest = TSW_MIN(a->highest, b->highest - b->offset);
    a->size = b->offset + b->size;
    a->last = b->last;
    a->urgency += on_top ? 0 : b->urgency;
    flip_unplaced(d, part);
    search->merged[search->merged_count++] = part;
    return true;
}

// Goes backwards through the sections, so that what follows a box is already whole.
static void merge_boxes(tsw_search *search, uint32_t chain_odds) {
    tsw_descent *d = &search->descent;
    uint64_t most_work = d->work + MOST_MERGE_STEPS;
    for (const tsw_section *s = d->sections + d->section_count; s-- > d->sections;) {
        for (uint32_t i = s->first_box; i < s[1].first_box; i++) {
            if (!is_unplaced(d, i) || d->boxes[i].item->period != search->model->grain) continue;
            for (bool chained = true; chained && d->work < most_work;) {
                for (uint32_t j = s->first_box; j < s[1].first_box; j++) try_merge(search, i, j, 0);
                d->work += 2 * (s[1].first_box - s->first_box) + 8;
                const tsw_section *after = d->sections + d->boxes[i].last + 1;
                uint32_t end = after < d->sections + d->section_count ? after[1].first_box : 0;
                chained = false;
                for (uint32_t j = after->first_box; j < end && !chained; j++, d->work++)
                    chained = try_merge(search, i, j, chain_odds);
            }
        }
    }
}

// Sizes, merges and ranks the unplaced boxes.
static void prepare_boxes(tsw_search *search, bool may_merge) {
    tsw_descent *d = &search->descent;
    for (tsw_box *box = d->boxes; box < d->boxes + d->box_count; box++) {
        box->size = padded_size(search, box);
        box->highest = d->capacity - box->item->size;
        box->last = box->own_last;
        box->urgency = box->item->last - box->item->first + 1; // Its length, for now.
    }
    search->merged_count = 0;
    // A first descent merges all that it can. Later ones vary, in case that was the mistake.
    static const uint8_t chain_odds[] = {ALWAYS, ALWAYS, ALWAYS, ALWAYS - 2, ALWAYS - 2, 0, 0};
    uint32_t style =
        search->descents ? tsw_random_below(&search->random, sizeof chain_odds + 1) : 0;
    if (may_merge && style < sizeof chain_odds) merge_boxes(search, chain_odds[style]);
    uint32_t size_weight = tsw_random_below(&search->random, 160);
    uint32_t pressure_weight =
        tsw_random_below(&search->random, 2) * tsw_random_below(&search->random, 40);
    for (uint32_t i = 0; i < d->box_count; i++) {
        if (!is_unplaced(d, i)) continue;
        tsw_box *box = &d->boxes[i];
        const tsw_item *item = box->item;
        box->hash = tsw_mix(tsw_mix(tsw_mix(box->highest) + item->least) + item->period);
        box->hash =
            tsw_mix(tsw_mix(box->hash + box->size) + ((uint64_t)box->first << 32 | box->last));
        box->urgency = 1 + tsw_log2(box->urgency) + tsw_log2(box->size) * size_weight / 256 +
                       item->pressure * pressure_weight / TSW_LOG2_ONE +
                       tsw_random_below(&search->random, TSW_LOG2_ONE / 3);
        d->sections[box->first].opening += box->hash;
        d->sections[box->first].need += box->size;
        d->sections[box->last].closing += box->size;
        d->work += 24;
    }
    uint64_t load = 0;
    for (tsw_section *s = d->sections; s < d->sections + d->section_count; s++) {
        load += s->need;
        s->need = s->floor + load;
        load -= s->closing;
    }
    d->work += 4 * ((uint64_t)d->section_count + d->box_count);
}

// Adds what the descent placed to the kept boxes, each on its own again.
static void keep_placed(tsw_search *search) {
    tsw_descent *d = &search->descent;
    layout *kept = &search->kept;
    tsw_keyed *placed = kept->boxes + kept->count;
    uint32_t count = 0;
    for (size_t i = 0; i < d->decisions.count; i++) {
        uint32_t index = d->decisions.items[i].box;
        if (index != TSW_NO_ID) placed[count++] = (tsw_keyed){d->boxes[index].offset, index};
    }
    for (uint32_t i = search->merged_count; i--;) {
        uint32_t index = search->merged[i];
        tsw_box *box = &d->boxes[index];
        if (is_unplaced(d, box->host))
            flip_unplaced(d, index);
        else
            placed[count++] = (tsw_keyed){box->offset += d->boxes[box->host].offset, index};
    }
    tsw_sort(placed, placed + count, count);
    for (uint32_t i = 0; i < count; i++) kept->area += area_of(d, &d->boxes[placed[i].index]);
    kept->count += count;
    kept->conflict = d->conflict;
    kept->conflict_floor = d->conflict_floor + 1;
    d->work += 16 * (uint64_t)count;
}

static void copy_layout(layout *to, const layout *from) {
    tsw_keyed *boxes = memcpy(to->boxes, from->boxes, from->count * sizeof *boxes);
    *to = *from;
    to->boxes = boxes;
}

// Goes on from the layout that places the most, but lowers that bar a little at each miss.
static void choose_layout(tsw_search *search) {
    layout *kept = &search->kept, *best = &search->best;
    search->stalled = kept->area > search->record ? 0 : search->stalled + 1;
    search->record = TSW_MAX(search->record, kept->area);
    if (kept->area >= best->area) {
        copy_layout(best, kept);
    } else {
        best->area -= best->area / 64;
        copy_layout(kept, best);
    }
}

// Starts from nothing after a run of restarts that set no record. The runs allowed follow Luby's
// sequence 1, 1, 2, 1, 1, 2, 4, ..., here by Knuth's doubling.
// Returns whether to try for a proof, which it does ever more rarely and for ever longer.
static bool start_over(tsw_search *search) {
    bool wraps = (search->cycles & -search->cycles) == search->luby;
    search->cycles += wraps;
    search->luby = wraps ? 1 : 2 * search->luby;
    search->record = search->best.area = search->stalled = search->kept.count = 0;
    if (search->descents < search->next_proof) return false;
    search->next_proof = search->descents + search->descents / 2;
    return true;
}

tsw_outcome tsw_search_run(tsw_search *search, uint64_t capacity, tsw_meter *meter,
                           uint64_t *offsets) {
    tsw_descent *d = &search->descent;
    const tsw_model *model = search->model;
    capacity -= capacity % model->granule;
    if (capacity != d->capacity) search->record = search->best.area = search->stalled = 0;
    d->capacity = capacity;
    d->ceiling = tsw_round_up(capacity, model->grain);
    uint64_t stall_limit = (uint64_t)(24 + d->box_count / 32) * search->luby;
    bool proving = search->stalled > stall_limit && start_over(search);
    rebuild_floor(search);
    prepare_boxes(search, !proving);
    for (uint32_t at = 0; at < d->section_count; at++)
        if (d->sections[at].need - d->sections[at].floor > d->ceiling) return TSW_EXHAUSTED;
    // Between half and all of the room above the bound is released only as the floor rises.
    uint32_t spare = share_of_ceiling(d, d->ceiling - TSW_MIN(model->bound, d->ceiling), 16);
    d->holdback = proving ? 0
                          : spare * (2048 + tsw_random_below(&search->random, 2048)) /
                                share_of_ceiling(d, d->ceiling, 16);
    bool complete = !search->kept.count && !search->merged_count && !d->holdback;

    // The fewer the boxes, the likelier a proof.
    uint64_t patience = PATIENCE + (proving ? search->descents * 256 / (d->box_count + 16) : 0);
    search->descents++;
    tsw_outcome outcome = tsw_descend(d, patience, meter);
    keep_placed(search);
    meter->steps += d->work;
    d->work = 0;
    if (outcome == TSW_FOUND) {
        search->kept.conflict_floor = 0;
        for (uint32_t i = 0; i < d->box_count; i++)
            offsets[d->boxes[i].item - model->items] = d->boxes[i].offset;
        return TSW_FOUND;
    }
    choose_layout(search);
    return outcome == TSW_EXHAUSTED && !complete ? TSW_PAUSED : outcome;
}
