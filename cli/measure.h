// Measuring this process: its time, and the peaks of its memory.
#ifndef TENSTOW_CLI_MEASURE_H
#define TENSTOW_CLI_MEASURE_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

double cli_seconds(void);                          // On a clock that only goes forward.
double cli_median(double *values, uint32_t count); // Sorts them.

typedef struct cli_memory {
    uint64_t private_bytes, resident_bytes;
} cli_memory;

// The system keeps a peak of resident memory only, so a thread samples the private part.
typedef struct cli_watch {
    pthread_t thread;
    atomic_bool stopped;
    cli_memory start;
    uint64_t most_private_bytes;
} cli_watch;

// Exits with a message if it cannot. `watch` must not move.
void cli_watch_start(cli_watch *watch);
// The peaks, above what the process held at the start.
cli_memory cli_watch_stop(cli_watch *watch);

#endif
