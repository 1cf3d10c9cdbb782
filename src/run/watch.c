#include "run/watch.h"

#include "base/arith.h"
#include "base/error.h"
#include "system/clock.h"
#include "system/threads.h"

static const double QUESTION_SECONDS = 0.05, SHORT_SECONDS = 0.1;

static double now(void) { return tsw_clock_seconds(CLOCK_MONOTONIC_COARSE); }

void tsw_watch_begin(tsw_watch *watch) {
    atomic_store_explicit(&watch->cancelled, false, memory_order_relaxed);
    watch->caller = pthread_self();
}

void tsw_watch_cancel(tsw_watch *watch) {
    atomic_store(&watch->cancelled, true);
    if (watch->engine->ops->cancel) watch->engine->ops->cancel(watch->engine);
}

static void ask(tsw_watch *watch) {
    watch->next_question = now() + QUESTION_SECONDS;
    if (!atomic_load(&watch->cancelled) && !watch->keep_going(watch->context))
        tsw_watch_cancel(watch);
}

void tsw_watch_ask(void *watch) {
    tsw_watch *self = watch;
    if (pthread_equal(self->caller, pthread_self()) && now() >= self->next_question) ask(self);
}

typedef struct watched_run {
    tsw_watch *watch;
    tsw_error *error;
    tsw_status status;
} watched_run;

static void run(void *argument) {
    watched_run *call = argument;
    tsw_engine *engine = call->watch->engine;
    if (!atomic_load(&call->watch->cancelled)) call->status = engine->ops->run(engine, call->error);
}

static void run_and_ask(watched_run *call, uint64_t input_bytes) {
    tsw_watch *watch = call->watch;
    tsw_watch_ask(watch);
    double start = now();
    tsw_task task;
    if (input_bytes < watch->short_bytes || !tsw_task_start(&task, run, call)) {
        run(call);
    } else {
        tsw_task_progress progress;
        while ((progress = tsw_task_wait(&task, QUESTION_SECONDS)) == TSW_TASK_RUNNING) ask(watch);
        if (progress == TSW_TASK_LOST)
            call->status =
                TSW_FAIL(call->error, TSW_ERR_STATE, "the process forked during the run");
    }
    if (now() - start > SHORT_SECONDS)
        watch->short_bytes = TSW_MIN(watch->short_bytes, input_bytes / 2);
    else if (call->status == TSW_OK && !atomic_load(&watch->cancelled))
        watch->short_bytes = TSW_MAX(watch->short_bytes, 2 * input_bytes + 1);
}

tsw_status tsw_watch_run(tsw_watch *watch, uint64_t input_bytes, tsw_error *error) {
    watched_run call = {watch, error, TSW_OK};
    if (watch->keep_going)
        run_and_ask(&call, input_bytes);
    else
        run(&call);
    if (!atomic_load(&watch->cancelled)) return call.status;
    return TSW_FAIL(error, TSW_ERR_CANCELLED, "the run was cancelled");
}
