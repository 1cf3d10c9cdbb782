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

static int time_in_turns(cli_trial *plain, cli_trial *ours, uint32_t turns) {
    double *seconds = cli_allocate(turns, 2 * sizeof *seconds);
    int status = CLI_DONE;
    for (size_t i = 0; !status && i < turns; i++) {
        cli_progress("timing, turn %zu of %u", i + 1, (unsigned)turns);
        status = cli_trial_turn(plain, &seconds[i]);
        if (!status) status = cli_trial_turn(ours, &seconds[turns + i]);
    }
    plain->figures.run_seconds = cli_median(seconds, turns);
    ours->figures.run_seconds = cli_median(seconds + turns, turns);
    return status;
}

static int report(const cli_trial *rehearsal, const cli_trial *plain, const cli_trial *ours,
                  bool json) {
    findings f = {rehearsal->figures, plain->figures, ours->figures,
                  list_differing(plain->tensors, ours->tensors)};
    if (!f.differing) return cli_fail("out of memory");
    int status = json ? print_json(&f) : print_table(&f);
    if (!status && json_array_size(f.differing)) status = CLI_DIFFERS;
    json_decref(f.differing);
    return status;
}

static int compare(cli_comparison *c, uint32_t turns, bool json) {
    cli_trial trials[3] = {0};
    cli_trial *rehearsal = &trials[0], *plain = &trials[1], *ours = &trials[2];
    int status = cli_trial_start(rehearsal, CLI_REHEARSAL, c);
    if (!status) status = cli_trial_finish(rehearsal);
    c->input_file = rehearsal->tensors;
    if (!status) status = cli_trial_start(plain, CLI_PLAIN, c);
    if (!status) status = cli_trial_start(ours, CLI_TENSTOW, c);
    if (!status) status = time_in_turns(plain, ours, turns);
    for (int i = 0; i < 3; i++) {
        int ended = cli_trial_finish(&trials[i]);
        if (!status) status = ended;
    }
    cli_progress("%s", "");
    if (!status) status = report(rehearsal, plain, ours, json);
    for (int i = 0; i < 3; i++)
        if (trials[i].tensors) (void)fclose(trials[i].tensors);
    return status;
}

int cli_compare(int argc, char **argv) {
    cli_comparison c = {0};
    uint32_t turns = 3;
    const cli_option options[] = {
        CLI_INPUT_OPTIONS(c.inputs),
        {"repeat", CLI_COUNT, &turns, "N", "time each N times, in turns, and take the median"},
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
    return compare(&c, turns, arguments.json); // Only its child opens the inputs.
}
