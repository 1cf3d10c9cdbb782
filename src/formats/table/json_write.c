// One buffer a line, written directly: a tree of a million objects would take a gigabyte.
#include "base/error.h"
#include "formats/table/table.h"
#include "formats/table/text.h"

static void put_gaps(tsw_bytes *out, const tsw_problem *problem, const tsw_buffer *buffer) {
    for (uint32_t i = 0; i < buffer->gap_count; i++) {
        const tsw_gap *gap = &problem->gaps[buffer->first_gap + i];
        tsw_put_step(out, i ? ", {\"lower\": " : ", \"gaps\": [{\"lower\": ", gap->lower);
        tsw_put_step(out, ", \"upper\": ", gap->upper);
        if (gap->begin != gap->end) {
            tsw_put_count(out, ", \"begin\": ", gap->begin);
            tsw_put_count(out, ", \"end\": ", gap->end);
        }
        tsw_bytes_puts(out, i + 1 < buffer->gap_count ? "}" : "}]");
    }
}

static void put_buffer(tsw_bytes *out, const tsw_table *table, uint32_t index) {
    const tsw_buffer *buffer = &table->problem.buffers[index];
    tsw_label spare;
    tsw_put_json_text(
        out, index ? ",\n    {\"id\": " : "\n    {\"id\": ", tsw_table_name(table, index, &spare));
    tsw_put_step(out, ", \"lower\": ", buffer->lower);
    tsw_put_step(out, ", \"upper\": ", buffer->upper);
    tsw_put_count(out, ", \"size\": ", buffer->size_bytes);
    if (buffer->alignment > 1) tsw_put_count(out, ", \"alignment\": ", buffer->alignment);
    if (table->hints && table->hints[index] != TSW_NO_OFFSET)
        tsw_put_count(out, ", \"hint\": ", table->hints[index]);
    put_gaps(out, &table->problem, buffer);
    if (buffer->placement == TSW_PLACE_INSIDE) {
        tsw_put_json_text(out, ", \"parent\": ", tsw_table_name(table, buffer->parent, &spare));
        tsw_put_count(out, ", \"parent_offset\": ", buffer->offset);
    }
    uint64_t offset = tsw_table_offset(table, index);
    if (offset != TSW_NO_OFFSET) tsw_put_count(out, ", \"offset\": ", offset);
    if (table->shapes && table->shapes[index])
        tsw_put_json_text(out, ", \"shape\": ", table->shapes[index]);
    tsw_bytes_puts(out, "}");
}

tsw_status tsw_table_write_json(const tsw_table *table, tsw_bytes *out, tsw_error *error) {
    const tsw_problem *problem = &table->problem;
    uint64_t bound;
    TSW_TRY(tsw_problem_lower_bound(problem, &out->allocator, &bound, NULL, error));
    tsw_bytes_puts(out, "{\n  \"format\": \"tenstow-plan\",\n  \"version\": 1");
    if (table->title) tsw_put_json_text(out, ",\n  \"title\": ", table->title);
    if (table->status) tsw_put_json_text(out, ",\n  \"status\": ", table->status);
    if (table->offsets) tsw_put_count(out, ",\n  \"arena_bytes\": ", tsw_table_arena_bytes(table));
    tsw_put_count(out, ",\n  \"lower_bound_bytes\": ", bound);
    tsw_put_count(out, ",\n  \"alignment\": ", problem->alignment ? problem->alignment : 1);
    for (uint32_t i = 0; table->steps && i < table->step_count; i++) {
        tsw_put_json_text(out, i ? ", " : ",\n  \"steps\": [",
                          table->steps[i] ? table->steps[i] : "");
        if (i + 1 == table->step_count) tsw_bytes_puts(out, "]");
    }
    tsw_bytes_puts(out, ",\n  \"buffers\": [");
    for (uint32_t i = 0; i < problem->buffer_count; i++) put_buffer(out, table, i);
    tsw_bytes_puts(out, "\n  ]\n}\n");
    return tsw_bytes_status(out, error);
}
