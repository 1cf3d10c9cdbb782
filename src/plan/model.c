#include "plan/model.h"

#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "plan/sort.h"

// Cutting families into rectangles is quadratic when thousands of members overlap at as many
// different offsets. These limits, on top of an allowance for each hold, refuse that early.
enum { MOST_SLAB_VISITS = 1 << 27, MOST_EXTRA_PIECES = 1 << 20, MOST_PHASE_TRIALS = 1 << 16 };

// The bytes between two neighbouring edges of a family's holds.
typedef struct slab {
    uint64_t begin;
    int64_t until;  // The pieces so far cover it up to this step.
    uint32_t piece; // The latest that begins here.
} slab;

typedef struct builder {
    tsw_packing *model;
    const tsw_input *input;
    const tsw_allocator *allocator;
    tsw_error *error;
    TSW_ARRAY(tsw_hold) holds; // Become the pieces.
    TSW_ARRAY(tsw_keyed) keys;
    TSW_ARRAY(slab) slabs;
    uint32_t *next_member; // Lists of families, each starting at its root.
    uint64_t *loads;       // A tree of maxima over the bytes alive in each section.
    uint64_t slab_visits;
} builder;

// Narrows an item's offsets to those that make `shift` bytes into it a multiple of `alignment`.
static tsw_status require_alignment(tsw_item *item, uint64_t shift, uint64_t alignment,
                                    tsw_error *error) {
    if (alignment <= 1 || (alignment == item->period && !shift && !item->least)) return TSW_OK;
    uint64_t least = shift ? tsw_round_up(shift, alignment) - shift : 0;
    if (item->period == 1) {
        item->least = least;
        item->period = alignment;
        return TSW_OK;
    }
    // Step through the sparser set of offsets until one belongs to the denser.
    bool swap = alignment > item->period;
    uint64_t offset = swap ? least : item->least, stride = swap ? alignment : item->period;
    uint64_t wanted = swap ? item->least : least, modulus = swap ? item->period : alignment;
    uint64_t trials = modulus / tsw_gcd(stride, modulus), period;
    if (!TSW_MUL(stride, trials, &period) || period > TSW_MOST_BYTES ||
        (offset % modulus != wanted && trials > MOST_PHASE_TRIALS))
        return TSW_FAIL(error, TSW_ERR_LIMIT, "alignments %s and %s are too large to combine",
                        TSW_COUNT(stride), TSW_COUNT(modulus));
    while (offset < period && offset % modulus != wanted) offset += stride;
    if (offset >= period)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT,
                        "no offset gives it its alignment of %s and the rest of its family theirs",
                        TSW_COUNT(alignment));
    item->least = offset;
    item->period = period;
    return TSW_OK;
}

static uint32_t find_slab(const slab *slabs, uint32_t count, uint64_t begin) {
    uint32_t low = 0;
    for (uint32_t step = 1u << 30; step; step /= 2)
        if (low + step < count && slabs[low + step].begin <= begin) low += step;
    return low;
}

// Appends the parts of `hold` that no earlier piece of its family covers.
static bool add_uncovered(builder *b, tsw_hold hold, uint32_t slab_count) {
    slab *slabs = b->slabs.items;
    for (uint32_t at = find_slab(slabs, slab_count, hold.begin); slabs[at].begin < hold.end;) {
        slab *from = &slabs[at];
        int64_t lower = TSW_MAX(from->until, hold.lower);
        for (; slabs[at].begin < hold.end && TSW_MAX(slabs[at].until, hold.lower) == lower; at++) {
            slabs[at].until = TSW_MAX(lower, hold.upper);
            b->slab_visits++;
        }
        if (lower >= hold.upper) continue;
        tsw_hold *before = from->piece ? &b->holds.items[from->piece] : NULL;
        if (before && before->upper == lower && before->end == slabs[at].begin) {
            before->upper = hold.upper;
            continue;
        }
        from->piece = (uint32_t)b->holds.count;
        tsw_hold piece = {lower, hold.upper, from->begin, slabs[at].begin};
        if (!TSW_PUSH(b->allocator, b->holds, piece)) return false;
    }
    return true;
}

// Replaces the holds from `first` on, which may overlap, with disjoint ones of the same union.
static tsw_status separate_holds(builder *b, size_t first) {
    uint32_t count = (uint32_t)(b->holds.count - first), slab_count = 0;
    if (!TSW_RESERVE(b->allocator, b->keys, 4 * (size_t)count) ||
        !TSW_RESERVE(b->allocator, b->slabs, 2 * (size_t)count))
        return tsw_no_memory(b->error);
    tsw_keyed *keys = b->keys.items;
    for (uint32_t i = 0; i < count; i++) {
        keys[2 * i].key = b->holds.items[first + i].begin;
        keys[2 * i + 1].key = b->holds.items[first + i].end;
    }
    tsw_sort(keys, keys + 2 * count, 2 * count);
    for (uint32_t i = 0; i < 2 * count; i++)
        if (!i || keys[i].key != keys[i - 1].key)
            b->slabs.items[slab_count++] = (slab){keys[i].key, INT64_MIN, 0};
    for (uint32_t i = 0; i < count; i++)
        keys[i] = (tsw_keyed){tsw_step_key(b->holds.items[first + i].lower), i};
    tsw_sort(keys, keys + count, count);
    for (uint32_t i = 0; i < count; i++) {
        if (!add_uncovered(b, b->holds.items[first + keys[i].index], slab_count))
            return tsw_no_memory(b->error);
        uint64_t allowance = b->input->most_holds;
        if (b->slab_visits > MOST_SLAB_VISITS + 16 * allowance ||
            b->holds.count > MOST_EXTRA_PIECES + 3 * allowance)
            return TSW_FAIL(b->error, TSW_ERR_LIMIT,
                            "too many buffers inside it overlap at different offsets");
    }
    b->holds.count -= count;
    tsw_hold *holds = b->holds.items + first;
    memmove(holds, holds + count, (b->holds.count - first) * sizeof *holds);
    return TSW_OK;
}

// Fills in `item` for the family of `item->buffer`. `out_culprit` is the buffer to blame.
static tsw_status shape_item(builder *b, tsw_item *item, uint32_t *out_culprit) {
    const tsw_problem *problem = b->input->problem;
    const tsw_buffer *root = &problem->buffers[item->buffer];
    bool pinned = root->placement == TSW_PLACE_PINNED;
    uint32_t members = 0;
    item->size = root->size_bytes;
    item->least = pinned ? root->offset : 0;
    item->period = pinned ? 0 : TSW_MAX(problem->alignment, 1);
    item->first_piece = (uint32_t)b->holds.count;
    for (uint32_t at = item->buffer; at != TSW_NO_ID; members++) {
        const tsw_buffer *buffer = &problem->buffers[at];
        uint64_t shift = tsw_input_root(b->input, at).offset;
        *out_culprit = at;
        // The verifier judges the alignment of what is pinned.
        if (!pinned) TSW_TRY(require_alignment(item, shift, buffer->alignment, b->error));
        if (!TSW_RESERVE(b->allocator, b->holds, b->holds.count + 2 * buffer->gap_count + 1))
            return tsw_no_memory(b->error);
        b->holds.count += tsw_input_holds(b->input, at, shift, b->holds.items + b->holds.count);
        at = b->next_member ? b->next_member[at] : TSW_NO_ID;
    }
    *out_culprit = item->buffer;
    if (item->least > TSW_MOST_BYTES - item->size)
        return TSW_FAIL(b->error, TSW_ERR_LIMIT, "once aligned, it would not end below 2^63");
    if (members > 1 && b->holds.count - item->first_piece > 1)
        TSW_TRY(separate_holds(b, item->first_piece));
    item->piece_count = (uint32_t)b->holds.count - item->first_piece;
    return TSW_OK;
}

// Lists the families, and sorts their roots by the first step at which they hold a byte.
static uint32_t order_roots(builder *b, tsw_keyed *roots) {
    const tsw_problem *problem = b->input->problem;
    uint32_t count = problem->buffer_count, root_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        roots[i] = (tsw_keyed){UINT64_MAX, i};
        if (b->next_member) b->next_member[i] = TSW_NO_ID;
    }
    for (uint32_t i = count; i--;) {
        uint32_t root = tsw_input_root(b->input, i).id;
        if (tsw_input_holds(b->input, i, 0, b->holds.items))
            roots[root].key = TSW_MIN(roots[root].key, tsw_step_key(b->holds.items[0].lower));
        if (!b->next_member || root == i) continue;
        b->next_member[i] = b->next_member[root];
        b->next_member[root] = i;
    }
    for (uint32_t i = 0; i < count; i++)
        if (problem->buffers[i].placement != TSW_PLACE_INSIDE) roots[root_count++] = roots[i];
    tsw_sort(roots, roots + count, root_count);
    return root_count;
}

static tsw_status make_items(builder *b, tsw_keyed *roots, uint64_t *offsets) {
    tsw_packing *model = b->model;
    uint32_t count = order_roots(b, roots);
    for (uint32_t i = 0; i < count; i++) {
        if (i + 8 < count) __builtin_prefetch(&b->input->problem->buffers[roots[i + 8].index]);
        tsw_item *item = &model->items[model->item_count];
        uint32_t culprit = item->buffer = roots[i].index;
        tsw_status status = shape_item(b, item, &culprit);
        if (status != TSW_OK)
            return TSW_FAIL_IN(b->error, status, "buffer %s",
                               TSW_BUFFER(b->input->problem, culprit));
        model->bound = TSW_MAX(model->bound, item->least + item->size);
        model->pinned |= !item->period;
        if (offsets) offsets[item->buffer] = item->least;
        if (!item->piece_count) continue;
        const tsw_hold *hold = &b->holds.items[item->first_piece];
        model->shaped |= item->piece_count > 1 || hold->end - hold->begin != item->size;
        model->item_count++;
    }
    return TSW_OK;
}

// A new section opens at the first start after an end.
static tsw_status make_sections(builder *b) {
    tsw_packing *model = b->model;
    uint32_t count = model->piece_count = (uint32_t)b->holds.count;
    model->pieces = TSW_NEW(b->allocator, tsw_piece, count);
    b->loads = TSW_NEW(b->allocator, uint64_t, 2 * count);
    if (!model->pieces || !b->loads || !TSW_RESERVE(b->allocator, b->keys, 3 * (size_t)count + 1))
        return tsw_no_memory(b->error);
    tsw_keyed *starts = b->keys.items, *ends = starts + count;
    for (uint32_t i = 0; i < count; i++) {
        const tsw_hold *hold = &b->holds.items[i];
        model->pieces[i] = (tsw_piece){hold->begin, hold->end, 0, 0};
        starts[i] = (tsw_keyed){tsw_step_key(hold->lower), i};
        ends[i] = (tsw_keyed){tsw_step_key(hold->upper), i};
    }
    tsw_sort(starts, ends + count, count);
    tsw_sort(ends, ends + count, count);
    uint64_t load = 0;
    for (uint32_t started = 0, ended = 0; ended < count; model->section_count++) {
        for (; started < count && starts[started].key < ends[ended].key; started++) {
            tsw_piece *piece = &model->pieces[starts[started].index];
            piece->first = model->section_count;
            load += piece->end - piece->begin;
            if (load <= model->peak_bytes) continue;
            model->peak_bytes = load;
            model->peak_step = tsw_key_step(starts[started].key);
            if (load > TSW_MOST_BYTES)
                return TSW_FAIL(b->error, TSW_ERR_LIMIT,
                                "2^63 bytes or more are alive at step %lld",
                                (long long)model->peak_step);
        }
        b->loads[count + model->section_count] = load;
        for (; ended < count && (started == count || ends[ended].key <= starts[started].key);
             ended++) {
            tsw_piece *piece = &model->pieces[ends[ended].index];
            piece->last = model->section_count;
            load -= piece->end - piece->begin;
        }
    }
    return TSW_OK;
}

static void measure_items(const builder *b) {
    tsw_packing *model = b->model;
    uint64_t *loads = b->loads;
    uint32_t leaves = model->piece_count, shift = 0;
    for (uint32_t at = leaves; at-- > 1;) loads[at] = TSW_MAX(loads[2 * at], loads[2 * at + 1]);
    while (model->peak_bytes >> shift >> 32) shift++;
    uint64_t area = 0, most = (model->peak_bytes >> shift) * model->section_count;
    for (uint32_t at = 0; at < model->section_count; at++) area += loads[leaves + at] >> shift;
    model->full = area >= most - most / 64;
    for (tsw_item *item = model->items; item < model->items + model->item_count; item++) {
        item->first = UINT32_MAX;
        for (uint32_t i = item->first_piece; i < item->first_piece + item->piece_count; i++) {
            item->first = TSW_MIN(item->first, model->pieces[i].first);
            item->last = TSW_MAX(item->last, model->pieces[i].last);
        }
        model->spanned += item->last - item->first + 1;
        uint64_t load = 0;
        for (uint32_t low = leaves + item->first, high = leaves + item->last; low <= high;
             low = (low + 1) / 2, high = (high - 1) / 2)
            load = TSW_MAX(load, TSW_MAX(loads[low], loads[high]));
        item->pressure =
            (uint32_t)((load >> shift) * TSW_FULL_PRESSURE / (model->peak_bytes >> shift));
    }
}

static void divide(uint64_t *divisor, uint64_t value) {
    if (*divisor != 1 && value && value != *divisor) *divisor = tsw_gcd(value, *divisor);
}

// When every piece starts at a multiple of some unit, all but the highest in a section take a whole
// number of units.
static void raise_bound(const builder *b) {
    tsw_packing *model = b->model;
    uint64_t widest = 0;
    for (const tsw_item *item = model->items; item < model->items + model->item_count; item++) {
        divide(&model->grain, item->period);
        divide(&model->grain, item->least);
        divide(&model->granule, item->size);
        if (item->period > 1) divide(&model->granule, item->period);
        divide(&model->granule, item->least);
        widest = TSW_MAX(widest, item->least + item->period);
    }
    const tsw_piece *pieces = model->pieces, *end = pieces + model->piece_count, *piece;
    model->grain = TSW_MAX(model->grain, 1);
    for (piece = pieces; model->shaped && piece < end; piece++) {
        divide(&model->grain, piece->begin);
        divide(&model->granule, piece->begin);
        divide(&model->granule, piece->end);
    }
    model->constrained = model->shaped || model->pinned || widest > tsw_packing_unit(model);
    model->bound = TSW_MAX(model->bound, model->peak_bytes);
    uint64_t unit = model->grain;
    if (unit == 1) return;
    uint64_t *changes = b->loads, load = 0, most = 0, most_padding = 0;
    uint32_t fullest = 0;
    memset(changes, 0, (model->section_count + 1) * sizeof *changes);
    for (piece = pieces; piece < end; piece++) {
        uint64_t padded = tsw_round_up(piece->end, unit) - piece->begin;
        changes[piece->first] += padded;
        changes[piece->last + 1] -= padded;
    }
    for (uint32_t at = 0; at < model->section_count; at++) {
        if ((load += changes[at]) <= most) continue;
        most = load;
        fullest = at;
    }
    for (piece = pieces; piece < end; piece++)
        if (piece->first <= fullest && fullest <= piece->last)
            most_padding = TSW_MAX(most_padding, tsw_round_up(piece->end, unit) - piece->end);
    if (most > most_padding) model->bound = TSW_MAX(model->bound, most - most_padding);
}

tsw_status tsw_packing_build(tsw_packing *model, const tsw_input *input, uint64_t *offsets,
                             const tsw_allocator *allocator, tsw_error *error) {
    uint32_t count = input->problem->buffer_count;
    *model = (tsw_packing){.items = TSW_NEW(allocator, tsw_item, count)};
    builder b = {.model = model, .input = input, .allocator = allocator, .error = error};
    tsw_keyed *roots = TSW_NEW(allocator, tsw_keyed, 2 * count);
    if (input->roots) b.next_member = TSW_NEW(allocator, uint32_t, count);
    bool ready = model->items && roots && (b.next_member || !input->roots) &&
                 TSW_RESERVE(allocator, b.holds, (size_t)input->most_holds + 1);
    tsw_status status = ready ? make_items(&b, roots, offsets) : tsw_no_memory(error);
    tsw_free(allocator, roots);
    if (status == TSW_OK) status = make_sections(&b);
    if (status == TSW_OK && model->item_count) {
        measure_items(&b);
        raise_bound(&b);
    }
    tsw_free(allocator, b.loads);
    tsw_free(allocator, b.holds.items);
    tsw_free(allocator, b.keys.items);
    tsw_free(allocator, b.slabs.items);
    tsw_free(allocator, b.next_member);
    return status;
}

uint32_t tsw_log2(uint64_t value) {
    uint32_t zeros = (uint32_t)__builtin_clzll(value);
    return (62 - zeros) * TSW_LOG2_ONE + (uint32_t)(value << zeros >> 55);
}

void tsw_packing_release(tsw_packing *model, const tsw_allocator *allocator) {
    tsw_free(allocator, model->items);
    tsw_free(allocator, model->pieces);
}

tsw_status tsw_problem_lower_bound(const tsw_problem *problem, const tsw_allocator *allocator,
                                   uint64_t *out_bytes, int64_t *out_step, tsw_error *error) {
    if (!out_bytes) return TSW_FAIL(error, TSW_ERR_ARGUMENT, "out_bytes is NULL");
    tsw_input input;
    TSW_TRY(tsw_input_read(&input, problem, allocator, error));
    tsw_packing model;
    tsw_status status = tsw_packing_build(&model, &input, NULL, allocator, error);
    tsw_packing_release(&model, allocator);
    tsw_free(allocator, input.roots);
    TSW_TRY(status);
    *out_bytes = model.peak_bytes;
    if (out_step) *out_step = model.peak_step;
    return TSW_OK;
}
