#include "trial.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tenstow/baseline.h"

// ONNX Runtime's peak comes in its second run, which is the first to use its memory pattern.
enum { WATCHED_RUNS = 2 };
// A turn has as many runs as fill this. Afterwards, the engine's idle threads spin for a while.
static const double TURN_SECONDS = 0.05;
enum { SPIN_MICROSECONDS = 100000 };

static const char *const activities[] = {"preparing the model", "running on ONNX Runtime",
                                         "running on tenstow"};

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
    if (fseek(file, 0, SEEK_SET)) exit(cli_fail("%s", strerror(errno)));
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

// Until the parent has no more to give.
static tsw_status take_turns(const cli_comparison *c, contender *self, int channel,
                             tsw_error *error) {
    for (char go; recv(channel, &go, 1, 0) == 1;) {
        double start = cli_seconds(), seconds = 0;
        uint32_t runs = 0;
        for (; seconds < TURN_SECONDS; runs++) {
            tsw_status status = run(c, self, error);
            if (status) return status;
            seconds = cli_seconds() - start;
        }
        seconds /= runs;
        (void)send(channel, &seconds, sizeof seconds, MSG_NOSIGNAL);
    }
    return TSW_OK;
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

static int measure(const cli_trial *trial, cli_comparison *c, contender *self) {
    tsw_error error;
    cli_watch watch;
    cli_figures figures = {0};
    read_inputs(c->input_file, self);
    cli_watch_start(&watch);
    double start = cli_seconds();
    tsw_status status = (trial->role == CLI_PLAIN ? open_plain : open_tenstow)(c, self, &error);
    figures.load_seconds = cli_seconds() - start;
    for (int i = 0; !status && i < WATCHED_RUNS; i++) status = run(c, self, &error);
    figures.peak = cli_watch_stop(&watch);
    if (status) return cli_report(&error);
    (void)send(trial->channel, &figures, sizeof figures, MSG_NOSIGNAL);
    if (take_turns(c, self, trial->channel, &error) || write_outputs(self, trial->tensors, &error))
        return cli_report(&error);
    return CLI_DONE;
}

static int rehearse(const cli_trial *trial, cli_comparison *c, contender *self) {
    cli_figures figures = {0};
    tsw_error error;
    double start = cli_seconds();
    if (open_tenstow(c, self, &error)) return cli_report(&error);
    figures.load_seconds = cli_seconds() - start;
    tsw_weight_stats weights = tsw_model_weight_stats(c->model.model);
    figures.prepared = weights.prepared;
    if (weights.why_private && weights.private_bytes >= 1 << 20)
        (void)snprintf(figures.why_private, sizeof figures.why_private, "%s", weights.why_private);
    int failed = cli_inputs_set(&c->inputs, self->runner, c->path);
    if (failed) return failed;
    for (uint32_t id = 0; id < tsw_registry_count(tsw_runner_registry(self->runner)); id++) {
        const tsw_tensor *input = tsw_runner_input_at(self->runner, id);
        if (input) write_tensor(trial->tensors, input);
    }
    if (run(c, self, &error)) return cli_report(&error); // A large run may add to the cache.
    (void)send(trial->channel, &figures, sizeof figures, MSG_NOSIGNAL);
    return CLI_DONE;
}

static int be_child(const cli_trial *trial, cli_comparison *c) {
    contender self = {0};
    int status = (trial->role == CLI_REHEARSAL ? rehearse : measure)(trial, c, &self);
    if (!status && ferror(trial->tensors))
        status = cli_fail("cannot write a temporary file; is the disk full?");
    tsw_baseline_destroy(self.baseline);
    tsw_runner_destroy(self.runner);
    tsw_model_destroy(c->model.model);
    for (size_t i = 0; i < self.input_count; i++) cli_tensor_free(&self.inputs[i]);
    free(self.inputs);
    return status;
}

int cli_trial_finish(cli_trial *trial) {
    if (!trial->process) return CLI_DONE;
    int status;
    shutdown(trial->channel, SHUT_WR); // To close it is not enough, as a later child has a copy.
    pid_t ended = waitpid(trial->process, &status, 0);
    trial->process = 0;
    close(trial->channel);
    if (ended < 0 || fseek(trial->tensors, 0, SEEK_SET))
        return cli_fail("%s: %s", activities[trial->role], strerror(errno));
    if (!WIFSIGNALED(status)) return WEXITSTATUS(status);
    return cli_fail("%s: %s%s", activities[trial->role], strsignal(WTERMSIG(status)),
                    WTERMSIG(status) == SIGKILL ? ", perhaps for want of memory" : "");
}

// A process that gives no answer has ended, and its status says why.
static int receive(cli_trial *trial, void *answer, size_t bytes) {
    if (recv(trial->channel, answer, bytes, MSG_WAITALL) == (ssize_t)bytes) return CLI_DONE;
    int status = cli_trial_finish(trial);
    return status ? status : cli_fail("%s: it ended early", activities[trial->role]);
}

int cli_trial_start(cli_trial *trial, cli_role role, cli_comparison *comparison) {
    cli_progress("%s", activities[role]);
    *trial = (cli_trial){.role = role, .tensors = tmpfile()};
    if (!trial->tensors) return cli_fail("cannot make a temporary file: %s", strerror(errno));
    // With a buffer, a later child would move the file's position as it exits.
    (void)setvbuf(trial->tensors, NULL, _IONBF, 0);
    (void)signal(SIGCHLD, SIG_DFL); // If it were ignored, there would be no status to wait for.
    (void)fflush(stdout);
    int ends[2];
    pid_t child = socketpair(AF_UNIX, SOCK_STREAM, 0, ends) ? -1 : fork();
    if (child < 0) return cli_fail("cannot start a process: %s", strerror(errno));
    close(ends[child != 0]);
    trial->channel = ends[child == 0];
    if (!child) exit(be_child(trial, comparison));
    trial->process = child;
    return receive(trial, &trial->figures, sizeof trial->figures);
}

int cli_trial_turn(cli_trial *trial, double *out_run_seconds) {
    usleep(SPIN_MICROSECONDS);
    (void)send(trial->channel, "", 1, MSG_NOSIGNAL);
    return receive(trial, out_run_seconds, sizeof *out_run_seconds);
}
