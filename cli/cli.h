// What the commands share: options, failing, and printing.
#ifndef TENSTOW_CLI_H
#define TENSTOW_CLI_H

#include <jansson.h>

#include "tenstow/registry.h"

enum { CLI_DONE = 0, CLI_NO_FIT = 1, CLI_DIFFERS = 1, CLI_BAD_INPUT = 2 };

// Strings from the command line, which last as long as the process.
typedef struct cli_list {
    const char **items; // Ends in NULL, if there are any.
    size_t count;
} cli_list;

// Each kind names the type of the variable that an option sets.
typedef enum cli_kind {
    CLI_FLAG,   // bool
    CLI_TEXT,   // const char *
    CLI_LIST,   // cli_list; the option may be repeated
    CLI_BYTES,  // uint64_t above zero, with units
    CLI_COUNT,  // uint32_t above zero
    CLI_NUMBER, // double, finite and not negative
} cli_kind;

typedef struct cli_option {
    const char *name; // Without the dashes. "output" is also -o.
    cli_kind kind;
    void *target;
    const char *value; // For --help: "BYTES", "NAME=N".
    const char *help;
} cli_option;

typedef struct cli_usage {
    const char *name;
    const char *operands; // "FILE". If it has " -- ", the command also takes a command line.
                          // It may be left out if it is in brackets.
    const char *about;
    const char *example;
    const cli_option *options; // Ends with an all-zero entry. --help and --json are added.
} cli_usage;

typedef struct cli_arguments {
    const char *file; // The one operand.
    char **command;   // What follows "--", ending in NULL.
    bool json;
} cli_arguments;

// Returns only if the command should go on: it exits after --help and on bad usage.
cli_arguments cli_parse(const cli_usage *usage, int argc, char **argv);

// These print "tenstow: MESSAGE" on stderr and return the exit status.
int cli_fail(const char *format, ...) TSW_PRINTF(1, 2);
int cli_report(const tsw_error *error);

// Zeroed items that last as long as the process. Exits with a message if there is no room.
void *cli_allocate(size_t count, size_t item_bytes);

// Splits "NAME=VALUE" and returns NAME, or exits with a message that names `option` ("--dim").
const char *cli_split(const char *option, const char *pair, const char **out_value);
// A whole number of 0 or more, or exits with a message that starts with `subject` ("--stop").
int64_t cli_whole(const char *subject, const char *text);
// Exits with a message if writing `output` would replace `input`.
void cli_protect_input(const char *input, const char *output);

// A JSON string from any bytes: what is not UTF-8 is replaced. NULL gives NULL.
json_t *cli_json_text(const char *text);
// {"name", "dtype", "shape", "io"}, as `inspect` lists a tensor.
json_t *cli_json_spec(const tsw_spec *spec);
// Prints `object` as one line and frees it. Returns the exit status.
int cli_print_json(json_t *object);
// Prints text from a file or a user, with control characters replaced.
void cli_print_text(FILE *stream, const char *text);
// One row of a two-column table for people. Control characters in it are replaced.
void cli_row(const char *label, const char *format, ...) TSW_PRINTF(2, 3);
void cli_row_bytes(const char *label, uint64_t bytes); // "1.5 MiB (1,572,864 bytes)"
// Rewrites one line of progress on stderr if that is a terminal. An empty text clears it.
void cli_progress(const char *format, ...) TSW_PRINTF(1, 2);

// The commands. `argv[0]` is the command's name.
int cli_inspect(int argc, char **argv);
int cli_plan(int argc, char **argv);
int cli_verify(int argc, char **argv);
int cli_compare(int argc, char **argv);
int cli_run(int argc, char **argv);
int cli_generate(int argc, char **argv);
int cli_prepare(int argc, char **argv);
int cli_cache(int argc, char **argv);
int cli_fit(int argc, char **argv);
int cli_advise(int argc, char **argv);

#endif
