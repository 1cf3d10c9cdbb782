// How many instructions an operator is expected to execute.
#ifndef TENSTOW_FIT_WORK_H
#define TENSTOW_FIT_WORK_H

#include "fit/call.h"
#include "fit/platform.h"

// In sixteenths of an instruction.
enum {
    TSW_SLICE_WORK = 40 * 16,  // SLICE, for each element.
    TSW_MEMCPY_WORK = 30 * 16, // Starting a copy,
    TSW_BYTE_WORK = 5,         // and each byte of it.
};

// Adds the bytes that the operator only moves to `*copied_bytes`.
uint64_t tsw_call_work(const tsw_kernel_speeds *speeds, const tsw_op *op, const tsw_call *call,
                       uint64_t *copied_bytes);

#endif
