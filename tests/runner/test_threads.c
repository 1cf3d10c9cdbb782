// What the Python tests cannot reach: ownership, threads, cancelling and failing allocations.
#include <pthread.h>

#include "support/chain_model.h"
#include "tenstow/state.h"

enum { ADDITIONS = 5, FACTOR = ADDITIONS + 1, X = 0, Y = 1 };

static chain_model model;

static tsw_runner *open_with(tsw_runner_options options) {
    tsw_error error;
    tsw_runner *runner;
    options.threads = 1;
    assert_ok(tsw_runner_open(model.path, &options, &runner, &error));
    return runner;
}

static tsw_status fill(tsw_runner *runner, int64_t rows, uint64_t seed, tsw_error *error) {
    tsw_status status = tsw_runner_set_input(runner, "x", NULL, error);
    return status ? status
                  : tsw_runner_fill_inputs(runner, &(tsw_extent){"batch", rows}, 1, seed, error);
}

static double last_of(const tsw_tensor *tensor) {
    return tsw_dtype_read(TSW_F32, tsw_span_address(tensor->storage),
                          tsw_tensor_element_count(tensor) - 1);
}

static bool is_right(const tsw_runner *runner) {
    double miss =
        last_of(tsw_runner_output(runner, "y")) - FACTOR * last_of(tsw_runner_input_at(runner, X));
    return miss * miss < 1e-10;
}

TEST(a_taken_output_is_not_copied_and_never_changes) {
    enum { RUNS = 8 };
    tsw_error error;
    tsw_tensor taken[RUNS] = {0};
    double values[RUNS];
    tsw_runner *runner = open_with((tsw_runner_options){0});
    assert_fails(tsw_runner_take_output(runner, Y, taken, &error), TSW_ERR_NOT_FOUND, "last run");
    for (int i = 0; i < RUNS; i++) {
        assert_ok(fill(runner, 30000, (uint64_t)i, &error));
        assert_ok(tsw_runner_run(runner, &error));
        assert_true(is_right(runner));
        if (i < 2) continue; // The first to be taken lies in the arena.
        assert_ok(tsw_runner_take_output(runner, Y, &taken[i], &error));
        assert_ptr_equal(tsw_span_address(taken[i].storage),
                         tsw_span_address(tsw_runner_output_at(runner, Y)->storage));
        assert_int_equal(tsw_runner_get_stats(runner)->unplanned_allocations, 0);
        values[i] = last_of(&taken[i]);
    }
    tsw_runner_destroy(runner);
    for (int i = 2; i < RUNS; i++) {
        assert_true(last_of(&taken[i]) == values[i]);
        tsw_tensor_release(&taken[i]);
    }
}

static long resident_pages(void) {
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(line, sizeof line, file) || fclose(file)) abort();
    return strtol(line + strcspn(line, " "), NULL, 10);
}

TEST(outputs_that_were_kept_go_back_to_the_system) {
    enum { RUNS = 24, ROWS = 1 << 16 };
    tsw_error error;
    tsw_tensor taken[RUNS];
    tsw_runner *runner = open_with((tsw_runner_options){0});
    assert_ok(fill(runner, ROWS, 0, &error));
    for (int i = 0; i < RUNS; i++) {
        assert_ok(tsw_runner_run(runner, &error));
        assert_ok(tsw_runner_take_output(runner, Y, &taken[i], &error));
    }
    long before = resident_pages();
    for (int i = 0; i < RUNS; i++) tsw_tensor_release(&taken[i]);
    assert_ok(tsw_runner_run(runner, &error));
    assert_true((before - resident_pages()) * sysconf(_SC_PAGESIZE) > RUNS / 2 * ROWS * 16);
    tsw_runner_destroy(runner);
}

TEST(the_problem_is_the_verified_plan) {
    tsw_error error;
    const uint64_t *offsets;
    uint64_t arena_bytes;
    tsw_runner *runner = open_with((tsw_runner_options){0});
    const tsw_runner_stats *stats = tsw_runner_get_stats(runner);
    assert_int_equal(tsw_runner_problem(runner, NULL).buffer_count, 0);
    for (int64_t rows = 800; rows >= 400; rows /= 2) {
        tsw_runner_forget_plan(runner);
        assert_ok(fill(runner, rows, 0, &error));
        assert_ok(tsw_runner_run(runner, &error));
        tsw_problem problem = tsw_runner_problem(runner, &offsets);
        assert_ok(tsw_problem_verify(&problem, offsets, 0, NULL, &arena_bytes, &error));
        assert_int_equal(arena_bytes, stats->arena_bytes);
        assert_int_equal(problem.buffers[0].size_bytes, rows * 16);
    }
    assert_fails(tsw_runner_set_input_at(runner, Y, NULL, &error), TSW_ERR_NOT_FOUND,
                 "not an input");
    assert_null(tsw_runner_output(runner, "x"));
    assert_true(tsw_process_peak_bytes() > 1 << 20);
    tsw_runner_destroy(runner);
}

TEST(state_that_is_taken_or_fed_back_is_copied) {
    tsw_error error;
    tsw_tensor taken;
    tsw_runner *runner = open_with((tsw_runner_options){.state = (const char *[]){"y=x", NULL}});
    tsw_state *kept = tsw_runner_state(runner);
    float start[4] = {1, 1, 1, 1};
    assert_ok(tsw_tensor_wrap(&taken, NULL, TSW_F32, TSW_SHAPE(1, 4), start, &error));
    assert_ok(tsw_state_set(kept, "x", &taken, &error));
    assert_ok(tsw_runner_run(runner, &error));
    assert_ok(tsw_runner_take_output(runner, Y, &taken, &error));
    for (int i = 0; i < 2; i++) assert_ok(tsw_runner_run(runner, &error));
    assert_true(last_of(&taken) == FACTOR);
    tsw_tensor_release(&taken);

    assert_ok(tsw_runner_set_input(runner, "x", tsw_runner_output(runner, "y"), &error));
    tsw_state_reset(kept);
    assert_ok(tsw_runner_run(runner, &error));
    assert_true(last_of(tsw_runner_output(runner, "y")) == FACTOR * FACTOR * FACTOR * FACTOR);
    tsw_runner_destroy(runner);
}

// Has another thread act while a run is held inside its callback.
typedef struct meddler {
    void *(*act)(void *self);
    tsw_runner *running, *partner;
    tsw_status found[4];
    bool go_on;
} meddler;

static bool meddle(void *context) {
    meddler *self = context;
    pthread_t thread;
    if (self->act) {
        pthread_create(&thread, NULL, self->act, self);
        pthread_join(thread, NULL);
    }
    return self->go_on;
}

static tsw_status run_with(meddler *self, tsw_error *error) {
    self->running = open_with((tsw_runner_options){.keep_going = meddle, .context = self});
    self->partner = open_with((tsw_runner_options){.share_arena = self->running});
    assert_int_equal(fill(self->running, 4, 1, error) | fill(self->partner, 4, 2, error), TSW_OK);
    tsw_status status = tsw_runner_run(self->running, error);
    assert_true(status ? !tsw_runner_output(self->running, "y") : is_right(self->running));

    self->act = NULL;
    self->go_on = true;
    tsw_runner *both[] = {self->running, self->partner};
    for (int i = 0; i < 2; i++) {
        assert_true(tsw_runner_run(both[i], NULL) == TSW_OK && is_right(both[i]));
        tsw_runner_destroy(both[i]);
    }
    return status;
}

static void *use_both(void *context) {
    meddler *self = context;
    tsw_tensor taken;
    self->found[0] = tsw_runner_run(self->running, NULL);
    self->found[1] = tsw_runner_set_input(self->running, "x", NULL, NULL);
    self->found[2] = tsw_runner_take_output(self->running, Y, &taken, NULL);
    self->found[3] = tsw_runner_run(self->partner, NULL);
    tsw_runner_forget_plan(self->partner);
    return NULL;
}

TEST(a_second_thread_is_refused) {
    tsw_error error;
    meddler self = {.act = use_both, .go_on = true};
    assert_ok(run_with(&self, &error));
    for (int i = 0; i < 4; i++) assert_int_equal(self.found[i], TSW_ERR_BUSY);
}

static void *cancel(void *context) {
    tsw_runner_cancel(((meddler *)context)->running);
    return NULL;
}

TEST(a_run_stops_for_its_callback_or_for_another_thread) {
    tsw_error error;
    assert_fails(run_with(&(meddler){.go_on = false}, &error), TSW_ERR_CANCELLED, "cancelled");
    assert_fails(run_with(&(meddler){.act = cancel, .go_on = true}, &error), TSW_ERR_CANCELLED, "");
}

typedef struct worker {
    tsw_runner *partner;
    int right, wrong;
} worker;

static void *release_later(void *tensor) {
    tsw_tensor_release(tensor);
    return NULL;
}

static void *work(void *context) {
    worker *self = context;
    tsw_runner *runner;
    tsw_runner_options options = {.threads = 1, .share_arena = self->partner};
    if (tsw_runner_open(model.path, &options, &runner, NULL)) return NULL;
    for (int i = 0; self->right + self->wrong < 40; i++) {
        tsw_tensor taken;
        pthread_t thread;
        tsw_status status = fill(runner, 5000 + i % 3, (uint64_t)i, NULL);
        while (!status && (status = tsw_runner_run(runner, NULL)) == TSW_ERR_BUSY) {
            status = TSW_OK;
            usleep(50);
        }
        if (!status) status = tsw_runner_take_output(runner, Y, &taken, NULL);
        ++*(!status && is_right(runner) ? &self->right : &self->wrong);
        if (status) continue;
        pthread_create(&thread, NULL, release_later, &taken);
        (void)tsw_runner_run(runner, NULL);
        pthread_join(thread, NULL);
    }
    tsw_runner_destroy(runner);
    return NULL;
}

TEST(runners_work_in_parallel_whether_or_not_they_share) {
    tsw_runner *owner = open_with((tsw_runner_options){0});
    worker workers[4] = {{.partner = owner}, {.partner = owner}};
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, work, &workers[i]);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < 4; i++) assert_int_equal(workers[i].right, 40);
    tsw_runner_destroy(owner);
}

static tsw_status use_everything(const tsw_allocator *allocator, void *context) {
    tsw_error error;
    tsw_runner *runner;
    tsw_tensor taken;
    tsw_runner_options options = *(tsw_runner_options *)context;
    options.threads = 1;
    options.allocator = allocator;
    tsw_status status = tsw_runner_open(model.path, &options, &runner, &error);
    if (status) return status;
    for (int i = 0; i < 3; i++) {
        assert_ok_retried(fill(runner, i < 2 ? 4 : 9, 0, &error));
        assert_ok_retried(tsw_runner_run(runner, &error));
        assert_true(is_right(runner));
    }
    assert_ok_retried(tsw_runner_take_output(runner, Y, &taken, &error));
    assert_ok_retried(tsw_runner_set_input(runner, "x", &taken, &error));
    tsw_tensor_release(&taken);
    assert_ok_retried(tsw_runner_run(runner, &error));
    assert_true(is_right(runner));
    tsw_runner_destroy(runner);
    return TSW_OK;
}

TEST(every_allocation_may_fail) {
    // ONNX Runtime starts faster while any model is open.
    tsw_runner *idle = open_with((tsw_runner_options){0});
    fail_each_allocation(use_everything, &(tsw_runner_options){0});
    fail_each_allocation(use_everything, &(tsw_runner_options){.split = "batch"});
    fail_each_allocation(use_everything, &(tsw_runner_options){.budget_bytes = 1 << 20});
    tsw_runner_destroy(idle);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_taken_output_is_not_copied_and_never_changes),
        cmocka_unit_test(outputs_that_were_kept_go_back_to_the_system),
        cmocka_unit_test(the_problem_is_the_verified_plan),
        cmocka_unit_test(state_that_is_taken_or_fed_back_is_copied),
        cmocka_unit_test(a_second_thread_is_refused),
        cmocka_unit_test(a_run_stops_for_its_callback_or_for_another_thread),
        cmocka_unit_test(runners_work_in_parallel_whether_or_not_they_share),
        cmocka_unit_test(every_allocation_may_fail),
    };
    model = chain_model_save(ADDITIONS);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    unlink(model.path);
    return failed;
}
