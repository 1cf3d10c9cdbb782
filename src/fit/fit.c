// Which model to give: the rewritten one, or the original if that is no worse.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "fit/fitted.h"
#include "fit/kernels.h"
#include "fit/resolver.h"
#include "fit/simplify.h"

// The search that only tells what `quantized_io` would save has this part of the effort.
enum { PREVIEW_DIVISOR = 6 };
enum { SMALL_GAIN_DIVISOR = 5 }; // Of the original arena.

typedef struct job {
    const tsw_tflite *model;
    tsw_fit_options options;
    const tsw_platform *platform;
    tsw_fit *fit;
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
    if (why) return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "cannot fit this model: %s", why);
    return tsw_resolver_check(model, error);
}

// TFLM looks up the offset of every subgraph's variables as if they were the first subgraph's.
static bool has_inner_variables(const tsw_tflite *model) {
    for (uint32_t id = model->first_values[1]; id < model->graph.value_count; id++)
        if (model->graph.values[id].kind == TSW_VALUE_VARIABLE) return true;
    return false;
}

// The figures that we give are those of the bytes that we wrote.
static tsw_status weigh(const job *j, const tsw_tflite *model, const tsw_platform *platform,
                        tsw_micro_needs *out_needs, tsw_micro_arenas *out_arenas) {
    tsw_micro *micro;
    TSW_TRY(tsw_micro_create_for(model, platform->target, platform->kernels, j->options.allocator,
                                 &micro, j->error));
    *out_needs = *tsw_micro_get_needs(micro);
    *out_arenas = *tsw_micro_get_arenas(micro);
    tsw_micro_destroy(micro);
    return TSW_OK;
}

// How many bytes `rewritten` needs more than `model`, in the arena that counts.
static tsw_status compare(const job *j, const tsw_tflite *model, const tsw_tflite *rewritten,
                          const tsw_platform *platform, int64_t *out_growth) {
    tsw_micro_needs before, after;
    tsw_micro_arenas two_before, two_after;
    TSW_TRY(weigh(j, model, platform, &before, &two_before));
    TSW_TRY(weigh(j, rewritten, platform, &after, &two_after));
    uint64_t fast_budget = j->options.fast_budget_bytes;
    bool by_fast = fast_budget && (!j->options.budget_bytes || two_before.fast_bytes > fast_budget);
    *out_growth = (int64_t)(by_fast ? two_after.fast_bytes - two_before.fast_bytes
                                    : after.arena_bytes - before.arena_bytes);
    return TSW_OK;
}

// Without a target, a gain may come from scratch or pointers that the user's chip does not have.
// Only a large one with the reference kernels, which any chip can run, is worth a loss elsewhere.
static tsw_status check_chips(const job *j, const tsw_tflite *model, uint64_t gain_bytes,
                              const char **out_why) {
    tsw_fit *fit = j->fit;
    for (const tsw_platform *chip = NULL; (chip = tsw_platform_next_chip(j->platform, chip));) {
        int64_t growth;
        TSW_TRY(compare(j, model, fit->rewrite.file.model, chip, &growth));
        if (growth <= 0) continue;
        if (j->platform->kernels == TSW_KERNELS_REFERENCE &&
            gain_bytes > tsw_micro_get_needs(fit->before)->arena_bytes / SMALL_GAIN_DIVISOR)
            fit->result.warning = "with some chips' own kernels it needs more than the original; "
                                  "name the target";
        else
            *out_why = "what was found is larger on some chips; name the target";
        break;
    }
    return TSW_OK;
}

// Sets `*out_why` if `model` is best left as it is, and otherwise gives the fit the rewritten one.
static tsw_status improve(job *j, const tsw_tflite *model, const char **out_why) {
    tsw_fit *fit = j->fit;
    if (has_inner_variables(model))
        *out_why = "TFLite Micro misreads a plan if a called subgraph has variables";
    else if (model->is_fitted)
        *out_why = "it is fitted already; to try other options, fit the original";
    if (*out_why) return TSW_OK;
    TSW_TRY(
        tsw_rewrite_model(model, j->platform, &j->options, &fit->region, &fit->rewrite, j->error));
    const tsw_tflite *rewritten = fit->rewrite.file.model;
    int64_t growth;
    TSW_TRY(compare(j, model, rewritten, j->platform, &growth));
    if (growth >= 0) *out_why = "no change makes its arena smaller";
    if (!*out_why) TSW_TRY(check_chips(j, model, (uint64_t)-growth, out_why));
    if (!*out_why) fit->model = rewritten;
    return TSW_OK;
}

// Fits the model with integer inputs and outputs too, briefly, only to say what that would save.
static tsw_status preview(const job *j, tsw_fit_result *result) {
    tsw_fit *fit = j->fit, *other;
    TSW_TRY(tsw_drop_conversions(j->model, &fit->integers.bytes, j->error));
    bool applies = fit->integers.bytes.size && !j->model->is_fitted;
    tsw_model_file_release(&fit->integers);
    if (!applies) return TSW_OK;
    tsw_fit_options options = j->options;
    options.struct_size = sizeof options;
    options.quantized_io = true;
    options.budget_bytes = 0;
    options.effort_percent = TSW_MAX(options.effort_percent / PREVIEW_DIVISOR, 1);
    TSW_TRY(tsw_fit_create(j->model, &options, &other, j->error));
    if (other->result.after.arena_bytes < result->after.arena_bytes)
        result->quantized_io_arena_bytes = other->result.after.arena_bytes;
    tsw_fit_destroy(other);
    return TSW_OK;
}

static bool uses(const tsw_tflite *model, int32_t code) {
    for (uint32_t id = 0; id < model->graph.op_count; id++)
        if (model->ops[id].code == code) return true;
    return false;
}

static tsw_status list_new_operators(const job *j, tsw_fit_result *result) {
    const char **names =
        (const char **)tsw_region_alloc(&j->fit->region, TFL_OPERATOR_COUNT, sizeof *names);
    if (!names) return tsw_no_memory(j->error);
    for (int32_t code = 0; code < TFL_OPERATOR_COUNT; code++)
        if (uses(j->fit->model, code) && !uses(j->model, code))
            names[result->new_operator_count++] = tsw_tflite_op_name(code);
    result->new_operators = names;
    for (uint32_t i = 0; i < TSW_LENGTH(result->first_new_operators) && names[i]; i++)
        result->first_new_operators[result->first_new_operator_count++] = names[i];
    return TSW_OK;
}

static tsw_status list_ports(const job *j, tsw_fit_result *result) {
    const tsw_tflite *model = j->fit->model;
    const tsw_subgraph *main = &model->graph.subgraphs[0];
    tsw_fit_port *ports =
        tsw_region_alloc(&j->fit->region, main->inputs.count + main->outputs.count, sizeof *ports);
    if (!ports) return tsw_no_memory(j->error);
    for (tsw_io io = TSW_INPUT; io <= TSW_OUTPUT; io++) {
        tsw_ids ids = io == TSW_INPUT ? main->inputs : main->outputs;
        for (uint32_t i = 0; i < ids.count; i++) {
            uint32_t id = ids.ids[i];
            if (id == TSW_NO_ID) continue;
            const tsw_spec *spec = &model->graph.values[id].spec;
            const tfl_tensor *tensor = &model->tensors[id], *old = &j->model->tensors[id];
            if (spec->dtype != j->model->graph.values[id].spec.dtype ||
                tensor->scale != old->scale || tensor->zero_point != old->zero_point)
                ports[result->port_count++] = (tsw_fit_port){
                    spec->name, io, i, spec->dtype, tensor->scale, tensor->zero_point};
        }
    }
    result->ports = ports;
    return TSW_OK;
}

// No new operator has a fault, so any that is found came with the original.
static tsw_status warn_of_faults(const job *j, tsw_fit_result *result) {
    const tsw_tflite *model = j->fit->model;
    for (uint32_t id = 0; id < model->graph.op_count; id++) {
        const tsw_op *op = &model->graph.ops[id];
        tsw_call call = tsw_call_of(model->graph.values, op, &model->ops[id]);
        const char *fault = tsw_platform_fault(j->platform, &call);
        if (!fault) continue;
        char text[400];
        uint32_t output = tfl_id(op->outputs, 0);
        (void)snprintf(text, sizeof text, "the original's %s to \"%.150s\" is unsafe: %s", op->type,
                       output == TSW_NO_ID ? "" : model->graph.values[output].spec.name, fault);
        result->warning = tsw_region_text(&j->fit->region, text, strlen(text));
        return result->warning ? TSW_OK : tsw_no_memory(j->error);
    }
    return TSW_OK;
}

static double percent_more(uint64_t after, uint64_t before) {
    return before ? 100 * ((double)after - (double)before) / (double)before : 0;
}

static tsw_status describe(const job *j, tsw_fit_result *result) {
    tsw_fit *fit = j->fit;
    const tsw_tflite *model = fit->model;
    if (model != j->model)
        TSW_TRY(tsw_micro_create_for(model, j->platform->target, j->platform->kernels,
                                     j->options.allocator, &fit->after, j->error));
    const tsw_micro *after = fit->after ? fit->after : fit->before;
    bool rewritten = model == fit->rewrite.file.model;
    result->data = model->file.data;
    result->size = model->file.size;
    result->before = *tsw_micro_get_needs(fit->before);
    result->after = *tsw_micro_get_needs(after);
    result->arenas = *tsw_micro_get_arenas(after);
    result->operators_before = j->model->graph.op_count;
    result->operators = model->graph.op_count;
    result->tiled_operators = rewritten ? fit->rewrite.tiled_operators : 0;
    result->loops = rewritten ? fit->rewrite.loops : 0;
    result->layouts[0] = *tsw_micro_layout(fit->before);
    result->layouts[1] = rewritten ? fit->rewrite.layout : *tsw_micro_layout(after);
    result->layouts[0].title = "Before";
    result->layouts[1].title = "After";
    result->layouts[0].partial = result->layouts[1].partial = true;

    tsw_totals old = tsw_totals_of(j->model, j->platform);
    tsw_totals now = rewritten ? fit->rewrite.totals : tsw_totals_of(model, j->platform);
    result->extra_macs_percent = percent_more(TSW_MAX(now.macs, old.macs), old.macs);
    result->extra_instructions_percent = percent_more(now.work, old.work);
    result->extra_copied_bytes = now.copied_bytes - TSW_MIN(now.copied_bytes, old.copied_bytes);
    TSW_TRY(list_new_operators(j, result));
    if (fit->integers.model) TSW_TRY(list_ports(j, result));
    return warn_of_faults(j, result);
}

static tsw_status check_budgets(const job *j, const tsw_fit_result *result) {
    uint64_t budget = j->options.budget_bytes, found = result->after.estimate_bytes;
    bool fast = !budget || found <= budget;
    if (fast) budget = j->options.fast_budget_bytes, found = result->arenas.fast_bytes;
    if (!budget || found <= budget) return TSW_OK;
    return TSW_FAIL(j->error, TSW_ERR_NO_FIT,
                    "does not fit in %s bytes: the smallest %sarena found is %s bytes%s%s",
                    TSW_COUNT(budget), fast ? "fast " : "", TSW_COUNT(found),
                    result->unchanged ? ", and " : "", result->unchanged ? result->unchanged : "");
}

static tsw_status fill(job *j) {
    tsw_fit *fit = j->fit;
    tsw_fit_result *result = &fit->result;
    const char *why = NULL;
    fit->model = j->model;
    TSW_TRY(tsw_micro_create_for(j->model, j->platform->target, j->platform->kernels,
                                 j->options.allocator, &fit->before, j->error));
    if (j->options.quantized_io) {
        TSW_TRY(tsw_drop_conversions(j->model, &fit->integers.bytes, j->error));
        if (fit->integers.bytes.size && j->model->is_fitted)
            return TSW_FAIL(j->error, TSW_ERR_UNSUPPORTED,
                            "it is fitted already; to quantize its inputs and outputs, fit the "
                            "original");
        TSW_TRY(tsw_model_file_read(&fit->integers, &fit->model, j->error));
    }
    TSW_TRY(improve(j, fit->model, &why));
    if (fit->model == j->model) result->unchanged = why;
    TSW_TRY(describe(j, result));
    if (!j->options.quantized_io && !j->options.fast_budget_bytes &&
        result->after.estimate_bytes > j->options.budget_bytes)
        TSW_TRY(preview(j, result));
    return check_budgets(j, result);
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
    TSW_TRY(tsw_platform_find(own->kernels, own->target, &j.platform, error));
    TSW_TRY(check_model(model, error));
    tsw_fit *fit = j.fit = TSW_NEW(own->allocator, tsw_fit, 1);
    if (!fit) return tsw_no_memory(error);
    fit->region.allocator = fit->integers.bytes.allocator = fit->rewrite.file.bytes.allocator =
        tsw_allocator_keep(own->allocator);
    tsw_status status = fill(&j);
    if (status == TSW_OK || status == TSW_ERR_NO_FIT)
        *out_fit = fit;
    else
        tsw_fit_destroy(fit);
    return status;
}

void tsw_fit_destroy(tsw_fit *fit) {
    if (!fit) return;
    tsw_micro_destroy(fit->before);
    tsw_micro_destroy(fit->after);
    tsw_model_file_release(&fit->rewrite.file);
    tsw_model_file_release(&fit->integers);
    tsw_region_release(&fit->region);
    tsw_free(&fit->region.allocator, fit);
}

const tsw_fit_result *tsw_fit_get_result(const tsw_fit *fit) { return &fit->result; }
