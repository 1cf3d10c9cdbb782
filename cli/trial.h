// The three processes of `tenstow compare`. They share nothing but files without names.
//
// The rehearsal fills the cache and writes the inputs. Each of the two trials reads those, is
// measured, and writes its outputs. The parent never loads ONNX Runtime, so all start alike.
#ifndef TENSTOW_CLI_TRIAL_H
#define TENSTOW_CLI_TRIAL_H

#include "inputs.h"
#include "measure.h"
#include "model.h"

typedef struct cli_comparison {
    const char *path;
    cli_model model;
    tsw_runner_options options;
    cli_inputs inputs;
    uint32_t repeat;
    FILE *input_file;
} cli_comparison;

typedef struct cli_figures {
    cli_memory peak; // Over loading and two runs.
    double load_seconds, run_seconds;
    bool prepared;         // Loading filled the cache.
    char why_private[256]; // Empty if the weights are shared, or too few to matter.
} cli_figures;

// Each of these runs in a new process, and returns an exit status. It has printed any failure.
// `*out_tensors` is a file for cli_tensor_read, which the caller closes.
int cli_rehearse(cli_comparison *comparison, cli_figures *out_figures, FILE **out_tensors);
int cli_try_plain(cli_comparison *comparison, cli_figures *out_figures, FILE **out_tensors);
int cli_try_tenstow(cli_comparison *comparison, cli_figures *out_figures, FILE **out_tensors);

// The next tensor, or false at the end. Exits with a message if it cannot be read.
bool cli_tensor_read(FILE *file, tsw_tensor *out_tensor);
void cli_tensor_free(tsw_tensor *tensor); // With its name.

#endif
