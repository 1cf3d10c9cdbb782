// Choosing a form by a path's ending, and writing several files or none.
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/error.h"
#include "report/c_text.h"
#include "tenstow/file.h"
#include "tenstow/report.h"

typedef enum form { CSV, JSON, HTML, SVG, HEADER, FORMS } form;

static form form_of(const char *path) {
    static const char *const endings[FORMS] = {".csv", ".json", ".html", ".svg", ".h"};
    const char *ending = strrchr(path, '.');
    for (form f = CSV; ending && f < FORMS; f++)
        if (!strcasecmp(ending, endings[f])) return f;
    return FORMS;
}

tsw_status tsw_report_check_path(const char *path, tsw_error *error) {
    if (form_of(path) != FORMS) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_ARGUMENT,
                    "%s: an output's name must end in .csv, .json, .html, .svg or .h", path);
}

tsw_status tsw_report_render(const tsw_table *tables, uint32_t count, const char *path,
                             tsw_bytes *out, tsw_error *error) {
    if (!count) return TSW_FAIL(error, TSW_ERR_ARGUMENT, "a report needs a table");
    const tsw_table *last = &tables[count - 1];
    switch (form_of(path)) {
    case CSV: return tsw_table_write_csv(last, out, error);
    case JSON: return tsw_table_write_json(last, out, error);
    case HTML: return tsw_report_html(tables, count, out, error);
    case SVG: return tsw_report_svg(tables, count, out, error);
    case HEADER: {
        char stem[256] = "";
        tsw_c_header_stem(path, stem, sizeof stem);
        return tsw_report_header(last, stem, out, error);
    }
    default: return tsw_report_check_path(path, error);
    }
}

tsw_status tsw_report_save(const tsw_table *tables, uint32_t count, const char *const *paths,
                           size_t path_count, const tsw_allocator *allocator, tsw_error *error) {
    tsw_output **outputs = TSW_NEW(allocator, tsw_output *, path_count);
    if (!outputs) return tsw_no_memory(error);
    tsw_bytes text = {.allocator = tsw_allocator_keep(allocator)};
    tsw_status status = TSW_OK;
    for (size_t i = 0; status == TSW_OK && i < path_count; i++) {
        text.size = 0;
        status = tsw_report_render(tables, count, paths[i], &text, error);
        if (status == TSW_OK) status = tsw_output_create(paths[i], allocator, &outputs[i], error);
        if (status == TSW_OK) status = tsw_output_write(outputs[i], text.data, text.size, error);
    }
    tsw_bytes_release(&text);
    for (size_t i = 0; i < path_count; i++) {
        if (status == TSW_OK) status = tsw_output_commit(outputs[i], error);
        tsw_output_destroy(outputs[i]);
    }
    tsw_free(allocator, (void *)outputs);
    return status;
}
