// What the commands that load an ONNX model share.
#ifndef TENSTOW_CLI_MODEL_H
#define TENSTOW_CLI_MODEL_H

#include "cli.h"
#include "tenstow/model.h"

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
// clang-format on

// The options with the lists in them, and with progress shown on a terminal.
const tsw_model_options *cli_model_options(cli_model *model);

json_t *cli_json_weights(const tsw_model *model);
void cli_rows_weights(const tsw_model *model);

#endif
