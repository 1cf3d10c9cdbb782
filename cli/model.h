// What the commands that load an ONNX model share.
#ifndef TENSTOW_CLI_MODEL_H
#define TENSTOW_CLI_MODEL_H

#include "cli.h"
#include "tenstow/runner.h"

typedef struct cli_model {
    tsw_model_options options;
    cli_list state, settings;
    tsw_model *model;
} cli_model;

// clang-format off
#define CLI_SETTING_OPTION(m) \
    {"setting", CLI_LIST, &(m).settings, "KEY=VALUE", "a setting of ONNX Runtime's session"}
#define CLI_MODEL_OPTIONS(m) \
    {"threads", CLI_COUNT, &(m).options.threads, "N", "threads within an operator"}, \
    {"weight-budget", CLI_BYTES, &(m).options.weight_budget_bytes, "BYTES", \
     "the most bytes of weights resident at once"}, \
    {"copy-weights", CLI_FLAG, &(m).options.copy_weights, NULL, \
     "hold the weights in private memory, and leave the cache alone"}, \
    {"no-tiling", CLI_FLAG, &(m).options.no_tiling, NULL, "never run the graph in pieces"}, \
    {"tile-bytes", CLI_BYTES, &(m).options.tile_bytes, "BYTES", "the size of those pieces"}, \
    CLI_SETTING_OPTION(m)
#define CLI_RUNNER_OPTIONS(o) \
    {"split", CLI_TEXT, &(o).split, "DIM", "run in slices of this outer dimension"}, \
    {"budget", CLI_BYTES, &(o).budget_bytes, "BYTES", "for the arena and the outputs"}
// clang-format on

// The options with the lists in them, and with progress shown on a terminal.
const tsw_model_options *cli_model_options(cli_model *model);
// Opens the model, which the caller destroys in any case, and a runner on it.
tsw_status cli_runner_open(cli_model *model, const char *path, const tsw_runner_options *options,
                           tsw_runner **out_runner, tsw_error *error);

json_t *cli_json_weights(const tsw_model *model);
void cli_rows_weights(const tsw_model *model);

#endif
