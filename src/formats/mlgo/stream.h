// A window on a source. Callers look at a whole record and only then consume it, so whatever fails
// can be tried again.
#ifndef TENSTOW_FORMATS_MLGO_STREAM_H
#define TENSTOW_FORMATS_MLGO_STREAM_H

#include "tenstow/log.h"

// Set `source` and `allocator`; zero the rest.
typedef struct tsw_stream {
    tsw_source source;
    tsw_allocator allocator;
    char *buffer;
    size_t capacity;
    size_t start, size; // Of the window, within the buffer.
    uint64_t offset;    // Of the window, within the source.
    bool ended;         // The last read found the end.
} tsw_stream;

// Makes the window at least `size` bytes, and may move it. Fails if the source ends first.
tsw_status tsw_stream_fill(tsw_stream *stream, size_t size, tsw_error *error);
// Fills the window up to a newline. The size counts it.
tsw_status tsw_stream_line(tsw_stream *stream, size_t *out_size, tsw_error *error);
void tsw_stream_release(tsw_stream *stream);

static inline const char *tsw_stream_window(const tsw_stream *stream) {
    return stream->buffer + stream->start;
}

static inline void tsw_stream_consume(tsw_stream *stream, size_t size) {
    stream->start += size;
    stream->size -= size;
    stream->offset += size;
}

// After a failure: whether it was only that the source ended between two records.
static inline bool tsw_stream_exhausted(const tsw_stream *stream) {
    return stream->ended && stream->size == 0;
}

#endif
