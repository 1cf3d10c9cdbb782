#include "tenstow/fit.h"

#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "fit/search.h"

enum { MAX_ADDED_OPERATORS = 2048 };

struct tsw_fit {
    tsw_region region;
    tsw_fit_result result;
    tsw_micro *before;
    tsw_bytes bytes;
};

// What is needed only while fitting.
typedef struct job {
    const tsw_tflite *model;
    tsw_fit_options options;
    tsw_region region;
    tsw_net net;
    tsw_tiled_net tiled;
    tsw_net_problem posed;
    tsw_plan *plan;
    tsw_error *error;
} job;

static tsw_status check_model(const tsw_tflite *model, tsw_error *error) {
    const char *why = NULL;
    for (uint32_t id = 0; id < model->graph.op_count && !why; id++) {
        if (model->ops[id].code != TFL_CUSTOM) continue;
        if (!strcmp(model->graph.ops[id].type, "ethos-u"))
            why = "Vela compiled it for an Ethos-U, and its tensors overlap on purpose";
        else if (model->plan && !model->is_fitted)
            why = "another tool planned it, and its custom operators may rely on those offsets";
    }
    if (model->is_circle) why = "it is a Circle model, which TFLite Micro does not run";
    if (model->is_compressed) why = "its weights are compressed; fit it before compressing it";
    return why ? TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "cannot fit this model: %s", why) : TSW_OK;
}

// TFLM looks up the offset of every subgraph's variables as if they were the first subgraph's.
static bool has_inner_variables(const tsw_tflite *model) {
    for (uint32_t id = model->first_values[1]; id < model->graph.value_count; id++)
        if (model->graph.values[id].kind == TSW_VALUE_VARIABLE) return true;
    return false;
}

static tsw_status write_model(job *j, tsw_bytes *out) {
    const tsw_graph *graph = &j->tiled.graph;
    const tsw_lifetime *lifetimes = tsw_liveness_lifetimes(j->posed.liveness);
    int32_t *offsets = tsw_region_alloc(&j->region, graph->value_count, sizeof *offsets);
    if (!offsets) return tsw_no_memory(j->error);
    if (tsw_plan_arena_bytes(j->plan) > INT32_MAX)
        return TSW_FAIL(j->error, TSW_ERR_LIMIT, "the arena would be larger than 2 GiB");
    for (uint32_t id = 0; id < graph->value_count; id++) {
        uint32_t buffer = lifetimes[id].buffer;
        bool online =
            buffer == TSW_NO_ID || (id < j->model->graph.value_count && j->net.values[id].online);
        offsets[id] = online ? -1 : (int32_t)tsw_plan_offsets(j->plan)[buffer];
    }
    TSW_TRY(tsw_tiled_net_name(&j->tiled, &j->region, j->error));
    tfl_edit edit = {graph, j->tiled.details, j->tiled.sources, offsets};
    return tsw_tflite_write(j->model, &edit, out, j->error);
}

// The figures that we give are those of the bytes that we wrote.
static tsw_status weigh(const job *j, const tsw_bytes *bytes, tsw_micro_needs *out_needs) {
    tsw_tflite *model;
    tsw_micro *micro;
    TSW_TRY(tsw_tflite_read(bytes->data, bytes->size, j->options.allocator, &model, j->error));
    tsw_status status =
        tsw_micro_create(model, j->options.kernels, j->options.allocator, &micro, j->error);
    if (status == TSW_OK) *out_needs = *tsw_micro_get_needs(micro);
    tsw_micro_destroy(micro);
    tsw_tflite_destroy(model);
    return status;
}

static bool uses(const tfl_op *ops, uint32_t count, int32_t code) {
    for (uint32_t id = 0; id < count; id++)
        if (ops[id].code == code) return true;
    return false;
}

static tsw_status describe(job *j, tsw_fit *fit) {
    static const int32_t added[] = {TFL_SLICE, TFL_CONCATENATION, TFL_PAD};
    const tsw_tiled_net *tiled = &j->tiled;
    tsw_fit_result *result = &fit->result;
    result->data = fit->bytes.data;
    result->size = fit->bytes.size;
    result->operators = tiled->graph.op_count;
    if (tiled->macs > j->net.macs)
        result->extra_macs_percent =
            100 * (double)(tiled->macs - j->net.macs) / (double)j->net.macs;
    for (uint32_t i = 0; i < j->net.layer_count; i++)
        result->tiled_operators += tiled->ran[i].cut_count > 0;
    for (size_t i = 0; i < TSW_LENGTH(added); i++)
        if (uses(tiled->details, tiled->graph.op_count, added[i]) &&
            !uses(j->model->ops, j->model->graph.op_count, added[i]))
            result->new_operators[result->new_operator_count++] = tsw_tflite_op_name(added[i]);

    uint32_t count = j->posed.problem.buffer_count;
    uint64_t *offsets = tsw_region_alloc(&fit->region, count, sizeof *offsets);
    if (!offsets) return tsw_no_memory(j->error);
    TSW_TRY(tsw_net_problem_table(&j->posed, tiled, &fit->region, &result->layouts[1], j->error));
    result->layouts[1].offsets =
        memcpy(offsets, tsw_plan_offsets(j->plan), count * sizeof *offsets);
    return TSW_OK;
}

// Sets `unchanged` instead of failing if the model is best left alone.
static tsw_status improve(job *j, tsw_fit *fit) {
    const tsw_tflite *model = j->model;
    tsw_fit_result *result = &fit->result;
    if (has_inner_variables(model))
        result->unchanged = "TFLite Micro misreads a plan if a called subgraph has variables";
    else if (model->is_fitted)
        result->unchanged = "it is fitted already; to try other options, fit the original";
    if (result->unchanged) return TSW_OK;

    uint32_t room = TSW_MICRO_MAX_ITEMS - TSW_MAX(model->graph.value_count, model->graph.op_count);
    TSW_TRY(tsw_net_init(&j->net, model, j->options.kernels, true, &j->region, j->error));
    TSW_TRY(tsw_tiled_net_init(&j->tiled, &j->net, TSW_MIN(room / 2, MAX_ADDED_OPERATORS),
                               &j->region, j->error));
    TSW_TRY(tsw_fit_search(&j->tiled, &j->posed, &j->options, &j->plan, j->error));
    TSW_TRY(write_model(j, &fit->bytes));
    tsw_micro_needs after;
    TSW_TRY(weigh(j, &fit->bytes, &after));
    if (after.arena_bytes >= result->before.arena_bytes) {
        result->unchanged = "no change makes its arena smaller";
        tsw_bytes_release(&fit->bytes);
        return TSW_OK;
    }
    result->after = after;
    return describe(j, fit);
}

static tsw_status fill(job *j, tsw_fit *fit) {
    const tsw_tflite *model = j->model;
    tsw_fit_result *result = &fit->result;
    TSW_TRY(
        tsw_micro_create(model, j->options.kernels, j->options.allocator, &fit->before, j->error));
    result->data = model->file.data;
    result->size = model->file.size;
    result->before = result->after = *tsw_micro_get_needs(fit->before);
    result->operators_before = result->operators = model->graph.op_count;
    result->layouts[0] = result->layouts[1] = *tsw_micro_layout(fit->before);
    TSW_TRY(improve(j, fit));
    result->layouts[0].title = "Before";
    result->layouts[1].title = "After";
    result->layouts[0].partial = result->layouts[1].partial = true;
    uint64_t budget = j->options.budget_bytes;
    if (!budget || result->after.estimate_bytes <= budget) return TSW_OK;
    return TSW_FAIL(j->error, TSW_ERR_NO_FIT,
                    "does not fit in %s bytes: the smallest arena found is %s bytes%s%s",
                    TSW_COUNT(budget), TSW_COUNT(result->after.estimate_bytes),
                    result->unchanged ? ", and " : "", result->unchanged ? result->unchanged : "");
}

#undef tsw_fit_create
tsw_status tsw_fit_create(const tsw_tflite *model, const tsw_fit_options *options,
                          tsw_fit **out_fit, tsw_error *error) {
    *out_fit = NULL;
    job j = {.model = model, .error = error};
    tsw_fit_options *own = &j.options;
    TSW_TRY(TSW_OPTIONS_READ(own, allocator, options, error));
    if (isnan(own->max_extra_macs_percent))
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "max_extra_macs_percent is not a number");
    if (!own->max_extra_macs_percent) own->max_extra_macs_percent = 15;
    if (!own->effort_percent) own->effort_percent = 100;
    TSW_TRY(check_model(model, error));
    tsw_fit *fit = TSW_NEW(own->allocator, tsw_fit, 1);
    if (!fit) return tsw_no_memory(error);
    fit->region.allocator = fit->bytes.allocator = j.region.allocator =
        tsw_allocator_keep(own->allocator);
    j.posed.allocator = own->allocator;
    tsw_status status = fill(&j, fit);
    tsw_plan_destroy(j.plan);
    tsw_net_problem_release(&j.posed);
    tsw_region_release(&j.region);
    if (status == TSW_OK || status == TSW_ERR_NO_FIT)
        *out_fit = fit;
    else
        tsw_fit_destroy(fit);
    return status;
}

void tsw_fit_destroy(tsw_fit *fit) {
    if (!fit) return;
    tsw_micro_destroy(fit->before);
    tsw_bytes_release(&fit->bytes);
    tsw_region_release(&fit->region);
    tsw_free(&fit->region.allocator, fit);
}

const tsw_fit_result *tsw_fit_get_result(const tsw_fit *fit) { return &fit->result; }
