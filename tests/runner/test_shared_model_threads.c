// One model under many threads, forks and requests of every size.
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "support/chain_model.h"
#include "tenstow/runner.h"

enum { ADDITIONS = 5, X = 0, Y = 1 };

static chain_model file;

static tsw_model *open_model(uint32_t threads) {
    tsw_error error;
    tsw_model *model;
    assert_ok(tsw_model_open(file.path, &(tsw_model_options){.threads = threads}, &model, &error));
    return model;
}

static float last_of(const tsw_tensor *tensor) {
    return ((const float *)tsw_span_address(tensor->storage))[tsw_tensor_element_count(tensor) - 1];
}

static bool runs_right(tsw_runner *runner, int64_t rows, uint64_t seed) {
    if (tsw_runner_set_input_at(runner, X, NULL, NULL) ||
        tsw_runner_fill_inputs(runner, &(tsw_extent){"batch", rows}, 1, seed, NULL) ||
        tsw_runner_run(runner, NULL))
        return false;
    float x = last_of(tsw_runner_input_at(runner, X)), sum = x;
    for (int i = 0; i < ADDITIONS; i++) sum += x;
    return last_of(tsw_runner_output_at(runner, Y)) == sum;
}

typedef struct worker {
    tsw_model *model;
    pthread_barrier_t *meeting;
    pthread_t thread;
    uint64_t seed;
    bool met, right;
    atomic_bool stop;
} worker;

// It is called within a run, so the threads can meet only if all of their runs are in progress.
static bool meet_once(void *context) {
    worker *self = context;
    if (!self->met) pthread_barrier_wait(self->meeting);
    return self->met = true;
}

static void *serve(void *context) {
    worker *self = context;
    tsw_runner *runner;
    tsw_runner_options options = {.keep_going = meet_once, .context = self};
    self->right = tsw_runner_create(self->model, &options, &runner, NULL) == TSW_OK;
    for (uint64_t i = 0; self->right && i < 100; i++)
        self->right =
            runs_right(runner, (int64_t)(1 + (self->seed + i) * 7919 % 9000), self->seed + i);
    tsw_runner_destroy(runner);
    return NULL;
}

TEST(threads_run_one_model_at_the_same_time) {
    enum { THREADS = 4 };
    pthread_barrier_t meeting;
    pthread_barrier_init(&meeting, NULL, THREADS);
    tsw_model *model = open_model(1);
    worker workers[THREADS] = {0};
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (worker){model, &meeting, .seed = 1000 * (uint64_t)i};
        pthread_create(&workers[i].thread, NULL, serve, &workers[i]);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(workers[i].thread, NULL);
    for (int i = 0; i < THREADS; i++) assert_true(workers[i].right && workers[i].met);
    pthread_barrier_destroy(&meeting);
    tsw_model_destroy(model);
}

static void *load_and_run_until_stopped(void *context) {
    worker *self = context;
    for (self->right = true; self->right && !atomic_load(&self->stop);) {
        tsw_runner *runner;
        self->right = self->model ? !tsw_runner_create(self->model, NULL, &runner, NULL)
                                  : !tsw_runner_open(file.path, &(tsw_runner_options){.threads = 1},
                                                     &runner, NULL);
        for (int i = 0; self->right && i < 3; i++) self->right = runs_right(runner, 5000, 0);
        tsw_runner_destroy(runner);
    }
    return NULL;
}

TEST(a_child_can_run_and_load_whatever_other_threads_were_doing) {
#ifdef __SANITIZE_ADDRESS__
    int forks = 0; // The sanitizer's own allocator is not safe across a fork.
#else
    int forks = 30;
#endif
    worker workers[] = {{.model = open_model(1)}, {0}};
    for (int i = 0; i < 2; i++)
        pthread_create(&workers[i].thread, NULL, load_and_run_until_stopped, &workers[i]);
    for (int i = 0; i < forks; i++) {
        usleep(1000 + 300 * (unsigned)i);
        pid_t child = fork();
        if (!child) {
            alarm(60);
            tsw_runner *shared, *own;
            _exit(tsw_runner_create(workers[0].model, NULL, &shared, NULL) ||
                  !runs_right(shared, 5000, 1) ||
                  tsw_runner_open(file.path, &(tsw_runner_options){.threads = 1}, &own, NULL) ||
                  !runs_right(own, 5000, 2));
        }
        int status = -1;
        waitpid(child, &status, 0);
        assert_int_equal(status, 0);
    }
    for (int i = 0; i < 2; i++) {
        atomic_store(&workers[i].stop, true);
        pthread_join(workers[i].thread, NULL);
        assert_true(workers[i].right);
    }
    tsw_model_destroy(workers[0].model);
}

TEST(the_arena_shrinks_by_itself_but_does_not_keep_regrowing) {
    enum { LARGE = 1 << 18, SMALL = 1 << 8 };
    tsw_error error;
    tsw_runner *runner;
    assert_ok(tsw_runner_open(file.path, &(tsw_runner_options){.threads = 1}, &runner, &error));
    const tsw_runner_stats *stats = tsw_runner_get_stats(runner);
    for (int i = 0; i < 2; i++) assert_true(runs_right(runner, LARGE, 0));
    assert_true(stats->arena_bytes >= LARGE * 16);
    for (int i = 0; i < 2; i++) assert_true(runs_right(runner, SMALL, 0));
    assert_true(stats->arena_bytes <= 4 * SMALL * 16);
    for (int i = 0; i < 60; i++) assert_true(runs_right(runner, i % 6 ? SMALL : LARGE, 0));
    assert_true(stats->plans <= 6);
    tsw_runner_destroy(runner);
}

static long count_mappings(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    long lines = 0;
    for (int c; maps && (c = getc(maps)) != EOF;) lines += c == '\n';
    if (!maps || fclose(maps)) abort();
    return lines;
}

TEST(scattered_outputs_do_not_use_up_the_mappings) {
    enum { OUTPUTS = 4000 };
    tsw_error error;
    tsw_runner *runner;
    tsw_tensor *taken = calloc(OUTPUTS, sizeof *taken);
    assert_ok(tsw_runner_open(file.path, &(tsw_runner_options){.threads = 1}, &runner, &error));
    assert_true(runs_right(runner, 4096, 0));
    long before = count_mappings();
    for (int i = 0; i < OUTPUTS; i++) {
        assert_ok(tsw_runner_run(runner, &error));
        assert_ok(tsw_runner_take_output(runner, Y, &taken[i], &error));
    }
    for (int i = 0; i < OUTPUTS; i += 2) tsw_tensor_release(&taken[i]);
    assert_ok(tsw_runner_run(runner, &error));
    long added = count_mappings() - before;
#ifdef __SANITIZE_THREAD__
    (void)added; // The sanitizer maps records of its own for each block.
#else
    assert_true(added < 100);
#endif
    tsw_runner_destroy(runner);
    for (int i = 0; i < OUTPUTS; i++) tsw_tensor_release(&taken[i]);
    free(taken);
}

// What a program built against the first release's header calls, and with what.
#undef tsw_runner_open
TEST(the_first_releases_options_are_not_read_past_their_end) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE),
           size = offsetof(tsw_runner_options, weight_budget_bytes);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect(pages + page, page, PROT_NONE), 0);
    tsw_error error;
    tsw_runner *runner;
    tsw_runner_options *options = (tsw_runner_options *)(pages + page - size);
    options->threads = 5000;
    assert_fails(tsw_runner_open(file.path, options, &runner, &error), TSW_ERR_LIMIT, "5000");
    options->threads = 1;
    assert_ok(tsw_runner_open(file.path, options, &runner, &error));
    tsw_runner_destroy(runner);
    munmap(pages, 2 * page);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_run_one_model_at_the_same_time),
        cmocka_unit_test(a_child_can_run_and_load_whatever_other_threads_were_doing),
        cmocka_unit_test(the_arena_shrinks_by_itself_but_does_not_keep_regrowing),
        cmocka_unit_test(scattered_outputs_do_not_use_up_the_mappings),
        cmocka_unit_test(the_first_releases_options_are_not_read_past_their_end),
    };
    file = chain_model_save(ADDITIONS);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    unlink(file.path);
    return failed;
}
