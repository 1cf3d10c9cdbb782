// MLCompilerBridge's frames: an 8-byte little-endian length, then a request or an answer in
// bitstream or JSON form.
#ifndef TENSTOW_FORMATS_MLGO_FRAME_H
#define TENSTOW_FORMATS_MLGO_FRAME_H

#include "formats/mlgo/schema.h"
#include "formats/mlgo/stream.h"
#include "tenstow/log.h"

// The tensors of the last frame read. Set both regions' allocators; zero the rest.
typedef struct tsw_frame {
    const tsw_tensor *tensors;
    size_t count;
    tsw_schema schema; // A bitstream request's, kept for as long as its specs stay the same.
    tsw_region values; // Any other frame's.
} tsw_frame;

// `specs`, which may be NULL, gives types and shapes to the JSON values of those names.
tsw_status tsw_frame_read_request(tsw_frame *frame, tsw_protocol protocol, tsw_stream *stream,
                                  const tsw_log_header *specs, tsw_error *error);
// Also reads LLVM's answers, which have no length in front.
tsw_status tsw_frame_read_answer(tsw_frame *frame, tsw_protocol protocol, tsw_stream *stream,
                                 const tsw_spec *advice, tsw_error *error);
void tsw_frame_release(tsw_frame *frame);

// These two append a whole frame or nothing. Like the reader, the second also serves LLVM.
tsw_status tsw_frame_write_request(tsw_protocol protocol, const tsw_tensor *tensors, size_t count,
                                   tsw_bytes *out, tsw_error *error);
tsw_status tsw_frame_write_answer(tsw_protocol protocol, const tsw_tensor *advice, tsw_bytes *out,
                                  tsw_error *error);

#endif
