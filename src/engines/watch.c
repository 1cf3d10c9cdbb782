#include "engines/watch.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "system/system.h"

typedef struct tsw_watched {
    struct tsw_watched *next;
    const char *path;
    int descriptor;
    bool changed;
    struct stat seen;
} watched;

tsw_status tsw_watch_add(tsw_watch *watch, const char *path, tsw_error *error) {
    watched *file = tsw_region_alloc(&watch->region, 1, sizeof *file);
    if (!file || !(file->path = tsw_region_text(&watch->region, path, strlen(path))))
        return tsw_no_memory(error);
    file->descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (file->descriptor >= 0) {
        file->next = watch->first;
        watch->first = file;
        if (fstat(file->descriptor, &file->seen) == 0) return TSW_OK;
    }
    return tsw_system_fail(path, error);
}

static bool same_time(struct timespec a, struct timespec b) {
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static bool is_named(int descriptor, const char *path) {
    struct stat opened, named;
    return !fstat(descriptor, &opened) && !stat(path, &named) && opened.st_dev == named.st_dev &&
           opened.st_ino == named.st_ino;
}

static bool was_written(watched *file) {
    const struct stat *seen = &file->seen;
    struct stat now;
    if (fstat(file->descriptor, &now)) return true;
    if (now.st_size != seen->st_size || !same_time(now.st_mtim, seen->st_mtim)) return true;
    if (same_time(now.st_ctim, seen->st_ctim)) return false;
    // A writer can put the modification time back, but not the change time. That also moves with
    // the file's links, mode, owner and name, so it counts as a write only if none of those did.
    bool explained = now.st_nlink != seen->st_nlink || now.st_mode != seen->st_mode ||
                     now.st_uid != seen->st_uid || now.st_gid != seen->st_gid ||
                     !is_named(file->descriptor, file->path);
    file->seen = now;
    return !explained;
}

tsw_status tsw_watch_check(tsw_watch *watch, tsw_error *error) {
    for (watched *file = watch->first; file; file = file->next) {
        file->changed = file->changed || was_written(file);
        if (file->changed)
            return TSW_FAIL(error, TSW_ERR_IO,
                            "%s was changed after its weights were mapped; open the model again, "
                            "or open it with its weights copied",
                            file->path);
    }
    return TSW_OK;
}

tsw_status tsw_watch_check_names(const tsw_watch *watch, const char *path, int descriptor,
                                 tsw_error *error) {
    const char *replaced = watch->first && !is_named(descriptor, path) ? path : NULL;
    for (const watched *file = watch->first; file; file = file->next)
        if (!is_named(file->descriptor, file->path)) replaced = file->path;
    if (!replaced) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_IO, "%s was replaced while it was being loaded", replaced);
}

void tsw_watch_release(tsw_watch *watch) {
    for (watched *file = watch->first; file; file = file->next) close(file->descriptor);
    watch->first = NULL;
    tsw_region_release(&watch->region);
}
