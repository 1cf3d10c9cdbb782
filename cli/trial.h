// The three processes of `tenstow compare`.
//
// The rehearsal fills the cache and writes the inputs to a file without a name. Each of the two
// trials reads those, and measures its memory over loading and two runs. The trials then take turns
// at being timed, so that a change in the machine's speed affects both. At the end each writes its
// outputs. The parent never loads ONNX Runtime, so all three start alike.
#ifndef TENSTOW_CLI_TRIAL_H
#define TENSTOW_CLI_TRIAL_H

#include <sys/types.h>

#include "inputs.h"
#include "measure.h"
#include "model.h"

typedef struct cli_comparison {
    const char *path;
    cli_model model;
    tsw_runner_options options;
    cli_inputs inputs;
    FILE *input_file;
} cli_comparison;

typedef struct cli_figures {
    cli_memory peak; // Over loading and two runs.
    double load_seconds, run_seconds;
    bool prepared;         // Loading filled the cache.
    char why_private[256]; // Empty if the weights are shared, or too few to matter.
} cli_figures;

typedef enum cli_role { CLI_REHEARSAL, CLI_PLAIN, CLI_TENSTOW } cli_role;

// Start from all zero.
typedef struct cli_trial {
    cli_role role;
    pid_t process; // Zero unless it is running.
    int channel;
    cli_figures figures;
    FILE *tensors; // For cli_tensor_read, once the trial has finished. The caller closes it.
} cli_trial;

// These return an exit status, and have printed any failure.
//
// Returns when the process is waiting for a turn, with all figures but `run_seconds`.
int cli_trial_start(cli_trial *trial, cli_role role, cli_comparison *comparison);
int cli_trial_turn(cli_trial *trial, double *out_run_seconds);
int cli_trial_finish(cli_trial *trial); // Accepts one that is not running.

// The next tensor, or false at the end. Exits with a message if it cannot be read.
bool cli_tensor_read(FILE *file, tsw_tensor *out_tensor);
void cli_tensor_free(tsw_tensor *tensor); // With its name.

#endif
