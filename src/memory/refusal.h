// How a budget refuses, and messages that are built in parts. The core needs neither.
#ifndef TENSTOW_MEMORY_REFUSAL_H
#define TENSTOW_MEMORY_REFUSAL_H

#include "tenstow/status.h"

// Adds to the end of a failure's message. `error` may be NULL.
void tsw_error_append(tsw_error *error, const char *format, ...) TSW_PRINTF(2, 3);

// Sets TSW_ERR_NO_FIT, saying that `subject` needs a larger budget, and which.
void tsw_error_over_budget(tsw_error *error, const char *subject, uint64_t budget_bytes,
                           uint64_t needed_bytes);

#endif
