#include "memory/over_budget.h"

#include "base/error.h"

// The count has no separators, so that it can be pasted into a command.
void tsw_error_over_budget(tsw_error *error, const char *subject, uint64_t budget_bytes,
                           uint64_t needed_bytes) {
    tsw_error_set(
        error, TSW_ERR_NO_FIT,
        "%s does not fit in %s bytes; the smallest budget that would do is %" PRIu64 " bytes (%s)",
        subject, TSW_COUNT(budget_bytes), needed_bytes, tsw_size_label(needed_bytes).text);
}
