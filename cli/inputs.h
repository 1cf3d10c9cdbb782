// The inputs of a run, from files or seeded, as the commands take them.
#ifndef TENSTOW_CLI_INPUTS_H
#define TENSTOW_CLI_INPUTS_H

#include "cli.h"
#include "tenstow/file.h"
#include "tenstow/runner.h"

typedef struct cli_input_file {
    const char *name, *path;
    tsw_file file;
    tsw_tensor tensor;
} cli_input_file;

typedef struct cli_inputs {
    cli_list file_pairs, dim_pairs;
    uint32_t seed;
    cli_input_file *files; // One for each pair, as is `extents`.
    tsw_extent *extents;
} cli_inputs;

// clang-format off
#define CLI_INPUT_OPTIONS(i) \
    {"input", CLI_LIST, &(i).file_pairs, "NAME=FILE.npy", "an input; the others get seeded data"}, \
    {"dim", CLI_LIST, &(i).dim_pairs, "NAME=N", "the extent of a dimension, for seeded inputs"}, \
    {"seed", CLI_COUNT, &(i).seed, "N", "other seeded data"}
// clang-format on

// These two take the pairs of an option, and give an item for each or exit with a message.
cli_input_file *cli_parse_files(cli_list pairs);
tsw_extent *cli_parse_extents(cli_list pairs);

// Reads the array, as the type that `registry` gives its name. `registry` may be NULL.
tsw_status cli_file_read(cli_input_file *input, const tsw_registry *registry, tsw_error *error);
void cli_files_release(cli_input_file *files, size_t count);

// Reads the options' values, or exits with a message.
void cli_inputs_parse(cli_inputs *inputs);
// Sets every input of the runner, whose model is at `path`. Returns an exit status. Release
// the files after the runner.
int cli_inputs_set(cli_inputs *inputs, tsw_runner *runner, const char *path);

#endif
