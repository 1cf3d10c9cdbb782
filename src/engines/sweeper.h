// Keeps loading from setting the process's peak.
//
// ONNX Runtime's optimiser copies each weight several times, through malloc, which keeps the freed
// pages; and pages of a mapped file stay resident once read. A thread gives both back as it goes.
// The other remedy, mallopt, would change malloc for the whole process and for good.
#ifndef TENSTOW_ENGINES_SWEEPER_H
#define TENSTOW_ENGINES_SWEEPER_H

#include <pthread.h>

#include "tenstow/file.h"

typedef struct tsw_sweeper {
    const tsw_file *files;
    size_t file_count;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    bool started, stopping;
} tsw_sweeper;

// The files must stay open until it stops. Where no thread can start, only stopping sweeps.
void tsw_sweeper_start(tsw_sweeper *sweeper, const tsw_file *files, size_t file_count);
void tsw_sweeper_stop(tsw_sweeper *sweeper);

// Has the process let go of the file's pages. They come back from the page cache when next read.
void tsw_sweep_file(const tsw_file *file);

#endif
