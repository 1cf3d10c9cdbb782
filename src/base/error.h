// Failing, inside the library.
#ifndef TENSTOW_BASE_ERROR_H
#define TENSTOW_BASE_ERROR_H

#include <inttypes.h>

#include "tenstow/status.h"
#include "tenstow/units.h"

// `return TSW_FAIL(error, TSW_ERR_FORMAT, "...", ...)`. A macro, so that compilers and analysers
// see that the result is not TSW_OK. `status` is evaluated twice.
#define TSW_FAIL(error, status, ...)                                                               \
    (tsw_error_set(error, status, __VA_ARGS__), (tsw_status)(status))

// Passes on a failure with the place where it happened in front.
#define TSW_FAIL_IN(error, status, ...)                                                            \
    (tsw_error_prefix(error, status, __VA_ARGS__), (tsw_status)(status))

#define TSW_TRY(call)                                                                              \
    do {                                                                                           \
        tsw_status tried_ = (call);                                                                \
        if (tried_ != TSW_OK) return tried_;                                                       \
    } while (0)

// A count with thousands separators, as the argument of a "%s".
#define TSW_COUNT(count) tsw_count_label(count).text

static inline tsw_status tsw_no_memory(tsw_error *error) {
    return TSW_FAIL(error, TSW_ERR_NO_MEMORY, "out of memory");
}

// Copies a caller's option struct, which may be NULL, older or newer, into ours, and zeroes the
// rest. A field that we do not know must be zero. The headers fill in `struct_size` (see
// TSW_SIZED), so a struct without one is read as it was first released: up to `first_size`.
tsw_status tsw_options_read(void *ours, size_t our_size, size_t first_size, const void *theirs,
                            tsw_error *error);

// `last` is the last field that the struct had when it was first released. A field added later
// must start beyond the padding that followed it.
#define TSW_OPTIONS_READ(ours, last, theirs, error)                                                \
    tsw_options_read(ours, sizeof *(ours), (size_t)((char *)(&(ours)->last + 1) - (char *)(ours)), \
                     theirs, error)

// For a struct that is reached through another's pointer, which TSW_SIZED does not follow. Before
// it can grow, the wrapper of each call that leads to it must fill in its size too.
#define TSW_OPTIONS_FROZEN(type, last)                                                             \
    _Static_assert(sizeof(type) - offsetof(type, last) <= sizeof(uint64_t), #type " has grown")

#endif
