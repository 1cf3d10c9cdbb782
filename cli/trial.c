#include "trial.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tenstow/baseline.h"

// ONNX Runtime's peak comes in its second run, which is the first to use its memory pattern.
enum { WATCHED_RUNS = 2 };

// What comes before a tensor's name and bytes in a file.
typedef struct tensor_header {
    tsw_shape shape;
    tsw_dtype dtype;
    uint32_t name_bytes;
} tensor_header;

// A process's model, on one engine or the other.
typedef struct contender {
    tsw_baseline *baseline;
    tsw_runner *runner;
    tsw_tensor *inputs;
    size_t input_count;
} contender;

static void write_tensor(FILE *file, const tsw_tensor *tensor) {
    tensor_header header = {tensor->shape, tensor->dtype, (uint32_t)strlen(tensor->name) + 1};
    (void)fwrite(&header, sizeof header, 1, file); // The caller looks for a failure.
    (void)fwrite(tensor->name, 1, header.name_bytes, file);
    (void)fwrite(tsw_tensor_data(tensor, tensor->dtype, NULL), 1, tsw_tensor_bytes(tensor), file);
}

bool cli_tensor_read(FILE *file, tsw_tensor *out_tensor) {
    tensor_header header;
    tsw_error error;
    if (!fread(&header, sizeof header, 1, file) && !ferror(file)) return false;
    char *name = ferror(file) ? NULL : calloc(header.name_bytes, 1);
    if (!name || !fread(name, header.name_bytes, 1, file))
        exit(cli_fail("cannot read a temporary file: %s", strerror(errno)));
    if (tsw_tensor_allocate(out_tensor, name, header.dtype, header.shape, NULL, &error))
        exit(cli_report(&error));
    size_t bytes = tsw_tensor_bytes(out_tensor);
    if (fread(tsw_tensor_data(out_tensor, header.dtype, NULL), 1, bytes, file) != bytes)
        exit(cli_fail("cannot read a temporary file: %s", strerror(errno)));
    return true;
}

void cli_tensor_free(tsw_tensor *tensor) {
    char *name = (char *)tensor->name;
    tsw_tensor_release(tensor);
    free(name);
}

static void read_inputs(FILE *file, contender *self) {
    if (fseek(file, sizeof(cli_figures), SEEK_SET)) exit(cli_fail("%s", strerror(errno)));
    for (tsw_tensor input; cli_tensor_read(file, &input);) {
        tsw_tensor *more = reallocarray(self->inputs, self->input_count + 1, sizeof input);
        if (!more) exit(cli_fail("out of memory"));
        (self->inputs = more)[self->input_count++] = input;
    }
}

static tsw_status open_plain(cli_comparison *c, contender *self, tsw_error *error) {
    const tsw_model_options *options = cli_model_options(&c->model);
    return tsw_baseline_open(c->path, options->threads, options->settings, &self->baseline, error);
}

static tsw_status open_tenstow(cli_comparison *c, contender *self, tsw_error *error) {
    tsw_status status = cli_runner_open(&c->model, c->path, &c->options, &self->runner, error);
    for (size_t i = 0; !status && i < self->input_count; i++)
        status = tsw_runner_set_input(self->runner, self->inputs[i].name, &self->inputs[i], error);
    return status;
}

static tsw_status run(const cli_comparison *c, contender *self, tsw_error *error) {
    tsw_status status =
        self->runner ? tsw_runner_run(self->runner, error)
                     : tsw_baseline_run(self->baseline, self->inputs, self->input_count, error);
    return status ? tsw_error_prefix(error, status, "%s", c->path) : TSW_OK;
}

static tsw_status time_runs(const cli_comparison *c, contender *self, double *out_seconds,
                            tsw_error *error) {
    double *seconds = calloc(c->repeat, sizeof *seconds);
    if (!seconds) exit(cli_fail("out of memory"));
    tsw_status status = TSW_OK;
    for (uint32_t i = 0; !status && i < c->repeat; i++) {
        double start = cli_seconds();
        status = run(c, self, error);
        seconds[i] = cli_seconds() - start;
    }
    *out_seconds = cli_median(seconds, c->repeat);
    free(seconds);
    return status;
}

static tsw_status write_outputs(const contender *self, FILE *file, tsw_error *error) {
    uint32_t count = 0;
    const uint32_t *ids = self->runner ? tsw_runner_output_ids(self->runner, &count) : NULL;
    for (uint32_t i = 0; i < count; i++)
        write_tensor(file, tsw_runner_output_at(self->runner, ids[i]));
    for (size_t i = 0; self->baseline && i < tsw_baseline_output_count(self->baseline); i++) {
        tsw_tensor output;
        tsw_status status = tsw_baseline_output(self->baseline, i, &output, error);
        if (status) return status;
        write_tensor(file, &output);
    }
    return TSW_OK;
}

static int measure(cli_comparison *c, contender *self, cli_figures *figures, FILE *file,
                   tsw_status (*open_model)(cli_comparison *, contender *, tsw_error *)) {
    tsw_error error;
    cli_watch watch;
    read_inputs(c->input_file, self);
    cli_watch_start(&watch);
    double start = cli_seconds();
    tsw_status status = open_model(c, self, &error);
    figures->load_seconds = cli_seconds() - start;
    for (int i = 0; !status && i < WATCHED_RUNS; i++) status = run(c, self, &error);
    figures->peak = cli_watch_stop(&watch);
    if (!status) status = time_runs(c, self, &figures->run_seconds, &error);
    if (!status) status = write_outputs(self, file, &error);
    return status ? cli_report(&error) : CLI_DONE;
}

static int try_plain(cli_comparison *c, contender *self, cli_figures *figures, FILE *file) {
    return measure(c, self, figures, file, open_plain);
}

static int try_tenstow(cli_comparison *c, contender *self, cli_figures *figures, FILE *file) {
    return measure(c, self, figures, file, open_tenstow);
}

static int rehearse(cli_comparison *c, contender *self, cli_figures *figures, FILE *file) {
    tsw_error error;
    double start = cli_seconds();
    if (open_tenstow(c, self, &error)) return cli_report(&error);
    figures->load_seconds = cli_seconds() - start;
    tsw_weight_stats weights = tsw_model_weight_stats(c->model.model);
    figures->prepared = weights.prepared;
    if (weights.why_private && weights.private_bytes >= 1 << 20)
        (void)snprintf(figures->why_private, sizeof figures->why_private, "%s",
                       weights.why_private);
    int failed = cli_inputs_set(&c->inputs, self->runner, c->path);
    if (failed) return failed;
    for (uint32_t id = 0; id < tsw_registry_count(tsw_runner_registry(self->runner)); id++) {
        const tsw_tensor *input = tsw_runner_input_at(self->runner, id);
        if (input) write_tensor(file, input);
    }
    // A large run may add to the cache.
    return run(c, self, &error) ? cli_report(&error) : CLI_DONE;
}

typedef int child_job(cli_comparison *c, contender *self, cli_figures *figures, FILE *file);

// The file has the figures, and then the tensors.
static int be_child(child_job *job, cli_comparison *c, FILE *file) {
    cli_figures figures = {0};
    contender self = {0};
    (void)fwrite(&figures, sizeof figures, 1, file);
    int status = job(c, &self, &figures, file);
    if (!status && (fseek(file, 0, SEEK_SET) || !fwrite(&figures, sizeof figures, 1, file) ||
                    fflush(file) || ferror(file)))
        status = cli_fail("cannot write a temporary file: %s", strerror(errno));
    tsw_baseline_destroy(self.baseline);
    tsw_runner_destroy(self.runner);
    tsw_model_destroy(c->model.model);
    for (size_t i = 0; i < self.input_count; i++) cli_tensor_free(&self.inputs[i]);
    free(self.inputs);
    return status;
}

static int in_child(child_job *job, const char *who, cli_comparison *c, cli_figures *out_figures,
                    FILE **out_file) {
    cli_progress("%s", who);
    FILE *file = *out_file = tmpfile();
    if (!file) return cli_fail("cannot make a temporary file: %s", strerror(errno));
    (void)setvbuf(file, NULL, _IONBF, 0); // Or a later child would move its position as it exits.
    (void)signal(SIGCHLD, SIG_DFL); // If it were ignored, there would be no status to wait for.
    (void)fflush(stdout);
    pid_t child = fork();
    if (!child) exit(be_child(job, c, file));
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return cli_fail("cannot run a process: %s", strerror(errno));
    if (WIFSIGNALED(status))
        return cli_fail("%s: %s%s", who, strsignal(WTERMSIG(status)),
                        WTERMSIG(status) == SIGKILL ? ", perhaps for want of memory" : "");
    if (WEXITSTATUS(status)) return WEXITSTATUS(status);
    if (fseek(file, 0, SEEK_SET) || !fread(out_figures, sizeof *out_figures, 1, file))
        return cli_fail("cannot read a temporary file: %s", strerror(errno));
    return CLI_DONE;
}

int cli_rehearse(cli_comparison *comparison, cli_figures *out_figures, FILE **out_tensors) {
    return in_child(rehearse, "preparing the model", comparison, out_figures, out_tensors);
}

int cli_try_plain(cli_comparison *comparison, cli_figures *out_figures, FILE **out_tensors) {
    return in_child(try_plain, "running on ONNX Runtime", comparison, out_figures, out_tensors);
}

int cli_try_tenstow(cli_comparison *comparison, cli_figures *out_figures, FILE **out_tensors) {
    return in_child(try_tenstow, "running on tenstow", comparison, out_figures, out_tensors);
}
