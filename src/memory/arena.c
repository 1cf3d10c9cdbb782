#include "memory/arena.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/error.h"
#include "system/threads.h"

enum {
    // After this many runs in a row in new orders, planning waits until an order repeats.
    MAX_DEPARTURES = 4,
    // Blocks outside the plan may come to this, and to an eighth of the arena, before the arena's
    // idle pages are given back to make room for them.
    SPILL_BYTES = 1 << 20,
    // The small runs in a row after which a plan shrinks, at first and at most.
    LEAST_PATIENCE = 2,
    MOST_PATIENCE = 64,
    WORTH_SHRINKING_BYTES = 4 << 20,
};

// Bytes in use within the arena.
typedef struct piece {
    uint64_t offset, bytes;
    uint32_t record;
} piece;

// What partners share. All but the pool and the atomics belongs to the one whose turn it is.
typedef struct shared_arena {
    tsw_allocator allocator;
    tsw_pool *pool;
    atomic_uint members;
    atomic_bool taken;
    bool is_resting; // The pool keeps few spare pages. Asking it would take a lock in each run.
    char *block;     // The arena. Each piece that outlives its run holds a count of it.
    uint64_t bytes;
    // In use when a run left its plan, or when it ended. There is room for a whole plan.
    TSW_ARRAY(piece) pieces;
} shared_arena;

// A block that outlived its run, and the pool's block that it is or lies in.
typedef struct survivor {
    char *address, *block;
    uint64_t bytes;
} survivor;

// A run starts at FOLLOWING, or at DEPARTED if there is no plan, and only ever moves down.
typedef enum run_phase {
    FOLLOWING, // Every step so far was the planned one.
    DEPARTED,  // Blocks come from the pool, and `pieces` has those still alive in the arena.
    DRAINED,   // The arena's other pages have been given back.
    IDLE,      // Between runs.
} run_phase;

struct tsw_arena {
    tsw_allocator allocator;
    shared_arena *shared;
    void (*on_allocate)(void *context);
    void *context;
    tsw_lock lock; // Over all below.
    size_t users;  // The blocks in use, and the owner until it destroys the arena.
    tsw_arena_plan plan;
    tsw_recording now, before;
    TSW_ARRAY(survivor) survivors;
    bool outputs_outside, planned_outside;
    bool lost_track;     // `now` lacks some of the run's blocks.
    bool complete;       // `now` is a whole run.
    bool outgrown;       // The last run kept to the order, but not to the sizes.
    uint32_t departures; // The runs in a row that did not keep to the order.
    uint64_t plans;

    int64_t small_runs; // In a row. Negative while a foreseen plan is still being grown into.
    int64_t patience, runs_since_shrinking;
    uint64_t bytes_before_shrinking; // Zero once the plan has grown back.

    // Of the run in progress.
    run_phase phase;
    uint64_t unplanned, spilled_bytes, most_spilled_bytes;
    uint64_t live_bytes, limit_bytes, refused_bytes; // Of the blocks in `now`.
};

static bool holds(const shared_arena *shared, const char *address) {
    return (uintptr_t)address - (uintptr_t)shared->block < shared->bytes;
}

static int by_offset(const void *a, const void *b) {
    uint64_t x = ((const piece *)a)->offset, y = ((const piece *)b)->offset;
    return (x > y) - (x < y);
}

static void sort_pieces(shared_arena *shared) {
    if (shared->pieces.count > 1)
        qsort(shared->pieces.items, shared->pieces.count, sizeof(piece), by_offset);
}

static void note_piece(shared_arena *shared, const tsw_record *record, size_t index) {
    shared->pieces.items[shared->pieces.count++] =
        (piece){(uint64_t)(record->address - shared->block), record->bytes, (uint32_t)index};
}

// Gives back every page of the arena that no piece uses.
static void drain(shared_arena *shared) {
    uint64_t end = 0;
    for (size_t i = 0; i < shared->pieces.count; i++) {
        const piece *used = &shared->pieces.items[i];
        if (!used->bytes) continue;
        tsw_block_discard(shared->block, end, used->offset);
        end = used->offset + used->bytes;
    }
    tsw_block_discard(shared->block, end, shared->bytes);
}

// Lets go of the arena. Whatever still lies in it keeps it, and of it only its own pages.
static void retire(shared_arena *shared) {
    if (!shared->block) return;
    if (tsw_block_count(shared->block) > 1) {
        sort_pieces(shared);
        drain(shared);
    }
    tsw_block_release(shared->block);
    shared->block = NULL;
    shared->bytes = 0;
}

static void leave_plan(tsw_arena *self) {
    if (self->phase != FOLLOWING) return;
    self->phase = DEPARTED;
    for (size_t i = 0; i < self->now.records.count; i++) {
        const tsw_record *record = &self->now.records.items[i];
        if (record->died == TSW_ALIVE && holds(self->shared, record->address))
            note_piece(self->shared, record, i);
    }
    sort_pieces(self->shared);
}

static void *spill(tsw_arena *self, size_t bytes) {
    shared_arena *shared = self->shared;
    self->unplanned++;
    self->spilled_bytes += bytes;
    self->most_spilled_bytes = TSW_MAX(self->most_spilled_bytes, self->spilled_bytes);
    if (self->phase != DRAINED && shared->block &&
        self->spilled_bytes > TSW_MAX(shared->bytes / 8, SPILL_BYTES)) {
        leave_plan(self);
        drain(shared);
        self->phase = DRAINED;
    }
    return tsw_pool_allocate(shared->pool, bytes);
}

static bool is_planned_step(const tsw_arena *self, size_t record) {
    return self->phase == FOLLOWING && self->now.steps < self->plan.steps &&
           self->plan.order[self->now.steps] == record;
}

static void *allocate_in_run(tsw_arena *self, size_t bytes) {
    if (self->limit_bytes && bytes > self->limit_bytes - self->live_bytes) {
        if (!self->refused_bytes) self->refused_bytes = self->live_bytes + bytes;
        return NULL;
    }
    size_t index = self->now.records.count;
    if (index == TSW_MAX_RECORDS || !TSW_RESERVE(&self->allocator, self->now.records, index + 1))
        self->lost_track = true;
    if (self->lost_track || !is_planned_step(self, index)) leave_plan(self);

    char *address;
    const tsw_slot *slot = self->phase == FOLLOWING ? &self->plan.slots[index] : NULL;
    if (slot && bytes <= slot->bytes) {
        address = self->shared->block + slot->offset;
    } else {
        bool outside = slot && slot->offset == TSW_OUTSIDE;
        address = outside ? tsw_pool_allocate(self->shared->pool, bytes) : spill(self, bytes);
        if (!address || self->lost_track) return address;
        *tsw_block_tag(address) = (uint32_t)index;
    }
    self->live_bytes += bytes;
    self->now.records.items[self->now.records.count++] =
        (tsw_record){address, bytes, self->now.steps++, TSW_ALIVE};
    return address;
}

static void *allocate(tsw_arena *self, size_t bytes) {
    if (self->on_allocate) self->on_allocate(self->context);
    tsw_lock_take(&self->lock);
    void *address = self->phase == IDLE ? tsw_pool_allocate(self->shared->pool, bytes)
                                        : allocate_in_run(self, bytes);
    self->users += address != NULL;
    tsw_lock_drop(&self->lock);
    return address;
}

// The record of this run's block at `address`, if `index` is that.
static tsw_record *live_record(const tsw_arena *self, size_t index, const char *address) {
    if (index >= self->now.records.count) return NULL;
    tsw_record *record = &self->now.records.items[index];
    return record->address == address && record->died == TSW_ALIVE ? record : NULL;
}

static void free_piece(tsw_arena *self, const char *address) {
    shared_arena *shared = self->shared;
    tsw_record *record = NULL;
    if (self->phase == FOLLOWING && self->now.steps < self->plan.steps)
        record = live_record(self, self->plan.order[self->now.steps], address);
    if (!record) {
        leave_plan(self);
        piece key = {.offset = (uint64_t)(address - shared->block)};
        piece *used =
            bsearch(&key, shared->pieces.items, shared->pieces.count, sizeof key, by_offset);
        assert(used && used->bytes);
        record = &self->now.records.items[used->record];
        if (self->phase == DRAINED)
            tsw_block_discard(shared->block, key.offset, key.offset + used->bytes);
        used->bytes = 0;
    }
    record->died = self->now.steps++;
    self->live_bytes -= record->bytes;
}

static bool free_survivor(tsw_arena *self, const char *address) {
    for (size_t i = self->survivors.count; i-- > 0;) {
        if (self->survivors.items[i].address != address) continue;
        tsw_block_release(self->survivors.items[i].block);
        self->survivors.items[i] = self->survivors.items[--self->survivors.count];
        return true;
    }
    return false;
}

static void free_block(tsw_arena *self, char *block) {
    uint32_t index = *tsw_block_tag(block);
    tsw_record *record = self->phase != IDLE ? live_record(self, index, block) : NULL;
    if (record) {
        if (!is_planned_step(self, index)) leave_plan(self);
        record->died = self->now.steps++;
        self->live_bytes -= record->bytes;
        self->spilled_bytes -= TSW_MIN(record->bytes, self->spilled_bytes);
    }
    tsw_block_release(block);
}

// Also unlocks the arena.
static void drop_user(tsw_arena *self) {
    bool last = --self->users == 0;
    tsw_lock_drop(&self->lock);
    if (!last) return;
    tsw_free(&self->allocator, self->survivors.items);
    tsw_free(&self->allocator, self);
}

static void *reallocate(void *context, void *address, size_t bytes) {
    tsw_arena *self = context;
    if (bytes || !address) return bytes && !address ? allocate(self, bytes) : NULL;
    tsw_lock_take(&self->lock);
    if (self->phase != IDLE && holds(self->shared, address))
        free_piece(self, address);
    else if (!free_survivor(self, address))
        free_block(self, address);
    drop_user(self);
    return NULL;
}

tsw_allocator tsw_arena_allocator(tsw_arena *arena) { return (tsw_allocator){reallocate, arena}; }

// What the last run's outputs took from the pool. The next run's are likely to need as much.
static uint64_t outside_bytes(const tsw_arena *self) {
    uint64_t bytes = 0;
    for (size_t i = 0; self->planned_outside && i < self->now.records.count; i++)
        if (self->now.records.items[i].died == TSW_ALIVE) bytes += self->now.records.items[i].bytes;
    return bytes;
}

static void report_plan(const tsw_arena *self, tsw_runner_stats *stats) {
    stats->arena_bytes = self->plan.arena_bytes;
    stats->lower_bound_bytes = self->plan.lower_bound_bytes;
    stats->plans = self->plans;
    stats->outside_bytes = outside_bytes(self);
}

// Without the memory to plan, the runs go on from the pool.
static void replan(tsw_arena *self, bool headroom) {
    self->planned_outside = self->outputs_outside;
    tsw_arena_plan_options options = {tsw_pool_memory(self->shared->pool)->alignment,
                                      self->outputs_outside, headroom};
    if (tsw_arena_plan_remake(&self->plan, &self->now, options, NULL) != TSW_OK)
        tsw_arena_plan_clear(&self->plan);
    self->plans++;
}

// Has the arena hold the plan, and nothing of an earlier run.
static tsw_status prepare(tsw_arena *self, tsw_error *error) {
    shared_arena *shared = self->shared;
    if (shared->is_resting) tsw_pool_limit_spares(shared->pool, UINT64_MAX);
    shared->is_resting = false;
    bool has_partner = atomic_load(&shared->members) > 1;
    bool in_use = shared->block && tsw_block_count(shared->block) > 1;
    if (in_use) retire(shared);
    self->outputs_outside |= in_use || has_partner;
    if (self->outputs_outside != self->planned_outside && self->plan.order && self->complete)
        replan(self, false);

    uint64_t bytes = self->plan.arena_bytes;
    if (!TSW_RESERVE(&shared->allocator, shared->pieces, self->plan.slot_count) ||
        !TSW_RESERVE(&self->allocator, self->survivors,
                     self->survivors.count + self->plan.slot_count))
        return tsw_no_memory(error);
    if (bytes <= shared->bytes && (has_partner || bytes >= shared->bytes - shared->bytes / 8))
        return TSW_OK;
    retire(shared);
    if (bytes && !(shared->block = tsw_pool_allocate(shared->pool, bytes)))
        return TSW_FAIL(error, TSW_ERR_NO_MEMORY, "out of memory for an arena of %s bytes",
                        TSW_COUNT(bytes));
    shared->bytes = bytes;
    tsw_pool_trim(shared->pool, outside_bytes(self));
    return TSW_OK;
}

tsw_status tsw_arena_begin(tsw_arena *arena, tsw_error *error) {
    tsw_lock_take(&arena->lock);
    assert(arena->phase == IDLE);
    tsw_status status = prepare(arena, error);
    if (status == TSW_OK) {
        tsw_recording spare = arena->before;
        arena->before = arena->now;
        arena->now = spare;
        arena->now.records.count = arena->now.steps = 0;
        arena->shared->pieces.count = 0;
        arena->unplanned = arena->spilled_bytes = arena->most_spilled_bytes = 0;
        arena->live_bytes = 0;
        arena->complete = arena->lost_track = false;
        arena->phase = arena->plan.order ? FOLLOWING : DEPARTED;
    }
    tsw_lock_drop(&arena->lock);
    return status;
}

static void keep_survivors(tsw_arena *self) {
    shared_arena *shared = self->shared;
    shared->pieces.count = 0;
    // The arena's come first, because room was reserved for them. One of the pool's that finds no
    // room is still freed rightly, and is only copied if it is an output.
    for (int in_arena = 1; in_arena >= 0; in_arena--) {
        for (size_t i = 0; i < self->now.records.count; i++) {
            const tsw_record *record = &self->now.records.items[i];
            if (record->died != TSW_ALIVE || holds(shared, record->address) != in_arena) continue;
            if (in_arena) note_piece(shared, record, i);
            char *block = in_arena ? tsw_block_retain(shared->block) : record->address;
            (void)TSW_PUSH(&self->allocator, self->survivors,
                           (survivor){record->address, block, record->bytes});
        }
    }
}

// Whether the plan has been far too large for long enough. The run kept to its order.
static bool should_shrink(tsw_arena *self) {
    if (self->plan.arena_bytes < WORTH_SHRINKING_BYTES) return false;
    uint64_t used = 0;
    for (size_t i = 0; i < self->now.records.count; i++)
        if (self->plan.slots[i].offset != TSW_OUTSIDE) used += self->now.records.items[i].bytes;
    self->small_runs = used < self->plan.total_bytes / 2 ? self->small_runs + 1 : 0;
    return self->small_runs >= self->patience;
}

// Growing back costs a fault for each page, so each time that it soon follows a shrinking, the next
// waits twice as long.
static void adjust_patience(tsw_arena *self) {
    if (!self->bytes_before_shrinking) return;
    self->runs_since_shrinking++;
    if (self->plan.arena_bytes < self->bytes_before_shrinking / 2) return;
    bool soon = self->runs_since_shrinking < 4 * self->patience;
    self->patience = soon ? TSW_MIN(2 * self->patience, MOST_PATIENCE)
                          : TSW_MAX(self->patience / 2, LEAST_PATIENCE);
    self->bytes_before_shrinking = 0;
}

static void learn(tsw_arena *self) {
    bool kept_order = self->phase == FOLLOWING && self->now.steps == self->plan.steps;
    bool was_outgrown = self->outgrown;
    self->outgrown = false;
    if (kept_order && !self->unplanned) {
        self->departures = 0;
        if (!should_shrink(self)) return;
        self->bytes_before_shrinking = self->plan.arena_bytes;
        self->runs_since_shrinking = 0;
        tsw_arena_plan_clear(&self->plan);
    }
    self->small_runs = 0;
    self->outgrown = kept_order || tsw_recording_same_order(&self->now, &self->before);
    self->departures = self->outgrown ? 0 : self->departures + 1;
    if (self->lost_track || self->departures > MAX_DEPARTURES) {
        tsw_arena_plan_clear(&self->plan);
        return;
    }
    replan(self, was_outgrown);
    tsw_pool_trim(self->shared->pool, outside_bytes(self));
}

void tsw_arena_end(tsw_arena *arena, bool complete, tsw_runner_stats *stats) {
    tsw_lock_take(&arena->lock);
    assert(arena->phase != IDLE);
    shared_arena *shared = arena->shared;
    uint64_t planned_bytes = arena->plan.arena_bytes;
    arena->complete = complete && !arena->lost_track;
    keep_survivors(arena);
    if (complete) learn(arena);
    arena->phase = IDLE;
    adjust_patience(arena);
    if (arena->plan.arena_bytes < planned_bytes / 2) retire(shared);
    stats->unplanned_allocations += arena->unplanned;
    report_plan(arena, stats);
    // Keep only the spare pages that a run like this one could use. A failed run is no guide.
    uint64_t spilled_bytes = complete ? arena->most_spilled_bytes : 0;
    tsw_pool_trim(shared->pool, shared->bytes + 2 * (stats->outside_bytes + spilled_bytes));
    tsw_lock_drop(&arena->lock);
}

bool tsw_arena_foresee(tsw_arena *arena, uint64_t rows, tsw_runner_stats *stats) {
    if (!arena->complete || !tsw_recording_same_order(&arena->now, &arena->before)) return false;
    tsw_recording_extend(&arena->now, &arena->before, rows);
    replan(arena, false);
    arena->small_runs = -(int64_t)rows;
    report_plan(arena, stats);
    return arena->plan.order != NULL;
}

void tsw_arena_forget(tsw_arena *arena, tsw_runner_stats *stats) {
    tsw_arena_plan_clear(&arena->plan);
    arena->departures = 0;
    arena->small_runs = 0;
    arena->outgrown = arena->planned_outside = false;
    report_plan(arena, stats);
}

void tsw_arena_give_back(tsw_arena *arena) {
    retire(arena->shared);
    tsw_pool_trim(arena->shared->pool, 0);
}

void tsw_arena_rest(tsw_arena *arena) {
    if (arena->shared->bytes >= WORTH_SHRINKING_BYTES) retire(arena->shared);
    tsw_pool_limit_spares(arena->shared->pool, WORTH_SHRINKING_BYTES);
    arena->shared->is_resting = true;
}

bool tsw_arena_adopt(tsw_arena *arena, tsw_tensor *view) {
    char *address = tsw_span_address(view->storage), *block = NULL;
    tsw_lock_take(&arena->lock);
    for (size_t i = arena->survivors.count; !block && i-- > 0;) {
        const survivor *kept = &arena->survivors.items[i];
        if ((uintptr_t)address - (uintptr_t)kept->address < kept->bytes) block = kept->block;
    }
    tsw_lock_drop(&arena->lock);
    if (!block) return false;
    view->memory = tsw_pool_memory(arena->shared->pool);
    view->storage.handle = block;
    view->storage.offset = (uint64_t)(address - block);
    return true;
}

uint64_t tsw_arena_set_limit(tsw_arena *arena, uint64_t bytes) {
    tsw_lock_take(&arena->lock);
    assert(arena->phase == IDLE);
    uint64_t refused_bytes = arena->refused_bytes;
    arena->limit_bytes = bytes;
    arena->refused_bytes = 0;
    tsw_lock_drop(&arena->lock);
    return refused_bytes;
}

void tsw_arena_keep_outputs_outside(tsw_arena *arena) { arena->outputs_outside = true; }

bool tsw_arena_take_turn(tsw_arena *arena) {
    return !atomic_exchange_explicit(&arena->shared->taken, true, memory_order_acquire);
}

void tsw_arena_end_turn(tsw_arena *arena) {
    atomic_store_explicit(&arena->shared->taken, false, memory_order_release);
}

const tsw_arena_plan *tsw_arena_get_plan(const tsw_arena *arena) { return &arena->plan; }

const tsw_recording *tsw_arena_get_recording(const tsw_arena *arena) { return &arena->now; }

tsw_pool *tsw_arena_pool(const tsw_arena *arena) { return arena->shared->pool; }

tsw_status tsw_arena_create(const tsw_arena_options *options, tsw_arena **out_arena,
                            tsw_error *error) {
    const tsw_allocator *allocator = options->allocator;
    shared_arena *shared = options->partner ? options->partner->shared : NULL;
    if (shared && tsw_pool_memory(shared->pool)->alignment < options->alignment)
        return TSW_FAIL(error, TSW_ERR_MISMATCH,
                        "the arena to share is not aligned to the %" PRIu32
                        " bytes that this engine needs",
                        options->alignment);
    tsw_arena *self = TSW_NEW(allocator, tsw_arena, 1);
    if (!self) return tsw_no_memory(error);
    if (!shared && (shared = TSW_NEW(allocator, shared_arena, 1))) {
        shared->allocator = tsw_allocator_keep(allocator);
        shared->pool = tsw_pool_create(allocator, options->alignment);
    }
    if (!shared || !shared->pool) {
        tsw_free(allocator, shared);
        tsw_free(allocator, self);
        return tsw_no_memory(error);
    }
    atomic_fetch_add(&shared->members, 1);
    *self = (tsw_arena){.allocator = tsw_allocator_keep(allocator),
                        .shared = shared,
                        .on_allocate = options->on_allocate,
                        .context = options->context,
                        .lock = TSW_LOCK_INIT,
                        .users = 1,
                        .plan.region.allocator = tsw_allocator_keep(allocator),
                        .patience = LEAST_PATIENCE,
                        .phase = IDLE};
    *out_arena = self;
    return TSW_OK;
}

void tsw_arena_destroy(tsw_arena *arena) {
    if (!arena) return;
    tsw_lock_take(&arena->lock);
    assert(arena->phase == IDLE);
    shared_arena *shared = arena->shared;
    if (atomic_fetch_sub(&shared->members, 1) == 1) {
        retire(shared);
        tsw_pool_close(shared->pool);
        tsw_free(&shared->allocator, shared->pieces.items);
        tsw_free(&shared->allocator, shared);
    }
    arena->shared = NULL;
    tsw_arena_plan_clear(&arena->plan);
    tsw_free(&arena->allocator, arena->now.records.items);
    tsw_free(&arena->allocator, arena->before.records.items);
    drop_user(arena);
}
