// ONNX models: the reader, and a copy of a model that leaves the weights behind.
#ifndef TENSTOW_ONNX_H
#define TENSTOW_ONNX_H

#include "tenstow/onnx_reader.h"

TSW_BEGIN_DECLS

// The folder that an engine must be told a stub's external data is in.
#define TSW_ONNX_STUB_FOLDER "/"
// The output that `last_logits` cuts.
#define TSW_ONNX_LOGITS "logits"

// A small copy of a model. Its large constants are external data that points into the model's own
// file, and the external data that it had points to the same bytes as before. Tensors that ONNX
// Runtime cannot take from a file, such as the sizes of a Split, are copied into it.
typedef struct tsw_onnx_stub {
    tsw_bytes model;
    // The files that it points into, as absolute paths without symbolic links. A location in
    // `model` is such a path without its first "/".
    const char *const *files;
    uint32_t file_count;
} tsw_onnx_stub;

// Zero means the default in every field.
typedef struct tsw_onnx_stub_options {
    uint32_t struct_size;
    uint32_t min_bytes; // Smaller constants are copied into the stub. Default: 16 KiB.
    // Also copy constants whose offset is no multiple of their element's size, for processors
    // that cannot load those.
    bool aligned_only;
    // Have a decoder compute its output "logits" for the last position alone, where the graph
    // shows how.
    bool last_logits;
    // Also copy the constants of subgraphs, from other files too. ONNX Runtime can
    // be handed only the main graph's external data in memory.
    bool inline_nested;
} tsw_onnx_stub_options;

// `path` is where the model was read from. If that is not a regular file, nothing can point into
// it. External data must be long enough, and lie in the folder of `path` or of the file that
// `path` links to, as in Hugging Face's cache: anything else is refused.
TSW_API tsw_status tsw_onnx_stub_create(const tsw_onnx *onnx, const char *path,
                                        const tsw_onnx_stub_options *options,
                                        tsw_onnx_stub **out_stub, tsw_error *error);
TSW_API void tsw_onnx_stub_destroy(tsw_onnx_stub *stub); // Accepts NULL.

TSW_SIZED(tsw_onnx_stub_create, tsw_onnx_stub_options,
          (const tsw_onnx *onnx, const char *path, const tsw_onnx_stub_options *options,
           tsw_onnx_stub **out_stub, tsw_error *error),
          (onnx, path, options, out_stub, error))
#define tsw_onnx_stub_create tsw_onnx_stub_create_sized

TSW_END_DECLS
#endif
