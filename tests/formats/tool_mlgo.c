// tool_mlgo FORM FILE: reads a spec, list, log, bitstream or json, and writes it back to stdout.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/error.h"
#include "formats/mlgo/frame.h"

static tsw_status copy_spec(const tsw_file *file, tsw_bytes *out, tsw_error *error) {
    tsw_spec *spec;
    TSW_TRY(tsw_spec_read_json(file->data, file->size, NULL, &spec, error));
    uint64_t count = 0;
    tsw_status status = tsw_spec_write_json(spec, out, error);
    if (status == TSW_OK) status = tsw_spec_element_count(spec, &count, error);
    tsw_bytes_printf(out, " count=%" PRIu64, count);
    tsw_spec_destroy(spec);
    return status;
}

static tsw_status copy_list(const tsw_file *file, tsw_bytes *out, tsw_error *error) {
    tsw_spec_list *list;
    TSW_TRY(tsw_spec_list_read_json(file->data, file->size, NULL, &list, error));
    tsw_status status = tsw_spec_list_write_json(list, out, error);
    tsw_spec_list_destroy(list);
    return status;
}

static tsw_status copy_records(tsw_log_reader *reader, tsw_log_writer *writer, tsw_error *error) {
    for (tsw_log_record record;;) {
        TSW_TRY(tsw_log_read(reader, &record, error));
        if (record.kind == TSW_LOG_END) return TSW_OK;
        if (record.kind == TSW_LOG_CONTEXT)
            TSW_TRY(tsw_log_write_context(writer, record.context, error));
        if (record.kind == TSW_LOG_OBSERVATION)
            TSW_TRY(tsw_log_write_observation(writer, record.tensors, record.tensor_count, error));
        if (record.kind == TSW_LOG_OUTCOME)
            TSW_TRY(tsw_log_write_outcome(writer, record.tensors, error));
    }
}

static tsw_status copy_log(const char *path, tsw_bytes *out, tsw_error *error) {
    tsw_log_reader *reader;
    TSW_TRY(tsw_log_reader_open(path, NULL, &reader, error));
    tsw_log_writer *writer;
    tsw_status status =
        tsw_log_writer_create(tsw_log_reader_header(reader), out, NULL, &writer, error);
    if (status == TSW_OK) status = copy_records(reader, writer, error);
    tsw_log_writer_destroy(writer);
    tsw_log_reader_destroy(reader);
    return status;
}

static tsw_status read_descriptor(void *descriptor, void *data, size_t capacity, size_t *out_size,
                                  tsw_error *error) {
    ssize_t size = read(*(int *)descriptor, data, capacity);
    *out_size = (size_t)size;
    return size < 0 ? TSW_FAIL(error, TSW_ERR_IO, "cannot read") : TSW_OK;
}

// The tensors go to stderr as text.
static tsw_status copy_frame(tsw_file *file, tsw_protocol protocol, tsw_bytes *out,
                             tsw_error *error) {
    tsw_stream stream = {.source = {read_descriptor, &file->descriptor}};
    tsw_frame frame = {0};
    tsw_status status = tsw_frame_read_request(&frame, protocol, &stream, NULL, error);
    for (size_t i = 0; status == TSW_OK && i < frame.count; i++) {
        tsw_bytes text = {0};
        status = tsw_tensor_format(&frame.tensors[i], &text, error);
        if (status == TSW_OK) (void)fprintf(stderr, "%s\n", text.data);
        tsw_bytes_release(&text);
    }
    if (status == TSW_OK)
        status = tsw_frame_write_request(protocol, frame.tensors, frame.count, out, error);
    tsw_frame_release(&frame);
    tsw_stream_release(&stream);
    return status;
}

static tsw_status copy(const char *form, const char *path, tsw_bytes *out, tsw_error *error) {
    if (!strcmp(form, "log")) return copy_log(path, out, error);
    tsw_file file;
    TSW_TRY(tsw_file_open(&file, path, NULL, error));
    tsw_protocol protocol = strcmp(form, "json") ? TSW_PROTOCOL_BITSTREAM : TSW_PROTOCOL_JSON;
    tsw_status status = !strcmp(form, "spec")   ? copy_spec(&file, out, error)
                        : !strcmp(form, "list") ? copy_list(&file, out, error)
                                                : copy_frame(&file, protocol, out, error);
    tsw_file_close(&file);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 3) return 3;
    tsw_bytes out = {0};
    tsw_error error;
    tsw_status status = copy(argv[1], argv[2], &out, &error);
    if (out.size) (void)fwrite(out.data, 1, out.size, stdout);
    if (status != TSW_OK) (void)fprintf(stderr, "%s\n", error.message);
    tsw_bytes_release(&out);
    return status == TSW_OK ? 0 : 2;
}
