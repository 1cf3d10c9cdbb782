// tenstow run: an ONNX model on ONNX Runtime, out of one planned arena.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "inputs.h"
#include "measure.h"
#include "model.h"
#include "tenstow/npy.h"
#include "tenstow/state.h"
#include "tenstow/units.h"

typedef struct saved_output {
    char *path;
    tsw_output *file;
} saved_output;

typedef struct run_request {
    cli_arguments arguments;
    cli_inputs inputs;
    cli_model model;
    const char *folder;
    uint32_t repeat;
    tsw_runner_options options;

    tsw_runner *runner;
    const uint32_t *output_ids;
    uint32_t output_count;
    saved_output *outputs;
    double *seconds;
} run_request;

static void parse(int argc, char **argv, run_request *r) {
    const cli_option options[] = {
        CLI_INPUT_OPTIONS(r->inputs),
        {"output-dir", CLI_TEXT, &r->folder, "DIR", "write each output there as NAME.npy"},
        {"repeat", CLI_COUNT, &r->repeat, "N", "run N times; the first is recorded and planned"},
        CLI_RUNNER_OPTIONS(r->options),
        {"state", CLI_LIST, &r->model.state, "OUTPUT=INPUT", "carry state from repeat to repeat"},
        {"keep-state", CLI_FLAG, &r->model.options.keep_state, NULL,
         "carry the pairs with the usual names too, such as a KV cache"},
        CLI_MODEL_OPTIONS(r->model),
        {0},
    };
    const cli_usage usage = {
        "run", "MODEL.onnx", "Runs a model on ONNX Runtime, out of one planned arena.",
        "tenstow run model.onnx --dim batch=32 --split batch --repeat 3 --output-dir out", options};
    r->arguments = cli_parse(&usage, argc, argv);
    r->seconds = cli_allocate(r->repeat, sizeof *r->seconds);
    cli_inputs_parse(&r->inputs);
}

// State starts from its file if it has one, and otherwise from zeros.
static tsw_status start_state(run_request *r, tsw_error *error) {
    tsw_status status = TSW_OK;
    const tsw_registry *registry = tsw_runner_registry(r->runner);
    for (uint32_t id = 0; !status && id < tsw_registry_count(registry); id++) {
        const tsw_tensor *start = tsw_runner_input_at(r->runner, id);
        if (!start || tsw_registry_state_partner(registry, id) == TSW_NO_ID) continue;
        for (size_t i = 0; !status && i < r->inputs.file_pairs.count; i++)
            if (strcmp(r->inputs.files[i].name, start->name) == 0)
                status = tsw_state_set(tsw_runner_state(r->runner), start->name, start, error);
        if (!status) status = tsw_runner_set_input_at(r->runner, id, NULL, error);
    }
    return status;
}

static void protect_inputs(const run_request *r) {
    for (uint32_t i = 0; i < r->output_count; i++) {
        cli_protect_input(r->arguments.file, r->outputs[i].path);
        for (size_t j = 0; j < r->inputs.file_pairs.count; j++)
            cli_protect_input(r->inputs.files[j].path, r->outputs[i].path);
    }
}

// Names the output files, so that a clash with an input is found before the work.
static void name_outputs(run_request *r) {
    r->output_ids = tsw_runner_output_ids(r->runner, &r->output_count);
    if (!r->folder) return;
    if (!*r->folder) exit(cli_fail("--output-dir needs the name of a folder"));
    r->outputs = cli_allocate(r->output_count, sizeof *r->outputs);
    for (uint32_t i = 0; i < r->output_count; i++) {
        tsw_bytes name = {0};
        tsw_file_name_escape(tsw_registry_name(tsw_runner_registry(r->runner), r->output_ids[i]),
                             &name);
        if (name.failed || asprintf(&r->outputs[i].path, "%s/%s.npy", r->folder, name.data) < 0)
            exit(cli_fail("out of memory"));
        tsw_bytes_release(&name);
    }
    protect_inputs(r);
}

// Makes the folder and those above it.
static tsw_status make_folder(char *path, tsw_error *error) {
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(path, 0777) && errno != EEXIST)
            return tsw_error_set(error, TSW_ERR_IO, "%s: %s", path, strerror(errno));
        *slash = '/';
    }
    return TSW_OK;
}

static tsw_status save_outputs(run_request *r, tsw_error *error) {
    tsw_status status = r->output_count ? make_folder(r->outputs[0].path, error) : TSW_OK;
    if (!status) protect_inputs(r); // A path such as "new/.." led nowhere until now.
    for (uint32_t i = 0; !status && i < r->output_count; i++) {
        saved_output *output = &r->outputs[i];
        status = tsw_output_create(output->path, NULL, &output->file, error);
        if (!status)
            status = tsw_npy_write(tsw_runner_output_at(r->runner, r->output_ids[i]), output->file,
                                   error);
    }
    for (uint32_t i = 0; !status && i < r->output_count; i++)
        status = tsw_output_commit(r->outputs[i].file, error);
    return status;
}

static tsw_status run_repeatedly(run_request *r, tsw_error *error) {
    double since_progress = 1;
    for (uint32_t i = 0; i < r->repeat; i++) {
        if (since_progress > 0.1) {
            cli_progress("run %u of %u", (unsigned)i + 1, (unsigned)r->repeat);
            since_progress = 0;
        }
        double start = cli_seconds();
        tsw_status status = tsw_runner_run(r->runner, error);
        if (status) return tsw_error_prefix(error, status, "%s", r->arguments.file);
        since_progress += r->seconds[i] = cli_seconds() - start;
    }
    return TSW_OK;
}

static uint64_t output_bytes(const run_request *r) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < r->output_count; i++)
        bytes += tsw_tensor_bytes(tsw_runner_output_at(r->runner, r->output_ids[i]));
    return bytes;
}

static int print_json(const run_request *r, double first_seconds, double seconds) {
    const tsw_runner_stats *stats = tsw_runner_get_stats(r->runner);
    json_t *outputs = json_array();
    for (uint32_t i = 0; i < r->output_count; i++) {
        const tsw_tensor *output = tsw_runner_output_at(r->runner, r->output_ids[i]);
        tsw_spec spec = tsw_spec_make(output->name, output->dtype, output->shape);
        spec.io = TSW_OUTPUT;
        json_array_append_new(outputs, cli_json_spec(&spec));
    }
    json_t *object = json_pack(
        "{sI sI sI sI sf sf sI so}", "arena_bytes", (json_int_t)stats->arena_bytes,
        "lower_bound_bytes", (json_int_t)stats->lower_bound_bytes, "outside_bytes",
        (json_int_t)stats->outside_bytes, "unplanned_allocations",
        (json_int_t)stats->unplanned_allocations, "run_seconds", seconds, "first_run_seconds",
        first_seconds, "peak_rss_bytes", (json_int_t)tsw_process_peak_bytes(), "outputs", outputs);
    json_object_update_new(
        object, json_pack("{so sI sI}", "weights", cli_json_weights(r->model.model), "state_bytes",
                          (json_int_t)tsw_state_bytes(tsw_runner_state(r->runner)), "output_bytes",
                          (json_int_t)output_bytes(r)));
    json_object_update_new(object, json_pack("{sI so? so?}", "tiled_regions",
                                             (json_int_t)stats->tiled_regions, "peak_tensor",
                                             cli_json_text(stats->peak_tensor), "peak_operator",
                                             cli_json_text(stats->peak_operator)));
    if (stats->slice_rows)
        json_object_set_new(object, "slice_rows", json_integer((json_int_t)stats->slice_rows));
    if (stats->needed_bytes)
        json_object_set_new(object, "needed_bytes", json_integer((json_int_t)stats->needed_bytes));
    return cli_print_json(object);
}

static int print_result(const run_request *r) {
    const tsw_runner_stats *stats = tsw_runner_get_stats(r->runner);
    double first_seconds = r->seconds[0], seconds = cli_median(r->seconds, r->repeat);
    if (r->arguments.json) return print_json(r, first_seconds, seconds);
    for (uint32_t i = 0; i < r->output_count; i++) {
        const tsw_tensor *output = tsw_runner_output_at(r->runner, r->output_ids[i]);
        cli_row(i ? "" : "outputs", "%s: %s %s%s%s", output->name, tsw_dtype_name(output->dtype),
                tsw_shape_format(&output->shape).text, r->folder ? " in " : "",
                r->folder ? r->outputs[i].path : "");
    }
    if (stats->slice_rows)
        cli_row("rows in a slice", "%s", tsw_count_label(stats->slice_rows).text);
    if (stats->tiled_regions)
        cli_row("tiled regions", "%s", tsw_count_label(stats->tiled_regions).text);
    if (stats->peak_tensor)
        cli_row("largest at the peak", "%s, whole for %s", stats->peak_tensor,
                stats->peak_operator);
    cli_rows_weights(r->model.model);
    cli_row_bytes("arena", stats->arena_bytes);
    cli_row_bytes("lower bound", stats->lower_bound_bytes);
    if (tsw_runner_state(r->runner))
        cli_row_bytes("state", tsw_state_bytes(tsw_runner_state(r->runner)));
    cli_row_bytes("all outputs", output_bytes(r));
    if (stats->outside_bytes) cli_row_bytes("outside the arena", stats->outside_bytes);
    cli_row("unplanned allocations", "%s%s", tsw_count_label(stats->unplanned_allocations).text,
            r->repeat == 1 ? ", since the first run is recorded; try --repeat 2" : "");
    cli_row("time", "%.3f ms%s", seconds * 1e3, r->repeat > 1 ? ", the median" : "");
    cli_row_bytes("peak of the process", tsw_process_peak_bytes());
    return CLI_DONE;
}

static int run(run_request *r) {
    tsw_error error;
    cli_progress("loading");
    if (cli_runner_open(&r->model, r->arguments.file, &r->options, &r->runner, &error))
        return cli_report(&error);
    name_outputs(r);
    int failed = cli_inputs_set(&r->inputs, r->runner, r->arguments.file);
    if (failed) return failed;
    if (start_state(r, &error)) return cli_fail("%s", error.message);
    tsw_status status = run_repeatedly(r, &error);
    if (!status && r->folder) status = save_outputs(r, &error);
    cli_progress("%s", "");
    if (status == TSW_ERR_NO_FIT && r->arguments.json)
        cli_print_json(json_pack("{sI}", "needed_bytes",
                                 (json_int_t)tsw_runner_get_stats(r->runner)->needed_bytes));
    return status ? cli_report(&error) : print_result(r);
}

int cli_run(int argc, char **argv) {
    run_request r = {.repeat = 1};
    parse(argc, argv, &r);
    int exit_status = run(&r);
    tsw_runner_destroy(r.runner);
    cli_files_release(r.inputs.files, r.inputs.file_pairs.count);
    for (uint32_t i = 0; r.outputs && i < r.output_count; i++) {
        tsw_output_destroy(r.outputs[i].file);
        free(r.outputs[i].path);
    }
    tsw_model_destroy(r.model.model);
    return exit_status;
}
