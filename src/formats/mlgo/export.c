// Counts a log's records, and turns its rows into one .npy file for each tensor.
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/bytes.h"
#include "base/error.h"
#include "formats/mlgo/json.h"
#include "formats/mlgo/log.h"
#include "system/system.h"
#include "tenstow/npy.h"

// Rows wait in memory, up to this much in all, so that each file gets few and large writes.
enum { BATCH_BYTES = 2 << 20 };

typedef struct column {
    const tsw_tensor *tensor;
    const char *row; // Where the reader puts it.
    size_t row_bytes;
    char *batch;
    tsw_output *output;
} column;

// The columns that gain a row together: the features, or the score.
typedef struct table {
    column *columns; // Those whose rows have bytes come first.
    size_t count, filled_count;
    size_t batch_rows, waiting_rows;
    uint64_t rows;
} table;

typedef struct exporter {
    const tsw_log_reader *reader;
    const char *directory;
    bool made_directory;
    tsw_region region;
    table features, score;
    tsw_output *contexts;
    tsw_bytes text;              // A path, or the unfinished line of contexts.jsonl.
    uint64_t first_row;          // Of that line's context.
    uint64_t latest_observation; // Its number.
} exporter;

static tsw_status create_output(exporter *to, const char *name, const char *suffix,
                                tsw_output **out_output, tsw_error *error) {
    to->text.size = 0;
    tsw_bytes_printf(&to->text, "%s/", to->directory);
    tsw_file_name_escape(name, &to->text);
    tsw_bytes_puts(&to->text, suffix);
    TSW_TRY(tsw_bytes_status(&to->text, error));
    struct stat log, existing;
    if (fstat(to->reader->file.descriptor, &log) == 0 && stat(to->text.data, &existing) == 0 &&
        log.st_dev == existing.st_dev && log.st_ino == existing.st_ino)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "writing %s would replace the log", to->text.data);
    to->text.size = 0;
    return tsw_output_create(to->text.data, &to->region.allocator, out_output, error);
}

static tsw_status make_header(const column *of, uint64_t rows, char *out_header, tsw_error *error) {
    const tsw_shape *row = &of->tensor->shape;
    if (row->rank == TSW_MAX_RANK)
        return TSW_FAIL(error, TSW_ERR_LIMIT, "rows of \"%s\" would have a rank above %d",
                        of->tensor->name, TSW_MAX_RANK);
    tsw_shape shape = {row->rank + 1, {(int64_t)rows}};
    memcpy(shape.dims + 1, row->dims, (size_t)row->rank * sizeof *row->dims);
    return tsw_npy_header(of->tensor->dtype, &shape, out_header, error);
}

static tsw_status open_table(exporter *to, table *rows, const tsw_packed *packed,
                             tsw_error *error) {
    rows->columns = tsw_region_alloc(&to->region, packed->count, sizeof *rows->columns);
    if (!rows->columns) return tsw_no_memory(error);
    rows->count = packed->count;
    rows->batch_rows = BATCH_BYTES / TSW_MAX(packed->bytes, 1) + 1;
    for (size_t i = 0, last = packed->count; i < packed->count; i++) {
        const tsw_tensor *tensor = &packed->tensors[i];
        size_t bytes = (size_t)tsw_tensor_bytes(tensor);
        column *next = &rows->columns[bytes ? rows->filled_count++ : --last];
        *next = (column){tensor, tsw_span_address(tensor->storage), bytes,
                         tsw_region_alloc(&to->region, rows->batch_rows, bytes), NULL};
        if (!next->batch) return tsw_no_memory(error);
        char header[TSW_NPY_HEADER_BYTES];
        TSW_TRY(make_header(next, 0, header, error));
        TSW_TRY(create_output(to, tensor->name, ".npy", &next->output, error));
        TSW_TRY(tsw_output_write(next->output, header, sizeof header, error));
    }
    return TSW_OK;
}

static tsw_status flush_table(table *rows, tsw_error *error) {
    for (const column *c = rows->columns; c < rows->columns + rows->filled_count; c++)
        TSW_TRY(tsw_output_write(c->output, c->batch, rows->waiting_rows * c->row_bytes, error));
    rows->waiting_rows = 0;
    return TSW_OK;
}

static tsw_status add_row(table *rows, tsw_error *error) {
    size_t row = rows->waiting_rows++;
    for (const column *c = rows->columns; c < rows->columns + rows->filled_count; c++) {
        // The inliner's features are all one int64, and a call for each would take most of the
        // time.
        if (c->row_bytes == sizeof(int64_t))
            memcpy(c->batch + row * sizeof(int64_t), c->row, sizeof(int64_t));
        else
            memcpy(c->batch + row * c->row_bytes, c->row, c->row_bytes);
    }
    rows->rows++;
    return rows->waiting_rows == rows->batch_rows ? flush_table(rows, error) : TSW_OK;
}

static tsw_status finish_table(table *rows, tsw_error *error) {
    TSW_TRY(flush_table(rows, error));
    for (size_t i = 0; i < rows->count; i++) {
        char header[TSW_NPY_HEADER_BYTES];
        TSW_TRY(make_header(&rows->columns[i], rows->rows, header, error));
        TSW_TRY(tsw_output_patch(rows->columns[i].output, 0, header, sizeof header, error));
    }
    return TSW_OK;
}

// A context without observations gets no line.
static tsw_status end_context(exporter *to, tsw_error *error) {
    uint64_t first = to->first_row, rows = to->features.rows - first;
    if (rows) {
        tsw_bytes_printf(&to->text, ",\"first_row\":%" PRIu64 ",\"rows\":%" PRIu64 "}\n", first,
                         rows);
        TSW_TRY(tsw_bytes_status(&to->text, error));
        TSW_TRY(tsw_output_write(to->contexts, to->text.data, to->text.size, error));
    }
    to->text.size = 0;
    to->first_row = to->features.rows;
    return TSW_OK;
}

static tsw_status export_record(exporter *to, const tsw_log_record *record, tsw_error *error) {
    if (record->kind == TSW_LOG_OBSERVATION) {
        if (to->features.rows == to->first_row) {
            tsw_bytes_puts(&to->text, "{\"context\":");
            TSW_TRY(tsw_mlgo_quote(record->context, strlen(record->context), &to->text, error));
        }
        to->latest_observation = record->number;
        return add_row(&to->features, error);
    }
    if (record->kind != TSW_LOG_OUTCOME) return end_context(to, error);
    if (to->score.rows + 1 != to->features.rows || record->number != to->latest_observation)
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                        "record at byte %" PRIu64 ": the scores would not line up with the rows, "
                        "since not every observation is followed by its one outcome",
                        record->offset);
    return add_row(&to->score, error);
}

static tsw_status open_export(exporter *to, tsw_error *error) {
    const tsw_schema *schema = &to->reader->schema;
    const tsw_log_header *header = &schema->header;
    for (size_t i = 0; header->score && i < header->feature_count; i++)
        if (strcmp(header->features[i].name, header->score->name) == 0)
            return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                            "a feature and the score are both named \"%s\"", header->score->name);
    to->made_directory = mkdir(to->directory, 0777) == 0;
    if (!to->made_directory && errno != EEXIST) return tsw_system_fail(to->directory, error);
    TSW_TRY(open_table(to, &to->features, &schema->features, error));
    TSW_TRY(open_table(to, &to->score, &schema->score, error));
    return create_output(to, "contexts", ".jsonl", &to->contexts, error);
}

static tsw_status commit_export(exporter *to, tsw_error *error) {
    table *tables[] = {&to->features, &to->score};
    TSW_TRY(end_context(to, error));
    for (size_t t = 0; t < TSW_LENGTH(tables); t++) TSW_TRY(finish_table(tables[t], error));
    TSW_TRY(tsw_output_commit(to->contexts, error));
    for (size_t t = 0; t < TSW_LENGTH(tables); t++)
        for (size_t i = 0; i < tables[t]->count; i++)
            TSW_TRY(tsw_output_commit(tables[t]->columns[i].output, error));
    to->made_directory = false;
    return TSW_OK;
}

static void release_export(exporter *to) {
    table *tables[] = {&to->features, &to->score};
    for (size_t t = 0; t < TSW_LENGTH(tables); t++)
        for (size_t i = 0; i < tables[t]->count; i++)
            tsw_output_destroy(tables[t]->columns[i].output);
    tsw_output_destroy(to->contexts);
    if (to->made_directory) rmdir(to->directory);
    tsw_bytes_release(&to->text);
    tsw_region_release(&to->region);
}

static tsw_status scan(tsw_log_reader *reader, exporter *to, tsw_log_counts *counts,
                       tsw_error *error) {
    if (to) TSW_TRY(open_export(to, error));
    tsw_log_record record;
    tsw_status status;
    while ((status = tsw_log_read(reader, &record, error)) == TSW_OK &&
           record.kind != TSW_LOG_END) {
        counts->contexts += record.kind == TSW_LOG_CONTEXT;
        counts->observations += record.kind == TSW_LOG_OBSERVATION;
        counts->outcomes += record.kind == TSW_LOG_OUTCOME;
        if (to) TSW_TRY(export_record(to, &record, error));
    }
    counts->bytes = record.offset;
    if (status != TSW_OK && record.kind != TSW_LOG_CUT_SHORT) return status;
    if (to) TSW_TRY(commit_export(to, error));
    counts->cut_short = status != TSW_OK;
    return status;
}

tsw_status tsw_log_scan(tsw_log_reader *reader, const char *export_directory,
                        tsw_log_counts *out_counts, tsw_error *error) {
    *out_counts = (tsw_log_counts){0};
    exporter to = {.reader = reader,
                   .directory = export_directory,
                   .region.allocator = reader->stream.allocator,
                   .text.allocator = reader->stream.allocator};
    tsw_status status = scan(reader, export_directory ? &to : NULL, out_counts, error);
    release_export(&to);
    return status;
}
