#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "formats/table/table.h"
#include "tenstow/format.h"
#include "workload/workload.h"

static tsw_status open_table(tsw_workload *w, const tsw_workload_options *options,
                             tsw_error *error) {
    TSW_TRY(tsw_table_read(w->file.data, w->file.size, &w->allocator, &w->rows, error));
    tsw_file_close(&w->file);
    w->file = (tsw_file){0};
    w->table = *w->rows;
    w->pins = options->ignore_offsets ? NULL : w->rows->offsets;
    return TSW_OK;
}

static tsw_status open_tflite(tsw_workload *w, const tsw_workload_options *options,
                              tsw_error *error) {
    tsw_target target;
    tsw_kernels kernels;
    TSW_TRY(tsw_target_parse(options->target, options->kernels, &target, &kernels, error));
    TSW_TRY(tsw_tflite_read(w->file.data, w->file.size, &w->allocator, &w->model, error));
    TSW_TRY(tsw_micro_create_for(w->model, target, kernels, &w->allocator, &w->micro, error));
    w->table = *tsw_micro_problem(w->micro);
    w->table.partial = true;
    return TSW_OK;
}

static tsw_status check_options(const tsw_workload_options *options, tsw_format format,
                                tsw_error *error) {
    const char *misfit = NULL;
    if (options->extent_count && format != TSW_FORMAT_ONNX)
        misfit = "--dim applies only to an ONNX model";
    if (options->no_tiling && format != TSW_FORMAT_ONNX)
        misfit = "--no-tiling applies only to an ONNX model";
    if (options->kernels && format != TSW_FORMAT_TFLITE)
        misfit = "--kernels applies only to a TFLite model";
    if (options->target && format != TSW_FORMAT_TFLITE)
        misfit = "--target applies only to a TFLite model";
    if (options->ignore_offsets && format == TSW_FORMAT_ONNX)
        misfit = "--ignore-offsets applies only to a file that can hold offsets";
    if (!misfit) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_ARGUMENT, "%s, and this is %s", misfit, tsw_format_name(format));
}

static tsw_status load(tsw_workload *w, const tsw_workload_options *options, tsw_error *error) {
    tsw_format format;
    TSW_TRY(tsw_format_detect(w->file.data, w->file.size, &format, error));
    TSW_TRY(check_options(options, format, error));
    TSW_TRY(format == TSW_FORMAT_ONNX     ? tsw_workload_record(w, options, error)
            : format == TSW_FORMAT_TFLITE ? open_tflite(w, options, error)
                                          : open_table(w, options, error));
    const char *slash = strrchr(w->path, '/');
    if (!w->rows || !w->table.title) w->table.title = slash ? slash + 1 : w->path;
    w->table.offsets = NULL;
    w->table.status = NULL;
    w->table.arena_bytes = 0;
    return tsw_alignment_join(&w->table.problem.alignment, options->alignment, error);
}

#undef tsw_workload_open
tsw_status tsw_workload_open(const char *path, const tsw_workload_options *options,
                             tsw_workload **out_workload, tsw_error *error) {
    *out_workload = NULL;
    tsw_workload_options own;
    TSW_TRY(TSW_OPTIONS_READ(&own, ignore_offsets, options, error));
    size_t length = strlen(path);
    tsw_workload *w = tsw_alloc(own.allocator, sizeof *w + length + 1, 1);
    if (!w) return tsw_no_memory(error);
    w->allocator = tsw_allocator_keep(own.allocator);
    memcpy(w->path, path, length + 1);
    tsw_status status = tsw_file_open(&w->file, path, &w->allocator, error);
    if (status == TSW_OK) status = load(w, &own, error);
    if (status == TSW_OK) {
        *out_workload = w;
        return TSW_OK;
    }
    tsw_workload_destroy(w);
    // The calls that take a path have named it already.
    bool named = error && !strncmp(error->message, path, length) &&
                 length < sizeof error->message && error->message[length] == ':';
    return named ? status : TSW_FAIL_IN(error, status, "%s", path);
}

void tsw_workload_destroy(tsw_workload *workload) {
    if (!workload) return;
    tsw_plan_destroy(workload->plan);
    tsw_runner_destroy(workload->runner);
    tsw_runner_destroy(workload->whole_runner);
    tsw_trace_release(&workload->trace);
    tsw_micro_destroy(workload->micro);
    tsw_tflite_destroy(workload->model);
    tsw_table_destroy(workload->rows);
    tsw_file_close(&workload->file);
    tsw_free(&workload->allocator, workload);
}

const tsw_table *tsw_workload_table(const tsw_workload *workload) { return &workload->table; }

const tsw_table *tsw_workload_layouts(tsw_workload *workload, uint32_t *out_count) {
    const tsw_workload_tiling *tiling = &workload->tiling;
    workload->layouts[0].title = "Whole graph";
    workload->layouts[1] = workload->table;
    if (tiling->peak_tensor) {
        (void)snprintf(workload->title, sizeof workload->title,
                       "%.255s%s\nTiling is stopped by %.40s, which needs all of \"%.255s\".",
                       workload->table.title, tiling->regions ? ", tiled" : "",
                       tiling->peak_operator, tiling->peak_tensor);
        workload->layouts[1].title = workload->title;
    }
    *out_count = workload->whole_runner ? 2 : 1;
    return workload->layouts + 2 - *out_count;
}

const tsw_workload_tiling *tsw_workload_get_tiling(const tsw_workload *workload) {
    return workload->runner ? &workload->tiling : NULL;
}

const tsw_micro_needs *tsw_workload_micro_needs(const tsw_workload *workload) {
    return workload->micro ? tsw_micro_get_needs(workload->micro) : NULL;
}
