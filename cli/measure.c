#include "measure.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cli.h"
#include "tenstow/process.h"

double cli_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static int by_value(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

double cli_median(double *values, uint32_t count) {
    qsort(values, count, sizeof *values, by_value);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static void sample(cli_watch *watch) {
    uint64_t bytes = tsw_process_private_bytes();
    if (bytes > watch->most_private_bytes) watch->most_private_bytes = bytes;
}

static void *sample_until_stopped(void *argument) {
    cli_watch *watch = argument;
    // A thread cannot fill much more than a megabyte of new pages in this time.
    for (struct timespec pause = {.tv_nsec = 250000}; !watch->stopped; nanosleep(&pause, NULL))
        sample(watch);
    return NULL;
}

void cli_watch_start(cli_watch *watch) {
    atomic_init(&watch->stopped, false);
    watch->start = (cli_memory){tsw_process_private_bytes(), tsw_process_peak_bytes()};
    watch->most_private_bytes = watch->start.private_bytes;
    if (!watch->start.private_bytes)
        exit(cli_fail("cannot measure memory: /proc/self/status does not give RssAnon"));
    int failure = pthread_create(&watch->thread, NULL, sample_until_stopped, watch);
    if (failure) exit(cli_fail("cannot start a thread: %s", strerror(failure)));
}

cli_memory cli_watch_stop(cli_watch *watch) {
    watch->stopped = true;
    pthread_join(watch->thread, NULL);
    sample(watch);
    return (cli_memory){watch->most_private_bytes - watch->start.private_bytes,
                        tsw_process_peak_bytes() - watch->start.resident_bytes};
}
