#include <dlfcn.h>
#include <string.h>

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
