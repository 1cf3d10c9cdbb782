// Every move checks the shape of what it is given against the schedule before it touches a byte. So
// a wrong forecast fails the run, and the whole graph then answers.
#include "rewrite/tiles/moves.h"

#include <assert.h>
#include <string.h>

#include "base/error.h"
#include "rewrite/tiles/strided.h"
#include "rewrite/tiles/tiling.h"

enum {
    FRAME_ALIGNMENT = 64,
    SHARE_BYTES = 64 << 10, // Less is copied sooner than another thread could be asked.
};

// A block of a value, and where it starts in the whole.
typedef struct tile_box {
    tsw_shape shape;
    int64_t origin[TSW_MAX_RANK];
    char *data;
} tile_box;

typedef struct moving {
    const tile_study *study;
    const tile_region *region;
    tsw_move_call *call;
    tsw_error *error;
    const tile_schedule *schedule;
    int64_t trip;
    uint32_t value, last; // What is moved, and the last dimension.
} moving;

static tsw_status fail_shape(const moving *m, const tsw_shape *found, const tsw_shape *foreseen) {
    return TSW_FAIL(m->error, TSW_ERR_MISMATCH, "\"%s\" is %s where tiling foresaw %s",
                    m->study->ir->values.items[m->value].spec.name, tsw_shape_format(found).text,
                    tsw_shape_format(foreseen).text);
}

static tsw_status get(const moving *m, uint32_t index, tile_box *box) {
    tsw_shape found;
    TSW_TRY(m->call->input(m->call, index, &found, &box->data, m->error));
    return tsw_shape_equal(&found, &box->shape) ? TSW_OK : fail_shape(m, &found, &box->shape);
}

static tsw_status make(const moving *m, tile_box *box) {
    return m->call->output(m->call, 0, &box->shape, &box->data, m->error);
}

static tile_box whole_box(const moving *m) {
    const ir_shape *shape = tsw_study_shape(m->study, m->value);
    tile_box box = {.shape.rank = shape->rank};
    for (int32_t axis = 0; axis < shape->rank; axis++)
        box.shape.dims[axis] = m->schedule->items[shape->dims[axis]];
    return box;
}

static tile_span span_of(const moving *m, uint32_t member, uint32_t dimension) {
    uint32_t phase = m->region->members.items[member].phase;
    return tsw_tile_span(m->schedule, m->region, phase, dimension, m->trip);
}

static void set_span(tile_box *box, int32_t axis, tile_span span) {
    box->origin[axis] = span.begin;
    box->shape.dims[axis] = span.end - span.begin;
}

// The part of the value that a member's piece of this trip corresponds to. A member that waits gets
// an empty batch of one position.
static tile_box piece_box(const moving *m, uint32_t member, tile_axes axes) {
    tile_box box = whole_box(m);
    for (uint32_t d = 0; d <= m->last; d++) {
        tile_span span = span_of(m, member, d);
        if (span.begin == span.end) {
            // An operand that is broadcast along the batch needs no emptying.
            const tile_member *own = &m->region->members.items[member];
            bool is_lower =
                tsw_ir_operator(m->study->ir, own->node)->rule == AXES_BROADCAST &&
                box.shape.rank < tsw_study_shape(m->study, tsw_member_value(m->study, own))->rank;
            if (m->last ? !axes.of[0] : box.shape.dims[0] == 1 && axes.of[0] && !is_lower)
                box.shape.dims[0] = 0;
            span = (tile_span){0, 1};
        }
        if (axes.of[d] != TILE_UNCUT) set_span(&box, axes.of[d], span);
    }
    return box;
}

static bool waits(const moving *m, uint32_t member) {
    tile_span span = span_of(m, member, m->last);
    return span.begin == span.end;
}

static size_t item_bytes(const moving *m) {
    return tsw_dtype_bits(tsw_study_shape(m->study, m->value)->dtype) / 8;
}

// A box's extents as its bytes lie.
static tsw_shape as_stored(const moving *m, tsw_shape shape) {
    uint32_t block = m->study->block;
    if (m->study->orders[m->value] == ORDER_BLOCKED && shape.rank == 4 && block &&
        shape.dims[1] % block == 0) {
        shape.dims[1] /= block;
        shape.dims[3] *= block;
    }
    return shape;
}

// Copies what the two boxes have in common within a span of one axis.
static void copy_span(const moving *m, tile_box to, tile_box from, int32_t span_axis,
                      tile_span span) {
    size_t to_at = 0, from_at = 0, to_stride = item_bytes(m), from_stride = to_stride;
    strided_copy runs = {to.data, from.data, to_stride, .rank = to.shape.rank};
    to.shape = as_stored(m, to.shape);
    from.shape = as_stored(m, from.shape);
    for (int32_t axis = to.shape.rank; axis-- > 0;) {
        int64_t begin = TSW_MAX(to.origin[axis], from.origin[axis]);
        int64_t end = TSW_MIN(to.origin[axis] + to.shape.dims[axis],
                              from.origin[axis] + from.shape.dims[axis]);
        if (axis == span_axis) {
            begin = TSW_MAX(begin, span.begin);
            end = TSW_MIN(end, span.end);
        }
        if (end <= begin) return;
        runs.counts[axis] = (size_t)(end - begin);
        runs.to_strides[axis] = to_stride;
        runs.from_strides[axis] = from_stride;
        if (runs.rank == axis + 1 && runs.run_bytes == to_stride && runs.run_bytes == from_stride) {
            runs.run_bytes *= runs.counts[axis];
            runs.rank = axis;
        }
        to_at += (size_t)(begin - to.origin[axis]) * to_stride;
        from_at += (size_t)(begin - from.origin[axis]) * from_stride;
        to_stride *= (size_t)to.shape.dims[axis];
        from_stride *= (size_t)from.shape.dims[axis];
    }
    runs.to += to_at;
    runs.from += from_at;
    runs.shares = TSW_MAX(TSW_MIN(tsw_strided_bytes(&runs) / SHARE_BYTES, m->study->shares), 1);
    if (runs.shares == 1)
        tsw_strided_copy_share(&runs, 0);
    else
        m->call->share_out(m->call, tsw_strided_copy_share, &runs, runs.shares);
}

static void copy(const moving *m, tile_box to, tile_box from) {
    copy_span(m, to, from, TILE_UNCUT, (tile_span){0});
}

// What a read needs in this trip, with its padding, which lies outside the value.
static tile_box read_box(const moving *m, const tile_read *read) {
    tile_box box = piece_box(m, read->member, read->axes);
    int8_t axis = read->axes.of[m->last];
    if (axis == TILE_UNCUT) return box;
    int64_t begin = box.origin[axis], end = begin + box.shape.dims[axis];
    tsw_sliding window = read->window;
    tsw_reach reach = tsw_sliding_reach(window, begin, end, whole_box(m).shape.dims[axis]);
    set_span(&box, axis,
             window.transposed ? (tile_span){reach.begin, reach.end}
                               : (tile_span){begin * window.stride - window.pad,
                                             (end - 1) * window.stride - window.pad + window.span});
    return box;
}

static void pad(const moving *m, const tile_read *read, tile_box box) {
    int8_t axis = read->axes.of[m->last];
    if (axis == TILE_UNCUT) return;
    int64_t extent = whole_box(m).shape.dims[axis];
    int64_t begin = box.origin[axis], end = begin + box.shape.dims[axis];
    if (begin >= 0 && end <= extent) return;
    // The box's bytes as rows of one position each.
    tsw_shape stored = as_stored(m, box.shape);
    size_t row = item_bytes(m), slabs = 1;
    for (int32_t i = 0; i < stored.rank; i++)
        if (i != axis) *(i < axis ? &slabs : &row) *= (size_t)stored.dims[i];
    assert(!read->repeats_edge || !slabs || (begin < extent && end > 0));
    size_t before = (size_t)TSW_MAX(TSW_MIN(end, 0) - begin, 0);
    size_t after = (size_t)TSW_MAX(end - TSW_MAX(begin, extent), 0);
    for (char *slab = box.data; slabs--; slab += row * (size_t)(end - begin)) {
        char *tail = slab + row * ((size_t)(end - begin) - after);
        if (!read->repeats_edge) {
            memset(slab, read->filling, row * before);
            memset(tail, read->filling, row * after);
            continue;
        }
        for (size_t at = 0; at < before; at++) memcpy(slab + row * at, slab + row * before, row);
        for (size_t at = 0; at < after; at++) memcpy(tail + row * at, tail - row, row);
    }
}

// Where a part lies in the whole if its bytes are consecutive there, and otherwise NULL.
static char *find_run(const moving *m, tile_box part, tile_box whole) {
    tsw_shape inner = as_stored(m, part.shape), outer = as_stored(m, whole.shape);
    size_t at = 0, stride = item_bytes(m);
    bool is_cut = false;
    for (int32_t axis = inner.rank; axis-- > 0; stride *= (size_t)outer.dims[axis]) {
        int64_t begin = part.origin[axis], count = inner.dims[axis];
        if (begin < 0 || count < 1 || begin + count > outer.dims[axis] || (is_cut && count > 1))
            return NULL;
        is_cut |= count < outer.dims[axis];
        at += (size_t)begin * stride;
    }
    return whole.data + at;
}

static tsw_status take(const moving *m, const tile_read *read) {
    tile_box whole = whole_box(m), part = read_box(m, read);
    TSW_TRY(get(m, 0, &whole));
    char *run = part.data = m->region->overwrites ? NULL : find_run(m, part, whole);
    TSW_TRY(make(m, &part));
    if (run && part.data == run) return TSW_OK;
    copy(m, part, whole);
    pad(m, read, part);
    return TSW_OK;
}

// Copies a span into a ring or out of it. Position p lies at p modulo the ring's length.
static void turn_ring(const moving *m, tile_box ring, int8_t axis, tile_span span, tile_box other,
                      bool stores) {
    int64_t positions = ring.shape.dims[axis];
    for (int64_t begin = span.begin; begin < span.end;) {
        ring.origin[axis] = begin - begin % positions;
        tile_span run = {begin, TSW_MIN(span.end, ring.origin[axis] + positions)};
        stores ? copy_span(m, ring, other, axis, run) : copy_span(m, other, ring, axis, run);
        begin = run.end;
    }
}

static tsw_status carry(const moving *m, uint32_t index) {
    const tile_read *read = &m->region->reads.items[index];
    int8_t axis = read->axes.of[m->last];
    tile_box piece = piece_box(m, read->maker, read->axes), part = read_box(m, read);
    TSW_TRY(get(m, 0, &piece));
    TSW_TRY(make(m, &part));
    tile_ring room = tsw_tile_rings(m->schedule)[index];
    tile_span made = span_of(m, read->maker, m->last), own = span_of(m, read->member, m->last);
    tile_box ring = waits(m, read->maker) ? part : piece;
    ring.shape.dims[axis] = room.positions;
    ring.data =
        (char *)m->schedule + tsw_round_up(m->schedule->bytes, FRAME_ALIGNMENT) + room.offset_bytes;
    if (!waits(m, read->member)) {
        tile_span held = {TSW_MAX(part.origin[axis], 0),
                          TSW_MIN(part.origin[axis] + part.shape.dims[axis], made.begin)};
        assert(held.begin >= held.end || made.begin - held.begin <= room.positions);
        turn_ring(m, ring, axis, held, part, false);
        copy(m, part, piece);
        pad(m, read, part);
    }
    int64_t next = tsw_read_next(read, own.end, whole_box(m).shape.dims[axis]);
    next = TSW_MAX(TSW_MAX(next, made.begin), made.end - room.positions);
    turn_ring(m, ring, axis, (tile_span){next, made.end}, piece, true);
    return TSW_OK;
}

static tsw_status crop(const moving *m, uint32_t index) {
    const tile_member *member = &m->region->members.items[index];
    const tile_read *read = &m->region->reads.items[member->reads.first];
    int8_t axis = member->axes.of[m->last];
    moving reading = *m;
    reading.value = read->value;
    tile_box given = read_box(&reading, read), piece = piece_box(m, index, member->axes);
    tile_box result = piece;
    tsw_sliding window = member->window;
    if (member->change == CHANGE_CROP)
        window = (tsw_sliding){window.stride, window.stride, 0, true};
    result.origin[axis] = given.origin[axis] * window.stride - window.pad;
    result.shape.dims[axis] = (given.shape.dims[axis] - 1) * window.stride + window.span;
    if (!waits(m, index)) {
        TSW_TRY(get(m, 0, &result));
        if (piece.origin[axis] < result.origin[axis] ||
            piece.origin[axis] + piece.shape.dims[axis] >
                result.origin[axis] + result.shape.dims[axis])
            return fail_shape(m, &result.shape, &piece.shape);
    }
    TSW_TRY(make(m, &piece));
    copy(m, piece, result);
    return TSW_OK;
}

// The engine shares the bytes where it can.
static tsw_status pass_on(const moving *m, tile_box from, tile_box to) {
    uint64_t count, wanted;
    TSW_TRY(tsw_shape_volume(&from.shape, &count, m->error));
    TSW_TRY(tsw_shape_volume(&to.shape, &wanted, m->error));
    if (count != wanted) return fail_shape(m, &from.shape, &to.shape);
    TSW_TRY(make(m, &to));
    if (count && to.data != from.data) memcpy(to.data, from.data, (size_t)count * item_bytes(m));
    return TSW_OK;
}

static tsw_status put(const moving *m, const tile_sink *sink) {
    enum { SINK_INPUT = 3 };
    tile_box whole = whole_box(m), done = {0};
    tile_box piece = piece_box(m, sink->member, m->region->members.items[sink->member].axes);
    TSW_TRY(get(m, 0, &piece));
    TSW_TRY(get(m, SINK_INPUT, &whole));
    copy(m, whole, piece);
    TSW_TRY(make(m, &done));
    *done.data = true;
    return TSW_OK;
}

// Adds to the run's numbers those that depend on the data, and checks the sources against them.
static tsw_status learn(moving *m, int64_t *numbers) {
    const tile_region *region = m->region;
    for (int checks = !m->study->unknown.count; checks < 2; checks++) {
        for (uint32_t i = 0; i < region->sources.count; i++) {
            const ir_shape *shape = tsw_study_shape(m->study, m->value = region->sources.items[i]);
            tsw_shape found, foreseen = {.rank = TSW_MAX(shape->rank, 0)};
            char *data;
            if (shape->rank == TSW_ANY) continue;
            TSW_TRY(m->call->input(m->call, i + 1, &found, &data, m->error));
            for (int32_t axis = 0; axis < shape->rank; axis++) {
                int64_t *number = &numbers[shape->dims[axis]];
                if (*number == SYM_NO_VALUE && axis < found.rank) *number = found.dims[axis];
                foreseen.dims[axis] = *number;
            }
            if (!tsw_shape_equal(&found, &foreseen)) return fail_shape(m, &found, &foreseen);
        }
        if (!checks) tsw_symbols_evaluate(&m->study->forecast.symbols, numbers);
    }
    return TSW_OK;
}

static tsw_status make_room(moving *m) {
    tsw_move_call *call = m->call;
    char *trips = NULL, *frame = NULL;
    TSW_TRY(call->output(call, 0, &(tsw_shape){0}, &trips, m->error));
    memcpy(trips, &m->schedule->trips, sizeof m->schedule->trips);
    int64_t bytes =
        (int64_t)tsw_round_up(m->schedule->bytes, FRAME_ALIGNMENT) + m->schedule->ring_bytes;
    TSW_TRY(call->output(call, 1, &TSW_SHAPE(bytes), &frame, m->error));
    memcpy(frame, m->schedule, m->schedule->bytes);
    for (uint32_t i = 0; i < m->region->sinks.count; i++) {
        m->value = m->region->sinks.items[i].value;
        tile_box whole = whole_box(m);
        TSW_TRY(call->output(call, i + 2, &whole.shape, &whole.data, m->error));
    }
    return TSW_OK;
}

static tsw_status begin(moving *m, const int64_t *given) {
    size_t count = tsw_study_numbers(m->study);
    int64_t *numbers = TSW_NEW(&m->study->allocator, int64_t, count);
    if (!numbers) return tsw_no_memory(m->error);
    memcpy(numbers, given, count * sizeof *numbers);
    tile_grain grain;
    memcpy(&grain, given + count, sizeof grain);
    tile_schedule *schedule = NULL;
    tsw_status status = learn(m, numbers);
    if (!status)
        status = tsw_tile_schedule_create(m->study, m->region, numbers, grain, &schedule, m->error);
    m->schedule = schedule;
    if (!status) status = make_room(m);
    tsw_free(&m->study->allocator, schedule);
    tsw_free(&m->study->allocator, numbers);
    return status;
}

static tsw_status list_extents(const moving *m, const int64_t *numbers) {
    const ir_shape *list = tsw_study_shape(m->study, m->value);
    tile_box box = {.shape = TSW_SHAPE(list->content_count)};
    TSW_TRY(make(m, &box));
    for (uint32_t i = 0; i < list->content_count; i++) {
        if (numbers[list->contents[i]] == SYM_NO_VALUE)
            return TSW_FAIL(m->error, TSW_ERR_MISMATCH, "an extent could not be foreseen");
        ((int64_t *)box.data)[i] = numbers[list->contents[i]];
    }
    return TSW_OK;
}

static tsw_status move_piece(moving *m, tile_move move, tile_box first) {
    const tile_region *region = m->region;
    tsw_shape shape;
    char *frame, *trip;
    TSW_TRY(m->call->input(m->call, 1, &shape, &frame, m->error));
    TSW_TRY(m->call->input(m->call, 2, &shape, &trip, m->error));
    m->schedule = (const tile_schedule *)frame;
    memcpy(&m->trip, trip, sizeof m->trip);
    assert(m->trip >= 0 && m->trip < m->schedule->trips);
    if (move.kind == MOVE_TAKE || move.kind == MOVE_CARRY) {
        m->value = region->reads.items[move.item].value;
        return move.kind == MOVE_TAKE ? take(m, &region->reads.items[move.item])
                                      : carry(m, move.item);
    }
    if (move.kind == MOVE_PUT) {
        m->value = region->sinks.items[move.item].value;
        return put(m, &region->sinks.items[move.item]);
    }
    const tile_member *member = &region->members.items[move.item];
    m->value = tsw_member_value(m->study, member);
    return move.kind == MOVE_CROP ? crop(m, move.item)
                                  : pass_on(m, first, piece_box(m, move.item, member->axes));
}

tsw_status tsw_move_run(const tsw_mover *mover, tsw_move_call *call, tsw_error *error) {
    assert((uint64_t)call->index < mover->tiling->moves.count);
    tile_move move = mover->tiling->moves.items[call->index];
    moving m = {mover->study, &mover->tiling->regions.items[move.region], call, .error = error};
    m.last = m.region->dimension_count - 1;
    tile_box first = {0};
    TSW_TRY(call->input(call, 0, &first.shape, &first.data, error));
    switch (move.kind) {
    case MOVE_EXTENTS: m.value = move.item; return list_extents(&m, (const int64_t *)first.data);
    case MOVE_BEGIN: return begin(&m, (const int64_t *)first.data);
    case MOVE_END:
        m.value = m.region->sinks.items[move.item].value;
        return pass_on(&m, first, first);
    default: return move_piece(&m, move, first);
    }
}
