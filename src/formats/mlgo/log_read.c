#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/bytes.h"
#include "base/error.h"
#include "formats/mlgo/json.h"
#include "formats/mlgo/log.h"
#include "system/system.h"

static tsw_status set_context(tsw_log_reader *reader, const char *name, size_t size,
                              tsw_error *error) {
    reader->context.size = 0;
    tsw_bytes_append(&reader->context, name, size);
    return tsw_mlgo_finish(TSW_OK, &reader->context, 0, error);
}

// The value in `{"key":value}\n`, if the line starts with `opening`. Python puts a space before it.
static inline const char *value_of(const char *line, const char *end, const char *opening) {
    size_t size = strlen(opening);
    if (end - line <= (ptrdiff_t)size || memcmp(line, opening, size) || *end != '}') return NULL;
    return line + size + (line[size] == ' ');
}

static inline bool plain_number(const char *text, const char *end, uint64_t *out_number) {
    if (!text || text == end || end - text > 18) return false;
    uint64_t number = 0;
    for (; text < end && *text >= '0' && *text <= '9'; text++) number = number * 10 + (*text - '0');
    *out_number = number;
    return text == end;
}

static tsw_status read_json_line(tsw_log_reader *reader, const json_t *line, tsw_log_record *record,
                                 tsw_error *error) {
    const json_t *observation = json_object_get(line, "observation");
    const char *context = json_string_value(json_object_get(line, "context"));
    int64_t number;
    if (tsw_json_integer(observation ? observation : json_object_get(line, "outcome"), &number) &&
        number >= 0) {
        record->kind = observation ? TSW_LOG_OBSERVATION : TSW_LOG_OUTCOME;
        record->number = (uint64_t)number;
        return TSW_OK;
    }
    if (context) {
        record->kind = TSW_LOG_CONTEXT;
        return set_context(reader, context, strlen(context), error);
    }
    return TSW_FAIL(error, TSW_ERR_FORMAT, "%s",
                    json_object_get(line, "features")
                        ? "a second header differs from the first"
                        : "expected a context, an observation or an outcome");
}

// Nearly every line is one of two markers as LLVM spells them. The rest go to the JSON parser.
static tsw_status read_line(tsw_log_reader *reader, const char *line, size_t size,
                            tsw_log_record *record, tsw_error *error) {
    const char *end = size < 2 ? line : line + size - 2;
    record->kind = TSW_LOG_OBSERVATION;
    if (plain_number(value_of(line, end, "{\"observation\":"), end, &record->number)) return TSW_OK;
    record->kind = TSW_LOG_OUTCOME;
    if (plain_number(value_of(line, end, "{\"outcome\":"), end, &record->number)) return TSW_OK;
    record->kind = TSW_LOG_HEADER;
    if (tsw_schema_has_line(&reader->schema, line, size)) return set_context(reader, "", 0, error);

    json_t *value;
    TSW_TRY(tsw_mlgo_load(line, size, &value, error));
    tsw_status status = read_json_line(reader, value, record, error);
    json_decref(value);
    return status;
}

static tsw_status read_first_line(tsw_log_reader *reader, const char *line, size_t size,
                                  tsw_error *error) {
    if (size >= 2 && line[size - 2] == '\r')
        return TSW_FAIL(error, TSW_ERR_FORMAT,
                        "the lines end in CR LF: a log is binary, and was copied as text");
    return tsw_schema_read(&reader->schema, line, size, error);
}

static tsw_status read_record(tsw_log_reader *reader, tsw_log_record *record, tsw_error *error) {
    tsw_stream *stream = &reader->stream;
    size_t size;
    TSW_TRY(tsw_stream_line(stream, &size, error));
    if (reader->schema.line) {
        TSW_TRY(read_line(reader, tsw_stream_window(stream), size, record, error));
    } else {
        TSW_TRY(read_first_line(reader, tsw_stream_window(stream), size, error));
        record->kind = TSW_LOG_HEADER;
    }
    if (record->kind == TSW_LOG_OUTCOME && !reader->schema.header.score)
        return TSW_FAIL(error, TSW_ERR_FORMAT, "an outcome, but the header declares no score");
    if (record->kind == TSW_LOG_OBSERVATION || record->kind == TSW_LOG_OUTCOME) {
        const tsw_packed *packed =
            record->kind == TSW_LOG_OUTCOME ? &reader->schema.score : &reader->schema.features;
        TSW_TRY(tsw_stream_fill(stream, size + packed->bytes + 1, error));
        TSW_TRY(tsw_packed_read(packed, tsw_stream_window(stream) + size, error));
        size += packed->bytes + 1;
        record->tensors = packed->tensors;
        record->tensor_count = packed->count;
    }
    tsw_stream_consume(stream, size);
    return TSW_OK;
}

tsw_status tsw_log_read(tsw_log_reader *reader, tsw_log_record *out_record, tsw_error *error) {
    *out_record = (tsw_log_record){.offset = reader->stream.offset};
    reader->stream.ended = false;
    tsw_error cause; // The end of the log is no failure, so it must not reach `error`.
    tsw_status status = read_record(reader, out_record, &cause);
    out_record->context = reader->context.data ? reader->context.data : "";
    if (status == TSW_OK) return TSW_OK;
    out_record->kind = TSW_LOG_END;
    if (tsw_stream_exhausted(&reader->stream)) return TSW_OK;
    if (reader->stream.ended) out_record->kind = TSW_LOG_CUT_SHORT;
    if (!reader->schema.line) return TSW_FAIL(error, status, "%s", cause.message);
    return TSW_FAIL(error, status, "record at byte %" PRIu64 ": %s", out_record->offset,
                    cause.message);
}

void tsw_log_reader_init(tsw_log_reader *reader, tsw_source source,
                         const tsw_allocator *allocator) {
    tsw_allocator kept = tsw_allocator_keep(allocator);
    *reader = (tsw_log_reader){.stream = {source, .allocator = kept},
                               .schema.region.allocator = kept,
                               .context.allocator = kept,
                               .file.descriptor = -1};
}

void tsw_log_reader_release(tsw_log_reader *reader) {
    if (reader->owns_descriptor) close(reader->file.descriptor);
    tsw_bytes_release(&reader->context);
    tsw_schema_release(&reader->schema);
    tsw_stream_release(&reader->stream);
}

static tsw_status read_file(void *context, void *data, size_t capacity, size_t *out_size,
                            tsw_error *error) {
    tsw_log_reader *reader = context;
    const tsw_file *file = &reader->file;
    ssize_t size;
    do {
        if (reader->owns_descriptor) {
            size = read(file->descriptor, data, capacity);
        } else if (file->descriptor >= 0 && file->data != file->piped.data) {
            size = pread(file->descriptor, data, capacity, (off_t)reader->position);
        } else {
            size = (ssize_t)TSW_MIN(capacity, file->size - reader->position);
            memcpy(data, (const char *)file->data + reader->position, (size_t)size);
        }
    } while (size < 0 && errno == EINTR);
    if (size < 0) return tsw_system_fail("cannot read", error);
    reader->position += (uint64_t)size;
    *out_size = (size_t)size;
    return TSW_OK;
}

// Takes over `initial`, even on failure.
static tsw_status start(tsw_log_reader *initial, tsw_log_reader **out_reader, tsw_error *error) {
    *out_reader = NULL;
    tsw_log_reader *reader = TSW_NEW(&initial->stream.allocator, tsw_log_reader, 1);
    if (!reader) {
        tsw_log_reader_release(initial);
        return tsw_no_memory(error);
    }
    *reader = *initial;
    if (!reader->stream.source.read) reader->stream.source = (tsw_source){read_file, reader};
    tsw_log_record record;
    tsw_status status = tsw_log_read(reader, &record, error);
    if (status == TSW_OK && record.kind == TSW_LOG_END)
        status = TSW_FAIL(error, TSW_ERR_FORMAT, "the log is empty");
    if (status == TSW_OK)
        *out_reader = reader;
    else
        tsw_log_reader_destroy(reader);
    return status;
}

tsw_status tsw_log_reader_create(tsw_source source, const tsw_allocator *allocator,
                                 tsw_log_reader **out_reader, tsw_error *error) {
    tsw_log_reader reader;
    tsw_log_reader_init(&reader, source, allocator);
    return start(&reader, out_reader, error);
}

tsw_status tsw_log_reader_from_file(const tsw_file *file, const tsw_allocator *allocator,
                                    tsw_log_reader **out_reader, tsw_error *error) {
    tsw_log_reader reader;
    tsw_log_reader_init(&reader, (tsw_source){0}, allocator);
    reader.file = *file;
    return start(&reader, out_reader, error);
}

tsw_status tsw_log_reader_open(const char *path, const tsw_allocator *allocator,
                               tsw_log_reader **out_reader, tsw_error *error) {
    *out_reader = NULL;
    tsw_log_reader reader;
    tsw_log_reader_init(&reader, (tsw_source){0}, allocator);
    reader.file.descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (reader.file.descriptor < 0) return tsw_system_fail(path, error);
    reader.owns_descriptor = true;
    tsw_status status = start(&reader, out_reader, error);
    return status == TSW_OK ? TSW_OK : TSW_FAIL_IN(error, status, "%s", path);
}

void tsw_log_reader_destroy(tsw_log_reader *reader) {
    if (!reader) return;
    tsw_log_reader_release(reader);
    tsw_free(&reader->stream.allocator, reader);
}

const tsw_log_header *tsw_log_reader_header(const tsw_log_reader *reader) {
    return &reader->schema.header;
}
