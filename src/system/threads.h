// Locks and threads that are safe in a program that forks.
//
// A child has only the thread that forked, so a lock that another thread held would stay held for
// ever. fork() therefore waits until no thread holds a tsw_lock or is in a stretch that delays it.
#ifndef TENSTOW_SYSTEM_THREADS_H
#define TENSTOW_SYSTEM_THREADS_H

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// For short stretches that call nothing which could wait for the thread that forks.
typedef struct tsw_lock {
    pthread_mutex_t mutex;
} tsw_lock;

#define TSW_LOCK_INIT ((tsw_lock){PTHREAD_MUTEX_INITIALIZER})

void tsw_lock_take(tsw_lock *lock);
void tsw_lock_drop(tsw_lock *lock);

// Around a call into a library that takes locks of its own. These do not nest, and the caller's
// callbacks must be called outside them.
void tsw_fork_delay(void);
bool tsw_fork_allow(void); // False, and does nothing, if this thread was not delaying it.

// Around a call that may be long, into a library that takes locks of its own for moments. A fork
// waits up to about 0.1 s for the call to end or to need a tsw_lock, where it holds none of those.
void tsw_foreign_call_begin(void);
void tsw_foreign_call_end(void);

// One call on a thread of its own, which receives no signals.
typedef struct tsw_task {
    void (*work)(void *context);
    void *context;
    pthread_t thread;
    sem_t done;
    pid_t process;
} tsw_task;

// False if no thread can start. Otherwise wait until the task is over.
bool tsw_task_start(tsw_task *task, void (*work)(void *context), void *context);

typedef enum tsw_task_progress {
    TSW_TASK_RUNNING,
    TSW_TASK_DONE,
    TSW_TASK_LOST, // This process is a fork, made since the task started.
} tsw_task_progress;

// Returns early if a signal arrives.
tsw_task_progress tsw_task_wait(tsw_task *task, double seconds);

uint32_t tsw_core_count(void);

#endif
