#include "run/watch.h"

#include <math.h>

#include "base/arith.h"
#include "base/error.h"
#include "system/clock.h"
#include "system/threads.h"

static const double QUESTION_SECONDS = 0.05, SHORT_SECONDS = 0.1;

static double now(void) { return tsw_clock_seconds(CLOCK_MONOTONIC_COARSE); }

void tsw_run_size_add(tsw_run_size *size, const tsw_tensor *input) {
    uint64_t count = tsw_tensor_element_count(input);
    size->bytes += (double)count * tsw_dtype_bits(input->dtype) / 8;
    if (count > TSW_MAX_RANK) return;
    for (uint64_t i = 0; i < count; i++) {
        double number = fabs(tsw_dtype_read(input->dtype, tsw_span_address(input->storage), i));
        if (number > size->number && number < HUGE_VAL) size->number = number;
    }
}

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

static void run_and_ask(watched_run *call, tsw_run_size size) {
    tsw_watch *watch = call->watch;
    double start = now();
    if (start >= watch->next_question) ask(watch);
    tsw_run_size *known = &watch->short_size;
    bool is_short = size.bytes < known->bytes && size.number < known->number;
    tsw_task task;
    if (is_short || !tsw_task_start(&task, run, call)) {
        run(call);
    } else {
        tsw_task_progress progress;
        while ((progress = tsw_task_wait(&task, QUESTION_SECONDS)) == TSW_TASK_RUNNING) ask(watch);
        if (progress == TSW_TASK_LOST)
            call->status =
                TSW_FAIL(call->error, TSW_ERR_STATE, "the process forked during the run");
    }
    if (now() - start > SHORT_SECONDS)
        *known = (tsw_run_size){TSW_MIN(known->bytes, size.bytes / 2), known->number};
    else if (call->status == TSW_OK && !atomic_load(&watch->cancelled))
        *known = (tsw_run_size){TSW_MAX(known->bytes, 2 * size.bytes + 1),
                                TSW_MAX(known->number, 2 * size.number + 1)};
}

tsw_status tsw_watch_run(tsw_watch *watch, tsw_run_size size, tsw_error *error) {
    watched_run call = {watch, error, TSW_OK};
    if (watch->keep_going)
        run_and_ask(&call, size);
    else
        run(&call);
    if (!atomic_load(&watch->cancelled)) return call.status;
    return TSW_FAIL(error, TSW_ERR_CANCELLED, "the run was cancelled");
}
