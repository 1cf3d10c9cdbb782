// Runners for the Python tests. Each line on stdin is a JSON command, and is answered by a line of
// JSON. The bytes of an input follow its command, and those of the outputs follow a run's answer.
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tenstow/runner.h"

enum { MAX_RUNNERS = 8, MAX_INPUTS = 64 };

static tsw_runner *runners[MAX_RUNNERS];
static tsw_tensor inputs[MAX_RUNNERS][MAX_INPUTS];
static tsw_error error;

static const char *text(json_t *command, const char *key) {
    return json_string_value(json_object_get(command, key));
}

static int64_t number(json_t *command, const char *key) {
    return json_integer_value(json_object_get(command, key));
}

static tsw_status open_runner(int64_t slot, json_t *command) {
    json_t *partner = json_object_get(command, "share_arena");
    tsw_runner_options options = {
        .threads = (uint32_t)number(command, "threads"),
        .library = text(command, "library"),
        .split = text(command, "split"),
        .budget_bytes = (uint64_t)number(command, "budget"),
        .share_arena = partner ? runners[json_integer_value(partner)] : NULL,
        .no_tiling = json_is_true(json_object_get(command, "no_tiling")),
        .copy_weights = json_is_true(json_object_get(command, "copy_weights"))};
    return tsw_runner_open(text(command, "path"), &options, &runners[slot], &error);
}

static void close_runner(int64_t slot) {
    tsw_runner_destroy(runners[slot]);
    runners[slot] = NULL;
    for (int i = 0; i < MAX_INPUTS; i++) tsw_tensor_release(&inputs[slot][i]);
}

static tsw_status set_input(int64_t slot, json_t *command) {
    json_t *dims = json_object_get(command, "shape");
    tsw_shape shape = {.rank = (int32_t)json_array_size(dims)};
    for (int32_t i = 0; i < shape.rank; i++)
        shape.dims[i] = json_integer_value(json_array_get(dims, i));
    tsw_tensor tensor;
    if (tsw_tensor_allocate(&tensor, NULL, number(command, "dtype"), shape, NULL, &error)) abort();
    size_t bytes = tsw_tensor_bytes(&tensor);
    if (bytes && fread(tsw_span_address(tensor.storage), 1, bytes, stdin) != bytes) abort();
    tsw_status status = tsw_runner_set_input(runners[slot], text(command, "name"), &tensor, &error);
    tsw_tensor *kept = &inputs[slot][number(command, "place")];
    if (status)
        tsw_tensor_release(&tensor);
    else
        tsw_tensor_move(kept, &tensor);
    return status;
}

static tsw_status feed(int64_t slot, json_t *command) {
    tsw_tensor view = *tsw_runner_output(runners[number(command, "from")], text(command, "output"));
    if (json_is_true(json_object_get(command, "by_address")) &&
        tsw_tensor_wrap(&view, NULL, view.dtype, view.shape, tsw_span_address(view.storage),
                        &error))
        abort();
    return tsw_runner_set_input(runners[slot], text(command, "name"), &view, &error);
}

static json_t *describe_stats(const tsw_runner *runner) {
    const tsw_runner_stats *stats = tsw_runner_get_stats(runner);
    return json_pack(
        "{sI sI sI sI sI sI sI}", "arena", (json_int_t)stats->arena_bytes, "bound",
        (json_int_t)stats->lower_bound_bytes, "unplanned", (json_int_t)stats->unplanned_allocations,
        "outside", (json_int_t)stats->outside_bytes, "plans", (json_int_t)stats->plans,
        "slice_rows", (json_int_t)stats->slice_rows, "needed", (json_int_t)stats->needed_bytes);
}

static void answer(tsw_status status, const tsw_runner *runner, bool with_outputs) {
    uint32_t count = 0;
    const uint32_t *ids = with_outputs && !status ? tsw_runner_output_ids(runner, &count) : NULL;
    json_t *outputs = json_array();
    for (uint32_t i = 0; i < count; i++) {
        const tsw_tensor *output = tsw_runner_output_at(runner, ids[i]);
        json_t *shape = json_array();
        for (int32_t axis = 0; axis < output->shape.rank; axis++)
            json_array_append_new(shape, json_integer(output->shape.dims[axis]));
        json_array_append_new(outputs, json_pack("[ioI]", (int)output->dtype, shape,
                                                 (json_int_t)tsw_tensor_bytes(output)));
    }
    json_t *reply = json_pack("{ss ss so so?}", "status", tsw_status_name(status), "message",
                              status ? error.message : "", "outputs", outputs, "stats",
                              runner ? describe_stats(runner) : NULL);
    (void)json_dumpf(reply, stdout, 0);
    json_decref(reply);
    (void)putchar('\n');
    for (uint32_t i = 0; i < count; i++) {
        const tsw_tensor *output = tsw_runner_output_at(runner, ids[i]);
        if (tsw_tensor_bytes(output))
            (void)fwrite(tsw_span_address(output->storage), 1, tsw_tensor_bytes(output), stdout);
    }
    (void)fflush(stdout);
}

int main(void) {
    static char line[1 << 14];
    while (fgets(line, sizeof line, stdin)) {
        json_t *command = json_loads(line, 0, NULL);
        const char *verb = text(command, "do");
        int64_t slot = number(command, "slot");
        bool runs = strcmp(verb, "run") == 0;
        tsw_status status = TSW_OK;
        if (strcmp(verb, "open") == 0) status = open_runner(slot, command);
        if (strcmp(verb, "set") == 0) status = set_input(slot, command);
        if (strcmp(verb, "feed") == 0) status = feed(slot, command);
        if (strcmp(verb, "close") == 0) close_runner(slot);
        if (runs) status = tsw_runner_run(runners[slot], &error);
        answer(status, runners[slot], runs);
        json_decref(command);
    }
    for (int slot = 0; slot < MAX_RUNNERS; slot++) close_runner(slot);
    return 0;
}
