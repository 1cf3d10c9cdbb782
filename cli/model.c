#include "model.h"

#include "tenstow/units.h"

static bool show_progress(void *context, const char *stage, double fraction) {
    (void)context;
    cli_progress("preparing the model, once: %s, %.0f%%", stage, 100 * fraction);
    return true;
}

const tsw_model_options *cli_model_options(cli_model *model) {
    model->options.state = model->state.items;
    model->options.settings = model->settings.items;
    model->options.progress = show_progress;
    return &model->options;
}

tsw_status cli_runner_open(cli_model *model, const char *path, const tsw_runner_options *options,
                           tsw_runner **out_runner, tsw_error *error) {
    tsw_status status = tsw_model_open(path, cli_model_options(model), &model->model, error);
    if (status) return status;
    status = tsw_runner_create(model->model, options, out_runner, error);
    return status ? tsw_error_prefix(error, status, "%s", path) : TSW_OK;
}

json_t *cli_json_weights(const tsw_model *model) {
    tsw_weight_stats stats = tsw_model_weight_stats(model);
    return json_pack("{sI sI sI so? so? sb}", "private_bytes", (json_int_t)stats.private_bytes,
                     "shared_bytes", (json_int_t)stats.shared_bytes, "resident_bytes",
                     (json_int_t)stats.resident_bytes, "entry", cli_json_text(stats.entry),
                     "why_private", cli_json_text(stats.why_private), "prepared", stats.prepared);
}

void cli_rows_weights(const tsw_model *model) {
    tsw_weight_stats stats = tsw_model_weight_stats(model);
    cli_row("weights", "%s private, %s shared, %s resident",
            tsw_size_label(stats.private_bytes).text, tsw_size_label(stats.shared_bytes).text,
            tsw_size_label(stats.resident_bytes).text);
    if (stats.why_private) cli_row("private because", "%s", stats.why_private);
}
