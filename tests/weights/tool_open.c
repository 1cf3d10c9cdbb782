// Opens a model and runs it on seeded inputs, for tests that interfere with its preparation.
//
// tool_open MODEL: at each new stage it prints "stage NAME" and waits for a line; "cancel" cancels.
// It ends with "failed MESSAGE", or with "ran HASH prepared|found|private WHY".
// tool_open MODEL starve: opens and runs with each allocation failing in turn.
// tool_open MODEL starve BYTES: the same, in pieces of that size. It marks a tiled run's hash.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/names.h"
#include "tenstow/runner.h"

static bool pause_at_stage(void *last, const char *stage, double fraction) {
    char line[16] = "";
    if (fraction < 0 || fraction > 1) abort();
    if (!strcmp(*(const char **)last, stage)) return true;
    printf("stage %s\n", *(const char **)last = stage);
    (void)fflush(stdout);
    return !fgets(line, sizeof line, stdin) || strcmp(line, "cancel\n") != 0;
}

static bool was_tiled;

static tsw_status run(tsw_model *model, uint64_t *out_hash, tsw_error *error) {
    tsw_runner *runner;
    uint32_t count;
    TSW_TRY(tsw_runner_create(model, NULL, &runner, error));
    tsw_status status = tsw_runner_fill_inputs(runner, NULL, 0, 0, error);
    if (!status) status = tsw_runner_run(runner, error);
    if (!status) {
        const tsw_tensor *y = tsw_runner_output_at(runner, *tsw_runner_output_ids(runner, &count));
        was_tiled = tsw_runner_get_stats(runner)->tiled_regions;
        *out_hash = tsw_hash(tsw_span_address(y->storage), (size_t)tsw_tensor_bytes(y));
    }
    tsw_runner_destroy(runner);
    return status;
}

static long calls, fail_at, live;

static void *starve(void *context, void *block, size_t bytes) {
    (void)context;
    if (!bytes) {
        live -= block != NULL;
        free(block);
        return NULL;
    }
    if (++calls == fail_at) return NULL;
    live += !block;
    return realloc(block, bytes);
}

// Prints the hash of each run that gets by. Cold and warm opens take turns.
static int fail_each_allocation(const char *path, uint64_t tile_bytes) {
    tsw_model_options options = {.threads = 1,
                                 .allocator = &(tsw_allocator){starve, NULL},
                                 .weight_budget_bytes = 1 << 20,
                                 .tile_bytes = tile_bytes};
    for (bool reached = true; reached; fail_at++) {
        reached = !fail_at;
        for (int warm = 0; warm < 2; warm++) {
            tsw_model *model;
            uint64_t hash;
            if (warm ? tsw_model_prepare(path, &(tsw_model_options){.threads = 1}, NULL, NULL)
                     : tsw_cache_clear(NULL, NULL, NULL))
                return 1;
            calls = 0;
            tsw_status status = tsw_model_open(path, &options, &model, NULL);
            if (!status) status = run(model, &hash, NULL);
            tsw_model_destroy(model);
            if (live || (status && status != TSW_ERR_NO_MEMORY))
                return printf("%s and %ld leaks at %ld\n", tsw_status_name(status), live, fail_at),
                       1;
            if (!status) printf("%" PRIx64 "%s\n", hash, was_tiled ? " tiled" : "");
            reached |= calls >= fail_at;
        }
    }
    return 0;
}

int main(int argc, char **argv) {
    if (argc > 2) return fail_each_allocation(argv[1], argc > 3 ? strtoull(argv[3], NULL, 10) : 0);
    const char *last = "";
    tsw_model_options options = {
        .threads = 1, .progress = pause_at_stage, .context = (void *)&last};
    tsw_model *model;
    tsw_error error;
    uint64_t hash;
    if (tsw_model_open(argv[1], &options, &model, &error) || run(model, &hash, &error)) {
        printf("failed %s\n", error.message);
    } else {
        tsw_weight_stats stats = tsw_model_weight_stats(model);
        printf("ran %" PRIx64 " %s %s\n", hash,
               stats.prepared ? "prepared"
               : stats.entry  ? "found"
                              : "private",
               stats.why_private ? stats.why_private : "");
    }
    tsw_model_destroy(model);
    return 0;
}
