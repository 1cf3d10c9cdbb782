// The arena under a made-up engine that departs from its recording in every way that it can.
#include <pthread.h>

#include "base/arith.h"
#include "memory/arena.h"
#include "run/slice_size.h"
#include "support/check.h"

enum { MAX_LIVE = 12, STEPS = 80 };

typedef struct block {
    unsigned char *data;
    size_t bytes;
    unsigned char mark;
} block;

typedef struct engine {
    tsw_arena *arena;
    uint64_t order, chaos; // Seeds: of what every run does, and of how this one departs.
    unsigned percent;      // Of steps that depart.
    block live[MAX_LIVE];
    unsigned char marks;
    bool damaged;
} engine;

static void *take(tsw_arena *arena, size_t bytes) {
    tsw_allocator allocator = tsw_arena_allocator(arena);
    return tsw_realloc(&allocator, NULL, bytes, 1);
}

static void give(tsw_arena *arena, void *address) {
    tsw_allocator allocator = tsw_arena_allocator(arena);
    tsw_free(&allocator, address);
}

// A block that shares a byte with another, or loses a page, no longer holds its mark.
static bool is_intact(const block *b) {
    return b->data[0] == b->mark && memcmp(b->data, b->data + 1, b->bytes - 1) == 0;
}

static void release(engine *self, block *b) {
    if (!b->data) return;
    self->damaged |= !is_intact(b);
    give(self->arena, b->data);
    b->data = NULL;
}

static void release_all(engine *self) {
    for (int i = 0; i < MAX_LIVE; i++) release(self, &self->live[i]);
}

static void *act(void *context) {
    engine *self = context;
    uint64_t order = self->order;
    for (int step = 0; step < STEPS; step++) {
        uint64_t choice = tsw_random(&order), chaos = tsw_random(&self->chaos);
        bool departs = chaos % 100 < self->percent;
        if (departs && chaos >> 63) choice = chaos >> 8;
        block *b = &self->live[choice % MAX_LIVE];
        if (b->data) {
            release(self, b);
            continue;
        }
        b->bytes = 1 + (choice >> 20) % (choice >> 16 & 3 ? 300 : 200000);
        if (departs) b->bytes = 1 + (chaos >> 20) % (chaos >> 16 & 3 ? 2 * b->bytes : 1500000);
        b->data = take(self->arena, b->bytes);
        self->damaged |= (uintptr_t)b->data % 64 != 0;
        memset(b->data, b->mark = ++self->marks, b->bytes);
    }
    return NULL;
}

static tsw_runner_stats run(engine *self, bool complete) {
    tsw_error error;
    tsw_runner_stats stats = {0};
    assert_ok(tsw_arena_begin(self->arena, &error));
    act(self);
    tsw_arena_end(self->arena, complete, &stats);
    assert_false(self->damaged);
    return stats;
}

static engine make_engine(tsw_arena *partner, uint64_t seed) {
    tsw_error error;
    engine self = {.order = seed, .chaos = ~seed, .marks = (unsigned char)(seed * 85)};
    assert_ok(tsw_arena_create(&(tsw_arena_options){.partner = partner}, &self.arena, &error));
    return self;
}

static void finish(engine *self) {
    release_all(self);
    assert_false(self->damaged);
    tsw_arena_destroy(self->arena);
}

TEST(a_repeated_run_is_served_whole) {
    engine self = make_engine(NULL, 1);
    assert_true(run(&self, true).unplanned_allocations >= STEPS / 2);
    for (int i = 0; i < 3; i++) {
        release_all(&self);
        tsw_runner_stats stats = run(&self, true);
        assert_true(stats.unplanned_allocations == 0 && stats.plans == 1);
    }
    finish(&self);
}

TEST(partners_are_served_from_the_same_bytes) {
    engine pair[2] = {make_engine(NULL, 1)};
    pair[1] = make_engine(pair[0].arena, 2);
    void *served[2];
    for (int round = 0; round < 6; round++) {
        tsw_error error;
        tsw_runner_stats stats = {0};
        tsw_arena *arena = pair[round % 2].arena;
        assert_ok(tsw_arena_begin(arena, &error));
        give(arena, served[round % 2] = take(arena, 100 << round % 2));
        tsw_arena_end(arena, true, &stats);
        assert_int_equal(stats.unplanned_allocations, round < 2);
    }
    assert_ptr_equal(served[0], served[1]);
    finish(&pair[0]);
    finish(&pair[1]);
}

TEST(no_live_byte_is_handed_out_twice) {
    for (uint64_t seed = 0; seed < 12; seed++) {
        engine pair[2] = {make_engine(NULL, 2 * seed)};
        pair[1] = make_engine(seed % 2 ? pair[0].arena : NULL, 2 * seed + 1);
        uint64_t random = seed, served = 0;
        for (int i = 0; i < 60; i++) {
            engine *self = &pair[tsw_random(&random) % 2];
            uint64_t choice = tsw_random(&random);
            self->percent = choice % 3 ? 0 : 1 + (choice >> 8) % 8;
            // Some blocks outlive their run, and are released in the next or the one after.
            if (choice >> 16 & 7) release_all(self);
            served += run(self, choice >> 20 & 7).unplanned_allocations == 0;
            if ((choice >> 24 & 15) == 0) tsw_arena_give_back(self->arena);
        }
        assert_true(served > 0);
        finish(&pair[0]);
        finish(&pair[1]);
    }
}

TEST(worker_threads_may_allocate_in_any_order) {
    tsw_error error;
    engine workers[3] = {make_engine(NULL, 1)};
    tsw_arena *arena = workers[0].arena;
    for (int i = 1; i < 3; i++) workers[i] = (engine){arena, .order = 1, .marks = 85 * i + 85};
    for (int round = 0; round < 30; round++) {
        pthread_t threads[3];
        tsw_runner_stats stats = {0};
        assert_ok(tsw_arena_begin(arena, &error));
        for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, act, &workers[i]);
        for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
        tsw_arena_end(arena, true, &stats);
        for (int i = 0; i < 3; i++) release_all(&workers[i]);
        for (int i = 0; i < 3; i++) assert_false(workers[i].damaged);
    }
    tsw_arena_destroy(arena);
}

TEST(a_run_too_long_to_record_is_not_planned) {
    tsw_error error;
    engine self = make_engine(NULL, 1);
    tsw_runner_stats stats = {0};
    assert_ok(tsw_arena_begin(self.arena, &error));
    for (uint32_t i = 0; i <= TSW_MAX_RECORDS; i++) give(self.arena, take(self.arena, 8));
    tsw_arena_end(self.arena, true, &stats);
    assert_true(stats.plans == 0 && stats.unplanned_allocations == TSW_MAX_RECORDS + 1);
    finish(&self);
}

// The size that the search settles on, where a slice costs `fixed` and a row costs 1 until the
// slice outgrows a cache of `cached` rows.
static uint64_t search(double fixed, uint64_t cached, uint64_t most) {
    tsw_slice_search state = {.rows = 1};
    for (int i = 0; i < 100; i++) {
        double rows = (double)state.rows;
        tsw_slice_search_note(&state, fixed + rows * (state.rows > cached ? 1.5 : 1), most);
    }
    return state.rows;
}

TEST(the_slice_size_is_the_fastest_that_fits) {
    assert_int_equal(tsw_slice_size_default(32, 5 << 20, false), 1);
    assert_int_equal(tsw_slice_size_default(32, 5 << 20, true), 2);
    assert_int_equal(tsw_slice_size_default(7, 64, true), 1);
    assert_int_equal(tsw_slice_size_default(1 << 20, 1024, true), 1024);
    assert_int_equal(search(0, 1000, 1000), 1);
    assert_int_equal(search(4, 8, 1000), 8);
    assert_int_equal(search(100, 1000, 20), 16);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_repeated_run_is_served_whole),
        cmocka_unit_test(partners_are_served_from_the_same_bytes),
        cmocka_unit_test(no_live_byte_is_handed_out_twice),
        cmocka_unit_test(worker_threads_may_allocate_in_any_order),
        cmocka_unit_test(a_run_too_long_to_record_is_not_planned),
        cmocka_unit_test(the_slice_size_is_the_fastest_that_fits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
