// `tenstow advise`: a compiler wrapper, so it prints nothing of its own unless it fails.
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "cli.h"
#include "tenstow/advisor.h"

static tsw_advisor *volatile running;
static volatile sig_atomic_t received;

static void on_signal(int number) {
    received = number;
    if (running) tsw_advisor_cancel(running);
}

// So that the compiler and the FIFOs are gone before we are. A second signal ends us at once.
static void catch_signals(void) {
    static const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        struct sigaction action;
        if (sigaction(numbers[i], NULL, &action) != 0 || action.sa_handler == SIG_IGN) continue;
        action = (struct sigaction){.sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND};
        sigaction(numbers[i], &action, NULL);
    }
}

static int advise(tsw_advisor *advisor, const cli_arguments *arguments, const char *log) {
    // Under --json, what the compiler prints goes to stderr.
    int our_stdout = arguments->json ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3) : -1;
    if (our_stdout >= 0) dup2(STDERR_FILENO, STDOUT_FILENO);
    running = advisor;
    catch_signals();
    tsw_advisor_result result;
    tsw_error error;
    tsw_status status = tsw_advisor_run(advisor, arguments->command, log, &result, &error);
    running = NULL;
    if (our_stdout >= 0) {
        dup2(our_stdout, STDOUT_FILENO);
        close(our_stdout);
    }
    if (received) (void)raise(received);
    if (status == TSW_ERR_MISMATCH || status == TSW_ERR_ENGINE)
        return cli_fail("%s: %s", arguments->file, error.message);
    if (status != TSW_OK) return cli_fail("%s", error.message);
    if (arguments->json)
        cli_print_json(json_pack("{s:s, s:I, s:I, s:i}", "channel", tsw_advisor_channel(advisor),
                                 "compilations", (json_int_t)result.compilations, "decisions",
                                 (json_int_t)result.decisions, "exit_status", result.exit_status));
    return result.exit_status;
}

int cli_advise(int argc, char **argv) {
    const char *log = NULL;
    tsw_advisor_options chosen = {0};
    const cli_option options[] = {
        {"channel", CLI_TEXT, (void *)&chosen.channel, "NAME",
         "inliner, regalloc or priority (default: from the policy's names)"},
        {"log", CLI_TEXT, (void *)&log, "FILE",
         "Record the features and decisions as a training log"},
        {"threads", CLI_COUNT, &chosen.threads, "N", "Threads for the policy (default: 1)"},
        {0},
    };
    const cli_usage usage = {
        "advise", "POLICY.onnx -- COMPILER ARGS...",
        "Run clang 19 or later, and let a model make its inlining or register-allocation "
        "decisions.\n"
        "The policy's inputs are bound to the compiler's features by name. The exit status is the\n"
        "compiler's. For another program, write its flags yourself with " TSW_CHANNEL_PLACEHOLDER
        " as the base path.",
        "tenstow advise policy.onnx --log inline.log -- clang-19 -O2 -c main.c", options};
    cli_arguments arguments = cli_parse(&usage, argc, argv);
    if (log) cli_protect_input(arguments.file, log);
    tsw_advisor *advisor;
    tsw_error error;
    if (tsw_advisor_open(arguments.file, &chosen, &advisor, &error)) return cli_report(&error);
    int status = advise(advisor, &arguments, log);
    tsw_advisor_destroy(advisor);
    return status;
}
