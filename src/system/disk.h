// Open files and folders, by descriptor. The calls that return false leave the cause in errno.
#ifndef TENSTOW_SYSTEM_DISK_H
#define TENSTOW_SYSTEM_DISK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// All of the bytes, or false. Reading past the end is ENODATA.
bool tsw_disk_read(int descriptor, uint64_t offset, void *out_data, size_t size);
bool tsw_disk_write(int descriptor, uint64_t offset, const void *data, size_t size);
// Frees the blocks under these bytes, where the file system can.
void tsw_disk_punch(int descriptor, uint64_t offset, uint64_t bytes);

typedef struct tsw_disk_space {
    uint64_t free_bytes, total_bytes;
    uint64_t most_file_bytes; // Writing a longer file would end the process.
    bool is_memory;           // The file system is tmpfs or the like.
} tsw_disk_space;

bool tsw_disk_get_space(int descriptor, tsw_disk_space *out_space);

// A file that is only in memory, and a path by which a library in this process can write it.
typedef struct tsw_disk_nameless {
    int descriptor;
    const char *folder;
    char name[16];
} tsw_disk_nameless;

// EFBIG if the process has a limit on the size of files, which a library could run into.
bool tsw_disk_open_nameless(tsw_disk_nameless *out_file);

// Makes a folder and those above it, for this user alone. `path` is changed and put back.
bool tsw_disk_make_folders(char *path);
// Calls `visit` with each name in a folder, but "." and "..", until it returns false.
bool tsw_disk_list(int folder, bool (*visit)(void *context, int folder, const char *name),
                   void *context);

// Makes any process that opens this file to write wait, until it is closed and unmapped here. Only
// its owner can ask for that; for anyone else this does nothing. EAGAIN if a writer has it open.
bool tsw_disk_hold_off_writers(int descriptor);

// A lock between processes, which ends with the one that holds it. EWOULDBLOCK if another does.
bool tsw_disk_lock(int descriptor);
void tsw_disk_unlock(int descriptor);

// Whether the process is so far from its limit on open files that a new descriptor may stay open.
bool tsw_disk_can_spare(int descriptor);

#endif
