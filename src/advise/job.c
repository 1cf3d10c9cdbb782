// The guardian is a fork of a process that may have threads, so it allocates and locks nothing.
#include "advise/job.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "system/system.h"

// How long a process has, after SIGTERM, to remove its unfinished output.
enum { GRACE_MS = 1000, TICK_MS = 2 };

// The first one written to the pipe counts.
typedef struct report {
    int cause;  // The errno that kept the command from starting, or zero.
    int status; // As tsw_job_finish gives it.
} report;

static _Noreturn void leave(int pipe, report outcome) {
    _exit(write(pipe, &outcome, sizeof outcome) == sizeof outcome ? 0 : 1);
}

static _Noreturn void become(char *const *command, const sigset_t *mask, pid_t guardian, int pipe) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != guardian) _exit(1);
    // A signal that is already pending must not run one of the caller's handlers here. Programs
    // such as Python ignore SIGPIPE for their own sake.
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 &&
            (action.sa_handler != SIG_IGN || number == SIGPIPE))
            (void)signal(number, SIG_DFL);
    }
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(command[0], command);
    leave(pipe, (report){errno, 0});
}

static void end_child(pid_t child) {
    kill(child, SIGTERM);
    kill(child, SIGCONT);
    for (int waited = 0; waited < GRACE_MS; waited += TICK_MS) {
        if (waitpid(child, NULL, WNOHANG) != 0) return;
        nanosleep(&(struct timespec){.tv_nsec = TICK_MS * 1000000L}, NULL);
    }
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

// Zero when there is none.
static pid_t any_child(void) {
    char list[16] = "";
    int descriptor = open("/proc/thread-self/children", O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return 0;
    pid_t child = read(descriptor, list, sizeof list - 1) > 0 ? (pid_t)strtol(list, NULL, 10) : 0;
    close(descriptor);
    // The number may be of another namespace's /proc, so the kernel must confirm that it is ours.
    siginfo_t info;
    bool ours = child > 0 && waitid(P_PID, (id_t)child, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
    return ours ? child : 0;
}

static int await_command(pid_t command) {
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    sigaddset(&wanted, SIGTERM);
    for (;;) {
        int number = sigwaitinfo(&wanted, NULL), status;
        for (pid_t child; (child = waitpid(-1, &status, WNOHANG)) > 0;)
            if (child == command)
                return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
        if (number != SIGTERM) continue;
        end_child(command);
        return -1;
    }
}

// Every signal is blocked here. Our copies of the channel's descriptors keep it open until the
// compiler has gone, so that it never spins.
static _Noreturn void guard(char *const *command, const char *const *litter, const sigset_t *mask,
                            pid_t parent, int pipe) {
    prctl(PR_SET_NAME, "advise-guard");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    (void)signal(SIGCHLD, SIG_DFL);
    pid_t self = getpid();
    pid_t child = getppid() == parent ? fork() : -1;
    if (child == 0) become(command, mask, self, pipe);
    report outcome = {child < 0 ? errno : 0, -1};
    setpgid(0, 0);
    if (child > 0) outcome.status = await_command(child);
    while ((child = any_child())) end_child(child);
    for (; *litter; litter++)
        if (unlink(*litter) != 0) rmdir(*litter);
    leave(pipe, outcome);
}

tsw_status tsw_job_start(tsw_job *job, char *const *command, const char *const *litter,
                         tsw_error *error) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return tsw_system_fail(command[0], error);
    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    pid_t self = getpid();
    *job = (tsw_job){fork(), ends[0], command[0]};
    if (job->guardian == 0) guard(command, litter, &mask, self, ends[1]);
    tsw_status status = job->guardian < 0 ? tsw_system_fail(command[0], error) : TSW_OK;
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    close(ends[1]);
    if (status != TSW_OK) close(ends[0]);
    return status;
}

void tsw_job_stop(pid_t guardian) {
    int saved = errno;
    if (guardian > 0) kill(guardian, SIGTERM);
    errno = saved;
}

tsw_status tsw_job_finish(tsw_job *job, int *out_status, tsw_error *error) {
    // Without a report the guardian was killed, and the command with it.
    report outcome = {0, 128 + SIGKILL};
    while (read(job->ended, &outcome, sizeof outcome) < 0 && errno == EINTR) continue;
    while (waitpid(job->guardian, NULL, 0) < 0 && errno == EINTR) continue;
    close(job->ended);
    *out_status = outcome.status;
    if (!outcome.cause) return TSW_OK;
    errno = outcome.cause;
    tsw_status status = tsw_system_fail(job->program, error);
    return TSW_FAIL_IN(error, status, "cannot start the compiler");
}
