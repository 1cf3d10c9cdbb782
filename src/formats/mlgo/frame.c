#include "formats/mlgo/frame.h"

#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "base/error.h"
#include "formats/mlgo/values.h"

enum { LENGTH_BYTES = 8 };

static tsw_status check_length(tsw_protocol protocol, uint64_t length, tsw_error *error) {
    uint64_t limit = protocol == TSW_PROTOCOL_JSON ? TSW_MAX_SPEC_TEXT_BYTES : TSW_MAX_RECORD_BYTES;
    if (length <= limit) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_LIMIT, "a frame of %s bytes is past the limit of %s",
                    TSW_COUNT(length), TSW_COUNT(limit));
}

// Fills the window with a whole frame. The size is its body's.
static tsw_status fill_frame(tsw_stream *stream, tsw_protocol protocol, size_t *out_size,
                             tsw_error *error) {
    TSW_TRY(tsw_stream_fill(stream, LENGTH_BYTES, error));
    uint64_t length = 0;
    for (int i = LENGTH_BYTES; i--;) length = length << 8 | (uint8_t)tsw_stream_window(stream)[i];
    TSW_TRY(check_length(protocol, length, error));
    *out_size = (size_t)length;
    return tsw_stream_fill(stream, LENGTH_BYTES + *out_size, error);
}

static tsw_status read_bitstream(tsw_frame *frame, const char *body, size_t size,
                                 tsw_error *error) {
    const char *newline = memchr(body, '\n', size);
    if (!newline) return TSW_FAIL(error, TSW_ERR_FORMAT, "the request has no line of specs");
    size_t line_size = (size_t)(newline - body) + 1;
    if (!tsw_schema_has_line(&frame->schema, body, line_size))
        TSW_TRY(tsw_schema_read(&frame->schema, body, line_size, error));
    const tsw_packed *packed = &frame->schema.features;
    if (size - line_size != packed->bytes + 1)
        return TSW_FAIL(error, TSW_ERR_FORMAT,
                        "the specs call for %s bytes and a newline, but %s bytes follow them",
                        TSW_COUNT(packed->bytes), TSW_COUNT(size - line_size));
    frame->tensors = packed->tensors;
    frame->count = packed->count;
    return tsw_packed_read(packed, newline + 1, error);
}

static const tsw_spec *find_feature(const tsw_log_header *specs, const char *name) {
    for (size_t i = 0; specs && i < specs->feature_count; i++)
        if (strcmp(specs->features[i].name, name) == 0) return &specs->features[i];
    return NULL;
}

static tsw_status read_object(tsw_frame *frame, json_t *object, const tsw_log_header *specs,
                              tsw_error *error) {
    if (!json_is_object(object))
        return TSW_FAIL(error, TSW_ERR_FORMAT, "a request is an object of names and values");
    tsw_tensor *tensors =
        tsw_region_alloc(&frame->values, json_object_size(object), sizeof *tensors);
    if (!tensors) return tsw_no_memory(error);
    frame->tensors = tensors;
    frame->count = json_object_size(object);
    const char *name;
    json_t *value;
    json_object_foreach(object, name, value) {
        const tsw_spec *spec = find_feature(specs, name);
        TSW_TRY(tsw_values_read(value, name, spec, &frame->values, tensors++, error));
    }
    return TSW_OK;
}

tsw_status tsw_frame_read_request(tsw_frame *frame, tsw_protocol protocol, tsw_stream *stream,
                                  const tsw_log_header *specs, tsw_error *error) {
    size_t size;
    TSW_TRY(fill_frame(stream, protocol, &size, error));
    const char *body = tsw_stream_window(stream) + LENGTH_BYTES;
    if (protocol == TSW_PROTOCOL_BITSTREAM) {
        TSW_TRY(read_bitstream(frame, body, size, error));
    } else {
        json_t *object;
        TSW_TRY(tsw_mlgo_load(body, size, &object, error));
        tsw_region_release(&frame->values);
        tsw_status status = read_object(frame, object, specs, error);
        json_decref(object);
        TSW_TRY(status);
    }
    tsw_stream_consume(stream, LENGTH_BYTES + size);
    return TSW_OK;
}

static tsw_status read_raw_answer(const char *body, size_t size, const tsw_spec *advice,
                                  tsw_region *region, tsw_tensor *out_tensor, tsw_error *error) {
    size_t element_bytes = tsw_dtype_bits(advice->dtype) / 8;
    if (!element_bytes || size % element_bytes)
        return TSW_FAIL(error, TSW_ERR_MISMATCH, "an answer of %s bytes is not made of %s values",
                        TSW_COUNT(size), tsw_dtype_name(advice->dtype));
    TSW_TRY(tsw_values_allocate(advice, size / element_bytes, region, out_tensor, error));
    if (size) memcpy(tsw_span_address(out_tensor->storage), body, size);
    return TSW_OK;
}

static tsw_status read_json_answer(const char *body, size_t size, const tsw_spec *advice,
                                   tsw_region *region, tsw_tensor *out_tensor, tsw_error *error) {
    json_t *object;
    TSW_TRY(tsw_mlgo_load(body, size, &object, error));
    const json_t *value = json_object_get(object, "out");
    tsw_status status = value ? tsw_values_read(value, "out", advice, region, out_tensor, error)
                              : TSW_FAIL(error, TSW_ERR_FORMAT, "the answer has no \"out\"");
    json_decref(object);
    return status;
}

tsw_status tsw_frame_read_answer(tsw_frame *frame, tsw_protocol protocol, tsw_stream *stream,
                                 const tsw_spec *advice, tsw_error *error) {
    size_t size, start = protocol == TSW_PROTOCOL_LLVM ? 0 : LENGTH_BYTES;
    if (start) {
        TSW_TRY(fill_frame(stream, protocol, &size, error));
    } else {
        uint64_t bytes;
        TSW_TRY(tsw_spec_bytes(advice, &bytes, error));
        size = (size_t)bytes;
        TSW_TRY(tsw_stream_fill(stream, size, error));
    }
    tsw_region_release(&frame->values);
    tsw_tensor *tensor = tsw_region_alloc(&frame->values, 1, sizeof *tensor);
    if (!tensor) return tsw_no_memory(error);
    const char *body = start + size ? tsw_stream_window(stream) + start : "";
    TSW_TRY((protocol == TSW_PROTOCOL_JSON ? read_json_answer : read_raw_answer)(
        body, size, advice, &frame->values, tensor, error));
    frame->tensors = tensor;
    frame->count = 1;
    tsw_stream_consume(stream, start + size);
    return TSW_OK;
}

void tsw_frame_release(tsw_frame *frame) {
    tsw_schema_release(&frame->schema);
    tsw_region_release(&frame->values);
}

static tsw_status write_bitstream(const tsw_tensor *tensors, size_t count, tsw_bytes *out,
                                  tsw_error *error) {
    tsw_spec *specs = TSW_NEW(&out->allocator, tsw_spec, count);
    if (!specs) return tsw_no_memory(error);
    for (size_t i = 0; i < count; i++) {
        tsw_dtype dtype = tensors[i].dtype == TSW_BOOL ? TSW_U8 : tensors[i].dtype;
        specs[i] = tsw_spec_make(tensors[i].name, dtype, tensors[i].shape);
        specs[i].port = TSW_BRIDGE_PORT;
    }
    tsw_status status = tsw_schema_write(&(tsw_log_header){specs, count, NULL, NULL}, out, error);
    tsw_free(&out->allocator, specs);
    if (status == TSW_OK) status = tsw_packed_write(tensors, count, out, error);
    tsw_bytes_puts(out, "\n");
    return status;
}

static tsw_status write_object(const tsw_tensor *tensors, size_t count, tsw_bytes *out,
                               tsw_error *error) {
    tsw_bytes_puts(out, "{");
    for (size_t i = 0; i < count; i++) {
        if (i) tsw_bytes_puts(out, ",");
        TSW_TRY(tsw_mlgo_quote(tensors[i].name, strlen(tensors[i].name), out, error));
        tsw_bytes_puts(out, ":");
        tsw_status status = tsw_values_write(&tensors[i], out, error);
        if (status != TSW_OK) return TSW_FAIL_IN(error, status, "\"%s\"", tensors[i].name);
    }
    tsw_bytes_puts(out, "}");
    return TSW_OK;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const tsw_tensor *)a)->name, ((const tsw_tensor *)b)->name);
}

// LLVM's JSON objects come out sorted by name.
static tsw_status write_request(tsw_protocol protocol, const tsw_tensor *tensors, size_t count,
                                tsw_tensor *sorted, tsw_bytes *out, tsw_error *error) {
    for (size_t i = 0; i < count; i++) {
        if (!tensors[i].name)
            return TSW_FAIL(error, TSW_ERR_ARGUMENT, "tensor %zu has no name", i + 1);
        sorted[i] = tsw_tensor_borrow(&tensors[i]);
    }
    qsort(sorted, count, sizeof *sorted, by_name);
    for (size_t i = 1; i < count; i++)
        if (by_name(&sorted[i - 1], &sorted[i]) == 0)
            return TSW_FAIL(error, TSW_ERR_ARGUMENT, "two tensors are named \"%s\"",
                            sorted[i].name);
    return protocol == TSW_PROTOCOL_JSON ? write_object(sorted, count, out, error)
                                         : write_bitstream(tensors, count, out, error);
}

// Fills in the length that was left open at `start`.
static tsw_status close_frame(tsw_status status, tsw_protocol protocol, tsw_bytes *out,
                              size_t start, tsw_error *error) {
    if (status == TSW_OK && !out->failed && protocol != TSW_PROTOCOL_LLVM) {
        uint64_t length = out->size - start - LENGTH_BYTES;
        for (int i = 0; i < LENGTH_BYTES; i++) out->data[start + i] = (char)(length >> 8 * i);
        status = check_length(protocol, length, error);
    }
    return tsw_mlgo_finish(status, out, start, error);
}

tsw_status tsw_frame_write_request(tsw_protocol protocol, const tsw_tensor *tensors, size_t count,
                                   tsw_bytes *out, tsw_error *error) {
    size_t start = out->size;
    tsw_tensor *sorted = TSW_NEW(&out->allocator, tsw_tensor, count);
    if (!sorted) return tsw_no_memory(error);
    tsw_bytes_extend(out, LENGTH_BYTES);
    tsw_status status = write_request(protocol, tensors, count, sorted, out, error);
    tsw_free(&out->allocator, sorted);
    return close_frame(status, protocol, out, start, error);
}

tsw_status tsw_frame_write_answer(tsw_protocol protocol, const tsw_tensor *advice, tsw_bytes *out,
                                  tsw_error *error) {
    size_t start = out->size;
    if (protocol != TSW_PROTOCOL_LLVM) tsw_bytes_extend(out, LENGTH_BYTES);
    tsw_tensor named = tsw_tensor_borrow(advice);
    named.name = "out";
    tsw_status status = protocol == TSW_PROTOCOL_JSON ? write_object(&named, 1, out, error)
                                                      : tsw_packed_write(advice, 1, out, error);
    return close_frame(status, protocol, out, start, error);
}
