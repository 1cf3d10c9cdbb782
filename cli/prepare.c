// tenstow prepare: fills the cache ahead of time.
#include <string.h>

#include "model.h"

int cli_prepare(int argc, char **argv) {
    cli_model model = {0};
    const cli_option options[] = {
        {"generate", CLI_FLAG, &model.options.last_logits, NULL,
         "for generation alone; by default a decoder is prepared for runs too"},
        CLI_SETTING_OPTION(model),
        {0},
    };
    const cli_usage usage = {
        "prepare", "MODEL.onnx",
        "Optimises a model and packs its weights into the cache, which the first run would "
        "otherwise\n"
        "do. The cache is the folder $TENSTOW_CACHE, or else tenstow in your cache folder.",
        "tenstow prepare model.onnx", options};
    cli_arguments arguments = cli_parse(&usage, argc, argv);
    tsw_bytes paths = {0};
    tsw_error error;
    tsw_status status =
        tsw_model_prepare(arguments.file, cli_model_options(&model), &paths, &error);
    cli_progress("%s", "");
    json_t *entries = json_array();
    for (size_t at = 0; status == TSW_OK && at < paths.size; at += strlen(paths.data + at) + 1) {
        json_array_append_new(entries, cli_json_text(paths.data + at));
        if (!arguments.json) cli_row("prepared", "%s", paths.data + at);
    }
    if (status == TSW_OK && !paths.size && !arguments.json)
        cli_row("nothing to prepare", "its weights are less than 1 MiB");
    tsw_bytes_release(&paths);
    if (status == TSW_OK && arguments.json)
        return cli_print_json(json_pack("{so}", "entries", entries));
    json_decref(entries);
    return status == TSW_OK ? CLI_DONE : cli_report(&error);
}
