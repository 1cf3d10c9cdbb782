// Runs an engine so that the caller can stop it, from another thread or from `keep_going`.
//
// An engine has no hook between its operators. Most of them allocate, which is a chance to ask the
// caller, but a chain that reuses its buffers does not. So a run that may be long goes to a thread
// of its own, while the caller's thread does the asking. Starting one takes tens of microseconds,
// which runs that are known to be short are spared.
#ifndef TENSTOW_RUN_WATCH_H
#define TENSTOW_RUN_WATCH_H

#include <pthread.h>
#include <stdatomic.h>

#include "tenstow/engine.h"

// How large a run is, as far as its inputs tell.
typedef struct tsw_run_size {
    double bytes;
    double number; // The largest in an input so small that it may be a size or a count.
} tsw_run_size;

void tsw_run_size_add(tsw_run_size *size, const tsw_tensor *input);

// Set the first three; zero the rest.
typedef struct tsw_watch {
    tsw_engine *engine;
    bool (*keep_going)(void *context);
    void *context;
    atomic_bool cancelled;
    pthread_t caller;
    double next_question;
    tsw_run_size short_size; // A run that is below this in both is expected to be short.
} tsw_watch;

// Forgets any request to stop. The runs until the next call are the calling thread's.
void tsw_watch_begin(tsw_watch *watch);
// For an engine that has just been reset.
tsw_status tsw_watch_run(tsw_watch *watch, tsw_run_size size, tsw_error *error);
void tsw_watch_cancel(tsw_watch *watch); // From any thread.
// From any thread: on the caller's, asks `keep_going` if it is time to.
void tsw_watch_ask(void *watch);

#endif
