#include "formats/mlgo/stream.h"

#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"

// Small enough to stay in the cache between the kernel's copy and ours.
enum { READ_BYTES = 64 << 10 };

// The buffer grows only as bytes arrive, so a length that lies costs nothing.
static tsw_status read_more(tsw_stream *stream, tsw_error *error) {
    stream->ended = false;
    if (stream->start) memmove(stream->buffer, tsw_stream_window(stream), stream->size);
    stream->start = 0;
    if (stream->size == stream->capacity) {
        stream->buffer = tsw_grow(&stream->allocator, stream->buffer, &stream->capacity,
                                  stream->size + READ_BYTES, 1);
        if (stream->size == stream->capacity) return tsw_no_memory(error);
    }
    size_t size = 0;
    TSW_TRY(stream->source.read(stream->source.context, stream->buffer + stream->size,
                                stream->capacity - stream->size, &size, error));
    stream->size += size;
    if (size) return TSW_OK;
    stream->ended = true;
    return TSW_FAIL(error, TSW_ERR_FORMAT, "cut short at byte %" PRIu64,
                    stream->offset + stream->size);
}

tsw_status tsw_stream_fill(tsw_stream *stream, size_t size, tsw_error *error) {
    while (stream->size < size) TSW_TRY(read_more(stream, error));
    return TSW_OK;
}

tsw_status tsw_stream_line(tsw_stream *stream, size_t *out_size, tsw_error *error) {
    size_t seen = 0;
    while (seen < TSW_MAX_SPEC_TEXT_BYTES) {
        TSW_TRY(tsw_stream_fill(stream, seen + 1, error));
        const char *window = tsw_stream_window(stream);
        size_t size = TSW_MIN(stream->size, TSW_MAX_SPEC_TEXT_BYTES);
        const char *newline = memchr(window + seen, '\n', size - seen);
        if (newline) {
            *out_size = (size_t)(newline - window) + 1;
            return TSW_OK;
        }
        seen = size;
    }
    return TSW_FAIL(error, TSW_ERR_LIMIT, "a line is longer than the limit of %s bytes",
                    TSW_COUNT(TSW_MAX_SPEC_TEXT_BYTES));
}

void tsw_stream_release(tsw_stream *stream) { tsw_free(&stream->allocator, stream->buffer); }
