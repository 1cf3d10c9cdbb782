#include "tenstow/fit.h"

#include <string.h>

#include "cli.h"
#include "tenstow/file.h"
#include "tenstow/report.h"
#include "tenstow/units.h"

typedef struct request {
    cli_arguments arguments;
    const char *output, *report;
    tsw_fit_options options;
} request;

static bool show_progress(void *context, uint64_t arena_bytes, uint32_t percent_done) {
    (void)context;
    cli_progress("fitting: %u%%, %s so far", (unsigned)percent_done,
                 tsw_size_label(arena_bytes).text);
    return true;
}

static int print_json(const tsw_fit_result *result, bool fits) {
    json_t *added = json_array();
    for (uint32_t i = 0; i < result->new_operator_count; i++)
        json_array_append_new(added, json_string(result->new_operators[i]));
    const tsw_micro_needs *before = &result->before, *after = &result->after;
    // clang-format off
    return cli_print_json(json_pack("{s:b,s:I,s:I,s:I,s:I,s:I,s:I,s:I,s:s,s:f,s:I,s:I,s:I,s:o,s:s?}",
        "fits", fits,
        "planned_bytes_before", (json_int_t)before->planned_bytes,
        "planned_bytes", (json_int_t)after->planned_bytes,
        "persistent_bytes_before", (json_int_t)before->persistent_bytes,
        "persistent_bytes", (json_int_t)after->persistent_bytes,
        "arena_bytes_before", (json_int_t)before->arena_bytes,
        "arena_bytes", (json_int_t)after->arena_bytes,
        "arena_estimate_bytes", (json_int_t)after->estimate_bytes,
        "assumptions", after->assumptions,
        "extra_macs_percent", result->extra_macs_percent,
        "operators_before", (json_int_t)result->operators_before,
        "operators", (json_int_t)result->operators,
        "tiled_operators", (json_int_t)result->tiled_operators,
        "new_operators", added,
        "unchanged", result->unchanged));
    // clang-format on
}

static void print_change(const char *label, uint64_t before, uint64_t after) {
    cli_row(label, "%s -> %s", tsw_size_label(before).text, tsw_size_label(after).text);
}

static void print_table(const tsw_fit_result *result) {
    const tsw_micro_needs *before = &result->before, *after = &result->after;
    if (result->unchanged) {
        cli_row("unchanged", "%s", result->unchanged);
    } else {
        cli_row("arena", "%s -> %s (%.2fx less)", tsw_size_label(before->arena_bytes).text,
                tsw_size_label(after->arena_bytes).text,
                (double)before->arena_bytes / (double)after->arena_bytes);
        print_change("  planned", before->planned_bytes, after->planned_bytes);
        print_change("  persistent", before->persistent_bytes, after->persistent_bytes);
        cli_row("operators", "%u -> %u (%u tiled, %.1f%% more multiply-accumulates)",
                (unsigned)result->operators_before, (unsigned)result->operators,
                (unsigned)result->tiled_operators, result->extra_macs_percent);
    }
    for (uint32_t i = 0; i < result->new_operator_count; i++)
        cli_row(i ? "" : "add to resolver", "%s", result->new_operators[i]);
    cli_row("start from", "%s bytes, an estimate that assumes %s",
            tsw_count_label(after->estimate_bytes).text, after->assumptions);
}

// The model appears only once the report has.
static tsw_status save(const request *r, const tsw_fit_result *result, tsw_error *error) {
    tsw_output *output;
    tsw_status status = tsw_output_create(r->output, NULL, &output, error);
    if (status != TSW_OK) return status;
    status = tsw_output_write(output, result->data, result->size, error);
    if (status == TSW_OK && r->report)
        status = tsw_report_save(result->layouts, 2, &r->report, 1, NULL, error);
    if (status == TSW_OK) status = tsw_output_commit(output, error);
    tsw_output_destroy(output);
    return status;
}

static int fit_model(const request *r, const tsw_tflite *model) {
    tsw_fit *fit;
    tsw_error error;
    tsw_status status = tsw_fit_create(model, &r->options, &fit, &error);
    cli_progress("%s", "");
    if (!fit) return cli_fail("%s: %s", r->arguments.file, error.message);
    const tsw_fit_result *result = tsw_fit_get_result(fit);
    int code = CLI_DONE;
    if (status == TSW_OK && save(r, result, &error) != TSW_OK)
        code = cli_report(&error);
    else if (r->arguments.json)
        code = print_json(result, status == TSW_OK);
    else if (status == TSW_OK)
        print_table(result);
    if (status != TSW_OK) code = cli_report(&error);
    tsw_fit_destroy(fit);
    return code;
}

int cli_fit(int argc, char **argv) {
    request r = {.options = {.max_extra_macs_percent = 15, .progress = show_progress}};
    const char *kernels = "reference";
    const cli_option options[] = {
        {"output", CLI_TEXT, &r.output, "FILE", "Write the fitted model here (required)"},
        {"budget", CLI_BYTES, &r.options.budget_bytes, "BYTES",
         "Add the least work that fits this arena, or exit 1"},
        {"max-extra-macs", CLI_NUMBER, &r.options.max_extra_macs_percent, "PERCENT",
         "The most multiply-accumulates to add (default 15)"},
        {"kernels", CLI_TEXT, &kernels, "NAME", "reference (default), cmsis-nn or esp-nn"},
        {"effort", CLI_COUNT, &r.options.effort_percent, "PERCENT",
         "How long to search (default 100)"},
        {"report", CLI_TEXT, &r.report, "FILE",
         "Draw the arena before and after, as .html or .svg"},
        {0},
    };
    const cli_usage usage = {
        "fit", "MODEL.tflite",
        "Rewrite a model so that stock TensorFlow Lite Micro runs it, with the same results,\n"
        "in a smaller arena.",
        "tenstow fit model.tflite -o small.tflite --kernels cmsis-nn --budget 256KiB", options};
    r.arguments = cli_parse(&usage, argc, argv);
    if (!r.output) return cli_fail("fit needs -o FILE for the fitted model");
    cli_protect_input(r.arguments.file, r.output);
    if (r.options.max_extra_macs_percent == 0)
        r.options.max_extra_macs_percent = TSW_FIT_NO_EXTRA_MACS;
    tsw_error error;
    if (tsw_kernels_parse(kernels, &r.options.kernels, &error)) return cli_report(&error);
    if (r.report) {
        cli_protect_input(r.arguments.file, r.report);
        if (!strcmp(r.report, r.output) || tsw_file_same(r.report, r.output))
            return cli_fail("--report and -o name the same file");
        if (tsw_report_check_path(r.report, &error)) return cli_report(&error);
    }

    tsw_file file;
    tsw_tflite *model;
    if (tsw_file_open(&file, r.arguments.file, NULL, &error)) return cli_report(&error);
    int code = tsw_tflite_read(file.data, file.size, NULL, &model, &error)
                   ? cli_fail("%s: %s", r.arguments.file, error.message)
                   : fit_model(&r, model);
    tsw_tflite_destroy(model);
    tsw_file_close(&file);
    return code;
}
