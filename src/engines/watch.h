// Notices when a file that weights are mapped from is changed in place.
#ifndef TENSTOW_ENGINES_WATCH_H
#define TENSTOW_ENGINES_WATCH_H

#include "base/alloc.h"

// Set `region.allocator`; zero the rest.
typedef struct tsw_watch {
    tsw_region region;
    struct tsw_watched *first;
} tsw_watch;

tsw_status tsw_watch_add(tsw_watch *watch, const char *path, tsw_error *error);
// Fails, from then on, once a file has been written to. A file may be renamed, deleted, or
// replaced under its name, since a mapping keeps the bytes that it had.
tsw_status tsw_watch_check(tsw_watch *watch, tsw_error *error);
// ONNX Runtime opens the files by name, again for each weight. So after loading, this checks that
// no name has come to mean another file, nor `path` another than the open `descriptor`.
tsw_status tsw_watch_check_names(const tsw_watch *watch, const char *path, int descriptor,
                                 tsw_error *error);
void tsw_watch_release(tsw_watch *watch);

#endif
