#include "runner/arena.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/error.h"

enum {
    // After this many runs in a row in new orders, planning waits until an order repeats.
    MAX_DEPARTURES = 4,
    // Blocks outside the plan may come to this, and to an eighth of the arena, before the arena's
    // idle pages are given back to make room for them.
    SPILL_BYTES = 1 << 20,
};

// Bytes in use within the arena.
typedef struct piece {
    uint64_t offset, bytes;
    uint32_t record;
} piece;

// What partners share. All but the pool and the atomics belongs to the one whose turn it is.
typedef struct commons {
    tsw_allocator allocator;
    tsw_host_pool *pool;
    atomic_uint members;
    atomic_bool taken;
    char *block; // The arena. Each piece that outlives its run holds a count of it.
    uint64_t bytes;
    // In use when a run left its plan, or when it ended. There is room for a whole plan.
    TSW_ARRAY(piece) pieces;
} commons;

// A block that outlived its run, and the pool's block that it is or lies in.
typedef struct survivor {
    char *address, *block;
    uint64_t bytes;
} survivor;

struct tsw_arena {
    tsw_allocator allocator;
    commons *shared;
    pthread_mutex_t lock;
    tsw_layout layout;
    tsw_recording now, before;
    TSW_ARRAY(survivor) survivors;
    bool outputs_outside, planned_outside;
    bool complete;       // `now` is a whole run.
    bool outgrown;       // The last run kept to the order, but not to the sizes.
    uint32_t departures; // The runs in a row that did not keep to the order.
    uint64_t plans;

    // Of the run in progress.
    bool running, following, drained, lost_track;
    uint64_t unplanned, spilled_bytes;
};

static bool holds(const commons *shared, const char *address) {
    return (uintptr_t)address - (uintptr_t)shared->block < shared->bytes;
}

static int by_offset(const void *a, const void *b) {
    uint64_t x = ((const piece *)a)->offset, y = ((const piece *)b)->offset;
    return (x > y) - (x < y);
}

static void sort_pieces(commons *shared) {
    if (shared->pieces.count > 1)
        qsort(shared->pieces.items, shared->pieces.count, sizeof(piece), by_offset);
}

static void note_piece(commons *shared, const tsw_record *record, size_t index) {
    shared->pieces.items[shared->pieces.count++] =
        (piece){(uint64_t)(record->address - shared->block), record->bytes, (uint32_t)index};
}

// Gives back every page of the arena that no piece uses.
static void drain(commons *shared) {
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
static void retire(commons *shared) {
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
    if (!self->following) return;
    self->following = false;
    for (size_t i = 0; i < self->now.records.count; i++) {
        const tsw_record *record = &self->now.records.items[i];
        if (record->died == TSW_ALIVE && holds(self->shared, record->address))
            note_piece(self->shared, record, i);
    }
    sort_pieces(self->shared);
}

static void *spill(tsw_arena *self, size_t bytes) {
    commons *shared = self->shared;
    self->unplanned++;
    self->spilled_bytes += bytes;
    if (!self->drained && shared->block &&
        self->spilled_bytes > TSW_MAX(shared->bytes / 8, SPILL_BYTES)) {
        leave_plan(self);
        drain(shared);
        self->drained = true;
    }
    return tsw_host_pool_allocate(shared->pool, bytes);
}

static bool is_planned_step(const tsw_arena *self, size_t record) {
    return self->following && self->now.steps < self->layout.steps &&
           self->layout.order[self->now.steps] == record;
}

static void *allocate_in_run(tsw_arena *self, size_t bytes) {
    size_t index = self->now.records.count;
    if (index == TSW_MAX_RECORDS || !TSW_RESERVE(&self->allocator, self->now.records, index + 1))
        self->lost_track = true;
    if (self->lost_track || !is_planned_step(self, index)) leave_plan(self);

    char *address;
    const tsw_slot *slot = self->following ? &self->layout.slots[index] : NULL;
    if (slot && bytes <= slot->bytes) {
        address = self->shared->block + slot->offset;
    } else {
        bool outside = slot && slot->offset == TSW_OUTSIDE;
        address = outside ? tsw_host_pool_allocate(self->shared->pool, bytes) : spill(self, bytes);
        if (!address || self->lost_track) return address;
        *tsw_block_tag(address) = (uint32_t)index;
    }
    self->now.records.items[self->now.records.count++] =
        (tsw_record){address, bytes, self->now.steps++, TSW_ALIVE};
    return address;
}

void *tsw_arena_allocate(tsw_arena *arena, size_t bytes) {
    pthread_mutex_lock(&arena->lock);
    void *address = arena->running ? allocate_in_run(arena, bytes)
                                   : tsw_host_pool_allocate(arena->shared->pool, bytes);
    pthread_mutex_unlock(&arena->lock);
    return address;
}

// The record of this run's block at `address`, if `index` is that.
static tsw_record *live_record(const tsw_arena *self, size_t index, const char *address) {
    if (index >= self->now.records.count) return NULL;
    tsw_record *record = &self->now.records.items[index];
    return record->address == address && record->died == TSW_ALIVE ? record : NULL;
}

static void free_piece(tsw_arena *self, const char *address) {
    commons *shared = self->shared;
    tsw_record *record = NULL;
    if (self->following && self->now.steps < self->layout.steps)
        record = live_record(self, self->layout.order[self->now.steps], address);
    if (!record) {
        leave_plan(self);
        piece key = {.offset = (uint64_t)(address - shared->block)};
        piece *used =
            bsearch(&key, shared->pieces.items, shared->pieces.count, sizeof key, by_offset);
        record = &self->now.records.items[used->record];
        if (self->drained) tsw_block_discard(shared->block, key.offset, key.offset + used->bytes);
        used->bytes = 0;
    }
    record->died = self->now.steps++;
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
    tsw_record *record = self->running ? live_record(self, index, block) : NULL;
    if (record) {
        if (!is_planned_step(self, index)) leave_plan(self);
        record->died = self->now.steps++;
        self->spilled_bytes -= TSW_MIN(record->bytes, self->spilled_bytes);
    }
    tsw_block_release(block);
}

void tsw_arena_free(tsw_arena *arena, void *address) {
    pthread_mutex_lock(&arena->lock);
    if (arena->running && holds(arena->shared, address))
        free_piece(arena, address);
    else if (!free_survivor(arena, address))
        free_block(arena, address);
    pthread_mutex_unlock(&arena->lock);
}

static void report_plan(const tsw_arena *self, tsw_runner_stats *stats) {
    stats->arena_bytes = self->layout.arena_bytes;
    stats->lower_bound_bytes = self->layout.lower_bound_bytes;
    stats->plans = self->plans;
    stats->outside_bytes = 0;
    for (size_t i = 0; self->planned_outside && i < self->now.records.count; i++)
        if (self->now.records.items[i].died == TSW_ALIVE)
            stats->outside_bytes += self->now.records.items[i].bytes;
}

// Without the memory to plan, the runs go on from the pool.
static void replan(tsw_arena *self, bool headroom) {
    self->planned_outside = self->outputs_outside;
    tsw_layout_options options = {self->outputs_outside, headroom};
    if (tsw_layout_remake(&self->layout, &self->now, options, NULL) != TSW_OK)
        tsw_layout_clear(&self->layout);
    self->plans++;
}

// Has the arena hold the plan, and nothing of an earlier run.
static tsw_status prepare(tsw_arena *self, tsw_error *error) {
    commons *shared = self->shared;
    bool has_partner = atomic_load(&shared->members) > 1;
    bool in_use = shared->block && tsw_block_count(shared->block) > 1;
    if (in_use) retire(shared);
    self->outputs_outside |= in_use || has_partner;
    if (self->outputs_outside != self->planned_outside && self->layout.order && self->complete)
        replan(self, false);

    uint64_t bytes = self->layout.arena_bytes;
    if (!TSW_RESERVE(&shared->allocator, shared->pieces, self->layout.slot_count) ||
        !TSW_RESERVE(&self->allocator, self->survivors,
                     self->survivors.count + self->layout.slot_count))
        return tsw_no_memory(error);
    if (bytes <= shared->bytes && (has_partner || bytes >= shared->bytes - shared->bytes / 8))
        return TSW_OK;
    retire(shared);
    if (bytes && !(shared->block = tsw_host_pool_allocate(shared->pool, bytes)))
        return TSW_FAIL(error, TSW_ERR_NO_MEMORY, "out of memory for an arena of %s bytes",
                        TSW_COUNT(bytes));
    shared->bytes = bytes;
    tsw_host_pool_trim(shared->pool, 0);
    return TSW_OK;
}

tsw_status tsw_arena_begin(tsw_arena *arena, tsw_error *error) {
    TSW_TRY(prepare(arena, error));
    tsw_recording spare = arena->before;
    arena->before = arena->now;
    arena->now = spare;
    arena->now.records.count = arena->now.steps = 0;
    arena->shared->pieces.count = 0;
    arena->unplanned = arena->spilled_bytes = 0;
    arena->complete = arena->drained = arena->lost_track = false;
    arena->following = arena->layout.order != NULL;
    arena->running = true;
    return TSW_OK;
}

static void keep_survivors(tsw_arena *self) {
    commons *shared = self->shared;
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

static void learn(tsw_arena *self) {
    bool kept_order = self->following && self->now.steps == self->layout.steps;
    bool was_outgrown = self->outgrown;
    self->outgrown = false;
    if (kept_order && !self->unplanned) {
        self->departures = 0;
        return;
    }
    self->outgrown = kept_order || tsw_recording_same_order(&self->now, &self->before);
    self->departures = self->outgrown ? 0 : self->departures + 1;
    if (self->lost_track || self->departures > MAX_DEPARTURES) {
        tsw_layout_clear(&self->layout);
        return;
    }
    replan(self, was_outgrown);
    tsw_host_pool_trim(self->shared->pool, 0);
}

void tsw_arena_end(tsw_arena *arena, bool complete, tsw_runner_stats *stats) {
    arena->running = false;
    arena->complete = complete && !arena->lost_track;
    keep_survivors(arena);
    if (complete) learn(arena);
    stats->unplanned_allocations += arena->unplanned;
    report_plan(arena, stats);
    // A caller who kept many outputs and then released them has no use for so many spares.
    if (arena->planned_outside && !arena->unplanned)
        tsw_host_pool_trim(arena->shared->pool, arena->shared->bytes + 2 * stats->outside_bytes);
}

bool tsw_arena_plan_for_rows(tsw_arena *arena, uint64_t rows, tsw_runner_stats *stats) {
    if (!arena->complete || !tsw_recording_same_order(&arena->now, &arena->before)) return false;
    tsw_recording_extend(&arena->now, &arena->before, rows);
    replan(arena, false);
    report_plan(arena, stats);
    return arena->layout.order != NULL;
}

void tsw_arena_forget(tsw_arena *arena, tsw_runner_stats *stats) {
    tsw_layout_clear(&arena->layout);
    arena->departures = 0;
    arena->outgrown = arena->planned_outside = false;
    report_plan(arena, stats);
}

void tsw_arena_give_back(tsw_arena *arena) {
    retire(arena->shared);
    tsw_host_pool_trim(arena->shared->pool, 0);
}

bool tsw_arena_adopt(const tsw_arena *arena, tsw_tensor *view) {
    char *address = tsw_span_address(view->storage);
    for (size_t i = arena->survivors.count; i-- > 0;) {
        const survivor *kept = &arena->survivors.items[i];
        if ((uintptr_t)address - (uintptr_t)kept->address >= kept->bytes) continue;
        view->memory = tsw_host_pool_memory(arena->shared->pool);
        view->storage.handle = kept->block;
        view->storage.offset = (uint64_t)(address - kept->block);
        return true;
    }
    return false;
}

void tsw_arena_keep_outputs_outside(tsw_arena *arena) { arena->outputs_outside = true; }

bool tsw_arena_take_turn(tsw_arena *arena) {
    return !atomic_exchange_explicit(&arena->shared->taken, true, memory_order_acquire);
}

void tsw_arena_end_turn(tsw_arena *arena) {
    atomic_store_explicit(&arena->shared->taken, false, memory_order_release);
}

const tsw_layout *tsw_arena_layout(const tsw_arena *arena) { return &arena->layout; }

tsw_host_pool *tsw_arena_pool(const tsw_arena *arena) { return arena->shared->pool; }

tsw_status tsw_arena_create(tsw_arena *partner, const tsw_allocator *allocator,
                            tsw_arena **out_arena, tsw_error *error) {
    tsw_arena *self = TSW_NEW(allocator, tsw_arena, 1);
    if (!self) return tsw_no_memory(error);
    self->allocator = self->layout.region.allocator = tsw_allocator_keep(allocator);
    self->shared = partner ? partner->shared : TSW_NEW(allocator, commons, 1);
    if (!partner && self->shared) {
        self->shared->allocator = self->allocator;
        self->shared->pool = tsw_host_pool_create(allocator);
    }
    if (!self->shared || !self->shared->pool) {
        tsw_free(allocator, self->shared);
        tsw_free(allocator, self);
        return tsw_no_memory(error);
    }
    atomic_fetch_add(&self->shared->members, 1);
    pthread_mutex_init(&self->lock, NULL);
    *out_arena = self;
    return TSW_OK;
}

void tsw_arena_destroy(tsw_arena *arena) {
    if (!arena) return;
    commons *shared = arena->shared;
    if (atomic_fetch_sub(&shared->members, 1) == 1) {
        retire(shared);
        tsw_host_pool_close(shared->pool);
        tsw_free(&shared->allocator, shared->pieces.items);
        tsw_free(&shared->allocator, shared);
    }
    pthread_mutex_destroy(&arena->lock);
    tsw_layout_clear(&arena->layout);
    tsw_free(&arena->allocator, arena->now.records.items);
    tsw_free(&arena->allocator, arena->before.records.items);
    tsw_free(&arena->allocator, arena->survivors.items);
    tsw_free(&arena->allocator, arena);
}
