#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const char *tsw_version(void) { return TSW_VERSION; }

const char *tsw_status_name(tsw_status status) {
    static const char *const names[] = {
        "ok",           "bad argument", "out of memory", "past a limit",
        "not found",    "mismatch",     "wrong state",   "does not fit",
        "invalid plan", "bad format",   "unsupported",   "unavailable",
        "engine error", "I/O error",    "cancelled",     "busy",
    };
    return status >= 0 && status <= TSW_ERR_BUSY ? names[status] : "unknown status";
}

// Text that is too long ends at a whole character, so that it stays valid UTF-8.
static void format_within(char *out, size_t size, const char *format, va_list arguments) {
    if (vsnprintf(out, size, format, arguments) < (int)size) return;
    size_t end = size - sizeof "...";
    while (end > 0 && ((unsigned char)out[end] & 0xC0) == 0x80) end--;
    memcpy(out + end, "...", sizeof "...");
}

tsw_status tsw_error_set(tsw_error *error, tsw_status status, const char *format, ...) {
    if (!error) return status;
    va_list arguments;
    va_start(arguments, format);
    format_within(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->status = status;
    return status;
}

tsw_status tsw_error_prefix(tsw_error *error, tsw_status status, const char *format, ...) {
    if (!error) return status;
    // A long place, such as a path, may not crowd out the cause.
    char place[sizeof error->message / 3];
    tsw_error cause = *error;
    va_list arguments;
    va_start(arguments, format);
    format_within(place, sizeof place, format, arguments);
    va_end(arguments);
    return tsw_error_set(error, status, "%s: %s", place, cause.message);
}

tsw_status tsw_options_read(void *ours, size_t our_size, size_t first_size, const void *theirs,
                            tsw_error *error) {
    memset(ours, 0, our_size);
    if (!theirs) return TSW_OK;
    uint32_t declared;
    memcpy(&declared, theirs, sizeof declared);
    size_t size = declared ? declared : first_size;
    for (size_t i = our_size; i < size; i++)
        if (((const char *)theirs)[i])
            return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                            "an option is set that tenstow " TSW_VERSION " does not know");
    memcpy(ours, theirs, size < our_size ? size : our_size);
    return TSW_OK;
}
