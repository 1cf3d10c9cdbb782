// What happens between descents. A restart usually keeps most of what was placed, and takes out
// only the boxes around the latest conflict and those above them. It also draws a new order of
// preference, and merges the rest anew. Only a descent that starts from nothing, with nothing
// merged and no holdback, can prove that no plan exists.
#include "plan/search/restart.h"

#include <string.h>

#include "plan/search/anchor.h"
#include "plan/search/merge.h"
#include "plan/sort.h"

enum {
    LEAST_WEIGHT = 16,
    PATIENCE = 16, // The fewest failures before a restart.
    SCARCITY_BONUS = 6 * TSW_LOG2_ONE,
    REACH = 24, // How many sections beyond a conflict a restart may clear.
};

// Some boxes, placed.
typedef struct layout {
    tsw_keyed *boxes; // Keyed by offset. Each comes after all that lie beneath it.
    uint32_t count;
    uint64_t area;
    tsw_section_range conflict; // Where the descent that made it failed,
    uint64_t conflict_floor;    // and just above what height. Zero if it did not fail.
} layout;

// What a restart knows about an item of several pieces.
typedef struct item_state {
    uint64_t offset; // If it is kept.
    uint32_t box;    // The latest in its ring, or TSW_NO_ID.
    bool kept;       // Some piece stays, so the rest are fixed.
    bool evicted;    // No piece may stay.
} item_state;

struct tsw_search {
    tsw_descent descent;
    tsw_region region;
    const tsw_packing *model;
    layout kept, best;
    uint64_t record;  // The largest area since starting from nothing.
    uint32_t stalled; // Restarts since that record.
    uint32_t cycles, luby;
    uint64_t descents, next_proof;
    item_state *items;
    uint64_t random;
};

// Numbers the sections anew for the chosen items alone, and lists their pieces in order.
static void order_pieces(tsw_search *search, const bool *chosen, uint32_t *marks, tsw_keyed *keys) {
    enum { STARTS = 1, ENDS = 2 };
    const tsw_packing *model = search->model;
    tsw_descent *d = &search->descent;
    uint32_t *owners = marks + model->section_count;
    for (uint32_t i = 0, p = 0; p < model->piece_count; p++) {
        i += p == model->items[i].first_piece + model->items[i].piece_count;
        if (!chosen[owners[p] = i]) continue;
        const tsw_piece *piece = &model->pieces[p];
        marks[piece->first] |= STARTS;
        marks[piece->last] |= ENDS;
        // In a stack, the piece that really lasts longest lies lowest.
        uint64_t length = piece->last - piece->first;
        keys[d->box_count++] =
            (tsw_keyed){~(length << 16 | tsw_log2(piece->end - piece->begin)), p};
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
        const tsw_piece *piece = &model->pieces[keys[i].index];
        keys[i].key = (uint64_t)marks[piece->first] << 32 | marks[piece->last];
    }
    tsw_sort(keys, keys + d->box_count, d->box_count);
}

static bool allocate(tsw_search *search, const tsw_keyed *keys, const uint32_t *owners) {
    tsw_descent *d = &search->descent;
    const tsw_packing *model = search->model;
    tsw_region *region = &search->region;
    uint32_t count = d->box_count, sections = d->section_count + 1;
    d->failure_mask = (uint32_t)TSW_MIN(UINT32_MAX >> __builtin_clz(count), 1023) * 8 + 7;
    // The largest come last, since a region doubles after each of them.
    d->solid = tsw_region_alloc(region, sections, 1);
    d->scores = tsw_region_alloc(region, 2 * sections + count / 64 + 1, sizeof *d->scores);
    d->inside = tsw_region_alloc(region, 2 * count, sizeof *d->inside);
    search->items = tsw_region_alloc(region, model->shaped * model->item_count, sizeof(item_state));
    d->sections = tsw_region_alloc(region, sections, sizeof *d->sections);
    search->best.boxes =
        tsw_region_alloc(region, (model->constrained ? 4 : 3) * count, sizeof(tsw_keyed));
    d->arrangements = tsw_region_alloc(region, model->constrained * (d->failure_mask + 1), 8);
    d->boxes = tsw_region_alloc(region, 2 * count, sizeof *d->boxes);
    d->failures = tsw_region_alloc(region, d->failure_mask + 1, sizeof *d->failures);
    if (!search->best.boxes || !d->boxes || !d->sections || !d->solid || !d->scores || !d->inside ||
        !d->failures || !search->items || !d->arrangements)
        return false;
    d->unplaced = d->scores + 2 * sections;
    d->limited = d->inside + count;
    search->kept.boxes = search->best.boxes + count;
    d->keys = search->kept.boxes + count;
    for (uint32_t i = 0; i < count; i++) {
        const tsw_item *item = &model->items[owners[keys[i].index]];
        d->boxes[i] = (tsw_box){.slot = i,
                                .item = item,
                                .piece = &model->pieces[keys[i].index],
                                .first = (uint32_t)(keys[i].key >> 32),
                                .own_last = (uint32_t)keys[i].key};
        d->sections[d->boxes[i].first + 1].first_box++;
    }
    for (uint32_t at = 1; at < sections; at++)
        d->sections[at].first_box += d->sections[at - 1].first_box;
    return true;
}

tsw_search *tsw_search_create(const tsw_packing *model, const bool *chosen, uint64_t seed,
                              const tsw_allocator *allocator) {
    tsw_search *search = TSW_NEW(allocator, tsw_search, 1);
    uint32_t *marks = TSW_NEW(allocator, uint32_t, model->section_count + model->piece_count);
    tsw_keyed *keys = TSW_NEW(allocator, tsw_keyed, 2 * model->piece_count);
    bool ready = search && marks && keys;
    if (search) {
        search->descent.allocator = allocator;
        search->region.allocator = tsw_allocator_keep(allocator);
        search->descent.grain = tsw_packing_unit(model);
        search->model = model;
        search->random = seed;
        search->cycles = search->luby = 1;
    }
    if (ready) order_pieces(search, chosen, marks, keys);
    ready = ready && allocate(search, keys, marks + model->section_count);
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
    return tsw_round_up(box->piece->end, search->descent.grain) - box->piece->begin;
}

// NULL for an item of one piece.
static item_state *state_of(const tsw_search *search, const tsw_box *box) {
    return box->item->piece_count > 1 ? &search->items[box->item - search->model->items] : NULL;
}

static uint64_t random_height(tsw_search *search, uint64_t limit) {
    return in_4096ths(limit, tsw_random_below(&search->random, 4096));
}

static uint64_t area_of(const tsw_descent *d, const tsw_box *box) {
    uint64_t share = share_of_ceiling(d, box->piece->end - box->piece->begin, 24);
    return (share + 1) * (box->own_last - box->first + 1);
}

// A piece that is fixed at a bad height stays so while the rest of its item does, however far away
// that is. So now and then an item with a piece in the conflict comes out altogether.
static void evict_items(tsw_search *search) {
    const tsw_descent *d = &search->descent;
    const layout *kept = &search->kept;
    for (item_state *state = search->items; state < search->items + search->model->item_count;
         state++)
        *state = (item_state){.box = TSW_NO_ID};
    for (const tsw_box *box = d->boxes; box < d->boxes + d->box_count; box++) {
        item_state *state = state_of(search, box);
        if (state && kept->conflict_floor && box->first <= kept->conflict.last &&
            kept->conflict.first <= box->own_last)
            state->evicted |= !tsw_random_below(&search->random, 4);
    }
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
        s->floor = s->need = s->closing = s->opening = s->limits = 0;
        s->roof = s->next_roof = UINT64_MAX;
        s->weight = LEAST_WEIGHT + s->weight - TSW_MIN(s->weight, LEAST_WEIGHT + s->weight / 16);
    }
    memset(d->solid, 1, d->section_count);
    memset(d->unplaced, 0xFF, (d->box_count / 64 + 1) * sizeof *d->unplaced);
    if (search->model->shaped) evict_items(search);
    uint32_t count = kept->count;
    kept->area = kept->count = 0;
    for (uint32_t i = 0; i < count; i++) {
        tsw_keyed placed = kept->boxes[i];
        tsw_box *box = &d->boxes[placed.index];
        tsw_section *first = d->sections + box->first, *last = d->sections + box->own_last, *s;
        uint64_t top = placed.key + padded_size(search, box);
        uint64_t offset = placed.key - box->piece->begin; // Of its item.
        item_state *state = state_of(search, box);
        bool stays = offset + box->item->size <= d->capacity && !(state && state->evicted);
        for (s = first; s <= last; s++) stays &= top <= s->inside;
        for (s = first; s <= last; s++) *(stays ? &s->floor : &s->inside) = stays ? top : 0;
        d->work += 8 + box->own_last - box->first;
        if (!stays) continue;
        if (state) *state = (item_state){offset, TSW_NO_ID, .kept = true};
        kept->boxes[kept->count++] = placed;
        kept->area += area_of(d, box);
        flip_unplaced(d, placed.index);
    }
}

// Makes an unplaced box its piece again, and links it to the others of its item.
static void reset_box(tsw_search *search, tsw_box *box) {
    tsw_descent *d = &search->descent;
    const tsw_item *item = box->item;
    item_state *state = state_of(search, box);
    bool kept = state && state->kept, settled = kept || !item->period;
    box->size = padded_size(search, box);
    box->last = box->own_last;
    box->shift = box->piece->begin;
    box->least = box->shift + (kept ? state->offset : item->least);
    box->highest = settled ? box->least : box->shift + d->capacity - item->size;
    box->period = settled ? 0 : TSW_MAX(item->period, d->grain);
    box->urgency = box->piece->last - box->piece->first + 1; // Its length, for now.
    box->hash = box->depth = box->kind = TSW_PIECE;
    box->next = box->slot;
    if (!state || settled) return;
    if (state->box != TSW_NO_ID) {
        box->next = d->boxes[state->box].next;
        d->boxes[state->box].next = box->slot;
    }
    state->box = box->slot;
}

// What one descent prefers, drawn at random.
typedef struct preference {
    uint32_t size_weight, pressure_weight, linked_bonus, noise;
} preference;

static preference draw_preference(tsw_search *search) {
    uint64_t *random = &search->random;
    preference p = {tsw_random_below(random, 160), 0, SCARCITY_BONUS, TSW_LOG2_ONE / 3};
    p.pressure_weight = tsw_random_below(random, 2);
    p.pressure_weight *= tsw_random_below(random, 40);
    // A ring can rule out the way round that the usual order takes every time.
    if (search->model->shaped && search->descents) {
        p.linked_bonus *= tsw_random_below(random, 2);
        p.noise += tsw_random_below(random, 2) * TSW_LOG2_ONE;
    }
    return p;
}

// Long boxes go first, and those with few places to go: linked, aligned or with a pin inside.
static uint32_t urgency_of(tsw_search *search, const tsw_box *box, preference p) {
    const tsw_descent *d = &search->descent;
    uint32_t urgency = 1 + tsw_log2(box->urgency) + tsw_log2(box->size) * p.size_weight / 256 +
                       box->item->pressure * p.pressure_weight / TSW_LOG2_ONE;
    if (box->period != d->grain)
        urgency += box->period ? tsw_log2(box->period / d->grain) / 2 : SCARCITY_BONUS;
    if (is_linked(d, box)) urgency += p.linked_bonus;
    return urgency + tsw_random_below(&search->random, p.noise);
}

// Sizes, merges and ranks the unplaced boxes, and adds them to their sections.
static void prepare_boxes(tsw_search *search) {
    tsw_descent *d = &search->descent;
    for (uint32_t i = 0; i < d->box_count; i++)
        if (is_unplaced(d, i)) reset_box(search, &d->boxes[i]);
    d->part_count = d->limited_count = 0;
    if (!d->proving) tsw_merge_boxes(d, search->descents > 0, &search->random);
    preference preferred = draw_preference(search);
    for (uint32_t i = 0; i < d->box_count; i++) {
        if (!is_unplaced(d, i)) continue;
        tsw_box *box = &d->boxes[i];
        bool alone = !is_linked(d, box);
        box->hash = tsw_box_hash(d, box);
        box->offset = box->least;
        box->free = alone && box->period == d->grain && !box->least;
        box->limited = box->fixed =
            alone && !box->period && box->least == box->highest && tsw_box_fits(d, box, box->least);
        if (box->fixed) d->limited[d->limited_count++] = i;
        box->urgency = urgency_of(search, box, preferred);
        d->sections[box->last].closing += box->size;
        d->sections[box->first].need += box->size;
        d->work += 24;
    }
    if (search->model->shaped) tsw_hash_rings(d);
    if (search->model->shaped || search->model->pinned) tsw_limit_boxes(d);
    for (uint32_t i = 0; i < d->box_count; i++)
        if (is_unplaced(d, i)) d->sections[d->boxes[i].first].opening += d->boxes[i].hash;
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
        if (index != TSW_NO_ID) count += tsw_box_split(d, index, placed + count);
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
    const tsw_packing *model = search->model;
    capacity -= capacity % model->granule;
    if (capacity != d->capacity) search->record = search->best.area = search->stalled = 0;
    d->capacity = capacity;
    d->ceiling = tsw_round_up(capacity, d->grain);
    uint64_t stall_limit = (uint64_t)(24 + d->box_count / 32) * search->luby;
    bool proving = d->proving = search->stalled > stall_limit && start_over(search);
    rebuild_floor(search);
    prepare_boxes(search);
    for (uint32_t at = 0; at < d->section_count; at++)
        if (d->sections[at].need - d->sections[at].floor > d->ceiling) return TSW_EXHAUSTED;
    // Between half and all of the room above the bound is released only as the floor rises.
    uint32_t spare = share_of_ceiling(d, d->ceiling - TSW_MIN(model->bound, d->ceiling), 16);
    d->holdback = proving ? 0
                          : spare * (2048 + tsw_random_below(&search->random, 2048)) /
                                share_of_ceiling(d, d->ceiling, 16);
    bool complete =
        !search->kept.count && !d->part_count && !d->holdback && (proving || !model->shaped);

    // Patience doubles with each toss of heads. The fewer the boxes, the likelier a proof.
    uint64_t patience = PATIENCE << __builtin_ctz((uint32_t)tsw_random(&search->random) | 16);
    if (proving) patience += search->descents * 256 / (d->box_count + 16);
    search->descents++;
    tsw_outcome outcome = tsw_descend(d, patience, meter);
    keep_placed(search);
    meter->steps += d->work;
    d->work = 0;
    if (outcome == TSW_FOUND) {
        search->kept.conflict_floor = 0;
        for (uint32_t i = 0; i < d->box_count; i++) {
            const tsw_box *box = &d->boxes[search->kept.boxes[i].index];
            offsets[box->item - model->items] = search->kept.boxes[i].key - box->piece->begin;
        }
        return TSW_FOUND;
    }
    choose_layout(search);
    return outcome == TSW_EXHAUSTED && !complete ? TSW_PAUSED : outcome;
}
