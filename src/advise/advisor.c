#include "tenstow/advisor.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "advise/job.h"
#include "advise/policy.h"
#include "advise/recorder.h"
#include "base/alloc.h"
#include "base/arith.h"
#include "base/bytes.h"
#include "base/error.h"
#include "system/system.h"

struct tsw_advisor {
    tsw_allocator allocator;
    tsw_memory memory;
    tsw_runner *runner;
    const tsw_pass *pass;
    atomic_bool cancelled;
    _Atomic pid_t guardian; // Of the run in progress, or zero.
    int ended;              // That run's descriptor: see tsw_job.
};

// One command, from its channel's folder to its exit status.
typedef struct session {
    tsw_advisor *advisor;
    tsw_region strings;
    char *folder; // NULL until it exists.
    char *base;
    tsw_host *host;
    tsw_policy policy;
    tsw_recorder recorder;
    bool compiler_broke_off; // The failure came from reading what it sent.
    tsw_advisor_result result;
} session;

// However long the policy takes, it stops once nobody is waiting for its answer.
static bool is_awaited(void *context) {
    const tsw_advisor *advisor = context;
    return !advisor->cancelled && poll(&(struct pollfd){advisor->ended, POLLIN, 0}, 1, 0) <= 0;
}

#undef tsw_advisor_open
tsw_status tsw_advisor_open(const char *policy_path, const tsw_advisor_options *options,
                            tsw_advisor **out_advisor, tsw_error *error) {
    *out_advisor = NULL;
    tsw_advisor_options chosen;
    TSW_TRY(TSW_OPTIONS_READ(&chosen, allocator, options, error));
    tsw_advisor *advisor = TSW_NEW(chosen.allocator, tsw_advisor, 1);
    if (!advisor) return tsw_no_memory(error);
    advisor->allocator = tsw_allocator_keep(chosen.allocator);
    advisor->memory = tsw_memory_from_allocator(chosen.allocator, 0);
    // Policies are small, and training may rewrite one while a build is using it.
    tsw_runner_options running = {.threads = TSW_MAX(chosen.threads, 1),
                                  .library = chosen.library,
                                  .allocator = chosen.allocator,
                                  .keep_going = is_awaited,
                                  .context = advisor,
                                  .copy_weights = true};
    tsw_status status = tsw_runner_open(policy_path, &running, &advisor->runner, error);
    if (status == TSW_OK)
        status = tsw_pass_choose(chosen.channel, advisor->runner, &advisor->pass, error);
    if (status == TSW_OK)
        *out_advisor = advisor;
    else
        tsw_advisor_destroy(advisor);
    return status;
}

void tsw_advisor_destroy(tsw_advisor *advisor) {
    if (!advisor) return;
    tsw_runner_destroy(advisor->runner);
    tsw_free(&advisor->allocator, advisor);
}

const char *tsw_advisor_channel(const tsw_advisor *advisor) { return advisor->pass->name; }

void tsw_advisor_cancel(tsw_advisor *advisor) {
    advisor->cancelled = true;
    tsw_job_stop(advisor->guardian);
}

// NULL when out of memory, or if `second` is.
static char *join(session *run, const char *first, const char *second) {
    char *text =
        second ? tsw_region_alloc(&run->strings, strlen(first) + strlen(second) + 1, 1) : NULL;
    if (text) (void)stpcpy(stpcpy(text, first), second);
    return text;
}

static tsw_status make_channel(session *run, tsw_error *error) {
    const char *temporary = getenv("TMPDIR");
    if (!temporary || !*temporary) temporary = "/tmp";
    // The command may change its directory.
    char absolute[PATH_MAX];
    if (!realpath(temporary, absolute)) return tsw_system_fail(temporary, error);
    char *folder = join(run, absolute, "/tenstow-XXXXXX");
    if (!folder) return tsw_no_memory(error);
    run->folder = mkdtemp(folder);
    if (!run->folder) return tsw_system_fail(temporary, error);
    run->base = join(run, folder, "/channel");
    if (!run->base) return tsw_no_memory(error);
    tsw_channel_options options = {.allocator = &run->advisor->allocator};
    return tsw_host_create(run->base, &options, &run->host, error);
}

static char *fill_placeholders(session *run, const char *argument) {
    tsw_bytes text = {.allocator = run->strings.allocator};
    for (const char *at; (at = strstr(argument, TSW_CHANNEL_PLACEHOLDER));) {
        tsw_bytes_append(&text, argument, (size_t)(at - argument));
        tsw_bytes_puts(&text, run->base);
        argument = at + strlen(TSW_CHANNEL_PLACEHOLDER);
    }
    tsw_bytes_puts(&text, argument);
    char *filled = text.failed ? NULL : join(run, text.data, "");
    tsw_bytes_release(&text);
    return filled;
}

// The flags go last, so that a launcher may stand before the compiler, but ahead of a "--", after
// which clang takes only files. The outer two keep a command that only links quiet under -Werror.
static char **make_command(session *run, char *const *given) {
    const tsw_pass *pass = run->advisor->pass;
    const char *flags[] = {"--start-no-unused-arguments",
                           "-mllvm",
                           pass->enable,
                           "-mllvm",
                           join(run, pass->base, run->base),
                           "--end-no-unused-arguments"};
    size_t count = 0, place = 0, added = TSW_LENGTH(flags);
    for (; given[count]; count++) {
        if (strcmp(given[count], "--") == 0) place = count;
        if (strstr(given[count], TSW_CHANNEL_PLACEHOLDER)) added = 0;
    }
    if (!place) place = count;
    char **command = (char **)tsw_region_alloc(&run->strings, count + added + 1, sizeof *command);
    for (size_t i = 0; command && i < count + added; i++) {
        command[i] = !added              ? fill_placeholders(run, given[i])
                     : i < place         ? given[i]
                     : i < place + added ? (char *)flags[i - place]
                                         : given[i - added];
        if (!command[i]) return NULL;
    }
    return command;
}

static tsw_status decide(session *run, const tsw_request *request, tsw_error *error) {
    tsw_status status = tsw_policy_decide(&run->policy, error);
    if (status == TSW_OK) return TSW_OK;
    if (*request->context) tsw_error_prefix(error, status, "in \"%.200s\"", request->context);
    return TSW_FAIL_IN(error, status, "decision %s", TSW_COUNT(run->result.decisions + 1));
}

static tsw_status serve(session *run, tsw_error *error) {
    tsw_advisor *advisor = run->advisor;
    while (!advisor->cancelled) {
        tsw_request request;
        tsw_status status = tsw_host_receive(run->host, &request, error);
        run->compiler_broke_off = status == TSW_ERR_FORMAT;
        if (status != TSW_OK) return TSW_FAIL_IN(error, status, "the compiler's channel");
        if (!run->policy.runner) {
            const tsw_log_header *header = tsw_host_header(run->host);
            if (header) TSW_TRY(tsw_policy_check(advisor->runner, header, error));
            if (header && request.tensors)
                TSW_TRY(tsw_policy_bind(&run->policy, advisor->runner, header, request.tensors,
                                        &advisor->memory, error));
        }
        if (!request.tensors) break;
        status = decide(run, &request, error);
        if (status == TSW_ERR_CANCELLED) break;
        TSW_TRY(status);
        TSW_TRY(tsw_host_answer(run->host, &run->policy.answer, error));
        run->result.decisions++;
        TSW_TRY(tsw_recorder_add(&run->recorder, run->host, &request, &run->policy.answer, error));
    }
    return TSW_OK;
}

static tsw_status run_command(session *run, char *const *given, tsw_error *error) {
    tsw_advisor *advisor = run->advisor;
    char **command = make_command(run, given);
    const char *litter[] = {join(run, run->base, ".in"), join(run, run->base, ".out"), run->folder,
                            NULL};
    if (!command || !litter[0] || !litter[1]) return tsw_no_memory(error);
    // This opens a FIFO again, which a quick command's guardian would already have removed.
    TSW_TRY(tsw_host_serve_until(run->host, -1, error));
    tsw_job job;
    TSW_TRY(tsw_job_start(&job, command, litter, error));
    advisor->guardian = job.guardian;
    advisor->ended = job.ended;
    tsw_status status = tsw_host_serve_until(run->host, job.ended, error);
    if (status == TSW_OK) status = serve(run, error);
    advisor->guardian = 0;
    if (status != TSW_OK || advisor->cancelled) tsw_job_stop(job.guardian);
    int exit_status;
    TSW_TRY(tsw_job_finish(&job, &exit_status, error));
    run->result.exit_status = exit_status < 0 ? 128 + SIGTERM : exit_status;
    run->result.compilations = tsw_host_compilations(run->host);
    if (atomic_exchange(&advisor->cancelled, false))
        return TSW_FAIL(error, TSW_ERR_CANCELLED, "the compiler was stopped on request");
    // A compiler that died in mid-sentence has its own status to report.
    return run->compiler_broke_off && exit_status > 0 ? TSW_OK : status;
}

static tsw_status check_command(char *const *command, const char *log_path, tsw_error *error) {
    if (!command[0]) return TSW_FAIL(error, TSW_ERR_ARGUMENT, "the command is empty");
    for (; log_path && *command; command++)
        if (tsw_file_same(*command, log_path))
            return TSW_FAIL(error, TSW_ERR_ARGUMENT,
                            "%s: the log would replace one of the command's files", log_path);
    return TSW_OK;
}

tsw_status tsw_advisor_run(tsw_advisor *advisor, char *const *command, const char *log_path,
                           tsw_advisor_result *out_result, tsw_error *error) {
    *out_result = (tsw_advisor_result){0};
    TSW_TRY(check_command(command, log_path, error));
    session run = {.advisor = advisor, .strings.allocator = advisor->allocator};
    tsw_status status = tsw_recorder_open(&run.recorder, log_path, &advisor->allocator, error);
    if (status == TSW_OK) status = make_channel(&run, error);
    if (status == TSW_OK) status = run_command(&run, command, error);
    if (status == TSW_OK && run.result.exit_status == 0)
        status = tsw_recorder_commit(&run.recorder, run.host, error);
    *out_result = run.result;
    tsw_recorder_release(&run.recorder);
    tsw_policy_release(&run.policy);
    tsw_host_destroy(run.host);
    if (run.folder) rmdir(run.folder);
    tsw_region_release(&run.strings);
    return status;
}
