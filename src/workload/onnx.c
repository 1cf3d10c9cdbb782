// An ONNX model's problem is what one run allocates. If that run was tiled, a second one records
// the whole graph, to stand beside it.
#include "base/error.h"
#include "model/model.h"
#include "run/tiled_engine.h"
#include "runner/runner.h"
#include "workload/workload.h"

#define MOST_WHOLE_BYTES ((uint64_t)2 << 30) // Above this, the comparison is not worth a run.

static tsw_status record(tsw_workload *w, const tsw_workload_options *options, tsw_model *model,
                         tsw_runner **out_runner, tsw_table *out_table, tsw_error *error) {
    tsw_runner_options runner = {.keep_going = options->keep_going, .context = options->context};
    TSW_TRY(tsw_runner_create(model, &runner, out_runner, error));
    TSW_TRY(tsw_runner_fill_inputs(*out_runner, options->extents, options->extent_count, 0, error));
    return tsw_trace_run(&w->trace, *out_runner, out_table, error);
}

static tsw_status record_both(tsw_workload *w, const tsw_workload_options *options,
                              tsw_model *model, tsw_error *error) {
    tsw_status status = tsw_trace_attach(&w->trace, model, NULL);
    if (status == TSW_ERR_NO_MEMORY) return tsw_no_memory(error);
    if (options->no_tiling) tsw_tiler_stop(model->tiler);
    TSW_TRY(record(w, options, model, &w->runner, &w->table, error));
    const tsw_runner_stats *stats = tsw_runner_get_stats(w->runner);
    const tsw_tile_choice *choice = tsw_tiled_engine_choose(w->runner->context->engine, 0);
    w->tiling.regions = (uint32_t)stats->tiled_regions;
    w->tiling.whole_bytes = stats->arena_bytes;
    if (choice->is_large) {
        w->tiling.peak_tensor = stats->peak_tensor;
        w->tiling.peak_operator = stats->peak_operator;
    }
    if (!w->tiling.regions) return TSW_OK;
    w->tiling.whole_bytes = choice->whole_bytes;
    w->tiling.is_foreseen = choice->whole_bytes > MOST_WHOLE_BYTES;
    if (w->tiling.is_foreseen) return TSW_OK;
    tsw_tiler_stop(model->tiler);
    TSW_TRY(record(w, options, model, &w->whole_runner, &w->layouts[0], error));
    w->tiling.whole_bytes = tsw_runner_get_stats(w->whole_runner)->arena_bytes;
    return TSW_OK;
}

tsw_status tsw_workload_record(tsw_workload *w, const tsw_workload_options *options,
                               tsw_error *error) {
    if (w->file.piped.data)
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "an ONNX model must be a file, not a pipe");
    // One thread, since with more the engine's scratch depends on the machine.
    tsw_model_options how = {
        .threads = 1, .library = options->library, .allocator = options->allocator};
    tsw_model *model;
    w->trace.region.allocator = w->allocator;
    TSW_TRY(tsw_model_open(w->path, &how, &model, error));
    tsw_status status = record_both(w, options, model, error);
    tsw_model_destroy(model);
    return status;
}
