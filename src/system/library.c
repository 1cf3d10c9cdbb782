#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/error.h"
#include "system/system.h"

tsw_status tsw_library_load(const char *path, const tsw_import *imports, size_t count, void *table,
                            tsw_error *error) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) return TSW_FAIL(error, TSW_ERR_UNAVAILABLE, "%s", dlerror());
    for (size_t i = 0; i < count; i++) {
        void *function = dlsym(library, imports[i].name);
        if (!function)
            return TSW_FAIL(error, TSW_ERR_UNAVAILABLE, "%s has no function %s", path,
                            imports[i].name);
        memcpy((char *)table + imports[i].offset, &function, sizeof function);
    }
    return TSW_OK;
}

void *tsw_library_find(const char *path) {
    return dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD);
}

bool tsw_library_has(void *library, const char *name) { return dlsym(library, name); }

// Keeps `copy` open if it loads, so that no other library can come to have its name.
static bool load_copy(const char *path, int copy, tsw_library_name *out_name) {
    int original = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t sent = original < 0 || copy < 0 ? -1 : 1;
    while (sent > 0) sent = sendfile(copy, original, NULL, 1 << 30);
    (void)snprintf(out_name->text, sizeof out_name->text, "/proc/self/fd/%d", copy);
    bool loaded = sent == 0 && dlopen(out_name->text, RTLD_NOW | RTLD_LOCAL);
    if (original >= 0) close(original);
    if (!loaded && copy >= 0) close(copy);
    return loaded;
}

bool tsw_library_copy(void *library, tsw_library_name *out_name) {
    const struct link_map *map;
    if (dlinfo(library, RTLD_DI_LINKMAP, (void *)&map)) return false;
    // A file on a disk costs no private memory.
    return load_copy(map->l_name, open("/var/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0700),
                     out_name) ||
           load_copy(map->l_name, memfd_create("library", MFD_CLOEXEC), out_name);
}
