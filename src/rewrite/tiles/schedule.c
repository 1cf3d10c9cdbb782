// The outer dimensions are cut first, and each into nearly equal parts. A streamed one is played
// through: the phases that read only from outside advance evenly, and every other phase takes what
// has reached it, up to a little more than its even share, or waits if that is too little to keep
// the bits. The rings are then as large as that showed to be needed.
#include "rewrite/tiles/schedule.h"

#include <assert.h>
#include <string.h>

#include "base/error.h"
#include "rewrite/tiles/scratch.h"

enum {
    MOST_TRIPS = 1 << 16,
    RING_ALIGNMENT = 64,
    WRITING_COST = 16, // Making any element takes about as long as this many multiply-adds.
};

typedef struct scheduling {
    const tile_study *study;
    const tile_region *region;
    const int64_t *numbers;
    tile_schedule head;
    tile_limit *phases; // Along the last dimension.
    TSW_ARRAY(int64_t) progress;
} scheduling;

static int64_t divide_up(int64_t a, int64_t b) { return b > 1 ? (a + b - 1) / b : a; }

static int64_t extent_of(const tile_study *study, const int64_t *numbers, uint32_t value,
                         int32_t axis) {
    return numbers[tsw_study_shape(study, value)->dims[axis]];
}

// The positions of `axis` that give a value enough pixels. The rule's figure is for one thread.
// MLAS rounds each thread's share up to 16 pixels and leaves the last what remains.
static int64_t positions_for(const scheduling *s, uint32_t value, int32_t axis, int64_t pixels) {
    int64_t shares = s->study->shares, others = 1;
    for (int32_t i = 2; i < tsw_study_shape(s->study, value)->rank; i++)
        if (i != axis) others *= extent_of(s->study, s->numbers, value, i);
    return divide_up(shares * (pixels + 16 * (shares - 1)), others);
}

static int64_t least_of(const scheduling *s, const tile_member *member, uint32_t dimension) {
    const ir_bits *bits = &member->bits[dimension];
    int8_t axis = member->axes.of[dimension];
    // A window that covers all of its input is another case to the kernels.
    int64_t least = TSW_MAX(bits->least, member->change && axis >= 2 ? 2 : 1);
    ir_sym threaded = s->study->shares > 1 ? bits->least_threaded : SYM_ZERO;
    uint32_t value = tsw_member_value(s->study, member);
    int64_t extent = extent_of(s->study, s->numbers, value, axis);
    if (s->numbers[bits->least_by_shape] == SYM_NO_VALUE || s->numbers[threaded] == SYM_NO_VALUE)
        return extent;
    // The multiple keeps elements aligned as in the whole. It does so past the first index of an
    // outer axis only if the extent is a multiple too.
    for (int32_t outer = 0; extent % bits->multiple && outer < axis; outer++)
        if (extent_of(s->study, s->numbers, value, outer) > 1) return extent;
    least = TSW_MAX(least, TSW_MAX(s->numbers[bits->least_by_shape], s->numbers[threaded]));
    if (s->numbers[threaded]) least = TSW_MAX(least, 2 * (int64_t)s->study->shares);
    if (bits->least_pixels <= 1 || axis < 2) return least;
    uint32_t input = tsw_ir_input(s->study->ir, member->node, 0);
    int64_t read = positions_for(s, input, axis, bits->least_pixels);
    if (member->change && member->window.transposed)
        read = read * member->window.stride + member->window.span;
    int64_t made = positions_for(s, value, axis, bits->least_pixels);
    return TSW_MAX(least, TSW_MAX(read, made));
}

static tile_limit *limit_of(scheduling *s, uint32_t phase, uint32_t dimension) {
    bool is_last = dimension == s->region->dimension_count - 1;
    return is_last && s->region->is_streamed ? &s->phases[phase] : &s->head.limits[dimension];
}

// False if extents that should be equal are not, as where one is broadcast.
static bool find_limits(scheduling *s) {
    const tile_region *region = s->region;
    for (size_t i = 0; i < region->reads.count; i++) {
        const tile_read *read = &region->reads.items[i];
        if (read->passage && !tsw_study_bytes(s->study, read->value, s->numbers)) return false;
    }
    for (size_t i = 0; i < region->members.count; i++) {
        const tile_member *member = &region->members.items[i];
        uint32_t value = tsw_member_value(s->study, member);
        if (!tsw_study_bytes(s->study, value, s->numbers)) return false;
        for (uint32_t d = 0; d < region->dimension_count; d++) {
            tile_limit *limit = limit_of(s, member->phase, d);
            int64_t extent = extent_of(s->study, s->numbers, value, member->axes.of[d]);
            if (!limit->extent) *limit = (tile_limit){extent, 1, 1};
            if (limit->extent != extent) return false;
            uint64_t multiple = member->bits[d].multiple;
            limit->multiple *= (int64_t)(multiple / tsw_gcd(multiple, (uint64_t)limit->multiple));
            int64_t least = TSW_MAX(limit->least, least_of(s, member, d));
            limit->least = divide_up(least, limit->multiple) * limit->multiple;
            for (uint32_t r = 0; r < member->reads.count; r++) {
                const tile_read *read = &region->reads.items[member->reads.first + r];
                bool slides = member->change && !read->input && d == region->dimension_count - 1;
                if (read->axes.of[d] != TILE_UNCUT && !slides &&
                    extent_of(s->study, s->numbers, read->value, read->axes.of[d]) != extent)
                    return false;
            }
        }
        // Outputs that no input reaches would be missing from the last piece.
        if (member->change == CHANGE_TRANSPOSED_PADS) {
            int8_t axis = member->axes.of[region->dimension_count - 1];
            uint32_t input = region->reads.items[member->reads.first].value;
            tsw_reach reach = tsw_sliding_reach(member->window, 0, s->phases[member->phase].extent,
                                                extent_of(s->study, s->numbers, input, axis));
            if (reach.before < 0 || reach.after < 0) return false;
        }
    }
    return true;
}

// The multiply-adds for each element of a node's output.
static double depth_of(const tile_study *study, uint32_t node, const int64_t *numbers) {
    const tsw_ir *ir = study->ir;
    const ir_operator *op = tsw_ir_operator(ir, node);
    ir_axis_rule rule = op->rule;
    const ir_shape *data = tsw_study_shape(study, tsw_ir_input(ir, node, 0));
    const ir_shape *filter = tsw_study_shape(study, tsw_ir_input(ir, node, TSW_MAX(op->second, 1)));
    bool is_product = rule == AXES_MATMUL || rule == AXES_GEMM || rule == AXES_PRODUCT;
    if (is_product && data->rank > 0) return (double)numbers[data->dims[data->rank - 1]];
    double depth = 1;
    for (int32_t axis = 1;
         (rule == AXES_CONV || rule == AXES_CONV_TRANSPOSE) && axis < filter->rank; axis++)
        depth *= (double)numbers[filter->dims[axis]];
    return depth;
}

static double bytes_read_again(const scheduling *s) {
    double bytes = 0;
    for (size_t i = 0; i < s->region->reads.count; i++) {
        const tile_read *read = &s->region->reads.items[i];
        double times = 1;
        for (uint32_t d = 0; d < s->region->dimension_count; d++)
            if (read->axes.of[d] == TILE_UNCUT) times *= (double)s->head.parts[d];
        // Only a weight, or the other operand of a product, costs more to read than to use.
        if (times > 1 &&
            depth_of(s->study, s->region->members.items[read->member].node, s->numbers) > 1)
            bytes += (times - 1) * (double)tsw_study_bytes(s->study, read->value, s->numbers);
    }
    return bytes;
}

// The most parts of a dimension. Kernels give each thread whole images or heads if there are
// enough, and what a thread makes then stays in its own cache. So the dimension outside the last
// keeps one for each of a few threads, unless pieces would be far too large.
static int64_t most_parts(scheduling *s, uint32_t phase, uint32_t dimension, int64_t largest,
                          tile_grain grain) {
    enum { MOST_SIDE_BY_SIDE = 4, MOST_EXCESS = 4 };
    uint32_t count = s->region->dimension_count;
    int64_t most = 1, finest = largest;
    for (uint32_t d = 0; d < count; d++) {
        const tile_limit *limit = limit_of(s, phase, d);
        int64_t parts = TSW_MAX(limit->extent / TSW_MAX(limit->least, 1), 1);
        finest /= parts;
        if (d == dimension) most = parts;
    }
    if (s->region->is_streamed || dimension + 2 != TSW_MAX(count, 2) || !grain.reuse ||
        finest / MOST_EXCESS > grain.piece_bytes)
        return most;
    int64_t side_by_side = TSW_MIN(s->study->shares, MOST_SIDE_BY_SIDE);
    return TSW_MAX(TSW_MIN(most, limit_of(s, phase, dimension)->extent / side_by_side), 1);
}

static void choose_parts(scheduling *s, tile_grain grain) {
    const tile_region *region = s->region;
    int64_t largest = 0;
    uint32_t phase = 0;
    double work = 0;
    for (size_t i = 0; i < region->members.count; i++) {
        const tile_member *member = &region->members.items[i];
        int64_t bytes =
            (int64_t)tsw_study_bytes(s->study, tsw_member_value(s->study, member), s->numbers);
        if (!tsw_ir_has(s->study->ir, member->node, TRAIT_VIEW))
            work += (double)bytes * (depth_of(s->study, member->node, s->numbers) + WRITING_COST);
        bytes = TSW_MAX(bytes, (int64_t)tsw_score_bytes(s->study, member->node, s->numbers));
        if (bytes > largest) phase = member->phase;
        largest = TSW_MAX(largest, bytes);
    }
    int64_t wanted = TSW_MIN(divide_up(largest, grain.piece_bytes), MOST_TRIPS);
    do {
        int64_t left = wanted;
        for (uint32_t d = 0; d < region->dimension_count; d++) {
            const tile_limit *limit = limit_of(s, phase, d);
            // Eight parts of twelve heads would have two heads in some.
            bool is_outer = d + 1 < region->dimension_count;
            int64_t even =
                is_outer ? divide_up(limit->extent, limit->extent / TSW_MAX(left, 1)) : left;
            s->head.parts[d] = TSW_MAX(TSW_MIN(even, most_parts(s, phase, d, largest, grain)), 1);
            left = divide_up(left, s->head.parts[d]);
        }
        wanted = wanted * 7 / 8;
    } while (wanted && bytes_read_again(s) * (double)grain.reuse > work);
}

// How many outputs the first `made` positions of a read's input allow.
static int64_t allowed_by(const tile_read *read, int64_t made) {
    tsw_sliding window = read->window;
    if (!made) return 0;
    return window.transposed ? made * window.stride - window.pad
                             : tsw_floor_divide(made + window.pad - window.span, window.stride) + 1;
}

// `ready` is INT64_MAX for a phase that reads only from outside.
static int64_t advance(tile_limit limit, int64_t done, int64_t ready, int64_t trip, int64_t parts) {
    int64_t end = done + divide_up(limit.extent, parts) + 1;
    if (ready == INT64_MAX)
        end = (int64_t)((double)limit.extent * (double)(trip + 1) / (double)parts);
    if (end <= done) return done;
    end = divide_up(TSW_MAX(end, done + limit.least), limit.multiple) * limit.multiple;
    if (end > limit.extent - limit.least && ready >= limit.extent) return limit.extent;
    end = TSW_MIN(TSW_MIN(end, ready), limit.extent - limit.least);
    end -= end % limit.multiple;
    return end - done >= limit.least ? end : done;
}

static bool play(scheduling *s) {
    const tile_region *region = s->region;
    uint32_t count = region->phase_count, last = region->dimension_count - 1;
    const tsw_allocator *allocator = &s->study->allocator;
    if (!(s->progress.items = TSW_NEW(allocator, int64_t, count))) return false;
    s->progress.count = s->progress.capacity = count;
    int64_t trip = 0;
    for (bool finished = false; !finished; trip++) {
        if (!TSW_RESERVE(allocator, s->progress, s->progress.count + count)) return false;
        int64_t *now = s->progress.items + s->progress.count, *before = now - count;
        s->progress.count += count;
        finished = true;
        for (uint32_t phase = 0; phase < count; phase++) {
            int64_t ready = INT64_MAX;
            for (size_t i = 0; i < region->reads.count; i++) {
                const tile_read *read = &region->reads.items[i];
                if (read->passage != PASS_CARRIED ||
                    region->members.items[read->member].phase != phase)
                    continue;
                uint32_t from = region->members.items[read->maker].phase;
                assert(from < phase);
                ready = TSW_MIN(
                    ready, now[from] == s->phases[from].extent
                               ? s->phases[phase].extent
                               : TSW_MIN(allowed_by(read, now[from]), s->phases[phase].extent));
            }
            now[phase] = advance(s->phases[phase], before[phase], ready, trip, s->head.parts[last]);
            finished &= now[phase] == s->phases[phase].extent;
        }
    }
    s->head.parts[last] = trip;
    return true;
}

tile_span tsw_tile_span(const tile_schedule *schedule, const tile_region *region, uint32_t phase,
                        uint32_t dimension, int64_t trip) {
    for (uint32_t d = dimension + 1; d < region->dimension_count; d++) trip /= schedule->parts[d];
    int64_t parts = schedule->parts[dimension], part = trip % parts;
    if (region->is_streamed && dimension == region->dimension_count - 1) {
        const int64_t *progress =
            (const int64_t *)(tsw_tile_rings(schedule) + region->reads.count) + phase;
        return (tile_span){progress[part * region->phase_count],
                           progress[(part + 1) * region->phase_count]};
    }
    tile_limit limit = schedule->limits[dimension];
    int64_t units = limit.extent / limit.multiple;
    int64_t end = part + 1 == parts ? limit.extent : units * (part + 1) / parts * limit.multiple;
    return (tile_span){units * part / parts * limit.multiple, end};
}

int64_t tsw_read_next(const tile_read *read, int64_t done, int64_t extent) {
    return tsw_sliding_reach(read->window, done, done + 1, extent).begin;
}

static int64_t longest_span(const tile_schedule *schedule, const tile_region *region,
                            uint32_t phase, uint32_t dimension) {
    if (!region->is_streamed || dimension != region->dimension_count - 1) {
        tile_limit limit = schedule->limits[dimension];
        int64_t units = divide_up(limit.extent / limit.multiple, schedule->parts[dimension]);
        return units * limit.multiple + limit.extent % limit.multiple;
    }
    int64_t longest = 0;
    for (int64_t part = 0; part < schedule->parts[dimension]; part++) {
        tile_span span = tsw_tile_span(schedule, region, phase, dimension, part);
        longest = TSW_MAX(longest, span.end - span.begin);
    }
    return longest;
}

// The largest piece of a value, but with `positions` of the last dimension.
static uint64_t piece_bytes(const tile_study *study, const tile_region *region,
                            const tile_schedule *schedule, uint32_t value, tile_axes axes,
                            int64_t positions) {
    uint64_t bytes = tsw_study_bytes(study, value, schedule->items);
    for (uint32_t d = 0; d < region->dimension_count; d++) {
        if (axes.of[d] == TILE_UNCUT) continue;
        bytes /= (uint64_t)extent_of(study, schedule->items, value, axes.of[d]);
        bool is_last = d == region->dimension_count - 1;
        bytes *= (uint64_t)(is_last ? positions : longest_span(schedule, region, 0, d));
    }
    return bytes;
}

static void size_rings(const scheduling *s, tile_schedule *schedule) {
    const tile_region *region = s->region;
    uint32_t last = region->dimension_count - 1;
    for (size_t i = 0; i < region->reads.count; i++) {
        const tile_read *read = &region->reads.items[i];
        if (read->passage != PASS_CARRIED) continue;
        uint32_t from = region->members.items[read->maker].phase;
        uint32_t to = region->members.items[read->member].phase;
        tile_ring *ring = (tile_ring *)&tsw_tile_rings(schedule)[i];
        for (int64_t part = 0; part < schedule->parts[last]; part++) {
            int64_t made = tsw_tile_span(schedule, region, from, last, part).end;
            int64_t done = tsw_tile_span(schedule, region, to, last, part).end;
            if (done == s->phases[to].extent) break;
            int64_t held = made - tsw_read_next(read, done, s->phases[from].extent);
            ring->positions = TSW_MAX(ring->positions, held);
        }
        ring->offset_bytes = schedule->ring_bytes;
        schedule->ring_bytes += (int64_t)tsw_round_up(
            piece_bytes(s->study, region, schedule, read->value, read->axes, ring->positions),
            RING_ALIGNMENT);
    }
}

static tsw_status make(scheduling *s, tile_grain grain, tile_schedule **out_schedule,
                       tsw_error *error) {
    const tile_region *region = s->region;
    if (!find_limits(s))
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "these shapes do not suit the tiled graph");
    choose_parts(s, grain);
    if (region->is_streamed && !play(s)) return tsw_no_memory(error);
    tile_schedule *head = &s->head;
    head->trips = 1;
    for (uint32_t d = 0; d < region->dimension_count; d++) head->trips *= head->parts[d];
    head->number_count = tsw_study_numbers(s->study);
    size_t progress_at = head->number_count + 2 * region->reads.count;
    head->bytes = sizeof *head + (progress_at + s->progress.count) * sizeof(int64_t);
    tile_schedule *schedule = *out_schedule = tsw_alloc(&s->study->allocator, head->bytes, 1);
    if (!schedule) return tsw_no_memory(error);
    *schedule = *head;
    memcpy(schedule->items, s->numbers, head->number_count * sizeof(int64_t));
    if (!region->is_streamed) return TSW_OK;
    memcpy(schedule->items + progress_at, s->progress.items, s->progress.count * sizeof(int64_t));
    size_rings(s, schedule);
    return TSW_OK;
}

tsw_status tsw_tile_schedule_create(const tile_study *study, const tile_region *region,
                                    const int64_t *numbers, tile_grain grain,
                                    tile_schedule **out_schedule, tsw_error *error) {
    scheduling s = {study, region, .numbers = numbers};
    s.phases = TSW_NEW(&study->allocator, tile_limit, region->phase_count);
    tsw_status status = s.phases ? make(&s, grain, out_schedule, error) : tsw_no_memory(error);
    tsw_free(&study->allocator, s.phases);
    tsw_free(&study->allocator, s.progress.items);
    return status;
}

uint64_t tsw_tile_working_bytes(const tile_study *study, const tile_region *region,
                                const tile_schedule *schedule) {
    uint32_t last = region->dimension_count - 1;
    uint64_t alive = 0, peak = 0;
    for (size_t i = 0; i < region->members.count; i++) {
        const tile_member *member = &region->members.items[i];
        int64_t positions = longest_span(schedule, region, member->phase, last);
        uint64_t copies = 0, freed = 0, made = 0;
        for (uint32_t r = 0; r < member->reads.count; r++) {
            const tile_read *read = &region->reads.items[member->reads.first + r];
            tsw_sliding window = read->window;
            int64_t reach = window.transposed ? (positions + window.span) / window.stride + 1
                                              : (positions - 1) * window.stride + window.span;
            if (read->passage == PASS_TAKEN || read->passage == PASS_CARRIED)
                copies += piece_bytes(study, region, schedule, read->value, read->axes, reach);
            if (read->maker == TSW_NO_ID || !read->is_last) continue;
            uint32_t from = region->members.items[read->maker].phase;
            freed += piece_bytes(study, region, schedule, read->value, read->axes,
                                 longest_span(schedule, region, from, last));
        }
        tsw_ids outputs = study->ir->ops.items[member->node].outputs;
        for (uint32_t k = 0; k < outputs.count; k++)
            if (outputs.ids[k] != TSW_NO_ID)
                made +=
                    piece_bytes(study, region, schedule, outputs.ids[k], member->axes, positions);
        uint64_t scratch = tsw_scratch_bytes(study, member->node, schedule->items, made);
        bool is_view = tsw_ir_has(study->ir, member->node, TRAIT_VIEW);
        peak = TSW_MAX(peak, alive + copies + (is_view ? 0 : made) + scratch);
        alive += made - freed;
    }
    return peak + (uint64_t)schedule->ring_bytes + schedule->bytes;
}
