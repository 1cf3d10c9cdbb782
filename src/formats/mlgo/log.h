// The log reader's state, which the export and the channel's host also use.
#ifndef TENSTOW_FORMATS_MLGO_LOG_H
#define TENSTOW_FORMATS_MLGO_LOG_H

#include "formats/mlgo/schema.h"
#include "formats/mlgo/stream.h"

struct tsw_log_reader {
    tsw_stream stream;
    tsw_schema schema;
    tsw_bytes context;
    tsw_file file; // Its descriptor is -1 for a caller's source.
    bool owns_descriptor;
    uint64_t position; // In the file.
};

// Prepares a reader whose first record is TSW_LOG_HEADER, and reads nothing.
void tsw_log_reader_init(tsw_log_reader *reader, tsw_source source, const tsw_allocator *allocator);
void tsw_log_reader_release(tsw_log_reader *reader);

#endif
