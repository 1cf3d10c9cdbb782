#include "fit/rewrite.h"

#include <assert.h>
#include <string.h>

#include "base/error.h"
#include "fit/search.h"
#include "fit/simplify.h"
#include "fit/work.h"

enum { MAX_ADDED_OPERATORS = 2048 };

// What is needed only while rewriting.
typedef struct job {
    tsw_region region;
    tsw_model_file simpler;
    tsw_net net;
    tsw_tiled_net tiled;
    tsw_net_problem posed;
    tsw_plan *plan;
    tsw_error *error;
} job;

tsw_status tsw_model_file_read(tsw_model_file *file, const tsw_tflite **model, tsw_error *error) {
    const tsw_bytes *bytes = &file->bytes;
    if (!bytes->size) return TSW_OK;
    TSW_TRY(tsw_tflite_read(bytes->data, bytes->size, &bytes->allocator, &file->model, error));
    *model = file->model;
    return TSW_OK;
}

void tsw_model_file_release(tsw_model_file *file) {
    tsw_tflite_destroy(file->model);
    file->model = NULL;
    tsw_bytes_release(&file->bytes);
}

tsw_totals tsw_totals_of(const tsw_tflite *model, const tsw_platform *platform) {
    tsw_totals totals = {0};
    for (uint32_t id = 0; id < model->graph.subgraphs[0].op_count; id++) {
        const tsw_op *op = &model->graph.ops[id];
        tsw_call call = tsw_call_of(model->graph.values, op, &model->ops[id]);
        totals.macs += tsw_call_macs(&call);
        totals.work += tsw_call_work(platform->speeds, op, &call, &totals.copied_bytes);
    }
    return totals;
}

// The offset of each value, or -1 for one that TFLM places or need not place.
static void list_offsets(const job *j, int32_t *offsets) {
    const tsw_tiled_net *tiled = &j->tiled;
    const tsw_lifetime *lifetimes = tsw_liveness_lifetimes(j->posed.liveness);
    for (uint32_t id = 0; id < tiled->graph.value_count; id++) {
        uint32_t host = tiled->tiles[id].alias == TSW_NO_ID ? id : tiled->tiles[id].alias;
        uint32_t buffer = lifetimes[host].buffer;
        bool online = host < j->net.model->graph.value_count && j->net.values[host].online;
        offsets[id] =
            buffer == TSW_NO_ID || online ? -1 : (int32_t)tsw_plan_offsets(j->plan)[buffer];
    }
    // A WHILE writes its outputs from its start, when only what it carries has a place.
    for (const tsw_loop *loop = tiled->loops; loop < tiled->loops + tiled->loop_count; loop++)
        for (uint32_t i = 0; i < loop->carried.count; i++)
            assert(offsets[loop->carried.ids[i]] >= 0 &&
                   offsets[loop->carried.ids[i]] == offsets[loop->outputs.ids[i]]);
}

static tsw_status write_model(job *j, tsw_bytes *out) {
    int32_t *offsets = tsw_region_alloc(&j->region, j->tiled.graph.value_count, sizeof *offsets);
    if (!offsets) return tsw_no_memory(j->error);
    if (tsw_plan_arena_bytes(j->plan) > INT32_MAX)
        return TSW_FAIL(j->error, TSW_ERR_LIMIT, "the arena would be larger than 2 GiB");
    list_offsets(j, offsets);
    tfl_edit edit;
    TSW_TRY(tsw_tiled_net_nest(&j->tiled, &j->region, &edit, j->error));
    edit.offsets = offsets;
    return tsw_tflite_write(j->net.model, &edit, out, j->error);
}

static tsw_status describe(job *j, tsw_region *region, tsw_rewrite *out) {
    const tsw_tiled_net *tiled = &j->tiled;
    out->totals = (tsw_totals){tiled->macs, tiled->work, tiled->copied_bytes};
    out->loops = tiled->loop_count;
    for (const tsw_layer_schedule *ran = tiled->ran; ran < tiled->ran + j->net.layer_count; ran++)
        out->tiled_operators += ran->cut_count || ran->pace || ran->groups;
    uint32_t count = j->posed.problem.buffer_count;
    uint64_t *offsets = tsw_region_alloc(region, count, sizeof *offsets);
    if (!offsets) return tsw_no_memory(j->error);
    TSW_TRY(tsw_net_problem_table(&j->posed, tiled, region, &out->layout, j->error));
    out->layout.offsets = memcpy(offsets, tsw_plan_offsets(j->plan), count * sizeof *offsets);
    return TSW_OK;
}

static tsw_status run(job *j, const tsw_tflite *model, const tsw_platform *platform,
                      const tsw_fit_options *options, tsw_region *region, tsw_rewrite *out) {
    if (platform->kernels != TSW_KERNELS_CMSIS_NN) // That keeps no tables for floats.
        TSW_TRY(tsw_drop_float_tables(model, &j->simpler.bytes, j->error));
    TSW_TRY(tsw_model_file_read(&j->simpler, &model, j->error));
    TSW_TRY(tsw_net_init(&j->net, model, platform, true, &j->region, j->error));
    uint32_t room = TSW_MICRO_MAX_ITEMS - TSW_MAX(model->graph.value_count, model->graph.op_count);
    TSW_TRY(tsw_tiled_net_init(&j->tiled, &j->net, TSW_MIN(room / 2, MAX_ADDED_OPERATORS),
                               &j->region, j->error));
    TSW_TRY(tsw_fit_search(&j->tiled, &j->posed, options, &j->plan, j->error));
    TSW_TRY(write_model(j, &out->file.bytes));
    TSW_TRY(tsw_model_file_read(&out->file, &model, j->error));
    return describe(j, region, out);
}

tsw_status tsw_rewrite_model(const tsw_tflite *model, const tsw_platform *platform,
                             const tsw_fit_options *options, tsw_region *region, tsw_rewrite *out,
                             tsw_error *error) {
    job j = {.region.allocator = region->allocator,
             .simpler.bytes.allocator = region->allocator,
             .posed.allocator = options->allocator,
             .error = error};
    tsw_status status = run(&j, model, platform, options, region, out);
    tsw_plan_destroy(j.plan);
    tsw_net_problem_release(&j.posed);
    tsw_model_file_release(&j.simpler);
    tsw_region_release(&j.region);
    return status;
}
