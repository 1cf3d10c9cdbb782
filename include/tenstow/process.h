// What the system says of this process. Not part of the core.
#ifndef TENSTOW_PROCESS_H
#define TENSTOW_PROCESS_H

#include "tenstow/status.h"

TSW_BEGIN_DECLS

// The most memory that this process has had resident, as the system counts it.
TSW_API uint64_t tsw_process_peak_bytes(void);
// What it has resident now that the system cannot take back: anonymous and shared-memory pages.
TSW_API uint64_t tsw_process_private_bytes(void);

TSW_END_DECLS
#endif
