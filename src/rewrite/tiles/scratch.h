// What ONNX Runtime's kernels take for themselves while they run, where that is large.
#ifndef TENSTOW_REWRITE_TILES_SCRATCH_H
#define TENSTOW_REWRITE_TILES_SCRATCH_H

#include "rewrite/tiles/study.h"

// For making at most `bytes` of the node's output.
uint64_t tsw_scratch_bytes(const tile_study *study, uint32_t node, const int64_t *numbers,
                           uint64_t bytes);

// The scores that a fused attention holds to make all of its output. Zero for any other node.
static inline uint64_t tsw_score_bytes(const tile_study *study, uint32_t node,
                                       const int64_t *numbers) {
    bool attends = tsw_ir_operator(study->ir, node)->rule == AXES_ATTENTION;
    return attends ? tsw_scratch_bytes(study, node, numbers, UINT64_MAX) : 0;
}

#endif
