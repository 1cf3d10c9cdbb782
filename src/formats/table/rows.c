#include "formats/table/rows.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "tenstow/format.h"

static int by_first_step(const void *left, const void *right) {
    const tsw_gap *a = left, *b = right;
    return (a->lower > b->lower) - (a->lower < b->lower);
}

// Gives `buffer` the gaps that were pushed since the last row, in order and without empty ones.
static tsw_status claim_gaps(tsw_rows *rows, tsw_buffer *buffer, tsw_error *error) {
    size_t first = rows->claimed_gaps, kept = first;
    if (rows->gaps.count == first) return TSW_OK;
    if (rows->gaps.count > UINT32_MAX) return TSW_FAIL(error, TSW_ERR_LIMIT, "too many gaps");
    tsw_gap *gaps = rows->gaps.items;
    qsort(gaps + first, rows->gaps.count - first, sizeof *gaps, by_first_step);
    for (size_t i = first; i < rows->gaps.count; i++) {
        tsw_gap gap = gaps[i];
        if (gap.lower == gap.upper) continue;
        const char *fault = NULL;
        if (gap.lower > gap.upper)
            fault = "ends before it starts";
        else if (gap.lower < buffer->lower || gap.upper > buffer->upper)
            fault = "is not within the buffer's lifetime";
        else if (kept > first && gap.lower < gaps[kept - 1].upper)
            fault = "overlaps the gap before it";
        else if (gap.begin > gap.end || gap.end > buffer->size_bytes)
            fault = "holds bytes that the buffer does not have";
        if (fault)
            return TSW_FAIL(error, TSW_ERR_FORMAT, "the gap from step %" PRId64 " %s", gap.lower,
                            fault);
        gaps[kept++] = gap;
    }
    buffer->first_gap = (uint32_t)first;
    buffer->gap_count = (uint32_t)(kept - first);
    rows->gaps.count = rows->claimed_gaps = kept;
    return TSW_OK;
}

// Appends the entry of the newest buffer, so that a column nobody fills costs nothing.
static bool push_offset(tsw_rows *rows, struct tsw_offsets *column, uint64_t offset) {
    if (!column->count && offset == TSW_NO_OFFSET) return true;
    if (!TSW_RESERVE(&rows->allocator, *column, rows->buffers.count)) return false;
    while (column->count < rows->buffers.count - 1) column->items[column->count++] = TSW_NO_OFFSET;
    column->items[column->count++] = offset;
    return true;
}

static bool push_shape(tsw_rows *rows, tsw_chars shape) {
    if (!rows->shapes.count && !shape.length) return true;
    while (rows->shapes.count < rows->buffers.count)
        if (!TSW_PUSH(&rows->allocator, rows->shapes, NULL)) return false;
    const char **last = &rows->shapes.items[rows->shapes.count - 1];
    if (shape.length) *last = tsw_region_text(&rows->names.region, shape.text, shape.length);
    return *last || !shape.length;
}

tsw_status tsw_rows_add(tsw_rows *rows, const tsw_row *row, tsw_error *error) {
    tsw_buffer buffer = row->buffer;
    if (!row->id.length) return TSW_FAIL(error, TSW_ERR_FORMAT, "the id is empty");
    if (buffer.upper < buffer.lower)
        return TSW_FAIL(error, TSW_ERR_FORMAT, "\"%.*s\" ends before it starts, at step %" PRId64,
                        TSW_CHARS(row->id), buffer.lower);
    if (buffer.offset && !row->parent.length)
        return TSW_FAIL(error, TSW_ERR_FORMAT, "\"%.*s\" has a parent_offset but no parent",
                        TSW_CHARS(row->id));
    TSW_TRY(claim_gaps(rows, &buffer, error));
    uint32_t index = tsw_names_intern(&rows->names, row->id.text, row->id.length);
    if (index == TSW_NO_ID) return tsw_no_memory(error);
    if (index != rows->buffers.count)
        return TSW_FAIL(error, TSW_ERR_FORMAT, "duplicate id: an earlier buffer is also \"%.*s\"",
                        TSW_CHARS(row->id));
    if (row->parent.length) {
        buffer.placement = TSW_PLACE_INSIDE;
        tsw_child child = {index, row->parent};
        child.parent.text =
            tsw_region_text(&rows->names.region, row->parent.text, row->parent.length);
        if (!child.parent.text || !TSW_PUSH(&rows->allocator, rows->children, child))
            return tsw_no_memory(error);
    }
    bool stored = TSW_PUSH(&rows->allocator, rows->buffers, buffer) &&
                  push_offset(rows, &rows->offsets, row->offset) &&
                  push_offset(rows, &rows->hints, row->hint) && push_shape(rows, row->shape);
    return stored ? TSW_OK : tsw_no_memory(error);
}

static tsw_status finish(tsw_rows *rows, tsw_error *error) {
    for (size_t i = 0; i < rows->children.count; i++) {
        tsw_child child = rows->children.items[i];
        uint32_t parent = tsw_names_find(&rows->names, child.parent.text, child.parent.length);
        if (parent == TSW_NO_ID)
            return TSW_FAIL(error, TSW_ERR_FORMAT,
                            "the parent of \"%.80s\" is \"%.*s\", but no buffer has that id",
                            rows->names.texts.items[child.index], TSW_CHARS(child.parent));
        rows->buffers.items[child.index].parent = parent;
    }
    tsw_table *table = &rows->table;
    table->problem.buffers = rows->buffers.items;
    table->problem.buffer_count = (uint32_t)rows->buffers.count;
    table->problem.gaps = rows->gaps.items;
    table->problem.gap_count = (uint32_t)rows->gaps.count;
    table->problem.names = rows->names.texts.items;
    table->offsets = rows->offsets.items;
    table->hints = rows->hints.items;
    table->shapes = rows->shapes.items;
    table->steps = rows->steps.items;
    table->step_count = (uint32_t)rows->steps.count;
    return TSW_OK;
}

tsw_status tsw_table_read(const void *data, size_t size, const tsw_allocator *allocator,
                          tsw_table **out_table, tsw_error *error) {
    *out_table = NULL;
    tsw_format format;
    TSW_TRY(tsw_format_detect(data, size, &format, error));
    if (format != TSW_FORMAT_CSV && format != TSW_FORMAT_JSON)
        return tsw_format_expect(data, size, TSW_FORMAT_CSV, error);
    tsw_rows *rows = TSW_NEW(allocator, tsw_rows, 1);
    if (!rows) return tsw_no_memory(error);
    rows->allocator = rows->names.region.allocator = tsw_allocator_keep(allocator);
    tsw_chars text = tsw_chars_of_file(data, size);
    tsw_status status = format == TSW_FORMAT_JSON ? tsw_plan_json_read(text, rows, error)
                                                  : tsw_csv_read(text, rows, error);
    if (status == TSW_OK) status = finish(rows, error);
    if (status == TSW_OK)
        *out_table = &rows->table;
    else
        tsw_table_destroy(&rows->table);
    return status;
}

void tsw_table_destroy(tsw_table *table) {
    tsw_rows *rows = (tsw_rows *)table;
    if (!rows) return;
    void *blocks[] = {rows->buffers.items, rows->gaps.items,           rows->offsets.items,
                      rows->hints.items,   (void *)rows->shapes.items, (void *)rows->steps.items,
                      rows->children.items};
    for (size_t i = 0; i < TSW_LENGTH(blocks); i++) tsw_free(&rows->allocator, blocks[i]);
    tsw_names_release(&rows->names);
    tsw_free(&rows->allocator, rows);
}
