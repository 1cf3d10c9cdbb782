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

// Set the first three; zero the rest.
typedef struct tsw_watch {
    tsw_engine *engine;
    bool (*keep_going)(void *context);
    void *context;
    atomic_bool cancelled;
    pthread_t caller;
    double next_question;
    uint64_t short_bytes; // A run whose inputs are smaller than this is expected to be short.
} tsw_watch;

// Forgets any request to stop. The runs until the next call are the calling thread's.
void tsw_watch_begin(tsw_watch *watch);
// For an engine that has just been reset.
tsw_status tsw_watch_run(tsw_watch *watch, uint64_t input_bytes, tsw_error *error);
void tsw_watch_cancel(tsw_watch *watch); // From any thread.
// From any thread: on the caller's, asks `keep_going` if it is time to.
void tsw_watch_ask(void *watch);

#endif
