// LLVM's training logs, read and written a record at a time.
#ifndef TENSTOW_LOG_H
#define TENSTOW_LOG_H

#include "tenstow/file.h"
#include "tenstow/spec_json.h"
#include "tenstow/tensor.h"

// The most that one observation, score or advice may hold. A log may be of any length.
#define TSW_MAX_RECORD_BYTES (64u << 20)

// The port that MLCompilerBridge gives every spec.
#define TSW_BRIDGE_PORT 6020

TSW_BEGIN_DECLS

// The forms in which observations and advice travel between a compiler and a model.
typedef uint32_t tsw_protocol;
enum {
    TSW_PROTOCOL_LLVM = 0,      // LLVM's interactive channel: a log one way, raw advice the other.
    TSW_PROTOCOL_BITSTREAM = 1, // MLCompilerBridge's pipe, with specs in every request.
    // MLCompilerBridge's pipe in JSON, which has no types and one dimension. Values arrive as bool,
    // int64 or float64 unless a spec says otherwise. Text is uint8, and uint8 is sent as text.
    TSW_PROTOCOL_JSON = 2,
};

// A log's first line. The features have different names.
typedef struct tsw_log_header {
    const tsw_spec *features;
    size_t feature_count;
    const tsw_spec *score;  // May be NULL.
    const tsw_spec *advice; // May be NULL. A log holds no values for it.
} tsw_log_header;

typedef uint32_t tsw_log_kind;
enum {
    TSW_LOG_END = 0,
    TSW_LOG_CONTEXT = 1,     // What follows belongs to another function or module.
    TSW_LOG_OBSERVATION = 2, // The tensors are the features.
    TSW_LOG_OUTCOME = 3,     // The one tensor is the score of observation `number`.
    TSW_LOG_HEADER = 4,      // The same header again: two logs were joined.
    TSW_LOG_CUT_SHORT = 5,   // Comes with TSW_ERR_FORMAT: the log ends inside this record.
};

// Borrowed until the next record. The tensors are aligned, and each keeps one address for as long
// as the reader lives, so they need to be bound only once.
typedef struct tsw_log_record {
    tsw_log_kind kind;
    uint64_t offset;     // Of its first byte.
    const char *context; // "" before the first.
    uint64_t number;     // Counts within the context.
    const tsw_tensor *tensors;
    size_t tensor_count;
} tsw_log_record;

// Where bytes come from, such as a decompressor.
typedef struct tsw_source {
    // Waits for at least one byte. A size of zero means the end.
    tsw_status (*read)(void *context, void *data, size_t capacity, size_t *out_size,
                       tsw_error *error);
    void *context;
} tsw_source;

// Its memory depends on the longest record, never on their number.
typedef struct tsw_log_reader tsw_log_reader;

// These three read the header. A path may be a pipe. `file` and the source's context are borrowed;
// a mapped file is read through its descriptor, so that none of it stays resident.
TSW_API tsw_status tsw_log_reader_open(const char *path, const tsw_allocator *allocator,
                                       tsw_log_reader **out_reader, tsw_error *error);
TSW_API tsw_status tsw_log_reader_from_file(const tsw_file *file, const tsw_allocator *allocator,
                                            tsw_log_reader **out_reader, tsw_error *error);
TSW_API tsw_status tsw_log_reader_create(tsw_source source, const tsw_allocator *allocator,
                                         tsw_log_reader **out_reader, tsw_error *error);
TSW_API void tsw_log_reader_destroy(tsw_log_reader *reader); // Accepts NULL.

TSW_API const tsw_log_header *tsw_log_reader_header(const tsw_log_reader *reader); // Borrowed.

// A call that fails consumes nothing, so one on a log that is still growing can be repeated.
TSW_API tsw_status tsw_log_read(tsw_log_reader *reader, tsw_log_record *out_record,
                                tsw_error *error);

typedef struct tsw_log_counts {
    uint64_t contexts; // Each switch counts.
    uint64_t observations;
    uint64_t outcomes;
    uint64_t bytes; // Up to the end of the last complete record.
    bool cut_short; // Comes with TSW_ERR_FORMAT. The complete records were counted and exported.
} tsw_log_counts;

// Reads the remaining records. Unless `export_directory` is NULL, each feature and the score go
// there as NAME.npy with a row for each observation, and contexts.jsonl says whose rows they are.
// After any failure but a log cut short, nothing is written.
TSW_API tsw_status tsw_log_scan(tsw_log_reader *reader, const char *export_directory,
                                tsw_log_counts *out_counts, tsw_error *error);

// Appends what LLVM's own logger would write, numbering the observations of each context.
typedef struct tsw_log_writer tsw_log_writer;

// Appends the header to `out`, which is borrowed. To stream, save its bytes and set its size to
// zero between any two calls. A call that fails appends nothing.
TSW_API tsw_status tsw_log_writer_create(const tsw_log_header *header, tsw_bytes *out,
                                         const tsw_allocator *allocator,
                                         tsw_log_writer **out_writer, tsw_error *error);
TSW_API void tsw_log_writer_destroy(tsw_log_writer *writer); // Accepts NULL.

TSW_API tsw_status tsw_log_write_context(tsw_log_writer *writer, const char *name,
                                         tsw_error *error);
// Host tensors, in the header's order and with its types and shapes.
TSW_API tsw_status tsw_log_write_observation(tsw_log_writer *writer, const tsw_tensor *features,
                                             size_t count, tsw_error *error);
// The score of this context's latest observation.
TSW_API tsw_status tsw_log_write_outcome(tsw_log_writer *writer, const tsw_tensor *score,
                                         tsw_error *error);

TSW_END_DECLS
#endif
