// `tenstow inspect` on a table of buffers.
#include <inttypes.h>

#include "inspect.h"
#include "peak.h"

// A table knows sizes and no types, so each buffer is listed as a vector of bytes. They are printed
// one by one, since a tree of a million would take a gigabyte.
static int print_json(const tsw_table *table, uint64_t bound, int64_t step) {
    json_t *summary = cli_json_peak(table, bound, step);
    if (!summary) return cli_fail("out of memory");
    (void)putchar('{');
    (void)json_dumpf(summary, stdout, JSON_EMBED);
    json_decref(summary);
    (void)fputs(", \"tensors\": [", stdout);
    for (uint32_t i = 0; i < table->problem.buffer_count; i++) {
        json_t *name = cli_json_text(table->problem.names[i]);
        if (!name) return cli_fail("out of memory");
        (void)fputs(i ? ", {\"name\": " : "{\"name\": ", stdout);
        (void)json_dumpf(name, stdout, JSON_ENCODE_ANY);
        json_decref(name);
        printf(", \"dtype\": \"%s\", \"shape\": [%" PRIu64 "], \"io\": \"%s\"}",
               tsw_dtype_name(TSW_U8), table->problem.buffers[i].size_bytes,
               tsw_io_name(TSW_INTERNAL));
    }
    (void)puts("]}");
    return CLI_DONE;
}

static void print_rows(const tsw_table *table, uint64_t bound, int64_t step) {
    const tsw_problem *problem = &table->problem;
    int64_t first = INT64_MAX, end = INT64_MIN;
    uint64_t largest = 0;
    uint32_t placed = 0, gapped = 0, inside = 0;
    for (uint32_t i = 0; i < problem->buffer_count; i++) {
        const tsw_buffer *buffer = &problem->buffers[i];
        if (buffer->lower < first) first = buffer->lower;
        if (buffer->upper > end) end = buffer->upper;
        if (buffer->size_bytes > largest) largest = buffer->size_bytes;
        placed += table->offsets && table->offsets[i] != TSW_NO_OFFSET;
        gapped += buffer->gap_count > 0;
        inside += buffer->placement == TSW_PLACE_INSIDE;
    }
    cli_row("buffers", "%s", tsw_count_label(problem->buffer_count).text);
    if (!problem->buffer_count) return;
    if (placed) cli_row("with an offset", "%s", tsw_count_label(placed).text);
    if (gapped) cli_row("with gaps", "%s", tsw_count_label(gapped).text);
    if (inside) cli_row("inside another", "%s", tsw_count_label(inside).text);
    cli_row("steps", "[%" PRId64 ", %" PRId64 ")", first, end);
    cli_row_bytes("largest", largest);
    if (placed == problem->buffer_count)
        cli_rows_arena("arena", tsw_table_arena_bytes(table), bound);
    else
        cli_row_bytes("lower bound", bound);
    cli_rows_peak(table, step);
}

int cli_inspect_problem(const char *path, const tsw_file *file, bool json) {
    tsw_error error;
    tsw_table *table;
    uint64_t bound;
    int64_t step;
    int exit_status = CLI_DONE;
    if (cli_read_table(path, file->data, file->size, &table, &bound, &step, &error) != TSW_OK) {
        exit_status = cli_report(&error);
    } else if (json) {
        exit_status = print_json(table, bound, step);
    } else {
        print_rows(table, bound, step);
    }
    tsw_table_destroy(table);
    return exit_status;
}
