// Inside a schedule. lowering.c makes it and schedule.c runs it.
//
// Each value has a version on each backend, with the id `value * backend_count + backend`. The
// steps are the graph's operations over versions, and the copies between them.
#ifndef TENSTOW_BUILDER_SCHEDULE_H
#define TENSTOW_BUILDER_SCHEDULE_H

#include "builder/builder.h"
#include "tenstow/schedule.h"

enum { TSW_NO_HOME = UINT8_MAX }; // Of a value that nothing uses.

typedef struct tsw_step {
    const uint32_t *versions; // The inputs, then the outputs. TSW_NO_ID marks one left out.
    uint32_t input_count, count;
    uint32_t op; // TSW_NO_ID for a copy.
    uint16_t backend;
    bool has_parts; // Where some of its tensors lie in another depends on the rest.
} tsw_step;

typedef struct tsw_version_info {
    tsw_operand *operand; // NULL on a view, and where the backend has no tensor of its own.
    uint32_t last_step;
} tsw_version_info;

struct tsw_schedule {
    uint32_t backend_count, value_count, step_count, copy_count;
    tsw_step *steps;
    tsw_version_info *versions;
    uint8_t *homes;          // By value: the backend that the others borrow or copy it from.
    const tsw_step *running; // While its kernel runs.
    tsw_region region;
    tsw_backend *backends[TSW_MAX_BACKENDS];
};

tsw_status tsw_schedule_copy(tsw_schedule *schedule, uint32_t to, uint32_t from, tsw_error *error);

#endif
