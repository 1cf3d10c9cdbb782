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
// rest. A `struct_size` of zero means this version's. A field that we do not know must be zero.
tsw_status tsw_options_read(void *ours, size_t our_size, const void *theirs, tsw_error *error);

#endif
