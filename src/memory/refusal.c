#include "memory/refusal.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/error.h"

void tsw_error_append(tsw_error *error, const char *format, ...) {
    if (!error) return;
    char more[sizeof error->message];
    tsw_error start = *error;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(more, sizeof more, format, arguments);
    va_end(arguments);
    tsw_error_set(error, start.status, "%s%s", start.message, more);
}

// The count has no separators, so that it can be pasted into a command.
void tsw_error_over_budget(tsw_error *error, const char *subject, uint64_t budget_bytes,
                           uint64_t needed_bytes) {
    tsw_error_set(
        error, TSW_ERR_NO_FIT,
        "%s does not fit in %s bytes; the smallest budget that would do is %" PRIu64 " bytes (%s)",
        subject, TSW_COUNT(budget_bytes), needed_bytes, tsw_size_label(needed_bytes).text);
}
