// The files that a model's external data may be in.
//
// A location is the model's word, so it is not trusted. It must lead to a regular file in the
// folder of the model's path, or of the file that this path links to, as in Hugging Face's cache.
#ifndef TENSTOW_FORMATS_ONNX_FOLDER_H
#define TENSTOW_FORMATS_ONNX_FOLDER_H

#include <limits.h>

#include "formats/onnx/constants.h"

typedef struct onnx_data_file {
    const char *path; // Absolute, without symbolic links.
    uint64_t size;
} onnx_data_file;

typedef struct onnx_folder {
    char model[PATH_MAX]; // The model's real path, or "" if it is not a regular file.
    char path[PATH_MAX];  // The real path of the folder that the caller named, with a last "/".
    tsw_names locations;
    TSW_ARRAY(onnx_data_file) files; // By location, each resolved once. Two may be one file.
} onnx_folder;

// `path` is where a model of `model_bytes` was read from, or NULL. With no regular file there, this
// succeeds and all external data is refused. A failure leaves nothing to close.
tsw_status tsw_onnx_folder_open(onnx_folder *folder, const char *path, uint64_t model_bytes,
                                const tsw_allocator *allocator, tsw_error *error);
void tsw_onnx_folder_close(onnx_folder *folder);

// The file of a constant that is ONNX_IN_FILE, once it is known to be allowed and long enough.
// `*out_path` lasts until the folder is closed. A message names the tensor and its location.
tsw_status tsw_onnx_folder_find(onnx_folder *folder, const onnx_constant *constant,
                                const char **out_path, tsw_error *error);

#endif
