// The tenstow command: picks a subcommand, and makes sure that its output arrived.
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *about;
} commands[] = {
    {"compare", cli_compare, "Measure an ONNX model on plain ONNX Runtime and on tenstow"},
    {"inspect", cli_inspect, "List the tensors of a model, registry, spec list or log"},
    {"plan", cli_plan, "Pack a CSV's or a model's buffers into the least memory"},
    {"verify", cli_verify, "Check a plan from any tool"},
    {"run", cli_run, "Run an ONNX model out of one planned arena"},
    {"generate", cli_generate, "Generate tokens with an ONNX decoder"},
    {"prepare", cli_prepare, "Optimise and pack an ONNX model into the cache, ahead of time"},
    {"cache", cli_cache, "List or clear the prepared models"},
    {"fit", cli_fit, "Rewrite a TFLite model to need less RAM on a microcontroller"},
    {"advise", cli_advise, "Let an ONNX policy make a compiler's decisions"},
};
enum { COMMAND_COUNT = sizeof commands / sizeof *commands };

static void print_help(FILE *stream) {
    (void)fputs("Usage: tenstow COMMAND [OPTION]... FILE\n\n"
                "Run the same model, with the same results, in a fraction of the memory.\n\n"
                "Commands:\n",
                stream);
    for (int i = 0; i < COMMAND_COUNT; i++)
        (void)fprintf(stream, "  %-10s%s\n", commands[i].name, commands[i].about);
    (void)fputs(
        "\nOptions:\n"
        "  --help     Show this text, or after a command, its options\n"
        "  --version  Show the version\n\n"
        "Exit status: 0 done; 1 does not fit, is invalid or differs; 2 bad usage or input.\n\n"
        "Example:\n  tenstow compare model.onnx --dim batch=8\n",
        stream);
}

static int dispatch(int argc, char **argv) {
    if (argc < 2) {
        print_help(stderr);
        return CLI_BAD_INPUT;
    }
    for (int i = 0; i < COMMAND_COUNT; i++)
        if (!strcmp(argv[1], commands[i].name)) return commands[i].run(argc - 1, argv + 1);
    if (!strcmp(argv[1], "--version"))
        printf("tenstow %s\n", tsw_version());
    else if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help"))
        print_help(stdout);
    else
        return cli_fail("there is no command \"%s\"; see tenstow --help", argv[1]);
    return CLI_DONE;
}

// A handler rather than SIG_IGN, which the programs that we start would inherit.
static void do_nothing(int number) { (void)number; }

int main(int argc, char **argv) {
    (void)signal(SIGXFSZ, do_nothing); // A file size limit then fails the write, with a message.
    // From 1.30, ONNX Runtime reports its use to its maker unless this is set. A user's choice
    // stays.
    (void)setenv("ORT_DISABLE_TELEMETRY", "1", 0);
    int status = dispatch(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout))
        return cli_fail("standard output: %s", strerror(errno));
    return status;
}
