// A header line, and the tensors that the raw bytes after it unpack into. Logs and bitstream
// requests both have one.
#ifndef TENSTOW_FORMATS_MLGO_SCHEMA_H
#define TENSTOW_FORMATS_MLGO_SCHEMA_H

#include "base/alloc.h"
#include "tenstow/log.h"

// Tensors that follow one another in a record, unpadded. Here each is aligned.
typedef struct tsw_packed {
    tsw_tensor *tensors;
    size_t count;
    size_t bytes;
    // Neighbours that need no padding between them are copied at once.
    struct tsw_packed_run {
        char *to;
        size_t bytes;
    } * runs;
    size_t run_count;
} tsw_packed;

// Set `region.allocator`; zero the rest.
typedef struct tsw_schema {
    tsw_region region;
    const char *line; // With its newline. NULL until one has been read.
    size_t line_size;
    tsw_log_header header;
    tsw_packed features, score;
} tsw_schema;

// Replaces the schema. After a failure it is empty.
tsw_status tsw_schema_read(tsw_schema *schema, const char *line, size_t size, tsw_error *error);
bool tsw_schema_has_line(const tsw_schema *schema, const char *line, size_t size);
void tsw_schema_release(tsw_schema *schema);

// `raw` holds `packed->bytes` and one more, which must be a newline.
tsw_status tsw_packed_read(const tsw_packed *packed, const char *raw, tsw_error *error);

// Appends a header line.
tsw_status tsw_schema_write(const tsw_log_header *header, tsw_bytes *out, tsw_error *error);
// Appends the elements of host tensors, unpadded.
tsw_status tsw_packed_write(const tsw_tensor *tensors, size_t count, tsw_bytes *out,
                            tsw_error *error);

#endif
