// How every budget refuses.
#ifndef TENSTOW_MEMORY_OVER_BUDGET_H
#define TENSTOW_MEMORY_OVER_BUDGET_H

#include "tenstow/status.h"

// Sets TSW_ERR_NO_FIT, saying that `subject` needs a larger budget, and which.
void tsw_error_over_budget(tsw_error *error, const char *subject, uint64_t budget_bytes,
                           uint64_t needed_bytes);

#endif
