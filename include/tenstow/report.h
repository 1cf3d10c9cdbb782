// A plan as a page, a picture or a C header. Names stay text in each, whatever they hold.
#ifndef TENSTOW_REPORT_H
#define TENSTOW_REPORT_H

#include "tenstow/table.h"

TSW_BEGIN_DECLS

// These append to `out`, and allocate with its allocator. Every buffer needs an offset. Several
// tables, such as a model before and after a change, are drawn to one scale under their titles.

// One page that loads nothing else, with hover, zoom and search.
TSW_API tsw_status tsw_report_html(const tsw_table *tables, uint32_t count, tsw_bytes *out,
                                   tsw_error *error);
// A still picture, legible on light and dark backgrounds.
TSW_API tsw_status tsw_report_svg(const tsw_table *tables, uint32_t count, tsw_bytes *out,
                                  tsw_error *error);
// The arena's size and alignment and each buffer's offset, in names that start with `prefix`.
// Fails unless the plan passes the verifier.
TSW_API tsw_status tsw_report_header(const tsw_table *table, const char *prefix, tsw_bytes *out,
                                     tsw_error *error);

// Fails unless `path` ends in .csv, .json, .html, .svg or .h: ask before a long search.
TSW_API tsw_status tsw_report_check_path(const char *path, tsw_error *error);

// Appends the form that `path` ends in. The forms that hold one plan take the last table.
TSW_API tsw_status tsw_report_render(const tsw_table *tables, uint32_t count, const char *path,
                                     tsw_bytes *out, tsw_error *error);

// Renders a file for each path. None appears until all are written.
TSW_API tsw_status tsw_report_save(const tsw_table *tables, uint32_t count,
                                   const char *const *paths, size_t path_count,
                                   const tsw_allocator *allocator, tsw_error *error);

TSW_END_DECLS
#endif
