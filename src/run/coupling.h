// Whether a graph shows that one row of a batch affects another.
#ifndef TENSTOW_RUN_COUPLING_H
#define TENSTOW_RUN_COUPLING_H

#include "tenstow/onnx.h"

// `inputs` are the values whose outer dimension is the batch. Fails with TSW_ERR_UNSUPPORTED,
// naming the operator. Success proves nothing: only a trial can judge what the graph leaves open.
tsw_status tsw_coupling_check(const tsw_onnx *onnx, tsw_ids inputs, const tsw_allocator *allocator,
                              tsw_error *error);

#endif
