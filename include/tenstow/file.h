// Whole files in and out. Not part of the core.
#ifndef TENSTOW_FILE_H
#define TENSTOW_FILE_H

#include "tenstow/allocator.h"

// The most that is read from a pipe or a terminal. Regular files are mapped and have no limit.
#define TSW_MAX_PIPE_BYTES (128u << 20)

TSW_BEGIN_DECLS

// A file's bytes, read-only, with no NUL after them.
typedef struct tsw_file {
    const void *data; // Never NULL while open.
    size_t size;
    int descriptor;  // Stays open until tsw_file_close.
    tsw_bytes piped; // Private.
} tsw_file;

// Maps a regular file, and reads any other to its end. Messages start with the path.
TSW_API tsw_status tsw_file_open(tsw_file *file, const char *path, const tsw_allocator *allocator,
                                 tsw_error *error);
TSW_API void tsw_file_close(tsw_file *file); // Accepts an all-zero file.

// A file being written, which appears at its path whole or not at all, even if the process is
// killed. A path that is a device or a pipe is written directly.
typedef struct tsw_output tsw_output;

TSW_API tsw_status tsw_output_create(const char *path, const tsw_allocator *allocator,
                                     tsw_output **out_output, tsw_error *error);
TSW_API tsw_status tsw_output_write(tsw_output *output, const void *data, size_t size,
                                    tsw_error *error);
// Overwrites bytes that were written before, such as a header's count.
TSW_API tsw_status tsw_output_patch(tsw_output *output, uint64_t offset, const void *data,
                                    size_t size, tsw_error *error);
// Puts the file in place. To write several or none, write them all before committing the first.
TSW_API tsw_status tsw_output_commit(tsw_output *output, tsw_error *error);
TSW_API void tsw_output_destroy(tsw_output *output); // Discards unless committed. Accepts NULL.

// Creates, writes and commits.
TSW_API tsw_status tsw_file_save(const char *path, const void *data, size_t size, tsw_error *error);

// Whether two paths lead to one file, or would once it is written.
TSW_API bool tsw_file_same(const char *a, const char *b);
// TSW_ERR_ARGUMENT if writing `output` would replace `input`.
TSW_API tsw_status tsw_file_spare(const char *input, const char *output, tsw_error *error);

// Appends a tensor's name as one file name: every byte but letters, digits, "_", and "-" or "."
// after the first, becomes %XX. Different names stay different; one too long ends in its hash.
TSW_API void tsw_file_name_escape(const char *name, tsw_bytes *out);

TSW_END_DECLS
#endif
