// Reading whole files.
#include "tenstow/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/error.h"
#include "base/names.h"
#include "system/pages.h"
#include "system/system.h"

tsw_status tsw_system_fail(const char *subject, tsw_error *error) {
    tsw_status status = errno == ENOMEM ? TSW_ERR_NO_MEMORY : TSW_ERR_IO;
    return TSW_FAIL(error, status, "%s: %s", subject, strerror(errno));
}

static tsw_status read_to_end(tsw_file *file, const char *path, tsw_error *error) {
    for (;;) {
        char chunk[1 << 16];
        ssize_t count = read(file->descriptor, chunk, sizeof chunk);
        if (count < 0 && errno == EINTR) continue;
        if (count < 0) return tsw_system_fail(path, error);
        if (count == 0) return TSW_OK;
        if (file->size + (size_t)count > TSW_MAX_PIPE_BYTES)
            return TSW_FAIL(error, TSW_ERR_LIMIT, "%s: more than %s from a pipe; save it as a file",
                            path, tsw_size_label(TSW_MAX_PIPE_BYTES).text);
        tsw_bytes_append(&file->piped, chunk, (size_t)count);
        TSW_TRY(tsw_bytes_status(&file->piped, error));
        file->data = file->piped.data;
        file->size = file->piped.size;
    }
}

static tsw_status load(tsw_file *file, const char *path, tsw_error *error) {
    struct stat info;
    if (fstat(file->descriptor, &info) != 0) return tsw_system_fail(path, error);
    if (!S_ISREG(info.st_mode) || info.st_size == 0) return read_to_end(file, path, error);
    if ((uint64_t)info.st_size > PTRDIFF_MAX)
        return TSW_FAIL(error, TSW_ERR_LIMIT, "%s: too large for this machine's addresses", path);
    void *data = tsw_pages_map(NULL, (size_t)info.st_size, file->descriptor, 0, false);
    if (!data) return tsw_system_fail(path, error);
    file->data = data;
    file->size = (size_t)info.st_size;
    return TSW_OK;
}

tsw_status tsw_file_open(tsw_file *file, const char *path, const tsw_allocator *allocator,
                         tsw_error *error) {
    *file = (tsw_file){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return tsw_system_fail(path, error);
    *file = (tsw_file){
        .data = "", .descriptor = descriptor, .piped.allocator = tsw_allocator_keep(allocator)};
    tsw_status status = load(file, path, error);
    if (status) tsw_file_close(file);
    return status;
}

void tsw_file_close(tsw_file *file) {
    if (!file->data) return;
    if (file->size && !file->piped.data) tsw_pages_release((void *)file->data, file->size);
    tsw_bytes_release(&file->piped);
    close(file->descriptor);
    *file = (tsw_file){0};
}

// Describes the file at `path` and returns "", or else describes its folder and returns its name.
// NULL if there is no such folder either.
static const char *locate(const char *path, struct stat *out_info) {
    if (stat(path, out_info) == 0) return "";
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    char folder[PATH_MAX];
    (void)snprintf(folder, sizeof folder, "%.*s.", (int)(name - path), path);
    return *name && stat(folder, out_info) == 0 ? name : NULL;
}

bool tsw_file_same(const char *a, const char *b) {
    struct stat first, second;
    const char *first_name = locate(a, &first), *second_name = locate(b, &second);
    return first_name && second_name && !strcmp(first_name, second_name) &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

tsw_status tsw_file_spare(const char *input, const char *output, tsw_error *error) {
    if (!tsw_file_same(input, output)) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_ARGUMENT,
                    "%s: writing it would replace the input; choose another name", output);
}

void tsw_file_name_escape(const char *name, tsw_bytes *out) {
    enum { LONGEST = 200 }; // Leaves room for the hash and an extension within NAME_MAX.
    size_t start = out->size;
    if (!*name) tsw_bytes_puts(out, "%");
    for (const char *c = name; *c; c++) {
        if (out->size - start >= LONGEST) {
            tsw_bytes_printf(out, "~%016" PRIx64, tsw_hash(name, strlen(name)));
            return;
        }
        bool plain = (*c >= '0' && *c <= '9') || ((*c | 32) >= 'a' && (*c | 32) <= 'z') ||
                     *c == '_' || (c != name && (*c == '-' || *c == '.'));
        tsw_bytes_printf(out, plain ? "%c" : "%%%02X", (unsigned char)*c);
    }
}
