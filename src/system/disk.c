#include "system/disk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

static bool transfer(int descriptor, uint64_t offset, char *data, size_t size, bool writes) {
    while (size) {
        ssize_t count = writes ? pwrite(descriptor, data, size, (off_t)offset)
                               : pread(descriptor, data, size, (off_t)offset);
        if (count < 0 && errno == EINTR) continue;
        if (count == 0) errno = ENODATA;
        if (count <= 0) return false;
        data += count;
        size -= (size_t)count;
        offset += (uint64_t)count;
    }
    return true;
}

bool tsw_disk_read(int descriptor, uint64_t offset, void *out_data, size_t size) {
    return transfer(descriptor, offset, out_data, size, false);
}

bool tsw_disk_write(int descriptor, uint64_t offset, const void *data, size_t size) {
    return transfer(descriptor, offset, (char *)data, size, true);
}

void tsw_disk_punch(int descriptor, uint64_t offset, uint64_t bytes) {
    (void)fallocate(descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
                    (off_t)bytes);
}

bool tsw_disk_get_space(int descriptor, tsw_disk_space *out_space) {
    const uint32_t tmpfs = 0x01021994, ramfs = 0x858458F6; // From statfs(2).
    struct statfs system;
    struct rlimit limit;
    if (fstatfs(descriptor, &system) || getrlimit(RLIMIT_FSIZE, &limit)) return false;
    uint64_t block = (uint64_t)system.f_frsize;
    *out_space = (tsw_disk_space){
        .free_bytes = system.f_bavail * block,
        .total_bytes = system.f_blocks * block,
        .most_file_bytes = limit.rlim_cur == RLIM_INFINITY ? UINT64_MAX : limit.rlim_cur,
        .is_memory = (uint32_t)system.f_type == tmpfs || (uint32_t)system.f_type == ramfs};
    return true;
}

bool tsw_disk_make_folders(char *path) {
    for (char *end = path + (*path != '\0');; end++) {
        char found = *end;
        if (found && found != '/') continue;
        *end = '\0';
        bool exists = !mkdir(path, 0700) || errno == EEXIST;
        *end = found;
        if (!exists || !found) return exists;
    }
}

bool tsw_disk_list(int folder, bool (*visit)(void *context, int folder, const char *name),
                   void *context) {
    int descriptor = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = descriptor < 0 ? NULL : fdopendir(descriptor);
    if (!listing) {
        if (descriptor >= 0) close(descriptor);
        return false;
    }
    bool going = true;
    for (const struct dirent *item; going && (item = readdir(listing));)
        if (strcmp(item->d_name, ".") != 0 && strcmp(item->d_name, "..") != 0)
            going = visit(context, folder, item->d_name);
    int cause = errno;
    closedir(listing);
    errno = cause;
    return going;
}

// A lease. Its holder is sent a signal when a writer comes, so that is one which does no harm, and
// then none.
bool tsw_disk_hold_off_writers(int descriptor) {
    if (fcntl(descriptor, F_SETSIG, SIGURG) || fcntl(descriptor, F_SETLEASE, F_RDLCK))
        return errno != EAGAIN;
    (void)fcntl(descriptor, F_SETOWN, 0);
    return true;
}

bool tsw_disk_lock(int descriptor) { return !flock(descriptor, LOCK_EX | LOCK_NB); }

// Closing is not enough: a child that was forked meanwhile has the descriptor too.
void tsw_disk_unlock(int descriptor) { flock(descriptor, LOCK_UN); }

bool tsw_disk_open_nameless(tsw_disk_nameless *out_file) {
    struct rlimit limit;
    errno = EFBIG;
    if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur != RLIM_INFINITY) return false;
    *out_file = (tsw_disk_nameless){memfd_create("tenstow", MFD_CLOEXEC), "/proc/self/fd", ""};
    (void)snprintf(out_file->name, sizeof out_file->name, "%d", out_file->descriptor);
    return out_file->descriptor >= 0;
}

// Descriptors are given out lowest first, so its number tells how many are open.
bool tsw_disk_can_spare(int descriptor) {
    struct rlimit limit;
    return !getrlimit(RLIMIT_NOFILE, &limit) && (rlim_t)descriptor < limit.rlim_cur / 4;
}
