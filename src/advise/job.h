// A command run under a guardian: a small process that starts it, adopts whatever it starts, and
// ends them all when the command exits, when asked to, or when the thread that made it dies.
//
// The command stays in the caller's process group, so the terminal treats it as it would without
// us. The guardian leaves that group, to survive a SIGKILL of the whole.
#ifndef TENSTOW_ADVISE_JOB_H
#define TENSTOW_ADVISE_JOB_H

#include <sys/types.h>

#include "tenstow/status.h"

typedef struct tsw_job {
    pid_t guardian;
    int ended; // A descriptor that is readable once every process has gone.
    const char *program;
} tsw_job;

// `litter`, which ends in NULL, lists files and then folders that the guardian removes at the end.
tsw_status tsw_job_start(tsw_job *job, char *const *command, const char *const *litter,
                         tsw_error *error);

// Asks for the end, without waiting. Safe in a signal handler.
void tsw_job_stop(pid_t guardian);

// Waits, and releases the job. `out_status` is as in a shell, or -1 if the job was stopped first.
tsw_status tsw_job_finish(tsw_job *job, int *out_status, tsw_error *error);

#endif
