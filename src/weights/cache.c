#include "weights/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/error.h"
#include "system/disk.h"
#include "system/system.h"
#include "weights/entry.h"

#define ENTRY_SUFFIX ".entry"
#define WORKSHOP_SUFFIX ".partial"
enum { KEY_DIGITS = 32 };

static const char *variable(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

tsw_status tsw_cache_folder(tsw_bytes *out, tsw_error *error) {
    const char *chosen = variable("TENSTOW_CACHE"), *caches = variable("XDG_CACHE_HOME");
    const char *home = variable("HOME");
    if (chosen)
        tsw_bytes_puts(out, chosen);
    else if (caches && *caches == '/') // The specification says to ignore a relative one.
        tsw_bytes_printf(out, "%s/tenstow", caches);
    else if (home)
        tsw_bytes_printf(out, "%s/.cache/tenstow", home);
    else
        return TSW_FAIL(error, TSW_ERR_NOT_FOUND,
                        "there is no cache, since neither TENSTOW_CACHE nor HOME is set");
    return tsw_bytes_status(out, error);
}

tsw_status tsw_cache_limit(uint64_t *out_bytes, tsw_error *error) {
    const char *chosen = variable("TENSTOW_CACHE_LIMIT");
    *out_bytes = (uint64_t)32 << 30;
    tsw_status status = chosen ? tsw_size_parse(chosen, out_bytes, error) : TSW_OK;
    return status == TSW_OK ? TSW_OK : TSW_FAIL_IN(error, status, "TENSTOW_CACHE_LIMIT");
}

static tsw_status name_folder(const char *folder, tsw_bytes *out, tsw_error *error) {
    if (!folder) return tsw_cache_folder(out, error);
    if (!*folder) return TSW_FAIL(error, TSW_ERR_ARGUMENT, "the cache's folder has an empty name");
    tsw_bytes_puts(out, folder);
    return tsw_bytes_status(out, error);
}

// Workshops

static bool remove_file(void *context, int folder, const char *name) {
    (void)context;
    return !unlinkat(folder, name, 0);
}

// Opens, locks and empties a workshop. -1 leaves the cause in errno.
static int take_workshop(int folder, const char *name) {
    int workshop = openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (workshop < 0) return -1;
    struct stat opened, named;
    bool taken = tsw_disk_lock(workshop) && !fstat(workshop, &opened);
    if (taken && (fstatat(folder, name, &named, 0) || named.st_ino != opened.st_ino)) {
        taken = false; // Its last holder has just removed it.
        errno = ENOENT;
    } else if (taken && opened.st_uid != geteuid()) {
        taken = false;
        errno = EACCES;
    }
    if (taken && tsw_disk_list(workshop, remove_file, NULL)) return workshop;
    int cause = errno;
    close(workshop);
    errno = cause;
    return -1;
}

static void remove_workshop(int folder, const char *name, int workshop) {
    (void)tsw_disk_list(workshop, remove_file, NULL);
    (void)unlinkat(folder, name, AT_REMOVEDIR);
    tsw_disk_unlock(workshop);
    close(workshop);
}

// The folder's contents

typedef struct found_entry {
    char name[KEY_DIGITS + sizeof ENTRY_SUFFIX];
    uint64_t bytes;
    struct timespec used;
} found_entry;

typedef struct survey {
    int folder;                     // -1 if it does not exist.
    bool tidies;                    // Remove the workshops that nobody holds.
    TSW_ARRAY(found_entry) entries; // From the most recently used.
    uint64_t bytes;
} survey;

static uint64_t bytes_on_disk(const struct stat *about) { return (uint64_t)about->st_blocks * 512; }

static bool has_name(const char *name, const char *suffix) {
    return strspn(name, "0123456789abcdef") == KEY_DIGITS && !strcmp(name + KEY_DIGITS, suffix);
}

static bool note(void *context, int folder, const char *name) {
    survey *found = context;
    int abandoned =
        found->tidies && has_name(name, WORKSHOP_SUFFIX) ? take_workshop(folder, name) : -1;
    if (abandoned >= 0) remove_workshop(folder, name, abandoned);
    struct stat about;
    if (!has_name(name, ENTRY_SUFFIX) || fstatat(folder, name, &about, AT_SYMLINK_NOFOLLOW))
        return true;
    found_entry entry = {.bytes = bytes_on_disk(&about), .used = about.st_mtim};
    memcpy(entry.name, name, sizeof entry.name);
    found->bytes += entry.bytes;
    return TSW_PUSH(NULL, found->entries, entry);
}

static int by_last_use(const void *left, const void *right) {
    const found_entry *a = left, *b = right;
    if (a->used.tv_sec != b->used.tv_sec) return a->used.tv_sec > b->used.tv_sec ? -1 : 1;
    if (a->used.tv_nsec != b->used.tv_nsec) return a->used.tv_nsec > b->used.tv_nsec ? -1 : 1;
    return strcmp(a->name, b->name);
}

// End the survey even if this fails.
static tsw_status start_survey(survey *found, const char *folder, bool tidies, tsw_error *error) {
    *found = (survey){open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC), .tidies = tidies};
    if (found->folder < 0 && errno == ENOENT) return TSW_OK;
    if (found->folder < 0 || !tsw_disk_list(found->folder, note, found))
        return tsw_system_fail(folder, error);
    if (found->entries.count)
        qsort(found->entries.items, found->entries.count, sizeof(found_entry), by_last_use);
    return TSW_OK;
}

static void end_survey(survey *found) {
    if (found->folder >= 0) close(found->folder);
    tsw_free(NULL, found->entries.items);
}

// Removes entries, from the least recently used, until at most `bytes` are left. Zero removes all.
static bool evict(survey *found, uint64_t bytes) {
    while (found->entries.count && (found->bytes > bytes || !bytes)) {
        const found_entry *last = &found->entries.items[--found->entries.count];
        if (unlinkat(found->folder, last->name, 0) && errno != ENOENT) return false;
        found->bytes -= last->bytes;
    }
    return true;
}

static int open_entry(int folder, const char *name) {
    return openat(folder, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC); // It might be a pipe.
}

static void read_model_path(int folder, const char *name, char *out_path) {
    tsw_entry_header header;
    int descriptor = open_entry(folder, name);
    bool known =
        descriptor >= 0 && tsw_entry_read_header(descriptor, &header) &&
        header.path_bytes <= PATH_MAX &&
        tsw_disk_read(descriptor, header.notes_offset, out_path, (size_t)header.path_bytes);
    out_path[known ? header.path_bytes - 1 : 0] = '\0';
    if (descriptor >= 0) close(descriptor);
}

tsw_status tsw_cache_list(const char *folder,
                          void (*visit)(void *context, const tsw_cache_entry *entry), void *context,
                          tsw_error *error) {
    tsw_bytes path = {0};
    survey found = {.folder = -1};
    tsw_status status = name_folder(folder, &path, error);
    if (status == TSW_OK) status = start_survey(&found, path.data, false, error);
    size_t length = path.size;
    for (size_t i = 0; status == TSW_OK && i < found.entries.count; i++) {
        const found_entry *entry = &found.entries.items[i];
        char model[PATH_MAX];
        read_model_path(found.folder, entry->name, model);
        path.size = length;
        tsw_bytes_printf(&path, "/%s", entry->name);
        status = tsw_bytes_status(&path, error);
        if (status == TSW_OK)
            visit(context, &(tsw_cache_entry){path.data, model, entry->bytes, entry->used.tv_sec});
    }
    end_survey(&found);
    tsw_bytes_release(&path);
    return status;
}

tsw_status tsw_cache_clear(const char *folder, uint64_t *out_bytes, tsw_error *error) {
    tsw_bytes path = {0};
    survey found = {.folder = -1};
    tsw_status status = name_folder(folder, &path, error);
    if (status == TSW_OK) status = start_survey(&found, path.data, true, error);
    uint64_t before = found.bytes;
    if (status == TSW_OK && !evict(&found, 0)) status = tsw_system_fail(path.data, error);
    if (out_bytes) *out_bytes = before - found.bytes;
    end_survey(&found);
    tsw_bytes_release(&path);
    return status;
}

// One model's entry

tsw_status tsw_cache_init(tsw_cache *cache, const char *folder, tsw_digest key,
                          const tsw_allocator *allocator, tsw_error *error) {
    tsw_bytes empty = {.allocator = tsw_allocator_keep(allocator)};
    *cache = (tsw_cache){empty, empty, empty, -1};
    TSW_TRY(name_folder(folder, &cache->folder, error));
    char name[KEY_DIGITS + 1];
    (void)snprintf(name, sizeof name, "%016" PRIx64 "%016" PRIx64, key.high, key.low);
    tsw_bytes_printf(&cache->entry_path, "%s/%s" ENTRY_SUFFIX, cache->folder.data, name);
    tsw_bytes_printf(&cache->workshop_path, "%s/%s" WORKSHOP_SUFFIX, cache->folder.data, name);
    TSW_TRY(tsw_bytes_status(&cache->entry_path, error));
    return tsw_bytes_status(&cache->workshop_path, error);
}

void tsw_cache_leave_workshop(tsw_cache *cache) {
    if (cache->workshop >= 0) remove_workshop(AT_FDCWD, cache->workshop_path.data, cache->workshop);
    cache->workshop = -1;
}

void tsw_cache_release(tsw_cache *cache) {
    tsw_cache_leave_workshop(cache);
    tsw_bytes_release(&cache->folder);
    tsw_bytes_release(&cache->entry_path);
    tsw_bytes_release(&cache->workshop_path);
}

int tsw_cache_open_entry(const tsw_cache *cache) {
    int descriptor = open_entry(AT_FDCWD, cache->entry_path.data);
    if (descriptor >= 0) (void)futimens(descriptor, NULL); // A read-only cache evicts nothing.
    return descriptor;
}

tsw_status tsw_cache_enter_workshop(tsw_cache *cache, tsw_error *error) {
    if (!tsw_disk_make_folders(cache->workshop_path.data))
        return tsw_system_fail(cache->folder.data, error);
    cache->workshop = take_workshop(AT_FDCWD, cache->workshop_path.data);
    if (cache->workshop >= 0) return TSW_OK;
    if (errno != EWOULDBLOCK && errno != ENOENT) return tsw_system_fail(cache->folder.data, error);
    return TSW_FAIL(error, TSW_ERR_BUSY, "another process has been preparing it for too long");
}

static tsw_status fail_above_limit(uint64_t bytes, uint64_t limit, tsw_error *error) {
    return TSW_FAIL(error, TSW_ERR_LIMIT,
                    "its entry would take about %s, and TENSTOW_CACHE_LIMIT is %s",
                    tsw_size_label(bytes).text, tsw_size_label(limit).text);
}

// An entry holds the weights as they are and packed. A third copy exists while it is being made.
static tsw_status make_room(const tsw_cache *cache, survey *found, uint64_t weight_bytes,
                            tsw_error *error) {
    const char *folder = cache->folder.data;
    uint64_t limit;
    tsw_disk_space space;
    TSW_TRY(tsw_cache_limit(&limit, error));
    if (weight_bytes > limit / 2) return fail_above_limit(2 * weight_bytes, limit, error);
    if (!tsw_disk_get_space(cache->workshop, &space)) return tsw_system_fail(folder, error);
    // The engine writes a file of its own, unchecked, and folding can make constants of any size.
    if (16 * weight_bytes + ((uint64_t)2 << 30) > space.most_file_bytes)
        return TSW_FAIL(error, TSW_ERR_LIMIT, "this process may write no file above %s",
                        tsw_size_label(space.most_file_bytes).text);
    uint64_t needed = 3 * weight_bytes + tsw_entry_reserve_bytes(space.total_bytes);
    if (needed <= space.free_bytes) return TSW_OK;
    uint64_t lacking = needed - space.free_bytes;
    if (lacking <= found->bytes && evict(found, found->bytes - lacking)) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_IO, "%s: the disk has %s free, and preparing the model needs %s",
                    folder, tsw_size_label(space.free_bytes).text, tsw_size_label(needed).text);
}

tsw_status tsw_cache_make_room(const tsw_cache *cache, uint64_t weight_bytes, tsw_error *error) {
    survey found;
    tsw_status status = start_survey(&found, cache->folder.data, true, error);
    if (status == TSW_OK) status = make_room(cache, &found, weight_bytes, error);
    end_survey(&found);
    return status;
}

tsw_status tsw_cache_publish(const tsw_cache *cache, tsw_error *error) {
    uint64_t limit;
    TSW_TRY(tsw_cache_limit(&limit, error));
    struct stat made;
    if (fstatat(cache->workshop, TSW_ENTRY_FILE, &made, 0))
        return tsw_system_fail(cache->folder.data, error);
    if (bytes_on_disk(&made) > limit) return fail_above_limit(bytes_on_disk(&made), limit, error);
    if (renameat(cache->workshop, TSW_ENTRY_FILE, AT_FDCWD, cache->entry_path.data))
        return tsw_system_fail(cache->entry_path.data, error);
    survey found;
    if (start_survey(&found, cache->folder.data, false, NULL) == TSW_OK) (void)evict(&found, limit);
    end_survey(&found);
    return TSW_OK;
}
