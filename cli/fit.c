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

static json_t *ports_json(const tsw_fit_result *result, tsw_io io) {
    json_t *list = json_array();
    for (uint32_t i = 0; i < result->port_count; i++) {
        const tsw_fit_port *port = &result->ports[i];
        if (port->io == io)
            json_array_append_new(
                list,
                json_pack("{s:I,s:o,s:s,s:f,s:I}", "index", (json_int_t)port->index, "name",
                          cli_json_text(port->name), "dtype", tsw_dtype_name(port->dtype), "scale",
                          (double)port->scale, "zero_point", (json_int_t)port->zero_point));
    }
    return list;
}

static int print_json(const tsw_fit_result *result, bool fits) {
    json_t *added = json_array();
    for (uint32_t i = 0; i < result->new_operator_count; i++)
        json_array_append_new(added, json_string(result->new_operators[i]));
    const tsw_micro_needs *before = &result->before, *after = &result->after;
    uint64_t with_integers = result->quantized_io_arena_bytes;
    // clang-format off
    return cli_print_json(json_pack(
        "{s:b,s:I,s:I,s:I,s:I,s:I,s:I,s:I,s:I,s:I,s:s,s:f,s:f,s:I,s:I,s:I,s:I,s:I,s:o,s:o,s:o,s:o?,s:s?,s:o?}",
        "fits", fits,
        "planned_bytes_before", (json_int_t)before->planned_bytes,
        "planned_bytes", (json_int_t)after->planned_bytes,
        "persistent_bytes_before", (json_int_t)before->persistent_bytes,
        "persistent_bytes", (json_int_t)after->persistent_bytes,
        "arena_bytes_before", (json_int_t)before->arena_bytes,
        "arena_bytes", (json_int_t)after->arena_bytes,
        "arena_estimate_bytes", (json_int_t)after->estimate_bytes,
        "fast_arena_bytes", (json_int_t)result->arenas.fast_bytes,
        "slow_arena_bytes", (json_int_t)result->arenas.slow_bytes,
        "assumptions", after->assumptions,
        "extra_macs_percent", result->extra_macs_percent,
        "extra_instructions_percent", result->extra_instructions_percent,
        "extra_copied_bytes", (json_int_t)result->extra_copied_bytes,
        "operators_before", (json_int_t)result->operators_before,
        "operators", (json_int_t)result->operators,
        "tiled_operators", (json_int_t)result->tiled_operators,
        "loops", (json_int_t)result->loops,
        "new_operators", added,
        "quantized_inputs", ports_json(result, TSW_INPUT),
        "quantized_outputs", ports_json(result, TSW_OUTPUT),
        "quantized_io_arena_bytes", with_integers ? json_integer((json_int_t)with_integers) : NULL,
        "unchanged", result->unchanged,
        "warning", cli_json_text(result->warning)));
    // clang-format on
}

static void print_change(const char *label, uint64_t before, uint64_t after) {
    cli_row(label, "%s -> %s", tsw_size_label(before).text, tsw_size_label(after).text);
}

static void print_ports(const request *r, const tsw_fit_result *result) {
    for (uint32_t i = 0; i < result->port_count; i++) {
        const tsw_fit_port *port = &result->ports[i];
        cli_row(port->io == TSW_INPUT ? "input" : "output",
                "%u (%s) is now %s with scale %.9g and zero point %lld", (unsigned)port->index,
                port->name, tsw_dtype_name(port->dtype), (double)port->scale,
                (long long)port->zero_point);
    }
    if (r->options.quantized_io && !result->port_count)
        cli_row("--quantized-io", "nothing to drop: the inputs and outputs are as they were");
    uint64_t smaller = result->quantized_io_arena_bytes;
    if (smaller)
        cli_row("for less", "--quantized-io would save about %s, for an arena of %s",
                tsw_size_label(result->after.arena_bytes - smaller).text,
                tsw_size_label(smaller).text);
}

static void print_table(const request *r, const tsw_fit_result *result) {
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
        cli_row("expected cost", "%+.0f%% instructions, and %s more copied",
                result->extra_instructions_percent,
                tsw_size_label(result->extra_copied_bytes).text);
    }
    for (uint32_t i = 0; i < result->new_operator_count; i++)
        cli_row(i ? "" : "add to resolver", "%s", result->new_operators[i]);
    cli_row("start from", "%s bytes, an estimate that assumes %s",
            tsw_count_label(after->estimate_bytes).text, after->assumptions);
    if (r->options.fast_budget_bytes)
        cli_row("or two arenas", "%s bytes of fast memory and %s of slow",
                tsw_count_label(result->arenas.fast_bytes).text,
                tsw_count_label(result->arenas.slow_bytes).text);
    print_ports(r, result);
    if (result->warning) cli_row("warning", "%s", result->warning);
}

// The model appears only once the report has.
static tsw_status save(const request *r, const tsw_fit *fit, tsw_error *error) {
    const tsw_fit_result *result = tsw_fit_get_result(fit);
    tsw_output *output = NULL;
    tsw_bytes contents = {0};
    tsw_status status = tsw_fit_render(fit, r->output, &contents, error);
    if (status == TSW_OK) status = tsw_output_create(r->output, NULL, &output, error);
    if (status == TSW_OK) status = tsw_output_write(output, contents.data, contents.size, error);
    tsw_bytes_release(&contents);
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
    if (status == TSW_OK && save(r, fit, &error) != TSW_OK)
        code = cli_report(&error);
    else if (r->arguments.json)
        code = print_json(result, status == TSW_OK);
    else if (status == TSW_OK)
        print_table(r, result);
    if (status != TSW_OK && result->quantized_io_arena_bytes && !r->arguments.json)
        print_ports(r, result);
    if (status != TSW_OK) code = cli_report(&error);
    tsw_fit_destroy(fit);
    return code;
}

int cli_fit(int argc, char **argv) {
    request r = {.options = {.max_extra_macs_percent = 15, .progress = show_progress}};
    const char *target = NULL, *kernels = NULL;
    const cli_option options[] = {
        {"output", CLI_TEXT, &r.output, "FILE",
         "Write the fitted model here, as a C header if it ends in .h (required)"},
        {"target", CLI_TEXT, &target, "CHIP", "cortex-m4, cortex-m7, cortex-m55 or esp32-s3"},
        {"budget", CLI_BYTES, &r.options.budget_bytes, "BYTES",
         "Add the least work that fits this arena, or exit 1"},
        {"fast-budget", CLI_BYTES, &r.options.fast_budget_bytes, "BYTES",
         "The same for the planned part alone, in an arena of its own"},
        {"quantized-io", CLI_FLAG, &r.options.quantized_io, NULL,
         "Drop a leading QUANTIZE and a trailing DEQUANTIZE"},
        {"no-loops", CLI_FLAG, &r.options.no_loops, NULL,
         "Add no WHILE, for a TFLM from before November 2025"},
        {"max-extra-macs", CLI_NUMBER, &r.options.max_extra_macs_percent, "PERCENT",
         "The most multiply-accumulates to add (default 15)"},
        {"kernels", CLI_TEXT, &kernels, "NAME",
         "Without a target: reference (default), cmsis-nn or esp-nn"},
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
        "tenstow fit model.tflite -o small.tflite --target cortex-m7 --budget 256KiB", options};
    r.arguments = cli_parse(&usage, argc, argv);
    if (!r.output) return cli_fail("fit needs -o FILE for the fitted model");
    cli_protect_input(r.arguments.file, r.output);
    if (r.options.max_extra_macs_percent == 0)
        r.options.max_extra_macs_percent = TSW_FIT_NO_EXTRA_MACS;
    tsw_error error;
    if (tsw_target_parse(target, kernels, &r.options.target, &r.options.kernels, &error))
        return cli_report(&error);
    if (r.report) {
        cli_protect_input(r.arguments.file, r.report);
        if (tsw_file_same(r.report, r.output))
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
