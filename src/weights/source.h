// A model as its user gave it: its graph, and where its large weights lie.
//
// The file is read, and not mapped, so that whoever overwrites it cannot end the process. Only the
// graph is read at first, into an image of the file whose other pages are never touched.
#ifndef TENSTOW_WEIGHTS_SOURCE_H
#define TENSTOW_WEIGHTS_SOURCE_H

#include <sys/stat.h>

#include "formats/onnx/folder.h"
#include "tenstow/file.h"
#include "weights/digest.h"

// A constant that the graph does not hold.
typedef struct tsw_source_weight {
    uint32_t id;   // Of its tensor.
    uint32_t file; // Its id in `files`, or TSW_NO_ID for the model's own bytes.
    uint64_t offset, bytes;
} tsw_source_weight;

typedef TSW_ARRAY(tsw_source_weight) tsw_source_weights;

typedef struct tsw_model_source {
    tsw_allocator allocator;
    const char *path; // Borrowed. NULL for a model in memory.
    int descriptor;   // -1 unless the model is a regular file.
    struct stat opened;
    tsw_file piped;
    const char *image; // Pages of ours if there is a descriptor. Otherwise the whole model.
    size_t size;
    tsw_onnx *onnx;
    onnx_folder folder;
    tsw_source_weights weights;
    tsw_names files;                       // The paths of the external files,
    TSW_ARRAY(struct stat) files_as_found; // and each one as it was first seen.
} tsw_model_source;

// These leave nothing to close if they fail. The first's messages start with the path.
tsw_status tsw_source_open(tsw_model_source *source, const char *path,
                           const tsw_allocator *allocator, tsw_error *error);
tsw_status tsw_source_borrow(tsw_model_source *source, const void *data, size_t size,
                             const tsw_allocator *allocator, tsw_error *error);
void tsw_source_close(tsw_model_source *source);

// For a regular file: frees all that was read of it, and reads it again, without any edits.
void tsw_source_forget(tsw_model_source *source);
tsw_status tsw_source_reread(tsw_model_source *source, tsw_error *error);

// Fills `weights`, and brings the smaller external constants into the graph.
tsw_status tsw_source_find_weights(tsw_model_source *source, tsw_error *error);

tsw_status tsw_source_read(const tsw_model_source *source, const tsw_source_weight *weight,
                           uint64_t from, void *out_data, size_t size, tsw_error *error);

typedef struct tsw_source_mapping {
    char *data;
    size_t size;
} tsw_source_mapping;

// The whole file that `weight` is in. Give it to tsw_pages_release. Until then a process that
// opens the file to write waits, if the system lets us ask for that. The mapping stays empty if a
// process has the file open to write already.
tsw_status tsw_source_map(const tsw_model_source *source, const tsw_source_weight *weight,
                          tsw_source_mapping *out_mapping, tsw_error *error);

// Of the model's file and its weights in others. Fails if any has changed.
tsw_status tsw_source_digest(const tsw_model_source *source, tsw_digest *out_digest,
                             tsw_error *error);

// Fails if one of its files has been written to since it was first seen.
tsw_status tsw_source_check_unchanged(const tsw_model_source *source, tsw_error *error);
tsw_status tsw_source_fail_changed(tsw_error *error);

#endif
