#include <string.h>

#include "base/error.h"
#include "formats/table/csv.h"
#include "formats/table/table.h"
#include "formats/table/text.h"

typedef struct csv_header {
    const csv_column *columns[CSV_FIELDS];
    size_t count;
    bool present[CSV_FIELDS];
    bool inclusive;
} csv_header;

static void add_column(csv_header *header, const csv_column *column) {
    if (header->present[column->field]) return;
    header->present[column->field] = true;
    header->columns[header->count++] = column;
    header->inclusive |= column->inclusive;
}

// The table's own columns, then whichever others it needs.
static tsw_status choose_columns(const tsw_table *table, csv_header *header, tsw_error *error) {
    for (const char *at = table->columns; at && *at; at += *at == ',') {
        tsw_chars name = {at, strcspn(at, ",")};
        const csv_column *column = tsw_csv_column(name);
        if (!column)
            return TSW_FAIL(error, TSW_ERR_ARGUMENT, "unknown column \"%.*s\"", TSW_CHARS(name));
        add_column(header, column);
        at += name.length;
    }
    bool needed[CSV_FIELDS] = {[CSV_HINT] = table->hints, [CSV_OFFSET] = table->offsets};
    // A file that was read gets back its own rows. Any other also says how its buffers align.
    needed[CSV_ALIGNMENT] = !table->columns && table->problem.alignment > 1;
    for (uint32_t i = 0; i < table->problem.buffer_count; i++) {
        const tsw_buffer *buffer = &table->problem.buffers[i];
        needed[CSV_ALIGNMENT] |= buffer->alignment > 1;
        needed[CSV_GAPS] |= buffer->gap_count > 0;
        needed[CSV_PARENT] |= buffer->placement == TSW_PLACE_INSIDE;
        needed[CSV_PARENT_OFFSET] |= buffer->placement == TSW_PLACE_INSIDE && buffer->offset;
        needed[CSV_OFFSET] |= buffer->placement == TSW_PLACE_PINNED;
    }
    for (int field = 0; field < CSV_FIELDS; field++)
        if (field <= CSV_SIZE || needed[field]) add_column(header, &tsw_csv_columns[field]);
    return TSW_OK;
}

static void put_name(tsw_bytes *out, const char *before, const tsw_table *table, uint32_t index) {
    tsw_label spare;
    const char *name = tsw_table_name(table, index, &spare);
    size_t length = strlen(name);
    bool quoted = name[strcspn(name, "\",;\t\r\n")] || *name == ' ' || name[length - 1] == ' ';
    tsw_bytes_puts(out, before);
    if (quoted) tsw_bytes_puts(out, "\"");
    if (tsw_csv_is_formula((tsw_chars){name, length})) tsw_bytes_puts(out, "'");
    for (const char *quote; quoted && (quote = strchr(name, '"')); name = quote + 1) {
        tsw_bytes_append(out, name, (size_t)(quote - name));
        tsw_bytes_puts(out, "\"\"");
    }
    tsw_bytes_puts(out, name);
    if (quoted) tsw_bytes_puts(out, "\"");
}

static void put_gaps(tsw_bytes *out, const tsw_problem *problem, const tsw_buffer *buffer,
                     bool inclusive) {
    for (uint32_t i = 0; i < buffer->gap_count; i++) {
        const tsw_gap *gap = &problem->gaps[buffer->first_gap + i];
        tsw_put_step(out, i ? " " : gap->lower < 0 ? "'" : "", gap->lower);
        tsw_put_step(out, "-", gap->upper - inclusive);
        if (gap->begin == gap->end) continue;
        tsw_put_count(out, "@", gap->begin);
        tsw_put_count(out, ":", gap->end);
    }
}

static uint64_t alignment_of(const tsw_table *table, const tsw_buffer *buffer) {
    uint64_t own = buffer->alignment ? buffer->alignment : 1;
    // Where the two cannot be joined, the buffer can only be at zero.
    if (!table->columns && buffer->placement != TSW_PLACE_INSIDE)
        (void)tsw_alignment_join(&own, table->problem.alignment, NULL);
    return own;
}

static void put_cell(tsw_bytes *out, const char *before, const tsw_table *table, uint32_t index,
                     csv_field field, bool inclusive) {
    const tsw_buffer *buffer = &table->problem.buffers[index];
    bool inside = buffer->placement == TSW_PLACE_INSIDE;
    uint64_t value = TSW_NO_OFFSET;
    switch (field) {
    case CSV_ID: put_name(out, before, table, index); return;
    case CSV_LOWER: tsw_put_step(out, before, buffer->lower); return;
    case CSV_UPPER: tsw_put_step(out, before, buffer->upper - inclusive); return;
    case CSV_SIZE: value = buffer->size_bytes; break;
    case CSV_ALIGNMENT: value = alignment_of(table, buffer); break;
    case CSV_HINT: // As MiniMalloc, which cannot read an empty cell: -1 for none.
        tsw_put_step(out, before, table->hints ? (int64_t)table->hints[index] : -1);
        return;
    case CSV_GAPS:
        tsw_bytes_puts(out, before);
        put_gaps(out, &table->problem, buffer, inclusive);
        return;
    case CSV_PARENT:
        if (!inside) break;
        put_name(out, before, table, buffer->parent);
        return;
    case CSV_PARENT_OFFSET: value = inside ? buffer->offset : TSW_NO_OFFSET; break;
    default: value = tsw_table_offset(table, index);
    }
    if (value == TSW_NO_OFFSET)
        tsw_bytes_puts(out, before);
    else
        tsw_put_count(out, before, value);
}

tsw_status tsw_table_write_csv(const tsw_table *table, tsw_bytes *out, tsw_error *error) {
    csv_header header = {0};
    TSW_TRY(choose_columns(table, &header, error));
    for (size_t c = 0; c < header.count; c++)
        tsw_bytes_printf(out, "%s%s", c ? "," : "", header.columns[c]->name);
    for (uint32_t i = 0; i < table->problem.buffer_count; i++)
        for (size_t c = 0; c < header.count; c++)
            put_cell(out, c ? "," : "\n", table, i, header.columns[c]->field, header.inclusive);
    tsw_bytes_puts(out, "\n");
    return tsw_bytes_status(out, error);
}
