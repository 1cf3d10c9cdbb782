// Building a table row by row: what the CSV and JSON readers share.
#ifndef TENSTOW_FORMATS_TABLE_ROWS_H
#define TENSTOW_FORMATS_TABLE_ROWS_H

#include "base/names.h"
#include "formats/chars.h"
#include "tenstow/table.h"

typedef struct tsw_row {
    tsw_chars id, parent, shape; // Empty when not given.
    tsw_buffer buffer;           // Steps, size, alignment and the offset within a parent.
    uint64_t offset, hint;       // May be TSW_NO_OFFSET.
} tsw_row;

// A buffer inside another, which may come later in the file.
typedef struct tsw_child {
    uint32_t index;
    tsw_chars parent;
} tsw_child;

typedef struct tsw_rows {
    tsw_table table; // First, since this is what callers hold.
    tsw_allocator allocator;
    tsw_names names; // Its region also holds the other strings.
    TSW_ARRAY(tsw_buffer) buffers;
    TSW_ARRAY(tsw_gap) gaps; // Those from `claimed_gaps` on belong to the next row.
    size_t claimed_gaps;
    struct tsw_offsets {
        uint64_t *items;
        size_t count, capacity;
    } offsets, hints; // Empty until a row has one.
    TSW_ARRAY(const char *) shapes, steps;
    TSW_ARRAY(tsw_child) children;
} tsw_rows;

tsw_status tsw_rows_add(tsw_rows *rows, const tsw_row *row, tsw_error *error);

tsw_status tsw_csv_read(tsw_chars text, tsw_rows *rows, tsw_error *error);
tsw_status tsw_plan_json_read(tsw_chars text, tsw_rows *rows, tsw_error *error);

bool tsw_csv_has_header(tsw_chars text);

#endif
