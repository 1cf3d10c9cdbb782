// Files that appear whole or not at all. One is written without a name (O_TMPFILE), so that a
// killed process leaves nothing; on committing it gets a hidden name and is renamed into place.
// On a file system without O_TMPFILE it has the hidden name from the start.
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "system/system.h"
#include "tenstow/file.h"

struct tsw_output {
    tsw_allocator allocator;
    int descriptor;
    bool direct; // A device or a pipe.
    bool hidden_exists;
    bool spoiled; // A write failed, so it must never be committed.
    char path[PATH_MAX], target[PATH_MAX], hidden[PATH_MAX + 64];
};

static int open_unnamed(const char *folder) {
#ifdef O_TMPFILE
    // Linking it later goes through /proc.
    if (access("/proc/self/fd", F_OK) == 0)
        return open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
#endif
    (void)folder;
    return -1;
}

// False leaves the cause in errno.
static bool start(tsw_output *output) {
    struct stat old;
    bool replaces = stat(output->path, &old) == 0;
    if (!replaces && errno != ENOENT) return false;
    if (replaces && !S_ISREG(old.st_mode)) {
        output->direct = true;
        output->descriptor = open(output->path, O_WRONLY | O_CLOEXEC);
        return output->descriptor >= 0;
    }
    // Write through a symbolic link, and respect a read-only file, as the shell's > does.
    memcpy(output->target, output->path, PATH_MAX);
    if (replaces && (!realpath(output->path, output->target) || access(output->path, W_OK) != 0))
        return false;
    const char *slash = strrchr(output->target, '/');
    int length = slash ? (int)(slash - output->target) + 1 : 0;
    (void)snprintf(output->hidden, sizeof output->hidden, "%.*s.", length, output->target);
    output->descriptor = open_unnamed(output->hidden);
    (void)snprintf(output->hidden, sizeof output->hidden, "%.*s.tenstow-%ld-%p", length,
                   output->target, (long)getpid(), (void *)output);
    if (output->descriptor < 0) {
        output->descriptor = open(output->hidden, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
        output->hidden_exists = output->descriptor >= 0;
    }
    if (output->descriptor < 0) return false;
    if (replaces) (void)fchmod(output->descriptor, old.st_mode & 0777);
    return true;
}

tsw_status tsw_output_create(const char *path, const tsw_allocator *allocator,
                             tsw_output **out_output, tsw_error *error) {
    *out_output = NULL;
    if (!*path || strlen(path) >= PATH_MAX)
        return TSW_FAIL(error, TSW_ERR_IO, "the output path is %s", *path ? "too long" : "empty");
    tsw_output *output = TSW_NEW(allocator, tsw_output, 1);
    if (!output) return tsw_no_memory(error);
    output->allocator = tsw_allocator_keep(allocator);
    output->descriptor = -1;
    memcpy(output->path, path, strlen(path) + 1);
    if (!start(output)) {
        tsw_status status = tsw_system_fail(path, error);
        tsw_output_destroy(output);
        return status;
    }
    *out_output = output;
    return TSW_OK;
}

// At the end of the file if `offset` is negative.
static tsw_status write_all(tsw_output *output, int64_t offset, const char *data, size_t size,
                            tsw_error *error) {
    for (size_t done = 0; done < size;) {
        ssize_t count = offset < 0 ? write(output->descriptor, data + done, size - done)
                                   : pwrite(output->descriptor, data + done, size - done,
                                            offset + (int64_t)done);
        if (count < 0 && errno == EINTR) continue;
        if (count < 0) {
            output->spoiled = true;
            return tsw_system_fail(output->path, error);
        }
        done += (size_t)count;
    }
    return TSW_OK;
}

tsw_status tsw_output_write(tsw_output *output, const void *data, size_t size, tsw_error *error) {
    return write_all(output, -1, data, size, error);
}

tsw_status tsw_output_patch(tsw_output *output, uint64_t offset, const void *data, size_t size,
                            tsw_error *error) {
    return write_all(output, (int64_t)(offset & INT64_MAX), data, size, error);
}

tsw_status tsw_output_commit(tsw_output *output, tsw_error *error) {
    if (output->spoiled || output->descriptor < 0)
        return TSW_FAIL(error, TSW_ERR_STATE, "%s: a write failed, or it is already committed",
                        output->path);
    if (!output->direct && !output->hidden_exists) {
        char self[32];
        (void)snprintf(self, sizeof self, "/proc/self/fd/%d", output->descriptor);
        if (linkat(AT_FDCWD, self, AT_FDCWD, output->hidden, AT_SYMLINK_FOLLOW) != 0)
            return tsw_system_fail(output->path, error);
        output->hidden_exists = true;
    }
    int descriptor = output->descriptor;
    output->descriptor = -1;
    if (close(descriptor) != 0 || (!output->direct && rename(output->hidden, output->target) != 0))
        return tsw_system_fail(output->path, error);
    output->hidden_exists = false;
    return TSW_OK;
}

void tsw_output_destroy(tsw_output *output) {
    if (!output) return;
    if (output->descriptor >= 0) close(output->descriptor);
    if (output->hidden_exists) unlink(output->hidden);
    tsw_free(&output->allocator, output);
}

tsw_status tsw_file_save(const char *path, const void *data, size_t size, tsw_error *error) {
    tsw_output *output;
    tsw_status status = tsw_output_create(path, NULL, &output, error);
    if (!output) return status;
    status = tsw_output_write(output, data, size, error);
    if (!status) status = tsw_output_commit(output, error);
    tsw_output_destroy(output);
    return status;
}
