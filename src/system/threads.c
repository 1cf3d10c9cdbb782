#include "system/threads.h"

#include <assert.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

// A long stretch holds this as a reader, and fork() takes it as a writer. Later stretches queue
// behind a waiting fork, or overlapping ones could put it off for ever.
static pthread_rwlock_t long_stretches;
// Locks do not queue: they nest, and are taken several times for each operator. The gate counts
// those that are held, and fork() closes it at a moment when there are none. Threads that find it
// closed wait for `forking`. It starts closed, so that the first to come sets all this up.
enum { CLOSED = 1 << 30 };
static atomic_int gate = CLOSED;
static pthread_mutex_t forking;
static _Thread_local bool is_delaying;
// Calls into another library that are under way, and not waiting at the gate: all, and this
// thread's.
static atomic_int foreign_calls;
static _Thread_local int own_foreign_calls;
static pthread_once_t started = PTHREAD_ONCE_INIT;

static void init_locks(void) {
    pthread_rwlockattr_t fair;
    pthread_rwlockattr_init(&fair);
#ifdef __GLIBC__
    pthread_rwlockattr_setkind_np(&fair, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
#endif
    pthread_rwlock_init(&long_stretches, &fair);
    pthread_mutex_init(&forking, NULL);
    pthread_rwlockattr_destroy(&fair);
}

static void before_fork(void) {
    enum { PAUSE_NANOSECONDS = 100000, MOST_PAUSES = 500 };
    pthread_rwlock_wrlock(&long_stretches);
    pthread_mutex_lock(&forking);
    for (int held = 0; !atomic_compare_exchange_strong(&gate, &held, CLOSED); held = 0)
        nanosleep(&(struct timespec){.tv_nsec = PAUSE_NANOSECONDS}, NULL);
    // A call that has neither ended nor asked for memory by then is deep in some computation.
    for (int i = 0; i < MOST_PAUSES && foreign_calls > own_foreign_calls; i++)
        nanosleep(&(struct timespec){.tv_nsec = PAUSE_NANOSECONDS}, NULL);
}

static void after_fork(void) {
    gate -= CLOSED;
    pthread_mutex_unlock(&forking);
    pthread_rwlock_unlock(&long_stretches);
}

// All is made anew, since it still counts the threads that were waiting.
static void in_child(void) {
    init_locks();
    gate = 0;
    foreign_calls = own_foreign_calls;
}

static void start(void) {
    init_locks();
    gate -= CLOSED;
    pthread_atfork(before_fork, after_fork, in_child);
}

static void wait_at_gate(void) {
    gate--;
    pthread_once(&started, start);
    foreign_calls -= own_foreign_calls;
    pthread_mutex_lock(&forking);
    pthread_mutex_unlock(&forking);
    foreign_calls += own_foreign_calls;
}

static inline void pass_gate(void) {
    while (gate++ >= CLOSED) wait_at_gate();
}

void tsw_foreign_call_begin(void) {
    pass_gate();
    own_foreign_calls++;
    foreign_calls++;
    gate--;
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
    gate--;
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
