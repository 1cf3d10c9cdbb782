#include <inttypes.h>

#include "inputs.h"
#include "peak.h"
#include "tenstow/report.h"
#include "tenstow/workload.h"

typedef struct plan_request {
    tsw_workload_options workload;
    tsw_plan_options plan;
    cli_list outputs, dims;
    const char *strategy;
    double effort, time_limit; // Negative when not given.
} plan_request;

static cli_arguments parse(int argc, char **argv, plan_request *r) {
    const cli_option options[] = {
        {"output", CLI_LIST, &r->outputs, "FILE", "write .csv, .json, .html, .svg or .h"},
        {"capacity", CLI_BYTES, &r->plan.capacity_bytes, "BYTES",
         "stop at the first plan that fits; exit with 1 if none does"},
        {"align", CLI_BYTES, &r->workload.alignment, "BYTES", "make offsets multiples of this"},
        {"time-limit", CLI_NUMBER, &r->time_limit, "SECONDS",
         "search this long; plans may then differ between runs"},
        {"effort", CLI_NUMBER, &r->effort, "STEPS", "search this much, the same on every machine"},
        {"threads", CLI_COUNT, &r->plan.threads, "N", "search on this many threads"},
        {"strategy", CLI_TEXT, &r->strategy, "NAME",
         "best (default), quick, wic, first-fit or bump"},
        {"ignore-offsets", CLI_FLAG, &r->workload.ignore_offsets, NULL,
         "plan afresh; otherwise a table's offsets pin its buffers"},
        {"dim", CLI_LIST, &r->dims, "NAME=N", "ONNX: the extent of a named dimension"},
        {"no-tiling", CLI_FLAG, &r->workload.no_tiling, NULL, "ONNX: plan the whole graph"},
        {"target", CLI_TEXT, &r->workload.target, "CHIP",
         "TFLite: cortex-m4, cortex-m7, cortex-m55 or esp32-s3"},
        {"kernels", CLI_TEXT, &r->workload.kernels, "NAME",
         "TFLite: reference (default), cmsis-nn or esp-nn"},
        {0},
    };
    const cli_usage usage = {
        "plan", "FILE",
        "Packs buffers into the smallest arena. FILE is a CSV table (id,lower,upper,size), a "
        "plan's\n"
        "JSON, a TFLite or Circle model, or an ONNX model, which is run once to see what it needs.",
        "tenstow plan buffers.csv --capacity 1MiB -o plan.csv -o plan.html", options};
    return cli_parse(&usage, argc, argv);
}

static int choose_search(plan_request *r) {
    tsw_error error;
    if (r->strategy && tsw_workload_strategy(r->strategy, &r->plan.strategy, &error) != TSW_OK)
        return cli_report(&error);
    const char *search = r->time_limit >= 0    ? "--time-limit"
                         : r->effort >= 0      ? "--effort"
                         : r->plan.threads > 1 ? "--threads"
                                               : NULL;
    if (search && r->plan.strategy != TSW_STRATEGY_BEST)
        return cli_fail("%s does not apply to --strategy %s, which does not search", search,
                        r->strategy);
    // To the library zero means the default, so here it becomes the least that is not.
    if (r->time_limit >= 0) r->plan.time_limit_seconds = r->time_limit > 0 ? r->time_limit : 1e-9;
    if (r->effort >= 0)
        r->plan.effort_steps = r->effort < 1      ? 1
                               : r->effort < 1e19 ? (uint64_t)r->effort
                                                  : UINT64_MAX;
    return CLI_DONE;
}

static bool show_progress(void *context, const tsw_plan_progress *progress) {
    (void)context;
    if (progress->arena_bytes)
        cli_progress("planning: %s bytes so far, lower bound %s",
                     tsw_count_label(progress->arena_bytes).text,
                     tsw_count_label(progress->lower_bound_bytes).text);
    return true;
}

static int print_json(const tsw_workload *workload, const tsw_workload_result *result) {
    const tsw_table *table = tsw_workload_table(workload);
    json_t *object =
        json_pack("{ss so sf sI so*}", "status", tsw_verdict_name(result->verdict), "arena_bytes",
                  table->offsets ? json_integer((json_int_t)result->arena_bytes) : json_null(),
                  "plan_seconds", result->plan_seconds, "pinned", (json_int_t)result->pinned,
                  "hints_kept", table->hints ? json_boolean(result->hints_kept) : NULL);
    json_object_update_new(object,
                           cli_json_peak(table, result->lower_bound_bytes, result->peak_step));
    const tsw_workload_tiling *tiling = tsw_workload_get_tiling(workload);
    if (tiling)
        json_object_update_new(
            object, json_pack("{sI sI so? so?}", "tiled_regions", (json_int_t)tiling->regions,
                              "arena_bytes_before", (json_int_t)tiling->whole_bytes,
                              "untiled_tensor", cli_json_text(tiling->peak_tensor),
                              "untiled_operator", cli_json_text(tiling->peak_operator)));
    const tsw_micro_needs *needs = tsw_workload_micro_needs(workload);
    if (needs)
        json_object_update_new(object,
                               json_pack("{sI sI sI ss}", "tflm_planned_bytes",
                                         (json_int_t)needs->planned_bytes, "persistent_bytes",
                                         (json_int_t)needs->persistent_bytes,
                                         "arena_estimate_bytes", (json_int_t)needs->estimate_bytes,
                                         "estimate_assumes", needs->assumptions));
    return cli_print_json(object);
}

// For a plan that is more than 2% above the bound, and not known to be the best.
static void print_advice(const tsw_plan_options *options, const tsw_workload_result *result) {
    uint64_t bound = result->lower_bound_bytes;
    bool fits = options->capacity_bytes && result->verdict == TSW_PLAN_FEASIBLE;
    if (fits || result->verdict == TSW_PLAN_OPTIMAL || result->arena_bytes - bound <= bound / 50)
        return;
    if (options->strategy != TSW_STRATEGY_BEST) {
        cli_row("to try", "--strategy best, which searches");
        return;
    }
    cli_row("to try", "--time-limit %.0f with --threads, though the bound may be out of reach",
            result->plan_seconds < 3 ? 30 : 10 * result->plan_seconds);
    if (!options->capacity_bytes)
        cli_row("or", "--capacity, which aims the search at the size that you need");
}

static void print_tiling(const tsw_workload_tiling *tiling, uint64_t arena_bytes) {
    if (tiling->regions)
        cli_row("tiling", "%s%s -> %s (%.2fx less), in %" PRIu32 " region%s",
                tiling->is_foreseen ? "about " : "", tsw_size_label(tiling->whole_bytes).text,
                tsw_size_label(arena_bytes).text, (double)tiling->whole_bytes / (double)arena_bytes,
                tiling->regions, tiling->regions > 1 ? "s" : "");
    else if (tiling->peak_tensor)
        cli_row("tiling", "none");
    if (tiling->peak_tensor)
        cli_row("stopped by", "%.40s, which needs all of \"%.120s\"", tiling->peak_operator,
                tiling->peak_tensor);
}

static void print_rows(const tsw_workload *workload, const tsw_plan_options *options,
                       const tsw_workload_result *result) {
    const tsw_table *table = tsw_workload_table(workload);
    const tsw_micro_needs *needs = tsw_workload_micro_needs(workload);
    cli_row("buffers", "%s", tsw_count_label(table->problem.buffer_count).text);
    if (result->pinned)
        cli_row("pinned", "%s, by their offsets; --ignore-offsets frees them",
                tsw_count_label(result->pinned).text);
    if (table->hints)
        cli_row("hints", "%s", result->hints_kept ? "kept" : "dropped: they clash or cost bytes");
    if (needs)
        cli_row_bytes(needs->has_plan ? "the file's plan" : "TFLM's planner", needs->planned_bytes);
    // TFLM's arena holds more than the tensors, so that word would mislead.
    cli_rows_arena(needs ? "our planner" : "arena", result->arena_bytes, result->lower_bound_bytes);
    cli_row("status", "%s, in %.3f s", tsw_verdict_name(result->verdict), result->plan_seconds);
    print_advice(options, result);
    cli_rows_peak(table, result->peak_step);
    const tsw_workload_tiling *tiling = tsw_workload_get_tiling(workload);
    if (tiling) print_tiling(tiling, result->arena_bytes);
    if (!needs) return;
    cli_row("start from", "%s (%s bytes): an estimate of TFLM's whole arena for this file as it is",
            tsw_size_label(needs->estimate_bytes).text,
            tsw_count_label(needs->estimate_bytes).text);
    cli_row("which assumes", "%s", needs->assumptions);
    cli_row("for less", "`tenstow fit` writes a plan into the model, and tiles its peak");
}

static int plan(plan_request *r, cli_arguments arguments) {
    tsw_error error;
    tsw_workload *workload;
    cli_progress("reading");
    tsw_status status = tsw_workload_open(arguments.file, &r->workload, &workload, &error);
    tsw_workload_result result = {0};
    bool decided = false;
    if (status == TSW_OK) {
        cli_progress("planning");
        r->plan.progress = show_progress;
        status = tsw_workload_plan(workload, &r->plan, &result, &error);
        decided = status == TSW_ERR_NO_FIT || status == TSW_ERR_INVALID_PLAN;
    }
    if (status == TSW_OK) {
        cli_progress("writing");
        uint32_t count;
        const tsw_table *layouts = tsw_workload_layouts(workload, &count);
        status = tsw_report_save(layouts, count, r->outputs.items, r->outputs.count, NULL, &error);
    }
    cli_progress("%s", "");
    int printed = CLI_DONE;
    if (arguments.json && (status == TSW_OK || decided))
        printed = print_json(workload, &result);
    else if (status == TSW_OK || (decided && status == TSW_ERR_NO_FIT))
        print_rows(workload, &r->plan, &result);
    tsw_workload_destroy(workload);
    return status == TSW_OK ? printed : cli_report(&error);
}

int cli_plan(int argc, char **argv) {
    plan_request r = {.effort = -1, .time_limit = -1};
    cli_arguments arguments = parse(argc, argv, &r);
    if (choose_search(&r) != CLI_DONE) return CLI_BAD_INPUT;
    for (size_t i = 0; i < r.outputs.count; i++) {
        tsw_error error;
        cli_protect_input(arguments.file, r.outputs.items[i]);
        if (tsw_report_check_path(r.outputs.items[i], &error) != TSW_OK) return cli_report(&error);
    }
    r.workload.extents = cli_parse_extents(r.dims);
    r.workload.extent_count = (uint32_t)r.dims.count;
    return plan(&r, arguments);
}
