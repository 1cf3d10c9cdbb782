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

// The library at `path` if the process has loaded it already, and otherwise NULL.
void *tsw_library_find(const char *path);
// Whether it, or one that it needs, has a symbol.
bool tsw_library_has(void *library, const char *name);

typedef struct tsw_library_name {
    char text[32];
} tsw_library_name;

// Loads a second instance of a library, with globals of its own, and gives its path. The system
// loads a file only once, so this is from a nameless copy.
bool tsw_library_copy(void *library, tsw_library_name *out_name);

// Equal on processors for which a library would choose the same code.
typedef struct tsw_processor {
    uint64_t words[5];
} tsw_processor;

tsw_processor tsw_processor_features(void);
bool tsw_processor_is_hybrid(void); // Whether it says that its cores are of two kinds.
// Whether it is an x86-64, or an aarch64 without the matrix extension (SME).
bool tsw_processor_is_common(void);

#endif
