#include "engines/sweeper.h"

#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>

#include "base/arith.h"
#include "system/clock.h"

void tsw_sweep_file(const tsw_file *file) {
    if (file->size && !file->piped.data) madvise((void *)file->data, file->size, MADV_DONTNEED);
}

static void sweep(const tsw_sweeper *self) {
    for (size_t i = 0; i < self->file_count; i++) tsw_sweep_file(&self->files[i]);
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

static void *keep_sweeping(void *context) {
    const double least_pause_seconds = 0.004;
    tsw_sweeper *self = context;
    pthread_mutex_lock(&self->lock);
    while (!self->stopping) {
        // A sweep holds malloc's lock, and over a large heap takes long: keep that to a fifth.
        double start = tsw_clock_seconds(CLOCK_THREAD_CPUTIME_ID);
        sweep(self);
        double pause = 4 * (tsw_clock_seconds(CLOCK_THREAD_CPUTIME_ID) - start);
        double next = tsw_clock_seconds(CLOCK_MONOTONIC) + TSW_MAX(pause, least_pause_seconds);
        struct timespec until = {(time_t)next, (long)((next - (double)(time_t)next) * 1e9)};
        pthread_cond_timedwait(&self->wake, &self->lock, &until);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

void tsw_sweeper_start(tsw_sweeper *sweeper, const tsw_file *files, size_t file_count) {
    *sweeper = (tsw_sweeper){.files = files, .file_count = file_count};
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&sweeper->wake, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&sweeper->lock, NULL);

    // The program's signals are not for this thread.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    sweeper->started = pthread_create(&sweeper->thread, NULL, keep_sweeping, sweeper) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void tsw_sweeper_stop(tsw_sweeper *sweeper) {
    pthread_mutex_lock(&sweeper->lock);
    sweeper->stopping = true;
    pthread_cond_signal(&sweeper->wake);
    pthread_mutex_unlock(&sweeper->lock);
    if (sweeper->started) pthread_join(sweeper->thread, NULL);
    pthread_cond_destroy(&sweeper->wake);
    pthread_mutex_destroy(&sweeper->lock);
    sweep(sweeper);
}
