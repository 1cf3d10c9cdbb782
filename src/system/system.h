// The operating system, for the layers above the core.
#ifndef TENSTOW_SYSTEM_SYSTEM_H
#define TENSTOW_SYSTEM_SYSTEM_H

#include "tenstow/status.h"

// Fails with "SUBJECT: " and what errno says. Never returns TSW_OK.
tsw_status tsw_system_fail(const char *subject, tsw_error *error);

// A function of a shared library, and where in the caller's table of pointers it goes.
typedef struct tsw_import {
    const char *name;
    size_t offset;
} tsw_import;

// Loads a library and fills `table`, or fails with TSW_ERR_UNAVAILABLE. The library stays loaded
// for good, since drivers start threads and exit handlers that outlive any one user.
tsw_status tsw_library_load(const char *path, const tsw_import *imports, size_t count, void *table,
                            tsw_error *error);

#endif
