#include "system/threads.h"

#include <assert.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

// Whoever delays a fork holds one of these as a reader, and fork() takes both as a writer. Long
// stretches queue behind a waiting fork, or overlapping ones could put it off for ever. Locks do
// not: they nest, and other threads go on running while the fork waits for a long stretch.
static pthread_rwlock_t long_stretches, locks;
static _Thread_local bool is_delaying;
// Calls into another library that are under way, and not waiting at `locks`: all, and this
// thread's.
static atomic_int foreign_calls;
static _Thread_local int own_foreign_calls;
static pthread_once_t started = PTHREAD_ONCE_INIT;

static void open_gates(void) {
    pthread_rwlockattr_t fair;
    pthread_rwlockattr_init(&fair);
#ifdef __GLIBC__
    pthread_rwlockattr_setkind_np(&fair, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
#endif
    pthread_rwlock_init(&long_stretches, &fair);
    pthread_rwlock_init(&locks, NULL);
    pthread_rwlockattr_destroy(&fair);
    foreign_calls = own_foreign_calls;
}

static void before_fork(void) {
    pthread_rwlock_wrlock(&long_stretches);
    pthread_rwlock_wrlock(&locks);
    // A call that has neither ended nor asked for memory by then is deep in some computation.
    enum { PAUSE_NANOSECONDS = 100000, MOST_PAUSES = 500 };
    for (int i = 0; i < MOST_PAUSES && foreign_calls > own_foreign_calls; i++)
        nanosleep(&(struct timespec){.tv_nsec = PAUSE_NANOSECONDS}, NULL);
}

static void after_fork(void) {
    pthread_rwlock_unlock(&locks);
    pthread_rwlock_unlock(&long_stretches);
}

static void start(void) {
    open_gates();
    // The child's gates are made anew, since they still count the threads that waited at them.
    pthread_atfork(before_fork, after_fork, open_gates);
}

static void pass_gate(void) {
    pthread_once(&started, start);
    if (!pthread_rwlock_tryrdlock(&locks)) return;
    foreign_calls -= own_foreign_calls;
    pthread_rwlock_rdlock(&locks);
    foreign_calls += own_foreign_calls;
}

void tsw_foreign_call_begin(void) {
    pass_gate();
    own_foreign_calls++;
    foreign_calls++;
    pthread_rwlock_unlock(&locks);
}

void tsw_foreign_call_end(void) {
    own_foreign_calls--;
    foreign_calls--;
}

void tsw_lock_take(tsw_lock *lock) {
    pass_gate();
    pthread_mutex_lock(&lock->mutex);
}

void tsw_lock_drop(tsw_lock *lock) {
    pthread_mutex_unlock(&lock->mutex);
    pthread_rwlock_unlock(&locks);
}

void tsw_fork_delay(void) {
    pthread_once(&started, start);
    assert(!is_delaying);
    pthread_rwlock_rdlock(&long_stretches);
    is_delaying = true;
}

bool tsw_fork_allow(void) {
    if (!is_delaying) return false;
    is_delaying = false;
    pthread_rwlock_unlock(&long_stretches);
    return true;
}

static void *run_task(void *argument) {
    tsw_task *task = argument;
    task->work(task->context);
    sem_post(&task->done);
    return NULL;
}

bool tsw_task_start(tsw_task *task, void (*work)(void *context), void *context) {
    *task = (tsw_task){.work = work, .context = context, .process = getpid()};
    sem_init(&task->done, 0, 0);
    sigset_t all, before;
    sigfillset(&all);
    // A fault that is blocked would end the process without its handlers.
    const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) sigdelset(&all, faults[i]);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    bool running = pthread_create(&task->thread, NULL, run_task, task) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!running) sem_destroy(&task->done);
    return running;
}

tsw_task_progress tsw_task_wait(tsw_task *task, double seconds) {
    enum { BILLION = 1000000000 };
    if (getpid() != task->process) return TSW_TASK_LOST;
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    int64_t nanoseconds = until.tv_nsec + (int64_t)(seconds * BILLION);
    until.tv_sec += nanoseconds / BILLION;
    until.tv_nsec = nanoseconds % BILLION;
    if (sem_timedwait(&task->done, &until)) return TSW_TASK_RUNNING;
    pthread_join(task->thread, NULL);
    sem_destroy(&task->done);
    return TSW_TASK_DONE;
}

uint32_t tsw_core_count(void) { return (uint32_t)sysconf(_SC_NPROCESSORS_ONLN); }
