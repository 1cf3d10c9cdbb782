// What kind of file some bytes are.
#ifndef TENSTOW_FORMAT_H
#define TENSTOW_FORMAT_H

#include "tenstow/status.h"

TSW_BEGIN_DECLS

typedef uint32_t tsw_format;
enum {
    TSW_FORMAT_CSV = 1, // Any other text.
    TSW_FORMAT_JSON = 2,
    TSW_FORMAT_LOG = 3, // An LLVM training log.
    TSW_FORMAT_NPY = 4,
    TSW_FORMAT_TFLITE = 5, // Or Circle.
    TSW_FORMAT_ONNX = 6,   // Any other binary data: ONNX has no signature.
};

// Judges by the first bytes, and refuses by name what people save by mistake: an empty file, a Git
// LFS pointer, a web page, an archive.
TSW_API tsw_status tsw_format_detect(const void *data, size_t size, tsw_format *out_format,
                                     tsw_error *error);

// Fails unless the bytes are of format `expected`, saying what they are instead.
TSW_API tsw_status tsw_format_expect(const void *data, size_t size, tsw_format expected,
                                     tsw_error *error);

TSW_API const char *tsw_format_name(tsw_format format); // "an ONNX model", "a CSV table", ...

TSW_END_DECLS
#endif
