// tenstow compare: one model on plain ONNX Runtime and on tenstow, side by side.
#include <string.h>
#include <sys/stat.h>

#include "tenstow/units.h"
#include "trial.h"

typedef struct findings {
    cli_figures first, plain, ours;
    json_t *differing; // The names of the outputs that differ.
} findings;

static bool are_identical(const tsw_tensor *a, const tsw_tensor *b) {
    return a->dtype == b->dtype && tsw_shape_equal(&a->shape, &b->shape) &&
           memcmp(tsw_tensor_data(a, a->dtype, NULL), tsw_tensor_data(b, b->dtype, NULL),
                  tsw_tensor_bytes(a)) == 0;
}

// Both files have the model's outputs in its order.
static json_t *list_differing(FILE *plain, FILE *ours) {
    json_t *names = json_array();
    for (tsw_tensor theirs; cli_tensor_read(plain, &theirs); cli_tensor_free(&theirs)) {
        tsw_tensor mine = {0};
        if (!cli_tensor_read(ours, &mine) || !are_identical(&theirs, &mine))
            json_array_append_new(names, cli_json_text(theirs.name));
        cli_tensor_free(&mine);
    }
    return names;
}

static json_t *figures_json(const cli_figures *figures) {
    return json_pack("{sI sI sf sf}", "private_bytes", (json_int_t)figures->peak.private_bytes,
                     "resident_bytes", (json_int_t)figures->peak.resident_bytes, "load_seconds",
                     figures->load_seconds, "run_seconds", figures->run_seconds);
}

static int print_json(const findings *f) {
    return cli_print_json(
        json_pack("{so so sb sO so? so?}", "onnxruntime", figures_json(&f->plain), "tenstow",
                  figures_json(&f->ours), "identical", !json_array_size(f->differing),
                  "differing_outputs", f->differing, "prepare_seconds",
                  f->first.prepared ? json_real(f->first.load_seconds) : NULL, "why_private",
                  *f->first.why_private ? cli_json_text(f->first.why_private) : NULL));
}

static void row_bytes(const char *label, uint64_t plain, uint64_t ours) {
    double ratio = (double)plain / (double)ours;
    cli_row(label, "%12s %12s   %.1fx %s", tsw_size_label(plain).text, tsw_size_label(ours).text,
            ratio < 1 ? 1 / ratio : ratio, ratio < 1 ? "more" : "less");
}

static void row_seconds(const char *label, double plain, double ours) {
    int digits = plain < 0.01 ? 3 : 1;
    cli_row(label, "%9.*f ms %9.*f ms   %.2fx the time", digits, plain * 1e3, digits, ours * 1e3,
            ours / plain);
}

static int print_table(const findings *f) {
    cli_row("", "%12s %12s", "ONNX Runtime", "tenstow");
    row_bytes("peak private memory", f->plain.peak.private_bytes, f->ours.peak.private_bytes);
    row_bytes("peak resident memory", f->plain.peak.resident_bytes, f->ours.peak.resident_bytes);
    row_seconds("loading", f->plain.load_seconds, f->ours.load_seconds);
    row_seconds("a run", f->plain.run_seconds, f->ours.run_seconds);
    if (!json_array_size(f->differing)) cli_row("outputs", "identical, bit for bit");
    for (size_t i = 0; i < json_array_size(f->differing); i++)
        cli_row(i ? "" : "outputs", "\"%s\" differs",
                json_string_value(json_array_get(f->differing, i)));
    if (f->first.prepared)
        cli_row("first load", "%.1f ms, to fill the cache", f->first.load_seconds * 1e3);
    if (*f->first.why_private) cli_row("weights not shared", "%s", f->first.why_private);
    return CLI_DONE;
}

int cli_compare(int argc, char **argv) {
    cli_comparison c = {.repeat = 3};
    const cli_option options[] = {
        CLI_INPUT_OPTIONS(c.inputs),
        {"repeat", CLI_COUNT, &c.repeat, "N", "time N runs of each, and take the median"},
        CLI_RUNNER_OPTIONS(c.options),
        CLI_MODEL_OPTIONS(c.model),
        {0},
    };
    const cli_usage usage = {
        "compare", "MODEL.onnx",
        "Runs a model on plain ONNX Runtime and on tenstow, each in a process of its own, and\n"
        "compares their memory, time and outputs. Private memory is what the system cannot take\n"
        "back. Resident memory adds mapped files, which it can.",
        "tenstow compare model.onnx --dim batch=8", options};
    cli_arguments arguments = cli_parse(&usage, argc, argv);
    c.path = arguments.file;
    struct stat about;
    if (!stat(c.path, &about) && !S_ISREG(about.st_mode))
        return cli_fail("%s: it is loaded three times, so it must be a regular file", c.path);
    cli_inputs_parse(&c.inputs);

    findings f = {0};
    FILE *plain = NULL, *ours = NULL;
    int status = cli_rehearse(&c, &f.first, &c.input_file);
    if (!status) status = cli_try_plain(&c, &f.plain, &plain);
    if (!status) status = cli_try_tenstow(&c, &f.ours, &ours);
    cli_progress("%s", "");
    if (!status) {
        f.differing = list_differing(plain, ours);
        status = !f.differing     ? cli_fail("out of memory")
                 : arguments.json ? print_json(&f)
                                  : print_table(&f);
    }
    if (!status && json_array_size(f.differing)) status = CLI_DIFFERS;
    json_decref(f.differing);
    if (c.input_file) (void)fclose(c.input_file);
    if (plain) (void)fclose(plain);
    if (ours) (void)fclose(ours);
    cli_inputs_release(&c.inputs);
    return status;
}
