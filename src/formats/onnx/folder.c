#include "formats/onnx/folder.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/arith.h"
#include "base/error.h"

static size_t folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash - path) + 1 : 0;
}

tsw_status tsw_onnx_folder_open(onnx_folder *folder, const char *path, uint64_t model_bytes,
                                const tsw_allocator *allocator, tsw_error *error) {
    *folder = (onnx_folder){.locations.region.allocator = tsw_allocator_keep(allocator)};
    struct stat file;
    if (!path || !realpath(path, folder->model) || stat(folder->model, &file) ||
        !S_ISREG(file.st_mode)) {
        folder->model[0] = 0;
        return TSW_OK;
    }
    if ((uint64_t)file.st_size != model_bytes)
        return TSW_FAIL(error, TSW_ERR_IO, "the file changed while it was being read");
    char named[PATH_MAX], real[PATH_MAX];
    (void)snprintf(named, sizeof named, "%.*s.", (int)folder_length(path), path);
    if (!realpath(named, real) ||
        snprintf(folder->path, sizeof folder->path, "%s%s", real, real[1] ? "/" : "") >= PATH_MAX)
        return TSW_FAIL(error, TSW_ERR_IO, "cannot resolve the model's folder");
    return TSW_OK;
}

void tsw_onnx_folder_close(onnx_folder *folder) {
    tsw_free(&folder->locations.region.allocator, folder->files.items);
    tsw_names_release(&folder->locations);
}

static bool climbs(const char *location) {
    long depth = 0;
    if (*location == '/') return true;
    for (const char *part = location; *part && depth >= 0; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && !strncmp(part, "..", 2))
            depth--;
        else
            depth += length != 1 || *part != '.';
        part += length;
    }
    return depth < 0;
}

static tsw_status resolve(onnx_folder *folder, const char *location, onnx_data_file *out_file,
                          tsw_error *error) {
    if (!*location) return TSW_FAIL(error, TSW_ERR_FORMAT, "not a file name");
    if (climbs(location))
        return TSW_FAIL(error, TSW_ERR_FORMAT, "the path leaves the model's folder");
    if (!folder->model[0])
        return TSW_FAIL(error, TSW_ERR_IO, "the model is not a file, so it has no folder");
    char joined[PATH_MAX], real[PATH_MAX];
    struct stat file;
    errno = ENAMETOOLONG;
    if (snprintf(joined, sizeof joined, "%s%s", folder->path, location) >= PATH_MAX ||
        !realpath(joined, real) || stat(real, &file))
        return TSW_FAIL(error, TSW_ERR_IO, "%s", strerror(errno));
    if (!S_ISREG(file.st_mode)) return TSW_FAIL(error, TSW_ERR_IO, "not a regular file");
    if (strncmp(real, folder->path, strlen(folder->path)) &&
        strncmp(real, folder->model, folder_length(folder->model)))
        return TSW_FAIL(error, TSW_ERR_FORMAT, "a symbolic link leaves the model's folder");
    out_file->size = (uint64_t)file.st_size;
    out_file->path = tsw_region_text(&folder->locations.region, real, strlen(real));
    return out_file->path ? TSW_OK : tsw_no_memory(error);
}

static tsw_status find_file(onnx_folder *folder, const char *location, onnx_data_file *out_file,
                            tsw_error *error) {
    uint32_t id = tsw_names_find(&folder->locations, location, strlen(location));
    if (id != TSW_NO_ID) {
        *out_file = folder->files.items[id];
        return TSW_OK;
    }
    TSW_TRY(resolve(folder, location, out_file, error));
    if (!TSW_RESERVE(&folder->locations.region.allocator, folder->files, folder->files.count + 1) ||
        tsw_names_intern(&folder->locations, location, strlen(location)) == TSW_NO_ID)
        return tsw_no_memory(error);
    folder->files.items[folder->files.count++] = *out_file;
    return TSW_OK;
}

static tsw_status check_range(const onnx_constant *constant, uint64_t file_bytes,
                              tsw_error *error) {
    uint64_t offset = constant->offset, length = constant->claimed_bytes;
    if (offset == IR_NOT_A_NUMBER)
        return TSW_FAIL(error, TSW_ERR_FORMAT, "its offset or length is not a number");
    if (length && length != constant->bytes)
        return TSW_FAIL(error, TSW_ERR_FORMAT, "its length is %s but its shape needs %s bytes",
                        TSW_COUNT(length), TSW_COUNT(constant->bytes));
    uint64_t reach = (constant->rows - 1) * constant->stride_bytes + constant->row_bytes;
    if (offset > file_bytes || reach > file_bytes - offset)
        return TSW_FAIL(error, TSW_ERR_FORMAT,
                        "needs %s bytes at offset %s but the file has %s; it may be cut short, or "
                        "a Git LFS pointer",
                        TSW_COUNT(reach), TSW_COUNT(offset), TSW_COUNT(file_bytes));
    return TSW_OK;
}

tsw_status tsw_onnx_folder_find(onnx_folder *folder, const onnx_constant *constant,
                                const char **out_path, tsw_error *error) {
    onnx_data_file file;
    tsw_status status = find_file(folder, constant->location, &file, error);
    if (!status) status = check_range(constant, file.size, error);
    if (status)
        return TSW_FAIL_IN(error, status, "external data \"%.200s\" of \"%.200s\"",
                           constant->location, constant->spec.name);
    *out_path = file.path;
    return TSW_OK;
}
